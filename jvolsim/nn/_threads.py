"""Keeps a CPU's cores busy: the layers of one small network are too short to be shared well among them."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")


def gains_from_threads(*arguments: Any) -> bool:
    """Whether a jitted call on these would run now, and on the CPU."""
    leaves = jax.tree.leaves(arguments)
    return not any(isinstance(leaf, jax.core.Tracer) for leaf in leaves) and jax.default_backend() == "cpu"


def examples_at_once(values: int) -> int | None:
    """How many examples to differentiate together, given the values in the first layer of one. None is all.

    A CPU is fastest while their activations stay in its cache.
    """
    import os

    return max(int(os.environ.get("CH", 2**17)) // values, 1) if jax.default_backend() == "cpu" else None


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
