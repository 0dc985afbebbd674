"""Scores a metric on data sets, beside MSE and a network that has not been trained."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from jvolsim import progress
from jvolsim.data import batching
from jvolsim.data.store import Dataset
from jvolsim.metric import Metric, scoring
from jvolsim.training.metric_task import Settings, untrained


def evaluate(metric: Metric, datasets: Sequence[Dataset]) -> list[dict[str, float]]:
    """The SRCC of each measure on each data set and, last, on all of them pooled."""
    # The paper's baseline: PyTorch's random start, with σ measured on the data.
    settings = Settings(network=metric.weights.architecture, start="pytorch")
    random = Metric(untrained(settings, batching.items_of(datasets)))
    measures: dict[str, Callable[..., Any]] = {
        "volsim": metric.pairwise,
        "untrained": random.pairwise,
        "mse": scoring.pairwise_mse,
    }
    matrices = []
    for dataset in datasets:
        sequences = (dataset.read(index) for index in progress.track(range(len(dataset)), "Scoring"))
        matrices.append(
            [{name: np.asarray(measure(frames)) for name, measure in measures.items()} for frames in sequences]
        )
    groups = [*matrices, [sequence for group in matrices for sequence in group]]
    return [
        {name: scoring.rank_correlation(sequence[name] for sequence in group) for name in measures} for group in groups
    ]
