"""MW-Net's Fig. 9 to 17: each system from nothing to a scored rollout, in pictures."""

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.report import pictures
from jvolsim.report.rollouts import upright
from jvolsim.training import surrogate_evaluation

_COLUMNS = 5


def main(sweep: Sweep) -> None:
    """Generates each system, trains MW-Net on it, and draws the first field of a test rollout under the truth."""
    found = sweep.results([Trial(system, "mwnet", sweep.widths[-1]) for system in sweep.systems])
    figure = Figure((2 * _COLUMNS, 3.8 * len(found)), layout="constrained")
    table = [["scaled L2", "steps", "first step", "last step"]]
    for panel, (trial, result) in zip(figure.subfigures(len(found), squeeze=False)[:, 0], found.items(), strict=True):
        surrogate, (example, *_) = sweep.tests(trial)
        rows = example.frames[surrogate.history :], surrogate_evaluation.predict(surrogate, example.frames)[0]
        truth, prediction = (upright(surrogate.scales.physical(frames)[..., 0]) for frames in rows)
        colours, low, high = pictures.scale_for(truth)
        panel.suptitle(f"{trial.system}: {surrogate.fields[0]}, true and predicted")
        steps = np.geomspace(1, len(truth), _COLUMNS).round().astype(int)
        for row, frames in zip(panel.subplots(2, _COLUMNS), (truth, prediction), strict=True):
            for axes, step in zip(row, steps, strict=True):
                axes.imshow(frames[step - 1], colours, vmin=low, vmax=high, origin="lower")
                axes.set(xticks=[], yticks=[], xlabel=f"step {step}")
        table.append([trial.system, str(len(truth)), figure_text(result.errors[0]), figure_text(result.errors[-1])])
    sweep.publish("trajectories", figure, table)


if __name__ == "__main__":
    launch(main)
