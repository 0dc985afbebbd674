"""Where a distance comes from."""

import functools
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Array, Float

from jvolsim.metric import resampling
from jvolsim.metric.networks import Architecture

_SPECKLE, _REACH = 2, 5  # In cells.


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


def spread(xp: ModuleType, densities: Sequence[Any], gaps: Any, counted: Any) -> Any:
    """The layers' densities on the grid (x, y, z), with a mean that is the sum of them all.

    `gaps` is the fields' squared difference. A feature can lie a few cells from its cause, so within that reach the
    density is moved to where the fields really differ.
    """
    levels: dict[tuple[int, ...], Any] = {}
    for density in densities:
        levels[density.shape] = levels[density.shape] + density if density.shape in levels else density
    total = functools.reduce(xp.add, (level.sum() for level in levels.values()))
    coarse, *finer = (levels[shape] for shape in sorted(levels, key=np.prod))
    for level in finer:
        coarse = _refine(xp, coarse, level.shape) + level
    gaps = _blur(xp, gaps, _SPECKLE)
    gaps = gaps / xp.maximum(_blur(xp, gaps, _REACH), 1e-30)
    cells = xp.where(counted, gaps * _blur(xp, _refine(xp, coarse, counted.shape), _SPECKLE), 0)
    kept = cells.mean()
    return cells * (total / xp.where(kept == 0, 1, kept))


def _refine(xp: ModuleType, density: Any, grid: tuple[int, ...]) -> Any:
    """Shares each cell's value among the finer cells around it, and so keeps the sum."""
    for axis, (old, new) in enumerate(zip(density.shape, grid, strict=True)):
        if old != new:
            # A strided layer centres its cell i on the cell 2i before it.
            tents = resampling.tents(np.minimum(np.arange(new) / round(new / old), old - 1), old) + 1e-12
            density = resampling.along(xp, tents / tents.sum(axis=0), density, axis)
    return density


def _blur(xp: ModuleType, values: Any, radius: int) -> Any:
    for axis, size in enumerate(values.shape):
        tents = resampling.tents(np.arange(size), size, radius)
        values = resampling.along(xp, tents / tents.sum(axis=1, keepdims=True), values, axis)
    return values


def squared_gaps(xp: ModuleType, first: Any, second: Any) -> Any:
    """Summed over the channels."""
    return functools.reduce(xp.add, xp.unstack((first - second) ** 2, axis=-1))
