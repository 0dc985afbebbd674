"""How far a prediction is from the truth."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from jvolsim import nn, spectra

BLOWN_UP = 20
"""A state has diverged if it is not finite, or a field's RMS distance from its mean is this many times its spread."""


def scaled_l2(
    prediction: Float[ArrayLike, "n *space field"],
    truth: Float[ArrayLike, "n *space field"],
    *,
    floor: Float[ArrayLike, " #field"] | float = 0,
) -> Float[Array, "n field"]:
    """‖prediction - truth‖ / ‖truth‖ over space, for each frame and field. The paper's error is the mean of these.

    A truth whose root mean square is below `floor` counts as that large. If both are 0, the result is the plain RMS
    error. Cells that are NaN in the truth are left out.
    """
    if jnp.shape(prediction) != jnp.shape(truth):
        raise ValueError(f"Expected equal shapes, got {jnp.shape(prediction)} and {jnp.shape(truth)}.")
    size = jnp.maximum(rms(truth, truth), jnp.asarray(floor)[None])
    return rms(jnp.subtract(prediction, truth), truth) / jnp.where(size == 0, 1, size)


def rms(
    values: Float[ArrayLike, "n *space field"], truth: Float[ArrayLike, "n *space field"]
) -> Float[Array, "n field"]:
    """Over the cells that are not NaN in the truth."""
    known = ~jnp.isnan(truth)
    space = tuple(range(1, known.ndim - 1))
    return nn.root(jnp.sum(jnp.where(known, values, 0) ** 2, space) / jnp.maximum(known.sum(space, np.float32), 1))


def first_diverged(
    states: Float[np.ndarray, "step *space field"], start: Float[np.ndarray, "*space field"]
) -> int | None:
    """The index of the first standardised state that has blown up. A start that is larger than usual sets the scale."""
    before, after = (np.asarray(rms(x, np.broadcast_to(start, x.shape))) for x in (start[None], states))
    beyond = np.flatnonzero(~np.all(after < BLOWN_UP * np.maximum(before, 1), axis=-1))
    return int(beyond[0]) if len(beyond) else None


def spectrum(frame: Float[np.ndarray, "*space field"], periodic: Sequence[bool]) -> Float[np.ndarray, "shell field"]:
    """Each field's mean power at 1, 2, ... waves along the longest axis. Bounded axes are tapered."""
    if np.isnan(frame).all():
        return np.full((max(frame.shape[:-1]) // 2, frame.shape[-1]), np.nan)
    centred = np.nan_to_num(frame - np.nanmean(frame, tuple(range(frame.ndim - 1))))
    powers = [spectra.power(values, periodic) / values.size for values in np.moveaxis(centred, -1, 0)]
    return np.stack([spectra.by_shell(power) for power in powers], axis=-1)
