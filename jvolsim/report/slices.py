"""The planes that a report shows: the reference, each candidate and its map, at the same few places."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jvolsim.comparison import Ranking, locating
from jvolsim.data.field import Field

_PLACES = 12
_PIXELS = 288


class Place(NamedTuple):
    step: int
    position: int
    """Along the axis that is cut."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Shown:
    """One candidate. Its planes are (place, row, column)."""

    index: int
    values: np.ndarray
    map: np.ndarray
    scales: np.ndarray
    whereabouts: str


@dataclasses.dataclass(frozen=True, kw_only=True)
class Slices:
    step: int
    """The step at which the candidates are furthest away. Volumes, scales and spectra are shown for it."""
    labels: Sequence[str]
    start: int
    """The place with the largest difference."""
    axes: Sequence[str]
    reference: np.ndarray
    candidates: Sequence[Shown]


def take(ranking: Ranking, candidates: Sequence[int]) -> Slices:
    """Volumes are cut along their first axis at one step. Planes are shown at several steps."""
    series, grid = ranking.series, ranking.series.reference.shape[1:4]
    scored = ranking.scored
    step = scored[int(np.argmax(np.nansum([ranking.results[i].steps["volsim"][scored] for i in candidates], axis=0)))]
    axis = grid.index(1) if 1 in grid else 0
    stride, dims = math.ceil(max(np.delete(grid, axis)) / _PIXELS), list(series.reference.dims[1:4])
    cut, coords = dims.pop(axis), series.reference.coords
    # Rows and columns run the way their coordinates rise, so that north is up.
    flips = tuple(1 + i for i, dim in enumerate(dims) if dim in coords and coords[dim][0] > coords[dim][-1])

    def explained(index: int, step: int) -> tuple[np.ndarray, np.ndarray, str]:
        explanation = ranking.explain(index, step)
        cells = _shrunk(np.moveaxis(np.asarray(explanation.map), axis, 0), stride)
        return cells, np.asarray(explanation.scales), locating.whereabouts(ranking, explanation, step)

    found = {index: explained(index, step) for index in candidates}
    if grid[axis] == 1:
        places = [Place(other, 0) for other in sorted({step, *_evenly(scored)})]
        labels = [f"time {series.label(place.step)}" * (series.steps > 1) for place in places]
    else:
        peaks = [int(np.argmax(cells.max(axis=(1, 2)))) for cells, _, _ in found.values()]
        places = [Place(step, position) for position in sorted({*peaks, *_evenly(range(grid[axis]))})]
        labels = [f"{cut}: slice {place.position} of {grid[axis]}" for place in places]

    def planes(field: Field) -> np.ndarray:
        thinned = field.isel(dict.fromkeys(dims, slice(None, None, stride)))
        values = np.stack([thinned.isel({cut: place.position})[place.step] for place in places]).astype(float)
        return np.flip(values[..., 0] if values.shape[-1] == 1 else np.hypot.reduce(values, axis=-1), flips)

    reference = planes(series.reference)

    def shown(index: int) -> Shown:
        maps = np.stack([(found[index] if p.step == step else explained(index, p.step))[0][p.position] for p in places])
        left_out = ~np.isfinite(reference)
        values, cells = (
            np.where(left_out, np.nan, x) for x in (planes(series.candidates[index][1]), np.flip(maps, flips))
        )
        return Shown(index=index, values=values, map=cells, scales=found[index][1], whereabouts=found[index][2])

    everyone = [shown(index) for index in candidates]
    start = int(np.argmax(np.nan_to_num([candidate.map for candidate in everyone]).max(axis=(0, 2, 3))))
    return Slices(step=step, labels=labels, start=start, axes=dims, reference=reference, candidates=everyone)


def _evenly(items: Sequence[int]) -> list[int]:
    return [items[round(place)] for place in np.linspace(0, len(items) - 1, _PLACES)]


def _shrunk(planes: np.ndarray, stride: int) -> np.ndarray:
    """By the largest value of each square, so that a small defect stays in sight."""
    for axis in (1, 2):
        planes = np.maximum.reduceat(planes, np.arange(0, planes.shape[axis], stride), axis=axis)
    return planes
