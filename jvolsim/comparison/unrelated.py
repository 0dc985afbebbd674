"""The yardstick behind `relative`: a copy of a field with the same statistics, and no correlation with it.

The copy is the field itself, shifted around its box. That keeps its histogram and its spectrum, and a field of any
size can be read so. A correlation summed over all shifts is 0, so there are always shifts at which it is about 0.
"""

import functools
import math

import numpy as np

from jvolsim.data.field import Field, concatenate

_SAMPLED_CELLS = 2**16
_UNCORRELATED = 0.02


def unrelated_copy(field: Field | np.ndarray) -> Field | np.ndarray:
    """Of one step, (x, y, z, channel)."""
    if isinstance(field, np.ndarray):
        return np.roll(field, [-cells for cells in _shift(field)], (0, 1, 2))
    for dim, shift in zip(field.dims, _shift(field), strict=False):
        if shift:
            field = concatenate([field.isel({dim: slice(shift, None)}), field.isel({dim: slice(shift)})], dim)
    return field


def _shift(field: Field | np.ndarray) -> list[int]:
    """Of the shifts that leave the least correlation, the longest."""
    grid, strides = field.shape[:3], [1, 1, 1]
    while math.prod(math.ceil(size / stride) for size, stride in zip(grid, strides, strict=True)) > _SAMPLED_CELLS:
        strides[int(np.argmax(np.divide(grid, strides)))] += 1
    values = np.ma.masked_invalid(field[*(slice(None, None, stride) for stride in strides)].astype(float))
    centred = values - values.mean(axis=(0, 1, 2))
    # Three channels share a range in the metric. Others each have their own, and so count alike.
    size = np.abs(centred).max(axis=None if field.shape[-1] == 3 else (0, 1, 2))
    covariance, known = _autocorrelation((centred / size).filled(0)), ~np.ma.getmaskarray(values)
    overlap = np.full(covariance.shape, known.size) if known.all() else _autocorrelation(known)
    with np.errstate(all="ignore"):
        correlation = np.abs(covariance / overlap) / (covariance / overlap).flat[0]
    # Where cells are missing, a shift must leave a fair number that both have.
    correlation = np.nan_to_num(np.where(overlap >= 0.5 * overlap.mean(), correlation, np.inf), nan=1, posinf=2)
    lengths = functools.reduce(np.add.outer, (np.abs(np.fft.fftfreq(cells)) for cells in correlation.shape))
    best = np.argmax(np.where(correlation <= max(_UNCORRELATED, correlation.min() + 1e-6), lengths, -1))
    return [
        int(cells * stride) for cells, stride in zip(np.unravel_index(best, correlation.shape), strides, strict=True)
    ]


def _autocorrelation(values: np.ndarray) -> np.ndarray:
    # The longest axis goes last, since that one is halved.
    axes = np.argsort(values.shape[:3]).tolist()
    modes = np.fft.rfftn(values, axes=axes)
    return np.fft.irfftn(np.sum(modes.real**2 + modes.imag**2, axis=-1), np.take(values.shape, axes).tolist(), axes)
