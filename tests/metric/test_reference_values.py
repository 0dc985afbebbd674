"""Against the VolSiM authors' code, within the tolerances that come with its values."""

import jax
import numpy as np
import pytest

from jvolsim.metric import VARIANTS, CorrelationLoss, Weights, similarity


@pytest.mark.parametrize("index", range(5))
def test_pair(authors, cases, expected, index):
    case = expected["MS_3scales"]["pairs"][index]
    distance = authors(*cases.pair(tuple(case["shape"]), case["channels"]), value_range="joint")
    np.testing.assert_allclose(distance, case["distance"], rtol=1e-4)


def test_sequence(authors, cases, expected):
    case = expected["MS_3scales"]["sequence"]
    matrix = np.asarray(authors.pairwise(cases.sequence(tuple(case["shape"]), case["channels"])))
    np.testing.assert_allclose(matrix[np.triu_indices(11, 1)], case["upper_triangle"], rtol=1e-4)


def test_gradient(authors, cases, expected):
    case = expected["MS_3scales"]["gradient"]
    a, b = cases.pair(tuple(case["shape"]), case["channels"])
    distance, gradient = jax.value_and_grad(lambda b: authors(a, b, value_range=case["value_range"]))(b)
    np.testing.assert_allclose(distance, case["distance"], rtol=1e-4)
    np.testing.assert_allclose(np.linalg.norm(gradient), case["norm_wrt_candidate"], rtol=1e-3)
    np.testing.assert_allclose(np.vdot(gradient, b - a), case["dot_with_candidate_minus_reference"], rtol=1e-3)


def test_similarity_exponent(cases, expected):
    case = expected["similarity_exponent"]
    frames = np.stack([cases.field(tuple(case["shape"]), case["channels"], case["phase_step"] * i) for i in range(11)])
    np.testing.assert_allclose(similarity.fit_exponent(frames), case["c"], rtol=1e-3)


@pytest.mark.parametrize("index", range(5))
def test_slice_correlations(expected, index):
    case, gaps = expected["loss"]["slice_correlations"][index], similarity.pair_gaps(11)
    loss = CorrelationLoss(slice_size=case["v"], running_mean=case["running_mean"], aggregate=case["aggregate"])
    r = loss.correlations(gaps + 0.2 + 0.2 * np.sin(1.7 * np.arange(55)), np.log(10 * gaps + 1) / np.log(11))
    np.testing.assert_allclose(r, case["r"], rtol=1e-5)


def test_parameter_counts(expected):
    shapes = {
        name: jax.eval_shape(lambda key, v=v: Weights.initial(key, v), jax.random.key(0))
        for name, v in VARIANTS.items()
    }
    assert {name: shapes[name].parameter_count for name in expected["parameter_counts"]} == expected["parameter_counts"]
    assert 350_000 < shapes["1 scale"].parameter_count < 370_000  # "around 360k", App. F
    assert shapes["no pool"].parameter_count == shapes["with pool"].parameter_count
