"""One step of training, shared among devices. The result does not depend on how many there are."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray

from jvolsim import nn

Tree = Any
Losses = Callable[[PRNGKeyArray, Tree, Tree], Float[Array, " example"]]
"""From a key for each example, the parameters, and those examples."""

EXAMPLES, PARTS = "examples", "parts"
"""The mesh's axes. The devices along `PARTS` hold the same examples, and a loss may divide its work among them."""


@dataclasses.dataclass(frozen=True)
class Division:
    """Which devices take which examples. Where they do not come out even, the last is repeated and does not count."""

    mesh: Mesh
    batch_size: int

    @classmethod
    def of(cls, batch_size: int, parts: int = 1, devices: Sequence[jax.Device] | None = None) -> Self:
        """The quickest, for examples that each have so many `parts`. Devices that would not help are left out."""
        available = list(devices or jax.devices())
        # Every process must take part in a program.
        fewest = len(available) if len({device.process_index for device in available}) > 1 else 1
        shapes = [(n // p, p) for n in range(fewest, len(available) + 1) for p in range(1, n + 1) if n % p == 0]
        # What joins the parts is done by every device, and costs about as much as one of them.
        rows, columns = min(shapes, key=lambda s: math.ceil(batch_size / s[0]) * (math.ceil(parts / s[1]) + 1))
        return cls(Mesh(np.reshape(available[: rows * columns], (rows, columns)), (EXAMPLES, PARTS)), batch_size)

    @property
    def places(self) -> np.ndarray:
        """The example in each place of the batch as the devices hold it."""
        rows = self.mesh.shape[EXAMPLES]
        return np.minimum(np.arange(rows * math.ceil(self.batch_size / rows)), self.batch_size - 1)

    def batch(self, read: Callable[[Sequence[int]], Tree]) -> Tree:
        """On the devices. `read` is asked for the examples of this process's devices alone."""
        places, sharding = self.places, NamedSharding(self.mesh, PartitionSpec(EXAMPLES))
        own = np.unique([places[box] for box in sharding.addressable_devices_indices_map(places.shape).values()])

        def placed(examples: np.ndarray) -> Array:
            shape = (len(places), *examples.shape[1:])
            return jax.make_array_from_callback(shape, sharding, lambda box: examples[own.searchsorted(places[box[0]])])  # type: ignore[index]

        return jax.tree.map(placed, read(own.tolist()))

    def everywhere(self, arrays: Tree) -> Tree:
        """A copy of its own on each device, since updates take over their inputs' memory."""
        sharding = NamedSharding(self.mesh, PartitionSpec())
        return jax.tree.map(lambda x: jax.make_array_from_callback(x.shape, sharding, lambda _: np.array(x)), arrays)


def gradient_function(
    losses: Losses, division: Division, *, chunk: int | None = None
) -> Callable[[PRNGKeyArray, Tree, Tree], tuple[Array, Tree]]:
    """The mean loss and its gradient, from a key, the parameters and a batch. `chunk` examples go at a time."""
    mesh, split, whole = division.mesh, PartitionSpec(EXAMPLES), PartitionSpec()

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=(whole, split), out_specs=whole)
    def on_devices(params: Tree, own: tuple[PRNGKeyArray, Array, Tree]) -> tuple[Array, Tree]:
        # The gradient of a replicated argument would be summed over the devices for every chunk.
        params, own = jax.lax.pcast(params, mesh.axis_names, to="varying"), jax.lax.pcast(own, PARTS, to="varying")
        count = len(own[0])
        size = max(n for n in range(1, min(chunk or count, count) + 1) if count % n == 0)

        def share(keys: PRNGKeyArray, weights: Array, examples: Tree) -> tuple[Array, Tree]:
            return jax.value_and_grad(lambda p: jnp.sum(weights * losses(keys, p, examples)))(params)

        if size == count:
            return _summed(share(*own))
        chunks = jax.tree.map(lambda leaf: leaf.reshape(-1, size, *leaf.shape[1:]), own)
        zero = optax.tree.zeros_like((own[1][0], params))
        total, _ = jax.lax.scan(lambda total, part: (optax.tree.add(total, share(*part)), None), zero, chunks)
        return _summed(total)

    def gradient(key: PRNGKeyArray, params: Tree, batch: Tree) -> tuple[Array, Tree]:
        places = division.places
        weights = (np.arange(len(places)) == places) / np.float32(division.batch_size * mesh.shape[PARTS])
        return on_devices(params, (jax.random.split(key, division.batch_size)[places], jnp.asarray(weights), batch))

    return gradient


def _summed(arrays: Tree) -> Tree:
    """Over all devices, in one message. On a CPU, each array's own would wait for the others in turn."""
    joined, parted = ravel_pytree(arrays)
    return parted(jax.lax.psum(joined, (EXAMPLES, PARTS)))


def update_function(
    losses: Losses,
    optimizer: optax.GradientTransformation,
    division: Division,
    *,
    chunk: int | None = None,
    seed: int = 0,
) -> Callable[..., tuple[Tree, optax.OptState, Array]]:
    """One step: from the parameters, the optimiser's state, a batch, the step's number and the schedule's factor."""
    loss_and_gradient = gradient_function(losses, division, chunk=chunk)

    @jax.jit(donate_argnums=(0, 1), compiler_options=nn.compiler_options(division.mesh.local_devices))
    def update(params: Tree, moments: optax.OptState, batch: Tree, step: Array, rate: Array) -> tuple[Tree, ...]:
        loss, gradient = loss_and_gradient(jax.random.fold_in(jax.random.key(seed), step), params, batch)
        updates, moments = optimizer.update(gradient, moments, params)
        return optax.apply_updates(params, optax.tree.scale(rate, updates)), moments, loss

    return update
