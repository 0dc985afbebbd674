import functools

import flax.linen
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import scipy.special
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jvolsim import nn
from jvolsim.nn import _backends, _plan
from jvolsim.nn._geometry import Geometry


@pytest.fixture(autouse=True)
def winograd_on_small_grids(monkeypatch):
    monkeypatch.setattr(_plan, "_WINOGRAD_FROM", 16)


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)


def assert_close(actual, expected):
    """Sums of up to 10⁵ float32 products, so the error is judged against the size of the whole array."""
    for got, wanted in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        assert got.shape == wanted.shape
        np.testing.assert_allclose(got, wanted, atol=3e-5 * np.abs(wanted).max())


def xla_convolve(x, kernel, stride=1, padding=None, periodic=False):
    space = "XYZ"[: x.ndim - 2]
    width = (len(kernel) - 1) // 2 if padding is None else padding
    for axis, wrap in enumerate(np.broadcast_to(periodic, len(space)), start=1):
        x = jnp.pad(x, [(width * (i == axis),) * 2 for i in range(x.ndim)], mode="wrap" if wrap else "constant")
    layouts = (f"N{space}C", f"{space}IO", f"N{space}C")
    return lax.conv_general_dilated(
        x, kernel, (stride,) * len(space), "VALID", dimension_numbers=layouts, precision="highest"
    )


ours = functools.partial(nn.convolve, precision="highest")


def value_and_gradients(function, x, kernel):
    @jax.jit
    def run(x, kernel):
        y, pull = jax.vjp(function, x, kernel)
        return y, pull(jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape))

    return run(x, kernel)


@pytest.mark.parametrize(
    ("shape", "taps", "features", "options"),
    [
        ((1, 16, 8, 8, 3), 5, 4, {}),
        ((2, 19, 7, 11, 7), 5, 8, {}),
        ((2, 9, 10, 13, 4), 5, 4, {"stride": 2}),
        ((1, 5, 6, 7, 1), 3, 33, {"periodic": (True, False, True)}),
        ((1, 17, 6, 5, 2), 5, 3, {"periodic": True}),
        ((1, 8, 7, 6, 2), 3, 3, {"periodic": True, "stride": 2}),
        ((1, 1, 2, 1, 19), 5, 32, {}),
        ((1, 17, 14, 12, 3), 12, 5, {"stride": 4, "padding": 2}),
        ((3, 6, 5, 7, 4), 2, 6, {"stride": 2}),
        ((3, 17, 23, 3), 3, 8, {}),
        ((1, 12, 9, 5), 5, 2, {"stride": 2, "periodic": (False, True)}),
        ((2, 7, 9, 20), 1, 20, {}),
        ((2, 6, 4, 8, 3), 2, 5, {"stride": 2}),
    ],
)
def test_equals_xla_in_value_and_gradients(shape, taps, features, options):
    x, kernel = normal(0, *shape), normal(1, *(taps,) * (len(shape) - 2), shape[-1], features)
    expected = value_and_gradients(functools.partial(xla_convolve, **options), x, kernel)
    assert_close(value_and_gradients(functools.partial(ours, **options), x, kernel), expected)


@pytest.mark.parametrize(
    ("shape", "features", "periodic"),
    [((2, 19, 22, 24), 20, (True, False)), ((1, 5, 9, 7, 40), 48, (False, True, True)), ((2, 1, 5, 8), 3, True)],
)
def test_three_taps_at_the_default_precision_equal_xla(shape, features, periodic):
    """The wide ones take Winograd's method."""
    x, kernel = normal(0, *shape), normal(1, *(3,) * (len(shape) - 2), shape[-1], features)
    actual, expected = (functools.partial(f, periodic=periodic) for f in (nn.convolve, xla_convolve))
    assert_close(value_and_gradients(actual, x, kernel), value_and_gradients(expected, x, kernel))


def test_works_in_float64():
    with jax.enable_x64():
        x, kernel = normal(0, 1, 16, 4, 5, 2).astype(float), normal(1, 5, 5, 5, 2, 3).astype(float)
        results = (jax.tree.leaves(value_and_gradients(f, x, kernel)) for f in (ours, xla_convolve))
        for actual, expected in zip(*results, strict=True):
            np.testing.assert_allclose(actual, expected, atol=1e-10)


def test_blocks_chosen_for_wide_vectors_give_the_same(monkeypatch):
    monkeypatch.setattr(_plan, "_vector_lanes", lambda: 16)
    x, kernel = normal(0, 1, 18, 5, 21, 3), normal(1, 5, 5, 5, 3, 4)
    assert_close(value_and_gradients(ours, x, kernel), value_and_gradients(xla_convolve, x, kernel))


@pytest.mark.parametrize(("taps", "stride"), [(5, 1), (5, 2), (3, 1)])
def test_equals_scipy_on_a_large_odd_grid(taps, stride):
    """jaxlib 0.10.2 gets some sums wrong above 32³ cells, so XLA cannot be the judge here."""
    x, kernel = normal(0, 1, 33, 35, 37, 3), normal(1, taps, taps, taps, 3, 4)
    y, (x_gradient, kernel_gradient) = value_and_gradients(functools.partial(ours, stride=stride), x, kernel)
    x64, kernel64 = x[0].astype(float), kernel.astype(float)
    cotangent = np.zeros((*x.shape[1:4], 4))
    cotangent[::stride, ::stride, ::stride] = np.cos(np.arange(y.size)).reshape(y.shape[1:])

    def filtered(apply, field, bank):
        outputs = np.moveaxis(bank, (4, 3), (0, 1))
        return np.stack([sum(apply(field[..., i], k, mode="constant") for i, k in enumerate(o)) for o in outputs], -1)

    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(x64, [(taps // 2,) * 2] * 3 + [(0, 0)]), (taps,) * 3, (0, 1, 2)
    )
    assert_close(y[0], filtered(scipy.ndimage.correlate, x64, kernel64)[::stride, ::stride, ::stride])
    assert_close(x_gradient[0], filtered(scipy.ndimage.convolve, cotangent, kernel64.swapaxes(3, 4)))
    assert_close(kernel_gradient, np.einsum("xyziabc,xyzo->abcio", windows, cotangent, optimize=True))


def test_gpu_path_equals_xla_in_value_and_gradients():
    x, kernel, wraps = normal(0, 2, 7, 6, 9, 3), normal(1, 5, 5, 5, 3, 4), (False, True, False)
    y, gradients = value_and_gradients(functools.partial(xla_convolve, stride=2, periodic=wraps), x, kernel)
    cotangent = jnp.cos(jnp.arange(y.size, dtype=y.dtype)).reshape(y.shape)
    geometry = Geometry(inputs=(7, 6, 9), taps=(5, 5, 5), strides=(2, 2, 2), padding=((2, 2),) * 3, periodic=wraps)
    native = functools.partial(_backends.native, geometry=geometry, precision="highest")
    actual = native(kernel, cotangent, unknown="input"), native(x, cotangent, unknown="kernel")
    assert_close((native(x, kernel, unknown="output"), actual), (y, gradients))


def test_a_gpu_gets_plain_convolutions_at_the_precision_asked_for():
    step = jax.jit(jax.value_and_grad(lambda x, kernel: jnp.sum(ours(x, kernel) ** 2), (0, 1)))
    program = jax.export.export(step, platforms=["cuda"])(normal(0, 1, 16, 8, 8, 3), normal(1, 5, 5, 5, 3, 4))
    convolutions = [line for line in program.mlir_module().splitlines() if "stablehlo.convolution" in line]
    assert len(convolutions) == 3
    assert all("HIGHEST" in line for line in convolutions)


def second_derivative(loss):
    return lambda x, kernel: jax.jvp(jax.grad(loss, (0, 1)), (x, kernel), (jnp.sin(x), jnp.sin(kernel)))


def reverse_twice(loss):
    return jax.grad(lambda x, kernel: sum(jnp.sum(g**2) for g in jax.grad(loss, (0, 1))(x, kernel)), (0, 1))


def mapped(in_axes):
    def transform(loss):
        def run(x, kernel):
            pairs = zip((x, kernel), in_axes, strict=True)
            operands = [a if axis is None else jnp.stack([a, jnp.sin(a)], axis) for a, axis in pairs]
            return jax.vmap(jax.value_and_grad(loss, (0, 1)), in_axes)(*operands)

        return run

    return transform


def over_devices(loss):
    mesh = Mesh(jax.devices()[:2], "device")
    specs = (PartitionSpec("device"), PartitionSpec())
    mean = jax.value_and_grad(lambda x, kernel: lax.pmean(loss(x, kernel), "device"), (0, 1))
    return jax.shard_map(mean, mesh=mesh, in_specs=specs, out_specs=(PartitionSpec(), specs))


@pytest.mark.parametrize(
    "transform", [second_derivative, reverse_twice, mapped((2, None)), mapped((None, 0)), mapped((0, 1)), over_devices]
)
def test_composes_with_jax_transforms(transform):
    x, kernel = normal(0, 2, 16, 4, 5, 2), 0.1 * normal(1, 5, 5, 5, 2, 3)
    results = [
        jax.jit(transform(lambda x, k, f=f: jnp.sum(jnp.tanh(f(x, k)))))(x, kernel) for f in (ours, xla_convolve)
    ]
    assert_close(*results)


@pytest.mark.parametrize(
    ("shape", "kernel", "options", "message"),
    [
        ((1, 8, 8, 3), (3, 3, 2, 4), {}, "Expected"),
        ((1, 8, 3), (3, 3, 4), {}, "2D or 3D"),
        ((1, 8, 8, 3), (3, 3, 3, 4), {"periodic": (True,)}, "one entry"),
        ((1, 2, 8, 3), (5, 5, 3, 4), {"padding": 0}, "no output"),
        ((1, 8, 8, 3), (3, 3, 3, 4), {"stride": 0}, "stride"),
    ],
)
def test_refuses_shapes_that_do_not_fit(shape, kernel, options, message):
    with pytest.raises(ValueError, match=message):
        nn.convolve(jnp.zeros(shape), jnp.zeros(kernel), **options)


def test_layer_adds_its_bias_and_starts_as_in_pytorch():
    layer, x = nn.Conv(16, 3), normal(0, 2, 6, 7, 5)
    params = layer.init(jax.random.key(0), x)["params"]
    assert_close(layer.apply({"params": params}, x), xla_convolve(x, params["kernel"]) + params["bias"])
    assert 0.95 < np.abs(params["kernel"]).max() * np.sqrt(3 * 3 * 5) <= 1


def test_average_pool_keeps_the_last_cell_of_an_odd_axis():
    x = normal(0, 1, 4, 5, 6, 3)
    pooled = nn.average_pool(x)
    assert_close(pooled[:, :, :2], x[:, :, :4].reshape(1, 2, 2, 2, 2, 3, 2, 3).mean((2, 4, 6)))
    assert_close(pooled[:, :, 2], x[:, :, 4].reshape(1, 2, 2, 3, 2, 3).mean((2, 4)))


@pytest.mark.parametrize(("shape", "periodic"), [((9, 2), (False, True)), ((5, 11, 4), (True, False, False))])
def test_depthwise_equals_scipy(shape, periodic):
    layer, x = nn.Depthwise(7, periodic), normal(0, 1, *shape, 2)
    params = {"kernel": normal(1, *(7,) * len(shape), 2), "bias": normal(2, 2)}
    padded = x[0]
    for axis, wraps in enumerate(periodic):
        padded = np.pad(padded, [(3 * (i == axis),) * 2 for i in range(padded.ndim)], "wrap" if wraps else "constant")
    channels = [scipy.signal.correlate(padded[..., c], params["kernel"][..., c], "valid") for c in range(2)]
    assert_close(jax.jit(layer.apply)({"params": params}, x)[0], np.stack(channels, -1) + params["bias"])


def test_transposed_equals_flaxs():
    x, params = normal(0, 2, 3, 4, 5, 6), {"kernel": normal(1, 2, 2, 2, 6, 3), "bias": normal(2, 3)}
    theirs = flax.linen.ConvTranspose(3, (2, 2, 2), (2, 2, 2), "VALID", transpose_kernel=True)
    expected = theirs.apply({"params": params | {"kernel": params["kernel"].swapaxes(3, 4)}}, x)
    assert_close(jax.jit(nn.Transposed(3).apply)({"params": params}, x), expected)


def test_norm_and_gelu_equal_numpys_on_a_large_odd_grid():
    x, params = 3 + normal(0, 2, 33, 35, 37, 4), {"params": {"scale": normal(1, 4), "bias": normal(2, 4)}}
    axes = (1, 2, 3, 4)
    z = (x - x.mean(axes, float, keepdims=True)) / np.sqrt(x.var(axes, float, keepdims=True) + 1e-5)
    z = z * params["params"]["scale"] + params["params"]["bias"]
    assert_close(jax.jit(nn.NormGelu().apply)(params, x), z * scipy.special.ndtr(z))
