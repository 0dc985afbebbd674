"""The processor cores that this process may use."""

import os

_MOST_WORKERS = 8


def count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def workers() -> int:
    """Threads or devices to keep them busy with. More would mostly wait for Python, and each takes memory."""
    return min(count(), _MOST_WORKERS)
