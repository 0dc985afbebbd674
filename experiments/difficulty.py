"""VolSiM's Fig. 4: how hard the sequences of each data set are to order."""

import numpy as np
from matplotlib.figure import Figure

from experiments import scores
from experiments.lab import TRAINING, VALIDATION, Lab
from experiments.workplace import launch
from jvolsim.data.calibration import BAND
from jvolsim.metric import scoring

_BINS = np.linspace(-1, 1, 41)


def main(lab: Lab) -> None:
    """Histograms of each sequence's correlation between a frame's number and its MSE from the first frame."""
    panels = [*zip(TRAINING, VALIDATION, strict=True), *((name,) for name in lab.tests)]
    figure = Figure((12, 2.2 * -(-len(panels) // 4)), layout="constrained")
    table = [["data", "sequences", "mean MSE correlation", "median", "below 0"]]
    for place, names in enumerate(panels, start=1):
        axes = figure.add_subplot(-(-len(panels) // 4), 4, place, title=scores.title(names[0]))
        axes.axvspan(*BAND, color="0.9")
        for name in names:
            dataset = lab.dataset(name)
            values = np.array([scoring.mse_correlation(dataset.read(index)) for index in range(len(dataset))])
            axes.hist(values, _BINS.tolist(), density=True, alpha=0.6, label=name)
            mean = scores.Estimate.of(np.mean, values.reshape(dataset.count, -1))
            table.append(
                [name, str(len(values)), f"{mean:.2f}", f"{np.median(values):.2f}", f"{np.mean(values < 0):.0%}"]
            )
        axes.legend(fontsize="small")
    figure.supxlabel("MSE correlation. Calibration aims for a mean in the grey band.")
    lab.publish("difficulty", figure, table)


if __name__ == "__main__":
    launch(main)
