"""VolSiM's Fig. 7: how far a distance moves when both fields are turned, or resampled."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.ndimage
from matplotlib.figure import Figure

from experiments import scores
from experiments.lab import VALIDATION, Lab
from experiments.workplace import launch
from jvolsim import progress
from jvolsim.data.cutouts import resized
from jvolsim.metric import VARIANTS, Metric, load_metric, scoring
from jvolsim.training.run import digest

Change = Callable[[np.ndarray, float, int], np.ndarray]
"""From a field, an amount, and the number of its pair."""

TRAINED = ("4 scales", "plain CNN")
PAIRS = {"small": 2, "paper": 8}
ANGLES = {"small": np.arange(0, 360, 15), "paper": np.arange(0, 360, 5)}
FACTORS = {"small": np.array([0.5, 0.75, 1, 1.5, 2]), "paper": np.arange(0.25, 2.1, 0.125)}


def main(lab: Lab) -> None:
    """Rotation and scale invariance, on a few random pairs from each data set."""
    rng, pairs = np.random.default_rng(0), []
    for dataset in map(lab.dataset, (*VALIDATION, *lab.tests)):
        for index in rng.integers(len(dataset), size=PAIRS[lab.preset]):
            pair = scoring.normalise(rng.choice(dataset.read(int(index)), 2, replace=False))
            # Equal fields have no distance to deviate from.
            pairs += [np.broadcast_to(pair, (*pair.shape[:-1], 3))] * (not np.array_equal(*pair))
    metrics = {name: lab.trained(name, dataclasses.replace(lab.settings, network=VARIANTS[name])) for name in TRAINED}
    metrics["shipped"] = load_metric()
    changes = {"angle": (_turned, ANGLES[lab.preset]), "scale": (_scaled, FACTORS[lab.preset])}

    figure = Figure((10, 3.5), layout="constrained")
    found: dict[str, dict[str, scores.Estimate]] = {name: {} for name in metrics}
    for axes, (kind, (change, amounts)) in zip(figure.subplots(1, 2), changes.items(), strict=True):
        distances: np.ndarray = np.array(
            [_distances(lab, metrics, pairs, change, amount) for amount in progress.track(amounts, kind)]
        )
        for name, relative in zip(metrics, (distances / distances.mean(axis=0) - 1).T * 100, strict=True):
            axes.plot(amounts, relative.mean(axis=0), label=name)
            found[name][f"over {kind}s"] = scores.Estimate.of(np.mean, relative.std(axis=1))
        axes.set(xlabel=kind, ylabel="deviation from the mean, %")
        axes.legend()
    lab.publish("invariance", figure, scores.table("standard deviation, % of the mean", found, spec=".1f"))


def _distances(
    lab: Lab, metrics: dict[str, Metric], pairs: list[np.ndarray], change: Change, amount: Any
) -> np.ndarray:
    def compute() -> list[list[float]]:
        changed = ([change(field, amount, number) for field in pair] for number, pair in enumerate(pairs))
        return [[float(metric(a, b, (-1, 1))) for metric in metrics.values()] for a, b in changed]

    return lab.remembered(f"invariance/{digest([metrics, pairs])}/{change.__name__}{amount}", compute)


def _turned(field: np.ndarray, degrees: float, number: int) -> np.ndarray:
    """About x, y or z in turn. The corners are cut off, and the gaps are 0."""
    return scipy.ndimage.rotate(field, degrees, (number % 3, (number + 1) % 3), reshape=False, order=1)


def _scaled(field: np.ndarray, factor: float, _: int) -> np.ndarray:
    return resized(field, [max(8, round(factor * size)) for size in field.shape[:3]])


if __name__ == "__main__":
    launch(main)
