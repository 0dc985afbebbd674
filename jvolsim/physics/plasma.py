"""Hasegawa-Wakatani drift-wave turbulence in a periodic square, on exponax's exponential integrator.

    ∂n/∂t + {φ, n} + κ·∂φ/∂y = α(φ - n) - D∇⁴n
    ∂Ω/∂t + {φ, Ω}           = α(φ - n) - D∇⁴Ω,   Ω = ∇²φ,   {a, b} = a_x·b_y - a_y·b_x

The MW-Net paper prints D∇⁴φ in the second equation, which would amplify the finest modes.
"""

import dataclasses
import functools
import math

import equinox
import exponax
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float, PRNGKeyArray

from jvolsim.physics import spectral
from jvolsim.physics.flows import Flow
from jvolsim.physics.spectral import Modes

Derivatives = Complex[Array, "2 kx ky"]

_PAPER_CELL = 0.2


@dataclasses.dataclass(frozen=True, kw_only=True)
class HasegawaWakatani(Flow):
    alpha: float = 0.01
    kappa: float = 0.5
    damping: float | None = None
    """D. By default the paper's 1e-4, or on cells larger than its 0.2 what damps the finest modes as much."""
    damping_order: float = 4
    box: float = 25.6
    step: float | None = None
    """The solver's longest. By default a sixteenth of a cell."""
    interval: float = 1
    spin_up: float = 500

    periodic = (True, True)

    @property
    def time_step(self) -> float:
        return self.interval

    @functools.cached_property
    def stepper(self) -> exponax.BaseStepper:
        step = self.step or self.box / self.size / 16
        return _Stepper(self, self.interval / math.ceil(self.interval / step - 1e-9))

    def start(self, key: PRNGKeyArray) -> Modes:
        """The state is n and Ω."""
        return spectral.advance(self.stepper, 0.01 * spectral.noise(key, 2, self.size), self.spin_up)

    def advance(self, state: Modes) -> Modes:
        return spectral.advance(self.stepper, state, self.interval)

    @jax.jit(static_argnums=0)
    def observe(self, state: Modes) -> dict[str, Float[Array, "x y"]]:
        derivatives = exponax.spectral.build_derivative_operator(2, self.box, self.size)
        both = jnp.stack([state[0], _inverse_laplacian(derivatives) * state[1]])
        return dict(zip(("n", "phi"), exponax.ifft(both, num_spatial_dims=2, num_points=self.size), strict=True))

    def budget(self, n: Float[np.ndarray, "x y"], phi: Float[np.ndarray, "x y"]) -> dict[str, float]:
        """Box means: the flux Γn, the loss Γc, the energy E and the enstrophy U. Without D, dE/dt = κΓn - Γc."""
        k = 2j * np.pi * np.fft.fftfreq(self.size, self.box / self.size)
        kx, ky, modes = k[:, None], k[None], np.fft.fft2(np.asarray(phi, float))
        phi_x, phi_y, omega = (np.fft.ifft2(factor * modes).real for factor in (kx, ky, kx**2 + ky**2))
        terms = {"Γn": -n * phi_y, "Γc": self.alpha * (n - phi) ** 2}
        terms |= {"E": (n**2 + phi_x**2 + phi_y**2) / 2, "U": (n - omega) ** 2 / 2}
        return {name: float(np.mean(values)) for name, values in terms.items()}


class _Tendency(exponax.nonlin_fun.BaseNonlinearFun):  # type: ignore[misc]
    """All but the damping, since the integrator's linear part must be diagonal."""

    derivatives: Derivatives
    inverse_laplacian: Float[Array, "kx ky"]
    flow: HasegawaWakatani = equinox.field(static=True)

    def __init__(self, flow: HasegawaWakatani, derivatives: Derivatives) -> None:
        super().__init__(2, flow.size, dealiasing_fraction=2 / 3)
        self.flow, self.derivatives, self.inverse_laplacian = flow, derivatives, _inverse_laplacian(derivatives)

    def __call__(self, u_hat: Modes) -> Modes:
        n, omega = u_hat
        phi, (dx, dy) = self.inverse_laplacian * omega, self.derivatives
        phi_x, phi_y, *slopes = self.ifft(jnp.stack([d * field for field in (phi, n, omega) for d in (dx, dy)]))
        brackets = self.fft(jnp.stack([phi_x * slopes[i + 1] - phi_y * slopes[i] for i in (0, 2)]))
        coupling = self.flow.alpha * (phi - n)
        return jnp.stack([coupling - self.flow.kappa * dy * phi, coupling]) - brackets


class _Stepper(exponax.BaseStepper):  # type: ignore[misc]
    flow: HasegawaWakatani = equinox.field(static=True)

    def __init__(self, flow: HasegawaWakatani, step: float) -> None:
        self.flow = flow
        super().__init__(2, flow.box, flow.size, step, num_channels=2, order=4)

    def _build_linear_operator(self, derivative_operator: Derivatives) -> Modes:
        flow = self.flow
        usual = 1e-4 * max(flow.box / flow.size / _PAPER_CELL, 1) ** flow.damping_order
        squared = jnp.sum(jnp.abs(derivative_operator) ** 2, axis=0, keepdims=True)
        rate = (usual if flow.damping is None else flow.damping) * squared ** (flow.damping_order / 2)
        return -rate.astype(derivative_operator.dtype)

    def _build_nonlinear_fun(self, derivative_operator: Derivatives) -> _Tendency:
        return _Tendency(self.flow, derivative_operator)


def _inverse_laplacian(derivatives: Derivatives) -> Float[Array, "kx ky"]:
    squared = jnp.sum(jnp.abs(derivatives) ** 2, axis=0)
    return -1 / jnp.where(squared == 0, jnp.inf, squared)
