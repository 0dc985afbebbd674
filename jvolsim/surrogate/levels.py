"""Moves between a U-Net's levels, on grids of any size.

An odd periodic axis is taken twice round, so that no cell is special and shifts still commute with the network. It
thus keeps its length at all coarser levels. An odd bounded axis repeats its last cell.
"""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

Fields = Float[Array, "batch *_space _c"]
Periodic = bool | Sequence[bool]
"""For all space axes, or for each."""

_CUBIC = np.array([-9, 67, 225, -27]) / 256  # Keys' kernel with a = -0.75, a quarter of a cell from a point.


def evened(x: Fields, periodic: Periodic) -> Fields:
    """With an even number of cells along each axis, ready to be halved."""
    for axis, wraps in _axes(x, periodic):
        if x.shape[axis] % 2:
            x = jnp.concatenate([x, x if wraps else lax.slice_in_dim(x, -1, None, axis=axis)], axis)
    return x


def fitted(x: Fields, like: Fields, periodic: Periodic) -> Fields:
    """From the grid of `evened(like)` back to that of `like`."""
    for axis, wraps in _axes(x, periodic):
        if (size := like.shape[axis]) % 2:
            first, rest = jnp.split(x, [size], axis)
            x = 0.5 * (first + rest) if wraps else first
    return x


def bicubic(x: Fields, periodic: Periodic) -> Fields:
    """Doubles each axis, as PyTorch's bicubic interpolation does. Indices wrap on periodic axes and clamp on others."""
    for axis, wraps in _axes(x, periodic):
        size = x.shape[axis]
        padded = jnp.pad(
            x, [(2, 2) if other == axis else (0, 0) for other in range(x.ndim)], "wrap" if wraps else "edge"
        )
        near = [lax.slice_in_dim(padded, first, first + size, axis=axis) for first in range(5)]
        halves = [sum(float(w) * cells for w, cells in zip(_CUBIC, side, strict=False)) for side in (near, near[::-1])]
        x = lax.collapse(jnp.stack(halves, axis + 1), axis, axis + 2)
    return x


def _axes(x: Fields, periodic: Periodic) -> list[tuple[int, bool]]:
    return list(enumerate(np.broadcast_to(periodic, x.ndim - 2).tolist(), start=1))
