"""Convolution and pooling, channels last, in 2D and 3D."""

import functools
import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jvolsim.nn import _primitive
from jvolsim.nn._geometry import Geometry

Fields = Float[Array, "batch *_space _c"]


def convolve(
    x: Fields,
    kernel: Float[Array, "*taps c_in c_out"],
    *,
    stride: int = 1,
    padding: int | None = None,
    periodic: bool | Sequence[bool] = False,
    precision: lax.PrecisionLike = None,
) -> Fields:
    """y[b, p, o] = Σ_{t, i} x[b, stride·p + t - padding, i] · kernel[t, i, o], as `lax.conv_general_dilated` gives it.

    `padding` is the number of cells added at each end of each axis, by default (taps - 1) // 2. They are zeros, or
    wrap around on the axes that `periodic` marks.
    """
    taps, rank = kernel.shape[:-2], kernel.ndim - 2
    if rank not in (2, 3) or x.ndim != kernel.ndim or x.shape[-1] != kernel.shape[-2]:
        raise ValueError(
            f"Expected (batch, *space, in) and a kernel (*taps, in, out) in 2D or 3D, got {x.shape} and {kernel.shape}."
        )
    wraps = (periodic,) * rank if isinstance(periodic, bool) else tuple(periodic)
    if len(wraps) != rank:
        raise ValueError(f"periodic needs one entry for each of the {rank} space axes, got {wraps}.")
    widths = [(size - 1) // 2 if padding is None else padding for size in taps]
    if any(wraps):
        wrapped = [(width * wrap,) * 2 for width, wrap in zip(widths, wraps, strict=True)]
        x = jnp.pad(x, [(0, 0), *wrapped, (0, 0)], mode="wrap")
    zeros = tuple((0, 0) if wrap else (width, width) for width, wrap in zip(widths, wraps, strict=True))
    geometry = Geometry(inputs=x.shape[1:-1], taps=taps, strides=(stride,) * rank, padding=zeros)
    if stride < 1 or min(*geometry.outputs, len(x)) < 1:
        raise ValueError(f"A kernel of {taps} taps with stride {stride} leaves no output from a batch {x.shape}.")
    dtype = jnp.result_type(x, kernel)
    operands = (jnp.asarray(operand, dtype) for operand in (x, kernel))
    return _primitive.bind(*operands, unknown="output", geometry=geometry, precision=precision)


class Conv(nn.Module):
    """`convolve` with a bias. Both start uniform in ±1/√fan_in, as in PyTorch, on which both papers rely."""

    features: int
    size: int
    stride: int = 1
    padding: int | None = None
    periodic: bool | Sequence[bool] = False
    precision: lax.PrecisionLike = None

    @nn.compact
    def __call__(self, x: Fields) -> Fields:
        shape = (*(self.size,) * (x.ndim - 2), x.shape[-1], self.features)
        bound = 1 / math.sqrt(math.prod(shape[:-1]))
        uniform = functools.partial(jax.random.uniform, dtype=jnp.float32, minval=-bound, maxval=bound)
        kernel, bias = self.param("kernel", uniform, shape), self.param("bias", uniform, (self.features,))
        y = convolve(
            x, kernel, stride=self.stride, padding=self.padding, periodic=self.periodic, precision=self.precision
        )
        # Whole rows vectorise; a few channels do not.
        return (y.reshape(-1, y.shape[-2] * self.features) + jnp.tile(bias, (1, y.shape[-2]))).reshape(y.shape)


def average_pool(x: Fields) -> Fields:
    """Halves each space axis. The last cell of an odd axis is kept, alone."""
    for axis in range(1, x.ndim - 1):
        if x.shape[axis] % 2:
            x = jnp.concatenate([x, lax.slice_in_dim(x, -1, None, axis=axis)], axis)
        shape = (*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])
        # Two slices add ten times faster than XLA's reductions over a short axis.
        pairs = x.reshape(math.prod(shape[: axis + 1]), 2, -1)
        x = (0.5 * (pairs[:, 0] + pairs[:, 1])).reshape(shape)
    return x


def max_pool(x: Fields, *, size: int, stride: int) -> Fields:
    """The largest value of each window. An axis shorter than the window is one window."""
    window = tuple(min(size, cells) for cells in x.shape[1:-1])
    return nn.max_pool(x, window, (stride,) * len(window))
