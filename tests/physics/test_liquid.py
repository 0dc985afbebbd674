import jax
import numpy as np
import scipy.ndimage
from numpy.testing import assert_allclose

from jvolsim.physics import flip, splash

SHAPE, GRAVITY = (24, 20), 0.05


@jax.jit
def simulate(present, steps):
    """Of a lattice with four particles in each cell of a plane, those that are `present`."""
    positions = [(index.ravel() + 0.5) / 2 for index in np.indices(present.shape, np.float32)]
    particles = flip.Particles(positions, [0 * place for place in positions], present.ravel())

    def step(state):
        return flip.step(state[0], state[1].pressure, (0, -GRAVITY), flip=0.97)

    start = particles, flip.Grid.empty(SHAPE)
    return jax.lax.fori_loop(0, steps, lambda _, state: step(state), start)


def block(x, y):
    present = np.zeros(2 * np.array(SHAPE), bool)
    present[2 * x[0] : 2 * x[1], 2 * y[0] : 2 * y[1]] = True
    return present


def test_a_pool_stays_at_rest_under_its_hydrostatic_pressure():
    particles, grid = simulate(block((0, 24), (0, 8)), 100)
    assert_allclose(particles.velocities, 0, atol=0.01 * GRAVITY)
    assert_allclose(grid.pressure[5], GRAVITY * np.maximum(8 - np.arange(20), 0), atol=2e-3)


def test_a_drop_falls_freely():
    present = block((9, 14), (14, 18))
    start, (end, grid) = simulate(present, 0)[0], simulate(present, 15)
    assert_allclose(end.velocities[1][end.present], -15 * GRAVITY, rtol=1e-4)
    assert_allclose((start.positions[1] - end.positions[1])[end.present], GRAVITY * 15 * 16 / 2, rtol=1e-4)
    assert_allclose(grid.pressure, 0, atol=1e-5)


def test_a_breaking_dam_has_no_divergence_and_keeps_its_volume():
    present = block((0, 12), (0, 14))
    _, grid = simulate(present, 25)
    divergence = np.diff(grid.velocity[0], axis=0) + np.diff(grid.velocity[1], axis=1)
    assert np.abs(divergence[grid.liquid]).max() < 1e-3 * np.abs(grid.velocity[0]).max()
    assert grid.liquid[-1, 0]
    # Particles are never spread out again, so the volume drifts. This is about twice as long as Liq runs.
    for steps in (25, 50, 75):
        assert_allclose(simulate(present, steps)[1].liquid.sum(), 12 * 14, rtol=0.1)


def test_the_splash_keeps_its_volume_and_its_fields_agree():
    key = jax.random.key(0)
    fields = jax.jit(lambda: splash.simulate(key, splash.sample_parameters(key) | {"noise": 0.0}, size=16))()
    liquid = np.asarray(fields["flags"][..., 0], bool)
    assert_allclose(liquid.mean(), 0.2 + 0.6 * 0.4 * 0.6 + 4 / 3 * np.pi * 0.17**3, rtol=0.1)
    assert not fields["velocity"][~liquid].any()
    inside, outside = (np.minimum(scipy.ndimage.distance_transform_edt(body) - 0.5, 2) for body in (liquid, ~liquid))
    assert_allclose(fields["levelset"][..., 0], 8 * np.where(liquid, -inside, outside), atol=1e-4)
