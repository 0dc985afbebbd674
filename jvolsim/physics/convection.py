"""Buoyant smoke in a closed box, from rest: the MW-Net paper's 2D and 3D systems, on the solver of `smoke`.

The smoke rises along the last axis. The long steps and first-order advection are those of the paper's data, whose
numerical diffusion is part of it.
"""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.physics import smoke
from jvolsim.physics.flows import Flow
from jvolsim.physics.smoke import State


@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoke2D(Flow):
    box: float = 32
    viscosity: float = 0.01
    buoyancy: float = 0.5
    step: float = 1.5
    steps_a_frame: int = 4
    smoothness: float = 6
    """The first density is |g|, where g has amplitudes ∝ k^(-2·smoothness)."""

    periodic = (False, False)

    @property
    def time_step(self) -> float:
        return self.step * self.steps_a_frame

    def start(self, key: PRNGKeyArray) -> State:
        return self.run(self._at_rest(key), 9)

    def advance(self, state: State) -> State:
        return self.run(state, self.steps_a_frame)

    @jax.jit(static_argnums=0)
    def observe(self, state: State) -> dict[str, Float[Array, "*space"]]:
        """Each velocity lies on its cell's lower face, as in the published data."""
        speed, lower = self.box / self.size / self.step, (slice(self.size),) * len(self.periodic)
        velocity = {f"v{axis}": speed * part[lower] for axis, part in zip("xyz", state.velocity, strict=False)}
        return {"density": state.density, **velocity}

    @jax.jit(static_argnums=0)
    def run(self, state: State, steps: int) -> State:
        cell = self.box / self.size
        solver = smoke.Solver(maccormack=False, viscosity=self.viscosity * self.step / cell**2)
        lift = [0.0] * (len(self.periodic) - 1) + [self.buoyancy * self.step**2 / cell]
        return jax.lax.fori_loop(0, steps, lambda _, state: solver.step(state, lift), state)

    @jax.jit(static_argnums=0)
    def _at_rest(self, key: PRNGKeyArray) -> State:
        waves = np.fft.fftfreq(self.size, 1 / self.size).astype(np.float32)
        squared = functools.reduce(jnp.add, jnp.ix_(*[waves**2] * len(self.periodic)))
        white = jax.random.normal(key, squared.shape, jnp.complex64)
        field = jnp.fft.ifftn(white * jnp.where(squared > 0, squared**-self.smoothness, 0)).real
        return State.at_rest(jnp.abs(field / field.std()))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Smoke3D(Smoke2D):
    box: float = 8
    viscosity: float = 0.003
    step: float = 0.75
    steps_a_frame: int = 1
    smoothness: float = 4

    periodic = (False, False, False)  # type: ignore[assignment]
