"""jvolsim train metric"""

from pathlib import Path

from jvolsim.cli import console
from jvolsim.data.store import Dataset
from jvolsim.metric import load_metric
from jvolsim.training.loop import Budget
from jvolsim.training.metric_task import Settings, train_metric


def main(
    data: list[Path],
    /,
    *,
    out: Path,
    validation: tuple[Path, ...] = (),
    init: str | None = None,
    budget: Budget = Budget(),  # noqa: B008
    settings: Settings = Settings(),  # noqa: B008
) -> None:
    """Train the metric. Run it again to resume.

    Args:
        data: Data sets from `jvolsim generate`.
        out: The run's folder, which `--weights` and `load_metric` take.
        validation: Data sets that choose the best step. By default the last tenth of each training set.
        init: Start from these weights and their network: shipped, a run folder, a weights.npz or a .pth.
    """
    if not data:
        raise ValueError("Name one or more data sets to train on.")
    standing = train_metric(
        [Dataset.open(path).complete() for path in data],
        out,
        settings,
        budget,
        validation=[Dataset.open(path).complete() for path in validation],
        init=None if init is None else load_metric(None if init == "shipped" else init),
    )
    best = f"the weights of step {standing.best_step}, which scored {standing.best_score or 0:.4f}"
    console.say(f"Trained for {standing.step} steps. {out} holds {best if standing.best_step else 'the last weights'}.")
