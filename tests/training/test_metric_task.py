import shutil
from pathlib import Path

import jax
import numpy as np
import pytest

import jvolsim
from jvolsim.data.generation import generate
from jvolsim.data.recipe import Recipe
from jvolsim.metric import Architecture
from jvolsim.training.evaluation import evaluate
from jvolsim.training.loop import Budget
from jvolsim.training.metric_task import Settings, train_metric
from jvolsim.training.run import Run


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return [generate(Recipe(system=name, count=6, size=8), tmp_path_factory.mktemp(name)) for name in ("adv", "bur")]


def test_train_resume_inspect_evaluate_and_tune(data, run):
    words = [
        "train",
        "metric",
        data[1].path,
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
    assert "Resuming from step 20" in run(*words, "--out", shutil.move("parts", "moved"), "--steps", 60).err
    whole, resumed = jvolsim.load_metric("whole"), jvolsim.load_metric("moved")
    jax.tree.map(np.testing.assert_array_equal, whole, resumed)
    losses = [record["loss"] for record in Run.open(Path("whole")).records() if "loss" in record]
    assert losses == [record["loss"] for record in Run.open(Path("moved")).records() if "loss" in record]
    assert losses[-1] < losses[0]
    assert all(np.all(channels >= 0) for channels in whole.weights.channels)

    assert "rate was 0.003, not 0.1" in run(*words[:-1], 0.1, "--out", "whole").err
    assert "another --seed" in run(*words, "--out", "leaky", "--validation", data[1].path).err
    assert "Run at step 60" in run("inspect", "whole").out
    (scores,) = run("evaluate", "whole", data[1].path, "--json", "--report", "scores.html").json["results"]
    assert f"{scores['mse']:.3f}" in Path("scores.html").read_text()

    frozen = ["--rate", 0, "--channel-rate", 0]
    assert run("train", "metric", data[1].path, "--init", "whole", "--out", "tuned", "--steps", 1, *frozen).status == 0
    jax.tree.map(np.testing.assert_array_equal, jvolsim.load_metric("tuned"), whole)


def test_two_devices_take_the_same_step_as_one(data, tmp_path):
    settings = Settings(network=Architecture(scales=1), batch=2, seed=1)
    for count in (1, 2):
        train_metric(data[1:], tmp_path / str(count), settings, Budget(steps=3), devices=jax.devices()[:count])
    one, two = (Run.open(tmp_path / name).records()[0]["loss"] for name in "12")
    np.testing.assert_allclose(one, two, rtol=1e-4)


def test_shipped_weights_beat_the_baselines_on_new_seeds(metric, tmp_path):
    sets = [generate(Recipe(system=name, count=20, size=16, seed=77), tmp_path / name) for name in ("adv", "bur")]
    for scores in evaluate(metric, sets):
        assert scores["volsim"] > max(scores["mse"], scores["untrained"])
