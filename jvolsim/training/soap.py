"""SOAP (Vyas et al. 2024): Adam in the eigenbases of the gradients' second moments along each axis of a kernel."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Float

Tensor = Float[Array, "taps c_in c_out"]
Matrices = Sequence[Float[Array, "_n _n"]]
"""One for each axis of a tensor."""


class _Kernel(NamedTuple):
    momentum: Tensor
    """In the eigenbases, as is `variance`."""
    variance: Tensor
    moments: Matrices
    bases: Matrices


class _State(NamedTuple):
    steps: Array
    kernels: list[_Kernel]


def scale_by_soap(b1: float = 0.95, b2: float = 0.99, *, refresh_every: int = 10) -> optax.GradientTransformation:
    """For kernels (*taps, in, out). A kernel's taps count as one axis, which keeps all three matrices small."""

    def init(params: Any) -> _State:
        def start(kernel: Tensor) -> _Kernel:
            zeros, identities = jnp.zeros_like(kernel), [jnp.eye(size, dtype=kernel.dtype) for size in kernel.shape]
            return _Kernel(zeros, zeros, [0 * identity for identity in identities], identities)

        return _State(jnp.zeros((), jnp.int32), [start(_as_tensor(leaf)) for leaf in jax.tree.leaves(params)])

    def update(updates: Any, state: _State, _: Any = None) -> tuple[Any, _State]:
        leaves, tree = jax.tree.flatten(updates)
        steps, directions, kernels = state.steps + 1, [], []
        for leaf, (momentum, variance, moments, bases) in zip(leaves, state.kernels, strict=True):
            gradient = _as_tensor(leaf)
            turned = _turn(gradient, bases)
            momentum, variance = b1 * momentum + (1 - b1) * turned, b2 * variance + (1 - b2) * turned**2
            direction = momentum / (1 - b1**steps) / (jnp.sqrt(variance / (1 - b2**steps)) + 1e-12)
            directions.append(_turn(direction, [basis.T for basis in bases]).reshape(leaf.shape))
            moments = [b2 * old + (1 - b2) * new for old, new in zip(moments, _second_moments(gradient), strict=True)]
            kernels.append(_Kernel(momentum, variance, moments, bases))
        due = (steps % refresh_every == 0) | (steps < 4)
        kernels = jax.lax.cond(due, lambda old: [*map(_refreshed, old)], lambda old: old, kernels)
        return jax.tree.unflatten(tree, directions), _State(steps, kernels)

    return optax.GradientTransformation(init, update)


def _as_tensor(kernel: Array) -> Tensor:
    return kernel.reshape(-1, *kernel.shape[-2:])


def _turn(tensor: Tensor, matrices: Matrices) -> Tensor:
    taps, inputs, outputs = matrices
    tensor = jnp.tensordot(taps.T, tensor @ outputs, 1)
    return jnp.broadcast_to(inputs.T, (len(tensor), *inputs.shape)) @ tensor


def _second_moments(gradient: Tensor) -> Matrices:
    by_tap, by_output = gradient.reshape(len(gradient), -1), gradient.reshape(-1, gradient.shape[-1])
    return [by_tap @ by_tap.T, (gradient @ gradient.mT).sum(axis=0), by_output.T @ by_output]


def _refreshed(kernel: _Kernel) -> _Kernel:
    """The variances move to the new bases as those of independent values would."""
    bases = [jnp.linalg.eigh(moment / (jnp.trace(moment) + 1e-30))[1] for moment in kernel.moments]
    changes = [old.T @ new for old, new in zip(kernel.bases, bases, strict=True)]
    variance = _turn(kernel.variance, [change**2 for change in changes])
    return _Kernel(_turn(kernel.momentum, changes), variance, kernel.moments, bases)
