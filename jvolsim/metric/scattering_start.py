"""A start for training in which the multiscale network is a kind of scattering transform (Mallat 2012).

Each block takes one band of the field, and smooths it together with what the blocks before it found. Channels go in
fours. Three hold a component's band each, clipped at ±ε, so that faint structures count beside strong ones. The fourth
holds the band rectified: smoothed, that says where the detail of this size lies. The last block also takes the smoothed
field itself, and then the coarsest band from that.
"""

from typing import Any

import numpy as np

from jvolsim.metric import isotropy
from jvolsim.metric.networks import INPUT_CHANNELS, Architecture
from jvolsim.metric.weights import Weights

_FOUR = 4
_CLIPS = (0.015, 0.04)
"""ε, for the first and the second four of a layer. The second has the opposite sign."""
_LEVEL = 0.15  # A clipped channel runs from 0 to twice this.
_PLENTY = 0.012  # The last block tells amounts of detail apart up to this. A filled box has more everywhere.
_WEIGHT = 0.1  # Unrelated fields then start at a distance of about 1.


def scattering_start(architecture: Architecture) -> Weights:
    """It leaves σ at 1."""
    network = dict[str, dict[str, Any]]()
    for (block, name), (taps, *_, inputs, outputs) in architecture.kernels.items():
        filters = isotropy.filters(taps, halving=architecture.halves(name))
        mix, bias = np.zeros((len(filters), inputs, outputs)), np.zeros(outputs)
        if name == "conv0":
            fresh = np.arange(inputs - INPUT_CHANNELS, outputs)
            banded, smoothed = np.split(fresh, [2 * _FOUR])
            mix[0] = np.eye(inputs, outputs, -INPUT_CHANNELS)
            mix[1:, :INPUT_CHANNELS, banded], bias[banded] = _bands(len(banded))
            mix[0][:INPUT_CHANNELS, smoothed] = _signed(len(smoothed))
        else:
            mix[0] = np.eye(outputs)
        if name == "conv2" and len(smoothed):
            mix[0][:, smoothed] = 0
            # Each component is its positive part less its negative one.
            of_field, bias[smoothed] = _bands(len(smoothed))
            mix[1][np.ix_(smoothed, smoothed)] = (_signed(len(smoothed)) * _is_component(len(smoothed))).T @ of_field
        if name in ("conv1", "conv3"):
            clipped = (half_clipped := banded if name == "conv1" else smoothed)[_is_component(len(half_clipped))]
            mix[:, clipped, clipped], bias[clipped] = -isotropy.sharpest(len(filters))[:, None], 2 * _LEVEL
        if name == "conv0" and len(smoothed):
            rectified = np.flatnonzero(~_is_component(int(fresh[0])))
            mix[0][:, rectified] *= -2 * _LEVEL / _PLENTY
            bias[rectified] = 2 * _LEVEL
        kernel = np.tensordot(filters, mix, (0, 0))
        network.setdefault(block, {})[name] = {"kernel": np.float32(kernel), "bias": np.float32(bias)}
    channels = [np.full(width, _WEIGHT * (width**0.5 - 1) ** 2, np.float32) for width in architecture.layers.values()]
    return Weights.of(architecture, network).replace(channels=channels)


def _is_component(count: int) -> np.ndarray:
    return np.arange(count) % _FOUR < INPUT_CHANNELS


def _signed(count: int) -> np.ndarray:
    """(component, channel): each component and minus their mean, then the same with the other sign, and so on."""
    four = np.hstack([np.eye(INPUT_CHANNELS), np.full((INPUT_CHANNELS, 1), -1 / INPUT_CHANNELS)])
    return np.tile(np.hstack([four, -four]), count)[:, :count]


def _bands(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The gains and biases that clip the components' bands from below. The next layer clips them from above."""
    clips = np.resize(np.repeat(_CLIPS, _FOUR), count)
    gains = np.where(_is_component(count), _LEVEL / clips / isotropy.BAND_GAIN, 1)
    return _signed(count) * gains, _LEVEL * _is_component(count)
