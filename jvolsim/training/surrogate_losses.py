"""What a surrogate is trained to lower. Cells that are NaN in the truth are left out."""

from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

from jvolsim.metric import Metric
from jvolsim.surrogate import Stepper, scaled_l2
from jvolsim.training.surrogate_evaluation import FLOOR
from jvolsim.training.surrogate_settings import Settings

Frames = Float[Array, "frame *space field"]

RANGE = 3
"""The metric takes so many spreads either side of a field's mean as its range. A frame's own could be near 0."""


def losses(
    settings: Settings,
    stepper: Stepper,
    metric: Metric | None,
    params: Any,
    windows: Float[Array, "batch frame *space field"],
) -> Float[Array, " batch"]:
    """The mean over each window's predicted frames and fields. `metric` is for the losses that name volsim."""
    truth = jax.lax.collapse(windows[:, stepper.history :], 0, 2)
    params = optax.tree.cast(params, jnp.bfloat16 if settings.bfloat16 else None)
    predicted = stepper.unroll(params, windows[:, : stepper.history], settings.unroll).reshape(truth.shape)
    if settings.loss == "mse":
        errors = jnp.where(jnp.isnan(truth), 0, predicted - truth) ** 2
    elif metric is None:
        errors = scaled_l2(predicted, truth, floor=FLOOR)
    elif settings.loss == "volsim":
        errors = _distances(metric, predicted, truth)
    else:
        errors = scaled_l2(predicted, truth, floor=FLOOR) + settings.volsim_weight * _distances(
            metric, predicted, truth
        )
    return errors.reshape(len(windows), -1).mean(axis=1)


def _distances(metric: Metric, predicted: Frames, truth: Frames) -> Float[Array, "frame field"]:
    """Fields have units of their own, so each is scored alone, as a scalar plane or volume."""
    grid = (*truth.shape[1:-1], 1)[:3]

    def apart(frames: Frames) -> Float[Array, "frame field x y z 1"]:
        return jnp.moveaxis(jnp.where(jnp.isnan(truth), 0, frames), -1, 1).reshape(len(frames), -1, *grid, 1)

    return metric(apart(truth), apart(predicted), (-RANGE, RANGE))
