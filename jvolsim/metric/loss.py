"""The correlation loss (Kohl et al., Eq. 5 and 6), which trains a metric on one sequence of frames."""

import dataclasses
import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim import nn
from jvolsim.metric import pairs, resampling, similarity
from jvolsim.metric.weights import Weights

Distances = Float[Array, " pairs"]

_BLUR = 1.5
_DETAIL_WEIGHT = 0.1
_DETAIL_SPAN = 1.6


@dataclasses.dataclass(frozen=True, kw_only=True)
class CorrelationLoss:
    """The mean over slices of pairs of λ₁·MSE(d, g) + λ₂(1 - r). The defaults are the paper's."""

    slice_size: int | None = None
    """v, the pairs in each correlation. By default all of them."""
    running_mean: bool = True
    """RM: centre a slice on the means of the slices so far, not on those of all pairs."""
    aggregate: bool = True
    """AG: replace a slice's r by the mean of the r's so far."""
    error_weight: float = 1.0
    """λ₁."""
    correlation_weight: float = 0.7
    """λ₂."""
    entropy_target: bool = True
    """Take g from the entropy model. Without it, g is the gap between the frames."""
    dropout: bool = True
    """Drop half of the squared feature differences."""
    low_memory: bool | None = None
    """Hold one pair's features at a time, which is about ten times slower. By default, when the pairs are sliced."""
    frames: int | None = None
    """Take this many frames of each sequence, at random, and not all."""
    detail: float = 0
    """If not 0, ask that a blurred frame, over the furthest frame, be 1 to 1.6 times this much further than in L2."""

    def __post_init__(self) -> None:
        if self.slice_size is not None and self.slice_size < 1:
            raise ValueError(f"A slice needs one pair or more, got {self.slice_size}.")
        if self.frames is not None and self.frames < 3:
            raise ValueError(f"A correlation needs three frames or more, got {self.frames}.")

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
        spread = nn.root(jnp.sum(d**2, axis=1) * jnp.sum(g**2, axis=1))
        r = jnp.sum(d * g, axis=1) / lax.select(spread == 0, jnp.ones_like(spread), spread)
        if not self.aggregate:
            return r
        return (r + lax.stop_gradient(lax.cumsum(r) - r)) / (1 + lax.iota(r.dtype, slices))

    def of_distances(self, predicted: Distances, target: Distances) -> Float[Array, ""]:
        error = jnp.mean((predicted - target) ** 2)
        return self.error_weight * error + self.correlation_weight * (
            1 - jnp.mean(self.correlations(predicted, target))
        )

    def passes(self, frames: int) -> int:
        """How many fields go through the network for a sequence of so many frames."""
        return min(self.frames or frames, frames) + bool(self.detail)

    def __call__(
        self, key: PRNGKeyArray, weights: Weights, frames: pairs.Frames, *, across: str | None = None
    ) -> Float[Array, ""]:
        """The loss of one sequence, already scaled to [-1, 1]. `key` shuffles the pairs and draws the dropout.

        Inside `shard_map`, the devices of the mesh axis `across` share the frames, and each gets the whole loss.
        """
        shuffle_key, dropout_key = jax.random.split(key)
        count = min(self.frames or len(frames), len(frames))
        chosen = jnp.sort(jax.random.choice(jax.random.fold_in(key, 0), len(frames), (count,), replace=False))
        first, second = np.triu_indices(count, 1)
        target = (chosen[second] - chosen[first]).astype(jnp.float32) / (len(frames) - 1)
        if self.entropy_target:
            target = similarity.entropy_curve(target, lax.stop_gradient(similarity.fit_exponent(frames)))

        shown = frames if count == len(frames) else frames[chosen]
        shown = jnp.concatenate([shown, _blurred(shown[:1])]) if self.detail else shown
        is_sliced = self.slice_size is not None and self.slice_size < len(target)
        measure = pairs.one_by_one if (is_sliced if self.low_memory is None else self.low_memory) else pairs.all_at_once
        squared = measure(weights, shown, dropout=dropout_key if self.dropout else None, across=across)
        predicted = nn.root(squared[np.triu_indices(len(shown), 1)[1] < count])
        order = jax.random.permutation(shuffle_key, len(target))
        loss = self.of_distances(predicted[order], target[order])
        return loss + self._detail_penalty(squared[count - 2 : count], shown) if self.detail else loss

    def _detail_penalty(self, squared: Float[Array, " 2"], shown: pairs.Frames) -> Float[Array, ""]:
        """From d² between the first frame and the last two: the furthest, and its own blurred copy."""
        plain = jnp.stack([jnp.mean((frame - shown[0]) ** 2) for frame in shown[-2:]])
        furthest, blurred = 0.5 * jnp.log((squared + 1e-12) / (plain + 1e-12))
        excess = blurred - furthest - math.log(self.detail)
        miss = excess - jnp.clip(excess, 0, math.log(_DETAIL_SPAN))
        return jnp.where(plain.min() > 1e-9, _DETAIL_WEIGHT * miss**2, 0)


def _blurred(frames: pairs.Frames) -> pairs.Frames:
    for axis in (1, 2, 3):
        frames = resampling.along(jnp, resampling.bells(frames.shape[axis], _BLUR), frames, axis)
    return frames
