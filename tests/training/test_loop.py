"""The loop, on a linear regression: it needs nothing of the metric."""

import dataclasses
import shutil

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jvolsim.training import loop
from jvolsim.training.run import Run

TRUTH = np.array([1.0, -2.0, 0.5], np.float32)


def regression(exported, **changes):
    def loss(keys, params, x):
        return (x @ params["w"] - x @ TRUTH - 0.01 * jax.vmap(jax.random.normal)(keys)) ** 2

    task = loop.Task(
        init=lambda: {"w": jnp.zeros(3)},
        batch=lambda step, places: np.random.default_rng(step).standard_normal((5, 3), np.float32)[places],
        batch_size=4,
        loss=loss,
        optimizer=optax.sgd(0.05, momentum=0.5),
        schedule=lambda spent: 1 - spent,
        validate=lambda params: {"score": -float(np.abs(params["w"] - TRUTH).sum())},
        export=lambda params: exported.append(np.array(params["w"])),
        seed=0,
    )
    return dataclasses.replace(task, **changes)


def train(path, budget, devices=1, **changes):
    exported = []
    standing = loop.train(regression(exported, **changes), budget, Run.begin(path, {}), devices=jax.devices()[:devices])
    return standing, exported[-1]


def without_times(path):
    return [{key: value for key, value in record.items() if key != "seconds"} for record in Run.open(path).records()]


@pytest.mark.parametrize("size", [4, 5])
def test_it_learns_alike_on_one_device_and_two(tmp_path, size):
    (_, one), (_, two) = (train(tmp_path / str(n), loop.Budget(steps=60), n, batch_size=size) for n in (1, 2))
    assert_allclose(one, TRUTH, atol=0.03)
    assert_allclose(one, two, rtol=1e-5)


@pytest.mark.parametrize("devices", [1, 2])
def test_a_run_that_is_stopped_and_moved_ends_the_same(tmp_path, devices):
    budget = loop.Budget(steps=50, validate_every=20)
    _, expected = train(tmp_path / "whole", budget)

    def failing(step, places):
        if step == 33:
            raise KeyboardInterrupt
        return regression([]).batch(step, places)

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "stopped", budget, batch=failing)
    moved = shutil.move(tmp_path / "stopped", tmp_path / "moved")
    # What a kill during a save, and during a line of the log, leaves behind.
    (moved / "checkpoints/33.orbax-checkpoint-tmp").mkdir()
    with (moved / "log.jsonl").open("a") as log:
        log.write('{"step": 4')
    seen = []
    _, resumed = train(moved, budget, devices, batch=lambda *at: seen.append(at[0]) or regression([]).batch(*at))
    assert seen[0] == 20
    assert_allclose(resumed, expected, rtol=0 if devices == 1 else 1e-5)
    if devices == 1:
        assert without_times(moved) == without_times(tmp_path / "whole")


@pytest.mark.parametrize("devices", [1, 2])
def test_a_batch_taken_in_chunks_gives_the_same(tmp_path, devices):
    _, whole = train(tmp_path / "whole", loop.Budget(steps=5))
    assert_allclose(train(tmp_path / "chunks", loop.Budget(steps=5), devices, chunk=1)[1], whole, rtol=1e-5)


def test_early_stopping_keeps_the_best(tmp_path):
    scores, seen = iter([1, 3, 2, float("nan"), 9]), []

    def validate(params):
        seen.append(np.array(params["w"]))
        return {"score": float(next(scores))}

    budget = loop.Budget(steps=100, validate_every=2, patience=2)
    standing, exported = train(tmp_path, budget, validate=validate)
    assert (standing.step, standing.best_step, standing.best_score) == (8, 4, 3)
    assert_array_equal(exported, seen[1])
    assert train(tmp_path, budget, validate=validate)[0] == standing


def test_a_finished_run_can_be_given_more_steps(tmp_path):
    train(tmp_path, loop.Budget(steps=3))
    assert train(tmp_path, loop.Budget(steps=5))[0].step == 5


def test_minutes_end_a_run(tmp_path):
    standing, _ = train(tmp_path, loop.Budget(minutes=1e-9))
    assert standing.best_step == standing.step == 1


def test_a_loss_that_is_not_finite_stops_it(tmp_path):
    with pytest.raises(FloatingPointError, match="at step 1"):
        train(tmp_path, loop.Budget(steps=3), batch=lambda *_: np.full((4, 3), np.nan, np.float32))


def test_two_processes_cannot_share_a_run(tmp_path):
    Run.begin(tmp_path, {})
    with filelock.FileLock(tmp_path / ".lock"), pytest.raises(OSError, match="Another process"):
        train(tmp_path, loop.Budget(steps=3))
