"""Finds which axes of stored trajectories are which, and writes that as letters such as "ntxyc".

n counts trajectories, t is time, c is the channels, and x, y and z are space, which keeps its stored order.
"""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field, unnamed

TRAJECTORY = "trajectory"

Orientation = Mapping[str, int]
"""Axes' names in order, each with 1 if its coordinate rises, -1 if it falls, and 0 if it has none."""

_ROLES = {"n": TRAJECTORY, "t": TIME, "c": CHANNEL}
_TRAJECTORY_NAMES = {TRAJECTORY, "sample", "batch", "member", "ensemble", "run", "realization", "number", "seed"}
_MOST_CHANNELS = 16  # A longer last axis without a name is space.


def parsed(text: str) -> str:
    letters = re.sub(r"[\s,]", "", text.lower())
    if not letters or set(letters) - set("ntxyzc") or len(set(letters)) < len(letters):
        raise ValueError(
            f"--axes takes a letter for each axis, such as ntxyc: n for trajectories, t for time, x, y and z for space "
            f"and c for channels. Got {text!r}."
        )
    return letters


def inferred(field: Field, label: str, *, one_of_many: bool) -> str:
    """From the axes' names or, without names, from their number and sizes. One of many files may be a time step."""
    shape, is_named = field.shape, [dim != unnamed(axis) for axis, dim in enumerate(field.dims)]
    small_last = field.ndim > 2 and shape[-1] <= _MOST_CHANNELS and (shape[-1] != shape[-2] or field.ndim > 4)
    if any(is_named):
        roles = {TIME: "t", CHANNEL: "c"} | dict.fromkeys(_TRAJECTORY_NAMES, "n")
        letters = [roles.get(dim.lower(), "x") for dim in field.dims]
        if letters[:2] == ["x", "t"] and letters.count("x") > 2 and "n" not in letters:
            letters[0] = "n"
        if letters[0] == "n" and not any(is_named[1:]) and field.ndim > 3:
            letters[1] = "t"  # What counts trajectories is followed by time.
        if small_last and not is_named[-1] and letters.count("x") > 2 and "c" not in letters:
            letters[-1] = "c"
        return "".join(letters)

    readings = {
        (2, False): ["xy"],
        (3, True): ["xyc"],
        (3, False): ["txy", *["xyz"] * one_of_many],
        (4, True): ["txyc", *["xyzc"] * one_of_many],
        (4, False): ["ntxy", "txyz", "tcxy"],
        (5, True): ["ntxyc", *["txyzc"] * one_of_many],
        (5, False): ["ntxyz", "ntcxy", "tcxyz"],
        (6, True): ["ntxyzc"],
    }.get((field.ndim, small_last), [])
    if len(readings) == 1 or (readings[:1] == ["ntxy"] and _holds_separate_runs(field)):
        return readings[0]
    raise ValueError(
        f"{label} has shape {shape}, and its axes have no names. Name them with --axes "
        f"{' or '.join(readings or ['ntxyc'])}: n for trajectories, t for time, x, y and z for space, c for channels."
    )


def matched(field: Field, like: tuple[int, ...]) -> str | None:
    """If the axes have no names, and end with the sizes (*space, channel) or, for a scalar, with those of space."""
    if field.dims == tuple(map(unnamed, range(field.ndim))):
        space = "xyz"[: len(like) - 1]
        for letters in (space + "c", space):
            lead = field.ndim - len(letters)
            if (
                0 <= lead <= 2
                and field.shape[lead:][: len(space)] == like[:-1]
                and (letters == space or field.shape[-1] <= like[-1])
            ):
                return "nt"[2 - lead :] + letters
    return None


def orientation(field: Field) -> Orientation:
    """Of the axes that have names, but for time."""

    def direction(dim: str) -> int:
        places = field.coords.get(dim, np.zeros(1))
        return int(np.sign(float(places[-1]) - float(places[0]))) if places.dtype.kind in "iuf" and len(places) else 0

    return {dim: direction(dim) for axis, dim in enumerate(field.dims) if dim not in (TIME, unnamed(axis))}


def oriented(field: Field, like: Orientation) -> Field:
    """With the axes that it shares with `like` in that order, and running that way."""
    own = orientation(field)
    shared = (dim for dim in like if dim in own)
    field = field.transpose(*(next(shared) if dim in own and dim in like else dim for dim in field.dims))
    return field.isel({dim: slice(None, None, -1) for dim in own if own[dim] * like.get(dim, 0) < 0})


def require_even_steps(field: Field, label: str) -> None:
    """Where times are stated as numbers, none may be missing, repeated or out of order."""
    times = field.coords.get(TIME, np.zeros(1))
    steps = np.diff(times.astype(float)) if times.dtype.kind in "iuf" else np.zeros(0)
    if steps.any() and (uneven := np.flatnonzero(np.abs(steps - (usual := np.median(steps))) >= usual / 2)).size:
        raise ValueError(
            f"The frames of {label} are mostly {usual:g} apart, but time goes from {times[uneven[0]]:g} to "
            f"{times[uneven[0] + 1]:g}. A surrogate takes even steps. To use them as they are, give --axes."
        )


def arranged(field: Field, letters: str, label: str) -> Field:
    """As (trajectory, time, *space, channel), with numbered frames and no space axis of length 1."""
    if len(letters) != field.ndim or any(letters.count(letter) > 1 for letter in _ROLES):
        raise ValueError(f"{label} has shape {field.shape}, which does not fit the axes {letters}. Give --axes.")
    dims = [_ROLES.get(letter, unnamed(axis)) for axis, letter in enumerate(letters)]
    field = dataclasses.replace(field, dims=tuple(dims), coords={})
    for role in set(_ROLES.values()) - set(dims):
        field = field.expand(role, 0)
    field = field.isel(
        {dim: 0 for dim in dims if dim not in _ROLES.values() and field.shape[field.dims.index(dim)] == 1}
    )
    space = [dim for dim in field.dims if dim not in _ROLES.values()]
    field = field.transpose(TRAJECTORY, TIME, *space, CHANNEL)
    if len(space) not in (2, 3) or 0 in field.shape:
        raise ValueError(
            f"{label} reads as {field.shape[0]} trajectories of {field.shape[1]} frames on a grid {field.shape[2:-1]}, "
            "but a surrogate needs two or three space axes. If they were misread, name them with --axes."
        )
    numbered = dataclasses.replace(field, coords={TIME: np.arange(field.shape[1])})
    return numbered.rename(dict(zip(space, "xyz", strict=False)))


def _holds_separate_runs(field: Field) -> bool:
    """Steps of one run resemble each other, and channels are few."""
    if field.shape[0] < 2 or field.shape[1] <= 4:
        return field.shape[1] > 4
    first, second = (np.nan_to_num(values - np.nanmean(values)) for values in field[:2, -1].astype(float))
    return bool(np.vdot(first, second) < 0.5 * np.linalg.norm(first) * np.linalg.norm(second))
