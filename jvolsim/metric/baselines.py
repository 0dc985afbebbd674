"""The classic measures, to set beside the distance. They read fields tile by tile, and leave out missing cells."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from jaxtyping import Float

from jvolsim.metric import tiles

Values = Float[np.ndarray, "x y z c"]

SSIM_WINDOW = 7

_LEVELS = 256


@dataclasses.dataclass(frozen=True)
class Pair:
    """Two fields (x, y, z, channel) that can be sliced, and the range of the reference in each channel."""

    reference: Any
    candidate: Any
    low: Float[np.ndarray, " c"]
    high: Float[np.ndarray, " c"]

    def windows(self, halo: int = 0) -> Iterator[tuple[Values, Values, tiles.Box]]:
        """Each tile's values, with NaN in both where the reference has none, and the part of it that is its own."""
        for tile in tiles.cover(self.reference.shape[:3], halo=halo):
            a, b = (np.array(field[tile.window], np.float64) for field in (self.reference, self.candidate))
            missing = ~np.isfinite(a)
            a[missing] = b[missing] = np.nan
            yield a, b, tile.inner

    def values(self, convert: Callable[[Values], Values] = np.asarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The values that count, in flat pieces."""
        for a, b, inner in self.windows():
            counted = ~np.isnan(a[inner])
            yield convert(a[inner])[counted], convert(b[inner])[counted]

    def unit(self, values: Values) -> Values:
        """With the range as 0 to 1."""
        return (values - self.low) / (self.high - self.low)

    def levels(self, values: Values) -> Values:
        """With the range as the whole numbers 0 to 255."""
        return np.round(self.unit(values) * (_LEVELS - 1))


def mse(pair: Pair, convert: Callable[[Values], Values] = np.asarray) -> float:
    total, count = np.sum([(np.sum((a - b) ** 2), a.size) for a, b in pair.values(convert)], axis=0)
    return float(total / count)


def psnr(pair: Pair) -> float:
    """In decibels, with the reference's range as the peak."""
    return float(-10 * np.log10(mse(pair, pair.unit)))


def pearson(pair: Pair) -> float:
    """1 - r."""
    sums = [(a.size, a.sum(), b.sum(), a @ a, b @ b, a @ b) for a, b in pair.values(pair.unit)]
    count, *totals = np.sum(sums, axis=0)
    a, b, aa, bb, ab = np.array(totals) / count
    variances = np.array([aa - a * a, bb - b * b])
    constant = variances.min() <= 1e-14 * max(aa, bb)
    return np.nan if constant else max(float(1 - (ab - a * b) / np.sqrt(variances.prod())), 0.0)


def ssim(pair: Pair) -> float:
    """Wang et al.'s structural similarity on 256 levels, over all the windows of 7 cells a side that are whole."""
    import scipy.ndimage

    window = [SSIM_WINDOW if size > 1 else 1 for size in pair.reference.shape[:3]]
    mean = functools.partial(scipy.ndimage.uniform_filter, size=window, mode="constant")
    cells, total, count = int(np.prod(window)), 0.0, 0
    for first, second, inner in pair.windows(halo=4):
        for a, b in zip(*(np.moveaxis(pair.levels(values), -1, 0) for values in (first, second)), strict=True):
            whole = (mean(np.isfinite(a).astype(float)) > 1 - 0.5 / cells)[inner]
            a, b = np.nan_to_num(a), np.nan_to_num(b)
            index = ssim_index(mean(a), mean(b), mean(a * a + b * b), mean(a * b), cells=cells)
            total, count = total + index[inner][whole].sum(), count + whole.sum()
    return float(total / count) if count else np.nan


def ssim_index(a: np.ndarray, b: np.ndarray, squares: np.ndarray, product: np.ndarray, *, cells: int) -> np.ndarray:
    """From the means of a, b, a² + b² and ab over windows of `cells` cells."""
    c1, c2 = (0.01 * (_LEVELS - 1)) ** 2, (0.03 * (_LEVELS - 1)) ** 2
    level, shared, unbiased = a * a + b * b, a * b, cells / (cells - 1)
    return (
        (2 * shared + c1)
        * (2 * unbiased * (product - shared) + c2)
        / ((level + c1) * (unbiased * (squares - level) + c2))
    )


def variation_of_information(pair: Pair) -> float:
    """Meilă's H(a|b) + H(b|a), in bits, on 256 levels."""
    import scipy.stats

    joint = np.zeros(_LEVELS**2)
    for a, b in pair.values(lambda values: pair.levels(values).clip(0, _LEVELS - 1)):
        joint += np.bincount((a * _LEVELS + b).astype(int), minlength=_LEVELS**2)
    table = joint.reshape(_LEVELS, _LEVELS)
    both, first, second = (scipy.stats.entropy(counts, base=2) for counts in (joint, table.sum(1), table.sum(0)))
    return abs(round(float(2 * both - first - second), 12))


def spectra(pair: Pair) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Frequencies in cycles a cell, and each field's mean power in shells around them, under a Hann window."""
    from jvolsim.spectra import by_shell, power

    def of(values: np.ndarray) -> np.ndarray:
        channels = np.moveaxis(values, -1, 0)
        means = (np.nansum(channel) / max(np.isfinite(channel).sum(), 1) for channel in channels)
        powers = (power(np.nan_to_num(c - mean), [False] * 3) for c, mean in zip(channels, means, strict=True))
        return by_shell(functools.reduce(np.add, powers))

    found = [([of(pair.unit(field)) for field in fields], max(fields[0].shape[:3])) for *fields, _ in pair.windows()]
    first, second = np.mean([both for both, _ in found], axis=0)
    return np.arange(1, len(first) + 1) / found[0][1], first, second


def spectral(pair: Pair) -> float:
    """The mean over shells of |log10| of the ratio of the two spectra: 1 is a factor of ten."""
    _, first, second = spectra(pair)
    floor = 1e-14 * max(first.max(), second.max())  # Below it lies float32's rounding.
    return float(np.mean(np.abs(np.log10((second + floor) / (first + floor))))) if floor else 0.0


BASELINES: dict[str, Callable[[Pair], float]] = {
    "mse": mse,
    "psnr": psnr,
    "ssim": ssim,
    "vi": variation_of_information,
    "pearson": pearson,
    "spectral": spectral,
}
