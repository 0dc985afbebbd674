"""Files that grow by frames, and are whole after each addition."""

import contextlib
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from jvolsim.data.field import TIME

Append = Callable[[Float[np.ndarray, "frame *space field"]], None]


class Description(NamedTuple):
    fields: tuple[str, ...]
    grid: tuple[int, ...]
    dtype: np.dtype
    time_step: float | None

    @property
    def dims(self) -> tuple[str, ...]:
        return (TIME, *"xyz"[: len(self.grid)])

    def times(self, first: int, count: int) -> np.ndarray:
        return (self.time_step or 1) * np.arange(first + 1, first + count + 1)


def writer_for(path: Path) -> Callable[[Path, Description], AbstractContextManager[Append]]:
    writers = {".npy": _npy, ".nc": _netcdf, ".zarr": _zarr}
    if path.suffix.lower() not in writers:
        raise ValueError(f"The name {path} must end in {', '.join(writers)}.")
    return writers[path.suffix.lower()]


@contextlib.contextmanager
def _npy(path: Path, about: Description) -> Iterator[Append]:
    """One array (time, *space, field). NumPy leaves room in the header for its first axis to grow."""
    header = {"descr": about.dtype.str, "fortran_order": False}
    shape = [0, *about.grid, len(about.fields)]

    def append(frames: np.ndarray) -> None:
        file.seek(0, os.SEEK_END)
        file.write(frames.tobytes())
        shape[0] += len(frames)
        file.seek(0)
        np.lib.format.write_array_header_1_0(file, header | {"shape": tuple(shape)})
        file.flush()

    with path.open("wb") as file:
        append(np.empty(shape))
        yield append


@contextlib.contextmanager
def _netcdf(path: Path, about: Description) -> Iterator[Append]:
    import netCDF4

    def append(frames: np.ndarray) -> None:
        first = len(times)
        for i, variable in enumerate(variables):
            variable[first : first + len(frames)] = frames[..., i]
        times[first : first + len(frames)] = about.times(first, len(frames))
        file.sync()

    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip(about.dims, (None, *about.grid), strict=True):
            file.createDimension(dim, size)
        times = file.createVariable(TIME, "f8", TIME)
        variables = [file.createVariable(name, about.dtype, about.dims) for name in about.fields]
        yield append


@contextlib.contextmanager
def _zarr(path: Path, about: Description) -> Iterator[Append]:
    import zarr

    def append(frames: np.ndarray) -> None:
        for i, array in enumerate(arrays):
            array.append(frames[..., i])
        times.append(about.times(times.shape[0], len(frames)))

    group = zarr.create_group(str(path))
    times = group.create_array(TIME, shape=(0,), chunks=(4096,), dtype="f8", dimension_names=[TIME])
    layout = {
        "shape": (0, *about.grid),
        "chunks": (1, *about.grid),
        "dtype": about.dtype,
        "dimension_names": about.dims,
    }
    arrays = [group.create_array(name, **layout) for name in about.fields]  # type: ignore[arg-type]
    yield append
