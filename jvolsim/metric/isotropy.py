"""Kernels that look the same from every direction, so that turning or mirroring both fields changes no distance.

Each is a mix of a few fixed filters: a Gaussian that passes the mean, and differences of Gaussians that pass one band
each. Training only the mix also makes steps meaningful: each changes a gain, not one of 125 taps.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Float

from jvolsim.metric.networks import Architecture

_WIDTHS = {3: (1.2, 0.3), 4: (1.3, 0.4), 5: (2.0, 0.8, 0.3), 12: (4.0, 2.0, 1.0)}
"""The Gaussians' standard deviations, by the number of taps."""

BAND_GAIN = 6  # Makes a band of a typical field about as large as the field.
_BIAS_RATE = 0.2  # A bias is a threshold on signals that are often far below 1.


@functools.cache
def filters(taps: int, *, halving: bool) -> Float[np.ndarray, "filter taps taps taps"]:
    """The low-pass filter, then the bands from coarse to fine.

    A layer that halves the grid leaves out its first tap. It is then centred between two cells, as a mirror needs.
    """
    used = taps - halving
    bells = [np.exp(-0.5 * ((np.arange(used) - (used - 1) / 2) / width) ** 2) for width in _WIDTHS[used]]
    lines = [np.pad(bell / bell.sum(), (taps - used, 0)) for bell in bells]
    blurs = np.array([np.einsum("x,y,z->xyz", line, line, line) for line in lines])
    return np.concatenate([blurs[:1], BAND_GAIN * np.diff(blurs, axis=0)]).astype(np.float32)


def sharpest(count: int) -> Float[np.ndarray, " filter"]:
    """The mix of `count` filters that blurs the least."""
    return np.array([1, *[1 / BAND_GAIN] * (count - 1)])


def on_mixes(inner: optax.GradientTransformation, architecture: Architecture) -> optax.GradientTransformation:
    """Runs an optimiser of the network's kernels on their mixes, (filter, in, out)."""

    def converted(convert: Callable[[np.ndarray, Any], Any], weights: Any) -> Any:
        network = {block: dict(layers) for block, layers in weights.network.items()}
        for (block, name), taps in architecture.taps.items():
            basis = filters(taps, halving=architecture.halves(name))
            network[block][name] = {**network[block][name], "kernel": convert(basis, network[block][name]["kernel"])}
        return weights.replace(network=network)

    to_mixes = functools.partial(converted, lambda basis, kernel: jnp.tensordot(basis, kernel, 3, precision="highest"))
    to_kernels = functools.partial(converted, lambda basis, mix: jnp.tensordot(basis, mix, (0, 0), precision="highest"))

    def update(gradient: Any, state: optax.OptState, params: Any = None) -> tuple[Any, optax.OptState]:
        steps, state = inner.update(to_mixes(gradient), state)
        slowed = jax.tree.map(lambda step: step * (_BIAS_RATE if step.ndim == 1 else 1), steps)
        return to_kernels(slowed), state

    return optax.GradientTransformation(lambda weights: inner.init(to_mixes(weights)), update)
