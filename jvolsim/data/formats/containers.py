"""Formats that hold many named arrays: netCDF, HDF5, Zarr and MATLAB.

Files are opened anew for each read: HDF5 locks an open file, and the user's solver may want to write it again.
"""

import base64
import collections
import dataclasses
import functools
import math
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from jvolsim.data.field import Box, Field, loaded_whole
from jvolsim.data.formats import conventions
from jvolsim.data.formats.conventions import Attributes

_MATLAB_NUMBERS = ("double", "single", "logical", "int", "uint")


def netcdf(path: Path) -> list[Field]:
    import netCDF4

    def read(name: str, box: Box) -> np.ndarray:
        with netCDF4.Dataset(path) as file:
            file.set_auto_maskandscale(False)
            return file[name][box]

    def described(variable: Any, prefix: str) -> tuple[Field, Attributes]:
        name, code = prefix + variable.name, variable.dtype.str[1:]
        # Cells that were never written hold the default fill value. For integers it could be data.
        default = {"_FillValue": netCDF4.default_fillvals[code]} if code in ("f4", "f8") else {}
        return Field.of(
            variable, name, variable.dimensions, read=functools.partial(read, name)
        ), default | variable.__dict__

    def walk(group: Any, inherited: list[tuple[Field, Attributes]]) -> list[Field]:
        prefix = (group.path + "/").lstrip("/")
        own = [described(v, prefix) for v in group.variables.values() if isinstance(v.dtype, np.dtype)]
        axes = [entry for entry in inherited + own if entry[0].ndim == 1]
        below = [field for child in group.groups.values() for field in walk(child, axes)]
        return [field for field in conventions.interpreted(inherited + own) if field.name.startswith(prefix)] + below

    with netCDF4.Dataset(path) as file:
        if file.data_model.startswith("NETCDF3"):
            _require_whole_classic_file(path, file)
        return walk(file, [])


def _require_whole_classic_file(path: Path, file: Any) -> None:
    """The netCDF library reads what is cut off a classic file as zeros."""
    needed = sum(math.prod(variable.shape) * variable.dtype.itemsize for variable in file.variables.values())
    if path.stat().st_size < needed:
        raise ValueError(f"it is cut off: its variables take {needed} bytes, but there are {path.stat().st_size}")
    if file.data_model != "NETCDF3_64BIT_DATA":
        import scipy.io

        try:
            scipy.io.netcdf_file(path, mmap=True).close()
        except ValueError as error:
            raise ValueError("it is cut off") from error


def hdf5(path: Path) -> list[Field]:
    import h5py

    groups: dict[str, list[tuple[Field, Attributes]]] = collections.defaultdict(list)

    def read(name: str, box: Box) -> np.ndarray:
        with h5py.File(path) as file:
            return file[name][box]

    def add(name: str, item: Any) -> None:
        if not isinstance(item, h5py.Dataset) or not item.shape:
            return
        # netCDF keeps an axis that has no coordinates as a scale full of zeros.
        if "not a netCDF variable" in conventions.text(item.attrs.get("NAME", "")):
            return
        scales = [axis[0].name if len(axis) else axis.label for axis in item.dims]
        dims = [scale.rpartition("/")[2] for scale in ([name] if item.is_scale and item.ndim == 1 else scales)]
        attrs = {key: item.attrs[key] for key in item.attrs if not key.endswith("_LIST")}
        groups[item.parent.name].append((Field.of(item, name, dims, read=functools.partial(read, name)), attrs))

    with h5py.File(path) as file:
        file.visititems(add)
    return [field for arrays in groups.values() for field in conventions.interpreted(arrays)]


def zarr_store(path: Path) -> list[Field]:
    import zarr

    def described(name: str, array: Any) -> tuple[Field, Attributes]:
        attrs = dict(array.attrs)
        # xarray keeps the fill value as the array's own in version 2, and that of a float in base 64 in version 3.
        if "_ARRAY_DIMENSIONS" in attrs and array.metadata.fill_value is not None:
            attrs["_FillValue"] = array.metadata.fill_value
        elif isinstance(attrs.get("_FillValue"), str):
            attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")
        dims = attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None) or ()
        return Field.of(array, name, dims), attrs

    root = zarr.open(str(path), mode="r")
    groups: dict[str, list[tuple[Field, Attributes]]] = collections.defaultdict(list)
    for name, item in sorted(root.members(max_depth=None)) if isinstance(root, zarr.Group) else [("", root)]:
        if isinstance(item, zarr.Array) and item.shape:
            groups[name.rpartition("/")[0]].append(described(name, item))
    return [field for arrays in groups.values() for field in conventions.interpreted(arrays)]


def matlab(path: Path) -> list[Field]:
    """With the axes in MATLAB's own order, whichever version wrote the file."""
    import h5py
    import scipy.io

    if h5py.is_hdf5(path):
        arrays = [field.transpose(*field.dims[::-1]) for field in hdf5(path) if not field.name.startswith("#")]
        return [dataclasses.replace(field, dims=field.dims[::-1]) for field in arrays]

    def variable(name: str, shape: tuple[int, ...], kind: str) -> Field:
        like = SimpleNamespace(shape=shape, dtype=bool if kind == "logical" else kind)
        return loaded_whole(like, lambda: scipy.io.loadmat(path, variable_names=[name], mat_dtype=False)[name], name)

    return [variable(*entry) for entry in scipy.io.whosmat(path) if entry[2].startswith(_MATLAB_NUMBERS)]
