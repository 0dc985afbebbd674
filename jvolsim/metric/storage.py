"""Weights on disk: our own .npz, and the authors' .pth."""

import dataclasses
import functools
import io
import json
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jvolsim import folders
from jvolsim.buckets import Named, Place, place
from jvolsim.metric import torch_file
from jvolsim.metric.interface import Metric
from jvolsim.metric.networks import Architecture
from jvolsim.metric.weights import Weights

FORMAT_VERSION = 1
FILE_NAME = "weights.npz"
"""What a run folder calls its best weights."""

_SHIPPED = Path(__file__).with_name(FILE_NAME)


def load_metric(source: Named | None = None) -> Metric:
    """The shipped metric, or the one in a run folder, a weights.npz or a .pth of the VolSiM authors."""
    return _shipped() if source is None else _load(place(source))


def holds_weights(path: Place) -> bool:
    """Whether a file is meant as weights, and not as a field."""
    return folders.npz_holds(path, "block0/conv0/kernel") or path.suffix in (".pth", ".pt")


def serialise(weights: Weights) -> bytes:
    """The contents of a weights.npz."""
    header = {"format": "jvolsim-metric", "version": FORMAT_VERSION, **dataclasses.asdict(weights.architecture)}
    arrays: dict[str, Any] = {"header": json.dumps(header)}
    for (block, name), channels, variance in zip(
        weights.architecture.layers, weights.channels, weights.variances, strict=True
    ):
        layer = {**weights.network[block][name], "channels": channels, "variance": variance}
        arrays |= {f"{block}/{name}/{part}": np.asarray(values) for part, values in layer.items()}
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


@functools.cache
def _shipped() -> Metric:
    return _load(_SHIPPED)


def _load(path: Place) -> Metric:
    file = path / FILE_NAME if path.is_dir() else path
    if not file.is_file():
        raise FileNotFoundError(f"There are no metric weights at {file}.")
    with folders.explained(file, "metric weights"):
        weights = _read_own(file) if file.suffix == ".npz" else _read_authors(file)
    # The first call may come from inside a jitted function, whose tracers must not end up in the cache.
    with jax.ensure_compile_time_eval():
        return Metric(jax.device_put(weights.examined()))


def _read_own(path: Place) -> Weights:
    with folders.opened(path) as file, np.load(file) as arrays:
        header = json.loads(str(arrays["header"]))
        if (version := header.pop("version")) != FORMAT_VERSION or header.pop("format") != "jvolsim-metric":
            raise ValueError(f"its format is version {version}, and this jvolsim reads version {FORMAT_VERSION}")
        architecture = Architecture(**header)
        parts = ("kernel", "bias", "channels", "variance")
        return _assemble(architecture, [[arrays[f"{b}/{c}/{part}"] for part in parts] for b, c in architecture.layers])


def _read_authors(path: Place) -> Weights:
    content = torch_file.read(path)
    state, base = content["stateDict"], content["hyperparams"]["mBase"]
    family, layers = base.split("_")[0], len(content["normM2"])
    if family not in ("multiScaleSkip", "multiScale", "alex"):
        raise ValueError(f"its network, {base}, is not one of the paper's")
    width = state["basenet.slice0.0.bias"].numpy().size
    multiscale = Architecture(scales=layers // 4, width=width, skip=family == "multiScaleSkip")

    def layer(i: int) -> list[np.ndarray]:
        prefix = f"basenet.slice{i}.{int(f'basenet.slice{i}.1.weight' in state)}"  # After a pool, it is the second.
        return [
            state[f"{prefix}.weight"].numpy().transpose(2, 3, 4, 1, 0),
            state[f"{prefix}.bias"].numpy(),
            state[f"avg{i}.1.weight"].numpy().ravel(),
            content["normM2"][i].numpy() / np.float32(int(content["normCount"][i]) - 1),
        ]

    return _assemble(Architecture(kind="plain") if family == "alex" else multiscale, [layer(i) for i in range(layers)])


def _assemble(architecture: Architecture, layers: list[list[Any]]) -> Weights:
    """From the kernel, bias, w and σ² of each layer."""
    network: dict[str, dict[str, Any]] = {}
    for ((block, name), shape), arrays in zip(architecture.kernels.items(), layers, strict=True):
        kernel, bias, channels, variance = arrays
        if (kernel.shape, bias.shape, channels.shape, variance.ndim) != (shape, shape[-1:], shape[-1:], 3):
            raise ValueError(f"{block}/{name} does not have the shapes of a layer whose kernel is {shape}")
        if not (all(np.isfinite(array).all() for array in arrays) and variance.min() >= 0):
            raise ValueError(f"{block}/{name} holds values that are not finite, or a variance below 0")
        network.setdefault(block, {})[name] = {"kernel": kernel, "bias": bias}
    return Weights(architecture, network, [layer[2] for layer in layers], [layer[3] for layer in layers])
