"""A staggered (MAC) grid in 2D or 3D. Lengths are in cells, and cell i spans i to i + 1.

Scalars lie at the cells' centres. Each component of a velocity lies on the faces across its own axis, of which there
is one more than there are cells. The ends of an axis are walls, unless the axis is open.
"""

import functools
from collections.abc import Collection, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jvolsim.physics import grids

Scalar = Float[Array, "*space"]
Velocity = list[Array]


def sides(values: Array, axis: int) -> tuple[Array, Array]:
    """The lower and the upper of each two neighbours along an axis."""
    return lax.slice_in_dim(values, 0, -1, axis=axis), lax.slice_in_dim(values, 1, None, axis=axis)


def padded(values: Array, axis: int, mode: str) -> Array:
    return jnp.pad(values, [(int(i == axis),) * 2 for i in range(values.ndim)], mode)


def to_centres(faces: Array, axis: int) -> Array:
    return 0.5 * jnp.add(*sides(faces, axis))


def to_faces(centres: Array, axis: int) -> Array:
    return to_centres(padded(centres, axis, "edge"), axis)


def centred(velocity: Velocity) -> Float[Array, "*space component"]:
    return jnp.stack([to_centres(part, axis) for axis, part in enumerate(velocity)], axis=-1)


def at_rest(shape: Sequence[int]) -> Velocity:
    return [to_faces(jnp.zeros(shape, jnp.float32), axis) for axis in range(len(shape))]


def neighbour_sum(values: Array) -> Array:
    """Over the two neighbours along each axis, with 0 outside."""
    ends = ((padded(values, axis, "constant"), axis) for axis in range(values.ndim))
    terms = (lax.slice_in_dim(x, 0, -2, axis=axis) + lax.slice_in_dim(x, 2, None, axis=axis) for x, axis in ends)
    return functools.reduce(jnp.add, terms)


def divergence(velocity: Velocity) -> Scalar:
    return functools.reduce(jnp.add, (jnp.diff(part, axis=axis) for axis, part in enumerate(velocity)))


def walled(velocity: Velocity, open_axes: Collection[int] = ()) -> Velocity:
    """With no flow through the walls."""
    return [
        part if axis in open_axes else padded(lax.slice_in_dim(part, 1, -1, axis=axis), axis, "constant")
        for axis, part in enumerate(velocity)
    ]


def pushed(velocity: Velocity, pressure: Scalar, open_axes: Collection[int] = ()) -> Velocity:
    """u - ∇p. Beyond an open end the pressure is 0."""
    return [
        part - jnp.diff(padded(pressure, axis, "constant" if axis in open_axes else "edge"), axis=axis)
        for axis, part in enumerate(velocity)
    ]


def project(velocity: Velocity, open_axes: Collection[int] = ()) -> tuple[Velocity, Scalar]:
    """The nearest velocity without divergence, and the pressure (times the time step) that makes it so."""
    velocity = walled(velocity, open_axes)
    pressure = solve_poisson(divergence(velocity), open_axes)
    return pushed(velocity, pressure, open_axes), pressure


def solve_poisson(source: Scalar, open_axes: Collection[int]) -> Scalar:
    """∇²p = source in the whole box. The solve is direct: the Laplacian is diagonal in a basis for each axis."""
    values, bases = zip(*(_modes(size, axis in open_axes) for axis, size in enumerate(source.shape)), strict=True)
    eigenvalues = functools.reduce(jnp.add, jnp.ix_(*(part.astype(source.dtype) for part in values)))
    # In a closed box the mean pressure is free, and set to 0.
    inverse = jnp.where(eigenvalues < -1e-9, 1 / eigenvalues, 0)
    return grids.along_axes(inverse[None] * grids.along_axes(source[None], [basis.T for basis in bases]), bases)[0]


def _modes(size: int, is_open: bool) -> tuple[np.ndarray, np.ndarray]:
    laplacian = np.eye(size, k=1) + np.eye(size, k=-1) - 2 * np.eye(size)
    laplacian[[0, -1], [0, -1]] += not is_open
    return np.linalg.eigh(laplacian)
