"""Convolution in 2D and 3D."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jvolsim.nn import _primitive
from jvolsim.nn._blurs import Blurs, Mix, Planar
from jvolsim.nn._geometry import Geometry

Fields = Float[Array, "batch *_space _c"]


def convolve(
    x: Fields,
    kernel: Float[Array, "*taps c_in c_out"],
    *,
    stride: int = 1,
    padding: int | None = None,
    periodic: bool | Sequence[bool] = False,
    precision: lax.PrecisionLike = None,
) -> Fields:
    """y[b, p, o] = Σ_{t, i} x[b, stride·p + t - padding, i] · kernel[t, i, o], as `lax.conv_general_dilated` gives it.

    `padding` is the number of cells added at each end of each axis, by default (taps - 1) // 2. They are zeros, or
    wrap around on the axes that `periodic` marks.
    """
    taps, rank = kernel.shape[:-2], kernel.ndim - 2
    if rank not in (2, 3) or x.ndim != kernel.ndim or x.shape[-1] != kernel.shape[-2]:
        raise ValueError(
            f"Expected (batch, *space, in) and a kernel (*taps, in, out) in 2D or 3D, got {x.shape} and {kernel.shape}."
        )
    wraps = (periodic,) * rank if isinstance(periodic, bool) else tuple(periodic)
    if len(wraps) != rank:
        raise ValueError(f"periodic needs one entry for each of the {rank} space axes, got {wraps}.")
    widths = [(size - 1) // 2 if padding is None else padding for size in taps]
    geometry = Geometry(
        inputs=x.shape[1:-1],
        taps=taps,
        strides=(stride,) * rank,
        padding=tuple(zip(widths, widths, strict=True)),
        periodic=wraps,
    )
    if stride < 1 or min(*geometry.outputs, len(x)) < 1:
        raise ValueError(f"A kernel of {taps} taps with stride {stride} leaves no output from a batch {x.shape}.")
    dtype = jnp.result_type(x, kernel)
    x, kernel = (jnp.asarray(operand, dtype) for operand in (x, kernel))
    if (
        set(taps) == {stride}
        and geometry.inputs == tuple(stride * size for size in geometry.outputs)
        and not any(widths)
    ):
        # The windows tile the input, so this is one matrix product.
        split = x.reshape(len(x), *(part for size in geometry.outputs for part in (size, stride)), -1)
        patches = split.transpose(0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), -1)
        y = jnp.dot(patches.reshape(-1, kernel[..., 0].size), lax.collapse(kernel, 0, -1), precision=precision)
        return y.reshape(len(x), *geometry.outputs, -1)
    return _primitive.bind(x, kernel, unknown="output", geometry=geometry, precision=precision)


def blur_and_mix(
    x: Planar, lines: Float[np.ndarray, "filter tap"], mix: Mix, *, stride: int = 1, precision: lax.PrecisionLike = None
) -> Planar:
    """`convolve` with channels first, for the kernel Σ_k (line k along every axis) · mix[k]."""
    (filters, taps), rank = lines.shape, x.ndim - 2
    if mix.shape[:-1] != (filters, x.shape[1]) or taps % 2 == 0:
        raise ValueError(
            f"Expected a mix for each line of odd length and channel: {lines.shape}, {x.shape}, {mix.shape}."
        )
    geometry = Blurs(
        inputs=x.shape[2:],
        taps=(taps,) * rank,
        strides=(stride,) * rank,
        padding=((taps // 2, taps // 2),) * rank,
        lines=tuple(map(tuple, lines.tolist())),
    )
    operands = (jnp.asarray(operand, jnp.result_type(x, mix)) for operand in (x, mix))
    return _primitive.bind(*operands, unknown="output", geometry=geometry, precision=precision)
