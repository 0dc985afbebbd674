"""The feature networks of Kohl et al.: the multiscale one (Fig. 5) with its ablations, and the plain CNN (App. E)."""

import dataclasses
import functools
import itertools
from typing import Any, Literal

import flax.linen as linen
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jvolsim import nn
from jvolsim.metric import isotropy

Features = list[Float[Array, "batch *_space_and_channels"]]
Layer = tuple[str, str]
"""Where a convolution's parameters are: the name of its block, and its own."""

INPUT_CHANNELS = 3

# A GPU's default, TF32, rounds by more than nearly equal fields differ.
_Conv = functools.partial(nn.Conv, precision="highest")
_MAX_SCALES = 12
_BLOCK_TAPS = (5, 5, 3, 3)
_PLAIN_TAPS = (12, 5, 3, 3, 3)
_PLAIN_WIDTHS = (32, 96, 192, 128, 128)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """Which feature network. The defaults are the paper's VolSiM."""

    kind: Literal["multiscale", "plain"] = "multiscale"
    """The plain CNN has one form, and ignores the other settings."""
    scales: int = 4
    """Scale blocks, each on a grid half as fine as the one before."""
    width: int = 4
    """Channels in the first block. Each further block doubles them."""
    skip: bool = True
    """Give each block the output of the one before, beside the pooled input."""
    pool: bool = True
    """Halve the grid from block to block. Without this every layer is at full resolution."""

    def __post_init__(self) -> None:
        if self.kind not in ("multiscale", "plain") or not 1 <= self.scales <= _MAX_SCALES or self.width < 2:
            raise ValueError(
                f"Expected a multiscale or plain network, 1 to {_MAX_SCALES} scales and 2 or more channels: {self}."
            )

    @property
    def layers(self) -> dict[Layer, int]:
        """The channels of each feature map, in the order in which the network gives them."""
        if self.kind == "plain":
            return {(f"block{i}", "conv0"): width for i, width in enumerate(_PLAIN_WIDTHS)}
        convolutions = range(len(_BLOCK_TAPS))
        return {(f"block{b}", f"conv{i}"): self.width * 2**b for b in range(self.scales) for i in convolutions}

    @property
    def taps(self) -> dict[Layer, int]:
        """The length of each layer's kernel."""
        return dict(zip(self.layers, itertools.cycle(_PLAIN_TAPS if self.kind == "plain" else _BLOCK_TAPS)))

    @property
    def kernels(self) -> dict[Layer, tuple[int, ...]]:
        """The shape of each layer's kernel."""
        shapes = {}
        for ((block, name), width), before in zip(self.layers.items(), (0, *self.layers.values()), strict=False):
            takes_field = block == "block0" or self.kind == "multiscale"
            inputs = INPUT_CHANNELS + before * self.skip if name == "conv0" and takes_field else before
            shapes[block, name] = (*[self.taps[block, name]] * 3, inputs, width)
        return shapes

    def halves(self, name: str) -> bool:
        """Whether the convolutions of this name have a stride of 2."""
        return self.pool and name == "conv1"

    def block(self, scale: int, *, isotropic: bool = False) -> linen.Module:
        return ScaleBlock(self.width * 2**scale, 2 if self.pool else 1, isotropic, name=f"block{scale}")

    def build(self, *, isotropic: bool = False) -> linen.Module:
        """An isotropic network has its channels first, and takes its kernels as mixes of Gaussians."""
        return PlainNetwork() if self.kind == "plain" else MultiscaleNetwork(self, isotropic)


VARIANTS = {
    "4 scales": Architecture(),
    "3 scales": Architecture(scales=3),
    "5 scales": Architecture(scales=5),
    "no skip": Architecture(skip=False),
    "plain CNN": Architecture(kind="plain"),
    "1 scale": Architecture(scales=1, width=44),
    "with pool": Architecture(width=2),
    "no pool": Architecture(width=2, pool=False),
}
"""The networks of the paper's Tables 1 and 2."""


class _Isotropic(linen.Module):
    """`_Conv`, with channels first, for a kernel that is given as its mix of Gaussians."""

    features: int
    size: int
    stride: int

    def __call__(self, x: Float[Array, "batch c *space"]) -> Float[Array, "batch features *_space"]:
        mix, bias = (self.variables["params"][name] for name in ("kernel", "bias"))
        lines = isotropy.lines(self.size, halving=self.stride > 1)
        y = nn.blur_and_mix(x, lines, mix, stride=self.stride, precision="highest")
        return y + bias.reshape(1, -1, *(1,) * (x.ndim - 2))


class ScaleBlock(linen.Module):
    """Four convolutions with ReLU, the second of which has a stride."""

    width: int
    stride: int
    isotropic: bool

    @linen.compact
    def __call__(self, x: Array) -> Features:
        features, layer = [], _Isotropic if self.isotropic else _Conv
        for i, taps in enumerate(_BLOCK_TAPS):
            x = jax.nn.relu(layer(self.width, taps, stride=self.stride if i == 1 else 1, name=f"conv{i}")(x))
            features.append(x)
        return features


class MultiscaleNetwork(linen.Module):
    architecture: Architecture
    isotropic: bool

    @linen.compact
    def __call__(self, x: Array) -> Features:
        channels, features = x.shape[1 if self.isotropic else -1], []
        for scale in range(self.architecture.scales):
            features += self.architecture.block(scale, isotropic=self.isotropic)(x)
            x = next_input(self.architecture, x, features[-1], channels, first=self.isotropic)
        return features


def next_input(architecture: Architecture, x: Array, output: Array, channels: int, *, first: bool) -> Array:
    """What a scale block takes, from the input and the last output of the block before.

    The field's own `channels` lead in the input. They come before the space axes if `first` is set.
    """
    field = x[:, :channels] if first else x[..., :channels]
    if architecture.pool:
        field = jax.vmap(nn.average_pool)(field[..., None])[..., 0] if first else nn.average_pool(field)
    return jnp.concatenate([field, output], axis=1 if first else -1) if architecture.skip else field


class _PlainBlock(linen.Module):
    """One layer, under the names that a scale block's first has."""

    width: int
    taps: int
    stride: int = 1

    @linen.compact
    def __call__(self, x: Float[Array, "batch *space c"]) -> Float[Array, "batch *_space width"]:
        padding = min(2, self.taps // 2)
        return jax.nn.relu(_Conv(self.width, self.taps, stride=self.stride, padding=padding, name="conv0")(x))


class PlainNetwork(linen.Module):
    """AlexNet's five convolutions. It needs 8 cells or more along each axis."""

    @linen.compact
    def __call__(self, x: Float[Array, "batch *space c"]) -> Features:
        features = []
        for i, (width, taps) in enumerate(zip(_PLAIN_WIDTHS, _PLAIN_TAPS, strict=True)):
            if i in (1, 2):
                x = nn.max_pool(x, size=4, stride=2)
            x = _PlainBlock(width, taps, stride=1 if i else 4, name=f"block{i}")(x)
            features.append(x)
        return features


def adapt(params: Any, architecture: Architecture, *, scalar: bool, flat_axis: int | None, isotropic: bool) -> Any:
    """Parameters that give a scalar field, or a plane, the features of the 3-channel volume that repeats it.

    Repeated values can be multiplied once, by the sum of their weights. An isotropic network gets its mixes, which
    serve planes as they are.
    """
    adapted = {block: dict(layers) for block, layers in params.items()}
    for block, name in architecture.layers:
        kernel = params[block][name]["kernel"]
        if isotropic:
            dual = isotropy.unblurs(len(kernel), halving=architecture.halves(name)).astype(kernel.dtype)
            kernel = jnp.tensordot(dual, kernel, 3, precision="highest")
        if scalar and name == "conv0" and (block == "block0" or architecture.kind == "multiscale"):
            field, rest = jnp.split(kernel, [INPUT_CHANNELS], axis=-2)
            kernel = jnp.concatenate([field.sum(axis=-2, keepdims=True), rest], axis=-2)
        if flat_axis is not None and not isotropic:
            kernel = kernel.sum(axis=flat_axis)
        adapted[block][name] = {**params[block][name], "kernel": kernel}
    return adapted
