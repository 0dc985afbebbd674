"""How the metric is trained: our recipe, and the paper's."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

from jvolsim.metric import Architecture, CorrelationLoss

_LOSS = CorrelationLoss(error_weight=0.05, entropy_target=False, dropout=False, frames=5, detail=1.2)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How the metric is trained."""

    network: Architecture = dataclasses.field(default_factory=Architecture)
    loss: CorrelationLoss = _LOSS
    start: Literal["scattering", "smooth", "pytorch"] = "scattering"
    """The first kernels: band filters, Gaussian filters, or the paper's random ones. The plain CNN has no bands."""
    gains: bool = True
    """Train each kernel's gains in a few isotropic bands, not its taps, and the channels' weights as logarithms."""
    rate: float = 4e-3
    """Adam's step for the convolutions."""
    scale_rate: bool = True
    """Divide a layer's rate by how many times more inputs it has than the first. Else wide layers can fall silent."""
    channel_rate: float = 0.05
    """Adam's step for the weights of the channels. Without --gains, 5e-4 suits."""
    schedule: Literal["cosine", "constant"] = "cosine"
    """How the rates change over the run."""
    batch: int = 1
    """Sequences in a step."""
    crop: int | None = None
    """Train on random cubes of this many cells a side, not on whole fields."""
    drift: float = 0.1
    """The share of sequences whose frames are also moved and given a fine texture, which trains the coarse scales."""
    wander: float = 0.2
    """The share of sequences that are replaced by a few shrunken frames crossing an empty box."""
    zoom: float = 0
    """Where data sets differ in size, the share of the smaller sequences that are enlarged to the largest size."""
    negate: bool = True
    """Change the sign of half of the sequences."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (0 <= self.rate < math.inf and 0 <= self.channel_rate < math.inf):
            raise ValueError(f"Rates must be 0 or more, got {self.rate} and {self.channel_rate}.")
        for name in ("drift", "wander", "zoom"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} is a share, from 0 to 1, got {getattr(self, name)}.")
        if self.batch < 1 or (self.crop is not None and self.crop < 8) or not 0 <= self.seed < 2**31:
            raise ValueError(
                f"Expected batch ≥ 1, crop ≥ 8 and seed ≥ 0, got {self.batch}, {self.crop} and {self.seed}."
            )


PAPER = Settings(
    loss=CorrelationLoss(),
    start="pytorch",
    gains=False,
    rate=1e-4,
    scale_rate=False,
    channel_rate=1e-4,
    schedule="constant",
    drift=0,
    wander=0,
    negate=False,
)
RECIPES = {"default": Settings(), "paper": PAPER}


def stored(entries: Mapping[str, Any]) -> Settings:
    """Those of a run. What it does not state was not there when it began, and is off, as in the paper."""
    known = {field.name: entries[field.name] for field in dataclasses.fields(Settings) if field.name in entries}
    parts: dict[str, Any] = {"network": Architecture(**entries["network"]), "loss": CorrelationLoss(**entries["loss"])}
    return dataclasses.replace(PAPER, **known | parts)
