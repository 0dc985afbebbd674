"""The peers must be the authors' metric, or beating them means nothing."""

import io

import numpy as np
import pytest

from jvolsim.metric import storage

torch = pytest.importorskip("torch", reason="needs the bench extra")
torch_peers = pytest.importorskip("benchmarks.torch_peers")


@pytest.fixture
def network(authors):
    return torch_peers.Network(np.load(io.BytesIO(storage.serialise(authors.weights)))).eval().requires_grad_(False)


@pytest.mark.parametrize("index", range(5))
def test_as_released_gives_the_authors_pairs(network, cases, expected, index):
    case = expected["MS_3scales"]["pairs"][index]
    fields = np.stack(cases.pair(tuple(case["shape"]), case["channels"]))
    pair = torch_peers.as_batch(fields, fields.min(), fields.max())
    np.testing.assert_allclose(torch_peers.all_pairs_as_released(network, pair), [case["distance"]], rtol=1e-4)


@pytest.mark.parametrize("together", [False, True])
def test_tuned_gives_the_authors_sequence(network, cases, expected, together):
    case = expected["MS_3scales"]["sequence"]
    frames = cases.sequence(tuple(case["shape"]), case["channels"])
    found = torch_peers.all_pairs_tuned(
        network, torch_peers.as_batch(frames, frames.min(), frames.max()), together=together
    )
    np.testing.assert_allclose(found, case["upper_triangle"], rtol=1e-4)
