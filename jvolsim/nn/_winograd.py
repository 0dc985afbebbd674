"""Winograd's minimal filtering (Lavin and Gray 2016): m outputs of a k-tap filter from m + k - 1 products."""

import functools
from typing import NamedTuple

import numpy as np

# Small points in reciprocal pairs keep the rounding within a few times that of the plain sum.
_POINTS = (0.0, 1.0, -1.0, 2.0, -0.5, -2.0, 0.5)


class Transforms(NamedTuple):
    """The correlation of `x` with `w` is `outputs @ ((kernel @ w) * (inputs @ x))`."""

    inputs: np.ndarray
    kernel: np.ndarray
    outputs: np.ndarray


@functools.cache
def transforms(outputs: int, taps: int) -> Transforms:
    """The transpose of Toom-Cook multiplication, which evaluates at the points and at infinity, then interpolates."""
    products = outputs + taps - 1

    def evaluate(coefficients: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS[: products - 1], coefficients, increasing=True), np.eye(coefficients)[-1]])

    interpolate = np.linalg.inv(evaluate(products)).T
    # Divided by its smallest entry, each row is made of short binary fractions, which float32 holds exactly.
    scale = np.where(np.abs(interpolate) > 1e-9, np.abs(interpolate), np.inf).min(axis=1, keepdims=True)
    return Transforms(np.round(interpolate / scale, 9), scale * evaluate(taps), evaluate(outputs).T)
