"""Does the metric, as a surrogate's loss, give sharper rollouts and better spectra than L2? Neither paper asks."""

import functools
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import HEADLINE_SEEDS, Result, Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate import errors
from jvolsim.training import surrogate_evaluation
from jvolsim.training.run import Run
from jvolsim.training.surrogate_settings import Loss, Settings

LOSSES: tuple[Loss, ...] = ("l2", "l2+volsim", "volsim")
MEASURES = ("scaled L2, first step", "last step", "sharpness", "spectral error", "ms a step")

_FLOOR = 1e-8  # Of a spectrum's peak. Solvers leave their dealiased modes at rounding noise, far below that.


def main(sweep: Sweep, weights: tuple[Path, ...] = (), seeds: tuple[int, ...] = HEADLINE_SEEDS) -> None:
    """The default recipe with each loss, for the same steps. No measure of the test rollouts is the metric's own.

    Args:
        weights: Other weights of the metric, each of which adds a row for l2+volsim.
    """
    network = Settings().network
    forms = [(loss, None) for loss in LOSSES] + [(LOSSES[1], path) for path in weights]
    rows = [
        [Trial(system, network.model, network.width, seed, loss=loss, weights=path) for seed in seeds]
        for system in sweep.systems
        for loss, path in forms
    ]
    found = sweep.results([trial for column in zip(*rows, strict=True) for trial in column])
    figure, table = Figure((4 * len(sweep.systems), 3.5), layout="constrained"), [["mean ± spread of seeds", *MEASURES]]
    panels = dict(zip(sweep.systems, figure.subplots(1, len(sweep.systems), squeeze=False)[0], strict=True))
    for row in rows:
        system, label = row[0].system, f"{row[0].loss}" + (f" ({row[0].weights.name})" if row[0].weights else "")
        spectra = [sweep.remembered(f"spectra/{t.name}", functools.partial(_spectra, sweep, t)) for t in row]
        figures = [
            [*np.take(found[t].errors, [0, -1]), sharpness(*both), spectral_error(*both), _pace(sweep, t, found[t])]
            for t, both in zip(row, spectra, strict=True)
        ]
        cells = (f"{figure_text(values.mean())} ± {values.std():.2g}" for values in np.transpose(figures))
        table.append([f"{system}, {label}", *cells])
        ratios = np.mean([_ratios(*both).mean(axis=1) for both in spectra], axis=0)
        panels[system].plot(1 + np.arange(len(ratios)), ratios, label=label)
        panels[system].set(title=system, xlabel="waves along the box", ylabel="log10 of predicted over true power")
        panels[system].legend(fontsize="small")
    sweep.publish("metric_loss", figure, table)


def sharpness(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The RMS gradient over the truth's, from spectra as (shell, field) that hold each shell's whole power."""
    slopes = [np.arange(1, len(power) + 1) ** 2 @ power for power in (predicted, truth)]
    return float(np.mean(np.sqrt(slopes[0] / slopes[1])))


def spectral_error(predicted: np.ndarray, truth: np.ndarray) -> float:
    """The mean over shells and fields of |log10| of the ratio: 1 is a factor of ten."""
    return float(np.abs(_ratios(predicted, truth)).mean())


def _ratios(predicted: np.ndarray, truth: np.ndarray) -> np.ndarray:
    floor = _FLOOR * truth.max(axis=0)
    return np.log10((predicted + floor) / (truth + floor))


def _spectra(sweep: Sweep, trial: Trial) -> np.ndarray:
    """Predicted and true, at the last step, in the mean over the test rollouts."""
    surrogate, cases = sweep.tests(trial)
    ends = [(surrogate_evaluation.predict(surrogate, frames)[0][-1], frames[-1]) for _, frames in cases]
    periodic = surrogate.stepper.periodic
    by_mode = np.mean([[errors.spectrum(frame, periodic) for frame in pair] for pair in ends], axis=0)
    return by_mode * np.arange(1, by_mode.shape[1] + 1)[:, None] ** (len(periodic) - 1)


def _pace(sweep: Sweep, trial: Trial, result: Result) -> float:
    return 1e3 * result.training_seconds / Run.open(sweep.run(trial)).records()[-1]["step"]


if __name__ == "__main__":
    launch(main)
