import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import drifting

from jvolsim.surrogate import errors, scaled_l2, statistics

TRUTH = drifting()[0]


def test_scaled_l2_takes_each_field_by_itself():
    assert_allclose(scaled_l2(0 * TRUTH, TRUTH), 1, rtol=1e-6)
    assert_allclose(scaled_l2(TRUTH * [1.1, 1500], TRUTH * [1, 1000]), [[0.1, 0.5]] * len(TRUTH), rtol=1e-5)
    with pytest.raises(ValueError, match="equal shapes"):
        scaled_l2(TRUTH[:1], TRUTH)


def test_a_truth_of_zeros_gives_the_plain_error_or_that_over_the_floor():
    assert_allclose(scaled_l2(0 * TRUTH + 0.3, 0 * TRUTH), 0.3, rtol=1e-6)
    assert_allclose(scaled_l2(0 * TRUTH + 0.3, 0 * TRUTH, floor=0.1), 3, rtol=1e-6)


@pytest.mark.parametrize("truth", [TRUTH, 0 * TRUTH, np.where(TRUTH > 1, np.nan, TRUTH)])
def test_no_error_has_a_gradient_of_zero(truth):
    value, gradient = jax.value_and_grad(lambda x: scaled_l2(x, truth).sum())(np.nan_to_num(truth))
    assert value == 0
    assert not np.any(gradient)


def test_divergence_is_found_at_its_step():
    assert errors.first_diverged(TRUTH, TRUTH[0]) is None
    assert errors.first_diverged(TRUTH * 5.0 ** np.arange(8).reshape(-1, 1, 1, 1), TRUTH[0]) == 2
    holed = TRUTH.copy()
    holed[3:, 0, 0] = np.nan
    assert errors.first_diverged(holed, holed[0]) == 3
    assert errors.first_diverged(holed, holed[3]) is None


def test_spectra_of_one_wave():
    """3·cos(5x) is two modes of amplitude 1.5, among the 28 in the ring of radius 5."""
    wave = 3 * np.cos(5 * 2 * np.pi * np.indices((16, 16))[0] / 16)
    assert_allclose(statistics.amplitude_spectrum(np.stack([wave, -wave])), np.eye(8)[4] * 2 * 1.5 / 28, atol=1e-9)
    assert_allclose(errors.spectrum(wave[..., None] + 7, [True, True])[:, 0], np.eye(8)[4] * 2 * 1.5**2 / 28, atol=1e-9)


def test_autocorrelation_of_a_travelling_wave():
    time, x = np.indices((200, 16))
    frames = np.cos(2 * np.pi * (x / 16 - time / 20)) + x
    assert_allclose(statistics.autocorrelation(frames), np.cos(2 * np.pi * np.arange(101) / 20), atol=1e-9)


def test_curve_error():
    truth = np.array([1.0, 2, 6])
    assert statistics.curve_error(truth, truth) == 0
    assert_allclose(statistics.curve_error(np.full(3, 3), truth), 1)
