"""A run folder: its settings, its log and its checkpoints. It can be moved, and resumed on other devices."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np

from jvolsim import folders

FORMAT_VERSION = 1

_SETTINGS = "run.json"


@dataclasses.dataclass(frozen=True)
class Run:
    path: Path
    settings: Mapping[str, Any]

    @classmethod
    def begin(
        cls, path: Path, settings: Mapping[str, Any], *, complete: Callable[[Any], Mapping[str, Any]] = dict
    ) -> Self:
        """A new run, or the one at `path` if it has the same settings once `complete` has filled in what they lack."""
        if is_run(path):
            folders.require_same(path, complete(cls.open(path).settings), settings)
        else:
            folders.require_unused(path, "run")
            folders.write_json(
                path / _SETTINGS, {"format": "jvolsim-run", "version": FORMAT_VERSION, "settings": settings}
            )
        return cls.open(path)

    @classmethod
    def open(cls, path: Path) -> Self:
        content = folders.read_json(path / _SETTINGS)
        folders.require_version(path, content.get("version"), FORMAT_VERSION)
        return cls(path, content["settings"])

    @property
    def checkpoints(self) -> Path:
        return self.path.resolve() / "checkpoints"

    @property
    def _log(self) -> Path:
        return self.path / "log.jsonl"

    def records(self) -> list[dict[str, Any]]:
        """The log's whole lines. A kill may have cut the last."""
        lines = self._log.read_bytes().split(b"\n")[:-1] if self._log.exists() else []
        return [json.loads(line) for line in lines]

    def record(self, entries: Mapping[str, Any]) -> None:
        strict = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in entries.items()}
        with self._log.open("a") as log:
            log.write(json.dumps(strict) + "\n")

    def rewind_log(self, step: int) -> None:
        """Drops the records of steps after a checkpoint, which are about to be taken again."""
        kept = [json.dumps(record) + "\n" for record in self.records() if record["step"] <= step]
        folders.write_whole(self._log, "".join(kept).encode())


def digest(weights: Any) -> str:
    """A short name for the values of a pytree."""
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(weights))).hexdigest()[:16]


def is_run(path: Path) -> bool:
    return (path / _SETTINGS).is_file()
