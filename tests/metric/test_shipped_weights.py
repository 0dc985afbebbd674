"""What the model card promises, on fields that the weights were not trained on."""

import itertools

import numpy as np
import pytest
import scipy.ndimage
from samples import noisy

from jvolsim.metric import scoring

GRID = (32, 32, 32)


def kolmogorov(seed):
    """A Gaussian field of unit spread whose energy falls as k^(-5/3)."""
    k = np.linalg.norm(np.meshgrid(*(np.fft.fftfreq(size, 1 / size) for size in GRID), indexing="ij"), axis=0)
    white = np.fft.fftn(np.random.default_rng(seed).standard_normal(GRID))
    field = np.fft.ifftn(white * (2 + k**2) ** (-11 / 12) * (k > 0)).real
    return (field / field.std()).astype(np.float32)


FIELD, OTHER = kolmogorov(0), kolmogorov(1)


def blurred(cells):
    return scipy.ndimage.gaussian_filter(FIELD, cells, mode="wrap")


def test_turns_and_mirrorings_change_nothing(metric):
    orders, flips = itertools.permutations(range(3)), [(), (0,), (1,), (2,), (0, 1), (0, 1, 2)]
    turned = (
        [np.flip(f.transpose(order), axes) for f in (FIELD, OTHER)] for order, axes in zip(orders, flips, strict=True)
    )
    np.testing.assert_allclose([metric(*pair) for pair in turned], metric(FIELD, OTHER), rtol=1e-4)


@pytest.mark.parametrize(
    "copies",
    [
        [blurred(cells) for cells in (0.5, 1, 1.5, 3, 6)],
        [noisy(FIELD, amount) for amount in (0.001, 0.01, 0.1, 0.3, 1)],
        [step * np.round(FIELD / step) for step in (0.01, 0.1, 0.3, 1, 2)],
        [np.roll(FIELD, cells, 0) for cells in (1, 2, 4, 8)],
    ],
    ids=["blur", "noise", "quantisation", "shift"],
)
def test_the_distance_grows_with_the_damage(metric, copies):
    assert np.all(np.diff([0, *(metric(FIELD, copy) for copy in copies)]) > 0)


def test_lost_detail_counts_as_it_does_for_the_authors(metric, authors):
    ours, theirs = (one(FIELD, blurred(1.5)) / one(FIELD, np.roll(FIELD, 16, (0, 1, 2))) for one in (metric, authors))
    assert 0.7 * theirs < ours < 1.2


def test_a_moving_ball_is_ordered_where_mse_levels_off(metric):
    x, y, z = np.indices(GRID)
    frames = np.stack([(x - 6 - 2 * i) ** 2 + (y - 11 - i) ** 2 + (z - 16) ** 2 < 10 for i in range(11)]).astype("f4")
    matrix = [[metric(first, second, (0, 1)) for second in frames] for first in frames]
    assert scoring.rank_correlation([scoring.pairwise_mse(frames)]) < 0.85 < scoring.rank_correlation([matrix])
