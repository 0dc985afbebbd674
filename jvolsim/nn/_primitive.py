"""The convolution as a JAX primitive.

A `custom_vjp` could also give it fast gradients, but would rule out forward mode. A primitive differentiates either
way and to any order, and picks its back end when it is compiled, for the device that it will really run on.
"""

import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from jvolsim.nn import _backends
from jvolsim.nn._geometry import ROLES, Role

_convolution = Primitive("jvolsim_convolution")


def bind(first: Array, second: Array, **params: Any) -> Array:
    """Takes the arguments of `_backends.native`."""
    return _convolution.bind(varying_with(first, second), varying_with(second, first), **params)


def varying_with(x: Array, other: Array) -> Array:
    """Inside `shard_map`, x as varying over the other's axes too. Its transpose sums a gradient over devices."""
    own, wanted = (jax.typeof(array).manual_axis_type.varying for array in (x, other))
    return lax.pcast(x, tuple(wanted - own), to="varying") if wanted - own else x


def _abstract(first: Any, second: Any, *, unknown: Role, geometry: Any, precision: Any) -> Any:
    like = second if unknown == "input" else first
    return like.update(shape=geometry.shape_of(unknown, first.shape, second.shape), weak_type=False)


def _transpose(cotangent: Any, first: Any, second: Any, *, unknown: Role, **params: Any) -> list[Array | None]:
    if isinstance(cotangent, ad.Zero):
        return [None, None]
    given = [role for role in ROLES if role != unknown]
    known = {**dict(zip(given, (first, second), strict=True)), unknown: cotangent}
    wanted = given[0 if ad.is_undefined_primal(first) else 1]
    gradient = bind(*(known[role] for role in ROLES if role != wanted), unknown=wanted, **params)
    return [gradient if role == wanted else None for role in given]


def _batch(operands: Sequence[Array], axes: Sequence[int | None], *, unknown: Role, **params: Any) -> tuple[Array, int]:
    apply = functools.partial(bind, unknown=unknown, **params)
    mapped = {i: jnp.moveaxis(operands[i], axis, 0) for i, axis in enumerate(axes) if axis is not None}

    def with_replaced(replaced: dict[int, Array]) -> Array:
        return apply(*(replaced.get(i, operand) for i, operand in enumerate(operands)))

    data = {"output": 0, "input": 1}.get(unknown)
    if set(mapped) != {data}:
        return lax.map(with_replaced, mapped), 0
    # One kernel serves them all, so the mapped axis joins the batch.
    result = with_replaced({i: lax.collapse(samples, 0, 2) for i, samples in mapped.items()})
    return result.reshape(*mapped.popitem()[1].shape[:2], *result.shape[1:]), 0


_convolution.def_impl(jax.jit(_convolution.bind, static_argnames=("unknown", "geometry", "precision")))
_convolution.def_abstract_eval(_abstract)
ad.defjvp(
    _convolution,
    lambda tangent, _, second, **params: bind(tangent, second, **params),
    lambda tangent, first, _, **params: bind(first, tangent, **params),
)
ad.primitive_transposes[_convolution] = _transpose
batching.primitive_batchers[_convolution] = _batch
mlir.register_lowering(_convolution, mlir.lower_fun(_backends.native, multiple_results=False))
mlir.register_lowering(_convolution, mlir.lower_fun(_backends.folded, multiple_results=False), platform="cpu")
