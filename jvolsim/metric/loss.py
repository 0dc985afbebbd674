"""The correlation loss (Kohl et al., Eq. 5 and 6), which trains a metric on one sequence of frames."""

import dataclasses
import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.metric import pairs, similarity
from jvolsim.metric.weights import Weights, root

Distances = Float[Array, " pairs"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorrelationLoss:
    """The mean over slices of pairs of MSE(d, g) + λ(1 - r). The defaults are the paper's."""

    slice_size: int | None = None
    """v, the pairs in each correlation. By default all of them."""
    running_mean: bool = True
    """RM: centre a slice on the means of the slices so far, not on those of all pairs."""
    aggregate: bool = True
    """AG: replace a slice's r by the mean of the r's so far."""
    correlation_weight: float = 0.7
    """λ."""
    entropy_target: bool = True
    """Take g from the entropy model. Without it, g is the gap between the frames."""
    dropout: bool = True
    """Drop half of the squared feature differences."""
    low_memory: bool | None = None
    """Hold one pair's features at a time, which is about ten times slower. By default, when the pairs are sliced."""

    def __post_init__(self) -> None:
        if self.slice_size is not None and self.slice_size < 1:
            raise ValueError(f"A slice needs one pair or more, got {self.slice_size}.")

    def correlations(self, predicted: Distances, target: Distances) -> Float[Array, " slices"]:
        """r after each slice, taking the pairs in order. The last slice may be short."""
        size = min(self.slice_size or len(target), len(target))
        slices = math.ceil(len(target) / size)

        def sliced(values: Array) -> Array:
            return jnp.pad(values, (0, slices * size - len(values))).reshape(slices, size)

        present = sliced(jnp.ones(len(target), jnp.float32))

        def centred(values: Array) -> Array:
            running = lax.cumsum(sliced(values).sum(axis=1)) / lax.cumsum(present.sum(axis=1))
            mean = running if self.running_mean else running[-1:]
            return present * (sliced(values) - lax.stop_gradient(mean)[:, None])

        d, g = centred(predicted), centred(jnp.asarray(target))
        spread = root(jnp.sum(d**2, axis=1) * jnp.sum(g**2, axis=1))
        r = jnp.sum(d * g, axis=1) / lax.select(spread == 0, jnp.ones_like(spread), spread)
        if not self.aggregate:
            return r
        return (r + lax.stop_gradient(lax.cumsum(r) - r)) / (1 + lax.iota(r.dtype, slices))

    def of_distances(self, predicted: Distances, target: Distances) -> Float[Array, ""]:
        error = jnp.mean((predicted - target) ** 2)
        return error + self.correlation_weight * (1 - jnp.mean(self.correlations(predicted, target)))

    def __call__(self, key: PRNGKeyArray, weights: Weights, frames: pairs.Frames) -> Float[Array, ""]:
        """The loss of one sequence, already scaled to [-1, 1]. `key` shuffles the pairs and draws the dropout."""
        shuffle_key, dropout_key = jax.random.split(key)
        gaps = similarity.pair_gaps(len(frames))
        target = lax.stop_gradient(similarity.target_distances(frames)) if self.entropy_target else jnp.asarray(gaps)
        is_sliced = self.slice_size is not None and self.slice_size < len(gaps)
        measure = pairs.one_by_one if (is_sliced if self.low_memory is None else self.low_memory) else pairs.all_at_once
        predicted = root(measure(weights, frames, dropout=dropout_key if self.dropout else None))
        order = jax.random.permutation(shuffle_key, len(gaps))
        return self.of_distances(predicted[order], target[order])
