import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

from jvolsim.physics import turbulence

SIZE, INTERVAL = 32, 0.2
WAVES = np.stack(np.meshgrid(*[np.fft.fftfreq(SIZE, 1 / SIZE)] * 3, indexing="ij"), axis=-1)
K = np.linalg.norm(WAVES, axis=-1)


@pytest.fixture(scope="module")
def modes():
    frames = list(itertools.islice(turbulence.frames(jax.random.key(0), size=SIZE, interval=INTERVAL), 41))
    return np.fft.fftn(frames, axes=(1, 2, 3), norm="forward")


def test_the_flow_has_no_divergence_and_no_preferred_axis(modes):
    assert np.abs((WAVES * modes).sum(axis=-1)).max() < 1e-5
    small_scales = (np.abs(modes[:, K > 3]) ** 2).sum(axis=(0, 1))
    assert_allclose(small_scales, small_scales.mean(), rtol=0.15)


def test_the_energy_budget_closes(modes):
    energy = 0.5 * (np.abs(modes) ** 2).sum(axis=-1)
    dissipation = 2 * turbulence.viscosity(SIZE) * (K**2 * energy).sum(axis=(1, 2, 3))
    fed = turbulence.POWER * 40 * INTERVAL
    assert_allclose(energy[-1].sum() - energy[0].sum(), fed - np.trapezoid(dissipation, dx=INTERVAL), atol=0.02 * fed)
    assert_allclose(dissipation.mean(), turbulence.POWER, rtol=0.15)


def test_the_spectrum_is_popes(modes):
    """The model of Pope's Turbulent Flows, Eq. 6.246, between the forced modes and the last that are kept."""
    power = 0.5 * (np.abs(modes) ** 2).sum(axis=-1).mean(axis=0)
    k, eta = np.arange(3, 9), (turbulence.viscosity(SIZE) ** 3 / turbulence.POWER) ** 0.25
    found = [4 * np.pi * shell**2 * power[np.rint(K) == shell].mean() for shell in k]
    cutoff = np.exp(-5.2 * (((k * eta) ** 4 + 0.4**4) ** 0.25 - 0.4))
    # So low a Reynolds number has no inertial range, and the model is good to a factor of 1.5 or so.
    assert_allclose(np.log(found / (1.5 * turbulence.POWER ** (2 / 3) * k ** (-5 / 3) * cutoff)), 0, atol=np.log(1.5))
