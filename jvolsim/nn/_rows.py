"""The CPU convolution with three taps an axis, computed directly: a U-Net's narrow layers, and its coarsest.

As in `_folding`, the window of a block of outputs joins the channels, and the blocks form one long axis, with a kernel
that is dilated by a row. Here one gather makes the windows and wraps or pads the edges, and there is no loop.
"""

import dataclasses
import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jvolsim.nn._cells import Fields, cells
from jvolsim.nn._geometry import Geometry
from jvolsim.nn._plan import NARROW

Kernel = Float[Array, "*taps c_in c_out"]

_LAYOUTS = ("NHWC", "HWIO", "NHWC")


def convolve(x: Fields, kernel: Kernel, geometry: Geometry) -> Fields:
    first, *middle, width = geometry.inputs
    block = _block(*kernel.shape[-2:])
    windows = _windows(x, geometry, block)
    *_, line, depth = windows.shape
    shifted = [jnp.pad(kernel, [*[(0, 0)] * (x.ndim - 3), (i, block - 1 - i), (0, 0), (0, 0)]) for i in range(block)]
    banded = jnp.stack(shifted, axis=-2).reshape(3 ** len(middle), 3, depth, -1)
    lines = windows.reshape(1, first + 2 if middle else 1, -1, depth)
    # Without any padding, jaxlib 0.10 takes a slower routine.
    y = lax.conv_general_dilated(lines, banded, (1, 1), [(0, 0), (0, 1)], None, (1, line), _LAYOUTS)
    rows = y[:, :, :-1].reshape(first, *middle, len(x), -1, kernel.shape[-1])
    return jnp.moveaxis(rows[..., :width, :], -3, 0)


def kernel_gradient(x: Fields, cotangent: Fields, geometry: Geometry) -> Kernel:
    """A convolution too, along the first axis: the cotangent is its kernel, and all other places are its channels."""
    first, *middle, width = geometry.inputs
    block = _block(x.shape[-1], channels := cotangent.shape[-1])
    windows = _windows(x, geometry, block)
    rows = jnp.pad(jnp.moveaxis(cotangent, 0, -3), [*[(0, 0)] * (x.ndim - 2), (0, -width % block), (0, 0)])
    rows = rows.reshape(first, -1, windows.shape[-2], block * channels)
    if middle:
        # Each row of windows meets three of the cotangent's, one for each tap along the middle axis.
        plane, row, place, tap = np.ogrid[:first, : middle[0] + 2, : rows.shape[2], :3]
        bounded = dataclasses.replace(geometry, inputs=rows.shape[1:3], periodic=(False, False))
        rows = lax.collapse(cells(rows, bounded, plane, row - tap, place), 3)
    left = windows.reshape(1, first + 2, -1, windows.shape[-1]).mT
    banded = lax.conv_general_dilated(left, lax.collapse(rows, 1, 3)[:, None], (1, 1), "VALID", None, None, _LAYOUTS)
    split = banded.reshape(3, block + 2, x.shape[-1], -1, block, channels)
    kernel = functools.reduce(jnp.add, (split[:, i : i + 3, :, :, i] for i in range(block)))
    return jnp.moveaxis(kernel, 3, 1).reshape(*geometry.taps, -1, channels)


def _block(channels_in: int, channels_out: int) -> int:
    """Outputs of a row that are computed as one. More of them fill the vector registers, but multiply more zeros."""
    block = 1
    while 2 * block * channels_out <= NARROW or max((block + 2) * channels_in, block * channels_out) <= NARROW:
        block *= 2
    return block


def _windows(x: Fields, geometry: Geometry, block: int) -> Float[Array, "*rows block depth"]:
    """With a halo around the rows. A row runs through the whole batch."""
    *outer, width = geometry.inputs
    halos = (slice(-1, size + 1) for size in outer)
    *rows, sample, start, column = np.ogrid[*halos, : len(x), 0:width:block, -1 : block + 1]
    windows = cells(x, geometry, sample, *rows, start + column)
    return windows.reshape(*windows.shape[: len(outer)], -1, column.size * x.shape[-1])
