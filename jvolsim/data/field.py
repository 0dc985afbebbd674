"""A field in a file, whose values are read only when they are asked for."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np

Box = tuple[slice, ...]

TIME, CHANNEL = "time", "channel"
"""The names that readers give to the axes with these meanings."""

MAX_BYTES = 512 * 2**30
"""Of a field in one file."""
MAX_BYTES_AT_ONCE = 16 * 2**30
"""Of one read, and so of a field in a format that cannot be read in parts."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Field:
    """An array with named axes. `np.asarray(field)` or an index reads values; missing cells are NaN.

    `dims`, `coords`, `transpose` and `isel` are as in xarray, and read nothing.
    """

    name: str
    dims: tuple[str, ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    """As stored. Packed values are unpacked to floats when they are read."""
    read: Callable[[Box], Any] = dataclasses.field(repr=False)
    """The values in a box, which has one ascending slice for each axis."""
    coords: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict, repr=False)
    units: str = ""
    aliases: Mapping[str, str] = dataclasses.field(default_factory=dict, repr=False)
    """Axes' names in the file, with the names that they have here."""
    curvilinear: bool = False
    auxiliary: bool = False
    """Whether this describes the grid, as coordinates and bounds do."""

    @classmethod
    def of(cls, array: Any, name: str = "", dims: Sequence[str | None] = (), **details: Any) -> Self:
        """A view of anything with a shape, a dtype and slicing. Axes without a name are numbered."""
        names = tuple(str(dim or unnamed(axis)) for axis, dim in enumerate(dims or [None] * len(array.shape)))
        details = details if "read" in details else {"read": array.__getitem__, **details}
        return cls(name=name, dims=names, shape=tuple(array.shape), dtype=np.dtype(array.dtype), **details)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def stretched(self) -> list[str]:
        """The space axes whose cells differ in size by more than a percent or so."""
        space = [
            dim for dim, size in zip(self.dims, self.shape, strict=True) if dim not in (TIME, CHANNEL) and size > 1
        ]
        places = {dim: self.coords[dim] for dim in space if dim in self.coords and self.coords[dim].dtype.kind in "iuf"}
        cells = {dim: np.abs(np.diff(values.astype(float))) for dim, values in places.items()}
        return space if self.curvilinear else [dim for dim, size in cells.items() if size.max() > 1.02 * size.min()]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        require_at_most(self.shape, self.dtype, MAX_BYTES_AT_ONCE)
        values = np.asanyarray(self.read(tuple(slice(0, size, 1) for size in self.shape)))
        if np.ma.is_masked(values):
            values = np.ma.filled(values.astype(np.promote_types(values.dtype, np.float32)), np.nan)
        return np.asarray(values, dtype or values.dtype.newbyteorder("="))

    def __getitem__(self, key: Any) -> np.ndarray:
        """Takes whole numbers and slices, for the first axes."""
        indices = key if isinstance(key, tuple) else (key,)
        return np.asarray(self.isel(dict(zip(self.dims[: len(indices)], indices, strict=True))))

    def isel(self, indices: Mapping[str, int | slice]) -> Self:
        picks = [range(size)[indices.get(dim, slice(None))] for dim, size in zip(self.dims, self.shape, strict=True)]
        kept = {dim: pick for dim, pick in zip(self.dims, picks, strict=True) if isinstance(pick, range)}

        def read(box: Box) -> Any:
            sides = iter(box)
            wanted = [pick[next(sides)] if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
            ascending = [cells if cells.step > 0 else cells[::-1] for cells in wanted]
            values = self.read(tuple(slice(cells.start, cells.stop, cells.step) for cells in ascending))
            back = (slice(None, None, np.sign(pick.step)) if isinstance(pick, range) else 0 for pick in picks)
            return values[tuple(back)]

        coords = {dim: self.coords[dim][indices.get(dim, slice(None))] for dim in kept if dim in self.coords}
        return dataclasses.replace(
            self, dims=tuple(kept), shape=tuple(map(len, kept.values())), read=read, coords=coords
        )

    def transpose(self, *dims: str) -> Self:
        order = [self.dims.index(dim) for dim in dims]

        def read(box: Box) -> Any:
            return self.read(tuple(box[axis] for axis in np.argsort(order))).transpose(order)

        return dataclasses.replace(self, dims=dims, shape=tuple(self.shape[axis] for axis in order), read=read)

    def rename(self, names: Mapping[str, str]) -> Self:
        coords = {names.get(dim, dim): values for dim, values in self.coords.items()}
        return dataclasses.replace(self, dims=tuple(names.get(dim, dim) for dim in self.dims), coords=coords)

    def expand(self, dim: str, axis: int) -> Self:
        """With a new axis of length 1."""
        return dataclasses.replace(
            self,
            dims=(*self.dims[:axis], dim, *self.dims[axis:]),
            shape=(*self.shape[:axis], 1, *self.shape[axis:]),
            read=lambda box: np.expand_dims(self.read((*box[:axis], *box[axis + 1 :])), axis),
        )

    def repeat(self, dim: str, count: int) -> Self:
        """With the one cell of an axis `count` times."""
        axis = self.dims.index(dim)

        def read(box: Box) -> np.ndarray:
            return np.repeat(self[*box[:axis], :, *box[axis + 1 :]], len(range(count)[box[axis]]), axis)

        return dataclasses.replace(
            self, shape=(*self.shape[:axis], count, *self.shape[axis + 1 :]), read=read, coords={}
        )

    def mapped(self, function: Callable[[np.ndarray, Box], np.ndarray]) -> Self:
        """With `function` of the values and their box in place of the values."""
        return dataclasses.replace(self, read=lambda box: function(self[box], box))


def require_at_most(shape: Sequence[int], dtype: np.dtype, limit: int) -> None:
    if (size := math.prod(shape) * dtype.itemsize) > limit:
        raise ValueError(
            f"An array {tuple(shape)} of {dtype} takes {size >> 30} GiB, over the limit of {limit >> 30} GiB."
        )


def loaded_whole(like: Any, load: Callable[[], np.ndarray], name: str = "", **details: Any) -> Field:
    """A field of the shape and dtype of `like`, in a format that cannot be read in parts."""
    require_at_most(like.shape, np.dtype(like.dtype), MAX_BYTES_AT_ONCE)
    cached = functools.cache(load)
    return Field.of(like, name, read=lambda box: cached()[box], **details)


def unnamed(axis: int) -> str:
    return f"dim_{axis}"


def concatenate(parts: Sequence[Field], dim: str) -> Field:
    """Fields of one shape but for the axis `dim`, end to end along it."""
    axis = parts[0].dims.index(dim)
    ends = np.cumsum([0, *(part.shape[axis] for part in parts)])

    def read(box: Box) -> np.ndarray:
        wanted = np.arange(ends[-1])[box[axis]]
        owners = np.searchsorted(ends, wanted, side="right") - 1
        pieces = []
        for owner in np.unique(owners).tolist():
            local = wanted[owners == owner] - ends[owner]
            pieces.append(parts[owner][*box[:axis], slice(local[0], local[-1] + 1, box[axis].step), *box[axis + 1 :]])
        return np.concatenate(pieces, axis)

    coords = {name: values for name, values in parts[0].coords.items() if name != dim}
    if all(dim in part.coords for part in parts):
        coords[dim] = np.concatenate([part.coords[dim] for part in parts])
    shape = (*parts[0].shape[:axis], int(ends[-1]), *parts[0].shape[axis + 1 :])
    return dataclasses.replace(parts[0], shape=shape, read=read, coords=coords)
