"""The affine map that takes fields to [-1, 1], and the cells that are left out.

Fields here are (sample, frame, value): either a reference and a candidate of one frame each, or one stack of frames.
Values that the reference lacks, or that all frames of the stack lack, are left out. `xp` is NumPy or jax.numpy.
"""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jvolsim import nn
from jvolsim.metric import inputs
from jvolsim.metric.inputs import Layout


class Survey(NamedTuple):
    """What the values that count are like."""

    counted: Bool[Array, "sample value"]
    share: Float[Array, " sample"]
    """The fraction that counts."""
    lows: Float[Array, "field sample"]
    highs: Float[Array, "field sample"]
    equal: Bool[Array, " sample"]
    """Whether the reference and the candidate are equal."""


class Scaling(NamedTuple):
    centre: Float[Array, "*sample"]
    radius: Float[Array, "*sample"]
    joint: Bool[Array, "*sample"]
    """Whether the range depends on more than the reference."""

    @classmethod
    def choose(cls, xp: ModuleType, lows: Any, highs: Any, limits: Any, *, joint: bool) -> Self:
        if limits is None:
            shared = (lows[0] == highs[0]) | joint
            low, high = xp.where(shared, lows.min(axis=0), lows[0]), xp.where(shared, highs.max(axis=0), highs[0])
        else:
            shared, (low, high) = xp.zeros(lows.shape[1], bool), xp.asarray(limits, lows.dtype)
        # Halving first keeps the largest floats from overflowing.
        return cls(low / 2 + high / 2, xp.where(high > low, high / 2 - low / 2, 1), shared)

    def apply(self, xp: ModuleType, values: Any, counted: Any = True) -> Any:
        """Values that are left out become 0, and others that are not finite NaN."""
        centre, radius = (xp.expand_dims(a, tuple(range(a.ndim, values.ndim))) for a in (self.centre, self.radius))
        scaled = xp.where(xp.isfinite(values), (values - centre) / radius, xp.nan)
        return xp.where(counted, scaled, 0).astype(xp.float32)


class Sample(NamedTuple):
    """What goes through the network together, or a stack of those."""

    fields: Sequence[Float[Array, "*sample _frame value"]]
    scaling: Scaling
    counted: Bool[Array, "*sample value"]
    share: Float[Array, "*sample"]
    equal: Bool[Array, "*sample"]

    def scaled(self, values: Float[Array, "*sample value"]) -> Float[Array, "*sample value"]:
        return self.scaling.apply(jnp, values, self.counted)

    def weight(self) -> Float[Array, "*sample"]:
        """Makes d² a mean over the cells that count, and 0 for equal fields however their features were rounded."""
        return jnp.where(self.equal, 0, 1).astype(jnp.float32) / self.share


class Request(flax.struct.PyTreeNode):
    """A call's arguments, checked and fit for float32. Inside `jit` they become `samples`."""

    fields: Sequence[Any]
    mask: Any
    limits: Any
    layout: Layout
    joint: bool = flax.struct.field(pytree_node=False)

    @classmethod
    def of(cls, fields: Sequence[Any], layout: Layout, value_range: Any, mask: Any) -> Self:
        joint = isinstance(value_range, str) or len(fields) == 1
        request = cls(fields, inputs.as_mask(mask, layout), inputs.as_limits(value_range, layout), layout, joint)
        wide = any(isinstance(field, np.ndarray) and field.dtype == np.float64 for field in fields)
        return request._narrowed() if wide and not inputs.is_traced(request) else request

    def samples(self) -> Sample:
        # The barrier keeps XLA's slow constant folder off a reference that a jitted function closes over.
        arrays, mask = jax.lax.optimization_barrier(([field.astype(self._dtype) for field in self.fields], self.mask))
        # Inside shard_map, both branches of the survey must vary over the same axes.
        others = jax.tree.leaves((arrays, mask))
        fields = [self._split(functools.reduce(nn.varying_with, others, array)) for array in arrays]
        values, limits = jax.lax.stop_gradient((fields, self.limits))
        found = survey(jnp, values, self._split_mask(jnp, mask))
        scaling = Scaling.choose(jnp, found.lows, found.highs, limits, joint=self.joint)
        return Sample(fields, scaling, found.counted, found.share, found.equal)

    def on_host(self) -> Sample:
        """`samples` in NumPy, which spares a copy of all fields at once."""
        fields = [self._split(np.asarray(field, self._dtype)) for field in self.fields]
        with np.errstate(all="ignore"):
            found = survey(np, fields, self._split_mask(np, self.mask))
            scaling = Scaling.choose(np, found.lows, found.highs, self.limits, joint=self.joint)
        return Sample(fields, scaling, found.counted, found.share, found.equal)

    def _narrowed(self) -> Self:
        """Scales before the cast to float32, which would erase a small signal on a large offset."""
        fields, scaling, *_ = self.on_host()
        with np.errstate(all="ignore"):
            narrow = [self.layout.join(scaling.apply(np, field)) for field in fields]
        return self.replace(
            fields=[field.reshape(old.shape) for field, old in zip(narrow, self.fields, strict=True)],
            limits=None if self.limits is None else scaling.apply(np, np.asarray(self.limits).T).T,
        )

    @property
    def _dtype(self) -> np.dtype:
        """The type in which the fields are scaled."""
        return np.dtype(np.float64 if any(field.dtype == np.float64 for field in self.fields) else np.float32)

    def _split(self, field: Any) -> Any:
        return self.layout.split(field.reshape(-1, *self.layout.shape))

    def _split_mask(self, xp: ModuleType, mask: Any) -> Any:
        return None if mask is None else self._split(xp.broadcast_to(mask, self.layout.shape))[:, 0]


def survey(xp: ModuleType, fields: Sequence[Any], mask: Any) -> Survey:
    if mask is not None:
        return _survey_with_gaps(xp, fields, mask)
    whole = xp.isfinite(sum(field.sum() for field in fields))
    ways = (functools.partial(_survey_whole, xp, fields), functools.partial(_survey_with_gaps, xp, fields, True))
    return ways[0 if whole else 1]() if xp is np else jax.lax.cond(whole, *ways)


def _survey_whole(xp: ModuleType, fields: Sequence[Any]) -> Survey:
    """The usual case, in which every value counts, needs no copies."""
    lows, highs = (xp.stack([extreme(field, axis=(1, 2)) for field in fields]) for extreme in (xp.min, xp.max))
    equal = xp.abs(fields[0][:, 0] - fields[-1][:, -1]).max(axis=1) == 0
    counted = xp.ones_like(fields[0][:, 0], bool)
    return Survey(counted, xp.ones_like(lows[0], xp.float32), lows, highs, equal)


def _survey_with_gaps(xp: ModuleType, fields: Sequence[Any], mask: Any) -> Survey:
    counted = xp.isfinite(fields[0]).any(axis=1) & mask

    def extremes(extreme: Any, neutral: float) -> Any:
        return xp.stack([extreme(xp.where(counted[:, None] & xp.isfinite(f), f, neutral), axis=(1, 2)) for f in fields])

    equal = ((fields[0][:, 0] == fields[-1][:, -1]) | ~counted).all(axis=1)
    share = counted.sum(axis=1).astype(xp.float32) / counted.shape[1]
    return Survey(counted, share, extremes(xp.min, xp.inf), extremes(xp.max, -xp.inf), equal)
