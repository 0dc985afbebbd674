"""Which network should `jvolsim train surrogate` choose? The fronts do not say, since they use the paper's recipe."""

import statistics
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate import MODELS
from jvolsim.training.surrogate_settings import Settings

MINUTES = {"small": 1.5, "paper": 30.0}
NETWORKS: dict[str, dict[str, Any]] = {model: {"model": model} for model in MODELS}
NETWORKS["mwnet, residual"] = {"model": "mwnet", "wiring": "residual"}


def main(sweep: Sweep) -> None:
    """Each model's validation error after the same minutes of the default recipe."""
    width, minutes = Settings().network.width, MINUTES[sweep.preset]
    rows = [
        [Trial(system, width=width, minutes=minutes, **form) for system in sweep.systems] for form in NETWORKS.values()
    ]
    found = sweep.results([trial for row in rows for trial in row])
    errors = np.array([[found[trial].validation for trial in row] for row in rows])

    figure, table = Figure((7, 3.5), layout="constrained"), [["validation error", *sweep.systems, "against the best"]]
    axes = figure.subplots()
    for name, own, ratios in zip(NETWORKS, errors, errors / errors.min(axis=0), strict=True):
        axes.plot(sweep.systems, ratios, "o-", label=name)
        table.append([name, *map(figure_text, [*own, statistics.geometric_mean(ratios)])])
    axes.set(ylabel="validation error, against the best")
    axes.legend(fontsize="small")
    sweep.publish("default_model", figure, table)


if __name__ == "__main__":
    launch(main)
