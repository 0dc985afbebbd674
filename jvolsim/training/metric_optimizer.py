"""How the metric's weights take their steps."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jvolsim.metric import Architecture, isotropy
from jvolsim.training.metric_settings import Settings

_LONGEST_GRADIENT = 1.0
_BIAS_RATE = 0.2  # A bias is a threshold on signals that are often far below 1.


def optimizer(settings: Settings) -> optax.GradientTransformation:
    """Adam, with σ fixed and the channels' weights kept from going below 0."""
    network = optax.chain(optax.adam(settings.rate), *[optax.stateless(_by_fan_in)] * settings.scale_rate)
    channels = optax.adam(settings.channel_rate)
    if settings.gains:
        network = _on_mixes(optax.chain(optax.clip_by_global_norm(_LONGEST_GRADIENT), network), settings.network)
        channels = optax.chain(optax.stateless(_times_weights), channels, optax.stateless(_times_weights))
    parts = {
        "network": network,
        "channels": optax.chain(channels, optax.keep_params_nonnegative()),
        "variances": optax.set_to_zero(),
    }
    return optax.partition(parts, lambda weights: weights.replace(**{name: name for name in parts}))


def _times_weights(updates: Any, weights: Any) -> Any:
    """The chain rule between a weight and its logarithm, which is the same for gradients and for steps."""
    return jax.tree.map(jnp.multiply, updates, weights)


def _by_fan_in(updates: Any, _: Any) -> Any:
    """Adam moves all weights about equally far, so the shift in a layer's output grows with its number of inputs."""
    network = updates.network
    first = network["block0"]["conv0"]["kernel"][..., 0].size
    scaled = jax.tree.map(lambda leaf: leaf * min(1, first / leaf[..., 0].size), network)
    return updates.replace(network=scaled)


def _on_mixes(inner: optax.GradientTransformation, architecture: Architecture) -> optax.GradientTransformation:
    """Runs an optimiser of the network's kernels on their mixes, (filter, in, out)."""

    def converted(convert: Callable[[np.ndarray, Any], Any], weights: Any) -> Any:
        network = {block: dict(layers) for block, layers in weights.network.items()}
        for (block, name), taps in architecture.taps.items():
            basis = isotropy.filters(taps, halving=architecture.halves(name))
            network[block][name] = {**network[block][name], "kernel": convert(basis, network[block][name]["kernel"])}
        return weights.replace(network=network)

    to_mixes = functools.partial(converted, lambda basis, kernel: jnp.tensordot(basis, kernel, 3, precision="highest"))
    to_kernels = functools.partial(converted, lambda basis, mix: jnp.tensordot(basis, mix, (0, 0), precision="highest"))

    def update(gradient: Any, state: optax.OptState, params: Any = None) -> tuple[Any, optax.OptState]:
        steps, state = inner.update(to_mixes(gradient), state)
        slowed = jax.tree.map(lambda step: step * (_BIAS_RATE if step.ndim == 1 else 1), steps)
        return to_kernels(slowed), state

    return optax.GradientTransformation(lambda weights: inner.init(to_mixes(weights)), update)
