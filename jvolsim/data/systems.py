"""The systems that can be simulated, and sequence method A: one parameter moves in equal steps (Sec. 4)."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, PRNGKeyArray

from jvolsim import nn
from jvolsim.physics import clouds, markers, plume, splash, transport
from jvolsim.physics.grids import Fields, Parameters

Sequences = dict[str, Float[np.ndarray, "frame x y z _channel"]]
"""One for each field."""

FRAMES = 11
NOISE = "noise"

_ONLY_RISING = (NOISE, "position", "time", "source_y")


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class System:
    """A solver, and the parameters of it that sequences vary."""

    sample: Callable[[PRNGKeyArray], Parameters]
    simulate: Callable[..., Fields]
    noise: float
    """The strength of the noise that makes a sequence harder to order."""
    deltas: Mapping[str, float]
    """The step from one frame to the next, for each parameter, as calibrated at 32 cells a side."""


SYSTEMS = {
    "adv": System(
        sample=transport.sample_parameters,
        simulate=transport.advection,
        noise=0.018,
        deltas=dict(f1=0.0125, f2=0.01, f3=0.02, f4=0.035, f5=0.03, f7=1.2, o1=0.18, o2=0.21, od=0.15, noise=0.005),
    ),
    "bur": System(
        sample=transport.sample_parameters,
        simulate=transport.burgers,
        noise=0.06,
        deltas=dict(f1=0.014, f2=0.005, f3=0.01, f4=0.021, f5=0.042, f7=0.6, o1=0.085, o2=0.24, noise=0.01),
    ),
    "liq": System(
        sample=splash.sample_parameters,
        simulate=splash.simulate,
        noise=0.04,
        deltas=dict(
            drop_x=2,
            drop_y=1.5,
            drop_z=2,
            drop_radius=0.55,
            gravity_x=0.01,
            gravity_y=0.02,
            gravity_z=0.011,
            noise=0.01,
        ),
    ),
    "smo": System(
        sample=plume.sample_parameters,
        simulate=plume.simulate,
        noise=0.007,
        deltas=dict(
            buoyancy_x=0.022,
            buoyancy_y=0.02,
            turn_x=9,
            turn_z=9,
            force_x=0.35,
            force_y=0.18,
            force_z=0.35,
            ball_x=1,
            ball_y=2,
            ball_radius=0.7,
            source_x=1,
            source_y=1.5,
            noise=0.002,
        ),
    ),
    "advd": System(
        sample=transport.sample_parameters,
        simulate=functools.partial(transport.advection, noisy_density=True),
        noise=0.8,
        deltas=dict(f1=0.02, f2=0.012, f3=0.017, f4=0.028, f5=0.05, f7=0.5, o1=0.12, o2=0.2, od=0.15, noise=1),
    ),
    "liqn": System(
        sample=splash.sample_parameters,
        simulate=functools.partial(splash.simulate, noisy_air=True),
        noise=0.055,
        deltas=dict(
            drop_x=3.5,
            drop_y=2.7,
            drop_z=3.5,
            drop_radius=1.1,
            gravity_x=0.02,
            gravity_y=0.025,
            gravity_z=0.02,
            noise=0.008,
        ),
    ),
    "sha": System(
        sample=markers.sample_shapes,
        simulate=markers.shapes,
        noise=0.25,
        deltas={"position": 0.1},
    ),
    "wav": System(sample=markers.sample_waves, simulate=markers.waves, noise=0.1, deltas={"position": 0.1}),
    **{
        name: System(
            sample=clouds.sample_parameters,
            simulate=functools.partial(clouds.simulate, channels=channels),
            noise=1,
            deltas={"time": 0.1},
        )
        for name, channels in (("clouds", 1), ("winds", 3))
    },
}


def vary(
    key: PRNGKeyArray, system: System, parameter: str, *, delta: float, noise: float, size: int, refine: int = 0
) -> Sequences:
    """The end states of 11 runs in which `parameter` moves by `delta`, up or down, each with noise of its own.

    The noise itself grows from 0. The solver runs on a grid that is 2^refine times finer than `size`.
    """
    start_key, sign_key, noise_key = jax.random.split(key, 3)
    start = {**jax.jit(system.sample)(start_key), NOISE: jnp.float32(0 if parameter == NOISE else noise)}
    step = delta if parameter in _ONLY_RISING or jax.random.bernoulli(sign_key) else -delta

    def member(index: int) -> Fields:
        parameters = {**start, parameter: start[parameter] + np.float32(index * step)}
        return jax.device_get(_simulate(jax.random.fold_in(noise_key, index), parameters, system, size, refine))

    # One small simulation leaves cores idle.
    with ThreadPoolExecutor(2) as pool:
        members = list(pool.map(member, range(FRAMES)))
    return {name: np.stack([fields[name] for fields in members]) for name in members[0]}


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _simulate(key: PRNGKeyArray, parameters: Parameters, system: System, size: int, refine: int) -> Fields:
    fields = system.simulate(key, parameters, size=size * 2**refine)
    for _ in range(refine):
        fields = {name: nn.average_pool(values[None])[0] for name, values in fields.items()}
    return fields
