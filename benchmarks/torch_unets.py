"""U-Net_base and MW-Net in PyTorch, as one would write them from the paper. It imports neither JAX nor jvolsim."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional


class Twin(nn.Module):
    """On (batch, channel, *space), with sides that are multiples of 16. Its layers have the names of ours."""

    def __init__(
        self, name: str, width: int, inputs: int, outputs: int, *, rank: int = 2, periodic: bool = False
    ) -> None:
        super().__init__()
        self.waves, pooling = {"unet_base": (1, "max"), "mwnet": (3, "avg")}[name]
        self.pool = getattr(functional, f"{pooling}_pool{rank}d")
        c = [width * 2**level for level in range(5)]

        def conv(a: int, b: int) -> nn.Module:
            return getattr(nn, f"Conv{rank}d")(a, b, 3, padding=1, padding_mode="circular" if periodic else "zeros")

        def block(a: int, b: int) -> nn.Module:
            first = {"conv0": conv(a, b), "norm0": nn.GroupNorm(1, b), "gelu0": nn.GELU()}
            return _in_turn(first | {"conv1": conv(b, b), "norm1": nn.GroupNorm(1, b), "gelu1": nn.GELU()})

        self.parts = parts = nn.ModuleDict({"stem": block(inputs, width), "head": conv(width, outputs)})
        for wave in range(self.waves):
            for i in self._descent(wave):
                parts[f"wave{wave}_down{i}"] = block(c[i - 1] + c[i] * (wave > 0), c[i])
            for i in self._ascent(wave):
                parts[f"wave{wave}_rise{i}"] = getattr(nn, f"ConvTranspose{rank}d")(c[i + 1], c[i], 2, stride=2)
                parts[f"wave{wave}_up{i}"] = block(2 * c[i], c[i])

    def _descent(self, wave: int) -> list[int]:
        return [2, 3, 4] if wave else [1, 2, 3, 4]

    def _ascent(self, wave: int) -> list[int]:
        return [3, 2, 1, 0] if wave == self.waves - 1 else [3, 2, 1]

    def forward(self, x: Tensor) -> Tensor:
        m = {0: self.parts["stem"](x)}
        for wave in range(self.waves):
            for i in self._descent(wave):
                pooled = self.pool(m[i - 1], 2)
                m[i] = self.parts[f"wave{wave}_down{i}"](torch.cat([m[i], pooled], 1) if wave else pooled)
            for i in self._ascent(wave):
                m[i] = self.parts[f"wave{wave}_up{i}"](
                    torch.cat([m[i], self.parts[f"wave{wave}_rise{i}"](m[i + 1])], 1)
                )
        return self.parts["head"](m[0])

    def flax_shapes(self) -> dict[str, tuple[int, ...]]:
        """By names such as `wave0_up1/conv0/kernel`."""
        return {name: tuple(view.shape) for name, view in self._flax_views().items()}

    def load_flax(self, params: Mapping[str, Any]) -> None:
        for name, view in self._flax_views().items():
            view.copy_(torch.tensor(np.array(params[name])))

    def _flax_views(self) -> dict[str, Tensor]:
        views = {}
        for key, values in self.parts.state_dict().items():
            name = key.replace(".", "/").replace("weight", "kernel" if values.ndim > 1 else "scale")
            views[name] = (
                values.movedim((0, 1), (-2, -1) if "rise" in name else (-1, -2)) if values.ndim > 1 else values
            )
        return views

    @torch.no_grad()
    def rollout(self, state: Tensor, steps: int) -> Tensor:
        """With a history of one frame."""
        return torch.stack([state := self(state) for _ in range(steps)])


def scaled_l2(prediction: Tensor, truth: Tensor) -> Tensor:
    return ((prediction - truth).flatten(2).norm(dim=2) / truth.flatten(2).norm(dim=2)).mean()


def _in_turn(layers: Mapping[str, nn.Module]) -> nn.Module:
    sequence = nn.Sequential()
    for name, layer in layers.items():
        sequence.add_module(name, layer)
    return sequence
