"""Keeps all devices busy, and a CPU's cores: the layers of one small network are too short to be shared among them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

from jvolsim import cores, progress
from jvolsim.nn import _batches

Item = TypeVar("Item")
Result = TypeVar("Result")

_SHARED_VALUES = 2**25  # Larger work keeps the cores busy by itself, and would multiply the memory.


def gains_from_threads(*arguments: Any) -> bool:
    """Whether a jitted call on these would run now, and on the CPU."""
    leaves = jax.tree.leaves(arguments)
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) and _batches.on_cpu()


def compiler_options(devices: Sequence[jax.Device]) -> dict[str, Any]:
    """For a program that runs on all of these. If they are a core each, threads within a layer get in the way."""
    if devices[0].platform != "cpu" or len(devices) < max(cores.count(), 2):
        return {}
    return {"xla_disable_hlo_passes": "cpu-parallel-task-assigner", "xla_cpu_multi_thread_eigen": False}


def side_by_side(function: Callable[..., Result], shared: Any, items: Sequence[Any]) -> list[Result]:
    """`function(shared, item)` for each item. The function is jitted, and has no effects."""
    if (count := min(len(items), cores.workers())) == 1 or not gains_from_threads(shared, items):
        return [function(shared, item) for item in items]
    with _threads([jax.default_device.value] * count) as pool:
        return list(pool.map(lambda item: jax.block_until_ready(function(shared, item)), items))


def spread(
    function: Callable[[Item], Result], items: Sequence[Item], *, values: int | None, task: str | None = None
) -> list[Result]:
    """`function(item)` for each item, on all local devices. It shows progress if the `task` has a name.

    `values` is about how many an item holds in memory. With None, the items are taken one at a time.
    """
    count = min(workers(values), max(len(items), 1))
    # A CPU's devices are the same cores, and each would compile the work again.
    with _threads([None] * count if _batches.on_cpu() else jax.local_devices()[:count]) as pool:
        results = pool.map(function, items) if count > 1 else map(function, items)
        return [next(results) for _ in (progress.track(items, task) if task else items)]


def workers(values: int | None) -> int:
    """How many items `spread` takes at once."""
    if values is None:
        return 1
    return min(cores.workers(), max(_SHARED_VALUES // values, 1)) if _batches.on_cpu() else jax.local_device_count()


@contextlib.contextmanager
def _threads(devices: Sequence[Any]) -> Iterator[ThreadPoolExecutor]:
    """One for each device. JAX's modes belong to a thread, and one of them decides what a 64-bit argument becomes."""
    modes = [(jax.enable_x64(jax.enable_x64.value), jax.default_device(device)) for device in devices]
    waiting = list(modes)

    def begin() -> None:
        for mode in waiting.pop():
            mode.__enter__()  # It ends with the thread.

    pool = ThreadPoolExecutor(len(devices), initializer=begin)
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)
