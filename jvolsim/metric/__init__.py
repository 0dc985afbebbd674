"""VolSiM, a learned distance between volumetric fields (Kohl, Chen and Thuerey)."""

from jaxtyping import Array, Float

from jvolsim.metric.inputs import ArrayLike, ValueRange
from jvolsim.metric.interface import Metric
from jvolsim.metric.loss import CorrelationLoss
from jvolsim.metric.networks import VARIANTS, Architecture
from jvolsim.metric.storage import load_metric
from jvolsim.metric.weights import Weights

__all__ = ["VARIANTS", "Architecture", "CorrelationLoss", "Metric", "Weights", "distance", "load_metric"]


def distance(
    reference: ArrayLike, candidate: ArrayLike, value_range: ValueRange = None, mask: ArrayLike | None = None
) -> Float[Array, "*batch"]:
    """The distance between two fields under the shipped weights. `Metric` explains the axes and the options."""
    return load_metric()(reference, candidate, value_range, mask)
