"""Brings a reference and its candidates to one form, (time, x, y, z, channel), on one grid."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field, unnamed
from jvolsim.data.formats import conventions
from jvolsim.data.reading import read_field
from jvolsim.metric import alignment, inputs

Source = Any
"""A path, an array, an xarray.DataArray or what `read_field` returns."""

MAX_STEP_VALUES = 2**32

_FLAT = "flat"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    """How to read the fields. The first three are `read_field`'s."""

    field: str | None = None
    shape: Sequence[int] | None = None
    dtype: str | None = None
    time_axis: int | str | None = None
    """The axis to score step by step, by number or name, where its name does not say so."""
    channel_axis: int | str | None = None
    """The axis of a vector's components, or "none" if every axis is one of space."""
    mask: Source | None = None
    """Not 0 where cells count."""
    missing: float | None = None
    """Cells at which the reference has this value are left out."""
    ignore_coordinates: bool = False
    """Pair cells and steps by their indices, even where their coordinates differ."""


@dataclasses.dataclass(frozen=True)
class Series:
    """Fields that can be compared cell by cell. Cells that are left out are NaN in the reference."""

    reference: Field
    candidates: Sequence[tuple[str, Field]]
    name: str

    @property
    def steps(self) -> int:
        return self.reference.shape[0]

    def label(self, step: int) -> str:
        return str(self.reference.coords[TIME][step]) if TIME in self.reference.coords else str(step)


def arrange(reference: Source, candidates: Sequence[Source] | Mapping[str, Source], options: Options) -> Series:
    named = (
        candidates.items()
        if isinstance(candidates, Mapping)
        else [(_name(c, f"candidate {i}"), c) for i, c in enumerate(candidates)]
    )
    name = _name(reference, "the reference")
    whole = _with_roles(_open(reference, options), options, name)
    bare = _squeezed(whole)
    # A plane keeps the place of its axis of length 1, which is the one that the kernels are summed over.
    space = whole.shape[1:-1]
    flat = space.index(1) if len(space) == 3 and 1 in space else 2

    def finished(field: Field) -> Field:
        return field if field.ndim == 5 else field.expand(_FLAT, 1 + flat)

    fields = []
    for label, source in named:
        candidate = _squeezed(_with_roles(_open(source, options), options, label))
        fields.append((label, finished(_matched(candidate, bare, label, options))))
    if options.mask is not None:
        bare = _masked(bare, options)
    if (missing := options.missing) is not None:
        bare = bare.mapped(lambda values, _: np.ma.masked_array(values, values == missing))
    return Series(finished(bare), fields, name)


def _name(source: Source, otherwise: str) -> str:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else otherwise


def _open(source: Source, options: Options) -> Field:
    if isinstance(source, str | os.PathLike):
        return read_field(source, options.field, options.shape, options.dtype)
    if isinstance(source, Field):
        return source
    if (axes := alignment.Axes.of(source)) is None:
        return Field.of(np.asarray(inputs.as_array(source)))
    coords = {str(name): np.array(places) for name, places in zip(*axes, strict=True) if places}
    field = Field.of(source.variable, str(source.name or ""), source.dims, coords=coords)
    return conventions.with_roles(field, [name for name, places in coords.items() if places.dtype.kind in "MO"])


def _with_roles(field: Field, options: Options, label: str) -> Field:
    """As (time, *space, channel)."""
    stored = f"{label} has shape {field.shape}"
    roles = {TIME: options.time_axis, CHANNEL: None if options.channel_axis == "none" else options.channel_axis}
    names = {CHANNEL: "level"} if options.channel_axis == "none" else {}
    for role, axis in roles.items():
        if axis is not None and axis != role:
            names |= {role: f"other_{role}", _dim(field, axis, label): role}
    field = field.rename(names)

    if CHANNEL not in field.dims and options.channel_axis is None:
        rest = {dim: size for dim, size in zip(field.dims, field.shape, strict=True) if dim != TIME}
        if rest and list(rest)[-1] in map(unnamed, range(field.ndim)):
            field = field.rename(_unnamed_channels(rest, stored))
    field = field if TIME in field.dims else field.expand(TIME, 0)
    field = field if CHANNEL in field.dims else field.expand(CHANNEL, field.ndim)
    field = field.transpose(TIME, *(dim for dim in field.dims if dim not in (TIME, CHANNEL)), CHANNEL)

    if 0 in field.shape:
        raise ValueError(f"{stored}: it is empty.")
    if sum(size > 1 for size in field.shape[1:-1]) not in (2, 3) or field.shape[-1] > inputs.MAX_CHANNELS:
        raise ValueError(
            f"{stored}, but a field has two or three space axes and up to {inputs.MAX_CHANNELS} channels. "
            "Name other axes with --time-axis and --channel-axis."
        )
    if np.prod(field.shape[1:], dtype=float) > MAX_STEP_VALUES:
        raise ValueError(f"{stored}, over the limit of {MAX_STEP_VALUES:,} values in one step.")
    return field


def _unnamed_channels(sizes: Mapping[str, int], stored: str) -> dict[str, str]:
    """Axes without names mean what they mean to the metric: a fourth is the channels."""
    *_, last = sizes
    try:
        layout = inputs.Layout(tuple(sizes.values()))
    except inputs.AmbiguousAxesError as error:
        hint = "--channel-axis -1 if it is a plane of vectors, or --channel-axis none if it is a thin volume"
        other = "--channel-axis 0 if the components come first, or --time-axis 0 if the steps do"
        raise ValueError(
            f"{stored}, which could be read in two ways. Give {hint if len(sizes) == 3 else other}."
        ) from error
    except ValueError:
        return {}
    return {last: CHANNEL} if len(layout.shape) > 3 else {}


def _dim(field: Field, axis: int | str, label: str) -> str:
    if isinstance(axis, int) and -field.ndim <= axis < field.ndim:
        return field.dims[axis]
    if axis not in field.dims and (axis := field.aliases.get(str(axis), axis)) not in field.dims:
        raise ValueError(f"{label} has no axis {axis!r}. Its axes are {', '.join(field.dims)}.")
    return str(axis)


def _squeezed(field: Field) -> Field:
    space = zip(field.dims[1:-1], field.shape[1:-1], strict=True)
    field = field.isel({dim: 0 for dim, size in space if size == 1})
    # Numbered anew, so that a series of files and one file with a time axis agree.
    return field.rename({dim: unnamed(i) for i, dim in enumerate(field.dims[1:-1]) if dim.startswith(unnamed(0)[:-1])})


def _matched(candidate: Field, reference: Field, label: str, options: Options) -> Field:
    # Single steps may be from different times: comparing those is a common wish.
    coords = {
        dim: places for dim, places in reference.coords.items() if len(places) > 1 and not options.ignore_coordinates
    }
    try:
        candidate = alignment.aligned(candidate, alignment.Axes.of(dataclasses.replace(reference, coords=coords)))
    except ValueError as error:
        raise ValueError(f"{label}: {error} To pair them by index, give --ignore-coordinates.") from None
    if candidate.shape != reference.shape:
        raise ValueError(f"{label} has shape {describe(candidate)}, but the reference has {describe(reference)}.")
    return candidate.rename(dict(zip(candidate.dims, reference.dims, strict=True)))


def describe(field: Field) -> str:
    """The shape of (time, *space, channel) as users think of it."""
    steps, *space, channels = field.shape
    grid = tuple(size for size, dim in zip(space, field.dims[1:-1], strict=True) if dim != _FLAT)
    return f"{grid}" + f" with {channels} channels" * (channels > 1) + f" in {steps} steps" * (steps > 1)


def _masked(reference: Field, options: Options) -> Field:
    plain = Options(shape=reference.shape[1:-1], dtype=options.dtype, ignore_coordinates=options.ignore_coordinates)
    mask = _open(options.mask, plain)
    timed = TIME in mask.dims or sum(size > 1 for size in mask.shape) > reference.ndim - 2
    roles = dataclasses.replace(plain, channel_axis="none", time_axis=options.time_axis if timed else None)
    mask = _squeezed(_with_roles(mask, roles, "The mask"))
    like = reference.isel({CHANNEL: slice(1), TIME: slice(None if mask.shape[0] > 1 else 1)})
    mask = _matched(mask, like, "The mask", options)

    def hide(values: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
        counts = np.nan_to_num(mask[box[0] if mask.shape[0] > 1 else slice(1), *box[1:-1]]) != 0
        return np.ma.masked_array(values, np.broadcast_to(~counts, values.shape))

    return reference.mapped(hide)
