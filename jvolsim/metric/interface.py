"""The metric as users call it."""

import functools
from collections.abc import Callable
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvolsim.metric import alignment, explanation, inputs, pairs, streaming
from jvolsim.metric.explanation import Explanation
from jvolsim.metric.inputs import ArrayLike, Layout, ValueRange
from jvolsim.metric.scaling import Request, Sample
from jvolsim.metric.weights import Maps, Weights, root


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
        return _pair(self.weights, _request(reference, candidate, value_range, mask))

    def explain(
        self, reference: ArrayLike, candidate: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Explanation:
        """The distance, with where it comes from: cell by cell, and scale by scale."""
        if streaming.applies(self.weights, reference, candidate, value_range, mask):
            return self._streamed(reference, candidate, value_range, mask, keep_map=True)
        return _explain(self.weights, _request(reference, candidate, value_range, mask))

    def against(
        self, reference: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Callable[[ArrayLike], Float[Array, "*batch"]]:
        """The distance from `reference` as a function of the candidate. The reference's features are computed now."""
        if streaming.applies(self.weights, reference, reference, value_range, mask):
            return functools.partial(self, reference, value_range=value_range, mask=mask)
        values = inputs.as_array(reference)
        # The features must stay those of the values kept beside them, whatever the caller does to its array.
        values = values.copy() if isinstance(values, np.ndarray) else values
        features, shared = _reference_features(self.weights, _request(values, values, value_range, mask))
        return _Anchored(
            weights=self.weights,
            reference=values,
            limits=None if isinstance(value_range, str) else value_range,
            mask=inputs.as_mask(mask, Layout(values.shape)),
            features=features,
            axes=alignment.Axes.of(reference),
            joint=isinstance(value_range, str),
            settled=not (inputs.is_traced(shared) or np.any(shared)),
        )

    def pairwise(
        self, frames: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
    ) -> Float[Array, "frame frame *batch"]:
        """The distances between all frames, on one range, by default their joint one.

        Cells that every frame lacks are left out.
        """
        stack = inputs.as_stack(frames)
        return _pairwise(self.weights, Request.of([stack], Layout(stack.shape[1:]), value_range, mask))

    def _streamed(self, reference: Any, candidate: Any, value_range: Any, mask: Any, *, keep_map: bool) -> Explanation:
        candidate = alignment.aligned(candidate, alignment.Axes.of(reference))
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
        request = _request(self.reference, alignment.aligned(candidate, self.axes), value_range, self.mask)
        return _anchored(self.weights, self.features, request, self.settled)


def _request(reference: ArrayLike, candidate: ArrayLike, value_range: Any, mask: Any) -> Request:
    fields = inputs.as_pair(reference, candidate)
    return Request.of(fields, Layout(fields[0].shape), value_range, mask)


def _each(function: Callable[..., Any], *samples: Any) -> Any:
    """Maps over the first axis, one sample at a time, which stays in cache and bounds the memory."""
    if len(jax.tree.leaves(samples)[0]) > 1:
        return jax.lax.map(lambda sample: function(*sample), samples)
    return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], samples)))


def _features(weights: Weights, sample: Sample, layout: Layout, field: int) -> Maps:
    return weights.features(sample.scaled(sample.fields[field][0], layout))


@jax.jit
def _pair(weights: Weights, request: Request) -> Array:
    def squared(sample: Sample) -> Array:
        return sample.weight() * weights.squared_distance(
            *(_features(weights, sample, request.layout, i) for i in (0, 1))
        )

    return root(request.layout.merge(_each(squared, request.samples())))


@jax.jit
def _explain(weights: Weights, request: Request) -> Explanation:
    layout = request.layout

    def parts(sample: Sample) -> tuple[Array, Array]:
        densities = weights.densities(*(_features(weights, sample, layout, i) for i in (0, 1)))
        scales = jnp.stack(explanation.by_scale(weights.architecture, [density.sum() for density in densities]))
        cells = explanation.spread(jnp, densities, sample.counted.reshape(layout.sample).any(axis=-1))
        return sample.weight() * cells, sample.weight() * scales

    cells, scales = map(layout.merge, _each(parts, request.samples()))
    return Explanation(root(scales.sum(axis=-1)), cells.reshape(layout.cells), scales)


@jax.jit
def _reference_features(weights: Weights, request: Request) -> tuple[Maps, Array]:
    samples = request.samples()
    return _each(lambda sample: _features(weights, sample, request.layout, 0), samples), samples.scaling.joint


@jax.jit(static_argnames="settled")
def _anchored(weights: Weights, features: Maps, request: Request, settled: bool) -> Array:
    def squared(known: Maps, sample: Sample) -> Array:
        if not settled:
            known = jax.lax.cond(
                sample.scaling.joint, lambda: _features(weights, sample, request.layout, 0), lambda: known
            )
        return sample.weight() * weights.squared_distance(known, _features(weights, sample, request.layout, 1))

    return root(request.layout.merge(_each(squared, features, request.samples())))


@jax.jit
def _pairwise(weights: Weights, request: Request) -> Array:
    layout, count = request.layout, len(request.fields[0])
    matrix = jnp.zeros((count, count, *layout.batch), jnp.float32)
    if count == 1:
        return matrix

    def squared(sample: Sample) -> Array:
        prepare = functools.partial(sample.scaled, layout=layout)
        return pairs.all_at_once(weights, sample.fields[0], prepare=prepare) / sample.share

    distances = root(layout.merge(_each(squared, request.samples())))
    upper = matrix.at[np.triu_indices(count, 1)].set(jnp.moveaxis(distances, -1, 0))
    return upper + upper.swapaxes(0, 1)
