"""Sequence method B (Kohl et al., Sec. 4): a cut-out that moves through a field in equal steps, in space or time."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from jvolsim.data.field import TIME, Field
from jvolsim.data.systems import FRAMES
from jvolsim.metric import resampling

SPACE = "space"

_DIRECTIONS = 200


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cutouts:
    """Lengths are in the source's cells, and times in its steps. Both are rounded, so that values stay as stored."""

    source: Field
    """(time, x, y, z, channel)."""
    size: int
    """Cells along each axis of a frame. An axis of the source that is too short for that gives fewer."""
    offset: Mapping[str, float]
    """The move from frame to frame: in `time`, along axes by their names, and in `space` in a random direction."""
    scales: Sequence[float] = (1,)
    """Cells of the source to one of a frame. Each sequence draws one."""
    weights: Sequence[float] = ()
    """How often each scale is drawn, if not equally."""
    jitter: float = 0
    """Each frame also moves at random, by up to this along each axis."""
    periodic: bool = False
    """Whether cut-outs may reach around the source's ends."""
    thinned: int = 0
    """If not 0, read only about this many cells of the source for each of a frame along each axis."""

    def __post_init__(self) -> None:
        if unknown := set(self.offset) - {SPACE, *self.source.dims[:-1]}:
            known = [
                SPACE,
                *(dim for dim, size in zip(self.source.dims[:-1], self.source.shape, strict=False) if size > 1),
            ]
            raise ValueError(f"There is no axis {unknown.pop()!r} to move along. The offset takes {', '.join(known)}.")
        if not any(self.offset.values()) or min(self.offset.get(TIME, 0), self.offset.get(SPACE, 0)) < 0:
            raise ValueError(
                f"The offset must move the cut-out, and forward in time and space, got {dict(self.offset)}."
            )

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(
            min(self.size, max(1, int(cells / min(self.scales)))) if cells > 1 else 1 for cells in self._extent[1:]
        )

    @property
    def longest(self) -> float:
        """The largest multiple of the offset that stays inside the source."""
        room, step = self._room(max(self.scales)), np.abs(self._step)
        limits = [
            *(room[step > 0] / step[step > 0]),
            *([room[1:].max() / self.offset[SPACE]] if self.offset.get(SPACE) else []),
        ]
        return float(min(limits)) / (FRAMES - 1)

    def sequence(self, rng: np.random.Generator, multiple: float = 1) -> Float[np.ndarray, "frame x y z channel"]:
        """From a random place, with `multiple` times the offset. Missing cells are NaN."""
        scale = rng.choice(self.scales, p=np.divide(self.weights, sum(self.weights)) if self.weights else None)
        path = np.rint(np.linspace(0, self._travel(rng, multiple, self._room(scale)), FRAMES)).astype(int)
        path -= path.min(axis=0)
        sides = self._sides(scale)
        free = np.where(self._wraps, self._extent, self._extent - sides - path.max(axis=0) + 1)
        corners = rng.integers(free) + path
        corners[:, 1:] += np.rint(rng.uniform(-self.jitter, self.jitter, (FRAMES, 3))).astype(int)
        corners = np.where(self._wraps, corners % self._extent, corners.clip(0, self._extent - sides))
        stride = max(1, int(scale / self.thinned)) if self.thinned else 1
        return np.stack([resized(self._window(corner, sides, stride), self.grid) for corner in corners])

    @property
    def _extent(self) -> np.ndarray:
        return np.array(self.source.shape[:-1])

    @property
    def _wraps(self) -> np.ndarray:
        return np.array([False, *(self.periodic,) * 3])

    @property
    def _step(self) -> np.ndarray:
        return np.array([self.offset.get(dim, 0.0) for dim in self.source.dims[:-1]])

    def _sides(self, scale: float) -> np.ndarray:
        return np.rint(np.array([0, *self.grid]) * scale).clip(1, self._extent).astype(int)

    def _room(self, scale: float) -> np.ndarray:
        return np.where(self._wraps, self._extent - 1, self._extent - self._sides(scale))

    def _travel(self, rng: np.random.Generator, multiple: float, room: np.ndarray) -> np.ndarray:
        """The whole move, in the first of many random directions in which it fits."""
        directions = np.concatenate([rng.standard_normal((_DIRECTIONS, 3)) * (room[1:] > 0), np.eye(3), -np.eye(3)])
        directions /= np.linalg.norm(directions, axis=1, keepdims=True).clip(1e-9)
        steps = self._step + self.offset.get(SPACE, 0) * np.pad(directions[directions.any(axis=1)], [(0, 0), (1, 0)])
        travels = (FRAMES - 1) * multiple * steps
        if not len(fitting := travels[(np.abs(travels) <= room + 1e-6).all(axis=1)]):
            spare = ", ".join(
                f"{dim} {n}" for dim, n, all_ in zip(self.source.dims, room, self._extent, strict=False) if all_ > 1
            )
            raise ValueError(
                f"{FRAMES} frames with the offset {dict(self.offset)} do not fit in the source, which has this much "
                f"room beside a cut-out: {spare}. Lower the offset, --size or --scales."
            )
        return fitting[0]

    def _window(self, corner: np.ndarray, sides: np.ndarray, stride: int) -> np.ndarray:
        def pieces(start: int, side: int, cells: int) -> list[slice]:
            beyond = [slice(0, start + side - cells, stride)] * int(start + side > cells)
            return [slice(start, start + side, stride), *beyond]

        along = list(map(pieces, corner[1:], sides[1:], self._extent[1:]))
        blocks = np.empty([*map(len, along), 1], object)
        for place, box in zip(np.ndindex(blocks.shape), itertools.product(*along), strict=True):
            blocks[place] = self.source[int(corner[0]), *box]
        return np.block(blocks.tolist())


def resized(values: Float[np.ndarray, "_x _y _z c"], grid: Sequence[int]) -> Float[np.ndarray, "x y z c"]:
    """Interpolated linearly, or filtered where the grid is coarser. A cell that is mostly missing is NaN."""
    if values.shape[:3] == tuple(grid):
        return np.where(np.isfinite(values), values, np.float32("nan"))
    known = np.isfinite(values)
    parts = np.stack([np.where(known, values, 0), known], dtype=np.promote_types(values.dtype, np.float32))
    for axis, (old, new) in enumerate(zip(values.shape, grid, strict=False), start=1):
        if old != new:
            tents = resampling.tents((np.arange(new) + 0.5) * old / new - 0.5, old, max(1, old / new))
            parts = resampling.along(np, tents / tents.sum(axis=1, keepdims=True), parts, axis)
    return parts[0] / np.where(parts[1] >= 0.5, parts[1], np.nan)
