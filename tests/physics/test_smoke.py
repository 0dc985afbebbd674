import jax
import numpy as np
import pytest
import scipy.ndimage
from numpy.testing import assert_allclose
from samples import smooth

from jvolsim.physics import grids, smoke, staggered


def test_interpolation_equals_scipys():
    field, points = smooth(0, (33, 35, 37)), np.random.default_rng(0).uniform(-3, 40, (3, 40_000)).astype(np.float32)
    expected = scipy.ndimage.map_coordinates(field, points, order=1, mode="nearest")
    assert_allclose(jax.jit(grids.interpolate)(field, list(points)), expected, atol=1e-5)


@pytest.mark.parametrize(("shape", "open_axes"), [((12, 9), ()), ((12, 9), (0,)), ((8, 10, 7), (1,))])
def test_projection_removes_divergence_and_nothing_else(shape, open_axes):
    rng = np.random.default_rng(0)
    velocity = [
        rng.standard_normal(part.shape, np.float32) for part in jax.eval_shape(lambda: staggered.at_rest(shape))
    ]
    projected, _ = jax.jit(staggered.project, static_argnums=1)(velocity, open_axes)
    assert_allclose(sum(np.diff(part, axis=axis) for axis, part in enumerate(projected)), 0, atol=2e-5)
    for axis, part in enumerate(projected):
        assert np.take(part, [0, -1], axis).any() == (axis in open_axes)
    # What a projection removes is orthogonal to what it keeps.
    kept = sum(np.vdot(new, new) for new in projected)
    assert_allclose(sum(map(np.vdot, projected, velocity)), kept, rtol=1e-4)
    assert kept > 0.3 * sum(np.vdot(old, old) for old in velocity)


def test_buoyancy_from_rest_has_its_closed_form():
    """Of a force b·cos(πx)·sin(πy) along y, the projection keeps half."""
    x, y = np.pi * (np.indices((32, 32), np.float32) + 0.5) / 32
    step = jax.jit(lambda density: smoke.Solver(maccormack=False).step(smoke.State.at_rest(density), (0, 0.75)))
    assert_allclose(np.abs(step(np.cos(x) * np.sin(y)).velocity[1]).max(), 0.375, rtol=0.005)
    for part in step(np.ones_like(x)).velocity:
        assert_allclose(part, 0, atol=1e-5)


def test_maccormack_is_of_second_order_and_makes_no_new_extremes():
    def error(size, maccormack):
        x = (np.indices((size, 4), np.float32)[0] + 0.5) / size
        flow, solver = [np.full_like(x, 0.4), 0 * x], smoke.Solver(maccormack=maccormack)
        carry = jax.jit(lambda start: jax.lax.fori_loop(0, size // 2, lambda _, d: solver.advect(d, flow), start))
        carried = carry(np.tanh((x - 0.4) / 0.08))
        assert np.abs(carried).max() <= 1
        return np.abs(carried - np.tanh((x - 0.6) / 0.08)).max()

    coarse = error(64, True)
    assert error(128, True) < 0.3 * coarse
    assert coarse < error(64, False) / 3


def test_viscosity_damps_a_channel_flow_at_the_rate_of_its_mode():
    """Between walls that it sticks to, u = sin(πy/L) decays by ν(π/L)² a step. L reaches the first cells outside."""
    profile = 1e-3 * np.sin(np.pi * np.arange(1, 16, dtype=np.float32) / 16)
    state = smoke.State.at_rest(np.zeros((64, 15), np.float32))
    state = state._replace(velocity=[np.tile(profile, (65, 1)), state.velocity[1]])
    after = jax.jit(lambda state: smoke.Solver(open_axes=(0,), viscosity=0.2).step(state, (0, 0)))(state)
    ends = 2 * 0.2 * profile.mean() / 65  # The open ends brake the whole stream a little.
    assert_allclose(after.velocity[0][32], profile * (1 - 0.2 * (np.pi / 16) ** 2) - ends, atol=5e-7)
    # Past the limit of one explicit step it takes several, and the finest ripple still decays.
    ripple = state._replace(
        velocity=[np.tile(1e-3 * (-1) ** np.arange(15, dtype=np.float32), (65, 1)), state.velocity[1]]
    )
    after = jax.jit(lambda state: smoke.Solver(open_axes=(0,), viscosity=0.9).step(state, (0, 0)))(ripple)
    assert np.abs(after.velocity[0]).max() < 2e-4
