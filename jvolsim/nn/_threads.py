"""Keeps a CPU's cores busy: the layers of one small network are too short to be shared well among them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

from jvolsim import cores
from jvolsim.nn import _batches

Result = TypeVar("Result")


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
    if len(items) == 1 or not gains_from_threads(shared, items):
        return [function(shared, item) for item in items]
    # JAX's modes belong to a thread, and this one decides what a 64-bit argument becomes.
    wide = jax.enable_x64.value

    def run(item: Any) -> Result:
        with jax.enable_x64(wide):
            return jax.block_until_ready(function(shared, item))

    with ThreadPoolExecutor(len(items) - 1) as pool:
        others = pool.map(run, items[1:])
        return [function(shared, items[0]), *others]
