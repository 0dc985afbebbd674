"""MW-Net's Fig. 3 and 8: does a third or fourth wave help?"""

from matplotlib.figure import Figure

from experiments.sweep import Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate.models import Name

STUDIED = ("smoke2d", "shallow-water")
STACKED: tuple[Name, ...] = ("mwnet", "sinenet")
WAVES = {"small": (1, 2, 3), "paper": (1, 2, 3, 4, 5)}


def main(sweep: Sweep) -> None:
    """The error at the last step by the number of waves, for MW-Net and SineNet, on smoke and shallow water."""
    counts, widths = WAVES[sweep.preset], sweep.widths if sweep.preset == "paper" else sweep.widths[-1:]
    if not (systems := [system for system in STUDIED if system in sweep.systems]):
        raise ValueError(f"The waves are studied on {' and '.join(STUDIED)}.")
    rows = [
        [Trial(system, model, width, seed, waves) for waves in counts]
        for system in systems
        for model in STACKED
        for width in widths
        for seed in sweep.seeds(system)
    ]
    found = sweep.results([trial for row in rows for trial in row])
    figure, table = (
        Figure((10, 3.5), layout="constrained"),
        [["error (training seconds)", *(f"waves: {n}" for n in counts)]],
    )
    panels = dict(zip(systems, figure.subplots(1, len(systems), squeeze=False)[0], strict=True))
    for row in rows:
        first, results = row[0], [found[trial] for trial in row]
        label = f"{first.model}, width {first.width}, seed {first.seed}"
        panels[first.system].plot(counts, [result.error for result in results], "o-", label=label)
        panels[first.system].set(title=first.system, xlabel="waves", xticks=counts, ylabel="scaled L2 at the last step")
        panels[first.system].legend(fontsize="small")
        table.append(
            [f"{first.system}, {label}", *(f"{figure_text(r.error)} ({r.training_seconds:.0f})" for r in results)]
        )
    sweep.publish("waves", figure, table)


if __name__ == "__main__":
    launch(main)
