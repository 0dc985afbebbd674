"""Training batches of sequences. A batch is a function of the seed and the step, so a resumed run sees the same."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jvolsim.data.store import Dataset

Frames = Float[np.ndarray, "frame x y z channel"]
Item = tuple[Dataset, int]
"""A data set, and the number of a sequence in it."""


def items_of(datasets: Sequence[Dataset]) -> list[Item]:
    return [(dataset, index) for dataset in datasets for index in range(len(dataset))]


def hold_out(datasets: Sequence[Dataset], share: float) -> tuple[list[Item], list[Item]]:
    """Items for training, and for validation the last `share` of each data set, but never all or none of it."""
    training, validation = [], []
    for dataset in datasets:
        if len(dataset) < 2:
            raise ValueError(f"{dataset.path} has one sequence, and so none to spare. Name a set with --validation.")
        items, spare = items_of([dataset]), max(1, int(share * len(dataset)))
        training += items[:-spare]
        validation += items[-spare:]
    return training, validation


def normalise(frames: Frames) -> Frames:
    """One affine map for the whole sequence, to [-1, 1]."""
    low, high = frames.min(), frames.max()
    return (frames - (low + high) / 2) / ((high - low) / 2 or np.float32(1))


def augment(rng: np.random.Generator, frames: Frames) -> Frames:
    """The paper's augmentation, alike for all frames: a turn by right angles, mirrorings, and swapped channels.

    Axes of unequal length keep their places, so that the network is compiled for one shape.
    """
    grid, order = np.array(frames.shape[1:4]), np.arange(3)
    for length in np.unique(grid):
        order[grid == length] = rng.permutation(order[grid == length])
    turned = np.flip(frames.transpose(0, *(order + 1), 4), tuple(np.flatnonzero(rng.integers(2, size=3)) + 1))
    return turned[..., rng.permutation(frames.shape[-1])]


def drifting(rng: np.random.Generator, frames: Frames) -> Frames:
    """The frames moved steadily around their box, by up to half of it in all, with fine texture that moves along.

    Fine detail then says nothing about which frames are near, and only the coarse scales can order them.
    """
    direction = rng.standard_normal(3)
    travel = rng.uniform(0.15, 0.5) * np.array(frames.shape[1:4]) * direction / np.abs(direction).max()
    textured = frames + np.float32(rng.uniform(0, 1) * frames.std()) * rng.standard_normal(frames.shape[1:], np.float32)
    shifts = np.rint(np.linspace(0, travel, len(frames))).astype(int)
    return np.stack([np.roll(frame, shift, (0, 1, 2)) for frame, shift in zip(textured, shifts, strict=True)])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    """Every item once an epoch, in a new order each time."""

    items: Sequence[Item]
    size: int
    seed: int
    crop: int | None = None
    """Cut a cube with this many cells a side from a random place."""
    drift: float = 0
    """The share of sequences that are made `drifting`."""

    def __post_init__(self) -> None:
        if self.size > 1 and len(shapes := {self._shape(dataset) for dataset, _ in self.items}) > 1:
            raise ValueError(f"Sequences in one batch need one size, got {sorted(shapes)}. Use --crop, or --batch 1.")

    def __call__(self, step: int) -> Float[np.ndarray, "batch frame x y z channel"]:
        examples = [self._example(step * self.size + offset) for offset in range(self.size)]
        # Scalar fields are repeated only where they share a batch with vectors: one channel is faster.
        return np.stack(np.broadcast_arrays(*examples))

    def _example(self, number: int) -> Frames:
        epoch, place = divmod(number, len(self.items))
        dataset, index = self.items[np.random.default_rng([self.seed, 0, epoch]).permutation(len(self.items))[place]]
        rng = np.random.default_rng([self.seed, 1, number])
        frames, shape = dataset.read(index), self._shape(dataset)
        starts = rng.integers(np.subtract(frames.shape[:4], shape) + 1)
        frames = frames[*(slice(start, start + size) for start, size in zip(starts, shape, strict=True))]
        return augment(rng, normalise(drifting(rng, frames) if rng.random() < self.drift else frames))

    def _shape(self, dataset: Dataset) -> tuple[int, ...]:
        return (dataset.shape[1], *(min(cells, self.crop or cells) for cells in dataset.shape[2:5]))
