"""Kolmogorov flow: turbulence in a periodic square of side 2π, driven by a wave of force. It is solved on exponax.

∂ω/∂t + u·∇ω = ∇²ω/Re - 8·cos(8y) - drag·ω,   ω = -∇²ψ,   u = (∂ψ/∂y, -∂ψ/∂x)
"""

import dataclasses
import functools
import math

import exponax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim import nn
from jvolsim.physics import spectral
from jvolsim.physics.flows import Flow
from jvolsim.physics.spectral import Modes

_FEWEST_CELLS = 48  # Dealiasing on a smaller grid leaves no room beyond the force. Such grids are averaged down.


@dataclasses.dataclass(frozen=True, kw_only=True)
class Kolmogorov(Flow):
    reynolds: float = 1000
    drag: float = 0.1
    force: float = 1
    interval: float = 1 / 16
    spin_up: float = 2

    periodic = (True, True)

    @property
    def time_step(self) -> float:
        return self.interval

    @property
    def cells(self) -> int:
        return self.size * 2 ** max(math.ceil(math.log2(_FEWEST_CELLS / self.size)), 0)

    @functools.cached_property
    def stepper(self) -> exponax.BaseStepper:
        return exponax.stepper.KolmogorovFlowVorticity(
            2,
            2 * np.pi,
            self.cells,
            self.interval / math.ceil(2 * self.cells * self.interval),
            diffusivity=1 / self.reynolds,
            drag=-self.drag,
            injection_mode=8,
            injection_scale=self.force,
            convection_scale=-1,  # exponax's default has the other sign for ψ.
            order=4,
        )

    def start(self, key: PRNGKeyArray) -> Modes:
        return spectral.advance(self.stepper, self._noise(key), self.spin_up)

    def advance(self, state: Modes) -> Modes:
        return spectral.advance(self.stepper, state, self.interval)

    @jax.jit(static_argnums=0)
    def observe(self, state: Modes) -> dict[str, Float[Array, "x y"]]:
        values = exponax.ifft(state, num_spatial_dims=2, num_points=self.cells)[..., None]
        while values.shape[1] > self.size:
            values = nn.average_pool(values)
        return {"vorticity": values[0, ..., 0]}

    @jax.jit(static_argnums=0)
    def _noise(self, key: PRNGKeyArray) -> Modes:
        """With amplitudes ∝ (k² + 49)^-1.25, and a spread of 2."""
        waves = exponax.spectral.build_wavenumbers(2, self.cells)
        modes = spectral.noise(key, 1, self.cells) * (jnp.sum(waves**2, axis=0, keepdims=True) + 49) ** -1.25
        return 2 * modes / exponax.ifft(modes, num_spatial_dims=2, num_points=self.cells).std()
