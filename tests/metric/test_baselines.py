import numpy as np
import pytest
import scipy.stats
import skimage.metrics
from numpy.testing import assert_allclose
from samples import noisy, smooth

from jvolsim.metric import baselines, classic, image_metrics, scoring, tiles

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


@pytest.mark.parametrize(("name", "sign", "offset"), [("mse", 1, 0), ("psnr", -1, 0), ("ssim", -1, 1), ("vi", 1, 0)])
def test_measures_of_sequences_equal_scikit_images(name, sign, offset):
    matrix = classic.MEASURES[name](np.stack([a, a / 2 + b / 2, b])[..., None])
    assert_allclose(matrix[2, 0], offset + sign * independent(a, b)[name], rtol=1e-4)


def test_the_pyramid_sees_a_level_and_no_detail():
    checks = np.indices((32, 32, 32)).sum(axis=0) % 2 - 0.5
    matrix = classic.pyramid(np.stack([0 * checks, 0 * checks + 3, checks])[..., None])
    assert_allclose(matrix[0, 1:], [3 * np.sqrt(2), 0], atol=2e-3)


def test_lsim_gives_its_authors_values(shared, expected, cases):
    lsim = image_metrics.load_lsim(shared / "reference/LSiM.pth")
    for case in expected["LSiM"]["pairs"]:
        images = np.stack(cases.pair(tuple(case["shape"]), case["channels"]))
        assert_allclose(lsim.pairwise(images[:, :, :, None])[0, 1], case["distance"], rtol=1e-4)
    with pytest.raises(ValueError, match="cannot be read as LPIPS's weights"):
        image_metrics.load_lpips(shared / "reference/LSiM.pth")


@pytest.fixture(scope="module")
def seeded_lpips():
    """Random weights and two images, for which the lpips package, 0.1.4, gives 0.7396116."""
    rng, layers = np.random.default_rng(0), []
    for taps, inputs, outputs in [(11, 3, 64), (5, 64, 192), (3, 192, 384), (3, 384, 256), (3, 256, 256)]:
        kernel = rng.standard_normal((taps, taps, inputs, outputs), np.float32) / np.float32(taps * inputs**0.5)
        layers.append((kernel, np.full(outputs, 0.1, np.float32), rng.random(outputs, np.float32)))
    return image_metrics.ImageMetric(layers, None), scoring.normalise(rng.random((2, 40, 36, 3), np.float32))


def test_lpips_equals_its_package(seeded_lpips):
    lpips, images = seeded_lpips
    assert_allclose(lpips.pairwise(images[:, None])[0, 1], 0.7396116, rtol=1e-4)


def test_a_volume_is_the_mean_of_its_slices_along_all_axes(seeded_lpips):
    lpips, volumes = seeded_lpips[0], np.stack([smooth(seed, (8, 8, 8, 1)) for seed in (0, 1)]).clip(-0.01, 0.01)
    volumes[:, np.arange(8), np.arange(8), np.arange(8)] = [[[1]], [[-1]]]  # Every slice has the whole range.
    slices = [lpips.pairwise(volumes.take([i], axis)) for axis in (1, 2, 3) for i in range(8)]
    assert_allclose(lpips.pairwise(volumes), np.mean(slices, axis=0), rtol=1e-4)


@pytest.mark.parametrize("prefix", ["features.{number}", "net.slice{slice}.{number}"])
def test_lpips_loads_from_either_layout(seeded_lpips, tmp_path, prefix):
    torch = pytest.importorskip("torch", reason="needs the bench extra")
    backbone, heads = {}, {}
    for i, (number, (kernel, bias, channels)) in enumerate(zip((0, 3, 6, 8, 10), seeded_lpips[0].layers, strict=True)):
        name = prefix.format(number=number, slice=i + 1)
        backbone |= {f"{name}.weight": torch.tensor(kernel).permute(3, 2, 0, 1), f"{name}.bias": torch.tensor(bias)}
        heads[f"lin{i}.model.1.weight"] = torch.tensor(channels).view(1, -1, 1, 1)
    torch.save(backbone, tmp_path / "alexnet.pth")
    torch.save(heads, tmp_path / "alex.pth")
    loaded = image_metrics.load_lpips(tmp_path / "alexnet.pth", tmp_path / "alex.pth")
    np.testing.assert_equal(loaded.layers, seeded_lpips[0].layers)
