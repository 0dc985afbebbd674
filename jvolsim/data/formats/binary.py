"""Arrays that are stored as they lie in memory: raw files, MITgcm's .data with its .meta, .npy and .npz."""

import dataclasses
import logging
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from jvolsim.data.field import MAX_BYTES, TIME, Box, Field, loaded_whole

_log = logging.getLogger(__name__)
_MAX_META_BYTES = 2**16
_GLIMPSE = 2**20


class _Header(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype
    order: Literal["C", "F"] = "C"


def raw(path: Path, shape: Sequence[int] | None = None, dtype: Any = None) -> list[Field]:
    if path.suffix == ".data" and path.with_suffix(".meta").is_file():
        return _mitgcm(path)
    if shape is None:
        raise ValueError(f"its {path.stat().st_size:,} bytes have no header. Give --shape, with the fastest axis last")
    if not shape or min(shape) < 1:
        raise ValueError(f"a shape needs sizes of 1 or more, got {tuple(shape)}")
    header = _Header(tuple(shape), np.dtype(dtype or "<f4"))
    field = _mapped(path, header)
    _warn_if_scrambled(path, header)
    return [field]


def npy(path: Path) -> list[Field]:
    with path.open("rb") as file:
        return [_mapped(path, _read_header(file), offset=file.tell())]


def npz(path: Path) -> list[Field]:
    def member(archive: zipfile.ZipFile, entry: str) -> Field:
        def load() -> np.ndarray:
            with np.load(path) as arrays:
                return np.asarray(arrays[entry])

        with archive.open(entry) as file:
            return loaded_whole(_read_header(file), load, entry.removesuffix(".npy"))

    with zipfile.ZipFile(path) as archive:
        return [member(archive, entry) for entry in archive.namelist() if entry.endswith(".npy")]


def _read_header(file: IO[bytes]) -> _Header:
    if file.read(1) == b"\x80":
        raise ValueError("it is a pickle, and pickles are never run")
    file.seek(0)
    version = np.lib.format.read_magic(file)
    read = np.lib.format.read_array_header_1_0 if version == (1, 0) else np.lib.format.read_array_header_2_0
    shape, fortran, dtype = read(file)
    return _Header(shape, dtype, "F" if fortran else "C")


def _mapped(path: Path, header: _Header, *, offset: int = 0, dims: Sequence[str] = ()) -> Field:
    if header.dtype.hasobject:
        raise ValueError("it holds pickled objects, and pickles are never run")

    def read(box: Box) -> np.ndarray:
        # Mapped anew each time, so that pages already read do not stay in this process's memory.
        return np.array(np.memmap(path, header.dtype, "r", offset, header.shape, header.order)[box])

    field, found = Field.of(header, dims=dims, read=read), path.stat().st_size - offset
    if field.nbytes != found:
        excess = f", over the limit of {MAX_BYTES >> 30} GiB" * (field.nbytes > MAX_BYTES)
        raise ValueError(
            f"shape {field.shape} of {field.dtype} takes {field.nbytes} bytes{excess}, but there are {found}"
        )
    return field


def _warn_if_scrambled(path: Path, header: _Header) -> None:
    """The reversed shape and the other byte order fit the same file, but only the right ones give a smooth field."""
    values = np.fromfile(path, header.dtype, _GLIMPSE)

    def roughness(values: np.ndarray, lag: int) -> float:
        with np.errstate(all="ignore"):
            numbers = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
            return float(np.mean(np.abs(numbers[lag:] - numbers[:-lag])) / np.mean(np.abs(numbers - numbers.mean())))

    if header.dtype.kind not in "iuf" or not 4 < min(header.shape) <= max(header.shape) < len(values):
        return
    if roughness(values.byteswap(), 1) < roughness(values, 1) / 2:
        _log.warning("%s looks scrambled, and is smoother with --dtype '%s'.", path, header.dtype.newbyteorder().str)
    elif roughness(values, header.shape[0]) < roughness(values, header.shape[-1]) / 2:
        _log.warning(
            "%s looks scrambled, and is smoother with --shape %s.", path, ",".join(map(str, header.shape[::-1]))
        )


def _mitgcm(path: Path) -> list[Field]:
    """The .meta lists each axis as its whole size, first cell and last cell, x first. The values are big-endian."""
    meta = path.with_suffix(".meta")
    with meta.open(encoding="utf-8-sig") as file:
        text = file.read(_MAX_META_BYTES)
    entries = dict(re.findall(r"\b(\w{1,20})\s{0,20}=\s{0,20}[\[{]([^\[\]{}]*)[\]}]", text))
    bounds = [int(number) for number in re.findall(r"-?\d+", entries.get("dimList", ""))]
    precision = entries.get("dataprec", entries.get("format", "")).strip(" '")
    if len(bounds) not in (6, 9) or precision not in ("float32", "float64"):
        raise ValueError(f"{meta.name} must give a dimList for two or three axes, and a dataprec of float32 or float64")
    grid = [last - first + 1 for first, last in zip(bounds[1::3], bounds[2::3], strict=True)][::-1]
    header = _Header((int(entries.get("nrecords", 1)), *grid), np.dtype(precision).newbyteorder(">"))
    if min(header.shape) < 1:
        raise ValueError(f"{meta.name} gives the empty shape {header.shape}")
    records = _mapped(path, header, dims=[TIME, *"zyx"[-len(grid) :]])
    if "missingValue" in entries:
        missing = header.dtype.type(entries["missingValue"].strip())
        records = records.mapped(lambda values, _: np.where(values == missing, np.nan, values))
    names = [name.strip() for name in re.findall(r"'([^']*)'", entries.get("fldList", ""))]
    if len(names) not in (0, 1, header.shape[0]):
        raise ValueError(f"{meta.name} spreads {len(names)} fields over {header.shape[0]} records, without saying how")
    if len(names) < header.shape[0] > 1:
        return [dataclasses.replace(records, name="".join(names))]
    return [dataclasses.replace(records.isel({TIME: i}), name=name) for i, name in enumerate(names or [""])]
