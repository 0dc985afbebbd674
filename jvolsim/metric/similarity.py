"""The entropy model of similarity (Kohl et al., Sec. 3): the distances that a sequence's pairs ought to have."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

Scalar = Float[Array, ""]

EXPONENT_BOUNDS = (-3.0, 6.0)
"""A near-linear sequence would send the exponent to -∞. At -3 the curve is straight to within 1e-4."""


def pair_gaps(frames: int) -> Float[np.ndarray, " pairs"]:
    """(j - i) / n for the pairs i < j of frames 0..n, in the order of `triu_indices`."""
    first, second = np.triu_indices(frames, 1)
    return ((second - first) / (frames - 1)).astype(np.float32)


def entropy_curve(gap: Float[Array | np.ndarray, "*shape"], exponent: Scalar | float) -> Float[Array, "*shape"]:
    """Eq. 4: log(10^c·gap + 1) / log(10^c + 1), which rises from 0 to 1, the sooner the larger c is."""
    rate = jnp.power(10.0, exponent)
    return jnp.log1p(rate * gap) / jnp.log1p(rate)


def fit_exponent(frames: Float[Array | np.ndarray, "frame *field"]) -> Scalar:
    """Alg. 1: the c whose curve is closest, in least squares, to the frames' Pearson distances from the first."""
    rows = jnp.reshape(frames, (len(frames), -1))
    centred = rows - rows.mean(axis=1, keepdims=True)
    norms = jnp.linalg.norm(centred, axis=1)
    correlation = jnp.dot(centred[1:], centred[0], precision="highest") / (norms[1:] * norms[0])
    return fit_to_distances(1 - jnp.abs(jnp.where(jnp.isfinite(correlation), correlation, 0)))


def fit_to_distances(distance: Float[Array, " later_frame"]) -> Scalar:
    spread = jnp.ptp(distance)
    observed = jnp.where(spread > 0, (distance - distance.min()) / spread, 1)
    gaps = pair_gaps(len(observed) + 1)[: len(observed)]

    def misfit(exponent: Array) -> Array:
        return jnp.sum((entropy_curve(gaps, exponent) - observed) ** 2)

    def bisect(_: int, bracket: tuple[Array, Array]) -> tuple[Array, Array]:
        # The misfit is too flat near its minimum for float32, but the sign of its slope is still clear.
        middle = (bracket[0] + bracket[1]) / 2
        rising = jax.grad(misfit)(middle) > 0
        return jnp.where(rising, bracket[0], middle), jnp.where(rising, middle, bracket[1])

    grid, spacing = jnp.linspace(*EXPONENT_BOUNDS, 37, dtype=distance.dtype, retstep=True)
    best = grid[jnp.argmin(jax.vmap(misfit)(grid))]
    return jnp.clip(jax.lax.fori_loop(0, 20, bisect, (best - spacing, best + spacing))[0], *EXPONENT_BOUNDS)
