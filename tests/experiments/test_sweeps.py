"""Runs the surrogates' experiments on toy data, with one tiny network standing in for all."""

import importlib
from dataclasses import replace

import numpy as np
import pytest

from experiments import climate, default_model, metric_loss, pareto, solver_checks, sweep, waves, workplace
from jvolsim.surrogate import Architecture
from jvolsim.training import surrogate_settings
from jvolsim.training.surrogate_task import train_surrogate

SYSTEMS = ("smoke2d", "kolmogorov", sweep.PLASMA)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "small").mkdir()
    with pytest.MonkeyPatch.context() as patch:
        for name in SYSTEMS:
            recipe = f'system = "{sweep.PLASMA}"\nsize = 12\nframes = 40\n[constants]\nspin_up = 200'
            (folder / f"small/{name}.toml").write_text(recipe)
            patch.setitem(sweep.SYSTEMS, name, sweep.System(1, 3, 2, 1, 1, 1, {"unet_base": 1, "mwnet": 1}))
            patch.setitem(sweep.SMALL, name, (2, 1))
        patch.setattr(workplace, "RECIPES", folder)
        tiny = Architecture(model="unet_base", width=1, levels=2)
        patch.setattr(
            sweep,
            "train_surrogate",
            lambda d, o, s, b, **_: train_surrogate(d, o, replace(s, network=tiny, loss="l2"), b),
        )
        patch.setitem(surrogate_settings.RECIPES, "default", replace(surrogate_settings.PAPER, batch=1))
        patch.setitem(default_model.MINUTES, "small", 1e-3)
        patch.setattr(default_model, "NETWORKS", {"mwnet": {"model": "mwnet"}})
        patch.setattr(sweep, "HEADLINE_SEEDS", (2,))
        patch.setattr(pareto, "HEADLINE_SEEDS", (2,))
        patch.setitem(sweep.LOSS_STEPS, "small", {2: 2}), patch.setattr(metric_loss, "LOSSES", ("l2+volsim",) * 2)
        patch.setitem(sweep.WIDTHS, "small", (1,))
        patch.setattr(climate, "STEPS", 20), patch.setattr(climate, "LAGS", 5)
        patch.setattr(waves, "STACKED", ("mwnet",)), patch.setitem(waves.WAVES, "small", (3,))
        yield sweep.Sweep(data=folder / "data", out=folder / "results", systems=(sweep.PLASMA,))


def test_shards_share_the_trials_and_none_is_trained_twice(toy, capsys):
    with pytest.raises(sweep.ShardFinished):
        replace(toy, shard="1/2").fronts([sweep.PLASMA])
    assert len(replace(toy, shard="0/2").fronts([sweep.PLASMA])) == 2
    toy.fronts([sweep.PLASMA])
    trained = [line.split("/")[1] for line in capsys.readouterr().out.splitlines() if line.startswith("Training")]
    assert trained == ["mwnet-width1-seed2", "unet_base-width1-seed2"]


@pytest.mark.parametrize(
    ("name", "system", "row"),
    [
        ("pareto", sweep.PLASMA, "| unet_base, width 1 |"),
        ("plasma_statistics", sweep.PLASMA, "| noise floor |"),
        ("trajectories", sweep.PLASMA, f"| {sweep.PLASMA} | 3 |"),
        ("wirings", sweep.PLASMA, "seed 2 |"),
        ("default_model", sweep.PLASMA, "| mwnet | "),
        ("metric_loss", sweep.PLASMA, f"| {sweep.PLASMA}, l2+volsim | "),
        ("waves", "smoke2d", "| smoke2d, mwnet, width 1, seed 2 |"),
        ("rollout_error", "kolmogorov", "| step 1 | step 2 |"),
    ],
)
def test_it_writes_its_table_and_figure(toy, name, system, row):
    if system != sweep.PLASMA:  # The systems have the same data here, and so the same trials.
        toy.fronts([sweep.PLASMA])
        (toy.folder / "surrogates" / system).symlink_to(sweep.PLASMA)
    importlib.import_module(f"experiments.{name}").main(replace(toy, systems=(system,)))
    table = (toy.folder / f"{name}.md").read_text("utf-8")
    assert row in table
    assert "nan" not in table
    assert (toy.folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("error", "saved"), [(0.2, "4.0×"), (0.5, "8.0× or more"), (0.05, "not reached")])
def test_time_saved_is_read_off_the_front(error, saved):
    assert pareto.time_saved(np.array([10.0, 40]), np.array([0.4, 0.1]), (80, error)) == saved


def test_sharpness_and_spectral_error_have_closed_forms():
    truth = np.array([[4.0], [1], [0.25]])
    assert metric_loss.sharpness(truth * [[1], [0], [0]], truth) == pytest.approx((4 / (4 + 4 + 2.25)) ** 0.5)
    assert metric_loss.spectral_error(truth * [[10], [1], [0.01]], truth) == pytest.approx(1, rel=1e-4)


def test_solver_checks_write_their_table(toy, monkeypatch):
    for name, value in dict(
        PLASMA_SIZE={"small": 12}, PLASMA_TIMES=(1, 2), SMOKE_SIZE=32, SMOKE_RUNS=6, KOLMOGOROV_SIZE=48
    ).items():
        monkeypatch.setattr(solver_checks, name, value)
    solver_checks.main(toy)
    rows = dict(
        line.strip("| ").split(" | ")[:2]
        for line in (toy.folder / "solver_checks.md").read_text("utf-8").strip().splitlines()
    )
    assert float(rows["smoke2d: spread of vy"]) == pytest.approx(0.509, rel=0.25)
