"""A convolution and its two transposes, for each back end.

<convolve(x, kernel), y> is linear in each of x, kernel and y. Any two of them give the gradient in the third, so one
function for each back end, told which is unknown, is the whole calculus of the convolution.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jvolsim.nn import _blurs, _folding, _rows, _tiles
from jvolsim.nn._geometry import Geometry, Role


def native(first: Array, second: Array, *, unknown: Role, geometry: Geometry, precision: lax.PrecisionLike) -> Array:
    """XLA's own convolution and transposes, which a GPU hands to cuDNN."""
    if isinstance(geometry, _blurs.Blurs):
        return _blurs.solve(first, second, unknown, geometry, precision, cpu=False)
    if any(geometry.periodic):
        return _unwrapped(native, first, second, unknown, geometry, precision)
    space = "XYZ"[: len(geometry.inputs)]
    layouts = (f"N{space}C", f"{space}IO", f"N{space}C")

    def forward(x: Array, kernel: Array) -> Array:
        return lax.conv_general_dilated(
            x, kernel, geometry.strides, geometry.padding, dimension_numbers=layouts, precision=precision
        )

    if unknown == "output":
        return forward(first, second)
    like = jnp.zeros_like(second, shape=geometry.shape_of(unknown, first.shape, second.shape))
    linear = (lambda x: forward(x, first)) if unknown == "input" else (lambda kernel: forward(first, kernel))
    return jax.linear_transpose(linear, like)(second)[0]


def folded(first: Array, second: Array, *, unknown: Role, geometry: Geometry, precision: lax.PrecisionLike) -> Array:
    """The CPU's path. It always works in the full precision of its type, and in no less than float32."""
    if first.dtype.itemsize < 4:
        wide = (operand.astype(jnp.float32) for operand in (first, second))
        return folded(*wide, unknown=unknown, geometry=geometry, precision=precision).astype(first.dtype)
    if isinstance(geometry, _blurs.Blurs):
        return _blurs.solve(first, second, unknown, geometry, precision, cpu=True)
    if set(geometry.taps) == {3} and set(geometry.strides) == {1} and set(geometry.padding) == {(1, 1)}:
        return _three_taps(first, second, unknown, geometry, precision)
    if any(geometry.periodic):
        return _unwrapped(folded, first, second, unknown, geometry, precision)
    if len(geometry.inputs) == 2:
        # A batch of planes is one volume, with a kernel of one tap along x.
        volume = Geometry(
            inputs=(len(first if unknown == "output" else second), *geometry.inputs),
            taps=(1, *geometry.taps),
            strides=(1, *geometry.strides),
            padding=((0, 0), *geometry.padding),
        )
        return folded(first[None], second[None], unknown=unknown, geometry=volume, precision=precision)[0]
    solve = {"output": _folding.convolve, "input": _input_gradient, "kernel": _folding.kernel_gradient}[unknown]
    return solve(first, second, geometry)


def _three_taps(first: Array, second: Array, unknown: Role, geometry: Geometry, precision: lax.PrecisionLike) -> Array:
    if unknown == "input":
        first, second = second, jnp.flip(first, range(first.ndim - 2)).mT
    tiled = precision is None and _tiles.pay(geometry, len(first), first.shape[-1], second.shape[-1])
    method = _tiles if tiled else _rows
    return (method.kernel_gradient if unknown == "kernel" else method.convolve)(first, second, geometry)


def _unwrapped(
    backend: Callable[..., Array],
    first: Array,
    second: Array,
    unknown: Role,
    geometry: Geometry,
    precision: lax.PrecisionLike,
) -> Array:
    """For a back end that can only pad with zeros: the cells that wrap around become part of its input."""
    wrapped = np.multiply(geometry.padding, np.array(geometry.periodic)[:, None])
    plain = dataclasses.replace(
        geometry,
        inputs=tuple((geometry.inputs + wrapped.sum(axis=1)).tolist()),
        padding=tuple(map(tuple, (geometry.padding - wrapped).tolist())),
        periodic=(False,) * len(wrapped),
    )
    solve = functools.partial(backend, unknown=unknown, geometry=plain, precision=precision)
    wrap = functools.partial(jnp.pad, pad_width=[(0, 0), *wrapped.tolist(), (0, 0)], mode="wrap")
    if unknown != "input":
        return solve(wrap(first), second)
    like = jnp.zeros_like(second, shape=geometry.shape_of(unknown, first.shape, second.shape))
    return jax.linear_transpose(wrap, like)(solve(first, second))[0]


def _input_gradient(kernel: Array, cotangent: Array, geometry: Geometry) -> Array:
    """A stride-1 convolution with the mirrored kernel, to one set of channels for each cell within a stride."""
    strides, (channels_in, channels_out) = geometry.strides, kernel.shape[3:]
    taps = tuple(math.ceil(size / stride) for size, stride in zip(geometry.taps, strides, strict=True))
    spare = [(0, count * stride - size) for count, stride, size in zip(taps, strides, geometry.taps, strict=True)]
    split = [size for pair in zip(taps, strides, strict=True) for size in pair]
    phases = jnp.pad(kernel, [*spare, (0, 0), (0, 0)]).reshape(*split, channels_in, channels_out)
    mirrored = jnp.flip(phases, (0, 2, 4)).transpose(0, 2, 4, 7, 1, 3, 5, 6).reshape(*taps, channels_out, -1)

    padding, crop = [], []
    for axis, (stride, (low, _)) in enumerate(zip(strides, geometry.padding, strict=True)):
        last = (low + geometry.inputs[axis] - 1) // stride
        padding.append((taps[axis] - 1 - low // stride, last + 1 - geometry.outputs[axis]))
        crop.append(slice(low % stride, low % stride + geometry.inputs[axis]))
    back = dataclasses.replace(geometry, inputs=geometry.outputs, taps=taps, strides=(1, 1, 1), padding=tuple(padding))
    x = _folding.convolve(cotangent, mirrored, back).reshape(len(cotangent), *back.outputs, *strides[:2], -1)
    sizes = [count * stride for count, stride in zip(back.outputs, strides, strict=True)]
    return x.transpose(0, 1, 4, 2, 5, 3, 6).reshape(len(x), *sizes, channels_in)[:, *crop]
