"""One function for each file format, from a path to the arrays that it holds."""

import contextlib
import dataclasses
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jvolsim.data.field import Box, Field


@dataclasses.dataclass(frozen=True)
class Format:
    title: str
    suffixes: tuple[str, ...]
    reader: str
    """As module.function. It is imported on first use, and its library with it."""
    extra: str | None = None
    """The optional install that brings its library."""

    def arrays(self, path: Path, **options: Any) -> dict[str, Field]:
        module, function = self.reader.split(".")
        with self._explained(path):
            arrays = getattr(importlib.import_module(f"{__name__}.{module}"), function)(path, **options)

        def guarded(field: Field) -> Field:
            def read(box: Box) -> Any:
                with self._explained(path):
                    return field.read(box)

            return dataclasses.replace(field, read=read)

        return {field.name: guarded(field) for field in arrays}

    @contextlib.contextmanager
    def _explained(self, path: Path) -> Iterator[None]:
        try:
            yield
        except ModuleNotFoundError as error:
            raise missing_library(error, f"Reading {path}", self.extra) from error
        except Exception as error:  # Each library has errors of its own for a damaged file.
            raise ValueError(f"{path} cannot be read as {self.title}: {error or type(error).__name__}") from error


RAW = Format("raw values", (".raw", ".bin", ".dat", ".data", ".f32", ".f64"), "binary.raw")
ZARR = Format("Zarr", (".zarr",), "containers.zarr_store")
FORMATS = (
    Format("a NumPy array", (".npy",), "binary.npy"),
    Format("a NumPy archive", (".npz",), "binary.npz"),
    Format("HDF5", (".h5", ".hdf5", ".hdf", ".he5"), "containers.hdf5"),
    Format("netCDF", (".nc", ".nc3", ".nc4", ".cdf", ".netcdf"), "containers.netcdf"),
    Format("MATLAB", (".mat",), "containers.matlab"),
    Format("VTK", (".vti", ".vtr", ".vts", ".vtk"), "vtk_grids.read", extra="vtk"),
    Format("TIFF", (".tif", ".tiff"), "images.tiff", extra="images"),
    Format("NIfTI", (".nii", ".nii.gz"), "images.nifti", extra="images"),
    ZARR,
    RAW,
)


def format_of(path: Path) -> Format | None:
    """By the name's ending. A Zarr folder is known by its own files too."""
    if any((path / marker).is_file() for marker in ("zarr.json", ".zgroup", ".zarray")):
        return ZARR
    return next((known for known in FORMATS if path.name.lower().endswith(known.suffixes)), None)


def missing_library(error: ModuleNotFoundError, action: str, extra: str | None) -> ModuleNotFoundError:
    library = str(error.name).split(".")[0].removesuffix("modules")
    how = f"`pip install {library}`" + (f", or install jvolsim with its `{extra}` extra" if extra else "")
    return ModuleNotFoundError(f"{action} needs the library {library}. Run {how}.", name=error.name)
