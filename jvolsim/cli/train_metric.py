"""jvolsim train metric"""

import functools
from collections.abc import Callable, Sequence
from typing import Literal

from jvolsim import hosts
from jvolsim.buckets import place
from jvolsim.cli import console
from jvolsim.cli.arguments import recipe_and_run
from jvolsim.cli.cluster import Cluster
from jvolsim.data.published import open_collection
from jvolsim.metric import load_metric
from jvolsim.training import metric_settings
from jvolsim.training.loop import Budget
from jvolsim.training.metric_settings import Settings
from jvolsim.training.metric_task import train_metric


def with_defaults(words: Sequence[str]) -> Callable[..., None]:
    """`main`, with the settings of the recipe or of the run that these words name as its defaults."""
    recipe, stored = recipe_and_run(words, "metric")
    settings = metric_settings.stored(stored) if stored else metric_settings.RECIPES.get(recipe, Settings())
    return functools.partial(main, settings=settings)


def main(
    data: list[str],
    /,
    *,
    out: str,
    validation: tuple[str, ...] = (),
    init: str | None = None,
    recipe: Literal["default", "paper"] = "default",
    budget: Budget = Budget(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
    cluster: Cluster = Cluster(),  # noqa: B008
) -> None:
    """Train the metric. Run it again to resume.

    Args:
        data: Data sets from `jvolsim generate`, or folders of the VolSiM authors' data.
        out: The run's folder, which `--weights` and `load_metric` take. It may be in a bucket.
        validation: Data sets that choose the best step. By default the last tenth of each training set.
        init: Start from these weights and their network: shipped, a run folder, a weights.npz or a .pth.
        recipe: The settings that the other flags change. Without it, a run that resumes keeps its own.
    """
    if not data:
        raise ValueError("Name one or more data sets to train on.")
    with cluster.joined():
        standing = train_metric(
            [open_collection(path) for path in data],
            place(out),
            settings,
            budget,
            validation=[open_collection(path) for path in validation],
            init=None if init is None else load_metric(None if init == "shipped" else init),
        )
    best = f"the weights of step {standing.best_step}, which scored {standing.best_score or 0:.4f}"
    if hosts.is_first():
        console.say(
            f"Trained for {standing.step} steps. {out} holds {best if standing.best_step else 'the last weights'}."
        )
