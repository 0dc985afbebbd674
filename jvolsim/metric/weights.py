"""A metric's weights, and the distance that they define between fields already scaled to [-1, 1].

    d² = Σ_layers mean_x Σ_c w_c · ((f_c(a) - f_c(b)) / ((σ + 1e-10)(√C - 1)))²

Every function here takes one field, (x, y, z, 1 or 3). One with an axis of length 1 is a plane.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.metric import isotropy, networks, resampling
from jvolsim.metric.networks import Architecture

Field = Float[Array, "x y z c"]
Maps = list[Float[Array, "_ _ _ _"]]
"""One array for each layer, with x, y and z, and the channels at `Weights.channel_axis`."""

_INITIAL_CHANNEL_WEIGHT = 0.1
_SMALLEST_VARIANCE = 1e-6


class Weights(flax.struct.PyTreeNode):
    architecture: Architecture = flax.struct.field(pytree_node=False)
    network: Any
    """The linen parameters of the feature network."""
    channels: Sequence[Float[Array, " _c"]]
    """w, for each layer."""
    variances: Sequence[Float[Array, "_x _y _z"]]
    """σ², for each layer: a map that is stretched over the field. One cell makes it the same everywhere."""
    isotropic: bool = flax.struct.field(pytree_node=False, default=False)
    """Run only the part of each kernel that is a mix of Gaussians. `examined` sets this where that is all of it."""

    @classmethod
    def initial(cls, key: PRNGKeyArray, architecture: Architecture) -> Self:
        """A random network, with σ = 1 until `measured` sets it."""
        example: Any = jax.ShapeDtypeStruct((1, 8, 8, 8, networks.INPUT_CHANNELS), jnp.float32)
        # As one jitted program, drawing the layers would take 15 s to compile.
        return cls.of(architecture, architecture.build().lazy_init(key, example)["params"])

    @classmethod
    def of(cls, architecture: Architecture, network: Any) -> Self:
        """With these parameters, equal weights for all channels, and σ = 1."""
        widths = architecture.layers.values()
        channels = [jnp.full(width, _INITIAL_CHANNEL_WEIGHT, jnp.float32) for width in widths]
        return cls(architecture, network, channels, [jnp.ones((1, 1, 1), jnp.float32) for _ in widths])

    def measured(self, fields: Iterable[Field]) -> Self:
        """With each layer's σ² set to its channels' mean variance over `fields`."""
        variances = []
        for layer in zip(*(_moments(self, field) for field in fields), strict=True):
            means, spreads = np.moveaxis(np.array(layer, np.float64), 1, 0)
            # The floor keeps a layer that starts out silent from swamping the others when it wakes.
            variance = max(np.mean(spreads.mean(axis=0) + means.var(axis=0)), _SMALLEST_VARIANCE)
            variances.append(jnp.full((1, 1, 1), variance, jnp.float32))
        return self.replace(variances=variances)

    def examined(self) -> Self:
        """The same weights, to run in the faster way if their kernels allow it."""
        shape = self.architecture
        kernels = {(block, name): np.asarray(self.network[block][name]["kernel"]) for block, name in shape.layers}
        fits = (isotropy.holds(kernel, halving=shape.halves(name)) for (_, name), kernel in kernels.items())
        return self.replace(isotropic=shape.kind == "multiscale" and all(fits))

    @property
    def channel_axis(self) -> int:
        return 0 if self.isotropic else 3

    @property
    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves((self.network, self.channels)))

    @jax.jit
    def features(self, field: Field) -> Maps:
        return self._run(field, field.shape[-1], flat_axis(field.shape), None)

    def through_block(self, block: int, x: Field, channels: int, flat: int | None) -> tuple[Maps, Field]:
        """One scale block's features and the next one's input, for a field of so many channels and this flat axis."""
        maps = self._run(x, channels, flat, block)
        own = jnp.moveaxis(x, -1, self.channel_axis)
        following = networks.next_input(self.architecture, own[None], maps[-1][None], channels, first=self.isotropic)
        return maps, jnp.moveaxis(following[0], self.channel_axis, -1)

    def _run(self, x: Field, channels: int, flat: int | None, block: int | None) -> Maps:
        """The network or one of its blocks, in 2D if the axis `flat` makes the field a plane."""
        shape, fast = self.architecture, self.isotropic
        params = networks.adapt(self.network, shape, scalar=channels == 1, flat_axis=flat, isotropic=fast)
        module = shape.build(isotropic=fast) if block is None else shape.block(block, isotropic=fast)
        axes = () if flat is None else (flat + fast,)
        field = jnp.squeeze(jnp.moveaxis(x, -1, self.channel_axis), axes)
        maps: Any = module.apply({"params": params if block is None else params[module.name]}, field[None])
        return [jnp.expand_dims(layer[0], axes) for layer in maps]

    def factors(self, shapes: Sequence[tuple[int, ...]]) -> list[Float[Array, "_ _ _"]]:
        """What multiplies each squared feature difference in d², for maps of these shapes merged by `rows`."""
        factors, axis = [], self.channel_axis
        for shape, channels, variance in zip(shapes, self.channels, self.variances, strict=True):
            grid = shape[:axis] + shape[axis + 1 :]
            deviation = (jnp.sqrt(stretch(variance, grid)) + 1e-10) * (math.sqrt(len(channels)) - 1)
            # Unlike `maximum`, this leaves a weight at 0 its whole gradient, so it can grow again.
            weight = jnp.where(channels < 0, 0, channels) / math.prod(grid)
            factor = jnp.moveaxis(weight[None, None, None] / deviation[..., None] ** 2, -1, axis)
            factors.append(rows(jnp.broadcast_to(factor, (*factor.shape[:2], *shape[2:]))))
        return factors

    def terms(self, first: Maps, second: Maps) -> list[Float[Array, "_ _ _"]]:
        """The terms of d², which is the sum of all their entries."""
        layers = zip(first, second, self.factors([layer.shape for layer in first]), strict=True)
        # Else XLA subtracts before it merges, and a plane's last axis is one cell long.
        merged = jax.lax.optimization_barrier([(rows(a), rows(b), factor) for a, b, factor in layers])
        return [factor * (a - b) ** 2 for a, b, factor in merged]

    def squared_distance(self, first: Maps, second: Maps) -> Float[Array, ""]:
        return functools.reduce(jnp.add, map(jnp.sum, self.terms(first, second)))

    def densities(self, first: Maps, second: Maps) -> list[Float[Array, "_x _y _z"]]:
        """The terms of each layer, summed over its channels."""
        parted = [terms.reshape(layer.shape) for terms, layer in zip(self.terms(first, second), first, strict=True)]
        # Slices, since jaxlib 0.10.2 can get sums over a short last axis wrong.
        return [functools.reduce(jnp.add, jnp.unstack(terms, axis=self.channel_axis)) for terms in parted]


def flat_axis(shape: Sequence[int]) -> int | None:
    """The axis of length 1 that makes a field a plane."""
    return shape.index(1) if 1 in shape[:3] else None


def rows(layer: Float[Array, "a b _ _"]) -> Float[Array, "a b _"]:
    """Merges the last two axes, since the last may be too short to fill a vector register."""
    return layer.reshape(*layer.shape[:2], -1)


@jax.jit
def _moments(weights: Weights, field: Field) -> list[Float[Array, "2 _c"]]:
    space = tuple({0, 1, 2, 3} - {weights.channel_axis})
    return [jnp.stack([layer.mean(space), layer.var(space)]) for layer in weights.features(field)]


def stretch(
    variance: Float[Array, "a b c"], grid: Sequence[int], window: Sequence[slice] = (slice(None),) * 3
) -> Array:
    """Resizes a map of σ² linearly with its corners aligned, as the authors' weights need, and cuts out a window.

    A plane gets the mean across it. An axis of one cell is left to broadcast.
    """
    for axis, (old, new) in enumerate(zip(variance.shape, grid, strict=True)):
        if old > 1 and (old != new or window[axis] != slice(None)):
            tents = resampling.tents(np.linspace(0, old - 1, new)[window[axis]], old)
            variance = resampling.along(jnp, tents if new > 1 else np.full((1, old), 1 / old), variance, axis)
    return variance
