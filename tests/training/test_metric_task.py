import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jvolsim
from jvolsim.data.generation import generate
from jvolsim.data.recipe import Recipe
from jvolsim.data.store import Dataset
from jvolsim.metric import VARIANTS, Architecture, Weights
from jvolsim.metric.scattering_start import scattering_start
from jvolsim.training.run import Run


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return generate(Recipe(system="bur", count=6, size=8), tmp_path_factory.mktemp("bur"))


def test_train_resume_inspect_evaluate_and_tune(data, run):
    words = [
        "train",
        "metric",
        data.path,
        "--scales",
        1,
        "--schedule",
        "constant",
        "--validate-every",
        20,
        "--rate",
        3e-3,
    ]
    assert run(*words, "--out", "whole", "--steps", 60).status == 0
    assert run(*words, "--out", "parts", "--steps", 20).status == 0
    assert (
        "Resuming from step 20"
        in run(*words[:3], *words[7:9], "--out", shutil.move("parts", "moved"), "--steps", 60).err
    )
    whole, resumed = jvolsim.load_metric("whole"), jvolsim.load_metric("moved")
    jax.tree.map(np.testing.assert_array_equal, whole, resumed)
    losses = [record["loss"] for record in Run.open(Path("whole")).records() if "loss" in record]
    assert losses == [record["loss"] for record in Run.open(Path("moved")).records() if "loss" in record]
    assert losses[-1] < losses[0]
    assert all(np.all(channels >= 0) for channels in whole.weights.channels)

    assert "rate was 0.003, not 0.1" in run(*words[:-1], 0.1, "--out", "whole").err
    assert "start was scattering, not pytorch" in run(*words, "--out", "whole", "--recipe", "paper").err
    assert "another --seed" in run(*words, "--out", "leaky", "--validation", data.path).err
    assert "Run at step 60" in run("inspect", "whole").out
    (scores,) = run("evaluate", "whole", data.path, "--json", "--report", "scores.html", "--metrics", "all").json[
        "results"
    ]
    assert list(scores) == ["data", "volsim", "untrained", "mse", "psnr", "ssim", "vi", "pyramid"]
    assert f"{scores['mse']:.3f}" in Path("scores.html").read_text()

    frozen = ["--rate", 0, "--channel-rate", 0]
    assert run("train", "metric", data.path, "--init", "whole", "--out", "tuned", "--steps", 1, *frozen).status == 0
    jax.tree.map(np.testing.assert_array_equal, jvolsim.load_metric("tuned"), whole)


def test_what_version_1_stored_opens_and_resumes(run, tmp_path):
    """The archive holds `generate adv --count 2 --size 8` and two steps of `train metric --scales 1` on it."""
    shutil.unpack_archive(Path(__file__).parents[1] / "released/version-1.tar.gz", tmp_path, filter="data")
    before = Dataset.open(tmp_path / "adv").read(1)
    (tmp_path / "adv/density/c/1/0/0/0/0/0").unlink()
    assert run("generate", "adv", "--out", "adv", "--count", 2, "--size", 8).status == 0
    np.testing.assert_allclose(Dataset.open(tmp_path / "adv").read(1), before, atol=1e-3 * before.std())
    assert "format version 1" in run("inspect", "adv").out
    assert "Resuming from step 2" in run("train", "metric", "adv", "--out", "run", "--scales", 1, "--steps", 3).err
    assert "Run at step 3" in run("inspect", "run").out


@pytest.mark.parametrize(
    "network",
    [
        *(one for one in VARIANTS.values() if one.kind != "plain"),
        Architecture(width=3),
        Architecture(scales=2, width=12),
    ],
)
def test_the_scattering_start_fits_any_network_and_is_isotropic(network):
    like = jax.eval_shape(lambda: Weights.initial(jax.random.key(0), network))
    start = scattering_start(network)
    assert jax.tree.map(np.shape, start) == jax.tree.map(lambda leaf: leaf.shape, like)
    for block, name in network.layers:
        first = int(network.halves(name))
        kernel = start.network[block][name]["kernel"][first:, first:, first:]
        assert np.abs(kernel).sum(axis=(0, 1, 2, 3)).all()
        np.testing.assert_allclose(kernel, kernel[::-1].transpose(1, 2, 0, 3, 4), atol=1e-6)
