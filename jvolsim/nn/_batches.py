"""How much to compute at once. A CPU is fastest while its work stays in cache, and an accelerator when it is full."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

_CACHED_VALUES = 2**17
_ACCELERATED_VALUES = 2**26  # A quarter of a gigabyte, of which a network holds some ten times as much.


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def at_once(values: int, *, cached: int = _CACHED_VALUES) -> int:
    """How many things of so many values each to take together."""
    return max((cached if on_cpu() else _ACCELERATED_VALUES) // values, 1)


def each(function: Callable[..., Any], *samples: Any, across: str | None = None, most: int | None = None) -> Any:
    """`vmap`, for a few samples at a time: `most`, or as many as suit the device.

    The devices of the mesh axis `across` share the samples, and each gets all results.
    """
    leaves = jax.tree.leaves(samples)
    count = len(leaves[0])
    if across is not None and (devices := lax.axis_size(across)) > 1:
        own = jax.tree.map(lambda leaf: _in_groups(leaf, devices)[lax.axis_index(across)], samples)
        results = each(function, *own, most=most)
        return jax.tree.map(lambda leaf: lax.all_gather(leaf, across, tiled=True)[:count], results)
    if count == 1:
        return jax.tree.map(lambda leaf: leaf[None], function(*jax.tree.map(lambda leaf: leaf[0], samples)))
    groups = math.ceil(count / (most or at_once(sum(leaf.size for leaf in leaves) // count)))
    if groups == 1:
        return jax.vmap(function)(*samples)
    if groups == count:
        return lax.map(lambda sample: function(*sample), samples)
    results = lax.map(lambda group: jax.vmap(function)(*group), jax.tree.map(lambda x: _in_groups(x, groups), samples))
    return jax.tree.map(lambda leaf: lax.collapse(leaf, 0, 2)[:count], results)


def _in_groups(samples: jax.Array, groups: int) -> jax.Array:
    """The last sample is repeated to fill them, so that they share their compiled code."""
    spare = jnp.repeat(samples[-1:], -len(samples) % groups, axis=0)
    return jnp.concatenate([samples, spare]).reshape(groups, -1, *samples.shape[1:])
