import numpy as np
import pytest
import scipy.stats
import skimage.metrics
from numpy.testing import assert_allclose
from samples import noisy, smooth

from jvolsim.metric import baselines, tiles

a = 280 + smooth(0, (24, 30, 20)).astype(float)
b = noisy(a, 0.2).clip(a.min(), a.max())


def pair_of(first, second):
    fields = (field.reshape(*field.shape, *[1] * (4 - field.ndim)) for field in (first, second))
    return baselines.Pair(*fields, np.array([np.nanmin(first)]), np.array([np.nanmax(first)]))


def independent(first, second):
    levels = [
        np.round(255 * (field - first.min()) / np.ptp(first)).clip(0, 255).astype(np.uint8) for field in (first, second)
    ]
    return {
        "mse": skimage.metrics.mean_squared_error(first, second),
        "psnr": skimage.metrics.peak_signal_noise_ratio(first, second, data_range=np.ptp(first)),
        "ssim": skimage.metrics.structural_similarity(*levels),
        "vi": skimage.metrics.variation_of_information(*levels).sum(),
        "pearson": 1 - scipy.stats.pearsonr(first.ravel(), second.ravel()).statistic,
    }


@pytest.mark.parametrize("name", ["mse", "psnr", "ssim", "vi", "pearson"])
@pytest.mark.parametrize("form", ["volume", "plane", "tiled", "half missing"])
def test_equals_scikit_image_or_scipy(name, form, monkeypatch):
    first, second = (a[0], b[0].clip(a[0].min(), a[0].max())) if form == "plane" else (a, b)
    expected = independent(first, second)[name]
    if form == "tiled":
        monkeypatch.setattr(tiles, "MAX_CELLS", 6000)
    if form == "half missing":
        first, second = np.concatenate([a, np.nan * a]), np.concatenate([b, 1e30 * b])
    assert_allclose(baselines.BASELINES[name](pair_of(first, second)), expected, rtol=1e-8)


def test_spectrum_equals_shell_means_by_scipy():
    import scipy.signal

    cube = smooth(0, (16, 16, 16)).astype(float)
    window = scipy.signal.windows.hann(16, sym=False)
    tapered = (cube - cube.mean()) / np.ptp(cube) * np.einsum("i,j,k->ijk", window, window, window)
    radius = np.linalg.norm(np.meshgrid(*[np.fft.fftfreq(16, 1 / 16)] * 3), axis=0)
    power = np.abs(np.fft.fftn(tapered)).ravel() ** 2 / cube.size
    expected = scipy.stats.binned_statistic(radius.ravel(), power, bins=np.arange(0.5, 9)).statistic
    frequency, found, _ = baselines.spectra(pair_of(cube, cube))
    assert_allclose(frequency, np.arange(1, 9) / 16)
    assert_allclose(found, expected, rtol=1e-8)


def test_ten_times_the_amplitude_is_a_spectral_error_of_two():
    rough = noisy(a, 0.5)
    assert_allclose(baselines.spectral(pair_of(rough, 10 * rough)), 2, rtol=1e-6)
    assert baselines.spectral(pair_of(rough, rough)) == 0
