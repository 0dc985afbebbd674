"""Scores each candidate step by step, on one range for the whole series."""

import dataclasses
import functools
import math
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from jvolsim import nn
from jvolsim.comparison.series import Options, Series, Source, arrange
from jvolsim.comparison.unrelated import unrelated_copy
from jvolsim.data.field import CHANNEL, TIME, Field
from jvolsim.metric import Metric, baselines, load_metric, streaming, tiles
from jvolsim.metric.explanation import Explanation
from jvolsim.metric.inputs import Layout

Range = Float[np.ndarray, "2 channel"]

_AXES = ("x", "y", "z", CHANNEL)
_ONE_READER = threading.Lock()  # netCDF and VTK are not safe for threads.
_WHY_NONE = {
    "volsim": "the candidate lies too far outside the reference's range for float32",
    "relative": "the reference is constant, so nothing is unrelated to it",
    "mse": "the squared error overflows",
    "psnr": "the fields are equal, so the PSNR is infinite",
    "ssim": "no window of 7 cells a side fits among the cells that count",
    "pearson": "a constant field has no correlation",
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    """One candidate's figures. A figure that does not exist is NaN, and `reason` says why."""

    candidate: str
    steps: Mapping[str, Float[np.ndarray, " step"]]
    """volsim, relative and each baseline, for every step. Steps that were skipped are NaN."""
    figures: Mapping[str, float]
    """The means over the steps. `relative` is the ratio of two such means."""
    non_finite: int
    """Values that are missing or not finite where the reference has a number."""
    worst_step: int
    value_range: Range

    @property
    def volsim(self) -> float:
        return self.figures["volsim"]

    @property
    def worst(self) -> float:
        """The distance at the worst step."""
        return float(self.steps["volsim"][self.worst_step])

    @property
    def reason(self) -> str | None:
        if self.non_finite:
            where = f", first at step {self.worst_step}" * (len(self.steps["volsim"]) > 1)
            return f"it has {self.non_finite:,} missing or non-finite values where the reference has none{where}"
        absent = [name for name, value in self.figures.items() if math.isnan(value)]
        return (
            "; ".join(
                _WHY_NONE.get(name, f"{name} is undefined")
                for name in absent
                if (name, absent[0]) != ("relative", "volsim")
            )
            or None
        )

    def exceeds(self, max_distance: float | None) -> bool:
        """Whether any step is further than that from the reference, or has no distance at all."""
        return not self.worst <= (math.inf if max_distance is None else max_distance)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ranking:
    series: Series
    metric: Metric
    results: Sequence[Result]
    """In the order in which the candidates were given."""
    missing: Int[np.ndarray, " step"]
    """The cells of each step that are left out."""

    @property
    def order(self) -> list[int]:
        """The candidates' numbers, the closest first and those without a distance last."""
        return [int(i) for i in np.argsort([result.volsim for result in self.results], kind="stable")]

    @property
    def skipped(self) -> list[int]:
        return [int(step) for step in np.flatnonzero(self.missing == math.prod(self.series.reference.shape[1:4]))]

    @property
    def scored(self) -> list[int]:
        return sorted(set(range(self.series.steps)) - set(self.skipped))

    @property
    def notes(self) -> list[str]:
        """What a reader of the figures should know."""
        reference, notes = self.series.reference, []
        if self.missing.any():
            notes.append(
                f"{self.missing.sum():,} of {math.prod(reference.shape[:4]):,} cells are missing and left out."
            )
        if self.skipped:
            notes.append(f"Steps that the reference lacks wholly are skipped: {', '.join(map(str, self.skipped))}.")
        if reference.stretched:
            notes.append(
                f"The grid is stretched along {', '.join(reference.stretched)}, but all cells are weighted alike."
            )
        return notes

    def pair(self, candidate: int, step: int) -> baselines.Pair:
        fields = (_step(field, step) for field in (self.series.reference, self.series.candidates[candidate][1]))
        return baselines.Pair(next(fields), next(fields), *self.results[candidate].value_range)

    def explain(self, candidate: int, step: int) -> Explanation:
        pair = self.pair(candidate, step)
        return self.metric.explain(pair.reference, pair.candidate, _limits(self.results[candidate].value_range))


def compare(
    reference: Source,
    candidates: Sequence[Source] | Mapping[str, Source],
    *,
    metric: Metric | None = None,
    metrics: Sequence[str] = (),
    **options: Any,
) -> Ranking:
    """What `jvolsim compare` does, for paths or arrays. `options` are its flags, as `Options` lists them."""
    return rank(arrange(reference, candidates, Options(**options)), metric or load_metric(), metrics)


def rank(series: Series, metric: Metric, metrics: Sequence[str] = ()) -> Ranking:
    if unknown := [name for name in metrics if name not in ("volsim", "relative", *baselines.BASELINES)]:
        raise ValueError(f"Unknown metric {unknown[0]!r}. There are: {', '.join(baselines.BASELINES)}.")
    names = [name for name in baselines.BASELINES if name == "mse" or name in metrics]
    census = _census(series.reference)
    missing = np.array([step.missing for step in census])
    scored = [step for step in range(series.steps) if missing[step] < math.prod(series.reference.shape[1:4])]
    if not scored:
        raise ValueError(f"{series.name} has no cell to compare: all are missing or masked.")
    ranges = [_value_range(census, candidate) for _, candidate in series.candidates]
    tables = [{name: np.full(series.steps, np.nan) for name in ("volsim", "unrelated", *names)} for _ in ranges]
    non_finite = np.zeros((len(ranges), series.steps), int)

    def score(step: int) -> None:
        reference = _step(series.reference, step)
        yardsticks = functools.cache(functools.partial(_yardstick, metric, reference))
        for i, ((_, candidate), ends, table) in enumerate(zip(series.candidates, ranges, tables, strict=True)):
            pair = baselines.Pair(reference, _step(candidate, step), *ends)
            non_finite[i, step] = _non_finite(pair)
            if not non_finite[i, step]:
                distance, table["unrelated"][step] = yardsticks(_limits(ends))
                table["volsim"][step] = distance(pair.candidate)
                with np.errstate(all="ignore"):
                    for name in names:
                        table[name][step] = baselines.BASELINES[name](pair)

    layout = Layout(series.reference.shape[1:])
    # The network holds some ten values for each of a field's.
    values = None if streaming.is_large(layout) else 10 * math.prod(layout.shape)
    nn.spread(score, scored, values=values, task="Comparing" if len(scored) > 1 else None)

    entries = zip(series.candidates, tables, non_finite, ranges, strict=True)
    results = [_result(label, table, bad, ends, scored) for (label, _), table, bad, ends in entries]
    return Ranking(series=series, metric=metric, results=results, missing=missing)


def _step(field: Field, step: int) -> Field | np.ndarray:
    """One step, without its coordinates, which are aligned already. A small one is read now, and once."""
    view = field.isel({TIME: step})
    if streaming.is_large(Layout(view.shape)):
        return Field.of(view, dims=_AXES)
    with _ONE_READER:
        return np.asarray(view)


def _non_finite(pair: baselines.Pair) -> int:
    """The candidate's values that are so where the reference's are not."""
    cores = (tile.core for tile in tiles.cover(pair.reference.shape[:3]))
    gaps = ((core, ~np.isfinite(pair.candidate[core])) for core in cores)
    return sum(int(np.count_nonzero(np.isfinite(pair.reference[core]) & bad)) for core, bad in gaps if bad.any())


class _Census(NamedTuple):
    ends: Range
    missing: int


def _census(field: Field) -> list[_Census]:
    def of_tile(values: np.ndarray) -> tuple[Range, int]:
        # Channel by channel: NumPy is slow to reduce over all but a short last axis.
        channels = [channel[np.isfinite(channel)].astype(float) for channel in np.moveaxis(values, -1, 0)]
        ends = np.array([(channel.min(initial=np.inf), channel.max(initial=-np.inf)) for channel in channels]).T
        present = functools.reduce(np.logical_or, np.moveaxis(np.isfinite(values), -1, 0))
        return ends, present.size - np.count_nonzero(present)

    def of_step(step: int) -> _Census:
        ends, missing = zip(*(of_tile(field[step, *tile.core]) for tile in tiles.cover(field.shape[1:4])), strict=True)
        return _Census(_widest(ends), sum(missing))

    return [of_step(step) for step in range(field.shape[0])]


def _widest(ranges: Sequence[Range]) -> Range:
    """One range for three channels, and else one for each."""
    low, high = np.min(ranges, axis=0)[0], np.max(ranges, axis=0)[1]
    return np.array([np.full(3, low.min()), np.full(3, high.max())] if len(low) == 3 else [low, high])


def _value_range(reference: Sequence[_Census], candidate: Field) -> Range:
    """The reference's over all steps or, where that is constant, the joint one."""
    ends = _widest([step.ends for step in reference])
    if (constant := ends[0] == ends[1]).any():
        ends = np.where(constant, _widest([ends, *(step.ends for step in _census(candidate))]), ends)
    centre = np.where(np.isfinite(ends[0]), ends[0], 0)
    return np.where(ends[0] < ends[1], ends, centre + np.array([[-1], [1]]) * np.maximum(np.abs(centre), 1))


def _limits(ends: Range) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """As the metric's `value_range`."""
    low, high = (tuple(end[: 1 if len(end) == 3 else None].tolist()) for end in ends)
    return low, high


def _yardstick(metric: Metric, reference: Field | np.ndarray, limits: Any) -> tuple[Any, float]:
    """The distance from one step of the reference as a function, and its value for an unrelated copy."""
    distance, copy = metric.against(reference, limits), unrelated_copy(reference)
    counts = np.zeros(2)
    for tile in tiles.cover(reference.shape[:3]):
        counted = np.isfinite(reference[tile.core])
        counts += np.count_nonzero(counted), np.count_nonzero(counted & np.isfinite(copy[tile.core]))

    def filled(values: np.ndarray, box: tiles.Box) -> np.ndarray:
        """Where the copy has a gap it takes the reference's value, and adds nothing."""
        return np.where(np.isfinite(values), values, reference[box])

    whole = copy if counts[0] == counts[1] else Field.of(copy, dims=_AXES).mapped(filled)
    return distance, float(distance(whole)) * math.sqrt(counts[0] / max(counts[1], 1))


def _result(label: str, table: dict[str, np.ndarray], non_finite: np.ndarray, ends: Range, scored: list[int]) -> Result:
    def finite(values: Any) -> Any:
        return np.where(np.isfinite(values), values, np.nan)

    distances, unrelated = table.pop("volsim"), table.pop("unrelated")
    with np.errstate(all="ignore"):
        steps = {"volsim": distances, "relative": np.where(distances == 0, 0, distances / unrelated), **table}
        means = {name: np.mean(values[scored]) for name, values in steps.items()}
        means["relative"] = means["volsim"] and means["volsim"] / np.mean(unrelated[scored])
        if "psnr" in means:
            # The mean of the errors, not of their logarithms: one equal step must not make it infinite.
            means["psnr"] = -10 * np.log10(np.mean(10 ** (-steps["psnr"][scored] / 10)))
    return Result(
        candidate=label,
        steps={name: finite(values) for name, values in steps.items()},
        figures={name: float(finite(value)) for name, value in means.items()},
        non_finite=int(non_finite.sum()),
        worst_step=scored[int(np.argmax(finite(distances)[scored]))],  # The first NaN, if there is one.
        value_range=ends,
    )
