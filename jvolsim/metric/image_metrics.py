"""Two learned distances between images, as baselines: LSiM (Kohl et al. 2020) and LPIPS on AlexNet (Zhang et al. 2018).

A volume's distance is the mean over all its slices along all three axes. No weights are shipped.
"""

import functools
import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvolsim import folders, nn
from jvolsim.metric import scoring, torch_file
from jvolsim.metric.weights import flat_axis, stretch

Images = Float[Array, "image h w 3"]

_LPIPS_SHIFT = np.array([[[[-0.030, -0.088, -0.188]]]], np.float32)
_LPIPS_SCALE = np.array([[[[0.458, 0.448, 0.450]]]], np.float32)
_ALEXNET_LAYERS = (0, 3, 6, 8, 10)
_SMALLEST_SIDE = 8


class ImageMetric(flax.struct.PyTreeNode):
    layers: Sequence[tuple[Float[Array, "_ _ _ _c"], Float[Array, " _c"], Float[Array, " _c"]]]
    """The kernel, bias and channel weights of each."""
    variances: Sequence[Float[Array, "_h _w"]] | None
    """LSiM's σ² for each position. LPIPS has none, and scales the features at each position to length 1."""

    def pairwise(self, frames: Float[np.ndarray, "frame x y z channel"]) -> scoring.Pairwise:
        """Of frames with one or three channels, on their joint range. Planes are scored as the images that they are."""
        flat = flat_axis(frames.shape[1:])
        if min(size for size in frames.shape[1:4] if size > 1) < _SMALLEST_SIDE:
            raise ValueError(f"LSiM and LPIPS need {_SMALLEST_SIDE} cells a side, got {frames.shape[1:4]}.")
        scaled = np.broadcast_to(scoring.normalise(frames), (*frames.shape[:-1], 3))
        axes = range(3) if flat is None else [flat]
        return np.mean([self._of_slices(np.moveaxis(scaled, 1 + axis, 1)) for axis in axes], axis=0)

    @jax.jit
    def _of_slices(self, slices: Float[Array, "frame image h w 3"]) -> Float[Array, "frame frame"]:
        features = jax.lax.map(self._features, slices)
        squared = jax.lax.map(lambda own: jnp.sum((features - own[None]) ** 2, axis=-1), features)
        return jnp.mean(squared if self.variances is None else nn.root(squared), axis=-1)

    def _features(self, images: Images) -> Float[Array, "image feature"]:
        """Weighted such that the sum of their squared differences is LPIPS, or the square of LSiM."""
        x = (images - _LPIPS_SHIFT) / _LPIPS_SCALE if self.variances is None else 127.5 * (images + 1)
        features = []
        for i, (kernel, bias, channels) in enumerate(self.layers):
            if i in (1, 2):
                x = nn.max_pool(x, size=3 if self.variances is None else 4, stride=2)
            x = nn.convolve(x, kernel, stride=1 if i else 4, padding=min(2, len(kernel) // 2), precision="highest")
            x = jax.nn.relu(x + bias[None, None, None])
            if self.variances is None:
                spread = jnp.linalg.norm(x, axis=-1, keepdims=True) + 1e-10
            else:
                variance = stretch(self.variances[i][..., None], (*x.shape[1:3], 1))
                spread = (jnp.sqrt(variance[None]) + 1e-10) * (math.sqrt(len(bias)) - 1)
            weights = jnp.sqrt(jnp.maximum(channels, 0) / math.prod(x.shape[1:3]))
            features.append((weights[None, None, None] * x / spread).reshape(len(x), -1))
        return jnp.concatenate(features, axis=1)


def load_lsim(path: str | os.PathLike[str]) -> ImageMetric:
    """From its authors' LSiM.pth."""
    with folders.explained(path, "LSiM's weights"):
        content = torch_file.read(Path(path).expanduser())
        state, counts = content["stateDict"], content["normCount"]
        layers = [_layer(state, f"basenet.slice{i + 1}.{int(i in (1, 2))}", f"lin{i}.1") for i in range(5)]
        return ImageMetric(
            layers, [m.numpy() / np.float32(n - 1) for m, n in zip(content["normM2"], counts, strict=True)]
        )


def load_lpips(*paths: str | os.PathLike[str]) -> ImageMetric:
    """From a saved `lpips.LPIPS(net="alex").state_dict()`, or torchvision's AlexNet and that package's alex.pth."""
    with folders.explained(
        " with ".join(map(str, paths)), "LPIPS's weights, which are AlexNet's and five linear layers"
    ):
        state = functools.reduce(
            lambda known, path: known | torch_file.read(Path(path).expanduser()), paths, dict[str, Any]()
        )
        prefixes = [
            f"features.{number}" if "features.0.weight" in state else f"net.slice{i + 1}.{number}"
            for i, number in enumerate(_ALEXNET_LAYERS)
        ]
        return ImageMetric([_layer(state, prefix, f"lin{i}.model.1") for i, prefix in enumerate(prefixes)], None)


def _layer(state: dict[str, torch_file.Tensor], convolution: str, head: str) -> tuple[Any, Any, Any]:
    kernel, bias, channels = (
        state[key].numpy() for key in (f"{convolution}.weight", f"{convolution}.bias", f"{head}.weight")
    )
    return kernel.transpose(2, 3, 1, 0), bias.reshape(len(kernel)), channels.reshape(len(kernel))
