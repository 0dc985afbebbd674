"""Training batches of sequences. A batch is a function of the seed and the step, so a resumed run sees the same."""

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from jvolsim.data.cutouts import resized
from jvolsim.data.published import Collection
from jvolsim.data.shuffling import shuffled
from jvolsim.metric.scoring import normalise

Frames = Float[np.ndarray, "frame x y z channel"]
Item = tuple[Collection, int]
"""A data set, and the number of a sequence in it."""


def items_of(datasets: Sequence[Collection]) -> list[Item]:
    return [(dataset, index) for dataset in datasets for index in range(len(dataset))]


def hold_out(datasets: Sequence[Collection], share: float) -> tuple[list[Item], list[Item]]:
    """Items for training, and for validation the last `share` of each data set, but never all or none of it.

    The fields of one simulation stay together.
    """
    training: list[Item] = []
    validation: list[Item] = []
    for dataset in datasets:
        runs = [list(items) for _, items in itertools.groupby(items_of([dataset]), lambda i: i[0].simulation(i[1]))]
        if len(runs) < 2:
            raise ValueError(f"{dataset.path} has one simulation, and so none to spare. Name a set with --validation.")
        spare = max(1, int(share * len(runs)))
        training += itertools.chain(*runs[:-spare])
        validation += itertools.chain(*runs[-spare:])
    return training, validation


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


def wandering(rng: np.random.Generator, frames: Frames, grid: Sequence[int]) -> Frames:
    """Up to three shrunken frames, faded out towards their sides, that cross an empty box. Some boxes get noise.

    A simulation's box is mostly filled. Here frames soon share no cell, and only the coarsest scales can order them.
    """
    box = np.zeros((len(frames), *grid, frames.shape[-1]), np.float32)
    for frame in rng.choice(frames, rng.integers(1, 4)):
        sides = np.ceil(rng.uniform(0.15, 0.6) * np.array(grid)).astype(int)
        fade = functools.reduce(np.multiply.outer, (np.hanning(side + 2)[1:-1] for side in sides))
        patch = fade[..., None] * resized(frame - np.quantile(frame, rng.choice([0, 0.5])), sides.tolist())
        ends = rng.uniform(0, grid - sides, (4, 2, 3))
        start, end = ends[np.argmax(np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1))]
        for target, corner in zip(box, np.rint(np.linspace(start, end, len(box))).astype(int), strict=True):
            target[*map(slice, corner, corner + sides)] += patch
    if rng.random() < 0.3:
        box += np.float32(rng.uniform(0, 0.06) * np.ptp(box)) * rng.standard_normal(box.shape, np.float32)
    return box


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
    zoom: float = 0
    """The share of the smaller cubes that are enlarged to the size of the largest."""
    wander: float = 0
    """The share that is replaced by `wandering` copies."""
    negate: bool = False
    """Change the sign of half of the sequences."""
    vectors: bool = False
    """Repeat every scalar field to three channels, for hosts that do not know what the others read."""

    def __post_init__(self) -> None:
        if self.size > 1 and len(shapes := {self._shape(dataset) for dataset, _ in self.items}) > 1:
            raise ValueError(f"Sequences in one batch need one size, got {sorted(shapes)}. Use --crop, or --batch 1.")

    def __call__(self, step: int, places: Sequence[int]) -> Float[np.ndarray, "place frame x y z channel"]:
        examples = [self._example(step * self.size + place) for place in places]
        # Else scalar fields are repeated only where they share a batch with vectors: one channel is faster.
        shape = np.broadcast_shapes(*(frames.shape for frames in examples), 3 if self.vectors else 1)
        return np.stack([np.broadcast_to(frames, shape) for frames in examples])

    def _example(self, number: int) -> Frames:
        dataset, index = self.items[shuffled(self.seed, len(self.items), number)]
        rng = np.random.default_rng([self.seed, 1, number])
        frames, shape = dataset.read(index), self._shape(dataset)
        starts = rng.integers(np.subtract(frames.shape[:4], shape) + 1)
        frames = frames[*(slice(start, start + size) for start, size in zip(starts, shape, strict=True))]
        grid = shape[1:]
        if self.zoom and rng.random() < self.zoom and len(set(grid)) == 1:
            grid = (self._largest_cube,) * 3
        if self.wander and rng.random() < self.wander:
            frames = wandering(rng, frames, grid)
        else:
            frames = frames if grid == shape[1:] else np.stack([resized(frame, grid) for frame in frames])
            frames = drifting(rng, frames) if rng.random() < self.drift else frames
        frames = augment(rng, normalise(frames))
        return -frames if self.negate and rng.integers(2) else frames

    @functools.cached_property
    def _largest_cube(self) -> int:
        return max(min(self._shape(dataset)[1:]) for dataset, _ in self.items)

    def _shape(self, dataset: Collection) -> tuple[int, ...]:
        return (dataset.grid[0], *(min(cells, self.crop or cells) for cells in dataset.grid[1:]))
