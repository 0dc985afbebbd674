"""Random fields that drift and churn, in many styles. They have no physics, and teach the metric to be general.

A field is a Gaussian texture with a power-law spectrum, bent by a pointwise function, and seen through the patches
where a second, coarser such field is high. Each Fourier mode turns at a rate of its own. `time` runs from 0 to 1, and
lengths are in box lengths.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.physics import grids
from jvolsim.physics.grids import BOX, Fields, Parameters

_PERIOD = 1.25  # So that opposite sides of the box differ, as in a cut-out.
_BENDS = (lambda g: g, lambda g: g, lambda g: g, lambda g: jnp.exp(g) / 2, lambda g: jnp.tanh(3 * g), jnp.abs)


def sample_parameters(key: PRNGKeyArray) -> dict[str, Array]:
    keys = iter(jax.random.split(key, 32))

    def uniform(low: float, high: float) -> Array:
        return jax.random.uniform(next(keys), (), jnp.float32, low, high)

    def any_scale(low: float, high: float) -> Array:
        return jnp.exp(uniform(math.log(low), math.log(high)))

    def chance(share: float) -> Array:
        return jax.random.bernoulli(next(keys), share)

    direction, stretch, tilt = jax.random.normal(next(keys), (3, 3), jnp.float32)
    drifts, patchy = chance(0.6), chance(0.45)
    return {
        "seed": next(keys),
        "outer": any_scale(0.1, 1.5),
        "inner": any_scale(0.004, 0.05),
        "slope": uniform(2.5, 5),
        "peaked": uniform(0, 3) * chance(0.4),
        "stretch": jnp.exp(uniform(0, 0.6) * stretch),
        "travel": drifts * uniform(0.15, 0.75) * direction / jnp.linalg.norm(direction),
        "churn": (~drifts | chance(0.3)) * any_scale(1.5, 7),
        "bend": jax.random.randint(next(keys), (), 0, len(_BENDS)),
        "patch": any_scale(0.035, 0.16),
        "threshold": jnp.where(patchy, uniform(0.5, 2.6), -100),
        "edge": any_scale(0.05, 1.2),
        "solid": patchy * uniform(0, 1),
        "tilt": tilt * uniform(0, 3) * chance(0.2) * ~patchy,
        "grain": any_scale(0.03, 0.6) * chance(0.4),
        "haze": any_scale(0.03, 0.4) * chance(0.2),
        "time": jnp.float32(0),
    }


def simulate(key: PRNGKeyArray, parameters: Parameters, *, size: int, channels: int) -> Fields:
    """`key` draws the white and the smooth noise that some sequences have."""
    texture_key, patch_key = jax.random.split(parameters["seed"])
    grain_key, haze_key = jax.random.split(key)

    def texture_spectrum(k: Array) -> Array:
        relative = k * parameters["outer"] / (2 * np.pi)
        power_law = relative ** parameters["peaked"] * (1 + relative**2) ** (
            -parameters["slope"] / 4 - parameters["peaked"] / 2
        )
        return power_law * jnp.exp(-0.5 * (k * parameters["inner"]) ** 2)

    field = functools.partial(_moving_field, parameters=parameters, size=size)
    texture = jax.lax.switch(parameters["bend"], _BENDS, field(texture_key, texture_spectrum, channels))
    height = field(patch_key, lambda k: jnp.exp(-0.5 * (k * parameters["patch"]) ** 2), 1)
    seen = jnp.clip((height - parameters["threshold"]) / parameters["edge"], 0, 1)
    values = seen * (texture + parameters["solid"] * (3 - texture))
    noise = parameters["grain"] * jax.random.normal(grain_key, values.shape, jnp.float32)
    noise += parameters["haze"] * grids.smooth_noise(haze_key, values.shape)
    background = functools.reduce(jnp.add, map(jnp.multiply, parameters["tilt"], grids.centres(size))) / BOX
    return {"values": jnp.moveaxis(values + background[None] + parameters["noise"] * noise, 0, -1)}


def _moving_field(
    key: PRNGKeyArray, spectrum: Callable[[Array], Array], channels: int, *, parameters: Parameters, size: int
) -> Float[Array, "c x y z"]:
    """Of unit variance, with the amplitudes `spectrum(|k|)`."""
    period = 2 * math.ceil(_PERIOD * size / 2)
    cycles = np.fft.fftfreq(period), np.fft.fftfreq(period), np.fft.rfftfreq(period)
    waves = jnp.ix_(*(np.float32(2 * np.pi * size * part) for part in cycles))
    k = grids.length(list(map(jnp.multiply, waves, parameters["stretch"])))
    amplitude = jnp.where(k > 0, spectrum(k), 0)
    amplitude /= jnp.sqrt(2 * jnp.sum(amplitude**2))
    # Small eddies turn over sooner, as in Kolmogorov's cascade.
    rate = k ** (2 / 3) / (2 * jnp.sum(amplitude**2 * k ** (2 / 3)))
    phase_key, rate_key = jax.random.split(key)
    turning = parameters["churn"] * rate * jax.random.normal(rate_key, k.shape, jnp.float32)
    turning -= functools.reduce(jnp.add, map(jnp.multiply, waves, parameters["travel"]))
    phase = (
        jax.random.uniform(phase_key, (channels, *k.shape), jnp.float32, 0, 2 * np.pi)
        + parameters["time"] * turning[None]
    )
    modes = amplitude[None] * jax.lax.complex(jnp.cos(phase), jnp.sin(phase))
    return jnp.fft.irfftn(modes, (period,) * 3, (1, 2, 3), norm="forward")[:, :size, :size, :size]
