"""The systems that surrogates learn, against closed forms and published values."""

import dataclasses

import exponax
import jax
import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose

from jvolsim.data.flows import trajectory
from jvolsim.physics import smoke, staggered
from jvolsim.physics.convection import Smoke2D, Smoke3D
from jvolsim.physics.kolmogorov import Kolmogorov
from jvolsim.physics.plasma import HasegawaWakatani
from jvolsim.physics.sphere import ShallowWater

X, Y = 2 * np.pi * np.indices((48, 48), np.float32) / 48


def modes(*fields):
    return exponax.fft(np.stack(fields), num_spatial_dims=2)


def test_kolmogorov_flow_starts_from_rest_as_its_laminar_solution():
    flow = Kolmogorov(size=48, interval=1)
    assert_allclose(flow.observe(flow.advance(modes(0 * X)))["vorticity"], -7.378438 * np.cos(8 * Y), atol=2e-3)


def test_kolmogorov_flow_advects_with_the_papers_sign():
    flow, start = Kolmogorov(size=48, reynolds=1e12, drag=0, force=0, interval=0.002), np.cos(X) + np.cos(2 * Y)
    tendency = (flow.observe(flow.advance(modes(start)))["vorticity"] - start) / 0.002
    assert_allclose(tendency, 1.5 * np.sin(X) * np.sin(2 * Y), atol=0.01)


@pytest.mark.parametrize(("damping", "box", "waves", "rate"), [(0, 2 * np.pi, 1, 0.040502), (1e-4, 25.6, 2, 0.047968)])
def test_drift_waves_grow_at_their_linear_rate(damping, box, waves, rate):
    flow = HasegawaWakatani(size=48, damping=damping, box=box, step=0.5, interval=50)
    state = flow.advance(flow.advance(modes(1e-12 * np.cos(waves * Y), 0 * Y)))
    before, after = (abs(complex(one[0, 0, waves])) for one in (state, flow.advance(state)))
    assert_allclose(np.log(after / before) / 50, rate, rtol=1e-3)


def test_the_plasmas_energy_follows_its_fluxes():
    flow = HasegawaWakatani(size=48, alpha=0.3, kappa=1, damping=0, box=2 * np.pi, step=0.005, interval=0.02)
    state, budgets = modes(np.cos(X + Y) + np.sin(2 * Y), 2 * np.sin(X + Y) + np.cos(2 * X - Y)), []
    for _ in range(51):
        budgets.append(flow.budget(**jax.device_get(flow.observe(state))))
        state = flow.advance(state)
    gained = scipy.integrate.simpson([budget["Γn"] - budget["Γc"] for budget in budgets], dx=0.02)
    assert abs(gained) > 0.1
    assert_allclose(budgets[-1]["E"] - budgets[0]["E"], gained, rtol=1e-3)


def test_the_plasmas_brackets_have_their_sign():
    """With φ = cos x and n = cos y, ∂n/∂t = -{φ, n} = -sin x·sin y."""
    flow = HasegawaWakatani(size=48, alpha=0, kappa=0, damping=0, box=2 * np.pi, interval=0.002)
    n = flow.observe(flow.advance(modes(np.cos(Y), -np.cos(X))))["n"]
    assert_allclose((n - np.cos(Y)) / 0.002, -np.sin(X) * np.sin(Y), atol=0.01)


def test_smoke_starts_at_its_closed_form_in_physical_units():
    flow, (x, y) = Smoke2D(size=32, viscosity=0), np.pi * (np.indices((32, 32), np.float32) + 0.5) / 32
    rising = flow.observe(flow.run(smoke.State.at_rest(np.cos(x) * np.sin(y)), 1))
    assert_allclose(np.abs(rising["vy"]).max(), 0.375, rtol=0.005)


def test_smoke_in_a_cube_rises_along_the_last_axis_without_divergence():
    state = Smoke3D(size=12).start(jax.random.key(0))
    assert_allclose(staggered.divergence(state.velocity), 0, atol=1e-5)
    assert state.density[..., 6:].mean() > 1.3 * state.density[..., :6].mean()


def test_galewskys_jet_is_balanced_and_its_bump_grows_as_published():
    flow = ShallowWater(size=192, diffusion_time=1e9, step=1 / 6)
    lon, sin_lat = flow.grid.nodal_mesh
    lat, (south, north) = np.arcsin(sin_lat), (np.pi / 7, np.pi / 2 - np.pi / 7)
    inside = np.minimum((lat[0] - south) * (lat[0] - north), -1e-9)
    wind = 80 * np.exp(1 / inside + 4 / (north - south) ** 2)
    bump = 120 * np.cos(lat) * np.exp(-((3 * (lon - np.pi)) ** 2) - (15 * (lat - np.pi / 4)) ** 2)
    steady, bumped = (jax.jit(lambda height: flow.balanced(wind, height=height))(scale * bump) for scale in (0, 1))
    height = 10_000 + flow.observe(steady)["pres"]
    assert_allclose([height[0, 0], height[-1, 0]], [10158.186, 9071.208], atol=0.3)
    assert_allclose(flow.observe(steady)["u"][:, 0], wind, atol=0.5)  # T62 leaves ripples, the largest at the poles.
    fine = dataclasses.replace(flow, step=1 / 30)
    assert_allclose(10_000 + flow.observe(fine.run(steady, 4))["pres"], height, atol=0.1)
    later = 10_000 + flow.observe(fine.run(bumped, 4))["pres"]
    assert_allclose([later.min(), later.max()], [9052.1, 10182.0], atol=1)


def test_a_run_that_blows_up_names_its_seed_and_step():
    flow = HasegawaWakatani(size=48, kappa=50, step=1, spin_up=0)
    with pytest.raises(FloatingPointError, match=r"Seed 7 is not finite at step \d+"):
        trajectory(jax.random.key(0), flow, 100, "Seed 7")
