"""MW-Net's Fig. 2f: how the error grows over a rollout of Kolmogorov flow."""

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import SYSTEMS, Sweep, Trial
from experiments.workplace import figure_text, launch

SYSTEM = "kolmogorov"


def main(sweep: Sweep) -> None:
    """The scaled L2 at each step for each model, at the width and seed that validate best."""
    models = SYSTEMS[SYSTEM].alphas
    found = sweep.results(
        [Trial(SYSTEM, m, w, seed) for m in models for w in sweep.widths for seed in sweep.seeds(SYSTEM)]
    )
    best = [min((trial for trial in found if trial.model == m), key=lambda t: found[t].validation) for m in models]
    steps = np.arange(1, len(found[best[0]].errors) + 1)
    shown = steps[steps & (steps - 1) == 0]
    figure, table = Figure((6, 4), layout="constrained"), [["scaled L2", *(f"step {step}" for step in shown)]]
    axes = figure.subplots()
    for trial in best:
        label, errors = f"{trial.model}, width {trial.width}", np.array(found[trial].errors)
        axes.plot(steps, errors, label=label)
        table.append([label, *map(figure_text, errors[shown - 1])])
    axes.set(xlabel="step", ylabel="scaled L2", ylim=(0, None))
    axes.legend()
    sweep.publish("rollout_error", figure, table)


if __name__ == "__main__":
    launch(main)
