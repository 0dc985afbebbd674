"""VolSiM's Fig. 8: the distance from a first frame of isotropic turbulence, over three spans of time."""

import functools
import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from matplotlib.figure import Figure

from experiments import scores
from experiments.lab import Lab
from experiments.workplace import launch
from jvolsim import progress
from jvolsim.data import jhtdb
from jvolsim.metric import Metric, load_metric, scoring, similarity
from jvolsim.physics import turbulence
from jvolsim.training.run import digest

SPANS = {
    "small": {"short": (40, 1), "medium": (40, 10), "long": (40, 100)},
    "paper": {"short": (40, 1), "medium": (400, 1), "long": (200, 20)},
}
"""Frames, and the steps between them. The spans are as long in both presets."""
OWN_SIZE = 48

_STEP = 0.002


def main(lab: Lab) -> None:
    """The turbulence case study. The small preset simulates a flow of its own. The paper's reads Iso, from JHTDB."""
    metrics = {"4 scales": lab.trained("4 scales", lab.settings), "shipped": load_metric()}
    figure, found = Figure((12, 3.5), layout="constrained"), {}
    for axes, (span, (count, steps)) in zip(figure.subplots(1, 3), SPANS[lab.preset].items(), strict=True):
        frame = functools.lru_cache(2)(_own_flow(count, steps) if lab.preset == "small" else _iso(steps))
        rows = [
            lab.remembered(f"case-study/{digest(metrics)}/{span}-{i}", functools.partial(_distances, metrics, frame, i))
            for i in progress.track(range(1, count), f"The {span} span")
        ]
        curves = dict(zip(("Pearson", *metrics), np.transpose(rows), strict=True))
        gaps = np.arange(1, count) / (count - 1)
        model = np.asarray(similarity.entropy_curve(gaps, similarity.fit_to_distances(jnp.asarray(curves["Pearson"]))))
        for name, curve in (curves | {"entropy model": model}).items():
            axes.plot(gaps * (count - 1) * steps * _STEP, (curve - curve.min()) / np.ptp(curve), label=name)
        axes.set(title=span, xlabel="time", ylabel="distance, scaled")
        axes.legend()
        found[span] = {name: _agreement(curve, model) for name, curve in curves.items()}
    lab.publish("case_study", figure, scores.table("SRCC with the entropy model", found, spec=".3f"))


def _own_flow(count: int, steps: int) -> Callable[[int], np.ndarray]:
    @functools.cache
    def run() -> list[jax.Array]:
        return list(
            itertools.islice(turbulence.frames(jax.random.key(0), size=OWN_SIZE, interval=steps * _STEP), count)
        )

    return lambda number: np.asarray(run()[number])


def _iso(steps: int) -> Callable[[int], np.ndarray]:
    flow = functools.cache(lambda: jhtdb.velocity(jhtdb.FLOWS["iso"]))
    return lambda number: flow()[number * steps, ::8, ::8, ::8]


def _distances(metrics: dict[str, Metric], frame: Callable[[int], np.ndarray], number: int) -> list[float]:
    first, later = (scoring.normalise(frame(i)) for i in (0, number))
    pearson = 1 - np.corrcoef(first.ravel(), later.ravel())[0, 1]
    return [pearson, *(float(metric(first, later, (-1, 1))) for metric in metrics.values())]


def _agreement(curve: np.ndarray, model: np.ndarray) -> scores.Estimate:
    return scores.Estimate.of(lambda a, b: scipy.stats.spearmanr(a, b).statistic, curve, model)


if __name__ == "__main__":
    launch(main)
