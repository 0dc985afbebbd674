"""The range and mean of a field of any size."""

from typing import NamedTuple

import numpy as np

from jvolsim.data.field import Field
from jvolsim.metric import tiles


class Summary(NamedTuple):
    """Of the finite values. NaN if there are none."""

    low: float
    high: float
    mean: float
    missing: int
    """Values that are missing or not finite."""


def summarise(field: Field) -> Summary:
    low, high, total, count, missing = np.inf, -np.inf, 0.0, 0, 0
    for tile in tiles.cover(field.shape) if field.nbytes else ():
        values = field[tile.core]
        finite = values[np.isfinite(values)].astype(float)
        low, high = finite.min(initial=low), finite.max(initial=high)
        total, count, missing = total + finite.sum(), count + finite.size, missing + values.size - finite.size
    return Summary(low, high, total / count, missing) if count else Summary(np.nan, np.nan, np.nan, missing)
