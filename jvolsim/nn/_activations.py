"""Functions of one value."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """The exact form, as in PyTorch."""
    return 0.5 * x * (1 + jax.lax.erf(x * 0.5**0.5))


def root(squared: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """A square root whose slope at 0 is 0, not infinite. NaN stays NaN."""
    zero = squared == 0
    return jnp.where(zero, 0, jnp.sqrt(jnp.where(zero, 1, squared)))
