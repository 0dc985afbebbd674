"""The readings of MW-Net's wiring that the paper's text allows, side by side."""

from typing import get_args

from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate.networks import Wiring


def main(sweep: Sweep, wirings: tuple[Wiring, ...] = get_args(Wiring), seeds: tuple[int, ...] = ()) -> None:
    """MW-Net's errors with each wiring, at the widest width.

    Args:
        seeds: By default the preset's.
    """
    rows = {
        f"{system}, seed {seed}": [Trial(system, "mwnet", sweep.widths[-1], seed, wiring=wiring) for wiring in wirings]
        for system in sweep.systems
        for seed in seeds or sweep.seeds(system)
    }
    found = sweep.results([trial for row in rows.values() for trial in row])
    figure, table = Figure((7, 3.5), layout="constrained"), [["validation, test (training seconds)", *wirings]]
    axes = figure.subplots()
    for name, row in rows.items():
        results = [found[trial] for trial in row]
        axes.plot(wirings, [result.validation / results[0].validation for result in results], "o-", label=name)
        cells = [f"{figure_text(r.validation)}, {figure_text(r.error)} ({r.training_seconds:.0f})" for r in results]
        table.append([name, *cells])
    axes.set(ylabel="validation error, against the first wiring")
    axes.legend(fontsize="small")
    sweep.publish("wirings", figure, table)


if __name__ == "__main__":
    launch(main)
