"""MW-Net's Fig. 6 and 7: the statistics of a 2,000-step rollout of Hasegawa-Wakatani turbulence."""

import numpy as np
from matplotlib.figure import Figure

from experiments import climate
from experiments.sweep import PLASMA, Sweep
from experiments.workplace import figure_text, launch


def main(sweep: Sweep) -> None:
    """The errors of the spectra and autocorrelations. The noise floor is that between the true run's two halves."""
    found = sweep.fronts([PLASMA])
    truth, first_half, second_half = sweep.true_curves()
    rows = {"noise floor": climate.errors(first_half, second_half)}
    rows |= {trial.name.partition("/")[2]: found[trial].climate for trial in sorted(found, key=lambda t: t.name)}
    table = [["error", *truth], *([name, *map(figure_text, errors.values())] for name, errors in rows.items())]

    drawn = {"truth": truth} | {trial.model: sweep.curves(trial) for trial in sweep.headline(PLASMA, found)}
    names = [name for name in truth if not name.startswith("log")]
    figure = Figure((3.3 * len(names), 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names)), names, strict=True):
        is_spectrum = name.startswith("spectrum")
        for label, curves in drawn.items():
            if curves:
                axes.plot(
                    np.arange(len(curves[name])) + is_spectrum,
                    curves[name],
                    "k-" if label == "truth" else "--",
                    label=label,
                )
        axes.set(
            title=name, xlabel="waves in the box" if is_spectrum else "lag", yscale="log" if is_spectrum else "linear"
        )
        if is_spectrum:
            axes.set_ylim(bottom=truth[name].max() * 1e-5)
    axes.legend()
    sweep.publish("plasma_statistics", figure, table)


if __name__ == "__main__":
    launch(main)
