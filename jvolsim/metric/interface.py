"""The metric as users call it.

Scaling, the network and the distance are jitted apart. Outside `jit`, all calls on one shape thus share one compiled
network, which is most of the time that a first call takes.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jvolsim import nn, programs
from jvolsim.metric import alignment, explanation, inputs, pairs, streaming
from jvolsim.metric.explanation import Explanation
from jvolsim.metric.inputs import ArrayLike, Layout, ValueRange
from jvolsim.metric.scaling import Request, Sample
from jvolsim.metric.weights import Maps, Weights

_MOST_GROUPS = 12  # Of the frames in `pairwise`. Each makes its sums longer to compile.


class Metric(flax.struct.PyTreeNode):
    """A learned distance between fields. It is a pytree, and works under `jit`, `grad`, `vmap` and the like.

    Axes: three are a scalar volume, four a volume with channels last, and more a batch of those. Two axes, or a volume
    with an axis of length 1, are a plane. One or three channels go through the network together; any other number, up
    to 16, is scored channel by channel and combined as a root mean square.

    `value_range` is mapped to [-1, 1]. None is the reference's range, or the joint one if the reference is constant.
    "joint" and (low, high) make the distance symmetric. No gradient flows through a range.

    `mask` is True where cells count. Cells that are masked or not finite in the reference are left out too. Any other
    cell that is not finite makes the distance NaN.
    """

    weights: Weights

    def __call__(
        self, reference: ArrayLike, candidate: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Float[Array, "*batch"]:
        """The distance, which is 0 for equal fields."""
        if streaming.applies(self.weights, reference, candidate, value_range, mask):
            return self._streamed(reference, candidate, value_range, mask, keep_map=False).distance
        scaled = _scale(_request(reference, candidate, value_range, mask))
        return _distance(self.weights, nn.side_by_side(_features, self.weights, scaled.fields), scaled)

    def explain(
        self, reference: ArrayLike, candidate: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Explanation:
        """The distance, with where it comes from: cell by cell, and scale by scale."""
        if streaming.applies(self.weights, reference, candidate, value_range, mask):
            return self._streamed(reference, candidate, value_range, mask, keep_map=True)
        scaled = _scale(_request(reference, candidate, value_range, mask))
        return _explain(self.weights, nn.side_by_side(_features, self.weights, scaled.fields), scaled)

    def against(
        self, reference: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Callable[[ArrayLike], Float[Array, "*batch"]]:
        """The distance from `reference` as a function of the candidate. The reference's features are computed now."""
        if streaming.applies(self.weights, reference, reference, value_range, mask):
            return functools.partial(self, reference, value_range=value_range, mask=mask)
        axes = alignment.Axes.of(reference)
        # The features must stay those of the values kept beside them, whatever the caller does to its arrays.
        values, mask = map(_own_copy, (inputs.as_array(reference), alignment.aligned(mask, axes)))
        scaled = _scale(_request(values, values, value_range, mask))
        return _Anchored(
            weights=self.weights,
            reference=values,
            limits=None if isinstance(value_range, str) else value_range,
            mask=mask,
            features=_features(self.weights, scaled.fields[0]),
            axes=axes,
            joint=isinstance(value_range, str),
            settled=not (inputs.is_traced(scaled.joint) or scaled.joint),
        )

    def pairwise(
        self, frames: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Float[Array, "frame frame *batch"]:
        """The distances between all frames, on one range, by default their joint one.

        Cells that every frame lacks are left out.
        """
        stack = inputs.as_stack(frames)
        request = Request.of([stack], Layout(stack.shape[1:]), value_range, mask)
        in_threads = nn.gains_from_threads(self, request)
        samples = request.on_host() if in_threads else _samples(request)
        shared = self.weights, samples._replace(fields=[]), request.layout
        groups = _in_groups(samples.fields[0]) if in_threads else samples.fields
        features = nn.side_by_side(_group_features, shared, groups)
        return _pairwise(self.weights, features, samples.share, request.layout, len(stack))

    def _streamed(self, reference: Any, candidate: Any, value_range: Any, mask: Any, *, keep_map: bool) -> Explanation:
        candidate, mask = (alignment.aligned(field, alignment.Axes.of(reference)) for field in (candidate, mask))
        inputs.require_same_shape(reference, candidate)
        return streaming.explain(self.weights, [reference, candidate], value_range, mask, keep_map=keep_map)


class _Anchored(flax.struct.PyTreeNode):
    weights: Weights
    reference: Any
    limits: Any
    mask: Any
    features: Maps
    axes: alignment.Axes | None = flax.struct.field(pytree_node=False)
    joint: bool = flax.struct.field(pytree_node=False)
    settled: bool = flax.struct.field(pytree_node=False)
    """Whether it is known that no candidate can change the range, and with it the reference's features."""

    def __call__(self, candidate: ArrayLike) -> Float[Array, "*batch"]:
        value_range = "joint" if self.joint else self.limits
        scaled = _scale(_request(self.reference, alignment.aligned(candidate, self.axes), value_range, self.mask))
        known = self.features
        if not self.settled:
            again = functools.partial(_features, self.weights, scaled.fields[0])
            kept = [nn.varying_with(layer, scaled.fields[0]) for layer in known]
            known = jax.lax.cond(scaled.joint, again, lambda: kept) if inputs.is_traced(scaled.joint) else again()
        return _distance(self.weights, [known, _features(self.weights, scaled.fields[1])], scaled)


class _Scaled(flax.struct.PyTreeNode):
    """A reference and a candidate, ready for the network."""

    fields: list[Float[Array, "sample x y z c"]]
    counted: Bool[Array, "sample value"]
    weight: Float[Array, " sample"]
    joint: Bool[Array, ""]
    """Whether the candidate had a say in any range."""
    layout: Layout


def _request(reference: ArrayLike, candidate: ArrayLike, value_range: Any, mask: Any) -> Request:
    fields = inputs.as_pair(reference, candidate)
    return Request.of(
        fields, Layout(fields[0].shape), value_range, alignment.aligned(mask, alignment.Axes.of(reference))
    )


def _own_copy(array: Any) -> Any:
    return array if array is None or isinstance(array, jax.Array) else np.array(array)


def _in_groups(frames: Float[Any, "sample frame value"]) -> list[Any]:
    """For threads to take. Groups of one size share their compiled code, so the last frame may be taken again."""
    count = frames.shape[1]
    size = max(math.ceil(count / _MOST_GROUPS), min(nn.at_once(frames[:, 0].size), math.ceil(count / 2)))
    *groups, last = (frames[:, first : first + size] for first in range(0, count, size))
    return [*groups, last[:, np.minimum(np.arange(size), last.shape[1] - 1)]]


_samples = programs.jit(Request.samples)


@programs.jit
def _scale(request: Request) -> _Scaled:
    samples, layout = request.samples(), request.layout
    fields = [samples.scaled(field[:, 0]).reshape(-1, *layout.sample) for field in samples.fields]
    return _Scaled(fields, samples.counted, samples.weight(), samples.scaling.joint.any(), layout)


@programs.jit
def _features(weights: Weights, fields: Float[Array, "sample x y z c"]) -> Maps:
    return nn.each(weights.features, fields)


@programs.jit
def _distance(weights: Weights, features: list[Maps], scaled: _Scaled) -> Array:
    return nn.root(scaled.layout.merge(scaled.weight * nn.each(weights.squared_distance, *features)))


@programs.jit
def _explain(weights: Weights, features: list[Maps], scaled: _Scaled) -> Explanation:
    layout = scaled.layout

    def parts(maps: list[Maps], fields: list[Array], counted: Array, weight: Array) -> tuple[Array, Array]:
        densities = weights.densities(*maps)
        scales = jnp.stack(explanation.by_scale(weights.architecture, [density.sum() for density in densities]))
        gaps, cells = explanation.squared_gaps(jnp, *fields), counted.reshape(layout.sample).any(axis=-1)
        return weight * explanation.spread(jnp, densities, gaps, cells), weight * scales

    cells, scales = map(layout.merge, nn.each(parts, features, scaled.fields, scaled.counted, scaled.weight))
    return Explanation(nn.root(scales.sum(axis=-1)), cells.reshape(layout.cells), scales)


@programs.jit
def _group_features(shared: tuple[Weights, Sample, Layout], frames: Float[Array, "sample frame value"]) -> list[Array]:
    weights, samples, layout = shared

    def of_sample(sample: Sample, frames: Array) -> list[Array]:
        return nn.each(
            lambda values: pairs.flat_features(weights, sample.scaled(values).reshape(layout.sample)), frames
        )

    return nn.each(of_sample, samples, frames)


@functools.partial(programs.jit, static=(4,))
def _pairwise(weights: Weights, features: list[list[Array]], shares: Array, layout: Layout, count: int) -> Array:
    taken = len(features) * features[0][0].shape[1]
    upper = jnp.zeros((taken, taken, *layout.batch), jnp.float32)
    if taken > 1:
        squared = nn.each(lambda *sample: pairs.between(weights, list(sample), layout.sample), *features)
        distances = nn.root(layout.merge(squared / shares[:, None]))
        upper = upper.at[np.triu_indices(taken, 1)].set(jnp.moveaxis(distances, -1, 0))
    return (upper + upper.swapaxes(0, 1))[:count, :count]
