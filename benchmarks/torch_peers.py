"""The multiscale metric in PyTorch, twice: by the procedure of the authors' release, and as fast as we can make it.

As a script it scores two .npy files, and is the peer of a whole `jvolsim compare`. It imports neither JAX nor jvolsim.
"""

import sys
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Network(nn.Module):
    """From the arrays of a weights.npz. Fields are (batch, channel, x, y, z), already scaled."""

    def __init__(self, arrays: Mapping[str, np.ndarray]) -> None:
        super().__init__()
        self.layers, self.channels, self.variances = nn.ModuleList(), nn.ParameterList(), []
        for i, name in enumerate(sorted(key.removesuffix("/kernel") for key in arrays if key.endswith("/kernel"))):
            kernel = torch.tensor(arrays[f"{name}/kernel"]).permute(4, 3, 0, 1, 2).contiguous()
            outputs, inputs, taps, *_ = kernel.shape
            layer = nn.Conv3d(inputs, outputs, taps, stride=2 if i % 4 == 1 else 1, padding=taps // 2)
            layer.load_state_dict({"weight": kernel, "bias": torch.tensor(arrays[f"{name}/bias"])})
            self.layers.append(layer)
            self.channels.append(torch.tensor(arrays[f"{name}/channels"]))
            self.variances.append(torch.tensor(arrays[f"{name}/variance"]))

    def forward(self, fields: Tensor) -> list[Tensor]:
        features = [x := fields]
        for i, layer in enumerate(self.layers):
            if i and i % 4 == 0:
                x = torch.cat([functional.avg_pool3d(fields, 2 ** (i // 4)), x], dim=1)
            features.append(x := functional.relu(layer(x), inplace=True))
        return features[1:]

    def deviation(self, layer: int, features: Tensor) -> Tensor:
        variance = self.variances[layer][None, None]
        if variance.numel() > 1 and variance.shape[2:] != features.shape[2:]:
            variance = functional.interpolate(variance, features.shape[2:], mode="trilinear", align_corners=True)
        return (variance.sqrt() + 1e-10) * (features.shape[1] ** 0.5 - 1)


def as_released(network: Network, first: Tensor, second: Tensor) -> Tensor:
    """Both sides of every pair go through the network, all pairs as one batch."""
    squared = torch.zeros(len(first), device=first.device)
    for i, (a, b) in enumerate(zip(network(first), network(second), strict=True)):
        deviation = network.deviation(i, a)
        gaps = functional.dropout((a / deviation - b / deviation) ** 2, 0.5, network.training)
        squared = squared + functional.conv3d(gaps, network.channels[i].view(1, -1, 1, 1, 1)).mean((1, 2, 3, 4))
    return squared.sqrt()


def all_pairs_as_released(network: Network, frames: Tensor) -> Tensor:
    first, second = torch.triu_indices(len(frames), len(frames), 1)
    return as_released(network, frames[first], frames[second])


@torch.no_grad()
def all_pairs_tuned(network: Network, frames: Tensor, *, together: bool) -> Tensor:
    """Each frame once, channels last, and one Gram matrix a layer. Frames go through `together` or one at a time."""
    frames = frames.contiguous(memory_format=torch.channels_last_3d)
    layers = network(frames) if together else map(torch.cat, zip(*map(network, frames.split(1)), strict=True))
    gram = torch.zeros(len(frames), len(frames), device=frames.device)
    for i, features in enumerate(layers):
        weight = (network.channels[i].view(1, -1, 1, 1, 1) / features[0, 0].numel()).sqrt() / network.deviation(
            i, features
        )
        rows = features.sub_(features[len(frames) // 2].clone()).mul_(weight).movedim(1, -1).flatten(1)
        gram += rows @ rows.T
    first, second = torch.triu_indices(len(frames), len(frames), 1)
    return (gram[first, first] + gram[second, second] - 2 * gram[first, second]).sqrt()


def as_batch(fields: np.ndarray, low: float, high: float) -> Tensor:
    """From (batch, x, y, z, 1 or 3), with (low, high) as (-1, 1)."""
    scaled = torch.from_numpy(2 * (fields - low) / (high - low) - 1)
    return scaled.movedim(-1, 1).expand(-1, 3, -1, -1, -1).contiguous()


if __name__ == "__main__":
    weights, reference, candidate = map(np.load, sys.argv[1:])
    with torch.no_grad():
        pair = as_batch(np.stack([reference, candidate]), reference.min(), reference.max())
        print(float(as_released(Network(weights).eval(), pair[:1], pair[1:])))
