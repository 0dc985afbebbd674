"""The CPU convolution with three taps an axis, for wide layers: Winograd's F(4 × 4, 3 × 3).

A tile of 16 outputs takes 36 products in place of 144. Those of all tiles are 36 matrix products over the channels.
In a volume, the three planes that a plane reads join its channels.
"""

import functools
import math
import statistics
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvolsim.nn import _winograd
from jvolsim.nn._cells import Fields, apart, cells
from jvolsim.nn._geometry import Geometry

Kernel = Float[Array, "*taps c_in c_out"]

_SIDE = 4
_INPUTS, _KERNEL, _OUTPUTS = _winograd.transforms(_SIDE, 3)
_POINTS = len(_INPUTS)
_WIDE = 20
_FEWEST_TILES = 16


def pay(geometry: Geometry, batch: int, channels_in: int, channels_out: int) -> bool:
    """Whether the products saved outweigh the transforms of the fields, and those of the kernel."""
    channels = statistics.harmonic_mean([channels_in, channels_out])
    tiles = batch * math.prod(geometry.inputs) / _SIDE**2
    # The transformed kernel is four times as large, and few tiles do not repay reading it.
    return channels >= _WIDE * (len(geometry.inputs) - 1) and tiles >= max(_FEWEST_TILES, channels / 8)


def convolve(x: Fields, kernel: Kernel, geometry: Geometry) -> Fields:
    *planes, height, width = geometry.inputs
    planar = kernel.reshape(-1, 9, *kernel.shape[-2:]).swapaxes(0, 1).reshape(9, -1, kernel.shape[-1])
    filters = jnp.tensordot(np.kron(_KERNEL, _KERNEL).astype(x.dtype), planar, 1)
    y = (_transformed(x, geometry) @ filters).reshape(_POINTS, _POINTS, -1, kernel.shape[-1])
    y = apart(lambda y: _mix(_OUTPUTS, jnp.unstack(y, axis=1), axis=2), y)
    y = _mix(_OUTPUTS, jnp.unstack(y.reshape(_POINTS, -1, _tiles(width) * _SIDE, y.shape[-1])), axis=1)
    return y.reshape(len(x), *planes, -1, *y.shape[-2:])[..., :height, :width, :]


def kernel_gradient(x: Fields, cotangent: Fields, geometry: Geometry) -> Kernel:
    """The transpose of `convolve` in its kernel."""
    *_, height, width = geometry.inputs
    channels = cotangent.shape[-1]
    y = jnp.pad(cotangent, [*[(0, 0)] * (x.ndim - 3), (0, -height % _SIDE), (0, -width % _SIDE), (0, 0)])
    y = apart(lambda y: _mix(_OUTPUTS.T, jnp.unstack(y, axis=1), axis=0), y.reshape(-1, _SIDE, y.shape[-2] * channels))
    y = apart(lambda y: _mix(_OUTPUTS.T, jnp.unstack(y, axis=2), axis=1), y.reshape(_POINTS, -1, _SIDE, channels))
    filters = _transformed(x, geometry).mT @ y.reshape(_POINTS**2, -1, channels)
    planar = jnp.tensordot(np.kron(_KERNEL, _KERNEL).T.astype(x.dtype), filters, 1)
    return planar.reshape(9, -1, x.shape[-1], channels).swapaxes(0, 1).reshape(*geometry.taps, -1, channels)


def _transformed(x: Fields, geometry: Geometry) -> Float[Array, "36 tile depth"]:
    *planes, height, width = geometry.inputs
    down, across = _tiles(height), _tiles(width)
    sample, plane, row, column, near = np.ogrid[
        : len(x), : math.prod(planes), -1 : _SIDE * down + 3, -1 : _SIDE * across + 3, -len(planes) : len(planes) + 1
    ]
    depth = near.size * x.shape[-1]

    def along(x: Float[Array, "*outer tile 4 inner"], axis: int) -> Array:
        """A tile reads its own four cells, and two of the next."""
        return _mix(_INPUTS, [x[..., :-1, i, :] for i in range(_SIDE)] + [x[..., 1:, i, :] for i in range(2)], axis)

    x = cells(x, geometry, sample, *[plane + near] * len(planes), row, column).reshape(
        -1, down + 1, _SIDE, column.size * depth
    )
    x = apart(functools.partial(along, axis=0), x).reshape(_POINTS, -1, across + 1, _SIDE, depth)
    return apart(functools.partial(along, axis=1), x).reshape(_POINTS**2, -1, depth)


def _tiles(cells: int) -> int:
    return math.ceil(cells / _SIDE)


def _mix(matrix: np.ndarray, parts: Sequence[Array], axis: int) -> Array:
    """Row i of the matrix weighs the parts for place i of a new axis. A matrix product would be slower."""
    columns = np.expand_dims(matrix.T, [1 + i for i in range(parts[0].ndim + 1) if i != axis]).astype(parts[0].dtype)
    return functools.reduce(jnp.add, (jnp.expand_dims(part, axis) * w for part, w in zip(parts, columns, strict=True)))
