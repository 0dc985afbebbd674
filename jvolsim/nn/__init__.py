"""The layers that all networks share. No other package knows which device it runs on."""

from jvolsim.nn._layers import Conv, average_pool, convolve, max_pool

__all__ = ["Conv", "average_pool", "convolve", "max_pool"]
