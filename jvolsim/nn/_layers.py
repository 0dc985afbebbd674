"""Layers with parameters. They start as in PyTorch, on which both papers rely."""

import math
from collections.abc import Sequence

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

from jvolsim.nn._activations import gelu
from jvolsim.nn._convolution import Fields, convolve


class Conv(nn.Module):
    """`convolve` with a bias."""

    features: int
    size: int
    stride: int = 1
    padding: int | None = None
    periodic: bool | Sequence[bool] = False
    precision: lax.PrecisionLike = None

    @nn.compact
    def __call__(self, x: Fields) -> Fields:
        shape = (*(self.size,) * (x.ndim - 2), x.shape[-1], self.features)
        kernel, bias = _kernel_and_bias(self, shape, math.prod(shape[:-1]))
        y = convolve(
            x, kernel, stride=self.stride, padding=self.padding, periodic=self.periodic, precision=self.precision
        )
        return _biased(y, bias)


class Depthwise(nn.Module):
    """A convolution of each channel by itself, which keeps the size, and a bias."""

    size: int
    periodic: bool | Sequence[bool] = False

    @nn.compact
    def __call__(self, x: Fields) -> Fields:
        import scipy.fft

        space, reach = x.shape[1:-1], self.size // 2
        kernel, bias = _kernel_and_bias(self, (*(self.size,) * len(space), x.shape[-1]), self.size ** len(space))
        # By Fourier transform, the 343 taps of a volume cost no more than a few. Bounded axes get a margin of zeros.
        sizes = np.where(np.broadcast_to(self.periodic, len(space)), space, np.add(space, reach)).tolist()
        sizes = [
            size if size == had else scipy.fft.next_fast_len(size, real=True)
            for size, had in zip(sizes, space, strict=True)
        ]
        modes = jnp.fft.rfftn(jnp.moveaxis(_widened(x), -1, 1), sizes, range(2, x.ndim))
        response = jnp.moveaxis(kernel, -1, 0)[None].astype(modes.dtype)
        for size, kept in zip(sizes, modes.shape[2:], strict=True):
            waves = np.exp(2j * np.pi * np.outer(np.arange(-reach, reach + 1), np.arange(kept)) / size)
            response = jnp.tensordot(response, waves.astype(modes.dtype), (2, 0), precision="highest")
        y = jnp.fft.irfftn(modes * response, sizes, range(2, x.ndim))[..., *map(slice, space)]
        return _biased(jnp.moveaxis(y, 1, -1).astype(x.dtype), bias)


class Transposed(nn.Module):
    """A transposed convolution with 2 taps and stride 2: y[2p + t] = x[p] · kernel[t] + bias."""

    features: int

    @nn.compact
    def __call__(self, x: Fields) -> Fields:
        (batch, *space, channels), rank = x.shape, x.ndim - 2
        kernel, bias = _kernel_and_bias(self, (*(2,) * rank, channels, self.features), 2**rank * self.features)
        cells = x.reshape(-1, channels) @ jnp.moveaxis(kernel, -2, 0).reshape(channels, -1)
        cells = (cells + jnp.tile(bias, (1, 2**rank))).reshape(batch, *space, *(2,) * (rank - 1), -1)
        interleaved = [axis for i in range(1, rank + 1) for axis in (i, rank + i)]
        return cells.transpose(0, *interleaved).reshape(batch, *(2 * size for size in space), self.features)


class NormGelu(nn.Module):
    """A group norm with one group, then GELU."""

    @nn.compact
    def __call__(self, x: Fields) -> Fields:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:], jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:], jnp.float32)
        dtype, axes = x.dtype, tuple(range(1, x.ndim))
        x, scale, bias = map(_widened, (x, scale, bias))
        mean, square = x.mean(axes, keepdims=True), (x * x).mean(axes, keepdims=True)
        # As one gain and one shift, the norm and its gradient each pass over the field once.
        gain = lax.rsqrt(jnp.maximum(square - mean**2, 0) + 1e-5) * lax.broadcast_to_rank(scale, x.ndim)
        return gelu(x * gain + (lax.broadcast_to_rank(bias, x.ndim) - mean * gain)).astype(dtype)


def _widened(x: Array) -> Array:
    """bfloat16 is too coarse for statistics, and has no Fourier transform."""
    return x.astype(jnp.float32) if x.dtype.itemsize < 4 else x


def _kernel_and_bias(layer: nn.Module, shape: tuple[int, ...], fan_in: int) -> tuple[Array, Array]:
    bound = 1 / math.sqrt(fan_in)

    def uniform(key: Array, shape: tuple[int, ...]) -> Array:
        # Drawn flat, the values are the same, and compile ten times faster.
        return jax.random.uniform(key, (math.prod(shape),), jnp.float32, -bound, bound).reshape(shape)

    return layer.param("kernel", uniform, shape), layer.param("bias", uniform, shape[-1:])


def _biased(y: Fields, bias: Array) -> Fields:
    if len(bias) % 8 == 0:
        return y + lax.broadcast_to_rank(bias, y.ndim)
    # Whole rows vectorise; a few channels do not.
    return (y.reshape(-1, y.shape[-2] * len(bias)) + jnp.tile(bias, (1, y.shape[-2]))).reshape(y.shape)
