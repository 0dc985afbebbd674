"""The systems that can be simulated, and sequence method A: one parameter moves in equal steps (Sec. 4)."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim import nn
from jvolsim.physics import transport

FRAMES = 11
NOISE = "noise"


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class System:
    """A solver, and the parameters of it that sequences vary."""

    field: str
    channels: int
    sample: Callable[[PRNGKeyArray], Mapping[str, Array]]
    simulate: Callable[..., Array]
    noise: float
    """The strength of the noise that makes a sequence harder to order."""
    deltas: Mapping[str, float]
    """The step from one frame to the next, for each parameter, as calibrated at 32 cells a side."""


SYSTEMS = {
    "adv": System(
        field="density",
        channels=1,
        sample=transport.sample_parameters,
        simulate=transport.advection,
        noise=0.018,
        deltas=dict(f1=0.0125, f2=0.01, f3=0.02, f4=0.035, f5=0.03, f7=1.2, o1=0.18, o2=0.21, od=0.15, noise=0.005),
    ),
    "bur": System(
        field="velocity",
        channels=3,
        sample=transport.sample_parameters,
        simulate=transport.burgers,
        noise=0.06,
        deltas=dict(f1=0.014, f2=0.005, f3=0.01, f4=0.021, f5=0.042, f7=0.6, o1=0.085, o2=0.24, noise=0.01),
    ),
}


def vary(
    key: PRNGKeyArray, system: System, parameter: str, *, delta: float, noise: float, size: int, refine: int = 0
) -> Float[np.ndarray, "frame x y z channel"]:
    """The end states of 11 runs in which `parameter` moves by `delta`, up or down, each with noise of its own.

    The noise itself grows from 0. The solver runs on a grid that is 2^refine times finer than `size`.
    """
    start_key, sign_key, noise_key = jax.random.split(key, 3)
    start = {**system.sample(start_key), NOISE: jnp.float32(0 if parameter == NOISE else noise)}
    step = delta if parameter == NOISE or jax.random.bernoulli(sign_key) else -delta

    def member(index: int) -> np.ndarray:
        parameters = {**start, parameter: start[parameter] + np.float32(index * step)}
        return np.asarray(_simulate(jax.random.fold_in(noise_key, index), parameters, system, size, refine))

    # One small simulation leaves cores idle.
    with ThreadPoolExecutor(2) as pool:
        return np.stack(list(pool.map(member, range(FRAMES))))


@functools.partial(jax.jit, static_argnums=(2, 3, 4))
def _simulate(key: PRNGKeyArray, parameters: Mapping[str, Array], system: System, size: int, refine: int) -> Array:
    state = system.simulate(key, parameters, size=size * 2**refine)[None]
    for _ in range(refine):
        state = nn.average_pool(state)
    return state[0]
