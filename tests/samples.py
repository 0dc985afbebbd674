"""Fields for the tests. Most share one small shape, so that the network is compiled once."""

import jax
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


def random_parameters(model, x):
    """Of unit gain. Drawing them with NumPy spares the compilation of `init`."""
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(model.init, jax.random.key(0), x)
    return jax.tree.map(
        lambda leaf: rng.standard_normal(leaf.shape, np.float32) / np.float32(np.prod(leaf.shape[:-1]) ** 0.5), shapes
    )


def drifting(count=10, frames=8, grid=(8, 8), fields=2, seed=0):
    """Trajectories (n, t, *grid, field) of smooth fields that move by one cell a frame."""
    shape = (count, *grid, fields)
    white = np.random.default_rng(seed).standard_normal(shape)
    start = scipy.ndimage.gaussian_filter(white, [0, *[1] * len(grid), 0], mode="wrap")
    return np.stack([np.roll(start / start.std(), step, 1) for step in range(frames)], 1).astype(np.float32)
