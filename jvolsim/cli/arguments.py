"""Flags that several commands take, as people type them."""

import argparse
import dataclasses
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from jvolsim.buckets import place


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadingFlags:
    """How to read trajectories. A run remembers those that it was trained with."""

    field: str | None = None
    """The fields to take, such as u,v. By default all that change in time."""
    axes: str | None = None
    """A letter for each axis, such as ntcxy: n for trajectories, t for time, x, y, z for space, c for channels."""
    stride: int | None = None
    """Take every so many frames."""
    shape: str | None = None
    """Of raw files, with the fastest axis last, such as 41,128,128."""
    dtype: str | None = None
    """Of raw files, such as '>f4'. By default little-endian float32."""

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Self:
        return cls(**{**stored, "shape": stored["shape"] and ",".join(map(str, stored["shape"]))})

    def given(self) -> dict[str, Any]:
        flags = dataclasses.asdict(self) | {"shape": parse_shape(self.shape)}
        return {name: value for name, value in flags.items() if value is not None}


def recipe_and_run(words: Sequence[str], model: str) -> tuple[str, Mapping[str, Any] | None]:
    """The recipe that a training command names or, without one, the settings of the run that it resumes."""
    from jvolsim.training import run

    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--recipe", nargs="?")
    parser.add_argument("--out", nargs="?", type=place)
    named, _ = parser.parse_known_args(words)
    stored = run.Run.open(named.out).settings if named.out and run.is_run(named.out) else None
    if stored and stored["model"] != model:
        raise FileExistsError(f"{named.out} is the run of a {stored['model']}. Choose another --out.")
    return named.recipe, None if named.recipe else stored


def parse_shape(text: str | None) -> tuple[int, ...] | None:
    if text is None:
        return None
    sizes = [size for size in re.split(r"[\s,x×]+", text.strip("()[] ").lower()) if size]
    if not sizes or not all(size.isdecimal() for size in sizes):
        raise ValueError(f"--shape takes sizes such as 41,128,128, got {text!r}.")
    return tuple(int(size) for size in sizes)


def chosen_measures(entries: Iterable[str], known: Iterable[str]) -> list[str]:
    names = [name for entry in entries for name in entry.lower().replace(",", " ").split()]
    return list(known) if "all" in names else names
