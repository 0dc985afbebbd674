"""Scores a surrogate's rollouts, beside persistence: the forecast that nothing changes."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from jvolsim import nn
from jvolsim.data import windows
from jvolsim.data.field import TIME, Field
from jvolsim.metric import Metric
from jvolsim.surrogate import Scales, Surrogate, errors
from jvolsim.surrogate.scores import Scores, Verdict

Frames = Float[np.ndarray, "frame *space field"]
"""Standardised."""

FLOOR = 0.01
"""In a scaled L2, a true field counts as at least this share of its spread in the training data."""


class Example(NamedTuple):
    name: str
    frames: Frames
    """A history, and what followed it."""


class _Outcome(NamedTuple):
    surrogate: Scores
    persistence: Scores
    true_spectrum: Float[np.ndarray, "shell field"]
    diverged: int | None
    shown: Sequence[np.ndarray]
    """The truth and the prediction in physical units, for the first rollout alone."""


def examples(runs: Sequence[Field], surrogate: Surrogate, steps: int, count: int) -> list[Example]:
    """Up to `count` windows, spread evenly, with `steps` frames to predict or as many as the longest run allows."""
    longest = max(run.shape[0] for run in runs)
    if longest <= surrogate.history:
        raise ValueError(f"A step takes {surrogate.history + 1} frames, but the longest trajectory has {longest}.")
    window = min(surrogate.history + steps, longest)

    def example(run: Field, first: int) -> Example:
        name = f"{run.name}, from frame {run.coords[TIME][first]}"
        frames = dataclasses.replace(run.isel({TIME: slice(first, first + window)}), name=name)
        return Example(
            name, np.concatenate([*map(surrogate.scales.standard, windows.checked(frames, surrogate.fields))])
        )

    return [example(runs[run], first) for run, first in windows.spread_out(runs, window, count)]


def predict(surrogate: Surrogate, frames: Frames) -> tuple[Frames, Float[np.ndarray, "step field"]]:
    """A rollout from the first frames, and its scaled L2 from the others in physical units."""
    history, truth = np.split(frames, [surrogate.history])
    predicted = np.asarray(surrogate.stepper.rollout(surrogate.params, history, len(truth)))
    return predicted, np.asarray(_physical_l2(predicted, truth, surrogate.scales))


def evaluate(surrogate: Surrogate, cases: Sequence[Example], metric: Metric) -> Verdict:
    def outcome(number: int) -> _Outcome:
        frames = cases[number].frames
        start, truth = frames[surrogate.history - 1], frames[surrogate.history :]
        predicted, _ = predict(surrogate, frames)
        if (step := errors.first_diverged(predicted, start)) is not None:
            predicted = np.concatenate([predicted[:step], np.full_like(predicted[step:], np.nan)])
        forecasts = predicted, np.broadcast_to(start, truth.shape)
        distances = np.array([_distances(metric, *step) for step in zip(truth, *forecasts, strict=True)])
        ours, still = (
            Scores(np.asarray(_physical_l2(one, truth, surrogate.scales)), distance, _spectrum(surrogate, one[-1]))
            for one, distance in zip(forecasts, distances.T, strict=True)
        )
        shown = () if number else surrogate.scales.physical(np.stack([truth, predicted]))
        return _Outcome(ours, still, _spectrum(surrogate, truth[-1]), step, shown)

    found = nn.spread(outcome, range(len(cases)), values=cases[0].frames.size, task="Rolling out")
    names = [name for name, _ in cases]
    return Verdict(
        fields=surrogate.fields,
        rollouts=names,
        surrogate=Scores.mean([one.surrogate for one in found]),
        persistence=Scores.mean([one.persistence for one in found]),
        spectrum=np.mean([one.true_spectrum for one in found], axis=0),
        diverged={name: one.diverged + 1 for name, one in zip(names, found, strict=True) if one.diverged is not None},
        floor=FLOOR,
        truth=found[0].shown[0],
        prediction=found[0].shown[1],
    )


@jax.jit(static_argnums=2)
def _physical_l2(predicted: Frames, truth: Frames, scales: Scales) -> Float[jax.Array, "step field"]:
    # The offset joins the yardstick alone, so that float32 keeps a small error on a large mean.
    offset = np.array(np.divide(scales.mean, scales.spread), np.float32, ndmin=truth.ndim)
    return errors.rms(predicted - truth, truth) / jax.numpy.maximum(errors.rms(truth + offset, truth), FLOOR)


def _distances(metric: Metric, truth: Frames, *forecasts: Frames) -> Float[np.ndarray, " forecast"]:
    """Fields have units of their own, so each is scored alone, and they are combined as a root mean square."""
    anchored = (metric.against(field) for field in np.moveaxis(truth, -1, 0))
    squares = [[float(one(forecast[..., i])) ** 2 for forecast in forecasts] for i, one in enumerate(anchored)]
    return np.sqrt(np.mean(squares, axis=0))


def _spectrum(surrogate: Surrogate, frame: Frames) -> Float[np.ndarray, "shell field"]:
    return errors.spectrum(frame, surrogate.stepper.periodic) * np.square(surrogate.scales.spread)
