"""A trained surrogate, as users call it."""

import dataclasses
import functools
import operator
from typing import Any, Self

import flax.struct
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, DTypeLike, Float, PRNGKeyArray

from jvolsim import programs
from jvolsim.surrogate import networks
from jvolsim.surrogate.models import Architecture

Parameters = Any
Frames = Float[Array, "_frame *space field"]
Batch = Float[Array, "batch _frame *space field"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Scales:
    """Statistics of the training data, one for each field. The network sees (value - mean) / spread."""

    fields: tuple[str, ...]
    mean: tuple[float, ...]
    spread: tuple[float, ...]

    def __post_init__(self) -> None:
        for name, mean, spread in zip(self.fields, self.mean, self.spread, strict=True):
            if not (np.isfinite(mean) and 0 < spread < np.inf):
                raise ValueError(f"The field {name} has no usable statistics: mean {mean}, spread {spread}.")

    def standard(self, values: Any) -> Any:
        """NumPy's values are scaled before they are cast, so that a small signal on a large offset survives."""
        mean, spread = (np.array(part, ndmin=values.ndim) for part in (self.mean, self.spread))
        return ((values - mean) / spread).astype(np.float32)

    def physical(self, values: Any) -> Any:
        """NumPy's values come back in float64."""
        mean, spread = (np.array(part, ndmin=values.ndim) for part in (self.mean, self.spread))
        return values * spread + mean


@dataclasses.dataclass(frozen=True, kw_only=True)
class Stepper:
    """next = carry · last + change · network(history), on standardised fields. The paper has 0 and 1 for those."""

    architecture: Architecture
    periodic: tuple[bool, ...]
    history: int
    carry: tuple[float, ...]
    change: tuple[float, ...]

    @property
    def network(self) -> networks.UNet:
        return self.architecture.build(len(self.carry), self.periodic)

    def init(self, key: PRNGKeyArray) -> Parameters:
        cell = jnp.zeros((1, *(1,) * len(self.periodic), self.history * len(self.carry)), jnp.float32)
        return self.network.init(key, cell)["params"]

    def step(self, params: Parameters, history: Batch) -> Float[Array, "batch *space field"]:
        """The frames join the channels, oldest first. The network works in its parameters' type, and the state not."""
        joined = lax.collapse(jnp.moveaxis(history, 1, -2), -2).astype(params[networks.HEAD]["kernel"].dtype)
        output: Any = self.network.apply({"params": params}, joined)
        carry, change = (np.array(part, np.float32, ndmin=history.ndim - 1) for part in (self.carry, self.change))
        return carry * history[:, -1] + change * output.astype(history.dtype)

    def unroll(self, params: Parameters, history: Batch, steps: int) -> Batch:
        """Cells that are NaN in the last frame are missing: the network sees 0 there, and they stay NaN."""
        missing = jnp.isnan(history[:, -1:])

        def advance(frames: Batch, _: None = None) -> tuple[Batch, Batch]:
            new = jnp.where(missing, 0, self.step(params, frames)[:, None])
            return jnp.concatenate([frames[:, 1:], new], axis=1), jnp.where(missing, jnp.nan, new)

        if steps == 1:
            return advance(jnp.where(missing, 0, history))[1]
        # A gradient then holds the activations of one step at a time.
        _, states = lax.scan(jax.checkpoint(advance, prevent_cse=False), jnp.where(missing, 0, history), length=steps)
        return states[:, :, 0].swapaxes(0, 1)

    @functools.partial(programs.jit, static=(0, 3))
    def rollout(self, params: Parameters, history: Frames, steps: int) -> Frames:
        # Else XLA would transform the kernels of a closed-over surrogate as it compiles, which is slow.
        return self.unroll(lax.optimization_barrier(params), history[None], steps)[0]


class Surrogate(flax.struct.PyTreeNode):
    """A trained network with its normalisation. It is a pytree, and works under `jit`, `grad`, `vmap` and the like."""

    params: Parameters
    stepper: Stepper = flax.struct.field(pytree_node=False)
    scales: Scales = flax.struct.field(pytree_node=False)

    @property
    def fields(self) -> tuple[str, ...]:
        """What the channels are, in order."""
        return self.scales.fields

    @property
    def history(self) -> int:
        """How many past frames a step reads."""
        return self.stepper.history

    @property
    def parameter_count(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.params))

    def astype(self, dtype: DTypeLike) -> Self:
        """With a network that works in this type, such as `jnp.bfloat16` for a GPU. States stay float32."""
        return self.replace(params=jax.tree.map(lambda leaf: leaf.astype(dtype), self.params))

    def rollout(self, history: Float[ArrayLike, "frame *space field"], steps: int) -> Float[Array, "step *space field"]:
        """The `steps` states that follow, in physical units. Of a longer history the last frames are used."""
        frames = history if isinstance(history, jax.Array) else np.ma.filled(np.ma.asarray(history) * 1.0, np.nan)
        self.require_fit(frames.shape)
        if jnp.iscomplexobj(frames) or operator.index(steps) < 0:
            raise ValueError(f"Expected real values and 0 or more steps, got {frames.dtype} and {steps}.")
        start = self.scales.standard(frames[-self.history :])
        return self.scales.physical(self.stepper.rollout(self.params, start, int(steps)))

    def require_fit(self, shape: tuple[int, ...]) -> None:
        space, count = "xyz"[: len(self.stepper.periodic)], len(self.fields)
        if len(shape) != len(space) + 2 or shape[0] < self.history or shape[-1] != count or 0 in shape:
            raise ValueError(
                f"This surrogate needs frames as (time ≥ {self.history}, {', '.join(space)}, {count}), with the "
                f"fields {', '.join(self.fields)} last. Got shape {shape}."
            )
