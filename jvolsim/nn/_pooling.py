"""Pooling, channels last, in 2D and 3D."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jvolsim.nn._convolution import Fields


def average_pool(x: Fields) -> Fields:
    """Halves each space axis. The last cell of an odd axis is kept, alone."""
    return _halved(x, lambda first, second: 0.5 * (first + second))


def _halved(x: Fields, combine: Callable[[Array, Array], Array]) -> Fields:
    for axis in range(1, x.ndim - 1):
        if x.shape[axis] % 2:
            x = jnp.concatenate([x, lax.slice_in_dim(x, -1, None, axis=axis)], axis)
        shape = (*x.shape[:axis], x.shape[axis] // 2, *x.shape[axis + 1 :])
        # Two slices add ten times faster than XLA's reductions over a short axis.
        pairs = x.reshape(math.prod(shape[: axis + 1]), 2, -1)
        x = combine(pairs[:, 0], pairs[:, 1]).reshape(shape)
    return x


def max_pool(x: Fields, *, size: int, stride: int) -> Fields:
    """The largest value of each window. An axis shorter than the window is one window."""
    if size == stride == 2 and not any(cells % 2 for cells in x.shape[1:-1]):
        return _halved(x, jnp.maximum)
    window = tuple(min(size, cells) for cells in x.shape[1:-1])
    return nn.max_pool(x, window, (stride,) * len(window))
