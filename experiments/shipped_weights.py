"""The figures of the shipped weights' model card."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import scipy.ndimage

from experiments import scores
from experiments.lab import Lab
from experiments.workplace import launch
from jvolsim import compare
from jvolsim.data.store import Dataset
from jvolsim.metric import Metric, classic, load_metric, scoring

TESTS = ("sha", "wav", "advd", "liqn", "turbulence")


def main(lab: Lab, *, authors: Path | None = None, cutouts: tuple[Path, ...] = ()) -> None:
    """Scores the shipped weights on test sets at 64³, and measures what they make of lost detail and of turned fields.

    Args:
        authors: Set the authors' MS_3scales.pth beside them.
        cutouts: Data sets from `jvolsim generate cutouts`, to pool as one more test set.
    """
    metrics = {"shipped": load_metric()} | ({"authors' 3 scales": load_metric(authors)} if authors else {})
    sets = {scores.title(name): [lab.dataset(name, "weights")] for name in TESTS}
    sets |= {"cut-outs": [Dataset.open(path).complete() for path in cutouts]} if cutouts else {}
    measures: dict[str, Any] = {"MSE": scoring.pairwise_mse, "pyramid": classic.pyramid, **metrics}
    found = {name: {one: scores.score(lab, measure, sets[one]) for one in sets} for name, measure in measures.items()}
    for row in found.values():
        row["mean"] = scores.Estimate.mean_of(list(row.values()))
    figure = scores.chart(found)
    if authors:
        ours, theirs = (found[name] for name in metrics)
        found["shipped less the authors'"] = {column: ours[column] - theirs[column] for column in ours}

    (turbulence,) = sets["turbulence"]
    flow = max((turbulence.read(i)[0] for i in range(len(turbulence))), key=lambda frame: np.diff(frame, axis=0).std())
    copies = dict(_degraded(flow))
    relative = [
        [name, *(f"{one.figures['relative']:.3f}" for one in compare(flow, copies, metric=metric).results)]
        for name, metric in metrics.items()
    ]
    pairs = [group[0].read(0)[[0, 3]] for group in sets.values()]
    turns = [
        [name, *(_spread(metric, pairs, turn) for turn in (_turned, _turned_with_components))]
        for name, metric in metrics.items()
    ]
    lab.publish(
        "shipped_weights",
        figure,
        scores.table("SRCC", found, spec=".3f"),
        [["relative", *copies], *relative],
        [["standard deviation over turns, % of the mean", "of the grid", "of the grid and the vectors"], *turns],
    )


def _degraded(field: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    for cells in (0.5, 1, 1.5, 3, 6):
        yield f"blur {cells}", scipy.ndimage.gaussian_filter(field, cells, mode="wrap", axes=(0, 1, 2))
    noise = field.std() * np.random.default_rng(0).standard_normal(field.shape, np.float32)
    for percent in (1, 5, 20, 50):
        yield f"noise {percent} %", field + noise * (percent / 100)
    for bits in (8, 6, 4, 2):
        step = np.ptp(field) / 2**bits
        yield f"{bits} bits", step * np.round(field / step)


def _spread(metric: Metric, pairs: list[np.ndarray], turn: Callable[..., np.ndarray]) -> str:
    """Over all 48 turns and mirrorings of a cube."""
    symmetries = list(itertools.product(itertools.permutations(range(3)), itertools.product((1, -1), repeat=3)))
    distances = np.array(
        [[metric(turn(a, *how), turn(b, *how)) for how in symmetries] for a, b in pairs if (a != b).any()]
    )
    return f"{100 * np.mean(distances.std(axis=1) / distances.mean(axis=1)):.2f}"


def _turned(field: np.ndarray, order: tuple[int, ...], signs: tuple[int, ...]) -> np.ndarray:
    return field.transpose(*order, 3)[*(slice(None, None, sign) for sign in signs)]


def _turned_with_components(field: np.ndarray, order: tuple[int, ...], signs: tuple[int, ...]) -> np.ndarray:
    turned = _turned(field, order, signs)
    return turned[..., order] * np.array(signs, np.float32) if field.shape[-1] == 3 else turned


if __name__ == "__main__":
    launch(main)
