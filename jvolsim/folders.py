"""Folders that jvolsim writes and comes back to: data sets and runs. A JSON file in each says what it is."""

import contextlib
import io
import json
import os
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

from jvolsim.buckets import Place, Remote

_UNFINISHED = (".part", ".__lock")
"""The endings of files that are being written, by us and by tensorstore."""


def write_whole(path: Place, content: bytes) -> None:
    """Replaces a file in one step, so that a kill leaves the old content or the new."""
    if isinstance(path, Remote):
        path.write_bytes(content)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + _UNFINISHED[0])
    with unfinished.open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())
    unfinished.replace(path)


def write_json(path: Place, content: Mapping[str, Any]) -> None:
    write_whole(path, as_json(content))


def as_json(content: Mapping[str, Any]) -> bytes:
    return json.dumps(content, indent=2, allow_nan=False).encode()


def remove(folder: Place) -> None:
    if isinstance(folder, Remote):
        folder.remove_files()
    else:
        shutil.rmtree(folder, ignore_errors=True)


def opened(file: Place) -> BinaryIO:
    return io.BytesIO(file.read_bytes()) if isinstance(file, Remote) else file.open("rb")


def read_json(path: Place) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def npz_holds(path: Place, array: str) -> bool:
    if path.suffix != ".npz" or not path.is_file():
        return False
    with opened(path) as file:
        return zipfile.is_zipfile(file) and f"{array}.npy" in zipfile.ZipFile(file).namelist()


@contextlib.contextmanager
def explained(file: object, kind: str) -> Iterator[None]:
    """Turns whatever a file of the wrong kind causes into an error that says so."""
    try:
        yield
    except Exception as error:  # Archives, pickles and arrays each have errors of their own.
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{file} cannot be read as {kind}: {cause}") from error


def is_used(folder: Place) -> bool:
    if isinstance(folder, Remote) or not folder.is_dir():
        return folder.exists()
    return any(entry.suffix not in _UNFINISHED for entry in folder.iterdir())


def require_unused(folder: Place, kind: str) -> None:
    if is_used(folder):
        raise FileExistsError(f"{folder} already exists and is not a {kind}. Choose another --out.")


def require_version(folder: Place, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise ValueError(
            f"{folder} has format version {found}, and this jvolsim reads up to version {newest}. Upgrade jvolsim."
        )


def require_same(folder: Place, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    """Refuses to resume work under other settings than it began with."""
    if differences := _differences(*json.loads(json.dumps([stored, wanted]))):
        raise ValueError(
            f"{folder} was begun with other settings: {'; '.join(differences)}. "
            "Repeat those to resume it, or choose another --out."
        )


def _differences(stored: Any, wanted: Any, name: str = "") -> list[str]:
    if isinstance(stored, Mapping) and isinstance(wanted, Mapping):
        return [line for key in {**stored, **wanted} for line in _differences(stored.get(key), wanted.get(key), key)]
    return [] if stored == wanted else [f"{name} was {stored}, not {wanted}"]
