"""What the commands print: results on standard output, progress and warnings on standard error."""

import contextlib
import json
import logging
import math
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from jvolsim import buckets

_SECONDS_BETWEEN_LINES = 10


def printable(text: str) -> str:
    """With control characters spelled out, so that a name in a file cannot steer the terminal."""
    return "".join(c if c.isprintable() or c == "\n" else c.encode("unicode_escape").decode() for c in text)


def say(text: str = "") -> None:
    print(printable(text))


def table(header: Sequence[str], rows: Iterable[Sequence[str]], *, text_columns: int = 1) -> None:
    """Never cut to the terminal's width: a name or a figure with its end missing would mislead."""
    lines = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = (
            cell.ljust(n) if i < text_columns else cell.rjust(n)
            for i, (cell, n) in enumerate(zip(line, widths, strict=True))
        )
        print("  ".join(cells).rstrip())


def print_json(content: Any) -> None:
    def strict(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: strict(item) for key, item in value.items()}
        if isinstance(value, list):
            return [strict(item) for item in value]
        return None if isinstance(value, float) and not math.isfinite(value) else value

    print(json.dumps(strict(content), indent=2, allow_nan=False))


def require_writable(path: Path, *, overwrite: bool, inputs: Iterable[Path] = ()) -> None:
    """Checked before the work begins."""
    buckets.local(path)
    if path.exists() and any(path.samefile(source) for source in inputs if source.exists()):
        raise FileExistsError(f"{path} is one of the inputs. Choose another name.")
    if path.is_dir() or (path.exists() and not overwrite):
        raise FileExistsError(f"{path} already exists. Choose another name, or give --overwrite.")
    path.parent.mkdir(parents=True, exist_ok=True)


@contextlib.contextmanager
def showing_progress() -> Iterator[None]:
    """A bar on a terminal, and a plain line now and then in a log."""
    logger = logging.getLogger("jvolsim")
    handler, level = _Bars() if sys.stderr.isatty() else _Lines(), logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = True
        handler.close()


class _Lines(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self._last = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if not hasattr(record, "fraction") or time.monotonic() - self._last > _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(printable(record.getMessage()), file=sys.stderr, flush=True)


class _Bars(logging.Handler):
    def __init__(self) -> None:
        import rich.console
        import rich.progress

        super().__init__()
        columns: tuple[Any, ...] = (*rich.progress.Progress.get_default_columns(), "{task.fields[detail]}")
        self._bars = rich.progress.Progress(
            *columns, console=rich.console.Console(stderr=True), transient=True, redirect_stdout=False
        )
        self._tasks: dict[str, rich.progress.TaskID] = {}

    def emit(self, record: logging.LogRecord) -> None:
        entries = record.__dict__
        if "fraction" not in entries:
            self._bars.console.print(printable(record.getMessage()), markup=False, highlight=False, soft_wrap=True)
            return
        if (task := entries["task"]) not in self._tasks:
            self._tasks[task] = self._bars.add_task(task, total=1, detail="")
            self._bars.start()
        self._bars.update(self._tasks[task], completed=entries["fraction"], detail=entries["detail"])
        if entries["fraction"] >= 1:
            self._bars.remove_task(self._tasks.pop(task))
        if not self._tasks:
            self._bars.stop()

    def close(self) -> None:
        if self._tasks:
            self._bars.stop()
        super().close()
