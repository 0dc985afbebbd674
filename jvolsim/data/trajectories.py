"""Users' trajectories, opened where they lie. Nothing is read until it is asked for."""

import dataclasses
import functools
import glob
import itertools
import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from jvolsim.buckets import Named, Place, Remote, place
from jvolsim.data import axes, formats, layouts, reading, store
from jvolsim.data.axes import Orientation
from jvolsim.data.field import CHANNEL, TIME, Field, concatenate
from jvolsim.data.layouts import Layout
from jvolsim.surrogate import Surrogate

_log = logging.getLogger(__name__)
_SPLIT = re.compile(r"(?<![a-z])(train|val|test)(?:ing|id|idation)?(?![a-z])")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read trajectories."""

    field: str | None = None
    """Names, joined by commas. By default all that change in time."""
    axes: str | None = None
    """Letters, as in the module `axes`."""
    stride: int = 1
    shape: tuple[int, ...] | None = None
    """Of raw files, as is `dtype`."""
    dtype: str | None = None
    like: tuple[int, ...] | None = None
    """The grid and the number of channels that are expected, which can settle what unnamed axes are."""
    orientation: Orientation | None = None
    """What named axes are brought to. By default that of the first field."""

    def as_dict(self) -> dict[str, Any]:
        """What a run keeps."""
        return {name: value for name, value in dataclasses.asdict(self).items() if name not in ("like", "orientation")}

    def __post_init__(self) -> None:
        if self.stride < 1:
            raise ValueError(f"stride must be 1 or more, got {self.stride}.")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Trajectories:
    runs: Sequence[Field]
    """Each is (time, *space, channel), on one grid, and is named for where it lies."""
    fields: tuple[str, ...]
    """The channels' names."""
    splits: Sequence[str | None]
    """For each run train, val or test, where the files' names say so."""
    periodic: tuple[bool, ...] | None = None
    time_step: float | None = None
    orientation: Orientation | None = None
    seekable: bool = False
    """Whether a few frames can be read without the rest."""

    @property
    def grid(self) -> tuple[int, ...]:
        return self.runs[0].shape[1:-1]

    def __str__(self) -> str:
        lengths = sorted({run.shape[0] for run in self.runs})
        frames = " to ".join(map(str, dict.fromkeys([lengths[0], lengths[-1]])))
        apart = f", {self.time_step:g} apart," if self.time_step else ""
        count = f"{len(self.runs)} trajector{'y' if len(self.runs) == 1 else 'ies'}"
        return f"{count} of {frames} frames{apart} on {' × '.join(map(str, self.grid))} cells: {', '.join(self.fields)}"


def open_trajectories(paths: Sequence[Named], how: Reading = Reading()) -> Trajectories:
    """From data sets, files, folders of them at any depth, and globs. Files without time are the steps of one run."""
    places = [*map(place, paths)]
    files: list[Any] = [*dict.fromkeys(path for path in places if isinstance(path, Remote))]
    if (local := [path for path in places if isinstance(path, Path)]) or not files:
        files += _files(local, how)
    whole = {file: file.absolute() if isinstance(file, Path) else Path("/", file.bucket, file.key) for file in files}
    root = Path(os.path.commonpath([path.parent for path in whole.values()]))
    first = _open(files[:1], how, len(files) > 1)
    how = dataclasses.replace(how, orientation=first.orientation)
    if first.runs[0].shape[0] == 1 and len(local) == len(places):
        groups = [list(steps) for _, steps in itertools.groupby(files, lambda file: file.parent)]
    else:
        groups = [[file] for file in files]

    # Formats that are read whole stay in memory while they are open, and there may be thousands of files.
    @functools.lru_cache(maxsize=2)
    def opened(group: int) -> Trajectories:
        return _open(groups[group], how, len(files) > 1)

    def reopening(group: int, number: int, run: Field) -> Field:
        return dataclasses.replace(run, read=lambda box: opened(group).runs[number].read(box))

    first, runs, splits = opened(0), list[Field](), list[str | None]()
    for group, (file, *_) in enumerate(groups):
        part = opened(group)
        if (part.grid, part.fields) != (first.grid, first.fields):
            raise ValueError(f"{file} holds {part}, but {files[0]} holds {first}. They need the same grid and fields.")
        split = _SPLIT.search(str(whole[file].relative_to(root)).lower())
        runs += [
            reopening(group, i, run).isel({TIME: slice(None, None, how.stride)}) for i, run in enumerate(part.runs)
        ]
        splits += [split and split[1]] * len(part.runs)
    return dataclasses.replace(
        first, runs=runs, splits=splits, time_step=first.time_step and first.time_step * how.stride
    )


def open_for(
    surrogate: Surrogate, origin: Mapping[str, Any], paths: Sequence[Named], changes: Mapping[str, Any]
) -> Trajectories:
    """Data for a trained surrogate: read as its training data was."""
    expected = {"like": (*origin["grid"], len(surrogate.fields)), "orientation": origin["orientation"]}
    data = open_trajectories(paths, Reading(**{**origin["reading"], **expected, **changes}))
    data = matched_to(surrogate, data, named="field" in changes)
    if data.grid != tuple(origin["grid"]):
        _log.warning("The surrogate was trained on a grid %s, and this one is %s.", tuple(origin["grid"]), data.grid)
    if data.time_step and origin["time_step"] and not math.isclose(data.time_step, origin["time_step"], rel_tol=0.01):
        raise ValueError(f"The surrogate steps by {origin['time_step']:g}, but the data holds {data}. Try --stride.")
    return data


def matched_to(surrogate: Surrogate, data: Trajectories, *, named: bool) -> Trajectories:
    """With the fields in the surrogate's order. Those with other names must have been `named` by the user."""
    surrogate.require_fit((surrogate.history, *data.grid, len(data.fields)))
    if data.fields == surrogate.fields or any(names[0] == f"{CHANNEL}_0" for names in (data.fields, surrogate.fields)):
        return data
    if sorted(data.fields) == sorted(surrogate.fields):
        order = [data.fields.index(name) for name in surrogate.fields]
        runs = [concatenate([run.isel({CHANNEL: slice(i, i + 1)}) for i in order], CHANNEL) for run in data.runs]
        return dataclasses.replace(data, runs=runs, fields=surrogate.fields)
    if not named:
        raise ValueError(
            f"The surrogate's fields are {', '.join(surrogate.fields)}, but the data's are {', '.join(data.fields)}. "
            "If those are the same, name them in its order with --field."
        )
    return data


def _files(paths: Sequence[Path], how: Reading) -> list[Path]:
    def within(path: Path) -> Iterator[Path]:
        if path.is_file() or formats.format_of(path) is formats.ZARR:
            yield path
            return
        entries = sorted((entry for entry in path.iterdir() if not entry.name.startswith(".")), key=reading.by_numbers)
        dumps = [entry for entry in entries if layouts.BOUT_DUMP.fullmatch(entry.name)]
        for entry in dumps[:1] or entries:
            kind = formats.format_of(entry)
            is_data = kind and (kind is not formats.RAW or how.shape or entry.suffix == ".data")
            if is_data or (entry.is_dir() and not (entry / "run.json").exists()):
                yield from within(entry)

    files: dict[Path, Path] = {}
    for path in paths:
        matches = [path] if path.exists() else sorted(map(Path, glob.glob(str(path))), key=reading.by_numbers)  # noqa: PTH207 (Path.glob needs a relative pattern)
        if not (found := [file for match in matches for file in within(match)]):
            raise FileNotFoundError(
                f"{path} holds no files of trajectories." if matches else f"There is no file {path}."
            )
        for file in found:
            files.setdefault(file.resolve().parent if layouts.BOUT_DUMP.fullmatch(file.name) else file.resolve(), file)
    if not files:
        raise ValueError("Name one or more data sets, files or folders of trajectories.")
    if len(kinds := sorted({(formats.format_of(file) or formats.RAW).title for file in files.values()})) > 1:
        raise ValueError(f"The data mixes files of {' and '.join(kinds)}. Name those of one kind with a glob.")
    # A shell puts step 10 before step 2.
    folders = itertools.groupby(files.values(), lambda file: file.parent)
    return [file for _, group in folders for file in sorted(group, key=reading.by_numbers)]


def _open(files: Sequence[Path], how: Reading, one_of_many: bool) -> Trajectories:
    """One file, or the steps of one run."""
    layout = _layout(files[0], how, one_of_many)
    named = how.field and list(layout.fields) != [CHANNEL] and how.field.split(",")
    wanted = [name.strip() for name in named] if named else layout.usual or list(layout.fields)
    if unknown := [name for name in wanted if name not in layout.fields]:
        raise ValueError(f"{files[0]} has no field {unknown[0]!r}. Its fields are: {', '.join(layout.fields)}.")

    def arranged(name: str) -> Field:
        field, letters = layout.fields[name]
        if len(files) > 1:
            field = reading.read_series(files, field.name or None, how.shape, how.dtype)
            field, letters = axes.oriented(field, layout.orientation or {}), "t" + letters.replace("t", "")
        if layout.orientation is not None and not how.axes:
            axes.require_even_steps(field, str(files[0]))
        return axes.arranged(field, letters, str(files[0]))

    parts = {name: arranged(name) for name in wanted}
    if len({part.shape[:-1] for part in parts.values()}) > 1:
        found = ", ".join(f"{name} {layout.fields[name][0].shape}" for name in wanted)
        raise ValueError(f"The fields of {files[0]} differ in shape: {found}. Choose some with --field.")
    joined = concatenate(list(parts.values()), CHANNEL)
    label = str(files[0] if len(files) == 1 else files[0].parent)
    names = [f"trajectory {i} of {label}" for i in range(joined.shape[0])] if joined.shape[0] > 1 else [label]
    return Trajectories(
        runs=[dataclasses.replace(joined.isel({axes.TRAJECTORY: i}), name=name) for i, name in enumerate(names)],
        fields=tuple(channel for name, part in parts.items() for channel in _channels(name, part.shape[-1])),
        splits=[],
        periodic=layout.periodic,
        time_step=layout.time_step,
        orientation=layout.orientation,
        seekable=files[0].suffix == ".npy" or store.is_dataset(files[0]),
    )


def _layout(file: Place, how: Reading, one_of_many: bool) -> Layout:
    if isinstance(file, Remote) or store.is_dataset(file):
        dataset = store.Dataset.open(file).complete()
        if not dataset.holds_trajectories:
            raise ValueError(
                f"{file} holds sequences for the metric, not trajectories. Try `jvolsim generate kolmogorov`."
            )
        fields = {name: (field, "ntxyz"[: field.ndim - 1] + "c") for name, field in dataset.fields().items()}
        return Layout(fields, (), tuple(dataset.attributes["periodic"]), dataset.attributes["time_step"])
    arrays = reading.arrays_in(file, how.shape, how.dtype)
    if not how.axes and (layout := layouts.recognised(file, arrays)):
        return layout._replace(fields=_repeated(layout.fields))
    if how.field and list(arrays) != [""]:
        chosen = {name.strip(): reading.choose(file, arrays, name.strip()) for name in how.field.split(",")}
    else:
        found = reading.fields_among(arrays) or {"": reading.choose(file, arrays, None)}
        chosen = {name: field for name, field in found.items() if TIME in field.dims} or found
        # Those with too few axes are constant, as a mask is.
        fewest = len(axes.parsed(how.axes).replace("c", "")) if how.axes else 0
        chosen = {name: field for name, field in chosen.items() if field.ndim >= fewest} or chosen
    orientation = how.orientation or axes.orientation(next(iter(chosen.values())))
    chosen = {name: axes.oriented(field, orientation) for name, field in chosen.items()}

    def letters(field: Field) -> str:
        if not how.axes:
            return (how.like and axes.matched(field, how.like)) or axes.inferred(
                field, str(file), one_of_many=one_of_many
            )
        # A start may be one trajectory, or one frame, of data with these axes.
        given = axes.parsed(how.axes)
        shorter = [given.replace("n", ""), given.replace("n", "").replace("t", "")] * bool(how.like)
        # Scalars and vectors may share a file.
        shorter += [given.replace("c", "")] * (len(chosen) > 1)
        return next((form for form in shorter if len(form) == field.ndim), given)

    return Layout({name or CHANNEL: (field, letters(field)) for name, field in chosen.items()}, orientation=orientation)


def _repeated(fields: Mapping[str, tuple[Field, str]]) -> dict[str, tuple[Field, str]]:
    """Each along the axes that it lacks, or on which it has one cell where others have more."""
    sizes: dict[str, int] = {}
    for field, letters in fields.values():
        sizes |= {key: max(n, sizes.get(key, 1)) for key, n in zip(letters, field.shape, strict=False) if key != "c"}

    def repeated(field: Field, letters: str) -> tuple[Field, str]:
        for letter in sorted(set(sizes) - set(letters)):
            field, letters = field.expand(f"repeated_{letter}", 0), letter + letters
        for dim, size, letter in zip(field.dims, field.shape, letters, strict=False):
            field = field.repeat(dim, sizes[letter]) if size == 1 < sizes.get(letter, 1) else field
        return field, letters

    return {name: repeated(*entry) for name, entry in fields.items()}


def _channels(name: str, count: int) -> list[str]:
    return [name] if count == 1 and name != CHANNEL else [f"{name}_{i}" for i in range(count)]
