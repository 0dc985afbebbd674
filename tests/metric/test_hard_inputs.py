"""Arrays that have broken other metrics. Unless a test says otherwise, 1e-4 allows for float32 rounding."""

import hypothesis
import hypothesis.strategies as st
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from samples import GRID, noisy, smooth

import jvolsim

a = smooth(0)
b = noisy(a)


@pytest.mark.parametrize("reference", [a, 300 + smooth(1).astype(np.float64) / 3], ids=["float32", "float64"])
def test_equal_fields_have_no_distance_and_no_gradient(metric, reference):
    assert metric(reference, reference) == 0
    for loss in (lambda x: metric(reference, x), metric.against(reference)):
        distance, gradient = jax.value_and_grad(loss)(jnp.asarray(reference))
        assert distance == 0
        assert not np.any(gradient)


def test_constant_fields(metric):
    three, five = np.full(GRID, 3, np.float32), np.full(GRID, 5, np.float32)
    assert metric(three, three) == 0
    assert 0 < metric(three, five) < np.inf
    assert_allclose(metric(three, five), metric(three, five, value_range=(3, 5)), rtol=1e-6)
    assert_allclose(metric.against(three)(b), metric(three, b, value_range="joint"), rtol=1e-4)


def test_a_spike_does_not_make_an_unrelated_field_close(metric):
    spiked = smooth(1)
    spiked[5, 5, 5] = 1000
    assert metric(a, spiked) >= 0.9 * metric(a, smooth(1)) > 5 * metric(a, b)


def test_each_pair_of_a_batch_has_its_own_range(metric):
    batch = metric(np.stack([a, 100 * smooth(1)])[..., None], np.stack([b, 100 * smooth(2)])[..., None])
    assert_allclose(batch, [metric(a, b), metric(smooth(1), smooth(2))], rtol=1e-4)


@pytest.mark.parametrize(
    ("factor", "offset", "dtype"),
    [(1e-30, 0, "f4"), (1e30, 0, "f4"), (1e-4, 101325, "f8"), (1e-200, 0, "f8"), (1e200, 0, "f8")],
)
def test_units_do_not_matter(metric, factor, offset, dtype):
    first, second = ((offset + factor * field.astype(float)).astype(dtype) for field in (a, b))
    assert_allclose(metric(first, second), metric(a, b), rtol=1e-4)
    assert_allclose(metric.against(first)(second), metric(a, b), rtol=1e-4)
    limits = (offset - 3 * factor, offset + 4 * factor)
    assert_allclose(metric(first, second, limits), metric(a, b, (-3, 4)), rtol=1e-4)
    assert_allclose(metric.pairwise([first, second])[0, 1], metric(a, b, "joint"), rtol=1e-4)


def read_only(field):
    return np.broadcast_to(field, field.shape)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: (128 + 30 * x).clip(0, 255).astype(np.uint8),
        lambda x: (7000 * x).astype(np.int16),
        lambda x: (1e6 * x).astype(np.int64),
        lambda x: x > 0,
        lambda x: x.astype(np.float16),
        lambda x: x.astype(">f4"),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(jnp.bfloat16),
        lambda x: jnp.asarray(128 + 30 * x, jnp.uint8),
        np.asfortranarray,
        read_only,
        lambda x: x[::-1, :, ::-1],
        xarray.DataArray,
        np.ndarray.tolist,
    ],
)
def test_any_real_array_counts_as_its_numbers(metric, convert):
    first, second = convert(a), convert(noisy(a, 0.3))
    numbers = [np.array(field, np.float32) for field in (first, second)]
    assert_allclose(metric(first, second), metric(*numbers), rtol=1e-4)
    np.testing.assert_array_equal([np.array(field, np.float32) for field in (first, second)], numbers)


def test_nearly_equal_frames_survive_rounding(metric):
    """The far frame comes first, where a Gram matrix about the first frame would lose the others."""
    field = smooth(0, (32, 32, 32), length=4)
    frames = np.stack([smooth(1, field.shape, length=4), field, noisy(field, 1e-4), noisy(field, 2e-4)])
    near, far = np.asarray(metric.pairwise(frames))[1, 2:]
    assert near > 0
    assert_allclose(far / near, 2, rtol=0.05)
    assert_allclose(near, metric(frames[1], frames[2], (frames.min(), frames.max())), rtol=1e-3)


@pytest.mark.parametrize("shape", [(33, 47, 91), (8, 8, 8), (256, 256, 4, 1), (21, 18)])
def test_every_cell_counts(metric, shape):
    field = smooth(0, shape)
    for corner in (0, -1):
        changed = field.copy()
        changed[(corner,) * len(shape)] += 1
        assert 0 < metric(field, changed) < np.inf


@pytest.mark.parametrize("channels", [2, 5])
def test_other_channel_counts_are_scored_one_by_one(metric, channels):
    first = smooth(0, (*GRID, channels)) * 10.0 ** np.arange(channels, dtype=np.float32)
    second = noisy(first, 0.3)
    alone = [metric(first[..., i], second[..., i]) for i in range(channels)]
    assert_allclose(metric(first, second), np.sqrt(np.mean(np.square(alone))), rtol=1e-4)


def test_one_channel_is_three_equal_ones(metric):
    assert_allclose(metric(*(np.stack([field] * 3, axis=-1) for field in (a, b))), metric(a, b), rtol=1e-4)


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ((3, 64, 64, 64), None, r"channels come last.*np\.moveaxis"),
        ((3, 16, 16, 16), None, r"channels come last.*np\.moveaxis"),
        ((128, 128, 3), None, r"plane of vectors.*\[:, :, None, :\]"),
        ((8, 8, 8), (8, 8, 9), r"\(8, 8, 8\) and \(8, 8, 9\)"),
        ((8, 8, 8), (8, 8, 1), r"\(8, 8, 8\) and \(8, 8, 1\)"),
        ((0, 8, 8), None, "empty"),
        ((8,), None, "two or three space axes"),
        ((), None, "two or three space axes"),
    ],
)
def test_refuses_shapes_that_would_be_misread(first, second, message):
    with pytest.raises(ValueError, match=message):
        jvolsim.distance(np.zeros(first), np.zeros(second or first))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((a + 1j, a), "real numbers, got complex"),
        (("a.npy", "b.npy"), "real numbers"),
        *(((a, b, bad), "value_range") for bad in [(1, 1), (2, 1), (0, np.inf), "own", 3, (0, 1, 2)]),
        ((a, b, None, np.ones(GRID)), "boolean"),
        ((a, b, None, np.ones((3, 3), bool)), r"mask has shape \(3, 3\)"),
    ],
)
def test_refuses_arguments_that_mean_nothing(arguments, message):
    with pytest.raises(ValueError, match=message):
        jvolsim.distance(*arguments)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("value_range", [None, "joint"])
def test_a_candidate_that_is_not_finite_has_no_distance(metric, value, value_range):
    broken = a.copy()
    broken[-1, 3, 0] = value
    assert np.isnan(metric(a, broken, value_range))
    assert np.isnan(metric.against(a, value_range)(broken))
    matrix = metric.pairwise([a, broken, b], value_range)
    np.testing.assert_array_equal(np.isnan(matrix[0]), [False, True, False])


def test_what_lies_under_a_mask_has_no_effect(metric):
    sea = smooth(5) < 0.5
    expected = metric(a, b, mask=sea)
    assert_allclose(expected, metric(a, b, (a[sea].min(), a[sea].max())), rtol=0.3)  # A mean over the cells that count.
    for land in (np.nan, 9.97e36):
        first, second = np.where(sea, a, land), np.where(sea, b, -land)
        assert_allclose(metric(first, second, mask=sea), expected, rtol=1e-6)
        assert_allclose(metric(np.ma.masked_array(first, ~sea), np.ma.masked_array(second, ~sea)), expected, rtol=1e-6)
        assert_allclose(metric(first.astype(float), second, mask=sea), expected, rtol=1e-4)
    first, second = np.where(sea, a, np.nan), np.where(sea, b, np.nan)
    distance, gradient = jax.value_and_grad(lambda x: metric(first, x))(second)
    assert_allclose(distance, expected, rtol=1e-5)
    assert np.all(gradient[~sea] == 0)
    assert np.all(np.isfinite(gradient))
    assert np.isnan(metric(a, b, mask=np.zeros(GRID, bool)))


def test_named_axes_are_aligned(metric):
    coords = {dim: np.arange(size) / 2 for dim, size in zip("zyx", GRID, strict=True)}
    first, second = (xarray.DataArray(field, coords, list("zyx")) for field in (a, b))
    turned = second.transpose("x", "z", "y").isel(y=slice(None, None, -1))
    assert metric(first, turned) == metric(a, b)
    assert_allclose(metric.against(first)(turned), metric(a, b), rtol=1e-4)
    assert metric(first, turned, mask=turned > 0) == metric(a, b, mask=b > 0)
    with pytest.raises(ValueError, match="grids differ along x"):
        metric(first, second.assign_coords(x=second.x + 0.25))


fields = st.builds(
    lambda seed, amount, length: a + np.float32(amount) * smooth(seed, length=length),
    st.integers(0, 1000),
    st.sampled_from([0, 1e-3, 0.1, 3]),
    st.sampled_from([0, 1, 3]),
)


@hypothesis.given(x=fields, y=fields, z=fields)
def test_at_a_fixed_range_it_is_a_pseudo_metric(metric, x, y, z):
    def d(first, second):
        return float(metric(first, second, (-4, 4)))

    assert d(x, x) == 0
    assert (d(x, y) > 0) == bool(np.any(x != y))
    assert_allclose(d(x, y), d(y, x), rtol=1e-5)
    assert d(x, z) <= (d(x, y) + d(y, z)) * (1 + 1e-5)
