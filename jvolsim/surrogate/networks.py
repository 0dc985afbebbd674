"""The U-Nets, on (batch, *space, channel) in 2D and 3D. Level l has 2^l times the width, on a grid 2^l times coarser.

The MW-Net paper's diagrams were not available. docs/models.md says which wiring is inferred from its text.
"""

from typing import Literal

import flax.linen as linen
import jax.numpy as jnp

from jvolsim import nn
from jvolsim.surrogate import levels
from jvolsim.surrogate.blocks import Block, ConvNext, Residual, UnitLength
from jvolsim.surrogate.levels import Fields, Periodic

Pooling = Literal["average", "max"]
Wiring = Literal["latest", "all", "ladder", "residual"]

HEAD = "head"
"""The name of each network's last convolution."""


class UNet(linen.Module):
    """What all share: their sizes, and the ways from level to level."""

    width: int
    out_channels: int
    levels: int = 5
    periodic: Periodic = False
    waves: int = 1
    pooling: Pooling = "average"
    doublings: int | None = None
    """The width stops doubling at this level."""

    def _features(self, level: int) -> int:
        return self.width * 2 ** min(level, self.doublings or level)

    def _pool(self, x: Fields) -> Fields:
        even = levels.evened(x, self.periodic)
        return nn.average_pool(even) if self.pooling == "average" else nn.max_pool(even, size=2, stride=2)

    def _stride(self, x: Fields, features: int, name: str) -> Fields:
        return nn.Conv(features, 2, stride=2, name=name)(levels.evened(x, self.periodic))

    def _rise(self, x: Fields, like: Fields, name: str) -> Fields:
        return levels.fitted(nn.Transposed(like.shape[-1], name=name)(x), like, self.periodic)

    def _conv(self, x: Fields, features: int, name: str) -> Fields:
        return nn.Conv(features, 3, periodic=self.periodic, name=name)(x)


class MultiWave(UNet):
    """MW-Net: each block also reads the latest output at its level, from this wave or the one before.

    Only the stem and the last block work at full resolution. One wave with max pooling is U-Net_base.
    """

    deep: bool = False
    """Follow each block with a residual one, as U-Net_deep does."""
    wiring: Wiring = "latest"
    """Other readings of the paper: a block reads all earlier outputs at its level, each wave begins with a block of its
    own, or each block has a shortcut."""

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        latest: dict[int, Fields] = {}
        skips: dict[int, list[Fields]] = {}

        def visit(level: int, arriving: Fields, name: str) -> None:
            joined = _join(*skips.get(level, []), arriving)
            latest[level] = Block(self._features(level), self.periodic, name=name)(joined)
            if self.wiring == "residual":
                latest[level] += nn.Conv(self._features(level), 1, name=f"{name}_shortcut")(joined)
            if self.deep:
                latest[level] += Block(self._features(level), self.periodic, name=f"{name}_inner")(latest[level])
            skips[level] = [*skips.get(level, []) * (self.wiring == "all"), latest[level]]

        visit(0, x, "stem")
        for wave in range(self.waves):
            if wave and self.wiring == "ladder":
                visit(1, skips.pop(1)[0], f"wave{wave}_down1")
            for level in range(2 if wave else 1, self.levels):
                visit(level, self._pool(latest[level - 1]), f"wave{wave}_down{level}")
            for level in reversed(range(0 if wave == self.waves - 1 else 1, self.levels - 1)):
                risen = self._rise(latest[level + 1], latest[level], f"wave{wave}_rise{level}")
                visit(level, risen, f"wave{wave}_up{level}")
        return self._conv(latest[0], self.out_channels, HEAD)


class ResidualUNet(UNet):
    """U-Net_mod: residual blocks, strided convolutions on the way down, and three blocks at the bottom."""

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        skips = [Residual(self.width, self.periodic, name="down0")(self._conv(x, self.width, "stem"))]
        for level in range(1, self.levels):
            x = self._stride(skips[-1], self._features(level - 1), f"stride{level}")
            skips.append(Residual(self._features(level), self.periodic, name=f"down{level}")(x))
        x = skips.pop()
        for i in range(2):
            x = Residual(x.shape[-1], self.periodic, name=f"middle{i}")(x)
        for level, skip in reversed(list(enumerate(skips))):
            joined = _join(skip, self._rise(x, skip, f"rise{level}"))
            x = Residual(self._features(level), self.periodic, name=f"up{level}")(joined)
        return self._conv(nn.NormGelu(name="norm")(x), self.out_channels, HEAD)


class ConvNextUNet(UNet):
    """CNU-Net, as in the Well's benchmark: a skip leaves before its level's blocks, and level 0 has none."""

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        def stage(x: Fields, name: str) -> Fields:
            for i in range(2):
                x = ConvNext(self.periodic, name=f"{name}_block{i}")(x)
            return UnitLength(name=f"{name}_norm")(x)

        skips = [self._conv(x, self.width, "stem")]
        for level in range(1, self.levels):
            skips.append(self._stride(stage(skips[-1], f"down{level - 1}"), self._features(level), f"stride{level}"))
        x = ConvNext(self.periodic, name="neck")(skips.pop())
        for level, skip in reversed(list(enumerate(skips))):
            x = self._rise(stage(x, f"up{level + 1}"), skip, f"rise{level}")
            if level:
                x = nn.Conv(self._features(level), 1, name=f"merge{level}")(_join(x, skip))
        return self._conv(x, self.out_channels, HEAD)


class SineNet(UNet):
    """Residual U-Nets in a row, which meet at full resolution only."""

    @linen.compact
    def __call__(self, x: Fields) -> Fields:
        def block(level: int, inputs: Fields, shortcut: Fields, name: str) -> Fields:
            features = self._features(level)
            shortcut = nn.Conv(features, 1, name=f"{name}_shortcut")(shortcut)
            return Block(features, self.periodic, name=name)(inputs) + shortcut

        z = self._conv(x, self.width, "stem")
        for wave in range(self.waves):
            skips, pooled = [z], z
            for level in range(1, self.levels):
                x, pooled = self._pool(skips[-1]), self._pool(pooled)
                skips.append(block(level, _join(x, pooled) if level > 1 else x, x, f"wave{wave}_down{level}"))
            x = skips.pop()
            for level, skip in reversed(list(enumerate(skips))):
                risen = levels.fitted(levels.bicubic(x, self.periodic), skip, self.periodic)
                x = block(level, _join(skip, risen), risen, f"wave{wave}_up{level}")
            z = z + x
        return self._conv(z, self.out_channels, HEAD)


def _join(*parts: Fields) -> Fields:
    return jnp.concatenate(parts, axis=-1)
