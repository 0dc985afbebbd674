"""SRCCs with their bootstrap intervals, as tables and charts."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import numpy as np
from matplotlib.figure import Figure

from experiments.lab import Lab
from jvolsim.data.store import Dataset
from jvolsim.metric import scoring
from jvolsim.training import evaluation
from jvolsim.training.run import digest

ALL = "All"

_TITLES = {"advd": "AdvD", "liqn": "LiqN", "sf": "SF", "turbulence": "turbulence"}


@dataclasses.dataclass(frozen=True)
class Estimate:
    value: float
    draws: np.ndarray
    """The value on resampled data. All measures get the same resamplings of a set."""

    @classmethod
    def of(cls, statistic: Callable[..., float], *samples: np.ndarray) -> Self:
        """Of samples whose entries belong together, and are drawn together."""
        picks = np.random.default_rng(0).integers(len(samples[0]), size=(1000, len(samples[0])))
        return cls(statistic(*samples), np.array([statistic(*(one[pick] for one in samples)) for pick in picks]))

    @classmethod
    def mean_of(cls, estimates: Sequence[Self]) -> Self:
        return cls(float(np.mean([one.value for one in estimates])), np.mean([one.draws for one in estimates], axis=0))

    def __sub__(self, other: Self) -> Self:
        return type(self)(self.value - other.value, self.draws - other.draws)

    @property
    def margin(self) -> float:
        """Half the width of the 95 % interval."""
        return float(np.ptp(np.nanquantile(self.draws, [0.025, 0.975]))) / 2

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} ± {self.margin:{spec.lstrip('+')}}"


Scores = Mapping[str, Mapping[str, Estimate]]
"""By row, then by column."""


def title(name: str) -> str:
    system = name.removesuffix("-validation")
    return _TITLES.get(system, system.capitalize())


def score(lab: Lab, measure: Any, datasets: Sequence[Dataset]) -> Estimate:
    """On data sets pooled. `measure` is a function of a sequence's frames, or a pytree with `pairwise`."""
    is_learned = hasattr(measure, "pairwise")
    name, function = (digest(measure), measure.pairwise) if is_learned else (measure.__name__, measure)

    def matrices(dataset: Dataset) -> np.ndarray:
        content = digest([str(dataset.attributes), dataset.read(0)])
        return lab.remembered(f"{name}/{content}", lambda: evaluation.distances(function, dataset, dataset.path.name))

    pooled = [matrix for dataset in datasets for matrix in matrices(dataset)]
    starts = np.cumsum([0, *(dataset.count for dataset in datasets)])
    owners = [start + one.simulation(i) for start, one in zip(starts, datasets, strict=False) for i in range(len(one))]
    return Estimate(scoring.rank_correlation(pooled), scoring.bootstrap(pooled, owners))


def by_set(lab: Lab, measure: Any, names: Sequence[str]) -> dict[str, Estimate]:
    """On each of the named sets, and on all test sets pooled."""
    groups = {title(name): [name] for name in names} | {ALL: list(lab.tests)}
    return {column: score(lab, measure, [lab.dataset(name) for name in group]) for column, group in groups.items()}


def table(
    corner: str, scores: Scores, paper: Mapping[str, Mapping[str, float]] | None = None, spec: str = ".2f"
) -> list[list[str]]:
    """With the paper's figures in brackets."""

    def cell(row: str, column: str) -> str:
        theirs = (paper or {}).get(row, {}).get(column)
        return f"{scores[row][column]:{spec}}" + ("" if theirs is None else f" ({theirs:.2f})")

    columns = list(next(iter(scores.values())))
    return [[corner, *columns], *([row, *(cell(row, column) for column in columns)] for row in scores)]


def chart(scores: Scores, paper: Mapping[str, Mapping[str, float]] | None = None) -> Figure:
    """A panel for each column, with our intervals and a cross at the paper's figure."""
    columns = list(next(iter(scores.values())))
    figure = Figure((2.5 + 1.4 * len(columns), 1.2 + 0.25 * len(scores)), layout="constrained")
    for axes, column in zip(figure.subplots(1, len(columns), sharey=True, squeeze=False)[0], columns, strict=True):
        estimates = [row[column] for row in scores.values()]
        axes.errorbar(
            [one.value for one in estimates], list(scores), xerr=[one.margin for one in estimates], fmt="o", ms=4
        )
        axes.plot([(paper or {}).get(row, {}).get(column, np.nan) for row in scores], list(scores), "kx", ms=4)
        axes.set(title=column, ylim=(len(scores) - 0.5, -0.5))
        axes.grid(alpha=0.3)
    figure.supxlabel("SRCC, with its 95 % interval" + (". Crosses are the paper's." if paper else ""))
    return figure


def published(text: str) -> dict[str, dict[str, float]]:
    """Rows of the paper's tables, each a name and its figures in hundredths."""
    columns = ("Adv", "Bur", "Liq", "Smo", "AdvD", "LiqN", "Sha", "Wav", "Iso", "Cha", "Mhd", "Tra", "SF", ALL)
    rows = (line.strip().rsplit(maxsplit=len(columns)) for line in text.strip().splitlines())
    return {name: {c: int(n) / 100 for c, n in zip(columns, row, strict=True)} for name, *row in rows}
