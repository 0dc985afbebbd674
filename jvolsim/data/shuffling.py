"""The order of training examples."""

import functools

import numpy as np


def shuffled(seed: int, count: int, number: int) -> int:
    """Which of `count` items is example `number`. Each comes once an epoch, in a new order each time."""
    epoch, place = divmod(number, count)
    return int(_order(seed, count, epoch)[place])


@functools.lru_cache(maxsize=2)
def _order(seed: int, count: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
