"""A convolution whose kernel is a few separable filters, each with its own mix of the channels. Channels come first.

    kernel[s, t, u, i, o] = Σ_k line_k[s] · line_k[t] · line_k[u] · mix[k, i, o]

That takes 15 products a filter and channel, where the kernel itself takes 125 for each pair of channels.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jvolsim.nn._cells import apart
from jvolsim.nn._geometry import Geometry, Role

Planar = Float[Array, "batch _c *_space"]
Mix = Float[Array, "filter c_in c_out"]

_SLAB_VALUES = 2**18  # Of a pass, so that it stays in the second-level cache.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Blurs(Geometry):
    """With one stride, and half of the lines' taps as zero padding, on all axes."""

    lines: tuple[tuple[float, ...], ...]

    def shape_of(self, unknown: Role, first: tuple[int, ...], second: tuple[int, ...]) -> tuple[int, ...]:
        match unknown:
            case "output":
                return (first[0], second[-1], *self.outputs)
            case "input":
                return (second[0], first[-2], *self.inputs)
            case "kernel":
                return (len(self.lines), first[1], second[1])


@dataclasses.dataclass(frozen=True)
class _Solver:
    geometry: Blurs
    precision: lax.PrecisionLike
    cpu: bool
    """There the passes are kept apart, and the first axis is walked in slabs that stay in cache."""

    def output(self, x: Planar, mix: Mix) -> Planar:
        rows, matrix = self._rows(x), lax.collapse(mix, 0, 2).T

        def of_slab(first: Array) -> Array:
            return self._mixed(matrix, self._blurred(x, first, rows))

        return self._joined(of_slab, rows, x, mix.shape[-1], self.geometry.outputs, 1)

    def input(self, mix: Mix, cotangent: Planar) -> Planar:
        """Each cell within a stride has its own taps."""
        geometry, rows = self.geometry, self._rows(cotangent)
        (stride, *_), (taps, *_), lines = geometry.strides, geometry.taps, np.array(geometry.lines)
        low, high = taps // 2 // stride, (stride - 1 + taps // 2) // stride
        tap = np.arange(stride)[:, None] + taps // 2 - stride * np.arange(-low, high + 1)
        phases = np.where((tap >= 0) & (tap < taps), lines[:, tap % taps], 0)

        def of_slab(first: Array) -> Array:
            sizes = [size + low + high for size in (rows, *geometry.outputs[1:])]
            y = self._mixed(lax.collapse(mix, 0, 2), self._window(cotangent, low, first, sizes))
            y = y.reshape(len(y), *mix.shape[:2], *sizes)
            for axis in range(y.ndim - 1, 3, -1):
                y = self._apart(functools.partial(_along, phases, axis, 1), y)
            return self._apart(lambda y: functools.reduce(jnp.add, jnp.unstack(_along(phases, 3, 1, y), axis=1)), y)

        return self._joined(of_slab, rows, cotangent, mix.shape[1], geometry.inputs, stride)

    def kernel(self, x: Planar, cotangent: Planar) -> Mix:
        rows = self._rows(x)

        def of_slab(first: Array) -> Array:
            slabs = self._blurred(x, first, rows), self._window(cotangent, 0, first, (rows, *cotangent.shape[3:]))
            left, right = (lax.collapse(slab, 2) for slab in slabs)
            return functools.reduce(jnp.add, jnp.unstack(jnp.matmul(left, right.mT, precision=self.precision)))

        firsts = jnp.arange(0, self.geometry.outputs[0], rows, dtype=jnp.int32)
        total = of_slab(firsts[0]) if len(firsts) == 1 else lax.map(of_slab, firsts).sum(axis=0)
        return total.reshape(-1, x.shape[1], cotangent.shape[1])

    def _rows(self, x: Planar) -> int:
        """Outputs along the first axis in a slab."""
        geometry, total = self.geometry, self.geometry.outputs[0]
        values = len(geometry.lines) * math.prod((*x.shape[:2], *geometry.inputs[1:]))
        return math.ceil(total / math.ceil(total / max(_SLAB_VALUES // values, 2))) if self.cpu else total

    def _blurred(self, x: Planar, first: Array, rows: int) -> Float[Array, "batch filter_and_c *space"]:
        geometry = self.geometry
        sizes = [geometry.reach(axis, count) for axis, count in enumerate((rows, *geometry.outputs[1:]))]
        y = self._window(x, geometry.taps[0] // 2, first * geometry.strides[0], sizes)[:, None]
        for axis, stride in enumerate(geometry.strides, start=3):
            y = self._apart(functools.partial(_along, np.array(geometry.lines)[:, None], axis, stride), y)
        return lax.collapse(y, 1, 3)

    def _window(self, x: Planar, halo: int, first: Array, sizes: Sequence[int]) -> Planar:
        """From `halo` cells before row `first` and before the other axes' starts, with zeros beyond the edges."""

        def cut(x: Planar, first: Array) -> Array:
            ends = [sizes[0], *(size - halo - had for size, had in zip(sizes[1:], x.shape[3:], strict=True))]
            padded = lax.pad(x, np.zeros((), x.dtype), [(0, 0, 0)] * 2 + [(halo, end, 0) for end in ends])
            return lax.dynamic_slice_in_dim(padded, first, sizes[0], 2, allow_negative_indices=False)

        return self._apart(cut, x, first)

    def _mixed(self, matrix: Array, x: Planar) -> Planar:
        matrices = jnp.broadcast_to(matrix, (len(x), *matrix.shape))
        return jnp.matmul(matrices, lax.collapse(x, 2), precision=self.precision).reshape(len(x), -1, *x.shape[2:])

    def _joined(
        self, of_slab: Callable[[Array], Array], rows: int, like: Planar, channels: int, grid: Sequence[int], gain: int
    ) -> Planar:
        """The slabs end to end, each with `gain` times as many rows, and cut to the grid."""
        count, crop = math.ceil(self.geometry.outputs[0] / rows), (..., *map(slice, grid))
        if count == 1:
            return of_slab(jnp.int32(0))[crop]

        def write(index: Array, y: Array) -> Array:
            slab = of_slab(index * rows)
            return lax.dynamic_update_slice_in_dim(y, slab, index * rows * gain, 2, allow_negative_indices=False)

        shape = (len(like), channels, *(gain * size for size in (count * rows, *self.geometry.outputs[1:])))
        # Every value is overwritten. Starting from one of x keeps XLA from holding all layers' outputs from the start.
        return lax.fori_loop(0, count, write, lax.broadcast(like[(0,) * like.ndim], shape))[crop]

    def _apart(self, function: Callable[..., Array], *arrays: Array) -> Array:
        return apart(function, *arrays) if self.cpu else function(*arrays)


def solve(
    first: Array, second: Array, unknown: Role, geometry: Blurs, precision: lax.PrecisionLike, *, cpu: bool
) -> Array:
    return getattr(_Solver(geometry, precision, cpu), unknown)(first, second)


def _along(weights: Float[np.ndarray, "filter phase tap"], axis: int, stride: int, x: Array) -> Array:
    """y[:, k, ..., (j, r), ...] = Σ_t weights[k, r, t] · x[:, k, ..., stride·j + t, ...], where all taps are inside."""
    filters, phases, taps = weights.shape
    span = x.shape[axis] - taps + 1
    shape = (1, filters, *(1,) * (axis - 1), phases, *(1,) * (x.ndim - axis - 1))
    terms = (
        jnp.expand_dims(lax.slice_in_dim(x, tap, tap + span, stride, axis), axis + 1)
        * weights[..., tap].reshape(shape).astype(x.dtype)
        for tap in range(taps)
        if weights[..., tap].any()
    )
    return lax.collapse(functools.reduce(jnp.add, terms), axis, axis + 2)
