"""From a path and a field's name to that field: in one file, or in a series of files."""

import dataclasses
import functools
import glob
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jvolsim import buckets
from jvolsim.data import formats
from jvolsim.data.field import CHANNEL, MAX_BYTES, TIME, Field, concatenate, require_at_most
from jvolsim.data.groups import with_groups_joined
from jvolsim.metric import alignment

Shape = Sequence[int] | None


def read_field(
    path: str | os.PathLike[str], field: str | Sequence[str] | None = None, shape: Shape = None, dtype: Any = None
) -> Field:
    """Opens a field. `np.asarray` of the result reads its values, unpacked, with missing cells as NaN.

    `field` is needed where a file holds several. "u,v,w", or a list, joins components along a last axis. `shape`, with
    the fastest axis last, and `dtype`, by default little-endian float32, describe raw files. A folder or a glob is a
    time series, in the order of the numbers in the files' names.
    """
    files, is_series = files_of(path)
    return (
        read_series(files, field, shape, dtype)
        if is_series
        else choose(files[0], arrays_in(files[0], shape, dtype), field)
    )


def files_of(path: str | os.PathLike[str]) -> tuple[list[Path], bool]:
    """The files that a path stands for, and whether they are the steps of a series."""
    named = buckets.local(path)
    if named.exists() and (named.is_file() or formats.format_of(named) is formats.ZARR):
        return [named.with_suffix(".data") if named.suffix == ".meta" else named], False
    found = named.iterdir() if named.is_dir() else map(Path, glob.glob(str(named)))  # noqa: PTH207 (Path.glob needs a relative pattern)
    files = [file for file in found if not file.name.startswith(".") and file.suffix != ".meta"]
    # Notes and index files lie beside the data. Only where no ending is known are all files taken as raw.
    kinds = {file: kind for file in files if (kind := formats.format_of(file))}
    if len(titles := sorted({kind.title for kind in kinds.values()})) > 1:
        raise ValueError(
            f"{path} mixes files of {' and '.join(titles)}. Name the steps with a glob, such as 'run/u_*.npy'."
        )
    if not (files := list(kinds) or [file for file in files if file.is_file()]):
        raise FileNotFoundError(f"{path} holds no files." if named.is_dir() else f"There is no file {path}.")
    if named.is_dir() and len(stems := sorted({_NUMBER.sub("*", file.name) for file in files})) > 1:
        raise ValueError(f"{path} holds more than one series ({', '.join(stems[:4])}). Name one with a glob.")
    return sorted(files, key=by_numbers), True


def arrays_in(file: Path, shape: Shape = None, dtype: Any = None) -> dict[str, Field]:
    """All of a file's arrays by name, coordinates among them. One without a name has the name ""."""
    kind = formats.format_of(file) or formats.RAW
    return kind.arrays(file, shape=shape, dtype=dtype) if kind is formats.RAW else with_groups_joined(kind.arrays(file))


def fields_among(arrays: dict[str, Field]) -> dict[str, Field]:
    """The arrays that could be compared: real numbers over two or more axes, and not the grid's own."""
    numbers = {name: a for name, a in arrays.items() if a.dtype.kind in "biuf" and sum(n > 1 for n in a.shape) > 1}
    return {name: array for name, array in numbers.items() if not array.auxiliary} or numbers


_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[-+]?\d+)?")


def by_numbers(file: Path) -> tuple[list[str], list[float]]:
    return _NUMBER.split(str(file)), [float(number) for number in _NUMBER.findall(str(file))]


def choose(file: Path, arrays: dict[str, Field], wanted: str | Sequence[str] | None) -> Field:
    """The field that `read_field` would open."""
    fields = fields_among(arrays)
    listing = ", ".join(map(repr, fields)) or "none"

    def named(name: str) -> Field:
        matches = [name] if name in arrays else [key for key in arrays if f"/{key}".endswith("/" + name.lstrip("/"))]
        matches = [key for key in matches if key in fields] or matches
        if len(matches) != 1:
            raise ValueError(
                f"{file} has {'several fields' if matches else 'no field'} {name!r}. Its fields are: {listing}."
            )
        return arrays[matches[0]]

    if list(arrays) == [""] or (wanted is None and len(fields or arrays) == 1):
        (chosen,) = (fields or arrays).values()
    elif wanted is None:
        advice = f"Choose with --field: {listing}" if fields else f"It has: {', '.join(arrays) or 'nothing'}"
        raise ValueError(f"{file} holds {len(fields)} fields. {advice}.")
    elif isinstance(wanted, str) and (wanted in arrays or "," not in wanted):
        chosen = named(wanted)
    else:
        names = [name.strip() for name in wanted.split(",")] if isinstance(wanted, str) else wanted
        chosen = _vector([named(name) for name in names])
    if chosen.dtype.kind not in "biuf":
        cause = "pickled objects, and pickles are never run" if chosen.dtype.hasobject else f"{chosen.dtype} values"
        raise ValueError(f"Fields must hold real numbers, but {file} holds {cause}.")
    if len(set(chosen.dims)) < chosen.ndim:
        chosen = dataclasses.replace(chosen, dims=Field.of(chosen).dims, coords={})
    require_at_most(chosen.shape, chosen.dtype, MAX_BYTES)
    return chosen


def _vector(components: list[Field]) -> Field:
    first = components[0]
    # Staggered components have axes of their own, and are joined as they lie.
    parts = [part.transpose(*first.dims) if set(part.dims) == set(first.dims) else part for part in components]
    if len({part.shape for part in parts}) > 1 or any(CHANNEL in part.dims for part in parts):
        found = ", ".join(f"{part.name} {part.shape}" for part in parts)
        raise ValueError(f"The components of a vector must be scalar fields of one shape, got {found}.")
    joined = concatenate([part.expand(CHANNEL, part.ndim) for part in parts], CHANNEL)
    return dataclasses.replace(joined, name=",".join(part.name for part in parts))


def read_series(files: Sequence[Path], field: str | Sequence[str] | None, shape: Shape, dtype: Any) -> Field:
    """A field of each file, end to end in time."""

    def open_one(file: Path) -> Field:
        return choose(file, arrays_in(file, shape, dtype), field)

    grid = alignment.Axes.of(_with_time(open_one(files[0])).isel({TIME: 0}))
    assert grid is not None
    axes = alignment.Axes((TIME, *grid.names), ((), *grid.places))

    # A series may have more files than can be open, or held in memory, at once.
    @functools.lru_cache(maxsize=1)
    def opened(file: Path) -> Field:
        try:
            return alignment.aligned(_with_time(open_one(file)), axes)
        except ValueError as error:
            raise error if str(file) in str(error) else ValueError(f"{file}: {error}") from None

    def reopening(file: Path) -> Field:
        return dataclasses.replace(opened(file), read=lambda box: opened(file).read(box))

    steps = [reopening(file) for file in files]
    for file, step in zip(files, steps, strict=True):
        if step.shape[1:] != steps[0].shape[1:]:
            raise ValueError(f"{file} has shape {step.shape[1:]}, but {files[0]} has {steps[0].shape[1:]}.")
    series = concatenate(steps, TIME)
    times = series.coords.get(TIME, np.arange(1))
    # Files that each count their own steps from 0 say nothing about when they are.
    distinct = len(np.unique(times)) == len(times)
    return (
        series
        if distinct
        else dataclasses.replace(series, coords={k: v for k, v in series.coords.items() if k != TIME})
    )


def _with_time(field: Field) -> Field:
    if TIME not in field.dims:
        return field.expand(TIME, 0)
    return field.transpose(TIME, *(dim for dim in field.dims if dim != TIME))
