"""Cuts a large grid into overlapping windows of one shape, so that they need one compilation."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

MAX_CELLS = 2**23
"""In a window. A larger field is streamed."""

Box = tuple[slice, ...]


class Tile(NamedTuple):
    window: Box
    """The cells to read. It starts on even ones."""
    core: Box
    """The cells that belong to this tile alone. Each side is `halo` or more inside the window, or at the grid's end."""

    def coarsened(self, factors: Sequence[int]) -> "Tile":
        def shrink(box: Box) -> Box:
            return tuple(slice(s.start // f, math.ceil(s.stop / f)) for s, f in zip(box, factors, strict=True))

        return Tile(shrink(self.window), shrink(self.core))

    @property
    def inner(self) -> Box:
        """The core, counted from the window's start."""
        return tuple(slice(c.start - w.start, c.stop - w.start) for c, w in zip(self.core, self.window, strict=True))


def cover(grid: Sequence[int], *, halo: int = 0, at_once: int = 1) -> list[Tile]:
    """Tiles whose cores hold each cell once, small enough to work on so many at once. `halo` is even."""
    counts = [1] * len(grid)

    def cores() -> list[int]:
        return [2 * math.ceil(size / count / 2) for size, count in zip(grid, counts, strict=True)]

    def windows() -> list[int]:
        return [min(size, core + 2 * halo + size % 2) for size, core in zip(grid, cores(), strict=True)]

    while at_once * math.prod(windows()) > MAX_CELLS and max(cores()) > max(halo, 2):
        # Files keep their last axis together, so it is cut last.
        counts[max(range(len(grid)), key=lambda axis: cores()[axis] / (2 if axis == len(grid) - 1 else 1))] += 1

    def along(size: int, core: int, window: int) -> list[tuple[slice, slice]]:
        starts = [(min(max(first - halo, 0), size - window), first) for first in range(0, size, core)]
        return [(slice(start, start + window), slice(first, min(first + core, size))) for start, first in starts]

    return [Tile(*zip(*parts, strict=True)) for parts in itertools.product(*map(along, grid, cores(), windows()))]
