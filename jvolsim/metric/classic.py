"""The distances without weights that Table 1 sets beside the metric, between all frames of a sequence."""

import functools
import itertools
from collections.abc import Callable

import numpy as np
import scipy.spatial.distance

from jvolsim.metric import baselines, resampling, scoring
from jvolsim.metric.scoring import Frames, Pairwise

_PYRAMID_TOP = 4


def psnr(frames: Frames) -> Pairwise:
    """Negated, so that it grows as frames differ. Equal frames are as close as float32 can tell."""
    return 10 * np.log10(np.maximum(scoring.pairwise_mse(scoring.normalise(frames) / 2), 1e-14))


def ssim(frames: Frames) -> Pairwise:
    """1 - SSIM. Each frame's own moments are filtered once."""
    levels = np.round((scoring.normalise(frames) + 1) * np.float32(127.5))
    sides = [min(baselines.SSIM_WINDOW, size) for size in frames.shape[1:4]]

    def mean(values: np.ndarray) -> np.ndarray:
        for axis, (side, size) in enumerate(zip(sides, values.shape, strict=False)):
            windows = sum(np.eye(size - side + 1, size, k) for k in range(side))
            values = resampling.along(np, np.asarray(windows), values, axis)
        # Sums of 343 squared bytes are exact in float32, or off by one, but their differences need more.
        return values / np.float64(np.prod(sides))

    means, squares = [mean(frame) for frame in levels], [mean(frame**2) for frame in levels]

    def distance(i: int, j: int) -> float:
        moments = means[i], means[j], squares[i] + squares[j], mean(levels[i] * levels[j])
        return 1 - baselines.ssim_index(*moments, cells=int(np.prod(sides))).mean()

    return _of_pairs(distance, len(frames))


def variation_of_information(frames: Frames) -> Pairwise:
    pair = functools.partial(baselines.Pair, low=np.array([-1]), high=np.array([1]))
    scaled = scoring.normalise(frames)
    return _of_pairs(lambda i, j: baselines.variation_of_information(pair(scaled[i], scaled[j])), len(frames))


def pyramid(frames: Frames) -> Pairwise:
    """L2 on the two coarsest levels of a Gaussian pyramid that ends at 4 cells a side. It is blind to all detail."""
    levels = [frames]
    while len(levels) < 2 or max(levels[-1].shape[1:4]) > _PYRAMID_TOP:
        level = levels[-1]
        for axis, size in enumerate(level.shape[1:4], start=1):
            level = resampling.along(np, resampling.bells(size, 1)[::2], level, axis)
        levels.append(level)
    return np.sqrt(scoring.pairwise_mse(levels[-2]) + scoring.pairwise_mse(levels[-1]))


def _of_pairs(distance: Callable[[int, int], float], count: int) -> Pairwise:
    return scipy.spatial.distance.squareform([distance(i, j) for i, j in itertools.combinations(range(count), 2)])


MEASURES: dict[str, Callable[[Frames], Pairwise]] = {
    "mse": scoring.pairwise_mse,
    "psnr": psnr,
    "ssim": ssim,
    "vi": variation_of_information,
    "pyramid": pyramid,
}
