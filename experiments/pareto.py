"""MW-Net's Fig. 2 and 5: error against the time to train and to roll out, for each system."""

import dataclasses
from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from experiments.sweep import HEADLINE_SEEDS, PLASMA, SYSTEMS, Result, Sweep, Trial
from experiments.workplace import figure_text, launch
from jvolsim.surrogate import MODELS

Found = Mapping[Trial, Result]


def main(sweep: Sweep) -> None:
    """The Pareto fronts. Lines join each model's means over seeds, from width to width, and dots are single seeds."""
    found = sweep.fronts(sweep.systems)
    figure = Figure((3.2 * len(sweep.systems) + 1.5, 6), layout="constrained")
    for column, system in zip(figure.subplots(2, len(sweep.systems), squeeze=False).T, sweep.systems, strict=True):
        for axes, cost in zip(column, ("training_seconds", "rollout_seconds"), strict=True):
            for model in SYSTEMS[system].alphas:
                own, colour = _of(found, system, model), f"C{MODELS.index(model)}"
                axes.plot(*_front(own, cost), color=colour, label=model, linewidth=2.5 if model == "mwnet" else 1)
                axes.plot([getattr(r, cost) for r in own.values()], [r.error for r in own.values()], ".", color=colour)
            axes.set(xscale="log", yscale="log" if system == PLASMA else "linear", xlabel=cost.replace("_", " "))
            axes.xaxis.set(major_formatter="{x:g}", minor_formatter="")
            axes.locator_params(axis="x", subs=(1, 2, 5))
            axes.tick_params(axis="x", rotation=45)
        column[0].set(
            title=system, ylabel="error of n's spectrum" if system == PLASMA else "scaled L2 at the last step"
        )
        column[1].axvline(sweep.solver_seconds(system), color="black", linestyle="--", label="solver")
    handles = {
        label: handle for axes in figure.axes for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(handles.values(), handles, loc="outside right center")
    sweep.publish("pareto", figure, _claims(sweep, found), _times(sweep, found), _every_trial(found))


def _of(found: Found, system: str, model: str, width: int | None = None) -> dict[Trial, Result]:
    return {t: r for t, r in found.items() if (t.system, t.model) == (system, model) and width in (None, t.width)}


def _front(own: Found, cost: str) -> tuple[np.ndarray, np.ndarray]:
    widths = sorted({trial.width for trial in own})
    means = [np.mean([(getattr(r, cost), r.error) for t, r in own.items() if t.width == w], axis=0) for w in widths]
    return tuple(np.transpose(means))


def time_saved(seconds: np.ndarray, errors: np.ndarray, rival: tuple[float, float]) -> str:
    """The rival's training time over that at which a front reaches the rival's error, interpolated in logarithms."""
    time, error = rival
    reached = np.flatnonzero(errors <= error)
    if not len(reached) or not np.isfinite(error):
        return "not reached" if np.isfinite(error) else "diverged"
    if not (first := reached[0]) or not np.isfinite(errors[first - 1]):
        return f"{time / seconds[first]:.1f}× or more"
    around = [first, first - 1]
    return f"{time / np.exp(np.interp(np.log(error), np.log(errors[around]), np.log(seconds[around]))):.1f}×"


def _claims(sweep: Sweep, found: Found) -> list[list[str]]:
    table = [["system", "MW-Net", "by seed", "best baseline", "by seed", "ratio of the means", "training time saved"]]
    for system in sweep.systems:
        ours, theirs = sweep.headline(system, found)
        seeds = sorted({*HEADLINE_SEEDS, *sweep.seeds(system)})
        mine, other = ([found[dataclasses.replace(t, seed=seed)].error for seed in seeds] for t in (ours, theirs))
        rivals = _of(found, system, theirs.model, theirs.width).values()
        seconds, error = np.mean([(result.training_seconds, result.error) for result in rivals], axis=0)
        row = [system, f"width {ours.width}", ", ".join(map(figure_text, mine))]
        row += [f"{theirs.model}, width {theirs.width}", ", ".join(map(figure_text, other))]
        row += [f"{np.mean(mine) / np.mean(other):.3g}" if np.isfinite(mine + other).all() else "diverged"]
        table.append([*row, time_saved(*_front(_of(found, system, "mwnet"), "training_seconds"), (seconds, error))])
    return table


def _times(sweep: Sweep, found: Found) -> list[list[str]]:
    width = sweep.widths[-1]
    table = [[f"ms a rollout, width {width}", "steps", "solver", *MODELS]]
    for system in sweep.systems:
        results = (found.get(Trial(system, model, width)) for model in MODELS)
        cells = [f"{1e3 * result.rollout_seconds:.1f}" if result else "" for result in results]
        table.append([system, str(SYSTEMS[system].steps), f"{1e3 * sweep.solver_seconds(system):.1f}", *cells])
    return table


def _every_trial(found: Found) -> list[list[str]]:
    rows = [
        [
            trial.name,
            f"{r.parameters:,}",
            f"{r.training_seconds:.0f}",
            *map(figure_text, (r.validation, r.errors[0], r.error)),
        ]
        for trial, r in found.items()
    ]
    return [["trial", "parameters", "seconds", "validation", "first step", "error"], *sorted(rows)]


if __name__ == "__main__":
    launch(main)
