"""The layers that all networks share. No other package knows which device it runs on."""

from jvolsim.nn._layers import Conv, average_pool, convolve, max_pool
from jvolsim.nn._threads import gains_from_threads, side_by_side

__all__ = ["Conv", "average_pool", "convolve", "gains_from_threads", "max_pool", "side_by_side"]
