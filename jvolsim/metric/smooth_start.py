"""A start for training in which every layer smooths its input and passes it on whole.

From PyTorch's start the signal fades from layer to layer, and a few large steps can silence a narrow layer for good,
which cuts off all that follows it. Here the channels come in pairs f and -f, so one of each pair is always active and
the next layer can recover f (the "looks linear" start of Balduzzi et al.).
"""

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jvolsim.metric.networks import INPUT_CHANNELS
from jvolsim.metric.weights import Weights

_RANDOM_SHARE = 0.5  # Of the random kernel that stays, so that channels can come to differ.
# Distances then start near their targets. Were they too large, the loss would fall fastest by silencing layers.
_CHANNEL_WEIGHT = 0.01


def smooth_start(key: PRNGKeyArray, weights: Weights) -> Weights:
    """`weights`, which are random, with a Gaussian filter and an orthogonal mix of channels added to each kernel."""
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    network = {block: dict(layers) for block, layers in weights.network.items()}
    for block, name in weights.architecture.layers:
        layer = network[block][name]
        taps, *_, inputs, outputs = layer["kernel"].shape
        raw = INPUT_CHANNELS if name == "conv0" and (block == "block0" or weights.architecture.kind != "plain") else 0
        signals_in, signals_out = raw + (inputs - raw + 1) // 2, (outputs + 1) // 2
        orthogonal = np.linalg.qr(rng.standard_normal((max(signals_in, signals_out),) * 2))[0]
        mix = orthogonal[:signals_in, :signals_out]
        mix = np.concatenate([mix[:raw], mix[raw:], -mix[raw:]])[:inputs]
        mix = np.concatenate([mix, -mix], axis=1)[:, :outputs]
        bell = np.exp(-0.5 * ((np.arange(taps) - (taps - 1) / 2) / (taps / 5)) ** 2)
        kernel = np.einsum("x,y,z,io->xyzio", *(bell / bell.sum(),) * 3, mix).astype(np.float32)
        network[block][name] = {"kernel": kernel + _RANDOM_SHARE * layer["kernel"], "bias": 0 * layer["bias"]}
    return weights.replace(network=network, channels=[np.full_like(w, _CHANNEL_WEIGHT) for w in weights.channels])
