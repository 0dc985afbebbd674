import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.stats
from numpy.testing import assert_allclose
from samples import noisy, smooth

from jvolsim.metric import Architecture, CorrelationLoss, Weights, pairs, scoring, similarity

GAPS = similarity.pair_gaps(11)
KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def weights():
    return Weights.initial(KEY, Architecture(scales=1))


def drifting(frames=11, shape=(8, 8, 8, 3)):
    start, end = smooth(0, shape, length=1), smooth(1, shape, length=1)
    return (
        np.stack(
            [
                np.cos(angle) * start + np.sin(angle) * end
                for angle in np.sqrt(np.linspace(0, 1, frames, dtype="f4") ** 0.5)
            ]
        )
        / 4
    )


def test_fit_equals_scipys():
    frames = drifting()
    q = np.array([1 - abs(scipy.stats.pearsonr(frames[0].ravel(), frame.ravel()).statistic) for frame in frames[1:]])
    (c,), _ = scipy.optimize.curve_fit(
        lambda x, c: np.log(10**c * x + 1) / np.log(10**c + 1), GAPS[:10], (q - q.min()) / np.ptp(q)
    )
    assert -1 < c < 3
    assert_allclose(similarity.fit_exponent(frames), c, atol=2e-3)


@pytest.mark.parametrize(
    "frames", [np.ones((11, 50)), np.arange(11)[:, None] ** 4 * smooth(0).ravel() / 1e4 + smooth(1).ravel()]
)
def test_degenerate_sequences_have_finite_targets(frames):
    targets = similarity.entropy_curve(GAPS, similarity.fit_exponent(frames.astype(np.float32)))
    assert np.all((targets > 0) & (targets <= 1 + 1e-6))


def test_whole_loss_is_mse_and_pearson():
    d, g = np.random.default_rng(0).random((2, 55), np.float32)
    expected = np.mean((d - g) ** 2) + 0.7 * (1 - scipy.stats.pearsonr(d, g).statistic)
    assert_allclose(CorrelationLoss().of_distances(d, g), expected, rtol=1e-5)


def test_a_short_last_slice_counts_its_own_pairs():
    d, g = np.random.default_rng(0).random((2, 55), np.float32)
    r = CorrelationLoss(slice_size=20, aggregate=False).correlations(d, g)
    x, y = d[40:] - d.mean(), g[40:] - g.mean()
    assert_allclose(r[2], x @ y / np.linalg.norm(x) / np.linalg.norm(y), rtol=1e-4)


def test_means_and_earlier_slices_carry_no_gradient():
    d = np.random.default_rng(0).random(55, np.float32)
    slopes = jax.jacobian(CorrelationLoss(slice_size=11).correlations)(d, GAPS)
    np.testing.assert_array_equal(slopes != 0, np.kron(np.eye(5), np.ones(11)))


def test_equal_distances_have_a_finite_gradient():
    assert np.isfinite(jax.grad(CorrelationLoss().of_distances)(np.zeros(55, np.float32), GAPS)).all()


def test_low_memory_changes_neither_loss_nor_gradient(weights):
    """One path has its own rule for the slope, and the other is differentiated by JAX."""
    losses = [CorrelationLoss(slice_size=2, low_memory=low) for low in (False, True)]
    results = [jax.jit(jax.value_and_grad(loss, (1, 2)))(KEY, weights, drifting(4)) for loss in losses]
    for fast, frugal in zip(*map(jax.tree.leaves, results), strict=True):
        assert_allclose(fast, frugal, atol=1e-3 * np.abs(frugal).max())


def test_slices_bound_memory(weights):
    def memory(frames, size):
        step = jax.jit(jax.grad(CorrelationLoss(slice_size=size), 1))
        shape = jax.ShapeDtypeStruct((frames, 12, 96, 96, 1), np.float32)
        return step.lower(KEY, weights, shape).compile().memory_analysis().temp_size_in_bytes

    assert memory(21, 5) < 0.4 * memory(21, None)


def test_dropout_keeps_the_mean(weights):
    dropped = jax.jit(lambda key: pairs.all_at_once(weights, drifting(3), dropout=key))
    draws = np.array([dropped(key) for key in jax.random.split(KEY, 100)])
    assert np.all(draws.std(axis=0) > 0)
    assert_allclose(draws.mean(axis=0), pairs.all_at_once(weights, drifting(3)), rtol=0.02)


def test_sigma_is_the_features_spread(weights):
    frames = drifting(3)
    layer = np.stack([weights.features(frame)[1] for frame in frames])
    assert_allclose(weights.measured(frames).variances[1], layer.var(axis=(0, 1, 2, 3)).mean(), rtol=1e-4)


def test_rank_correlation_scales_each_sequence():
    gaps = np.abs(np.subtract.outer(np.arange(11), np.arange(11)))
    assert_allclose(scoring.rank_correlation([gaps, 5 + 128 * gaps]), 1)
    assert_allclose(scoring.rank_correlation([-gaps]), -1)
    assert scoring.rank_correlation([0 * gaps]) == 0


def test_mse_correlation_is_1_for_a_steady_rise():
    assert_allclose(scoring.mse_correlation(np.sqrt(np.arange(11))[:, None] * np.ones(7)), 1)


def test_the_detail_penalty_is_0_inside_its_band_alone():
    frames = np.stack([smooth(0), smooth(1), noisy(smooth(0))])[..., None]
    plain = np.array([np.mean((frame - frames[0]) ** 2) for frame in frames[1:]])
    penalties = [
        CorrelationLoss(detail=2)._detail_penalty(plain * [1, times**2], frames) for times in (1, 2.1, 3.1, 6.4)
    ]
    assert_allclose(penalties, 0.1 * np.log(2) ** 2 * np.array([1, 0, 0, 1]), atol=1e-6)


def test_bootstrap_spread_is_that_of_fresh_sets():
    rng = np.random.default_rng(0)
    gaps = np.abs(np.subtract.outer(np.arange(11), np.arange(11)))

    def fresh():
        return [gaps + rng.exponential(4) * rng.standard_normal(gaps.shape) for _ in range(40)]

    expected = np.std([scoring.rank_correlation(fresh()) for _ in range(200)])
    assert_allclose(scoring.bootstrap(fresh(), range(40)).std(), expected, rtol=0.3)
    # Copies from one simulation add no certainty.
    assert_allclose(scoring.bootstrap(fresh() * 4, [*range(40)] * 4).std(), expected, rtol=0.3)
