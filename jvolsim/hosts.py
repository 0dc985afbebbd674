"""Work that the processes of a `jax.distributed` job share. All of them make the same calls, in the same order."""

import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

Item = TypeVar("Item")
Result = TypeVar("Result")

_ERRORS = {error.__name__: error for error in (ValueError, OSError, FloatingPointError)}


def several() -> bool:
    return jax.process_count() > 1


def is_first() -> bool:
    return jax.process_index() == 0


def shared(work: Callable[[Sequence[Item]], Iterable[Result]], items: Sequence[Item]) -> list[Result]:
    """Each process does the `work` of its share of the items, and all get all results, in order, by way of JSON.

    They all get its errors too. Else the others would wait for one that has left.
    """
    if not several():
        return list(work(items))
    count = jax.process_count()
    try:
        message = {"results": list(work(items[jax.process_index() :: count]))}
    except tuple(_ERRORS.values()) as error:
        message = {"error": [next(name for name, kind in _ERRORS.items() if isinstance(error, kind)), str(error)]}  # type: ignore[list-item]
    messages = _exchanged(message)
    if failure := next((message["error"] for message in messages if "error" in message), None):
        raise _ERRORS[failure[0]](failure[1])
    return [messages[i % count]["results"][i // count] for i in range(len(items))]


def on_first(work: Callable[[], Result]) -> Result:
    """The first process does it, and the others wait for its result."""
    return shared(lambda own: [work() for _ in own], [None])[0]


def from_first(arrays: Result) -> Result:
    """The first process's values, for a tree of NumPy arrays whose shapes they all know."""
    return multihost_utils.broadcast_one_to_all(arrays) if several() else arrays


def _exchanged(message: Any) -> list[Any]:
    text = json.dumps(message).encode()
    longest = int(multihost_utils.process_allgather(np.int32(len(text))).max())
    padded = text.ljust(1 << max(longest.bit_length(), 8))  # Few lengths, since each is compiled.
    return [json.loads(row.tobytes()) for row in multihost_utils.process_allgather(np.frombuffer(padded, np.uint8))]
