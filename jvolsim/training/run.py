"""A run folder: its settings, its log and its checkpoints. It can be moved, and resumed on other devices."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Mapping
from typing import Any, Self

import jax
import numpy as np

from jvolsim import folders, hosts
from jvolsim.buckets import Place

FORMAT_VERSION = 1
LOG = "log.jsonl"

_SETTINGS = "run.json"


@dataclasses.dataclass(frozen=True)
class Run:
    path: Place
    settings: Mapping[str, Any]

    @classmethod
    def begin(
        cls, path: Place, settings: Mapping[str, Any], *, complete: Callable[[Any], Mapping[str, Any]] = dict
    ) -> Self:
        """A new run, or the one at `path` if it has the same settings once `complete` has filled in what they lack."""

        def stored() -> Mapping[str, Any]:
            if not is_run(path):
                folders.require_unused(path, "run")
                content = {"format": "jvolsim-run", "version": FORMAT_VERSION, "settings": settings}
                folders.write_json(path / _SETTINGS, content)
            return cls.open(path).settings

        run = cls(path, hosts.on_first(stored))
        # Every host checks its own, since one may have been given other flags or files.
        own = functools.partial(folders.require_same, path, complete(run.settings), settings)
        hosts.shared(lambda _: [own()], range(jax.process_count()))
        return run

    @classmethod
    def open(cls, path: Place) -> Self:
        content = folders.read_json(path / _SETTINGS)
        folders.require_version(path, content.get("version"), FORMAT_VERSION)
        return cls(path, content["settings"])

    def records(self) -> list[dict[str, Any]]:
        """The log's whole lines. A kill may have cut the last."""
        lines = log.read_bytes().split(b"\n")[:-1] if (log := self.path / LOG).is_file() else []
        return [json.loads(line) for line in lines]


def digest(weights: Any) -> str:
    """A short name for the values of a pytree."""
    return hashlib.sha256(b"".join(np.asarray(leaf).tobytes() for leaf in jax.tree.leaves(weights))).hexdigest()[:16]


def is_run(path: Place) -> bool:
    return (path / _SETTINGS).is_file()
