"""The shapes of a convolution, which every back end works from."""

import dataclasses
from typing import Literal

Role = Literal["input", "kernel", "output"]
ROLES: tuple[Role, ...] = ("input", "kernel", "output")

Sizes = tuple[int, ...]
Padding = tuple[tuple[int, int], ...]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Geometry:
    """A convolution of (batch, *inputs, channel) with a kernel (*taps, in, out). One entry an axis."""

    inputs: Sizes
    taps: Sizes
    strides: Sizes
    padding: Padding
    periodic: tuple[bool, ...] = ()
    """The axes whose padding wraps around. That of the others is zeros."""

    @property
    def outputs(self) -> Sizes:
        axes = zip(self.inputs, self.taps, self.strides, self.padding, strict=True)
        return tuple((size + low + high - taps) // stride + 1 for size, taps, stride, (low, high) in axes)

    def shape_of(self, unknown: Role, first: Sizes, second: Sizes) -> Sizes:
        """`first` and `second` are the shapes of the two that are known, in the order of `ROLES`."""
        match unknown:
            case "output":
                return (first[0], *self.outputs, second[-1])
            case "input":
                return (second[0], *self.inputs, first[-2])
            case "kernel":
                return (*self.taps, first[-1], second[-1])

    def reach(self, axis: int, outputs: int) -> int:
        """How many padded inputs a run of outputs reads along an axis."""
        return (outputs - 1) * self.strides[axis] + self.taps[axis]
