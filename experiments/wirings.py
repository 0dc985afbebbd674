"""The readings of MW-Net's wiring that the paper's text allows, side by side."""

from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate.networks import Wiring

WIRINGS: dict[str, Wiring | None] = {"latest": None, "all": "all", "ladder": "ladder", "residual": "residual"}


def main(sweep: Sweep) -> None:
    """MW-Net's errors with each wiring, at the widest width."""
    rows = {
        f"{system}, seed {seed}": [Trial(system, "mwnet", sweep.widths[-1], seed, wiring=w) for w in WIRINGS.values()]
        for system in sweep.systems
        for seed in sweep.seeds(system)
    }
    found = sweep.results([trial for row in rows.values() for trial in row])
    figure, table = Figure((7, 3.5), layout="constrained"), [["validation, test (training seconds)", *WIRINGS]]
    axes = figure.subplots()
    for name, row in rows.items():
        results = [found[trial] for trial in row]
        axes.plot(list(WIRINGS), [result.validation / results[0].validation for result in results], "o-", label=name)
        table.append(
            [
                name,
                *(f"{figure_text(r.validation)}, {figure_text(r.error)} ({r.training_seconds:.0f})" for r in results),
            ]
        )
    axes.set(ylabel="validation error, against the first wiring")
    axes.legend(fontsize="small")
    sweep.publish("wirings", figure, table)


if __name__ == "__main__":
    launch(main)
