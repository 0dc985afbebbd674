"""Power spectra of scalar fields, in any number of dimensions."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy.fft


def power(values: np.ndarray, periodic: Sequence[bool]) -> np.ndarray:
    """Of each Fourier mode, with a Hann window on the axes that are not periodic."""
    tapers = (
        np.ones(size) if wraps or size == 1 else np.hanning(size + 1)[:-1]
        for size, wraps in zip(values.shape, periodic, strict=True)
    )
    return np.abs(scipy.fft.fftn(values * functools.reduce(np.multiply.outer, tapers), norm="ortho")) ** 2


def by_shell(modes: np.ndarray) -> np.ndarray:
    """The mean over the modes with about 1, 2, ... waves along the longest axis, up to half its cells."""
    radius = np.sqrt(functools.reduce(np.add.outer, (np.fft.fftfreq(size) ** 2 for size in modes.shape)))
    shells, kept = np.rint(radius * max(modes.shape)).astype(int).ravel(), slice(1, max(modes.shape) // 2 + 1)
    return np.bincount(shells, modes.ravel())[kept] / np.bincount(shells)[kept]
