"""Lines up fields that name their axes, so that like cells are compared.

A field with names is an xarray.DataArray, or what `read_field` returns, which has the same few methods.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np

_TOLERANCE = 0.01  # Of a cell: coordinates that were stored as float32 or as text still match.


class Axes(NamedTuple):
    """A field's axes. They can be hashed, and so be static under `jit`."""

    names: tuple[Hashable, ...]
    places: tuple[tuple[Any, ...], ...]
    """The coordinates along each axis, where the field has them."""

    @classmethod
    def of(cls, field: Any) -> Self | None:
        if not hasattr(field, "dims"):
            return None
        places = (tuple(np.asarray(field.coords[name])) if name in field.coords else () for name in field.dims)
        return cls(tuple(field.dims), tuple(places))


def aligned(candidate: Any, reference: Axes | None) -> Any:
    """`candidate` with its axes in the order and direction of the reference's. Different grids are refused.

    Axes whose names the two do not share are paired as they come.
    """
    if reference is None or len(getattr(candidate, "dims", ())) != len(reference.names):
        return candidate
    others = iter([name for name in candidate.dims if name not in reference.names])
    candidate = candidate.transpose(*(name if name in candidate.dims else next(others) for name in reference.names))
    for name, places in zip(candidate.dims, reference.places, strict=True):
        if name not in candidate.coords or not places:
            continue
        found, wanted = np.asarray(candidate.coords[name]), np.array(places)
        if same_places(found, wanted):
            continue
        if not same_places(found[::-1], wanted):
            raise ValueError(
                f"The grids differ along {name}: the reference has {len(wanted)} points from {wanted[0]} to "
                f"{wanted[-1]}, and the candidate {len(found)} from {found[0]} to {found[-1]}."
            )
        candidate = candidate.isel({name: slice(None, None, -1)})
    return candidate


def same_places(first: np.ndarray, second: np.ndarray) -> bool:
    if first.shape != second.shape or not (first.dtype.kind in "iuf" and second.dtype.kind in "iuf"):
        return bool(np.array_equal(first, second))
    first, second = first.astype(float), second.astype(float)
    cell = np.abs(np.diff(second)).min() if len(second) > 1 else 0
    return bool(np.allclose(first, second, rtol=2e-7, atol=_TOLERANCE * cell))
