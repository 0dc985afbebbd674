import dataclasses
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.ndimage
import xarray
from numpy.testing import assert_array_equal

from jvolsim.data import batching
from jvolsim.data.calibration import calibrate
from jvolsim.data.generation import generate
from jvolsim.data.recipe import NAMES, Recipe
from jvolsim.data.store import Dataset
from jvolsim.metric import scoring

RECIPE = Recipe(system="adv", count=12, size=8, seed=3)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return generate(RECIPE, tmp_path_factory.mktemp("adv"))


def contents(dataset):
    return np.stack([dataset.read(index) for index in range(len(dataset))])


def chunk(path, sequence):
    return path / f"density/c/{sequence}/0/0/0/0/0"


def test_xarray_opens_it_with_its_recipe(dataset):
    opened = xarray.open_zarr(dataset.path, consolidated=False)
    assert opened.density.dims == ("sequence", "frame", "x", "y", "z", "channel")
    assert_array_equal(opened.density, contents(dataset))
    assert opened.attrs["version"] == 2
    assert Recipe.from_dict(opened.attrs["recipe"]) == RECIPE


def test_a_killed_writer_is_completed_by_running_it_again(dataset, run, tmp_path):
    words = ["generate", "adv", "--out", "set", "--count", "12", "--size", "8", "--seed", "3"]
    with subprocess.Popen([sys.executable, "-m", "jvolsim", *words]) as writer:
        while not chunk(tmp_path / "set", 0).exists() and writer.poll() is None:
            time.sleep(0.002)
        writer.kill()
    assert "is missing" in run("inspect", "set").err
    assert run(*words).status == 0
    assert_array_equal(contents(Dataset.open(tmp_path / "set")), contents(dataset))
    assert "mean MSE correlation" in run("inspect", "set").out


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:-9] + bytes(9))])
def test_a_lost_chunk_is_an_error_until_it_is_made_again(dataset, tmp_path, damage):
    copy = shutil.copytree(dataset.path, tmp_path / "copy")
    damage(chunk(copy, 7))
    with pytest.raises(OSError, match="Sequence 7 of"):
        Dataset.open(copy).read(7)
    assert_array_equal(contents(generate(RECIPE, copy)), contents(dataset))


def test_a_sequence_of_zeros_is_data(tmp_path):
    zeros = Dataset.create(tmp_path, count=1, grid=(2, 4, 4, 4), channels={"f": 1})
    zeros.write(0, {"f": np.zeros((*zeros.grid, 1), np.float32)})
    assert not Dataset.open(tmp_path).complete().read(0).any()


def test_nothing_is_overwritten(dataset, tmp_path):
    with pytest.raises(ValueError, match="seed was 3, not 4"):
        generate(dataclasses.replace(RECIPE, seed=4), dataset.path)
    (tmp_path / "thesis.tex").touch()
    with pytest.raises(FileExistsError):
        generate(RECIPE, tmp_path)


def test_a_later_format_is_refused(dataset, tmp_path):
    group = json.loads((dataset.path / "zarr.json").read_text())
    group["attributes"]["version"] = 3
    (tmp_path / "zarr.json").write_text(json.dumps(group))
    with pytest.raises(ValueError, match="version 3"):
        Dataset.open(tmp_path)


def test_seeds_share_no_sequence(dataset, tmp_path):
    other = generate(dataclasses.replace(RECIPE, seed=4), tmp_path)
    assert len(np.unique(np.concatenate([contents(dataset), contents(other)])[:, 0, 0, 0, 0])) == 24


def test_calibration_rescues_a_step_that_drowns_in_noise(tmp_path):
    def correlation(name, probes):
        recipe = Recipe(system="bur", count=8, size=8, deltas={"f1": 5e-4}, probes=probes)
        return np.mean([scoring.mse_correlation(frames) for frames in contents(generate(recipe, tmp_path / name))])

    assert correlation("as given", 0) < 0.4
    assert correlation("calibrated", 6) > 0.55  # The band's edge, less the scatter of so few sequences.


@pytest.mark.parametrize("start", [0.02, 0.3, 1, 20])
def test_calibration_finds_the_band_from_either_side(start):
    def correlation(step):
        return 0.98 * np.exp(-(np.log(step) ** 2) / 4)

    step, reached = calibrate(correlation, start)
    assert 0.65 <= reached == correlation(step) <= 0.85


def test_calibration_keeps_the_start_if_nothing_helps():
    assert calibrate(lambda step: 0.99 - step / 1e4, 2) == (2, 0.9898)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('system = "smoke"', "Unknown system"),
        ("count = 3", "must name its system"),
        ('system = "adv"\ncont = 3', "no setting 'cont'"),
        ('system = "adv"\ncount = "3"', "whole number"),
        ('system = "adv"\nsize = 100000', "from 8 to 256"),
        ('system = "adv"\nnoise = ""', "noise must be"),
        ('system = "bur"\n[deltas]\nod = 1', "deltas must be"),
        ("system = adv", "line 1"),
        ('system = "adv"\njitter = 2', "adv has no use for jitter"),
        ('system = "cutouts"', "needs a source"),
        ('system = "iso"\nscales = [1, 2]\nscale_weights = [1]', "for each of the scales"),
        ('system = "iso"\noffset = 3', "a table such as"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        Recipe.from_toml(tmp_path / "recipe.toml")


def test_a_recipe_as_typed(tmp_path):
    (tmp_path / "recipe.toml").write_text('system = "Adv"\ncount = 12\nsize = 8\nseed = 3')
    assert Recipe.from_toml(tmp_path / "recipe.toml") == RECIPE
    (tmp_path / "recipe.toml").write_text('system = "adv"\ncount =\u00a012\n', "utf-8")
    with pytest.raises(ValueError, match=r"line 2.* in 'count =\\xa012'"):
        Recipe.from_toml(tmp_path / "recipe.toml")


def test_a_recipe_saved_on_windows(tmp_path):
    (tmp_path / "recipe.toml").write_bytes('system = "adv"\r\ncount = 12\r\nsize = 8\r\nseed = 3'.encode("utf-8-sig"))
    assert Recipe.from_toml(tmp_path / "recipe.toml") == RECIPE


@pytest.mark.parametrize("preset", ["small", "paper"])
def test_the_projects_recipes_cover_the_paper_and_keep_their_roles_apart(preset):
    folder = Path(__file__).parents[2] / "datasets"
    paths = [*(folder / preset).glob("*.toml"), *(folder / "weights").glob("*.toml")]
    recipes = [Recipe.from_toml(path, **{"source": "captures"} if path.stem == "sf" else {}) for path in paths]
    assert len({(recipe.system, recipe.seed) for recipe in recipes}) == len(recipes)
    assert {path.stem for path in (folder / preset).iterdir()} >= {*NAMES} - {"clouds", "winds", "cutouts"}


def test_the_fields_of_a_simulation_are_stored_and_held_out_together(tmp_path):
    smoke = generate(Recipe(system="smo", count=2, size=8), tmp_path)
    opened = xarray.open_zarr(tmp_path, consolidated=False)
    assert opened.velocity.dims[-1] == "component"
    training, validation = batching.hold_out([smoke], 0.1)
    assert [[index for _, index in items] for items in (training, validation)] == [[0, 1, 2], [3, 4, 5]]
    for index, name in enumerate(["density", "pressure", "velocity"], start=3):
        assert_array_equal(smoke.read(index), opened[name][1])
    assert opened.density.max() > 0.3
    (tmp_path / "pressure/c/1/0/0/0/0/0").unlink()
    assert smoke.missing() == [1]


def test_an_epoch_shows_each_sequence_once_on_one_range(dataset):
    batches = batching.Batches(items=batching.items_of([dataset]), size=3, seed=0)
    epochs = [np.concatenate([batches(step, range(3)) for step in steps]) for steps in (range(4), range(4, 8))]
    means = [epoch.mean(axis=(1, 2, 3, 4, 5)) for epoch in epochs]
    expected = sorted(scoring.normalise(frames).mean() for frames in contents(dataset))
    np.testing.assert_allclose(np.sort(means), [expected] * 2, atol=1e-5)
    assert not np.allclose(*means)
    np.testing.assert_allclose(
        [epochs[0].min(axis=(1, 2, 3, 4, 5)), -epochs[0].max(axis=(1, 2, 3, 4, 5))], -1, atol=1e-5
    )


def test_drift_moves_all_frames_along_one_line():
    frames = np.zeros((11, 20, 20, 20, 1), np.float32)
    frames[:, 0, 0, 0] = 1
    moved = batching.drifting(np.random.default_rng(0), frames)
    places = np.array([np.unravel_index(np.argmax(frame), frame.shape)[:3] for frame in moved])
    travel = np.unwrap(places, period=20, axis=0)
    assert 3 <= np.abs(travel[-1]).max() <= 10
    np.testing.assert_allclose(travel, np.linspace(0, travel[-1], 11), atol=1)
    assert_array_equal(moved[-1], np.roll(moved[0], travel[-1], (0, 1, 2)))


def test_augmentation_reaches_every_symmetry_alike_for_all_frames():
    frames = np.arange(24).reshape(1, 2, 2, 2, 3) + np.array([0, 100]).reshape(2, 1, 1, 1, 1)
    rng = np.random.default_rng(0)
    results = [batching.augment(rng, frames) for _ in range(4000)]
    assert len({result.tobytes() for result in results}) == 48 * 6
    assert all(np.all(result[1] - result[0] == 100) for result in results)
    assert batching.augment(rng, np.zeros((2, 4, 5, 4, 1))).shape == (2, 4, 5, 4, 1)


def test_wandering_carries_whole_patches_at_a_steady_pace():
    frames = np.broadcast_to(np.arange(8, dtype=np.float32)[:, None, None, None] ** 2, (11, 8, 8, 8, 1))
    box = batching.wandering(np.random.default_rng(1), frames, (32, 32, 32))[..., 0]
    np.testing.assert_allclose(box.sum(axis=(1, 2, 3)), box[0].sum(), rtol=1e-4)
    centres = np.array([scipy.ndimage.center_of_mass(frame) for frame in box])
    np.testing.assert_allclose(centres, np.linspace(centres[0], centres[-1], 11), atol=1)
    assert np.linalg.norm(centres[-1] - centres[0]) > 2


def test_trajectories_name_their_axes_and_resume_to_the_same_values(run):
    words = [
        "generate",
        "shallow-water",
        "--out",
        "set",
        "--count",
        3,
        "--size",
        16,
        "--frames",
        2,
        "--constants",
        "interval",
        6,
    ]
    assert run(*words).status == 0
    before = xarray.open_zarr("set", consolidated=False).load()
    assert dict(before.u.sizes) == dict(trajectory=3, time=2, x=8, y=16, channel=1)
    assert len(np.unique(before.pres[:, 0, 0, 0])) == 3
    Path("set/v/c/1/1/0/0/0").unlink()
    assert "Sequence 1 of set is missing" in run("train", "surrogate", "set", "--out", "run").err
    assert run(*words).status == 0
    assert xarray.open_zarr("set", consolidated=False).equals(before)
    assert all(
        fact in run("inspect", "set").out for fact in ("time step: 6", "m/s", "periodic axes: y", "trajectory, time")
    )
    assert "trajectories for surrogates" in run("train", "metric", "set", "--out", "run").err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("kolmogorov --constants re 5", "no constant 're'. It has reynolds"),
        ("smoke2d --constants step 0", "step must be above 0"),
        ("shallow-water --size 30", "multiples of 4"),
        ("adv --frames 5", "no use for frames"),
    ],
)
def test_settings_that_a_system_cannot_use_are_refused(run, words, message):
    assert message in run("generate", *words.split(), "--out", "set").err
    assert not Path("set").exists()
