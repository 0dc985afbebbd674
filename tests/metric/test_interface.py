"""The ways of calling the metric agree with each other, to float32 rounding."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec
from numpy.testing import assert_allclose
from samples import GRID, noisy, smooth

from jvolsim.metric import VARIANTS, Architecture, Metric, Weights, isotropy, streaming, tiles

a = smooth(0)
b = noisy(a, 0.3)
batch = np.stack([b, smooth(1)])


@pytest.fixture(scope="module")
def small():
    """Two scales compile in half the time of four."""
    return Metric(Weights.initial(jax.random.key(0), Architecture(scales=2)))


def over_devices(function):
    spec = PartitionSpec("device")
    return jax.shard_map(jax.vmap(function), mesh=Mesh(jax.devices()[:2], "device"), in_specs=spec, out_specs=spec)


def scanned(function):
    return lambda fields: jax.lax.scan(lambda _, field: (None, function(field)), None, fields)[1]


@pytest.mark.parametrize("transform", [jax.vmap, jax.pmap, scanned, over_devices])
def test_value_and_gradient_under_transforms(small, transform):
    loss = jax.value_and_grad(lambda field: small(a, field))
    values, gradients = transform(loss)(batch)
    for value, gradient, field in zip(values, np.asarray(gradients), batch, strict=True):
        expected = loss(field)
        assert_allclose(value, expected[0], rtol=1e-5)
        assert_allclose(gradient, expected[1], atol=1e-4 * np.abs(expected[1]).max())


def test_an_anchor_made_inside_shard_map(small):
    found = jax.jit(over_devices(lambda field: small.against(a)(field)))(batch)
    assert_allclose(found, [small(a, field) for field in batch], rtol=1e-5)


def test_metric_and_anchor_are_pytrees(small):
    expected = small(a, b, (-2, 3))
    assert_allclose(jax.jit(lambda m, low: m(a, b, (low, 3)))(small, -2.0), expected, rtol=1e-5)
    assert_allclose(jax.jit(lambda anchor, x: anchor(x))(small.against(a, (-2, 3)), b), expected, rtol=1e-5)
    assert_allclose(jax.jit(lambda x, y: small.against(x, "joint")(y))(a, b), small(a, b, "joint"), rtol=1e-5)


def test_an_anchor_keeps_its_reference(small):
    reference = a.copy()
    anchor = small.against(reference)
    reference *= 2
    assert_allclose(anchor(b), small(a, b), rtol=1e-5)


def test_slope_matches_finite_differences_in_both_modes(small):
    direction, step = smooth(7), 1e-2
    expected = (small(a, b + step * direction) - small(a, b - step * direction)) / (2 * step)
    _, forward = jax.jvp(lambda x: small(a, x), (b,), (direction,))
    assert_allclose(forward, expected, rtol=0.02)  # The step crosses some kinks of the ReLUs.
    assert_allclose(np.vdot(jax.grad(lambda x: small(a, x))(b), direction), forward, rtol=1e-3)


def test_no_gradient_flows_through_the_range(small):
    free, fixed = (jax.grad(lambda x, r=r: small(x, b, r))(a) for r in (None, (a.min(), a.max())))
    assert_allclose(free, fixed, atol=1e-4 * np.abs(fixed).max())


def test_first_call_of_a_process_may_be_jitted():
    """Nothing is folded at compile time either, which XLA would complain about, and no option is set."""
    program = (
        "import jax, numpy as np; options = dict(jax.config.values); import jvolsim\n"
        "a = np.random.default_rng(0).random((40, 40, 40), np.float32)\n"
        "first = jax.jit(lambda x: jvolsim.distance(a, x))(a / 2)\n"
        "np.testing.assert_allclose(first, jvolsim.distance(a, a / 2), rtol=1e-5)\n"
        "assert all(jax.config.values[name] == value for name, value in options.items())"
    )
    finished = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert "onstant folding" not in finished.stderr


def test_float64_mode_keeps_a_small_signal(small):
    with jax.enable_x64():
        wide = small(*(101325 + 1e-4 * jnp.asarray(field, jnp.float64) for field in (a, b)))
    assert_allclose(wide, small(a, b), rtol=1e-4)


def test_pairwise_keeps_a_small_signal_in_float64_mode(small):
    with jax.enable_x64():
        found = small.pairwise(1e5 + jnp.asarray(batch, float) / 1e4)
    assert_allclose(found, small.pairwise(batch), rtol=1e-3)


def test_pairwise_is_the_pair_call_on_one_range(small):
    frames = np.stack([smooth(seed, (*GRID, 2)) * (1 + seed) for seed in range(3)])
    ends = frames.min(axis=(0, 1, 2, 3)), frames.max(axis=(0, 1, 2, 3))
    assert_allclose(small.pairwise(frames), [[small(x, y, ends) for y in frames] for x in frames], rtol=1e-5)
    assert small.pairwise(frames[:1]).tolist() == [[0]]


def test_sums_are_right_on_a_large_odd_grid(small):
    """jaxlib 0.10.2 gets some mapped sums wrong above 32³ cells, so NumPy adds these."""
    first, second = (smooth(seed, (33, 35, 37, 3)) / 5 for seed in (0, 1))
    layers = zip(small.weights.features(first), small.weights.features(second), strict=True)
    gaps = [np.asarray(x, float) - np.asarray(y, float) for x, y in layers]
    expected = sum(0.1 * np.mean(np.sum(gap**2, axis=-1)) / (np.sqrt(gap.shape[-1]) - 1) ** 2 for gap in gaps)
    explained = jax.vmap(lambda x: small.explain(first, x, (-1, 1)))(np.stack([second, second]))
    assert_allclose([explained.distance**2, explained.map.mean((1, 2, 3))], expected, rtol=1e-4)
    assert_allclose(small.pairwise([first, second], (-1, 1))[0, 1] ** 2, expected, rtol=1e-4)


@pytest.mark.parametrize("axis", range(3))
def test_a_plane_is_the_volume_that_repeats_it(small, axis):
    plane = np.expand_dims(smooth(0, (10, 12, 3)) / 4, axis)
    volume = np.repeat(plane, 64, axis)  # Its middle is out of sight of its ends.
    for flat, deep in zip(small.weights.features(plane), small.weights.features(volume), strict=True):
        assert_allclose(flat, np.take(deep, [deep.shape[axis] // 2], axis), atol=1e-5)


@pytest.mark.parametrize("name", ["no skip", "plain CNN", "no pool"])
def test_variants_give_a_distance_that_grows(name):
    variant = Metric(Weights.initial(jax.random.key(0), VARIANTS[name]))
    assert 0 == variant(a, a) < variant(a, noisy(a, 0.1)) < variant(a, noisy(a, 0.5))


@pytest.mark.parametrize("shape", [GRID, (21, 18), (2, *GRID, 2)])
def test_an_explanation_adds_up(metric, shape):
    first = np.random.default_rng(0).random(shape, np.float32)
    cells = shape[:-1] if len(shape) > 3 else shape
    mask = np.random.default_rng(1).random(cells) < 0.8
    distance, cell_map, scales = metric.explain(first, noisy(first), mask=mask)
    assert cell_map.shape == cells
    assert scales.shape == (*distance.shape, 4)
    assert np.all((cell_map > 0) == mask)
    assert_allclose([cell_map.reshape(*distance.shape, -1).mean(-1), scales.sum(-1)], [distance**2] * 2, rtol=1e-4)
    assert_allclose(distance, metric(first, noisy(first), mask=mask), rtol=1e-5)


@pytest.mark.parametrize("shape", [(33, 35, 37, 3), (9, 1, 14, 2)])
def test_isotropic_weights_run_as_their_kernels_do(shape):
    """With maps of σ, and with a gain for every pair of channels."""
    rng, start = np.random.default_rng(0), Weights.initial(jax.random.key(0), Architecture(scales=2))
    assert not start.examined().isotropic
    network = jax.tree.map(np.array, start.network)
    for (block, name), kernel in start.architecture.kernels.items():
        blurs = isotropy.blurs(kernel[0], halving=start.architecture.halves(name))
        network[block][name]["kernel"][:] = np.tensordot(blurs, rng.normal(0, 0.3, (len(blurs), *kernel[3:])), (0, 0))
    plain = start.replace(network=network, variances=list(0.1 + rng.random((8, 4, 5, 3), np.float32)))
    fast, (first, second) = plain.examined(), (smooth(seed, shape) for seed in (0, 1))
    assert fast.isotropic

    def results(weights):
        metric = Metric(weights)
        return *metric.explain(first, second), metric.pairwise([first, second]), jax.grad(metric.against(first))(second)

    for found, expected in zip(results(fast), results(plain), strict=True):
        # A unit that rounds to the other side of 0 changes the gradient around it.
        assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)


def test_the_shipped_weights_run_the_fast_way_and_reach_a_gpu_in_full_precision(metric):
    assert metric.weights.isotropic
    step = jax.jit(jax.grad(lambda metric, b: metric(a, b), 1))
    text = jax.export.export(step, platforms=["cuda"])(metric, b).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert len(products) > 32
    assert all("HIGHEST" in line for line in products)
    assert "stablehlo.while" not in text


def test_noise_shows_at_finer_scales_than_a_broad_error(metric):
    fine, broad = (
        metric.explain(a, a + error).scales for error in (0.1 * smooth(1, length=0), 0.1 * smooth(1, length=4))
    )
    assert fine[0] / fine.sum() > broad[0] / broad.sum()


@pytest.mark.parametrize(("shape", "limit"), [((59, 52, 9, 3), 12_000), ((75, 1, 70, 2), 1800)])
def test_streaming_changes_nothing(small, monkeypatch, shape, limit):
    maps = [jax.random.uniform(jax.random.key(i), (4, 5, 3), minval=0.1) for i in range(8)]
    metric = Metric(small.weights.replace(variances=maps))
    first = 101325 + smooth(0, shape).astype(float) / 1e4
    second, mask = noisy(first, 1e-5), smooth(2, shape[:3]) < 1
    whole = metric.explain(first, second, mask=mask)
    monkeypatch.setattr(tiles, "MAX_CELLS", limit)
    assert streaming.applies(metric.weights, first, second)
    assert len(tiles.cover(shape[:3], halo=8)) >= 4
    for streamed, expected in zip(metric.explain(first, second, mask=mask), whole, strict=True):
        assert_allclose(streamed, expected, atol=1e-4 * np.max(expected))
    assert_allclose(metric.against(first, mask=mask)(second), whole.distance, rtol=1e-4)
    assert metric(first, first) == 0
    second[-1, -1, -1] = np.nan
    assert np.isnan(metric(first, second))


@pytest.mark.parametrize("grid", [(512, 512, 512), (41, 4097, 1023), (9001, 1, 3000)])
def test_tiles_fit_and_cover_each_cell_once(grid):
    cover = tiles.cover(grid, halo=8)
    (shape,) = {tuple(side.stop - side.start for side in tile.window) for tile in cover}
    assert np.prod(shape) <= tiles.MAX_CELLS
    for axis, size in enumerate(grid):
        sides = sorted(
            {(t.core[axis].start, t.core[axis].stop, t.window[axis].start, t.window[axis].stop) for t in cover}
        )
        assert [side[0] for side in sides] + [size] == [0] + [side[1] for side in sides]
        assert all(
            low % 2 == 0 and low <= max(first - 8, 0) and high >= min(last + 8, size)
            for first, last, low, high in sides
        )
