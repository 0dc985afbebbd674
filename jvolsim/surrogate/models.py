"""The six models by name, in the paper's form."""

import dataclasses
from typing import Any, Literal, get_args

from jvolsim.surrogate import networks
from jvolsim.surrogate.levels import Periodic
from jvolsim.surrogate.networks import Pooling, Wiring

Name = Literal["unet_base", "unet_mod", "convnext_unet", "sinenet", "unet_deep", "mwnet"]

MODELS: tuple[Name, ...] = get_args(Name)

_FORMS: dict[Name, tuple[type[networks.UNet], dict[str, Any]]] = {
    "unet_base": (networks.MultiWave, {"pooling": "max"}),
    "unet_mod": (networks.ResidualUNet, {}),
    "convnext_unet": (networks.ConvNextUNet, {}),
    "sinenet": (networks.SineNet, {"waves": 2, "pooling": "average"}),
    "unet_deep": (networks.MultiWave, {"pooling": "max", "deep": True}),
    "mwnet": (networks.MultiWave, {"waves": 3, "pooling": "average", "wiring": "latest"}),
}
_MAX_PARAMETERS = 2**31


@dataclasses.dataclass(frozen=True, kw_only=True)
class Architecture:
    """The network."""

    model: Name = "mwnet"
    width: int = 16
    """Channels at full resolution. They double from level to level."""
    levels: int = 5
    waves: int | None = None
    """For mwnet, by default 3, and sinenet, by default 2."""
    pooling: Pooling | None = None
    """By default max for unet_base and unet_deep, and average for mwnet and sinenet."""
    wiring: Wiring | None = None
    """For mwnet: which reading of the paper. By default latest."""
    lean: bool = False
    """The width doubles only twice, and mwnet has 2 waves by default. That has a tenth of the parameters or fewer."""

    def __post_init__(self) -> None:
        if self.model not in _FORMS:
            raise ValueError(f"Unknown model {self.model!r}: expected one of {', '.join(MODELS)}.")
        for name, value in self._changes.items():
            if name not in _FORMS[self.model][1]:
                raise ValueError(f"{self.model} has no choice of {name}, got {value!r}.")
        for choice, known in ((self.pooling, get_args(Pooling)), (self.wiring, get_args(Wiring))):
            if choice not in (None, *known):
                raise ValueError(f"Expected one of {', '.join(known)}, got {choice!r}.")
        waves = self._changes.get("waves", 1)
        if self.width < 1 or not 1 <= waves <= 64 or not 2 + (self.model == "mwnet") <= self.levels <= 10:
            raise ValueError(
                "Expected a width of 1 or more, 1 to 64 waves and 2 to 10 levels (3 to 10 for mwnet), "
                f"got {self.width}, {waves} and {self.levels}."
            )
        if 27 * waves * (self.width * 2 ** (2 if self.lean else self.levels - 1)) ** 2 > _MAX_PARAMETERS:
            raise ValueError(f"Width {self.width} on {self.levels} levels is over the limit of 2³¹ parameters.")

    @property
    def _changes(self) -> dict[str, Any]:
        return {name: value for name in ("waves", "pooling", "wiring") if (value := getattr(self, name)) is not None}

    def build(self, out_channels: int, periodic: Periodic = False) -> networks.UNet:
        network, form = _FORMS[self.model]
        wraps = periodic if isinstance(periodic, bool) else tuple(map(bool, periodic))
        lean = {"doublings": 2, "waves": min(form.get("waves", 1), 2)} if self.lean else {}
        return network(self.width, out_channels, self.levels, wraps, **form | lean | self._changes)


def build_model(
    name: Name,
    width: int = 16,
    out_channels: int = 1,
    *,
    waves: int | None = None,
    levels: int = 5,
    periodic: Periodic = False,
    pooling: Pooling | None = None,
) -> networks.UNet:
    """A linen module on (batch, *space, channel), in 2D or 3D. With the defaults it has the paper's form.

    `periodic` wraps all space axes, or those that it marks. The others are padded with zeros.
    """
    architecture = Architecture(model=name, width=width, levels=levels, waves=waves, pooling=pooling)
    return architecture.build(out_channels, periodic)
