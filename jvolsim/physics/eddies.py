"""A made-up flow with structure on two scales, for the demonstration."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim.physics import grids, periodic

Volume = Float[Array, "x y z"]

_STIRS = 8


def stirred_dye(key: PRNGKeyArray, size: int) -> Volume:
    """Broad patches of dye and fine streaks, both wound up by a few large eddies. Its spread is 1."""
    patches, streaks, eddies = jax.random.split(key, 3)
    shape = (1, size, size, size)
    dye = grids.smooth_noise(patches, shape, correlation=0.25) + 1.3 * grids.smooth_noise(
        streaks, shape, correlation=0.03
    )
    # The curl of any potential is free of divergence.
    potential = grids.smooth_noise(eddies, (3, *shape[1:]), correlation=0.25)

    def slope(component: int, axis: int) -> Array:
        return (jnp.roll(potential[component % 3], -1, axis % 3) - jnp.roll(potential[component % 3], 1, axis % 3)) / 2

    velocity = jnp.stack([slope(i + 2, i + 1) - slope(i + 1, i + 2) for i in range(3)])
    # Carrying the offsets, and the dye only once, keeps the streaks sharp.
    step = 0.05 * size / _STIRS * velocity / velocity.std()
    offsets = jax.lax.fori_loop(0, _STIRS, lambda _, offset: periodic.advect(offset, step) + step, jnp.zeros_like(step))
    (stirred,) = periodic.advect(dye, offsets)
    return (stirred - stirred.mean()) / stirred.std()
