"""What a run writes as it trains. Every process holds the same state, so the first writes it for all."""

import contextlib
import json
import math
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import filelock
from orbax.checkpoint import v1 as ocp

from jvolsim import folders, hosts
from jvolsim.buckets import Claim, Remote
from jvolsim.training.run import LOG, Run
from jvolsim.training.update import Tree

_FOLDER = "checkpoints"
_WHOLE = "_CHECKPOINT_METADATA"
"""Of a checkpoint's files, this one goes into a bucket last."""


class Checkpoints(contextlib.ExitStack):
    """A run's log and its last checkpoint, which no other job may write while this is open."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._mirror: _Mirror | None = None

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as unless_opened:
            unless_opened.callback(self.close)
            hosts.on_first(self._open)
            unless_opened.pop_all()
        return self

    def _open(self) -> None:
        if isinstance(place := self._run.path, Remote):
            folder = Path(self.enter_context(tempfile.TemporaryDirectory()))
            self._mirror = _Mirror(place, folder)
        else:
            folder = place
        try:
            self.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
        except filelock.Timeout as error:
            raise _taken(folder) from error
        self._log, self._records = folder / LOG, Run(folder, self._run.settings).records()
        alone = ocp.Context()
        alone.multiprocessing.active_processes = {0}
        self.enter_context(alone)
        self._saved = self.enter_context(
            ocp.training.Checkpointer(
                folder.resolve() / _FOLDER,
                preservation_policy=ocp.training.preservation_policies.LatestN(1),
                cleanup_tmp_directories=True,
            )
        )

    def restore(self, start: Tree) -> tuple[Tree, dict[str, Any]]:
        """The NumPy arrays and the figures that were saved last, or else `start` and none."""
        state = start

        def load() -> dict[str, Any]:
            nonlocal state
            figures: Any = {}
            if self._saved.latest is not None:
                state, figures = self._saved.load(abstract_state=start), self._saved.metadata().custom_metadata
            # The steps after the checkpoint are about to be taken again.
            kept = [_line(record) for record in self._records if record["step"] <= figures.get("step", 0)]
            folders.write_whole(self._log, "".join(kept).encode())
            return figures

        figures = hosts.on_first(load)
        return hosts.from_first(state), figures

    def record(self, entries: Mapping[str, Any]) -> None:
        if hosts.is_first():
            with self._log.open("a") as log:
                log.write(_line(entries))

    def save(self, state: Tree, figures: dict[str, Any]) -> None:
        """`figures` has the `step`."""

        def save() -> None:
            self._saved.save(figures["step"], state, custom_metadata=figures, force=True)
            if self._mirror:
                self._mirror.upload(figures["step"])

        hosts.on_first(save)


class _Mirror:
    """A run in a bucket trains in a local copy: a bucket cannot rename a folder, add to a file or lock one."""

    def __init__(self, remote: Remote, local: Path) -> None:
        self._remote, self._local, self._log = remote, local, Claim(remote, LOG)
        folders.write_whole(local / LOG, self._log.content)
        names = (remote / _FOLDER).files()
        whole = [
            step for step, _, rest in (name.partition("/") for name in names) if rest == _WHOLE and step.isdecimal()
        ]
        last = max(whole, key=int, default=None)
        for name in names:
            if name.startswith(f"{last}/") and ".." not in Path(name).parts:
                folders.write_whole(local / _FOLDER / name, (remote / _FOLDER / name).read_bytes())

    def upload(self, step: int) -> None:
        if not self._log.write((self._local / LOG).read_bytes()):
            raise _taken(self._remote)
        source, stored = self._local / _FOLDER / str(step), self._remote / _FOLDER
        (stored / str(step)).remove_files()
        names = [file.relative_to(source).as_posix() for file in source.rglob("*") if file.is_file()]
        for name in sorted(names, key=_WHOLE.__eq__):
            (stored / str(step) / name).write_bytes((source / name).read_bytes())
        for other in {name.partition("/")[0] for name in stored.files()} - {str(step)}:
            (stored / other).remove_files()


def _line(entries: Mapping[str, Any]) -> str:
    strict = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in entries.items()}
    return json.dumps(strict) + "\n"


def _taken(run: object) -> OSError:
    return OSError(f"Another process is training in {run}. To train together, give --slurm or --coordinator.")
