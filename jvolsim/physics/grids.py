"""What all solvers on a regular grid share. Lengths are in cells, unless they are in units of 1/BOX of the box."""

import functools
import math
from collections.abc import Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

Parameters = Mapping[str, Array]
Fields = dict[str, Float[Array, "x y z _channel"]]
"""The end state of a simulation, by name."""

BOX = 128
"""The paper's grid. Its cell is the unit of length on every grid, so a finer one resolves the same flow better."""


def indices(shape: Sequence[int]) -> list[Array]:
    return [jax.lax.broadcasted_iota(jnp.float32, shape, axis) for axis in range(len(shape))]


def centres(size: int) -> list[Array]:
    """x, y and z of each cell of a cube, in units."""
    return [(index + 0.5) * (BOX / size) for index in indices((size,) * 3)]


def cells_of(shape: Sequence[int], points: Sequence[Array]) -> Array:
    """The flat index of each point, rounded down. A point outside moves to the edge."""
    return jnp.ravel_multi_index([point.astype(jnp.int32) for point in points], shape, mode="clip").astype(jnp.uint32)


def locate(shape: Sequence[int], points: Sequence[Array]) -> tuple[Array, list[Array]]:
    """The flat index of the lowest of the cells around each point, and how far past it the point is on each axis."""
    places = [jnp.clip(point, 0, size - 1) for size, point in zip(shape, points, strict=True)]
    lowest = [jnp.minimum(jnp.floor(place), size - 2) for size, place in zip(shape, places, strict=True)]
    return cells_of(shape, lowest), [place - cell for place, cell in zip(places, lowest, strict=True)]


def corners(shape: Sequence[int]) -> list[int]:
    """The flat offsets of the cells around a point from the lowest of them, with the last axis changing fastest."""
    return [int(np.ravel_multi_index(corner, shape)) for corner in np.ndindex((2,) * len(shape))]


def take(field: Array, cells: Array) -> Array:
    return field.ravel().at[cells].get(mode="promise_in_bounds", wrap_negative_indices=False)


def interpolate(field: Float[Array, "*space"], points: Sequence[Array]) -> Array:
    """Linear interpolation at fractional indices, with the edge's values outside."""
    cells, fractions = locate(field.shape, points)
    values = [take(field.ravel()[offset:], cells) for offset in corners(field.shape)]
    for fraction in reversed(fractions):
        values = [low + fraction * (high - low) for low, high in zip(values[::2], values[1::2], strict=True)]
    return values[0]


def along_axes(field: Float[Array, "c *space"], matrices: Sequence[Array | np.ndarray]) -> Float[Array, "c *_new"]:
    """Applies one (new, old) matrix along each space axis. On these grids that is faster than an FFT."""
    *leading, last = (jnp.asarray(matrix, field.dtype) for matrix in matrices)
    field = jnp.matmul(field, last.T, precision="highest")
    for axis, matrix in enumerate(leading, start=1):
        # With the matrix on the left, the field needs no transpose.
        rows = field.reshape(math.prod(field.shape[:axis]), field.shape[axis], -1)
        mixed = jnp.matmul(jnp.broadcast_to(matrix, (len(rows), *matrix.shape)), rows, precision="highest")
        field = mixed.reshape(*field.shape[:axis], -1, *field.shape[axis + 1 :])
    return field


def smooth_noise(key: PRNGKeyArray, shape: Sequence[int], *, correlation: float = 10 / BOX) -> Float[Array, "c *space"]:
    """A periodic Gaussian field of unit variance, whose correlation falls to 1/e over `correlation` box lengths.

    It is white noise on a coarse lattice under a Gaussian filter, so one key gives the same field on any grid.
    """
    knots = math.ceil(1.25 / correlation)

    def bumps(size: int) -> np.ndarray:
        gap = ((np.arange(size)[:, None] + 0.5) / size - np.arange(knots) / knots + 0.5) % 1 - 0.5
        weights = np.exp(-2 * (gap / correlation) ** 2)
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)

    white = jax.random.normal(key, (shape[0], *(knots,) * (len(shape) - 1)), jnp.float32)
    return along_axes(white, [bumps(size) for size in shape[1:]])


def white_noise(key: PRNGKeyArray, size: int, channels: int) -> Float[Array, "x y z channel"]:
    """Noise of unit variance in each unit cube, averaged over the cells."""
    return (size / BOX) ** 1.5 * jax.random.normal(key, (size, size, size, channels), jnp.float32)


def length(components: Sequence[Array]) -> Array:
    return jnp.sqrt(functools.reduce(jnp.add, map(jnp.square, components)))


def coverage(depth: Array, size: int) -> Array:
    """The share of a cell that is inside a body, given how deep inside its centre is, in units."""
    return jnp.clip(0.5 + depth * (size / BOX), 0, 1)
