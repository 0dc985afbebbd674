"""The distance between fields that are too large to go through the network whole.

The network sees about 120 cells each way, too far for overlapping tiles. One scale block sees 8, and its output is an
eighth of its input. So all tiles go through block 0, then all tiles of its output through block 1, and so on. The
fields need only a shape and slicing, and are never in memory whole.
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jvolsim import nn, programs, progress
from jvolsim.metric import explanation, inputs, scaling, tiles
from jvolsim.metric.inputs import Layout
from jvolsim.metric.weights import Maps, Weights, flat_axis, stretch

_HALO = 8
_LAYERS_IN_BLOCK = 4

Reader = Callable[[tiles.Box], list[np.ndarray]]
"""From a box of cells to the reference's and the candidate's values there, each (x, y, z, c)."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class _Pass:
    """What is fixed while one block of one sample is streamed."""

    block: int
    channels: int
    flat: int | None
    keep: bool
    """Whether to keep each layer's density, or only its sum."""


def applies(weights: Weights, *arguments: Any) -> bool:
    """Whether a call with these fields, range and mask is streamed. JAX arrays are on the device already."""
    shape = getattr(arguments[0], "shape", ())
    on_device = any(isinstance(argument, jax.Array) for argument in arguments[:2]) or inputs.is_traced(arguments)
    return not on_device and weights.architecture.kind == "multiscale" and len(shape) > 1 and is_large(Layout(shape))


def is_large(layout: Layout) -> bool:
    return math.prod(layout.grid) > tiles.MAX_CELLS


def explain(
    weights: Weights, fields: Sequence[Any], value_range: Any, mask: Any, *, keep_map: bool
) -> explanation.Explanation:
    """As `Metric.explain`, but for an empty map unless `keep_map` is set."""
    layout = Layout(fields[0].shape)
    limits, mask = inputs.as_limits(value_range, layout), inputs.as_mask(mask, layout)
    scales = np.zeros((*layout.batch, weights.architecture.scales), np.float32)
    cells = np.zeros((*layout.batch, *(layout.grid if keep_map else (0,))), np.float32)
    for sample, index in enumerate(np.ndindex(*layout.batch, layout.parts)):
        read = functools.partial(_read, fields, mask, layout, index)
        with np.errstate(all="ignore"):
            found = _survey(read, layout.grid)
            ends = None if limits is None else limits[:, sample, None]
            chosen = scaling.Scaling.choose(np, found.lows, found.highs, ends, joint=isinstance(value_range, str))
            weight = np.where(found.equal[0], 0, 1) / found.share[0] / layout.parts
        densities = _densities(weights, functools.partial(_scaled, read, chosen), layout, keep_map)
        sums = [weight * density.sum(dtype=np.float64) for density in densities]
        scales[index[:-1]] += explanation.by_scale(weights.architecture, sums)
        if keep_map:
            gaps = np.empty(layout.grid, np.float32)
            for tile in tiles.cover(layout.grid):
                gaps[tile.core] = explanation.squared_gaps(np, *_scaled(read, chosen, tile.core))
            cells[index[:-1]] += np.float32(weight) * explanation.spread(np, densities, gaps, found.counted)
    shaped: Any = cells.reshape(layout.cells) if keep_map else cells
    return explanation.Explanation(jnp.sqrt(scales.sum(axis=-1)), shaped, jnp.asarray(scales))


def _read(fields: Sequence[Any], mask: Any, layout: Layout, index: tuple[int, ...], box: tiles.Box) -> list[np.ndarray]:
    """A `Reader` of one sample, in which the reference is NaN where the mask leaves it out."""
    channels = slice(None) if layout.parts == 1 else slice(index[-1], index[-1] + 1)
    key: Any = (*index[:-1], *box, channels)[: len(layout.shape)]
    shape = (*(side.stop - side.start for side in box), -1)
    first, second = (np.asarray(inputs.as_array(field[key])).reshape(shape) for field in fields)
    if mask is not None:
        first = np.where(np.broadcast_to(mask, layout.shape)[key].reshape(shape), first, np.nan)
    return [first, second]


def _survey(read: Reader, grid: Sequence[int]) -> scaling.Survey:
    """Of one sample, but with `counted` as its (x, y, z) cells."""
    counted: Any = np.zeros(grid, bool)
    parts = []
    for tile in tiles.cover(grid):
        found = scaling.survey(np, [values.reshape(1, 1, -1) for values in read(tile.core)], None)
        counted[tile.core] = found.counted.reshape(*counted[tile.core].shape, -1).any(axis=-1)
        parts.append((found.share * counted[tile.core].size / counted.size, found.lows, found.highs, found.equal))
    shares, lows, highs, equal = map(np.array, zip(*parts, strict=True))
    return scaling.Survey(counted, shares.sum(axis=0), lows.min(axis=0), highs.max(axis=0), equal.min(axis=0))


def _scaled(read: Reader, chosen: scaling.Scaling, box: tiles.Box) -> list[np.ndarray]:
    fields = read(box)
    with np.errstate(all="ignore"):
        return [chosen.apply(np, values, np.isfinite(fields[0])) for values in fields]


def _densities(weights: Weights, read: Reader, layout: Layout, keep: bool) -> list[np.ndarray]:
    """For each layer its density or, unless `keep` is set, the sum of that."""
    grid, densities = layout.grid, []
    for block in range(weights.architecture.scales):
        stage = _Pass(block, layout.sample[-1], flat_axis(layout.grid), keep)
        layers, outputs = _stream_block(weights, read, grid, stage)
        densities += layers
        grid, read = outputs[0].shape[:3], functools.partial(_cut, outputs)
    return densities


def _cut(fields: Sequence[np.ndarray], box: tiles.Box) -> list[np.ndarray]:
    return [field[box] for field in fields]


def _stream_block(weights: Weights, read: Reader, grid: Sequence[int], stage: _Pass) -> tuple[list[np.ndarray], ...]:
    """The densities of one block's layers, and the next block's two inputs."""
    stride = 2 if weights.architecture.pool else 1
    factors = [(1, 1, 1), *[(stride,) * 3] * (_LAYERS_IN_BLOCK - 1)]
    grids = [tuple(math.ceil(size / factor[0]) for size in grid) for factor in factors]
    own = slice(_LAYERS_IN_BLOCK * stage.block, _LAYERS_IN_BLOCK * (stage.block + 1))
    densities: list[Any] = [
        np.zeros(shape if stage.keep else (), np.float32 if stage.keep else np.float64) for shape in grids
    ]
    outputs: list[np.ndarray] = []
    for tile in _with_progress(tiles.cover(grid, halo=_HALO, at_once=2), stage.block):
        parts = [tile.coarsened(factor) for factor in factors]
        variances = [stretch(v, g, p.window) for v, g, p in zip(weights.variances[own], grids, parts, strict=True)]
        local = weights.replace(channels=weights.channels[own], variances=variances)
        maps, passed_on = zip(*nn.side_by_side(_through_block, (weights, stage), read(tile.window)), strict=True)
        found, passed_on = jax.device_get((_densities_of_block(local, *maps), passed_on))
        del maps  # Before the next tile's are made.
        for total, density, part, shape in zip(densities, found, parts, grids, strict=True):
            # Each density is a mean over the window, and must be one over the grid.
            inner = density[part.inner] * np.float32(density.size / math.prod(shape))
            total[part.core if stage.keep else ...] += inner if stage.keep else inner.sum(dtype=np.float64)
        outputs = outputs or [np.empty((*grids[-1], field.shape[-1]), np.float32) for field in passed_on]
        for output, field in zip(outputs, passed_on, strict=True):
            output[parts[-1].core] = field[parts[-1].inner]
    return densities, outputs


def _with_progress(cover: list[tiles.Tile], block: int) -> Iterator[tiles.Tile]:
    return progress.track(cover, f"Scale {block + 1}") if len(cover) > 1 else iter(cover)


@programs.jit
def _through_block(shared: tuple[Weights, _Pass], x: Array) -> tuple[Maps, Array]:
    weights, stage = shared
    return weights.through_block(stage.block, x, stage.channels, stage.flat)


_densities_of_block = programs.jit(Weights.densities)
