import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from jvolsim import nn
from jvolsim.nn import _blurs


def with_whole_kernel(x, lines, mix, stride):
    rank, reach = x.ndim - 2, lines.shape[1] // 2
    filters = np.array([functools.reduce(np.multiply.outer, [line] * rank) for line in lines], np.float32)
    kernel = jnp.einsum("k...,kio->oi...", filters, mix, precision="highest")
    return lax.conv_general_dilated(x, kernel, (stride,) * rank, [(reach, reach)] * rank, precision="highest")


@pytest.mark.parametrize(
    ("shape", "taps", "stride", "way"),
    [
        ((2, 3, 7, 6, 5), 5, 1, "whole"),
        ((1, 2, 11, 6, 5), 5, 2, "slabs"),
        ((2, 4, 9, 8), 3, 1, "slabs"),
        ((1, 1, 1, 2, 3), 5, 2, "whole"),
        ((1, 3, 35, 33, 37), 3, 1, "whole"),
        ((2, 3, 8, 7, 6), 5, 2, "gpu"),
    ],
)
def test_equals_the_convolution_in_value_and_gradients(monkeypatch, shape, taps, stride, way):
    """The lines are random, so a tap that is mirrored or shifted shows."""
    monkeypatch.setattr(_blurs, "_SLAB_VALUES", 100 if way == "slabs" else 2**30)
    if way == "gpu":
        monkeypatch.setattr(_blurs._Solver, "_apart", lambda _, function, *arrays: function(*arrays))
    rng = np.random.default_rng(0)
    x, lines, mix = (rng.standard_normal(size, np.float32) for size in (shape, (2, taps), (2, shape[1], 3)))

    def results(layer):
        y, pull = jax.vjp(lambda x, mix: layer(x, lines, mix, stride=stride), x, mix)
        return y, *pull(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    ours, expected = (jax.jit(results, static_argnums=0)(layer) for layer in (nn.blur_and_mix, with_whole_kernel))
    for found, wanted in zip(ours, expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=3e-5 * np.abs(wanted).max())  # Float32, over 10⁴ terms.


@pytest.mark.parametrize(("count", "most"), [(1, None), (5, None), (5, 1), (5, 2)])
def test_each_is_vmap_however_it_is_grouped_or_shared(count, most):
    x, y = np.arange(3.0 * count).reshape(count, 3), np.arange(1.0, count + 1)
    mesh, each = jax.sharding.Mesh(jax.devices(), "all"), functools.partial(nn.each, jnp.multiply, most=most)
    shared = jax.shard_map(
        lambda: each(jnp.array(x), jnp.array(y), across="all")[None], mesh=mesh, out_specs=jax.P("all"), in_specs=()
    )
    np.testing.assert_array_equal([each(x, y), *np.asarray(jax.jit(shared)())], [x * y[:, None]] * 3)
