"""Training, scoring and rolling out, as users do it. The network is tiny and the same throughout, to compile once."""

import dataclasses
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import optax
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from samples import GRID, drifting

import jvolsim
from jvolsim import cli
from jvolsim.metric import Architecture
from jvolsim.metric.scattering_start import scattering_start
from jvolsim.metric.storage import serialise
from jvolsim.surrogate import scaled_l2, storage
from jvolsim.training import soap
from jvolsim.training.run import Run
from jvolsim.training.surrogate_losses import losses
from jvolsim.training.surrogate_settings import Settings, paper_schedule

UNITS = np.array([1e-3, 40], np.float32)
DATA = drifting(20, 8) * UNITS + np.array([0, 300], np.float32)
TINY = [
    "--model",
    "unet_base",
    "--width",
    "4",
    "--levels",
    "2",
    "--history",
    "2",
    "--periodic",
    "--steps",
    "300",
    "--validate-every",
    "100",
]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surrogate")
    np.save(folder / "data", DATA)
    assert cli.main(["train", "surrogate", str(folder / "data.npy"), "--out", str(folder / "run"), *TINY]) == 0
    return folder / "run", folder / "data.npy"


@pytest.fixture(scope="module")
def surrogate(trained):
    return jvolsim.load_surrogate(trained[0])


def test_it_learns_to_move_a_field_and_answers_in_physical_units(surrogate):
    predicted = surrogate.rollout(DATA[-1, :2], 6)
    assert predicted.shape == (6, 8, 8, 2)
    assert np.std((predicted - DATA[-1, 2:]) / UNITS) < 0.5
    assert np.std((DATA[-1, 1] - DATA[-1, 2:]) / UNITS) > 1


def test_statistics_are_of_the_training_trajectories_alone(surrogate):
    assert_allclose(surrogate.scales.mean, DATA[:16].mean((0, 1, 2, 3), float), rtol=1e-6)
    assert_allclose(surrogate.scales.spread, DATA[:16].std((0, 1, 2, 3), float), rtol=1e-6)


def test_a_copy_of_its_one_file_gives_the_recorded_score(trained, tmp_path):
    surrogate = jvolsim.load_surrogate(shutil.copy(trained[0] / "surrogate.npz", tmp_path / "moved.npz"))
    errors = [scaled_l2(surrogate.rollout(run[:2], 6), run[2:]) for run in DATA[16:18]]
    best = max(record["score"] for record in Run.open(trained[0]).records() if "score" in record)
    assert_allclose(np.mean(errors), -best, rtol=1e-4)


def test_it_is_a_pytree_that_transforms(surrogate, trained):
    starts = DATA[-2:, :2]
    expected = np.stack([surrogate.rollout(start, 6) for start in starts])
    mapped = jax.jit(jax.vmap(lambda model, start: model.rollout(start, 6), (None, 0)))(surrogate, starts)
    inside = jax.pmap(lambda start: jvolsim.load_surrogate(trained[0]).rollout(start, 6))(starts)
    assert_allclose(np.array([mapped, inside]) / UNITS, np.array([expected] * 2) / UNITS, atol=1e-4)

    change = drifting(1, 2, seed=1)[0] * UNITS
    weights = np.random.default_rng(0).standard_normal((6, 8, 8, 2)).astype(np.float32) / UNITS
    slope = np.vdot(jax.grad(lambda start: (surrogate.rollout(start, 6) * weights).sum())(starts[0]), change)
    ends = [np.asarray(surrogate.rollout(starts[0] + side * change, 6), float) for side in (0.01, -0.01)]
    assert_allclose(slope, np.vdot(ends[0] - ends[1], weights) / 0.02, rtol=0.01)


def test_missing_cells_stay_missing_and_do_not_spread(surrogate):
    start = np.ma.masked_array(DATA[-1, :2])
    start[:, 3, 4] = np.ma.masked
    assert_array_equal(np.isnan(surrogate.rollout(start, 6)), np.broadcast_to(start.mask[0], (6, 8, 8, 2)))


@pytest.mark.parametrize("start", [DATA[0, :1], DATA[0, 0], DATA[0, :2, ..., :1], DATA[:2, :2]])
def test_a_history_of_the_wrong_shape_is_refused(surrogate, start):
    with pytest.raises(ValueError, match=r"\(time ≥ 2, x, y, 2\)"):
        surrogate.rollout(start, 1)


def test_a_killed_run_that_is_moved_and_resumed_ends_with_the_same_weights(trained, run, tmp_path):
    words = [sys.executable, "-m", "jvolsim", "train", "surrogate", trained[1], "--out", "first", *TINY]
    with subprocess.Popen(words, env=os.environ | {"JAX_NUM_CPU_DEVICES": "2"}) as process:
        while not (tmp_path / "first/surrogate.npz").exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    shutil.move("first", "moved")
    outcome = run("train", "surrogate", trained[1], "--out", "moved", "--steps", 300, "--validate-every", 100)
    assert "Resuming from step 100" in outcome.err
    resumed, whole = (jvolsim.load_surrogate(path).params for path in ("moved", trained[0]))
    jax.tree.map(assert_array_equal, resumed, whole)


def test_other_settings_or_data_cannot_resume_it(trained, run):
    np.save("other", DATA[::-1])
    assert "width was 4, not 8" in run("train", "surrogate", trained[1], "--out", trained[0], "--width", 8).err
    assert "data was" in run("train", "surrogate", "other.npy", "--out", trained[0]).err
    assert "run of a surrogate" in run("train", "metric", "other.npy", "--out", trained[0]).err


def test_tuning_on_masked_data_with_unrolled_steps_counts_its_epochs(trained, run):
    masked = DATA[::-1].copy()
    masked[:, :, :2, :2] = np.nan
    np.save("masked", masked)
    flags = ["--recipe", "paper", "--unroll", "2", "--loss", "mse", "--epochs", "3", "--batch", "16", "--rate", "1e-4"]
    outcome = run("train", "surrogate", "masked.npy", "--out", "tuned", "--init", trained[0], *flags)
    assert "Training on 80 windows" in outcome.err
    assert "Trained for 15 steps. The surrogate in tuned is that of step 15" in outcome.out
    assert "history 2" in run("inspect", "tuned").out


def test_the_metric_as_a_loss_in_bfloat16_learns_too(trained, run, metric):
    flags = [*TINY, "--loss", "l2+volsim", "--bfloat16", "--volsim-weight", 2]
    assert run("train", "surrogate", trained[1], "--out", "mixed", *flags).status == 0
    surrogate = jvolsim.load_surrogate("mixed")
    assert surrogate.params["head"]["kernel"].dtype == np.float32
    predicted = surrogate.astype(jax.numpy.bfloat16).rollout(DATA[-1, :2], 6)
    assert np.std((predicted - DATA[-1, 2:]) / UNITS) < 0.5

    Path("other.npz").write_bytes(serialise(jax.tree.map(lambda leaf: 2 * leaf, metric.weights)))
    assert "weights was" in run("train", "surrogate", trained[1], "--out", "mixed", "--weights", "other.npz").err
    assert "no use for a metric" in run("train", "surrogate", trained[1], "--out", "a", "--weights", "other.npz").err


@pytest.mark.parametrize("grid", [(9, 8), GRID])
def test_the_volsim_loss_is_the_mean_distance_of_the_fields(grid):
    """Of a stepper that scales the last frame. The gradient is checked too, since fields go through it together."""
    frames, metric = drifting(3, 2, grid), jvolsim.Metric(scattering_start(Architecture(scales=1)).examined())
    frames[:, :, :2, :2] = np.nan
    stepper = SimpleNamespace(history=1, unroll=lambda gain, history, _: gain * np.nan_to_num(history))
    found = jax.jit(
        jax.value_and_grad(lambda gain: losses(Settings(loss="volsim"), stepper, metric, gain, frames).sum())
    )
    one = jax.jit(jax.value_and_grad(lambda gain, last, truth: metric(truth, gain * last, (-3, 3))))
    pairs = np.moveaxis(np.nan_to_num(frames), -1, 1).reshape(6, 2, *grid)
    expected = np.sum([one(np.float32(0.8), *pair) for pair in pairs], axis=0) / 2
    assert_allclose(found(np.float32(0.8)), expected, rtol=1e-3)


def test_a_released_run_opens_and_resumes(run, tmp_path):
    """The archive holds three tiny trajectories, and two steps of a tiny network, without the later settings."""
    shutil.unpack_archive(Path(__file__).parents[1] / "released/surrogate.tar.gz", tmp_path, filter="data")
    before = jvolsim.load_surrogate("run").params
    assert "Resuming from step 2" in run("train", "surrogate", "flow", "--out", "run", "--steps", 2).err
    jax.tree.map(assert_array_equal, jvolsim.load_surrogate("run").params, before)
    assert "Trained for 3 steps" in run("train", "surrogate", "flow", "--out", "run", "--steps", 3).out


def test_evaluate_scores_unseen_predicted_frames_beside_persistence(trained, surrogate, run):
    found = run("evaluate", *trained, "--json").json
    assert [rollout["start"].split()[1] for rollout in found["rollouts"]] == ["18", "19"]
    assert (found["steps"], found["diverged_at"]) == (6, None)
    truth, still = DATA[18:, 2:].astype(float), DATA[18:, 1:2]
    expected = np.mean(np.linalg.norm(truth - still, axis=(2, 3)) / np.linalg.norm(truth, axis=(2, 3)), axis=0)
    assert_allclose(np.transpose([*found["persistence"]["scaled_l2_by_field"].values()]), expected, rtol=1e-4)
    squares = [[jvolsim.distance(run[2, ..., i], run[1, ..., i]) ** 2 for i in range(2)] for run in DATA[18:]]
    assert_allclose(found["persistence"]["volsim"][0], np.sqrt(np.mean(squares, axis=1)).mean(), rtol=1e-3)
    for measure in ("scaled_l2", "volsim"):
        assert np.less(found["surrogate"][measure], found["persistence"][measure]).all()

    np.savez("seen", values=DATA[:5].astype(float))
    assert "on all of this data" in run("evaluate", trained[0], "seen.npz").err
    np.save("new", drifting(3, 8, seed=5))
    assert len(run("evaluate", trained[0], "new.npy", "--json", "--count", 2).json["rollouts"]) == 2


def unstable(run, path):
    """Multiplies the state by 3 at each step, so that it passes 20 spreads at the third."""
    surrogate, origin = storage.read(run)
    stepper = dataclasses.replace(surrogate.stepper, carry=(3.0, 3.0), change=(0.0, 0.0))
    scales = dataclasses.replace(surrogate.scales, fields=("<script>", "=1+1"))
    Path(path).write_bytes(storage.serialise(surrogate.replace(stepper=stepper, scales=scales), origin))
    return path


def test_a_rollout_that_blows_up_is_reported_with_its_step(trained, run, browse):
    file = unstable(trained[0], "unstable.npz")
    found = run("evaluate", file, trained[1], "--json").json
    assert found["diverged_at"] == 3
    assert [value is None for value in found["surrogate"]["scaled_l2"]] == [False] * 2 + [True] * 4
    table = run("evaluate", file, trained[1], "--report", "page.html").out
    assert "Diverged at step 3: trajectory 19" in table
    assert "nan" not in table
    outcome = run("rollout", file, trained[1], "--steps", 6, "--out", "out.npy")
    assert (outcome.status, len(np.load("out.npy"))) == (1, 2)
    page = browse("page.html")
    assert page["moved"] == [{"shown": [0] * 6, "label": "step 1"}, {"shown": [5] * 6, "label": "step 6"}]
    assert "<script>: prediction" in page["text"]


@pytest.mark.parametrize("out", ["out.npy", "out.nc", "out.zarr"])
def test_rollout_writes_in_pieces_what_one_scan_gives(trained, surrogate, run, monkeypatch, out):
    monkeypatch.setattr("jvolsim.cli.rollout._STEPS_AT_ONCE", 6)
    words = ["rollout", *trained, "--steps", 11, "--trajectory", -1, "--frame", 1, "--out", out]
    assert run(*words).status == 0
    written = jvolsim.read_field(out, "channel_0,channel_1")
    assert_allclose(written[:] / UNITS, surrogate.rollout(DATA[-1, :2], 11) / UNITS, atol=1e-3)
    assert "already exists" in run(*words).err


def test_rollout_takes_a_bare_history_and_refuses_one_too_short(trained, surrogate, run):
    np.save("start", DATA[0, :2]), np.save("state", DATA[0, 0])
    assert run("rollout", trained[0], "start.npy", "--steps", 6, "--out", "a.npy").status == 0
    assert_allclose(np.load("a.npy") / UNITS, surrogate.rollout(DATA[0, :2], 6) / UNITS, atol=1e-4)
    assert "needs 2 frames" in run("rollout", trained[0], "state.npy", "--steps", 6, "--out", "b.npy").err


def test_fields_are_matched_by_name(trained, run):
    surrogate, origin = storage.read(trained[0])
    named = surrogate.replace(scales=dataclasses.replace(surrogate.scales, fields=("u", "p")))
    Path("named.npz").write_bytes(storage.serialise(named, origin))
    fields = xarray.Dataset({name: (["time", "x", "y"], DATA[0, :2, ..., i]) for name, i in (("p", 1), ("u", 0))})
    fields.to_netcdf("swapped.nc"), fields.rename(u="w").to_netcdf("renamed.nc")
    assert "--field" in run("rollout", "named.npz", "renamed.nc", "--steps", 6, "--out", "a.npy").err
    for start in (["swapped.nc"], ["renamed.nc", "--field", "w,p"]):
        assert run("rollout", "named.npz", *start, "--steps", 6, "--out", "a.npy", "--overwrite").status == 0
        assert_allclose(np.load("a.npy") / UNITS, surrogate.rollout(DATA[0, :2], 6) / UNITS, atol=1e-4)


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        (None, (False, True)),
        ((), (True, True)),
        (("X",), (True, False)),
        (("0,1",), (True, True)),
        (("none",), (False,) * 2),
    ],
)
def test_periodic_axes_as_typed(typed, expected):
    assert Settings(periodic=typed).wrapped_axes(2, (False, True)) == expected


def test_the_papers_schedule():
    rates = [0.01 * paper_schedule((epoch + 0.5) / 80, 80) for epoch in (0, 10, 20, 40, 50, 60, 79)]
    assert_allclose(rates, [0.003, 0.008, 0.013, 0.003, 0.00428209, 0.00372456, 0.000267516], rtol=1e-5)


def test_soap_whitens_gradients_along_each_axis_where_adam_cannot():
    rng = np.random.default_rng(0)
    mixes = [np.linalg.qr(rng.standard_normal((n, n)))[0] * np.geomspace(1, 0.1, n) for n in (9, 6, 5)]
    gradients = np.einsum("sabc,ta,ib,oc->stio", rng.standard_normal((900, 9, 6, 5)), *mixes, optimize=True).astype("f")

    def conditions(optimizer):
        start = optimizer.init(gradients[0])
        _, steps = jax.lax.scan(lambda state, gradient: optimizer.update(gradient, state)[::-1], start, gradients)
        return np.array(
            [np.linalg.cond(np.cov(np.moveaxis(steps[300:], i, 0).reshape(steps.shape[i], -1))) for i in (1, 2, 3)]
        )

    assert (conditions(soap.scale_by_soap()) < 2.5).all()
    assert (conditions(optax.scale_by_adam(0.95, 0.99)) > 20).all()
