"""The blocks that the six models are built from. GN is a group norm with one group."""

import flax.linen as linen
import jax.numpy as jnp
from jax import lax

from jvolsim import nn
from jvolsim.surrogate.levels import Fields, Periodic


class Block(linen.Module):
    """Twice: convolution, GN, GELU."""

    features: int
    periodic: Periodic

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        for i in range(2):
            x = nn.Conv(self.features, 3, periodic=self.periodic, name=f"conv{i}")(x)
            x = nn.NormGelu(name=f"norm{i}")(x)
        return x


class Residual(linen.Module):
    """Twice GN, GELU and convolution, beside a shortcut."""

    features: int
    periodic: Periodic

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        shortcut = x if x.shape[-1] == self.features else nn.Conv(self.features, 1, name="shortcut")(x)
        for i in range(2):
            x = nn.NormGelu(name=f"norm{i}")(x)
            x = nn.Conv(self.features, 3, periodic=self.periodic, name=f"conv{i}")(x)
        return x + shortcut


class ConvNext(linen.Module):
    """A depthwise convolution of 7 taps, a layer norm and a two-layer perceptron, added with a small learned gain."""

    periodic: Periodic

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        features = x.shape[-1]
        y = nn.Depthwise(7, periodic=self.periodic, name="depthwise")(x)
        y = linen.LayerNorm(1e-6, use_fast_variance=False, name="norm")(y)
        y = nn.Conv(features, 1, name="narrow")(nn.gelu(nn.Conv(4 * features, 1, name="widen")(y)))
        gain = self.param("gain", linen.initializers.constant(1e-6), (features,), jnp.float32)
        return x + lax.broadcast_to_rank(gain, x.ndim) * y


class UnitLength(linen.Module):
    """Scales each cell's features to length 1, and then each channel by a learned factor."""

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        length = jnp.sqrt(jnp.maximum(jnp.sum(x**2, axis=-1, keepdims=True), 1e-12))
        scale = self.param("scale", linen.initializers.ones, x.shape[-1:], jnp.float32)
        return lax.broadcast_to_rank(scale, x.ndim) * x / length
