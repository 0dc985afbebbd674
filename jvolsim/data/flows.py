"""The systems that surrogates learn, by name, and their trajectories."""

import dataclasses
import importlib
from collections.abc import Mapping
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jvolsim.data.field import MAX_BYTES_AT_ONCE, require_at_most
from jvolsim.data.formats import missing_library
from jvolsim.physics.flows import Flow


class System(NamedTuple):
    solver: str
    """As module.Class in `physics`. It is imported on first use, and its library with it."""
    defaults: Mapping[str, int]
    """Of a recipe. The frames are the paper's."""


SYSTEMS = {
    "kolmogorov": System("kolmogorov.Kolmogorov", dict(size=64, frames=160)),
    "hasegawa-wakatani": System("plasma.HasegawaWakatani", dict(size=64, frames=4300, count=1)),
    "smoke2d": System("convection.Smoke2D", dict(size=64, frames=14)),
    "smoke3d": System("convection.Smoke3D", dict(size=32, frames=20)),
    "shallow-water": System("sphere.ShallowWater", dict(size=64, frames=11)),
}


def flow_of(system: str, size: int, constants: Mapping[str, float]) -> Flow:
    module, name = SYSTEMS[system].solver.split(".")
    try:
        solver = getattr(importlib.import_module(f"jvolsim.physics.{module}"), name)
    except ModuleNotFoundError as error:
        raise missing_library(error, system, "sphere") from error
    kinds = {field.name: field.type for field in dataclasses.fields(solver) if field.name != "size"}
    for name, value in constants.items():
        if name not in kinds:
            raise ValueError(f"{system} has no constant {name!r}. It has {', '.join(kinds)}.")
        if (value == 0 and name not in _MAY_BE_ZERO) or (kinds[name] is int and value % 1):
            raise ValueError(f"{name} must be {'a whole number ' * (kinds[name] is int)}above 0, got {value}.")
    return solver(size=size, **{name: int(v) if kinds[name] is int else v for name, v in constants.items()})


_MAY_BE_ZERO = ("alpha", "buoyancy", "damping", "drag", "force", "kappa", "spin_up", "viscosity")


def trajectory(
    key: PRNGKeyArray, flow: Flow, frames: int, label: str
) -> dict[str, Float[np.ndarray, "frame *space 1"]]:
    state, fields = flow.start(key), {}
    for step in range(frames):
        state = flow.advance(state) if step else state
        observed = jax.device_get(flow.observe(state))
        for name, values in observed.items():
            if not np.isfinite(values).all():
                raise FloatingPointError(
                    f"{label} is not finite at step {step}, in {name}. Try a shorter step, or more damping."
                )
            if not step:
                require_at_most((frames, *values.shape, len(observed)), values.dtype, MAX_BYTES_AT_ONCE)
                fields[name] = np.empty((frames, *values.shape, 1), np.float32)
            fields[name][step, ..., 0] = values
    # JAX's trees sort their keys, which here is also the papers' order.
    return fields
