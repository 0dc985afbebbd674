"""From arrays as users have them to the fields that the network takes: which axis is which, and what is refused."""

import dataclasses
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jvolsim.metric import alignment

ArrayLike = Any
"""Anything that NumPy can read, or a JAX array."""
ValueRange = Literal["joint"] | tuple[Any, Any] | None

MAX_CHANNELS = 16
_FEW = 4  # An axis this short may well be the components of a vector.


class AmbiguousAxesError(ValueError):
    """A shape that probably means something other than the rules would make of it."""


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Layout:
    """What the axes of an array mean."""

    shape: tuple[int, ...]

    def __post_init__(self) -> None:
        shape, grid, channels = self.shape, self.grid, self.channels
        if 0 in shape:
            raise ValueError(f"The field is empty: its shape is {shape}.")
        if len(shape) < 2 or grid.count(1) > 1:
            raise ValueError(f"A field needs two or three space axes that are longer than 1, got shape {shape}.")
        if len(shape) == 3 and 1 < shape[2] <= _FEW < min(shape[:2]):
            raise AmbiguousAxesError(
                f"Shape {shape} could be a plane of vectors or a thin volume. "
                "Pass field[:, :, None, :] for the plane, or field[..., None] for the volume."
            )
        if channels > MAX_CHANNELS or grid[0] <= _FEW < channels == grid[1] == grid[2]:
            raise AmbiguousAxesError(
                f"Shape {shape} would be a volume {grid} with {channels} channels, since channels come last "
                f"(at most {MAX_CHANNELS}). If they come first, pass np.moveaxis(field, -4, -1). "
                "For a batch of scalar volumes, pass field[..., None]."
            )

    @property
    def batch(self) -> tuple[int, ...]:
        return self.shape[:-4]

    @property
    def cells(self) -> tuple[int, ...]:
        """The shape without its channel axis."""
        return self.shape[:-1] if len(self.shape) > 3 else self.shape

    @property
    def grid(self) -> tuple[int, ...]:
        return (*self.cells[-3:], 1, 1, 1)[:3]

    @property
    def channels(self) -> int:
        return self.shape[-1] if len(self.shape) > 3 else 1

    @property
    def parts(self) -> int:
        """How many fields the channels are scored as: three go through the network together, others one by one."""
        return 1 if self.channels == 3 else self.channels

    @property
    def sample(self) -> tuple[int, ...]:
        """The shape of what goes through the network: one part of one entry of the batch."""
        return (*self.grid, self.channels // self.parts)

    def split(self, frames: Any) -> Any:
        """(frame, *shape) as (sample, frame, value)."""
        parted = frames.reshape(len(frames), -1, math.prod(self.grid), self.parts, self.sample[-1])
        return parted.transpose(1, 3, 0, 2, 4).reshape(-1, len(frames), math.prod(self.sample))

    def join(self, samples: Any) -> Any:
        """The inverse of `split`."""
        parted = samples.reshape(-1, self.parts, samples.shape[1], math.prod(self.grid), self.sample[-1])
        return parted.transpose(2, 0, 3, 1, 4).reshape(-1, *self.shape)

    def merge(self, samples: Any) -> Any:
        """(sample, ...) as (*batch, ...), by the mean over the parts."""
        return samples.reshape(*self.batch, self.parts, *samples.shape[1:]).mean(axis=len(self.batch))


def as_array(values: ArrayLike) -> Array | np.ndarray:
    """A JAX array as it is; anything else in the float type that holds its numbers, with masked cells as NaN."""
    array = values if isinstance(values, jax.Array) else np.asanyarray(values)
    if not any(jnp.issubdtype(array.dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)):
        raise ValueError(f"Fields must hold real numbers, got {array.dtype}.")
    if isinstance(array, jax.Array):
        return array
    exact = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
    return np.asarray(np.ma.filled(array.astype(exact, copy=False), np.nan))


def as_pair(reference: ArrayLike, candidate: ArrayLike) -> tuple[Any, Any]:
    """Two arrays of one shape. If both name their axes, as xarray's do, the candidate is aligned by them."""
    first, second = as_array(reference), as_array(alignment.aligned(candidate, alignment.Axes.of(reference)))
    require_same_shape(first, second)
    return first, second


def require_same_shape(reference: Any, candidate: Any) -> None:
    if reference.shape != candidate.shape:
        raise ValueError(f"The fields must have one shape, got {reference.shape} and {candidate.shape}.")


def as_stack(frames: ArrayLike) -> Any:
    """Frames along the first axis, from one array or from a list."""
    if isinstance(frames, list | tuple) and frames:
        arrays = [as_pair(frames[0], frame)[1] for frame in frames]
        return jnp.stack(arrays) if any(isinstance(array, jax.Array) for array in arrays) else np.stack(arrays)
    stack = as_array(frames)
    if not stack.ndim or not len(stack):
        raise ValueError(f"Expected one or more frames along the first axis, got shape {stack.shape}.")
    return stack


def as_mask(mask: ArrayLike | None, layout: Layout) -> Array | np.ndarray | None:
    """A mask with as many axes as the fields."""
    if mask is None:
        return None
    array = mask if isinstance(mask, jax.Array) else np.asarray(mask)
    if array.dtype != bool:
        raise ValueError(f"A mask must be boolean, True where cells count; got {array.dtype}.")
    channel_axes = len(layout.shape) - len(layout.cells)
    if array.shape == layout.shape:
        return array
    if array.shape not in (layout.cells, layout.cells[len(layout.batch) :]):
        raise ValueError(f"The mask has shape {array.shape}, but the fields have {layout.cells} cells.")
    return array.reshape((1,) * (len(layout.cells) - array.ndim) + array.shape + (1,) * channel_axes)


def as_limits(value_range: ValueRange, layout: Layout) -> Array | np.ndarray | None:
    """The ends of a fixed range as (2, sample), or None for one that the fields decide."""
    if value_range is None or (isinstance(value_range, str) and value_range == "joint"):
        return None
    traced = is_traced(value_range)
    numeric = not any(isinstance(end, str) for end in jax.tree.leaves(value_range))
    limits: Any = jnp.asarray(value_range) if traced else np.asarray(value_range if numeric else (), np.float64)
    fits = limits.shape in ((2,), (2, layout.parts))
    if not (fits and (traced or (np.isfinite(limits).all() and (limits[0] < limits[1]).all()))):
        raise ValueError(
            f'value_range must be None, "joint" or finite (low, high) with low < high, got {value_range!r}.'
        )
    return limits.reshape(2, -1)[:, np.arange(math.prod(layout.batch) * layout.parts) % (limits.size // 2)]


def is_traced(*values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))
