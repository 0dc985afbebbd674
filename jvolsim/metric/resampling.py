"""Linear interpolation and smoothing along one axis, as a matrix. `xp` is NumPy or jax.numpy."""

from types import ModuleType
from typing import Any

import jax.numpy as jnp
import numpy as np


def tents(places: np.ndarray, cells: int, radius: float = 1) -> np.ndarray:
    """(place, cell) weights that fall from 1 at each place to 0 at `radius` cells from it."""
    return np.maximum(1 - np.abs(places[:, None] - np.arange(cells)) / radius, 0)


def bells(cells: int, width: float) -> np.ndarray:
    """(cell, cell) weights of a Gaussian blur with this standard deviation. Each row sums to 1."""
    weights = np.exp(-0.5 * ((np.arange(cells)[:, None] - np.arange(cells)) / width) ** 2)
    return np.where(weights > 1e-9, weights, 0) / weights.sum(axis=1, keepdims=True)


def along(xp: ModuleType, matrix: np.ndarray, values: Any, axis: int) -> Any:
    precision = {"precision": "highest"} if xp is jnp else {}
    return xp.moveaxis(xp.tensordot(matrix.astype(np.float32), values, (1, axis), **precision), 0, axis)
