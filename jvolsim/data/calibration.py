"""Finds the step that makes a kind of sequence neither too easy nor too hard to order (Kohl et al., Sec. 4)."""

import itertools
from collections.abc import Callable

BAND = (0.65, 0.85)
"""The mean MSE correlation at which the paper's training works."""

_ROUNDS = 7
_DOUBLINGS = 5


def calibrate(
    correlation: Callable[[float], float], start: float, *, band: tuple[float, float] = BAND
) -> tuple[float, float]:
    """A step near `start` whose `correlation` lies in `band`, or else the closest found, with that correlation.

    The correlation is low at both ends: small steps drown in the noise, and large ones leave nothing in common after
    the first frame. So the search doubles or halves towards the band, and bisects once it has stepped over it.
    """

    def miss(value: float) -> float:
        return value - min(max(value, band[0]), band[1])

    tried: dict[float, float] = {}
    doublings = 0.0
    while len(tried) < _ROUNDS and abs(doublings) <= _DOUBLINGS:
        tried[doublings] = correlation(start * 2**doublings)
        if not miss(tried[doublings]):
            return start * 2**doublings, tried[doublings]
        order = sorted(tried)
        brackets = [(a, b) for a, b in itertools.pairwise(order) if miss(tried[a]) * miss(tried[b]) < 0]
        if brackets:
            doublings = sum(brackets[0]) / 2
        elif miss(tried[order[0]]) < 0 and tried[order[0]] > tried[order[-1]]:
            doublings = order[0] - 1
        else:
            doublings = order[-1] + 1
    # A slight gain does not justify a step far from the start.
    best = min(tried, key=lambda key: abs(miss(tried[key])) + 0.02 * abs(key))
    return start * 2**best, tried[best]
