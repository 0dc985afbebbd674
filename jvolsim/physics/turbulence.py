"""Forced isotropic turbulence in a periodic box of side 2π, by direct simulation on exponax.

    ∂u/∂t + u·∇u = ν∇²u - ∇p + f,   ∇·u = 0

f feeds the modes with |k| < 2.5 at a constant power, about that of JHTDB's isotropic flow.
ν is as small as the grid resolves.
"""

import math
from collections.abc import Iterator

import equinox
import exponax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from jvolsim.physics import grids

Modes = Complex[Array, "3 kx ky kz"]

POWER = 0.1
SPIN_UP = 6.0

_FORCED_BELOW = 2.5
_RESOLUTION = 1.2  # The highest wavenumber that dealiasing keeps, times the Kolmogorov length.
_CFL = 0.2  # At unit speed. The fastest cells move at about 2.5.


def viscosity(size: int) -> float:
    return POWER ** (1 / 3) * (_RESOLUTION / (size / 3 - 1)) ** (4 / 3)


def frames(
    key: PRNGKeyArray, *, size: int, interval: float, spin_up: float = SPIN_UP
) -> Iterator[Float[Array, "x y z 3"]]:
    """The velocity after `spin_up`, and then for ever, `interval` apart."""
    steps = math.ceil(interval / (_CFL * 2 * np.pi / size))
    stepper = exponax.stepper.NavierStokesVelocity(3, 2 * np.pi, size, interval / steps, diffusivity=viscosity(size))
    modes = _advance(stepper, _start(key, size), jnp.int32(round(spin_up / stepper.dt)))
    while True:
        yield jnp.moveaxis(exponax.ifft(modes, num_spatial_dims=3, num_points=size), 0, -1)
        modes = _advance(stepper, modes, jnp.int32(steps))


@jax.jit(static_argnums=1)
def _start(key: PRNGKeyArray, size: int) -> Modes:
    """Noise without divergence, with Kolmogorov's spectrum and about the final energy."""
    waves = exponax.spectral.build_wavenumbers(3, size)
    k = jnp.maximum(grids.length(list(waves)), 1)[None]
    potential = exponax.fft(jax.random.normal(key, (3, size, size, size), jnp.float32), num_spatial_dims=3)
    modes = 1j * jnp.cross(waves, potential, axis=0) * k ** (-17 / 6) * (k < size / 3 - 1)
    return modes * jnp.sqrt(0.6 / _energy(modes))


@equinox.filter_jit
def _advance(stepper: exponax.BaseStepper, modes: Modes, steps: Array) -> Modes:
    k = grids.length(list(exponax.spectral.build_wavenumbers(3, stepper.num_points)))[None]
    forced = (k > 0) & (k < _FORCED_BELOW)

    def step(_: Array, modes: Modes) -> Modes:
        modes = stepper.step_fourier(modes)
        return modes * jnp.where(forced, jnp.sqrt(1 + POWER * stepper.dt / _energy(forced * modes)), 1)

    return jax.lax.fori_loop(0, steps, step, modes)


def _energy(modes: Modes) -> Array:
    """The mean of u²/2. The modes with kz > 0 stand for their mirror images too."""
    power = jnp.abs(modes / modes.shape[1] ** 3) ** 2
    return power.sum() - 0.5 * power[..., 0].sum()
