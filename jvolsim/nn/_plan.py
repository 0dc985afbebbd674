"""How the CPU convolution cuts a volume into slabs, lines and blocks. See `_folding` for what it does with them."""

import dataclasses
import functools
import math

import numpy as np

from jvolsim.nn._geometry import Geometry

TILE = 4
"""Outputs along x that share one set of Winograd products."""

_SLAB_VALUES = 2**19  # Larger slabs leave the cache; smaller ones are too short to share among threads.
_WINOGRAD_FROM = 32  # On shorter axes it saves less than its many small steps cost, in running and compiling.
NARROW = 16  # XLA takes a slower routine unless one side of a convolution has more channels than this.


@functools.cache
def _vector_lanes() -> int:
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    return 16 if {"AVX512F", "X86_V4"} & set(features) else 8


@dataclasses.dataclass(frozen=True)
class Plan:
    """The sizes of one folded convolution over the axes (x, y, z)."""

    geometry: Geometry
    channels_in: int
    channels_out: int

    @property
    def winograd(self) -> bool:
        """Whether to filter along x with 2 products an output in place of 5. Shorter kernels do not repay it."""
        return (self.geometry.taps[0], self.geometry.strides[0]) == (5, 1) and self.geometry.outputs[
            0
        ] >= _WINOGRAD_FROM

    @functools.cached_property
    def block(self) -> int:
        """Outputs along z in a block. Longer blocks fill the vector registers, but multiply more zeros."""

        def cost(block: int) -> float:
            depth, width = self._depth(block), block * self.channels_out
            blocks = math.ceil(self.geometry.outputs[2] / block)
            # The constants are fitted to timings.
            work = blocks * (depth + 4) * (math.ceil(width / _vector_lanes()) + 0.5)
            slow_routine = max(depth, width) <= NARROW or (width <= 8 and depth % 2 == 1)
            ragged = (width % _vector_lanes() > 0) + (blocks * block > self.geometry.outputs[2])
            return work * (2 if slow_routine else 1) * 1.15**ragged

        return min(range(1, 17), key=cost)

    @property
    def blocks(self) -> int:
        return math.ceil(self.geometry.outputs[2] / self.block)

    @property
    def depth(self) -> int:
        """Values in the window of a block."""
        return self._depth(self.block)

    def _depth(self, block: int) -> int:
        return self.geometry.strides[1] * self.geometry.reach(2, block) * self.channels_in

    @property
    def line_taps(self) -> int:
        """The kernel's length along y, in lines. A line is as many cells as the stride."""
        return math.ceil(self.geometry.taps[1] / self.geometry.strides[1])

    @property
    def lines(self) -> int:
        return self.geometry.outputs[1] + self.line_taps - 1

    @property
    def rows(self) -> int:
        """Outputs along x in a slab."""
        total, multiple = self.geometry.outputs[0], TILE if self.winograd else 1
        that_fit = _SLAB_VALUES // (self.lines * self.blocks * self.depth * self.geometry.strides[0])
        worth_the_halo = max(2 * (self.geometry.taps[0] - 1), 1)
        slabs = max(2, math.ceil(total / max(that_fit, worth_the_halo)))
        return multiple * math.ceil(total / slabs / multiple)

    @property
    def slabs(self) -> int:
        return math.ceil(self.geometry.outputs[0] / self.rows)

    @property
    def padded_inputs(self) -> tuple[int, int, int]:
        """The input's size in whole slabs, lines and blocks."""
        reach = self.geometry.reach
        return (
            reach(0, self.slabs * self.rows),
            self.lines * self.geometry.strides[1],
            reach(2, self.blocks * self.block),
        )
