"""Brings a reference and its candidates to one form, (time, x, y, z, channel), on one grid."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field
from jvolsim.data.formats import conventions
from jvolsim.data.reading import read_field
from jvolsim.data.roles import squeezed, with_roles
from jvolsim.metric import alignment, inputs

Source = Any
"""A path, an array, an xarray.DataArray or what `read_field` returns."""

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
    whole = with_roles(_open(reference, options), name, options.time_axis, options.channel_axis)
    bare = squeezed(whole)
    # A plane keeps the place of its axis of length 1, which is the one that the kernels are summed over.
    space = whole.shape[1:-1]
    flat = space.index(1) if len(space) == 3 and 1 in space else 2

    def finished(field: Field) -> Field:
        return field if field.ndim == 5 else field.expand(_FLAT, 1 + flat)

    fields = []
    for label, source in named:
        candidate = squeezed(with_roles(_open(source, options), label, options.time_axis, options.channel_axis))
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
        raise ValueError(
            f"{label} has shape {describe(candidate)}, but the reference has {describe(reference)}. "
            "Bring them to one grid first: any resampling is part of what you compare, so none is done here."
        )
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
    mask = squeezed(with_roles(mask, "The mask", options.time_axis if timed else None, "none"))
    like = reference.isel({CHANNEL: slice(1), TIME: slice(None if mask.shape[0] > 1 else 1)})
    mask = _matched(mask, like, "The mask", options)

    def hide(values: np.ndarray, box: tuple[slice, ...]) -> np.ndarray:
        counts = np.nan_to_num(mask[box[0] if mask.shape[0] > 1 else slice(1), *box[1:-1]]) != 0
        return np.ma.masked_array(values, np.broadcast_to(~counts, values.shape))

    return reference.mapped(hide)
