"""The CPU convolution: volumes and narrow layers rewritten as wide 2D ones, which XLA runs near matrix speed.

Of the axes (x, y, z):

- z is cut into blocks of outputs. The window of cells that a block reads joins the channels, and the kernel becomes
  banded.
- y and the blocks merge into one long axis with a dilated kernel. That needs no transpose, and XLA shares a
  convolution among threads only when this axis is long.
- x is walked in slabs, so that the windows stay in cache. The loop also stops XLA from fusing the layer before into
  the copy that makes the windows, where it would be computed again for every window. Five taps along x are reduced
  to eight products for every four outputs by Winograd's method.

A slab is thus a linear map to one or eight `_operands`, a 2D convolution of each, and a linear map back, `_combine`.
"""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from jvolsim.nn import _winograd
from jvolsim.nn._geometry import Geometry
from jvolsim.nn._plan import TILE, Plan

Volumes = Float[Array, "batch _x _y _z _c"]
Kernel = Float[Array, "kx ky kz c_in c_out"]


def convolve(x: Volumes, kernel: Kernel, geometry: Geometry) -> Volumes:
    plan = Plan(geometry, *kernel.shape[3:])
    merged, banded = lax.collapse(x, 3), _banded_kernels(plan, kernel)

    def write_slab(index: Int[Array, ""], y: Array) -> Array:
        operands = zip(_operands(plan, merged, index), banded, strict=True)
        rows = _combine(plan, [_convolve_windows(plan, windows, band) for windows, band in operands])
        return lax.dynamic_update_index_in_dim(y, rows, index, 0, allow_negative_indices=False)

    shape = (len(x) * plan.slabs, plan.rows, geometry.outputs[1], plan.blocks * plan.block * plan.channels_out)
    # Every value is overwritten. Starting from one of x keeps XLA from holding all layers' outputs from the start.
    y = lax.fori_loop(0, shape[0], write_slab, lax.broadcast(merged[0, 0, 0, 0], shape))
    size_x, size_y, size_z = geometry.outputs
    return y.reshape(len(x), -1, size_y, plan.blocks * plan.block, plan.channels_out)[:, :size_x, :, :size_z]


def kernel_gradient(x: Volumes, cotangent: Volumes, geometry: Geometry) -> Kernel:
    """The transpose of `convolve` in its kernel."""
    plan = Plan(geometry, x.shape[-1], cotangent.shape[-1])
    merged = lax.collapse(x, 3)
    size_x, size_y, size_z = geometry.outputs
    spare = [0, plan.slabs * plan.rows - size_x, 0, plan.blocks * plan.block - size_z, 0]
    slabs = jnp.pad(cotangent, [(0, cells) for cells in spare]).reshape(len(x) * plan.slabs, plan.rows, size_y, -1)
    kernel = jnp.zeros_like(x, shape=(*geometry.taps, plan.channels_in, plan.channels_out))
    zeros, to_kernel = jax.vjp(functools.partial(_banded_kernels, plan), kernel)

    def add_slab(totals: list[Array], slab: tuple[Array, Array]) -> tuple[list[Array], None]:
        index, rows = slab
        terms = zip(totals, _operands(plan, merged, index), _distribute(plan, rows), strict=True)
        return [total + _correlate_windows(plan, windows, weights) for total, windows, weights in terms], None

    totals, _ = lax.scan(add_slab, zeros, (jnp.arange(len(slabs)), slabs))
    return to_kernel(totals)[0]


def _banded_kernels(plan: Plan, kernel: Kernel) -> list[Float[Array, "_ line_taps depth width"]]:
    """One kernel for each operand."""
    if plan.winograd:
        kernel = jnp.tensordot(_winograd.transforms(TILE, len(kernel)).kernel.astype(kernel.dtype), kernel, axes=1)
    _, stride_y, stride_z = plan.geometry.strides
    whole_lines = (0, plan.line_taps * stride_y - kernel.shape[1], 0)
    shifts = [(stride_z * i, stride_z * (plan.block - 1 - i), 0) for i in range(plan.block)]
    none = (0, 0, 0)
    shifted = [lax.pad(kernel, np.zeros((), kernel.dtype), [none, whole_lines, shift, none, none]) for shift in shifts]
    banded = jnp.stack(shifted, axis=-2).reshape(len(kernel), plan.line_taps, plan.depth, -1)
    return jnp.split(banded, len(banded)) if plan.winograd else [banded]


def _operands(plan: Plan, x: Float[Array, "batch x y zc"], index: Int[Array, ""]) -> list[Array]:
    """The windows of one slab, each (rows, places, depth). Slabs are numbered through the whole batch."""
    axes = zip(plan.geometry.padding, plan.padded_inputs, plan.geometry.inputs, (1, 1, plan.channels_in), strict=True)
    widths = [(unit * low, unit * (size - low - had), 0) for (low, _), size, had, unit in axes]
    # XLA fuses this with the slice below, so only the slab is ever padded.
    padded = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0), *widths])
    sample, slab = (divide(index, plan.slabs) for divide in (lax.div, lax.rem))
    start = (sample, slab * (plan.rows * plan.geometry.strides[0]), 0, 0)
    count = plan.geometry.reach(0, plan.rows)
    rows = lax.dynamic_slice(padded, start, (1, count, *padded.shape[2:]), allow_negative_indices=False)
    if not plan.winograd:
        return [_windows(plan, rows.reshape(count, -1)).reshape(count, -1, plan.depth)]
    mix = _winograd.transforms(TILE, plan.geometry.taps[0]).inputs
    spread = np.stack([mix @ np.eye(len(mix), count, k=first) for first in range(0, plan.rows, TILE)], axis=1)
    # As a matrix product the transform is computed once; as a sum of slices it would be fused into the windows.
    mixed = jnp.dot(spread.reshape(-1, count).astype(rows.dtype), rows.reshape(count, -1))
    return [_windows(plan, tiles).reshape(1, -1, plan.depth) for tiles in jnp.split(mixed, len(mix))]


def _windows(plan: Plan, rows: Float[Array, "rows yzc"]) -> Float[Array, "rows lines blocks stride_y zc"]:
    _, stride_y, stride_z = plan.geometry.strides
    lines = rows.reshape(len(rows), plan.lines, stride_y, -1)
    starts = plan.block * stride_z * plan.channels_in * np.arange(plan.blocks, dtype=np.int32)
    numbers = lax.GatherDimensionNumbers(offset_dims=(0, 1, 3, 4), collapsed_slice_dims=(), start_index_map=(3,))
    size = (*lines.shape[:3], plan.depth // stride_y)
    return lax.gather(lines, starts[:, None], numbers, size, mode="promise_in_bounds")


def _convolve_windows(plan: Plan, windows: Array, banded: Array) -> Float[Array, "rows places width"]:
    # Winograd's tiles lie end to end, and must keep their length to be parted again. Otherwise one spare line is
    # enough: without any padding, jaxlib 0.10 is ten times slower.
    spare_lines = plan.line_taps - 1 if plan.winograd else 1
    return lax.conv_general_dilated(
        windows[None],
        banded,
        window_strides=(plan.geometry.strides[0], 1),
        padding=[(0, 0), (0, spare_lines * plan.blocks)],
        rhs_dilation=(1, plan.blocks),
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )[0]


def _correlate_windows(plan: Plan, windows: Array, cotangent: Array) -> Float[Array, "_ line_taps depth width"]:
    """The transpose of `_convolve_windows` in its kernel, as matrix products. XLA's own is up to 20 times slower."""
    (rows, places, width), stride = cotangent.shape, plan.geometry.strides[0]
    lead = (plan.line_taps - 1) * plan.blocks
    padded = jnp.pad(cotangent, [(0, 0), (lead, 0), (0, 0)])
    shifted = [lax.slice_in_dim(padded, first, first + places, axis=1) for first in range(lead, -1, -plan.blocks)]
    right = jnp.concatenate(shifted, axis=-1).reshape(rows * places, -1)
    taps = range(1 if plan.winograd else plan.geometry.taps[0])
    left = [
        lax.slice_in_dim(windows, tap, tap + (rows - 1) * stride + 1, stride).reshape(-1, plan.depth) for tap in taps
    ]
    return jnp.stack([part.T @ right for part in left]).reshape(len(taps), plan.depth, -1, width).swapaxes(1, 2)


def _combine(plan: Plan, products: list[Array]) -> Float[Array, "rows y zc"]:
    line = plan.blocks * plan.block * plan.channels_out
    if plan.winograd:
        mix = _winograd.transforms(TILE, plan.geometry.taps[0]).outputs.astype(products[0].dtype)
        tiles = [product.reshape(-1, 1, plan.lines * line) for product in products]
        products = [functools.reduce(jnp.add, (tile * mix[None, :, i, None] for i, tile in enumerate(tiles)))]
    return products[0].reshape(plan.rows, -1, line)[:, : plan.geometry.outputs[1]]


def _distribute(plan: Plan, rows: Float[Array, "rows y zc"]) -> list[Array]:
    """The transpose of `_combine`, with as many lines as the windows have."""
    lines = jnp.pad(rows, [(0, 0), (0, plan.lines - rows.shape[1]), (0, 0)])
    width = plan.block * plan.channels_out
    if not plan.winograd:
        return [lines.reshape(plan.rows, -1, width)]
    mix = _winograd.transforms(TILE, plan.geometry.taps[0]).outputs
    spread = np.einsum("op,ts->ptso", mix, np.eye(plan.rows // TILE)).reshape(-1, plan.rows).astype(rows.dtype)
    return [part.reshape(1, -1, width) for part in jnp.split(spread @ lines.reshape(plan.rows, -1), mix.shape[1])]
