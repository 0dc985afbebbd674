"""Liq and LiqN: a block of liquid collapses into a pool, and a drop falls on the waves (Kohl et al., App. B.2).

y points up. Places are in units, and gravity is a multiple of its usual strength. The paper's grid takes 80 steps;
others take as many as keep the same CFL number.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jvolsim.physics import flip, grids, staggered
from jvolsim.physics.grids import BOX, Fields, Parameters

_STEPS, _DROP_STEP, _STEP = 80, 25, 1.2
_GRAVITY = 5e-4 * BOX
_FLIP = 0.97
_AIR_NOISE = 0.2
_LEVEL_SET_RANGE = 10
_ROOMY_DROP = 0.21  # The radius, in box lengths, at which the drop has 8 particles a cell. Smaller ones have more.


def sample_parameters(key: PRNGKeyArray) -> dict[str, Array]:
    block_x, block_z = BOX * jax.random.uniform(key, (2,), jnp.float32, 0.3, 0.4)
    places = dict(drop_x=0.5, drop_y=0.75, drop_z=0.5, drop_radius=0.17)
    return {
        **{name: jnp.float32(BOX * share) for name, share in places.items()},
        **{name: jnp.float32(value) for name, value in dict(gravity_x=0, gravity_y=-1, gravity_z=0).items()},
        "block_x": block_x,
        "block_z": block_z,
    }


def simulate(key: PRNGKeyArray, parameters: Parameters, *, size: int, noisy_air: bool = False) -> Fields:
    """Velocity, flags (1 in the liquid) and level set at the end, or else the velocity with noise laid over the air."""
    steps = round(_STEPS * size / BOX)
    duration = _STEPS * _STEP / steps
    speed = duration * size / BOX  # Cells a step, of one unit in unit time.
    gravity = [_GRAVITY * duration * parameters[f"gravity_{axis}"] for axis in "xyz"]
    # Independent kicks add up as the root of their number.
    kick = parameters["noise"] * (duration / _STEP) ** 0.5
    start, in_drop = _particles(parameters, size)

    def step(state: tuple[flip.Particles, flip.Grid], number: Array) -> tuple[tuple[flip.Particles, flip.Grid], None]:
        noise = grids.smooth_noise(jax.random.fold_in(key, number), (3, size, size, size))
        force = [speed * (part + kick * random) for part, random in zip(gravity, noise, strict=True)]
        present = start.present & (~in_drop | (number >= round(_DROP_STEP * steps / _STEPS)))
        return flip.step(
            state[0]._replace(present=present), state[1].pressure, force, flip=_FLIP ** (duration / _STEP)
        ), None

    (_, end), _ = jax.lax.scan(step, (start, flip.Grid.empty((size,) * 3)), jnp.arange(steps))
    liquid = end.liquid[..., None]
    air = _AIR_NOISE * grids.white_noise(jax.random.fold_in(key, steps), size, 3) if noisy_air else 0
    velocity = {"velocity": jnp.where(liquid, staggered.centred(end.velocity) / speed, air)}
    if noisy_air:
        return velocity
    return velocity | {"flags": liquid.astype(jnp.float32), "levelset": _level_set(end.liquid)[..., None]}


def _level_set(liquid: Bool[Array, "x y z"]) -> Float[Array, "x y z"]:
    """The distance from the surface in units, below 0 in the liquid, and cut off at 10 units or two cells."""
    cell = BOX / len(liquid)
    limit = max(_LEVEL_SET_RANGE / cell, 2)
    reach = int(limit + 0.5)

    def distance_to(body: Array) -> Array:
        squared = jnp.where(body, 0, jnp.inf)
        for axis, size in enumerate(body.shape):
            wide = jnp.pad(squared, [(reach * (i == axis),) * 2 for i in range(3)], constant_values=jnp.inf)
            for gap in range(-reach, reach + 1):
                shifted = jax.lax.slice_in_dim(wide, reach + gap, reach + gap + size, axis=axis)
                squared = jnp.minimum(squared, shifted + gap**2)
        return jnp.minimum(jnp.sqrt(squared) - 0.5, limit)

    return cell * jnp.where(liquid, -distance_to(~liquid), distance_to(liquid))


def _particles(parameters: Parameters, size: int) -> tuple[flip.Particles, Bool[Array, " particle"]]:
    """Pool, block and drop at rest, and which particles are the drop's."""

    def lattice(*sides: float) -> list[Array]:
        """About two points a cell along each axis of a box around the origin, in units."""
        counts = [round(2 * size * side) for side in sides]
        axes = zip(grids.indices(counts), counts, sides, strict=True)
        return [(((index + 0.5) / count - 0.5) * side * BOX).ravel() for index, count, side in axes]

    cube = (2 * _ROOMY_DROP,) * 3
    with jax.ensure_compile_time_eval():
        points = np.stack(lattice(*cube)) / np.float32(_ROOMY_DROP * BOX)
    ball = points[:, np.linalg.norm(points, axis=0) <= 1]
    radius = parameters["drop_radius"]
    bodies: list[tuple[Any, Any]] = [
        (lattice(1, 0.2, 1), (0.5 * BOX, 0.1 * BOX, 0.5 * BOX)),
        (lattice(0.6, 0.4, 0.6), (parameters["block_x"], 0.4 * BOX, parameters["block_z"])),
        (radius * ball, [parameters[f"drop_{axis}"] for axis in "xyz"]),
    ]
    places = [jnp.concatenate([body[axis] + centre[axis] for body, centre in bodies]) for axis in range(3)]
    in_drop = jnp.arange(len(places[0])) >= len(places[0]) - ball.shape[1]
    present = (jnp.abs(jnp.stack(places) - BOX / 2) < BOX / 2).all(axis=0) & (~in_drop | (radius > 0))
    return flip.Particles([place * (size / BOX) for place in places], [0 * place for place in places], present), in_drop
