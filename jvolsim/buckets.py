"""Folders in Google Cloud Storage and S3, reached through tensorstore, which finds the credentials."""

import dataclasses
import functools
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

_DRIVERS = {"gs": "gcs", "s3": "s3"}
_RETRIES = 6  # About a minute in all. tensorstore's own 32 would wait a quarter of an hour for a mistyped endpoint.


@dataclasses.dataclass(frozen=True)
class Remote:
    """A file or a folder in a bucket, with those methods of `Path` that data sets and runs need."""

    scheme: str
    bucket: str
    key: PurePosixPath

    def __str__(self) -> str:
        return f"{self.scheme}://{self.bucket / self.key}"

    def __truediv__(self, name: str) -> "Remote":
        return dataclasses.replace(self, key=self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def suffix(self) -> str:
        return self.key.suffix

    def is_file(self) -> bool:
        return bool(self.key.name) and any(key == str(self.key) for key in self._keys(str(self.key), f"{self.key}\0"))

    def is_dir(self) -> bool:
        return bool(self.files())

    def exists(self) -> bool:
        return self.is_file() or self.is_dir()

    def read_bytes(self) -> bytes:
        found = self._finished(self._store.read(str(self.key)))
        if found.state != "value":
            raise FileNotFoundError(f"There is no file {self}.")
        return found.value

    def write_bytes(self, content: bytes) -> None:
        """In one step, as all writes to a bucket are."""
        self._finished(self._store.write(str(self.key), content))

    def files(self) -> list[str]:
        """Those in this folder at any depth, relative to it."""
        return [name for key in self._keys(*self._span) if (name := key.removeprefix(self._span[0]))]

    def remove_files(self) -> None:
        self._finished(self._store.delete_range(self._store.KeyRange(*self._span)))

    @property
    def kvstore(self) -> dict[str, Any]:
        """This folder, as tensorstore specifies it."""
        driver = _DRIVERS[self.scheme]
        retries = {f"{driver}_request_retries": {"max_retries": _RETRIES}}
        spec = {"driver": driver, "bucket": self.bucket, "path": self._span[0], "context": retries}
        settings = {"endpoint": os.environ.get("AWS_ENDPOINT_URL"), "aws_region": os.environ.get("AWS_REGION")}
        return spec | {name: value.rstrip("/") for name, value in settings.items() if value and driver == "s3"}

    @property
    def _span(self) -> tuple[str, str]:
        """Of the keys in this folder. "0" follows "/"."""
        return (f"{self.key}/", f"{self.key}0") if self.key.name else ("", "")

    @functools.cached_property
    def _store(self) -> Any:
        import tensorstore

        return self._finished(tensorstore.KvStore.open(self.kvstore | {"path": ""}))

    def _keys(self, first: str, end: str) -> list[str]:
        return [key.decode() for key in self._finished(self._store.list(self._store.KeyRange(first, end)))]

    def _finished(self, future: Any) -> Any:
        try:
            return future.result()
        except ValueError as error:
            raise OSError(f"{self} cannot be reached: {str(error).partition(' [')[0]}") from error


Place = Path | Remote
Named = str | os.PathLike[str] | Remote


def place(name: Named) -> Place:
    """From a path, or a gs:// or s3:// address. A `Path` of an address has lost a slash, and counts too."""
    if isinstance(name, Remote):
        return name
    if not (address := re.fullmatch(r"([a-z][a-z\d]+):/+([^/]+)/*(.*)", os.fspath(name), re.IGNORECASE)):
        return Path(name).expanduser()
    if address[1].lower() not in _DRIVERS:
        raise ValueError(f"{name} is not a path, and the only addresses known are gs://BUCKET/... and s3://BUCKET/...")
    return Remote(address[1].lower(), address[2], PurePosixPath(address[3]))


def local(name: Named) -> Path:
    if isinstance(path := place(name), Remote):
        raise ValueError(f"Only data sets, runs and weights can be in a bucket, and {path} is not one of those here.")
    return path


def kvstore(folder: Place) -> dict[str, Any]:
    return folder.kvstore if isinstance(folder, Remote) else {"driver": "file", "path": f"{folder.resolve()}/"}


class Claim:
    """A file that several processes may want to write. A write fails if another has come since this one looked."""

    def __init__(self, folder: Place, name: str) -> None:
        import tensorstore

        self._store, self._name = tensorstore.KvStore.open(kvstore(folder)).result(), name
        found = self._store.read(name).result()
        self.content, self._generation = found.value, found.stamp.generation

    def write(self, content: bytes) -> bool:
        written = self._store.write(self._name, content, if_equal=self._generation).result().generation
        self._generation = written or self._generation
        return bool(written)
