"""Shallow water on the rotating Earth, without mountains, on dinosaur's spherical harmonics.

    ∂u/∂t + u·∇u + f·k×u = -g∇η,   ∂η/∂t + ∇·((H + η)·u) = 0

It starts from a random jet in each hemisphere, disturbed by a wave. That is like the MW-Net paper's data in kind only.
Inside, lengths are in Earth radii, and times in 1/2Ω.
"""

import dataclasses
import functools
import math

import jax
import jax.numpy as jnp
import numpy as np
from dinosaur import coordinate_systems, layer_coordinates, shallow_water, shallow_water_states, time_integration, units
from dinosaur.shallow_water import State
from dinosaur.spherical_harmonic import Grid, vor_div_to_uv_nodal
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.physics.flows import Flow

_RADIUS, _GRAVITY, _SECOND = 6.37122e6, 9.80616, 2 * 7.292e-5
_HOUR, _SPEED = 3600 * _SECOND, _RADIUS * _SECOND
_HEIGHT = _SPEED**2 / _GRAVITY


@dataclasses.dataclass(frozen=True, kw_only=True)
class ShallowWater(Flow):
    """Times are in hours."""

    depth: float = 10_000
    interval: float = 43.9
    diffusion_time: float | None = None
    """In which ∇⁸ damps the finest modes. By default 2.4 at 192 longitudes, and longer on coarser grids."""
    step: float | None = None
    """The solver's longest. By default a quarter of an hour at 192 longitudes, and longer on coarser grids."""

    periodic = (False, True)
    units = "hours, m for pres, m/s for u and v"

    def __post_init__(self) -> None:
        if self.size % 4 or self.size < 16:
            raise ValueError(f"The sphere takes 16 or more longitudes, in multiples of 4, got {self.size}.")

    @property
    def time_step(self) -> float:
        return self.interval

    @functools.cached_property
    def grid(self) -> Grid:
        """Gaussian, with half as many latitudes. 192 longitudes are T62."""
        return Grid.construct(max_wavenumber=(self.size - 1) // 3 - 1, gaussian_nodes=self.size // 4)

    def start(self, key: PRNGKeyArray) -> State:
        return self.run(self._jets(key), self.interval / 2)

    def advance(self, state: State) -> State:
        return self.run(state, self.interval)

    @jax.jit(static_argnums=0)
    def observe(self, state: State) -> dict[str, Float[Array, "lat lon"]]:
        """η in metres, and the wind in metres a second, from south to north."""
        u, v = vor_div_to_uv_nodal(self.grid, state.vorticity, state.divergence)
        fields = {"pres": _HEIGHT * self.grid.to_nodal(state.potential), "u": _SPEED * u, "v": _SPEED * v}
        return {name: values[0].T for name, values in fields.items()}

    @jax.jit(static_argnums=(0, 2))
    def run(self, state: State, hours: float) -> State:
        steps = math.ceil(hours / (self.step or min(48 / self.size, 1)))
        coords = coordinate_systems.CoordinateSystem(self.grid, layer_coordinates.LayerCoordinates(1))
        mean = np.array([self.depth / _HEIGHT])
        equations = shallow_water.ShallowWaterEquations(coords, units.SimUnits.from_si(), None, mean)
        dt = hours * _HOUR / steps
        slowly = self.diffusion_time or 2.4 * (192 / self.size) ** 2
        damp = time_integration.horizontal_diffusion_step_filter(self.grid, dt, slowly * _HOUR, order=4)
        step = time_integration.step_with_filters(time_integration.imex_rk_sil3(equations, dt), [damp])
        return jax.lax.fori_loop(0, steps, lambda _, state: step(state), state)

    def balanced(self, wind: Float[Array, " lat"], *, height: Array | float = 0, vorticity: Array | float = 0) -> State:
        """A steady eastward wind with its surface, plus disturbances on (lon, lat). All are in SI units."""
        steady = shallow_water_states.one_layer(wind / _SPEED, self.grid)
        added = (jnp.broadcast_to(x, self.grid.nodal_shape) for x in (vorticity / _SECOND, 0.0, height / _HEIGHT))
        rotation, divergence, potential = map(self.grid.to_modal, added)
        disturbed = steady + State(rotation.at[0, 0].set(0), divergence, potential)
        return jax.tree.map(lambda modes: self.grid.clip_wavenumbers(modes)[None], disturbed)

    @jax.jit(static_argnums=0)
    def _jets(self, key: PRNGKeyArray) -> State:
        lon, sin_lat = self.grid.nodal_mesh
        lat, wind, vorticity = np.degrees(np.arcsin(sin_lat)), jnp.zeros(()), jnp.zeros(())
        for side, draws in zip((1, -1), jax.random.uniform(key, (2, 6)), strict=True):
            speed, middle, width = 50 + 40 * draws[0], side * (35 + 20 * draws[1]), 8 + 4 * draws[2]
            across = np.cos(np.radians(lat)) / jnp.cos(jnp.radians(middle)) * jnp.exp(-(((lat - middle) / width) ** 2))
            waves = jnp.cos(6 * lon + 2 * np.pi * draws[3]) + draws[4] * jnp.cos(5 * lon + 2 * np.pi * draws[5])
            wind, vorticity = wind + speed * across[0], vorticity + 5e-5 * across * waves
        return self.balanced(wind, vorticity=vorticity)
