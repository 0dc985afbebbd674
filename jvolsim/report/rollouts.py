"""The page of a surrogate's scores."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from jvolsim.report import pages, pictures
from jvolsim.surrogate.scores import Verdict

MAX_FIELDS, MAX_FRAMES, MAX_SIDE = 4, 32, 256
"""Of the animation. The table has all steps and fields."""

_COLOURS = {"surrogate": pictures.colour(0), "persistence": pictures.colour(1), "truth": pictures.REFERENCE_COLOUR}


def write_rollouts(verdict: Verdict, path: Path, *, run: str) -> None:
    """Truth, prediction and error of one rollout as an animation, then the errors by step, and the spectra."""
    steps = np.arange(1, len(verdict.truth) + 1)
    shown = np.unique(np.linspace(0, len(steps) - 1, MAX_FRAMES).round().astype(int))
    forecasts = [(verdict.surrogate, _COLOURS["surrogate"]), (verdict.persistence, _COLOURS["persistence"])]
    charts = [
        ("Scaled L2", pictures.chart([(steps, s.scaled_l2.mean(axis=1), c) for s, c in forecasts], "step", "error")),
        ("VolSiM", pictures.chart([(steps, s.volsim, c) for s, c in forecasts], "step", "distance")),
    ]
    films, waves = [], np.arange(1, len(verdict.spectrum) + 1)
    for i, field in enumerate(verdict.fields[:MAX_FIELDS]):
        films.append(
            {"field": field, "panels": _panels(*(x[shown, ..., i] for x in (verdict.truth, verdict.prediction)))}
        )
        spectra = [(s.spectrum, c) for s, c in forecasts] + [(verdict.spectrum, _COLOURS["truth"])]
        chart = pictures.chart([(waves, np.nan_to_num(s[:, i]), c) for s, c in spectra], "waves", "power", log=True)
        charts.append((f"Spectrum of {field} at step {steps[-1]}", chart))
    content = {"verdict": verdict, "steps": steps[shown].tolist(), "films": films, "charts": charts}
    pages.write("rollouts.html", path, run=run, colours=_COLOURS, **content)


def upright(frames: np.ndarray) -> np.ndarray:
    """Scalar frames as images, of a volume the middle plane. The last axis runs up, unless it is the longer."""
    planes = frames[:, frames.shape[1] // 2] if frames.ndim > 3 else frames
    return planes if planes.shape[1] < planes.shape[2] else planes.mT


def _panels(*both: np.ndarray) -> list[tuple[str, list[str], Any]]:
    every = math.ceil(max(both[0].shape[-2:]) / MAX_SIDE)
    truth, prediction = (upright(frames)[:, ::every, ::every] for frames in both)
    colours, low, high = pictures.scale_for(truth)
    error_scale = "RdBu_r", (low - high) / 4, (high - low) / 4
    panels = {"truth": (truth, (colours, low, high)), "prediction": (prediction, (colours, low, high))}
    panels["error"] = prediction - truth, error_scale
    return [
        (title, [pictures.image(frame, *scale) for frame in frames], (pictures.gradient(scale[0]), *scale[1:]))
        for title, (frames, scale) in panels.items()
    ]
