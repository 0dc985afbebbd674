"""For the regression tests of solvers."""

import math
from typing import Any

from jvolsim.comparison import compare, locating
from jvolsim.comparison.series import Source
from jvolsim.metric import Metric

__all__ = ["assert_similar"]


def assert_similar(
    reference: Source, candidate: Source, max_distance: float = 0.01, *, metric: Metric | None = None, **options: Any
) -> None:
    """Fails if any step is further than `max_distance` from the reference, and says where and at what scale.

    Each may be an array or a path. `options` are those of `jvolsim.compare`.
    """
    __tracebackhide__ = True
    if not max_distance >= 0:
        raise ValueError(f"max_distance must be 0 or more, got {max_distance}.")
    ranking = compare(reference, [candidate], metric=metric, **options)
    (result,) = ranking.results
    if math.isnan(result.worst):
        raise AssertionError(f"The candidate has no distance: {result.reason}.")
    if result.exceeds(max_distance):
        relative = result.steps["relative"][result.worst_step]
        size = "" if math.isnan(relative) else f" ({relative:.1%} of that to an unrelated field)"
        where = locating.whereabouts(ranking, ranking.explain(0, result.worst_step), result.worst_step)
        raise AssertionError(f"The distance is {result.worst:.4g}{size}, over the limit of {max_distance:g}. {where}")
