"""A liquid with a free surface in a closed box, by the FLIP method (Zhu and Bridson 2005), in 2D or 3D.

Particles carry the velocity. Each step spreads it onto a staggered grid, adds the forces, solves for the pressure
in the cells that hold particles, with 0 in the air, and hands the change back. Lengths are in cells and times in steps.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import cg
from jaxtyping import Array, Bool, Float

from jvolsim.physics import grids, staggered
from jvolsim.physics.staggered import Scalar, Velocity

_TOLERANCE = 1e-3
_EXTENSION = 3  # Cells of air that get the liquid's velocity: as far as a fast particle looks ahead.


class Particles(NamedTuple):
    """One array for each axis."""

    positions: list[Float[Array, " particle"]]
    velocities: list[Float[Array, " particle"]]
    present: Bool[Array, " particle"]
    """The others wait, or are spare."""


class Grid(NamedTuple):
    liquid: Bool[Array, "*space"]
    velocity: Velocity
    pressure: Scalar

    @classmethod
    def empty(cls, shape: Sequence[int]) -> Self:
        return cls(jnp.zeros(shape, bool), staggered.at_rest(shape), jnp.zeros(shape, jnp.float32))


def step(
    particles: Particles, pressure: Scalar, force: Sequence[Array | float], *, flip: float
) -> tuple[Particles, Grid]:
    """`pressure` is a first guess, and `force` a number or a field at the cells' centres for each axis.

    A particle keeps the share `flip` of what its velocity has beyond the grid's.
    """
    shape = pressure.shape
    liquid = _occupied(particles, shape)
    before = [_spread(particles, axis, shape) for axis in range(len(shape))]
    forces = [staggered.to_faces(jnp.broadcast_to(part, shape), axis) for axis, part in enumerate(force)]
    velocity = staggered.walled([old + part for old, part in zip(before, forces, strict=True)])
    pressure = _solve_pressure(liquid, staggered.divergence(velocity), pressure)
    wet = [staggered.to_faces(liquid.astype(jnp.float32), axis) > 0 for axis in range(len(shape))]
    velocity = staggered.walled(list(map(_extended, staggered.pushed(velocity, pressure), wet)))
    return _moved(particles, before, velocity, flip), Grid(liquid, velocity, pressure)


def _moved(particles: Particles, before: Velocity, after: Velocity, flip: float) -> Particles:
    """With the grid's change added to their velocities, and carried by the grid's velocity halfway along those."""

    def sample(gains: list[Array], stage: tuple[Velocity, Array]) -> tuple[list[Array], list[Array]]:
        field, ahead = stage
        paths = zip(particles.positions, particles.velocities, gains, strict=True)
        points = [place + ahead * (flip * speed + gain) for place, speed, gain in paths]
        return [grids.interpolate(part, _face_indices(points, axis)) for axis, part in enumerate(field)], gains

    # Outside a loop XLA would fuse the two stages, and compute the first again for each use.
    stages = [jnp.stack([new - flip * old, new]) for old, new in zip(before, after, strict=True)]
    flow, gains = jax.lax.scan(sample, particles.velocities, (stages, jnp.array([0, 0.5], jnp.float32)))
    present, positions, velocities = particles.present, [], []
    for axis, (place, speed) in enumerate(zip(particles.positions, particles.velocities, strict=True)):
        positions.append(jnp.clip(place + present * flow[axis], 0.01, after[axis].shape[axis] - 1.01))
        velocities.append(present * (flip * speed + gains[axis][1]))
    return Particles(positions, velocities, present)


def _occupied(particles: Particles, shape: Sequence[int]) -> Bool[Array, "*space"]:
    cells = grids.cells_of(shape, particles.positions)
    return jnp.zeros(math.prod(shape), bool).at[cells].max(particles.present, mode="promise_in_bounds").reshape(shape)


def _face_indices(positions: Sequence[Array], axis: int) -> list[Array]:
    return [place if other == axis else place - 0.5 for other, place in enumerate(positions)]


def _spread(particles: Particles, axis: int, shape: Sequence[int]) -> Array:
    """The weighted mean of the particles' velocities on each face."""
    faces = [size + (other == axis) for other, size in enumerate(shape)]
    cells, fractions = grids.locate(faces, _face_indices(particles.positions, axis))
    # A particle adds one row to its lowest corner: its weight for each corner, then its momentum for each.
    is_momentum, *is_upper = np.indices((2,) * (len(shape) + 1), np.float32).reshape(len(shape) + 1, 1, -1)
    rows = particles.present[:, None] * (1 - is_momentum + is_momentum * particles.velocities[axis][:, None])
    for upper, fraction in zip(is_upper, fractions, strict=True):
        # Never 0: both faces of a cell need a velocity, also where its particles lie exactly on one.
        rows *= 1 - upper + (2 * upper - 1) * jnp.clip(fraction, 1e-6, 1 - 1e-6)[:, None]
    sums = jnp.zeros((math.prod(faces), rows.shape[1]), rows.dtype).at[cells].add(rows, mode="promise_in_bounds")
    mass, momentum = (
        functools.reduce(jnp.add, map(jnp.roll, columns, grids.corners(faces))) for columns in jnp.split(sums.T, 2)
    )
    return (momentum / jnp.maximum(mass, 1e-30)).reshape(faces)


def _solve_pressure(liquid: Bool[Array, "*space"], divergence: Scalar, guess: Scalar) -> Scalar:
    """Conjugate gradients. On a padded, flattened grid the stencil is three times as fast."""
    wide = [size + 2 for size in liquid.shape]
    strides = [math.prod(wide[axis + 1 :]) for axis in range(len(wide))]
    fields = (liquid, staggered.neighbour_sum(jnp.ones_like(guess)), divergence, guess)
    wet, neighbours, source, start = (jnp.pad(field, 1).astype(guess.dtype).ravel() for field in fields)

    def negative_laplacian(pressure: Array) -> Array:
        first, last = strides[0], len(pressure) - strides[0]
        around = [pressure[first + shift : last + shift] for stride in strides for shift in (stride, -stride)]
        return wet * (neighbours * pressure - jnp.pad(functools.reduce(jnp.add, around), first))

    pressure, _ = cg(negative_laplacian, -wet * source, wet * start, tol=_TOLERANCE, maxiter=10 * max(wide))
    return pressure.reshape(wide)[(slice(1, -1),) * len(wide)]


def _extended(values: Array, known: Array) -> Array:
    """Fills the unknown faces, a layer at a time, with the mean of their known neighbours."""

    def grow(_: int, state: tuple[Array, Array]) -> tuple[Array, Array]:
        values, known = state
        count = staggered.neighbour_sum(known)
        filled = jnp.where(known > 0, values, staggered.neighbour_sum(values) / jnp.maximum(count, 1))
        return filled, jnp.minimum(known + count, 1)

    return jax.lax.fori_loop(0, _EXTENSION, grow, (values * known, known.astype(values.dtype)))[0]
