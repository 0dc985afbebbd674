import jax
import numpy as np
import scipy.ndimage
import scipy.optimize
from numpy.testing import assert_allclose
from samples import smooth

from jvolsim.physics import grids, periodic, transport

KEY = jax.random.key(0)


def still(**changes):
    """No flow, force, noise or viscosity, but for `changes`."""
    parameters = {name: np.zeros_like(value) for name, value in transport.sample_parameters(KEY).items()}
    return parameters | {"noise": np.float32(0)} | {name: np.float32(value) for name, value in changes.items()}


def along_x(value):
    """An (axis, component) array that acts along x on the first component."""
    return np.pad([[value]], (0, 2))


def test_advection_equals_scipys_interpolation():
    field, displacement = (np.moveaxis(smooth(seed, (33, 35, 37, 3)), -1, 0) for seed in (0, 1))
    places = np.indices(field.shape[1:]) - 20 * displacement.astype(float)
    expected = [scipy.ndimage.map_coordinates(part, places, order=1, mode="grid-wrap") for part in field]
    assert_allclose(jax.jit(periodic.advect)(field, 20 * displacement), expected, atol=1e-4)


def test_diffusion_damps_each_mode_exactly_and_keeps_the_mean():
    x, y = np.indices((12, 9))
    wave = np.sin(2 * np.pi * (x / 12 + 2 * y / 9))[None].astype(np.float32)
    decay = np.exp(-0.3 * (2 * np.pi) ** 2 * (1 / 12**2 + 4 / 9**2))
    assert_allclose(periodic.diffuse(5 + wave, 0.3), 5 + decay * wave, atol=1e-5)


def test_noise_has_unit_variance_and_its_correlation_length():
    noise = np.asarray(grids.smooth_noise(KEY, (20, 32, 32, 32), correlation=1 / 8))
    assert_allclose(noise.var(), 1, atol=0.1)  # About 2,000 independent patches.
    assert_allclose(np.mean(noise * np.roll(noise, 4, axis=2)) / noise.var(), 1 / np.e, atol=0.05)


def test_a_uniform_flow_carries_the_density_across_the_box():
    pattern = {"fd": np.full((3, 3), 1 / 6), "od": np.arange(9).reshape(3, 3)}
    start = transport.advection(KEY, still(**pattern), size=16, steps=3)["density"]
    moved = transport.advection(KEY, still(**pattern, f1=along_x(8)), size=16, steps=3)[
        "density"
    ]  # 8 units are one cell.
    assert_allclose(moved, np.roll(start, 3, axis=0), atol=1e-3)
    profile = sum(np.sin(4 * np.pi * (np.arange(16) + 0.5) / 16 + phase) for phase in (0, 1, 2))
    assert_allclose(np.cbrt(start[:, 0, 0, 0]) - np.cbrt(start[0, 0, 0, 0]), profile - profile[0], atol=1e-3)


def test_burgers_converges_to_its_characteristics():
    """Before it breaks, a wave obeys u = u0(x - ut). The errors in space and time are both of first order."""

    def error(size, steps):
        speed = 10 / steps
        found = transport.burgers(KEY, still(f2=along_x(speed)), size=size, steps=steps)["velocity"][:, 0, 0, 0] / speed
        x = (np.arange(size) + 0.5) / size
        return np.abs(found - scipy.optimize.fixed_point(lambda u: np.sin(2 * np.pi * (x - 10 / 128 * u)), 0 * x)).max()

    coarse, fine = error(16, 8), error(32, 16)
    assert fine < 0.06  # Linear interpolation alone damps the wave by (2π)²·travel·cell/2 = 0.05.
    assert fine < 0.62 * coarse


def test_noise_in_the_density_is_a_random_walk():
    density = transport.advection(KEY, still(noise=0.5), size=16, steps=36, noisy_density=True)["density"]
    assert_allclose(density.std(), 0.5 * 6, rtol=0.1)  # About 1,000 independent patches.
