"""How a surrogate is trained: our recipe, and the paper's."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal

from jvolsim.surrogate import Architecture

Loss = Literal["l2", "mse", "volsim", "l2+volsim"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    """How the surrogate is trained."""

    network: Architecture = Architecture(model="unet_mod", lean=True, levels=4)  # noqa: RUF009 (frozen)
    history: int = 1
    """Past frames that a step reads."""
    periodic: tuple[str, ...] | None = None
    """The axes that wrap around: all if none follows, or some of x, y, z in stored order, or none. By default as the
    data says, or else none."""
    increment: bool = True
    """Predict what the last frame does not explain, scaled to unit size, in place of the next state."""
    loss: Loss = "l2"
    """Of standardised fields: the scaled L2 error, the mean squared error, our distance, or L2 and that together."""
    volsim_weight: float = 1
    """Multiplies the distance in l2+volsim."""
    unroll: int = 1
    """Steps that each example is rolled out for. More than 1 suits a short run from --init."""
    optimizer: Literal["soap", "adam"] = "soap"
    rate: float = 1e-2
    """The optimiser's step. In the paper's schedule it is 0.01·α."""
    schedule: Literal["linear", "paper"] = "linear"
    """A short warm-up and a straight line to 0, or the paper's two waves and decay."""
    batch: int = 4
    epochs: float | None = None
    """Train on each window so many times, unless --steps is given."""
    bfloat16: bool = False
    """Run the network in bfloat16 as it trains, for a GPU. Its weights, norms and losses stay float32."""
    seed: int = 0

    def __post_init__(self) -> None:
        for name in ("history", "unroll", "batch", "rate", "epochs", "volsim_weight"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0, got {value}.")
        if not 0 <= self.seed < 2**31:
            raise ValueError(f"seed must be from 0 to 2³¹ - 1, got {self.seed}.")

    def wrapped_axes(self, rank: int, stated: tuple[bool, ...] | None) -> tuple[bool, ...]:
        """`stated` is what the data says."""
        if self.periodic is None:
            return stated if stated and len(stated) == rank else (False,) * rank
        words = " ".join(self.periodic).lower().replace(",", " ").split()
        if words in ([], ["all"], ["none"]):
            return (words != ["none"],) * rank
        named = set("".join(words).translate(str.maketrans("012", "xyz")))
        if not named <= set(axes := "xyz"[:rank]):
            raise ValueError(f"--periodic takes some of {', '.join(axes)}, or none. Got {' '.join(words)}.")
        return tuple(axis in named for axis in axes)


PAPER = Settings(network=Architecture(), increment=False, optimizer="adam", rate=2.5e-3, schedule="paper", batch=20)
RECIPES = {"default": Settings(), "paper": PAPER}


def stored(entries: Mapping[str, Any]) -> Settings:
    """Those of a run. What it does not state was not there when it began, and has its default."""
    known = {field.name: entries[field.name] for field in dataclasses.fields(Settings) if field.name in entries}
    known.update(network=Architecture(**known["network"]), periodic=tuple(known["periodic"]))
    return Settings(**known)


def paper_schedule(spent: float, epochs: float | None = None) -> float:
    """The factor on 0.01·α. It holds through an epoch, unless there are so few that it would meet only its troughs."""
    if epochs and epochs > 2:
        spent = math.floor(spent * epochs + 1e-9) / epochs
    return math.exp(-5 * max(spent - 0.5, 0)) * (0.8 - 0.5 * math.cos(4 * math.pi * spent))
