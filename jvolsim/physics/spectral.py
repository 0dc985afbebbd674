"""Stepping exponax's solvers in a periodic square, without leaving Fourier space."""

import equinox
import exponax
import jax
import jax.numpy as jnp
from jaxtyping import Array, Complex, PRNGKeyArray

Modes = Complex[Array, "field kx ky"]


def advance(stepper: exponax.BaseStepper, modes: Modes, time: float) -> Modes:
    return _repeat(stepper, modes, jnp.int32(round(time / stepper.dt)))


def noise(key: PRNGKeyArray, fields: int, size: int) -> Modes:
    """White, of unit spread before the mean and the modes that dealiasing leaves out are removed."""
    waves = jnp.abs(exponax.spectral.build_wavenumbers(2, size)).max(axis=0, keepdims=True)
    white = exponax.fft(jax.random.normal(key, (fields, size, size), jnp.float32), num_spatial_dims=2)
    return jnp.where((waves > 0) & (waves <= size / 3 - 1), white, 0)


@equinox.filter_jit
def _repeat(stepper: exponax.BaseStepper, modes: Modes, steps: Array) -> Modes:
    return jax.lax.fori_loop(0, steps, lambda _, modes: stepper.step_fourier(modes), modes)
