"""Everything that decides what a data set holds."""

import dataclasses
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from jvolsim.data import calibration
from jvolsim.data.systems import SYSTEMS

_WHOLE_NUMBERS = {"count": (1, 10**6), "size": (8, 256), "seed": (0, 2**31 - 1), "refine": (0, 2), "probes": (0, 1000)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    system: str
    count: int = 100
    """Sequences."""
    size: int = 32
    """Cells along each axis."""
    seed: int = 0
    """Data sets with different seeds share no sequence."""
    refine: int = 0
    """Simulate on a grid 2^refine times finer, and average down."""
    noise: float | None = None
    """The strength of the noise, if not the system's."""
    deltas: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """The parameters to vary, with their steps from frame to frame, if not the system's."""
    probes: int = 0
    """Calibrate each step first, on this many sequences at a time. With 0 the steps are taken as they are."""
    band: tuple[float, float] = calibration.BAND
    """The mean MSE correlation that calibration aims for."""

    def __post_init__(self) -> None:
        if not isinstance(self.system, str) or self.system not in SYSTEMS:
            raise ValueError(f"Unknown system {self.system!r}: expected one of {', '.join(SYSTEMS)}, or a RECIPE.toml.")
        for name, (low, high) in _WHOLE_NUMBERS.items():
            if type(value := getattr(self, name)) is not int or not low <= value <= high:
                raise ValueError(f"{name} must be a whole number from {low} to {high}, got {value!r}.")
        known = SYSTEMS[self.system].deltas
        if not isinstance(self.deltas, Mapping) or set(self.deltas) - set(known):
            raise ValueError(f"deltas must be a table of some of {', '.join(known)}, got {self.deltas!r}.")
        for name, value in [*self.deltas.items(), ("noise", 0 if self.noise is None else self.noise)]:
            if not _is_number(value) or not 0 <= value < float("inf"):
                raise ValueError(f"{name} must be a number, 0 or more, got {value!r}.")
        band = self.band
        if not (isinstance(band, tuple) and len(band) == 2 and all(map(_is_number, band)) and band[0] < band[1]):
            raise ValueError(f"band must be [low, high], got {band!r}.")

    @classmethod
    def from_dict(cls, entries: Mapping[str, Any]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(set(entries) - set(names)):
            raise ValueError(f"A recipe has no setting {unknown[0]!r}. It has {', '.join(names)}.")
        if "system" not in entries:
            raise ValueError(f'A recipe must name its system, as in: system = "{next(iter(SYSTEMS))}"')
        settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in entries.items()}
        return cls(**settings)

    @classmethod
    def from_toml(cls, path: Path) -> Self:
        try:
            return cls.from_dict(tomllib.loads(path.read_text(encoding="utf-8-sig")))
        except ValueError as error:
            raise ValueError(f"{path} is not a usable recipe (TOML, in UTF-8): {error}") from error


def _is_number(value: object) -> bool:
    return type(value) in (int, float)
