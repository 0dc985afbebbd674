"""Progress of long work, as log records. The command line draws those that carry a `fraction` as a bar."""

import logging
from collections.abc import Collection, Iterator
from typing import TypeVar

T = TypeVar("T")

log = logging.getLogger(__name__)


def report(task: str, fraction: float, detail: str = "") -> None:
    log.info(
        "%s: %.0f%% %s", task, 100 * fraction, detail, extra={"task": task, "fraction": fraction, "detail": detail}
    )


def track(items: Collection[T], task: str) -> Iterator[T]:
    for done, item in enumerate(items):
        report(task, done / len(items), f"({done} of {len(items)})")
        yield item
    if len(items):
        report(task, 1, f"({len(items)} of {len(items)})")
