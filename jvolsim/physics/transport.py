"""Advection-diffusion and Burgers' equation in a periodic box, driven by layered sines (Kohl et al., App. B.1).

    Adv:   ∂d/∂t = ν∇²d - u·∇d,           ∂u/∂t = f + noise
    AdvD:  ∂d/∂t = ν∇²d - u·∇d + noise,   ∂u/∂t = f
    Bur:   ∂u/∂t = ν∇²u - u·∇u + f + noise

The unit of time is one step. The parameters have the paper's names, and all but `viscosity` and `noise` are
(axis, component) arrays.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.physics import grids, periodic
from jvolsim.physics.grids import BOX, Fields, Parameters

S = TypeVar("S")

STEPS = 120
_AMPLITUDES = {"f1": 0.2, "f2": 0.2, "f3": 0.15, "f4": 0.15, "f5": 0.1}


def sample_parameters(key: PRNGKeyArray) -> dict[str, Array]:
    """Eq. 12, as the authors' data has it: a flow that starts strong gets a weak force, and the reverse."""
    keys = iter(jax.random.split(key, 12))

    def uniform(low: float, high: float, shape: tuple[int, ...] = (3, 3)) -> Array:
        return jax.random.uniform(next(keys), shape, jnp.float32, low, high)

    strength = uniform(0, 1)
    return {
        **{name: uniform(-bound, bound) * (1 + 2 * strength) for name, bound in _AMPLITUDES.items()},
        "f6": 0.1 * (1 - strength),
        "f7": uniform(-50, 50),
        "fd": 1 / jnp.floor(uniform(1, 7)),
        **{name: uniform(0, 100) for name in ("o1", "o2", "od")},
        "viscosity": uniform(0.0002, 0.1002, ()),
    }


def advection(
    key: PRNGKeyArray, parameters: Parameters, *, size: int, steps: int = STEPS, noisy_density: bool = False
) -> Fields:
    """The density after `steps` steps. `key` draws the noise, which goes into the velocity or else the density."""
    carry = functools.partial(_carry, viscosity=parameters["viscosity"])

    def step(state: tuple[Array, Array], force: Array, noise: Array) -> tuple[Array, Array]:
        density, velocity = carry(*state), state[1]
        return (density + noise, velocity + force) if noisy_density else (density, velocity + (force + noise))

    start = _initial_density(parameters, size), _initial_velocity(parameters, size)
    density, _ = _integrate(key, parameters, step, start, noise=(1 if noisy_density else 3, *(size,) * 3), steps=steps)
    return {"density": jnp.moveaxis(density, 0, -1)}


def burgers(key: PRNGKeyArray, parameters: Parameters, *, size: int, steps: int = STEPS) -> Fields:
    """The velocity after `steps` steps, at a tenth of the viscosity that `parameters` gives. `key` draws the noise."""

    def step(velocity: Array, force: Array, noise: Array) -> Array:
        return _carry(velocity, velocity, viscosity=0.1 * parameters["viscosity"]) + (force + noise)

    start = _initial_velocity(parameters, size)
    return {"velocity": jnp.moveaxis(_integrate(key, parameters, step, start, noise=start.shape, steps=steps), 0, -1)}


def _carry(field: Array, velocity: Array, *, viscosity: Array) -> Array:
    cells_per_unit = field.shape[-1] / BOX
    return periodic.diffuse(periodic.advect(field, velocity * cells_per_unit), viscosity * cells_per_unit**2)


def _integrate(
    key: PRNGKeyArray, parameters: Parameters, step: Callable[..., S], start: S, *, noise: tuple[int, ...], steps: int
) -> S:
    """Calls `step` with the state, the force, and fresh noise of the shape `noise`."""
    forces = jax.vmap(lambda time: _force_profiles(parameters, noise[-1], time))(jnp.arange(steps, dtype=jnp.float32))

    def driven(state: S, drive: tuple[PRNGKeyArray, Array]) -> tuple[S, None]:
        return step(state, _sum_over_axes(drive[1]), parameters["noise"] * grids.smooth_noise(drive[0], noise)), None

    return jax.lax.scan(driven, start, (jax.random.split(key, steps), forces))[0]


def _centres(size: int) -> Array:
    """Cell centres in box lengths, shaped to broadcast against (axis, component, 1)."""
    return (jnp.arange(size, dtype=jnp.float32)[None, None] + 0.5) / size


def _sum_over_axes(profiles: Float[Array, "3 c n"]) -> Float[Array, "c n n n"]:
    return profiles[0, :, :, None, None] + profiles[1, :, None, :, None] + profiles[2, :, None, None, :]


def _layered_sines(parameters: Parameters, position: Array, phases: list[Array]) -> Float[Array, "3 3 n"]:
    layers = [
        parameters[f"f{octave + 1}"][..., None] * jnp.sin(2**octave * np.pi * position + phase[..., None])
        for octave, phase in enumerate(phases, start=1)
    ]
    return functools.reduce(jnp.add, layers)


def _initial_velocity(parameters: Parameters, size: int) -> Array:
    """Eq. 9."""
    o1, o2 = parameters["o1"], parameters["o2"]
    sines = _layered_sines(parameters, _centres(size), [o1, o2, 0.4 * o1, 0.3 * o2])
    return _sum_over_axes(parameters["f1"][..., None] + sines)


def _force_profiles(parameters: Parameters, size: int, time: Array) -> Float[Array, "3 3 n"]:
    """Eq. 10, without its factor 1 + 20·f6, which the authors' data does not have."""
    o1, o2 = parameters["o1"], parameters["o2"]
    drift = parameters["f7"][..., None] / BOX * (0.5 + jnp.sin(3 * time / BOX))
    return parameters["f6"][..., None] * _layered_sines(parameters, _centres(size) + drift, [0 * o2, o1, o2, 0.7 * o1])


def _initial_density(parameters: Parameters, size: int) -> Array:
    """Eq. 11, cubed as in the authors' data."""
    waves = jnp.sin(24 * np.pi * parameters["fd"][..., None] * _centres(size) + parameters["od"][..., None])
    return _sum_over_axes(waves.sum(axis=1, keepdims=True)) ** 3
