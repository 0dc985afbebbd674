"""Scores a metric on data sets, beside its baselines."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from jvolsim import nn
from jvolsim.data import batching
from jvolsim.data.published import Collection
from jvolsim.metric import Metric, scoring
from jvolsim.training.metric_settings import Settings
from jvolsim.training.metric_task import untrained

Measure = Callable[[scoring.Frames], Any]
"""From the frames of a sequence to the distances between all of them."""


def evaluate(
    metric: Metric, datasets: Sequence[Collection], baselines: Mapping[str, Measure] | None = None
) -> list[dict[str, float]]:
    """The SRCC of the metric, its network untrained, MSE and `baselines` on each data set and, last, on all pooled."""
    # The paper's baseline: PyTorch's random start, with σ measured on the data.
    settings = Settings(network=metric.weights.architecture, start="pytorch")
    random = Metric(untrained(settings, batching.items_of(datasets)))
    measures: dict[str, Measure] = {
        "volsim": metric.pairwise,
        "untrained": random.pairwise,
        "mse": scoring.pairwise_mse,
    }
    measures |= baselines or {}
    matrices = {name: [distances(measure, dataset, name) for dataset in datasets] for name, measure in measures.items()}
    groups = {name: [*sets, [matrix for one in sets for matrix in one]] for name, sets in matrices.items()}
    return [
        {name: scoring.rank_correlation(sets[i]) for name, sets in groups.items()} for i in range(len(datasets) + 1)
    ]


def distances(measure: Measure, dataset: Collection, name: str) -> list[scoring.Pairwise]:
    def of_sequence(index: int) -> scoring.Pairwise:
        return np.asarray(measure(dataset.read(index)))

    return nn.spread(of_sequence, range(len(dataset)), values=3 * math.prod(dataset.grid), task=f"Scoring {name}")
