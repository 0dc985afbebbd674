"""Fields for the tests. Most share one small shape, so that the network is compiled once."""

import numpy as np
import scipy.ndimage

GRID = (12, 14, 10)


def smooth(seed, shape=GRID, length=2):
    """A smooth random field of unit spread. A fourth axis is channels."""
    white = np.random.default_rng(seed).standard_normal(shape)
    field = scipy.ndimage.gaussian_filter(white, [length, length, length, 0][: len(shape)], mode="wrap")
    return ((field - field.mean()) / field.std()).astype(np.float32)


def noisy(field, amount=0.05, seed=99):
    return field + np.float32(amount) * np.random.default_rng(seed).standard_normal(field.shape, np.float32)
