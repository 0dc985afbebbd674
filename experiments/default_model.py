"""Which network should `jvolsim train surrogate` choose? The fronts do not say, since they use the paper's recipe."""

import statistics

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate import MODELS
from jvolsim.training.surrogate_settings import Settings

MINUTES = {"small": 1.5, "paper": 30.0}


def main(sweep: Sweep) -> None:
    """Each model's validation error after the same minutes of the default recipe."""
    width, minutes = Settings().network.width, MINUTES[sweep.preset]
    rows = {model: [Trial(system, model, width, minutes=minutes) for system in sweep.systems] for model in MODELS}
    found = sweep.results([trial for row in rows.values() for trial in row])
    errors = np.array([[found[trial].validation for trial in row] for row in rows.values()])

    figure, table = Figure((7, 3.5), layout="constrained"), [["validation error", *sweep.systems, "against the best"]]
    axes = figure.subplots()
    for model, own, ratios in zip(MODELS, errors, errors / errors.min(axis=0), strict=True):
        axes.plot(sweep.systems, ratios, "o-", label=model)
        table.append([model, *map(figure_text, [*own, statistics.geometric_mean(ratios)])])
    axes.set(ylabel="validation error, against the best")
    axes.legend(fontsize="small")
    sweep.publish("default_model", figure, table)


if __name__ == "__main__":
    launch(main)
