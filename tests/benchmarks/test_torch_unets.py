"""With the same weights, our U-Nets must be PyTorch's."""

import jax
import numpy as np
import pytest
from flax.traverse_util import flatten_dict
from samples import random_parameters

from jvolsim.surrogate import build_model

torch = pytest.importorskip("torch", reason="needs the bench extra")
torch_unets = pytest.importorskip("benchmarks.torch_unets")


@pytest.mark.parametrize(
    ("name", "grid", "periodic"),
    [
        ("unet_base", (32, 48), False),
        ("mwnet", (64, 64), True),
        ("unet_base", (16, 16, 32), True),
        ("mwnet", (16,) * 3, False),
    ],
)
def test_outputs_are_equal(name, grid, periodic):
    x = np.random.default_rng(0).standard_normal((2, *grid, 5), np.float32)
    model = build_model(name, width=8, out_channels=3, periodic=periodic)
    params = random_parameters(model, x)
    twin = torch_unets.Twin(name, 8, 5, 3, rank=len(grid), periodic=periodic).requires_grad_(False)
    twin.load_flax(flatten_dict(params["params"], sep="/"))
    expected = twin(torch.from_numpy(x).movedim(-1, 1)).movedim(1, -1).numpy()
    np.testing.assert_allclose(jax.jit(model.apply)(params, x), expected, atol=2e-5 * np.abs(expected).max())
