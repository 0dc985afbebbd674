"""Smo: smoke rises along y from a disc, past a ball in which a force pushes against it (Kohl et al., App. B.2).

Places are in units. Buoyancy and force are multiples of their usual strengths, and turns are in degrees. The paper's
grid takes 120 steps; others take as many as keep the same CFL number.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jvolsim.physics import grids, smoke, staggered
from jvolsim.physics.grids import BOX, Fields, Parameters

_STEPS, _STEP = 120, 1.2
_BUOYANCY = 5e-4 * BOX
_FORCE = 0.025 / _STEP
_SOLVER = smoke.Solver(open_axes=(1,))


def sample_parameters(key: PRNGKeyArray) -> dict[str, Array]:
    places = dict(source_x=0.5, source_y=0.1, ball_x=0.5, ball_y=0.5, ball_radius=0.1)
    strengths = dict(buoyancy_x=0, buoyancy_y=1, force_x=0, force_y=-1, force_z=0, turn_x=0, turn_z=0)
    return {
        **{name: jnp.float32(BOX * share) for name, share in places.items()},
        **{name: jnp.float32(value) for name, value in strengths.items()},
        "pattern": 1 - 0.15 * jax.random.uniform(key, (32, 1, 32), jnp.float32),
    }


def simulate(key: PRNGKeyArray, parameters: Parameters, *, size: int) -> Fields:
    """Density, pressure and velocity at the end. `key` draws the noise in the velocity."""
    steps = round(_STEPS * size / BOX)
    duration = _STEPS * _STEP / steps
    speed = duration * size / BOX  # Cells a step, of one unit in unit time.
    x, y, z = grids.centres(size)

    disc = grids.coverage(0.14 * BOX - grids.length([x - parameters["source_x"], z - BOX / 2]), size)
    below, above = (grids.coverage(parameters["source_y"] + side * 0.02 * BOX - y, size) for side in (-1, 1))
    source, pattern = disc * (above - below), jax.image.resize(parameters["pattern"], (size, 1, size), "linear")
    from_centre = grids.length([x - parameters["ball_x"], y - parameters["ball_y"], z - BOX / 2])
    ball = grids.coverage(parameters["ball_radius"] - from_centre, size)
    push = [_FORCE * duration * part * ball for part in _force(parameters)]
    buoyancy = [_BUOYANCY * duration * speed * part for part in (parameters["buoyancy_x"], parameters["buoyancy_y"], 0)]
    # Independent kicks add up as the root of their number.
    kick = parameters["noise"] * (duration / _STEP) ** 0.5 * (1 - ball)

    def step(state: smoke.State, key: PRNGKeyArray) -> tuple[smoke.State, None]:
        noise = grids.smooth_noise(key, (3, size, size, size))
        force = [speed * (part + kick * random) for part, random in zip(push, noise, strict=True)]
        filled = state._replace(density=state.density + source * (pattern - state.density))
        return _SOLVER.step(filled, buoyancy, force), None

    end, _ = jax.lax.scan(step, smoke.State.at_rest(jnp.zeros_like(x)), jax.random.split(key, steps))
    return {
        "density": end.density[..., None],
        "pressure": end.pressure[..., None] / speed**2,
        "velocity": staggered.centred(end.velocity) / speed,
    }


def _force(parameters: Parameters) -> tuple[Array, Array, Array]:
    def turned(first: Array, second: Array, degrees: Array) -> tuple[Array, Array]:
        cos, sin = jnp.cos(jnp.radians(degrees)), jnp.sin(jnp.radians(degrees))
        return cos * first - sin * second, sin * first + cos * second

    y, z = turned(parameters["force_y"], parameters["force_z"], parameters["turn_x"])
    return *turned(parameters["force_x"], y, parameters["turn_z"]), z
