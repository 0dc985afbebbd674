"""jvolsim train surrogate"""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Literal

from jvolsim import hosts
from jvolsim.buckets import place
from jvolsim.cli import console
from jvolsim.cli.arguments import ReadingFlags, recipe_and_run
from jvolsim.cli.cluster import Cluster
from jvolsim.data.trajectories import Reading, open_trajectories
from jvolsim.metric import load_metric
from jvolsim.surrogate import storage
from jvolsim.training import surrogate_settings
from jvolsim.training.loop import Budget
from jvolsim.training.surrogate_settings import Settings
from jvolsim.training.surrogate_task import BUDGET, train_surrogate


def with_defaults(words: Sequence[str]) -> Callable[..., None]:
    """`main`, with the settings of the recipe or of the run that these words name as its defaults."""
    recipe, stored = recipe_and_run(words, "surrogate")
    if stored:
        return functools.partial(
            main, settings=surrogate_settings.stored(stored), flags=ReadingFlags.of(stored["reading"])
        )
    return functools.partial(main, settings=surrogate_settings.RECIPES.get(recipe, Settings()))


def main(
    data: list[str],
    /,
    *,
    out: str,
    init: str | None = None,
    weights: str | None = None,
    recipe: Literal["default", "paper"] = "default",
    budget: Budget = BUDGET,
    settings: Settings = Settings(),  # noqa: B008
    flags: ReadingFlags = ReadingFlags(),  # noqa: B008
    cluster: Cluster = Cluster(),  # noqa: B008
) -> None:
    """Train a network to step your trajectories forward. Run it again to resume.

    Args:
        data: A data set, files, folders or quoted globs. A tenth is held out to validate on, and a tenth to test on.
        out: The run's folder, which `evaluate`, `rollout` and `load_surrogate` take. It may be in a bucket.
        init: Start from this run's surrogate, with its network, history and normalisation.
        weights: Those of the metric in a volsim loss, in place of the shipped ones: a run folder, a .npz or a .pth.
        recipe: The settings that the other flags change. Without it, a run that resumes keeps its own.
    """
    reading = Reading(**flags.given())
    start = place(init) if init else None
    with cluster.joined():
        orientation = storage.read(start)[1]["orientation"] if start else None
        trajectories = open_trajectories(data, dataclasses.replace(reading, orientation=orientation))
        metric = load_metric(weights) if weights else None
        standing = train_surrogate(
            trajectories, place(out), settings, budget, reading=reading, init=start, metric=metric
        )
    best = (
        f"that of step {standing.best_step}, with a mean scaled L2 of {-(standing.best_score or 0):.4f} in validation"
    )
    kept = best if standing.best_step else "the last, whose rollouts diverge"
    if hosts.is_first():
        console.say(f"Trained for {standing.step} steps. The surrogate in {out} is {kept}.")
