"""Where a distance comes from."""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jvolsim.metric.networks import Architecture


class Explanation(NamedTuple):
    """The mean of `map` and the sum of `scales` each equal the square of `distance`."""

    distance: Float[Array, "*batch"]
    map: Float[Array, "*cells"]
    """The squared distance around each cell: the fields' shape without channels, and 0 where cells are left out."""
    scales: Float[Array, "*batch scale"]
    """The share of each scale block, the finest first. Block b sees detail of about 2^(b+1) cells."""


def by_scale(architecture: Architecture, sums: Sequence[Any]) -> list[Any]:
    """Adds up the layers of each block."""
    blocks: dict[str, Any] = {}
    for (block, _), value in zip(architecture.layers, sums, strict=True):
        blocks[block] = blocks.get(block, 0) + value
    return list(blocks.values())


def spread(xp: ModuleType, densities: Sequence[Any], counted: Any) -> Any:
    """The layers' densities on the grid of `counted`, (x, y, z), with a mean that is the sum of them all."""
    levels: dict[tuple[int, ...], Any] = {}
    for density in densities:
        levels[density.shape] = levels[density.shape] + density if density.shape in levels else density
    total = functools.reduce(xp.add, (level.sum() for level in levels.values()))
    coarse, *finer = (levels[shape] for shape in sorted(levels, key=np.prod))
    for level in finer:
        coarse = _refine(xp, coarse, level.shape) + level
    cells = xp.where(counted, _refine(xp, coarse, counted.shape), 0)
    # Features reach a little way into the cells that are left out. Their part is shared among the others.
    kept = cells.mean()
    return cells * (total / xp.where(kept == 0, 1, kept))


def _refine(xp: ModuleType, density: Any, grid: tuple[int, ...]) -> Any:
    """Shares each cell's value among the finer cells around it, by a tent, and so keeps the sum."""
    precision = {"precision": "highest"} if xp is jnp else {}
    for axis, (old, new) in enumerate(zip(density.shape, grid, strict=True)):
        if old != new:
            # A strided layer centres its cell i on the cell 2i before it.
            place = np.minimum(np.arange(new) / round(new / old), old - 1)
            tents = np.maximum(1 - np.abs(place[:, None] - np.arange(old)), 1e-30)
            shares = (tents / tents.sum(axis=0)).astype(np.float32)
            density = xp.moveaxis(xp.tensordot(shares, density, (1, axis), **precision), 0, axis)
    return density
