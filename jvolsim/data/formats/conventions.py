"""What names and attributes say about an array: the CF conventions, and common habits beside them."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field

Attributes = Mapping[str, Any]

_TIME_NAMES = {
    "t",
    "time",
    "times",
    "timestep",
    "time_step",
    "timesteps",
    "step",
    "frame",
    "valid_time",
    "time_counter",
}
_CHANNEL_NAMES = {"c", "channel", "channels", "component", "components", "comp", "vector", "variable"}
_POINTERS = ("bounds", "climatology", "coordinates", "edges")
_GRID_NAMES = {"lat", "lon", "latitude", "longitude", "xlat", "xlong", "nav_lat", "nav_lon", "x", "y"}


def interpreted(arrays: Sequence[tuple[Field, Attributes]]) -> list[Field]:
    """The arrays of one group, unpacked, with their coordinates, and with those that describe the grid marked."""
    fields = {field.name.rpartition("/")[2]: (_unpacked(field, attrs), attrs) for field, attrs in arrays}
    pointed_at = {name for _, attrs in arrays for key in _POINTERS for name in text(attrs.get(key, "")).split()}
    axes = {name: entry for name, entry in fields.items() if entry[0].dims == (name,)}
    places = {name: _coordinate(*entry) for name, entry in axes.items()}
    clocks = {name for name, (_, attrs) in axes.items() if _is_clock(attrs)}

    def finished(name: str, field: Field, attrs: Attributes) -> Field:
        on_a_map = name.lower() in _GRID_NAMES or text(attrs.get("units", "")) in ("degrees_north", "degrees_east")
        described = dataclasses.replace(
            field,
            coords={dim: places[dim] for dim in field.dims if dim in places},
            units=text(attrs.get("units", "")),
            auxiliary=name in pointed_at or name.endswith(("_bnds", "_bounds")) or on_a_map,
            curvilinear=any(fields[n][0].ndim > 1 for n in text(attrs.get("coordinates", "")).split() if n in fields),
        )
        return with_roles(described, clocks)

    return [finished(name, *entry) for name, entry in fields.items()]


def with_roles(field: Field, clocks: Collection[str] = ()) -> Field:
    """With its time and channel axes, if it has any, under the names that say so."""
    sizes = dict(zip(field.dims, field.shape, strict=True))
    times = [dim for dim in field.dims if dim.lower() in _TIME_NAMES or dim in clocks]
    channels = [dim for dim in field.dims if dim.lower() in _CHANNEL_NAMES]
    names: dict[str, str] = {}
    for role, found in ((TIME, times), (CHANNEL, channels)):
        if found:
            # A forecast has a time and a step, and the longer one is the series.
            longest = max(found, key=sizes.__getitem__)
            names |= {role: f"other_{role}", longest: role}
    return dataclasses.replace(field.rename(names), aliases=names)


def text(value: Any) -> str:
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _is_clock(attrs: Attributes) -> bool:
    described = {text(attrs.get(key, "")) for key in ("axis", "standard_name")}
    return " since " in text(attrs.get("units", "")) or bool(described & {"T", "time"})


def _coordinate(field: Field, attrs: Attributes) -> np.ndarray:
    """Times become dates, so that files with different units or epochs can be matched."""
    values, units = np.asarray(field), text(attrs.get("units", ""))
    if " since " not in units:
        return values
    import cftime

    try:
        return np.array([str(date) for date in cftime.num2date(values, units, text(attrs.get("calendar", "standard")))])
    except (ValueError, OverflowError):  # Units such as months have no fixed length.
        return values


def _unpacked(field: Field, attrs: Attributes) -> Field:
    if field.dtype.kind not in "iuf":
        return field
    numbers = {key: np.ravel(value) for key, value in attrs.items() if np.asarray(value).dtype.kind in "iuf"}
    fills = [value for key in ("_FillValue", "missing_value") for value in numbers.get(key, ())]
    scale, offset = (float(numbers.get(key, [plain])[0]) for key, plain in (("scale_factor", 1), ("add_offset", 0)))
    low, high = numbers.get("valid_range", (numbers.get("valid_min", [None])[0], numbers.get("valid_max", [None])[0]))
    packed, unsigned = (scale, offset) != (1, 0), text(attrs.get("_Unsigned", "")).lower() == "true"
    if not (fills or packed or unsigned or low is not None or high is not None):
        return field

    def unpack(stored: np.ndarray, _: object) -> np.ndarray:
        with np.errstate(all="ignore"):
            missing = np.isin(stored, np.array(fills).astype(stored.dtype))
        raw = stored.view(stored.dtype.str.replace("i", "u")) if unsigned else stored
        values = raw * np.float64(scale) + offset if packed else raw
        for bound, beyond in ((low, np.less), (high, np.greater)):
            if bound is not None:
                # A range in the stored type is of stored values; one in another type, of unpacked ones.
                in_stored_type = bound.dtype.kind == stored.dtype.kind
                missing |= beyond(raw, bound.astype(raw.dtype)) if in_stored_type else beyond(values, bound)
        return np.ma.masked_array(values, missing)

    return field.mapped(unpack)
