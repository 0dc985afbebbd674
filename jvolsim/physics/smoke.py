"""Incompressible flow that carries smoke, in 2D or 3D, on a staggered grid.

    ∂u/∂t + u·∇u = ν∇²u - ∇p + buoyancy·d + force,   ∇·u = 0,   ∂d/∂t + u·∇d = 0

Lengths are in cells and times in steps.
"""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from jvolsim.physics import grids, staggered
from jvolsim.physics.staggered import Scalar, Velocity


class State(NamedTuple):
    density: Scalar
    velocity: Velocity
    pressure: Scalar

    @classmethod
    def at_rest(cls, density: Scalar) -> Self:
        return cls(density, staggered.at_rest(density.shape), jnp.zeros_like(density))


@dataclasses.dataclass(frozen=True, kw_only=True)
class Solver:
    open_axes: tuple[int, ...] = ()
    """Fluid passes freely through both ends of these axes, and comes in clear. The other sides are walls."""
    maccormack: bool = True
    """Advect to second order. Without it, advection is plain semi-Lagrangian."""
    viscosity: float = 0
    """Explicit, in as many sub-steps as stability needs. A viscous fluid sticks to the walls."""

    def step(self, state: State, buoyancy: Sequence[Array | float], force: Sequence[Scalar] | None = None) -> State:
        """`buoyancy` and `force` have one entry for each axis. The force is given at the cells' centres."""
        parts = math.ceil(2 * state.density.ndim * self.viscosity)
        flow = [staggered.to_centres(part, axis) for axis, part in enumerate(state.velocity)]
        density = self.advect(state.density, flow, zero_beyond=self.open_axes)
        velocity = []
        for axis, part in enumerate(state.velocity):
            on_faces = [part if other == axis else staggered.to_faces(u, axis) for other, u in enumerate(flow)]
            part = self.advect(part, on_faces, zero_beyond=range(part.ndim) if self.viscosity else ())
            part += staggered.to_faces(buoyancy[axis] * density + (0 if force is None else force[axis]), axis)
            for _ in range(parts):
                part += self.viscosity / parts * (staggered.neighbour_sum(part) - 2 * part.ndim * part)
            velocity.append(part)
        return State(density, *staggered.project(velocity, self.open_axes))

    def advect(self, field: Array, flow: Sequence[Array], *, zero_beyond: Sequence[int] = ()) -> Array:
        """Carries a field by `flow`, given at its own points. Outside it has its edge's values, or 0 on some axes."""
        margins = [int(axis in zero_beyond) for axis in range(field.ndim)]
        widths = [(margin, margin) for margin in margins]

        def departures(direction: Array | int) -> list[Array]:
            places = zip(grids.indices(field.shape), margins, flow, strict=True)
            return [index + margin - direction * speed for index, margin, speed in places]

        def carry(values: Array, direction: Array | int) -> tuple[Array, Array]:
            carried = grids.interpolate(jnp.pad(values, widths), departures(direction))
            return carried, carried

        if not self.maccormack:
            return carry(field, 1)[0]
        # Outside a loop XLA would fuse the two, and compute the way there for each corner of the way back.
        back, both = lax.scan(carry, field, jnp.array([1, -1], field.dtype))
        # No new extremes, which keeps any step stable (Selle et al. 2008).
        return jnp.clip(both[0] + 0.5 * (field - back), *_extremes_around(jnp.pad(field, widths), departures(1)))


def _extremes_around(field: Array, points: Sequence[Array]) -> tuple[Array, Array]:
    """The least and the greatest of the values that interpolation at each point mixes."""
    low = high = field
    for axis in range(field.ndim):
        low, high = jnp.minimum(*staggered.sides(low, axis)), jnp.maximum(*staggered.sides(high, axis))
    cells = grids.cells_of(low.shape, points)
    return grids.take(low, cells), grids.take(high, cells)
