"""Operators on a periodic box. Fields are (component, *space), and lengths are in cells."""

import functools
import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

Field = Float[Array, "c *space"]


def advect(field: Field, displacement: Float[Array, "axis *space"]) -> Field:
    """Semi-Lagrangian transport: the new value at p is the old one at p - displacement(p), interpolated linearly."""
    shape = field.shape[1:]
    sides = []
    for axis, size in enumerate(shape):
        departure = jax.lax.broadcasted_iota(field.dtype, shape, axis) - displacement[axis]
        lower = jnp.floor(departure)
        cell, stride = lower.astype(jnp.int32), math.prod(shape[axis + 1 :])
        sides.append([(cell % size * stride, 1 - (departure - lower)), ((cell + 1) % size * stride, departure - lower)])
    starts = math.prod(shape) * np.arange(len(field), dtype=np.int32).reshape(-1, *(1,) * len(shape))

    def term(corner: tuple[tuple[Array, Array], ...]) -> Array:
        offsets, weights = zip(*corner, strict=True)
        cells = starts + functools.reduce(jnp.add, offsets)[None]
        values = field.ravel().at[cells].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return functools.reduce(jnp.multiply, weights)[None] * values

    return functools.reduce(jnp.add, map(term, itertools.product(*sides)))


def diffuse(field: Field, amount: Float[Array, ""] | float) -> Field:
    """The exact solution of ∂f/∂t = ν∇²f after a time t, with amount = νt: mode k decays by exp(-amount·|k|²)."""

    def propagator(size: int) -> Array:
        response = jnp.fft.irfft(jnp.exp(-amount * (2 * np.pi * np.fft.rfftfreq(size)) ** 2), size)
        return response[(np.arange(size)[:, None] - np.arange(size)) % size]

    return along_axes(field, [propagator(size) for size in field.shape[1:]])


def smooth_noise(key: PRNGKeyArray, shape: Sequence[int], *, correlation: float) -> Field:
    """A Gaussian field of unit variance, whose correlation falls to 1/e over `correlation` box lengths.

    It is white noise on a coarse lattice under a Gaussian filter, so one key gives the same field on any grid.
    """
    knots = math.ceil(1.25 / correlation)

    def bumps(size: int) -> np.ndarray:
        gap = ((np.arange(size)[:, None] + 0.5) / size - np.arange(knots) / knots + 0.5) % 1 - 0.5
        weights = np.exp(-2 * (gap / correlation) ** 2)
        return weights / np.linalg.norm(weights, axis=1, keepdims=True)

    white = jax.random.normal(key, (shape[0], *(knots,) * (len(shape) - 1)), jnp.float32)
    return along_axes(white, [bumps(size) for size in shape[1:]])


def along_axes(field: Field, matrices: Sequence[Array | np.ndarray]) -> Float[Array, "c *_new"]:
    """Applies one (new, old) matrix along each space axis. On these grids that is faster than an FFT."""
    *leading, last = (jnp.asarray(matrix, field.dtype) for matrix in matrices)
    field = jnp.matmul(field, last.T, precision="highest")
    for axis, matrix in enumerate(leading, start=1):
        # With the matrix on the left, the field needs no transpose.
        rows = field.reshape(math.prod(field.shape[:axis]), field.shape[axis], -1)
        mixed = jnp.matmul(jnp.broadcast_to(matrix, (len(rows), *matrix.shape)), rows, precision="highest")
        field = mixed.reshape(*field.shape[:axis], -1, *field.shape[axis + 1 :])
    return field
