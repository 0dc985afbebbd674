"""Copies that lay out a convolution's input for the CPU."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float

from jvolsim.nn._geometry import Geometry

Fields = Float[Array, "batch *_space _c"]


def apart(function: Callable[..., Array], *arrays: Array) -> Array:
    """`function(*arrays)`, not fused with its neighbours.

    XLA would compute an activation again for every copy of a cell, and often without vector instructions. On the CPU
    an optimisation barrier does not stop that.
    """
    return set_xla_metadata(jax.jit(function)(*arrays), inlineable="false")


def cells(x: Fields, geometry: Geometry, sample: np.ndarray, *places: np.ndarray) -> Float[Array, "*places channel"]:
    """x at places along each axis, which broadcast together, and may lie beyond its edges."""

    def gather(x: Float[Array, "cell channel"]) -> Array:
        index, inside = jnp.asarray(sample, jnp.int32), jnp.ones_like(sample, bool)
        for place, size, wraps in zip(places, geometry.inputs, geometry.periodic, strict=True):
            index = index * size + (place % size).astype(np.int32)
            inside = inside if wraps else inside & ((place >= 0) & (place < size))
        values = x.at[index.ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)
        return (
            values if all(geometry.periodic) else jnp.where(jnp.broadcast_to(inside, shape).reshape(-1, 1), values, 0)
        )

    # With more axes than two, XLA may choose a layout that costs another copy.
    shape = np.broadcast_shapes(sample.shape, *(place.shape for place in places))
    return apart(gather, x.reshape(-1, x.shape[-1])).reshape(*shape, -1)
