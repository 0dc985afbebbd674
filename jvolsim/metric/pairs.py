"""The squared distances of all pairs of frames, in the order of `triu_indices`.

With a `dropout` key, half of the terms of d² are dropped and the others doubled, the same ones for all pairs. Inside
`shard_map`, the devices of the mesh axis `across` share the work.
"""

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim import nn
from jvolsim.metric.weights import Weights, rows

Frames = Float[Array, "frame x y z c"]

_CHUNK = 2**20  # Differences formed at a time, so that the values behind them stay in cache.


def all_at_once(
    weights: Weights, frames: Frames, *, dropout: PRNGKeyArray | None = None, across: str | None = None
) -> Float[Array, " pairs"]:
    """Each frame goes through the network once, and the features of all are held in memory."""
    features = nn.each(functools.partial(flat_features, weights), frames, across=across)
    return between(weights, [features], frames.shape[1:], dropout=dropout)


def between(
    weights: Weights, groups: list[list[Array]], shape: tuple[int, ...], *, dropout: PRNGKeyArray | None = None
) -> Float[Array, " pairs"]:
    """From the stacked `flat_features` of one or more groups of frames, each frame of the given shape."""
    layers = zip(*groups, strict=True)
    return functools.reduce(jnp.add, map(_weighted_gaps, layers, _flat_factors(weights, shape, dropout)))


def one_by_one(
    weights: Weights, frames: Frames, *, dropout: PRNGKeyArray | None = None, across: str | None = None
) -> Float[Array, " pairs"]:
    """The same values and gradients in the memory of one pair, whose features are computed when they are needed."""
    factors = _flat_factors(weights, frames.shape[1:], dropout)

    @functools.partial(jax.checkpoint, prevent_cse=False)
    def pair(indices: tuple[Array, Array]) -> Array:
        first, second = (flat_features(weights, frames[index]) for index in indices)
        terms = (jnp.sum(factor * (a - b) ** 2) for a, b, factor in zip(first, second, factors, strict=True))
        return functools.reduce(jnp.add, terms)

    return nn.each(pair, jnp.triu_indices(len(frames), 1), across=across, most=1)


def flat_features(weights: Weights, frame: Array) -> list[Array]:
    return [layer.ravel() for layer in weights.features(frame)]


def _flat_factors(weights: Weights, shape: tuple[int, ...], dropout: PRNGKeyArray | None) -> list[Array]:
    layers = jax.eval_shape(weights.features, jax.ShapeDtypeStruct(shape, jnp.float32))
    factors = [
        jnp.broadcast_to(factor, jax.eval_shape(rows, layer).shape).ravel()
        for layer, factor in zip(layers, weights.factors([layer.shape for layer in layers]), strict=True)
    ]
    if dropout is None:
        return factors
    return [2 * factor * _coins(jax.random.fold_in(dropout, i), len(factor)) for i, factor in enumerate(factors)]


def _coins(key: PRNGKeyArray, count: int) -> Float[Array, " count"]:
    """0 or 1 at even odds, from one random bit each."""
    words = jax.random.bits(key, (1, math.ceil(count / 32)), jnp.uint32)
    return ((words >> jnp.arange(32, dtype=jnp.uint32)[:, None]) & 1).ravel()[:count].astype(jnp.float32)


@jax.custom_jvp
def _weighted_gaps(groups: Sequence[Float[Array, "_frame n"]], factor: Float[Array, " n"]) -> Float[Array, " pairs"]:
    """Σ_n factor·(frame i - frame j)². A Gram matrix is no faster, and loses near-equal frames to rounding."""
    (first, second), length = np.triu_indices(sum(map(len, groups)), 1), len(factor)
    size = min(length, max(nn.at_once(len(first), cached=_CHUNK), 64))

    def add_chunk(total: Array, start: Array) -> tuple[Array, None]:
        # The last chunk is moved back to fit, and skips what the one before has covered.
        moved = jnp.minimum(start, length - size)
        *parts, weight = (lax.dynamic_slice_in_dim(array, moved, size, axis=-1) for array in (*groups, factor))
        values, weight = jnp.concatenate(parts), jnp.where(moved + jnp.arange(size) < start, 0, weight)
        return total + jnp.dot((values[first] - values[second]) ** 2, weight, precision="highest"), None

    return lax.scan(add_chunk, jnp.zeros_like(groups[0], shape=len(first)), jnp.arange(0, length, size))[0]


@_weighted_gaps.defjvp
def _weighted_gaps_jvp(primals: tuple[Any, Array], tangents: tuple[Any, Array]) -> tuple[Array, Array]:
    """Here the Gram matrix pays: its transpose is one matrix product, and a slope is less hurt by rounding."""
    (stack, factor), (stack_dot, factor_dot) = ((jnp.concatenate(groups), rest) for groups, rest in (primals, tangents))
    first, second = np.triu_indices(len(stack), 1)
    centred = stack - stack[:1]
    # Stacked, not broadcast: the transpose is then a sum of rows, which is ten times faster than XLA's reduction.
    moved = 2 * factor[None] * stack_dot + jnp.stack([factor_dot] * len(stack)) * centred
    gram = jnp.dot(centred, moved.T, precision="highest")
    return _weighted_gaps(*primals), gram[first, first] + gram[second, second] - (gram + gram.T)[first, second]
