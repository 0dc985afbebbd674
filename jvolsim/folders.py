"""Folders that jvolsim writes and comes back to: data sets and runs. A JSON file in each says what it is."""

import contextlib
import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

_UNFINISHED = ".part"
_MALFORMED = (ValueError, TypeError, LookupError, AttributeError, OverflowError, EOFError, zipfile.BadZipFile)


def write_whole(path: Path, content: bytes) -> None:
    """Replaces a file in one step, so that a kill leaves the old content or the new."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(path.name + _UNFINISHED)
    with unfinished.open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())
    unfinished.replace(path)


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_whole(path, json.dumps(content, indent=2, allow_nan=False).encode())


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is damaged: {error}") from error


def npz_holds(path: Path, array: str) -> bool:
    if path.suffix != ".npz" or not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return f"{array}.npy" in archive.namelist()


@contextlib.contextmanager
def explained(file: object, kind: str) -> Iterator[None]:
    """Turns whatever a file of the wrong kind causes into an error that says so."""
    try:
        yield
    except _MALFORMED as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ValueError(f"{file} cannot be read as {kind}: {cause}") from error


def require_unused(folder: Path, kind: str) -> None:
    if folder.exists() and (folder.is_file() or any(entry.suffix != _UNFINISHED for entry in folder.iterdir())):
        raise FileExistsError(f"{folder} already exists and is not a {kind}. Choose another --out.")


def require_version(folder: Path, found: object, newest: int) -> None:
    if found not in range(1, newest + 1):
        raise ValueError(
            f"{folder} has format version {found}, and this jvolsim reads up to version {newest}. Upgrade jvolsim."
        )


def require_same(folder: Path, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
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
