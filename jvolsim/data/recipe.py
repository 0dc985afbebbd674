"""Everything that decides what a data set holds."""

import dataclasses
import math
import re
import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from jvolsim.data import calibration, flows
from jvolsim.data.jhtdb import FLOWS
from jvolsim.data.systems import SYSTEMS

CUTOUTS, TURBULENCE, SCALAR_FLOW = "cutouts", "turbulence", "sf"

_SAMPLING = ("seed", "refine", "probes", "band")
_SCALING = ("scales", "scale_weights", "jitter")
_READING = ("source", "field", "shape", "dtype", "time_axis", "channel_axis")
_SETTINGS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(SYSTEMS, (*_SAMPLING, "noise", "deltas")),
    TURBULENCE: (*_SAMPLING, *_SCALING, "deltas"),
    CUTOUTS: (*_SAMPLING, *_SCALING, *_READING, "offset", "periodic"),
    **dict.fromkeys(FLOWS, (*_SAMPLING, *_SCALING, "offset")),
    SCALAR_FLOW: ("source",),
    **dict.fromkeys(flows.SYSTEMS, ("seed", "frames", "constants")),
}
"""What each system takes beside `count` and `size`."""

NAMES = tuple(_SETTINGS)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Recipe:
    system: str
    count: int = 100
    """Sequences of each field, or trajectories."""
    size: int = 32
    """Cells along the longest axis."""
    seed: int = 0
    """Simulated data sets with different seeds share no sequence."""
    refine: int = 0
    """Simulate, or cut out, on a grid 2^refine times finer, and average down."""
    noise: float | None = None
    """The strength of the noise, if not the system's."""
    deltas: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """The parameters to vary, with their steps from frame to frame, if not the system's."""
    probes: int = 0
    """Calibrate each step first, on this many sequences at a time. With 0 the steps are taken as they are."""
    band: tuple[float, float] = calibration.BAND
    """The mean MSE correlation that calibration aims for."""

    # Trajectories.
    frames: int | None = None
    constants: Mapping[str, float] = dataclasses.field(default_factory=dict)
    """Those of the system that differ from the paper's."""

    # Method B. `Cutouts` says what these mean.
    offset: Mapping[str, float] = dataclasses.field(default_factory=dict)
    jitter: float | None = None
    scales: tuple[float, ...] = ()
    scale_weights: tuple[float, ...] = ()
    periodic: bool = False

    # Where the fields are, and how `read_field` and `compare` would read them.
    source: str = ""
    field: str | None = None
    shape: tuple[int, ...] | None = None
    dtype: str | None = None
    time_axis: int | str | None = None
    channel_axis: int | str | None = None

    def __post_init__(self) -> None:
        if self.system not in _SETTINGS:
            raise ValueError(f"Unknown system {self.system!r}: expected one of {', '.join(NAMES)}, or a RECIPE.toml.")
        takes = ("system", "count", "size", *_SETTINGS[self.system])
        for setting in dataclasses.fields(self):
            name, value = setting.name, getattr(self, setting.name)
            default = setting.default if setting.default_factory is dataclasses.MISSING else {}
            if (type(value), value) == (type(default), default):
                continue
            if name not in takes:
                raise ValueError(f"{self.system} has no use for {name}. It takes {', '.join(takes[1:])}.")
            expected, is_valid = self._rules().get(name, ("text", lambda text: isinstance(text, str)))
            if not is_valid(value):
                raise ValueError(f"{name} must be {expected}, got {value!r}.")
        if "source" in takes and not self.source:
            raise ValueError(f"{self.system} needs a source: the file or folder to read. Name it with --source.")

    def _rules(self) -> dict[str, tuple[str, Callable[[Any], bool]]]:
        def whole(low: int, high: int) -> tuple[str, Callable[[Any], bool]]:
            return f"a whole number from {low} to {high}", lambda value: type(value) is int and low <= value <= high

        def numbers(values: Any, low: float = -math.inf, high: float = math.inf) -> bool:
            return isinstance(values, tuple) and all(type(v) in (int, float) and low < v < high for v in values)

        amount = "a number, 0 or more", lambda value: numbers((value,)) and value >= 0
        axis = "an axis's number or name", lambda value: type(value) in (int, str)
        known = SYSTEMS[self.system].deltas if self.system in SYSTEMS else ["time"]
        return {
            "count": whole(1, 10**6),
            "size": whole(8, 2048 if self.system in flows.SYSTEMS and self.system != "smoke3d" else 256),
            "frames": whole(1, 10**6),
            "constants": (
                "a table of numbers, 0 or more",
                lambda table: isinstance(table, Mapping) and all(map(amount[1], table.values())),
            ),
            "seed": whole(0, 2**31 - 1),
            "refine": whole(0, 2),
            "probes": whole(0, 1000),
            "noise": amount,
            "jitter": amount,
            "deltas": (
                f"a table of steps, 0 or more, for some of {', '.join(known)}",
                lambda table: (
                    isinstance(table, Mapping) and set(table) <= set(known) and all(map(amount[1], table.values()))
                ),
            ),
            "band": ("[low, high]", lambda band: numbers(band) and len(band) == 2 and band[0] < band[1]),
            "offset": (
                "a table such as {time = 2}",
                lambda table: isinstance(table, Mapping) and numbers((*table.values(),)),
            ),
            "scales": ("a list of numbers above 0 and below 100", lambda scales: numbers(scales, 0, 100)),
            "scale_weights": (
                "a list with a number above 0 for each of the scales",
                lambda weights: numbers(weights, 0) and len(weights) == len(self.scales),
            ),
            "periodic": ("true or false", lambda value: value is True),
            "shape": ("a list of sizes", lambda shape: numbers(shape, 0) and all(type(n) is int for n in shape)),
            "time_axis": axis,
            "channel_axis": axis,
        }

    @classmethod
    def from_dict(cls, entries: Mapping[str, Any]) -> Self:
        names = [field.name for field in dataclasses.fields(cls)]
        if unknown := sorted(set(entries) - set(names)):
            raise ValueError(f"A recipe has no setting {unknown[0]!r}. It has {', '.join(names)}.")
        if "system" not in entries:
            raise ValueError(f'A recipe must name its system, as in: system = "{NAMES[0]}"')
        settings: dict[str, Any] = {k: tuple(v) if isinstance(v, list) else v for k, v in entries.items()}
        settings["system"] = str(entries["system"]).strip().lower()
        system = flows.SYSTEMS.get(settings["system"])
        return cls(**{**(system.defaults if system else {}), **settings})

    @classmethod
    def from_toml(cls, path: Path, **overrides: Any) -> Self:
        """A source in the file is found from the file's own folder."""
        try:
            entries = _parsed(path.read_text(encoding="utf-8-sig"))
            if (source := entries.get("source")) and isinstance(source, str):
                entries["source"] = located(source, path.parent)
            return cls.from_dict(entries | overrides)
        except ValueError as error:
            raise ValueError(f"{path} is not a usable recipe (TOML, in UTF-8): {error}") from error


def _parsed(text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        # Spelled out, since the cause may be a character that looks like another.
        lines = [
            ascii(text.split("\n")[int(number) - 1]) for number in re.findall(r"\(at line (\d+),", str(error))[-1:]
        ]
        raise ValueError(" in ".join([str(error), *lines])) from error


def located(source: str, folder: Path = Path()) -> str:
    """A path that means the same wherever the work is resumed."""
    return str((folder / Path(source).expanduser()).resolve())
