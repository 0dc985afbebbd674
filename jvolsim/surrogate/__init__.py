"""Networks that step a simulation forward: MW-Net and its five baselines."""

from jvolsim.surrogate.errors import scaled_l2
from jvolsim.surrogate.interface import Scales, Stepper, Surrogate
from jvolsim.surrogate.models import MODELS, Architecture, build_model
from jvolsim.surrogate.storage import load_surrogate

__all__ = ["MODELS", "Architecture", "Scales", "Stepper", "Surrogate", "build_model", "load_surrogate", "scaled_l2"]
