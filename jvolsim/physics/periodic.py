"""Operators on a periodic box. Fields are (component, *space), and lengths are in cells."""

import functools
import itertools
import math

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvolsim.physics import grids

Field = Float[Array, "c *space"]


def advect(field: Field, displacement: Float[Array, "axis *space"]) -> Field:
    """Semi-Lagrangian transport: the new value at p is the old one at p - displacement(p), interpolated linearly."""
    shape = field.shape[1:]
    sides = []
    for axis, (size, index) in enumerate(zip(shape, grids.indices(shape), strict=True)):
        departure = index - displacement[axis]
        lower = jnp.floor(departure)
        cell, stride = lower.astype(jnp.int32), math.prod(shape[axis + 1 :])
        sides.append([(cell % size * stride, 1 - (departure - lower)), ((cell + 1) % size * stride, departure - lower)])
    starts = math.prod(shape) * np.arange(len(field), dtype=np.int32).reshape(-1, *(1,) * len(shape))

    def term(corner: tuple[tuple[Array, Array], ...]) -> Array:
        offsets, weights = zip(*corner, strict=True)
        values = grids.take(field, starts + functools.reduce(jnp.add, offsets)[None])
        return functools.reduce(jnp.multiply, weights)[None] * values

    return functools.reduce(jnp.add, map(term, itertools.product(*sides)))


def diffuse(field: Field, amount: Float[Array, ""] | float) -> Field:
    """The exact solution of ∂f/∂t = ν∇²f after a time t, with amount = νt: mode k decays by exp(-amount·|k|²)."""

    def propagator(size: int) -> Array:
        response = jnp.fft.irfft(jnp.exp(-amount * (2 * np.pi * np.fft.rfftfreq(size)) ** 2), size)
        return response[(np.arange(size)[:, None] - np.arange(size)) % size]

    return grids.along_axes(field, [propagator(size) for size in field.shape[1:]])
