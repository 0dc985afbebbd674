"""The layers that all networks share. No other package knows which device it runs on."""

from jvolsim.nn._activations import gelu, root
from jvolsim.nn._batches import at_once, each
from jvolsim.nn._convolution import blur_and_mix, convolve
from jvolsim.nn._layers import Conv, Depthwise, NormGelu, Transposed
from jvolsim.nn._pooling import average_pool, max_pool
from jvolsim.nn._primitive import varying_with
from jvolsim.nn._threads import compiler_options, gains_from_threads, side_by_side, spread, workers

__all__ = [
    "Conv",
    "Depthwise",
    "NormGelu",
    "Transposed",
    "at_once",
    "average_pool",
    "blur_and_mix",
    "compiler_options",
    "convolve",
    "each",
    "gains_from_threads",
    "gelu",
    "max_pool",
    "root",
    "side_by_side",
    "spread",
    "varying_with",
    "workers",
]
