"""Finds which of a field's axes are time, space and channels."""

from collections.abc import Mapping

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field, unnamed
from jvolsim.metric import inputs

MAX_STEP_VALUES = 2**32


def with_roles(field: Field, label: str, time_axis: int | str | None, channel_axis: int | str | None) -> Field:
    """As (time, *space, channel)."""
    stored = f"{label} has shape {field.shape}"
    roles = {TIME: time_axis, CHANNEL: None if channel_axis == "none" else channel_axis}
    names = {CHANNEL: "level"} if channel_axis == "none" else {}
    for role, axis in roles.items():
        if axis is not None and axis != role:
            names |= {role: f"other_{role}", _dim(field, axis, label): role}
    field = field.rename(names)

    if CHANNEL not in field.dims and channel_axis is None:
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


def squeezed(field: Field) -> Field:
    """Without the space axes of length 1."""
    space = zip(field.dims[1:-1], field.shape[1:-1], strict=True)
    field = field.isel({dim: 0 for dim, size in space if size == 1})
    # Numbered anew, so that a series of files and one file with a time axis agree.
    return field.rename({dim: unnamed(i) for i, dim in enumerate(field.dims[1:-1]) if dim.startswith(unnamed(0)[:-1])})
