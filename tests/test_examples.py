"""Runs the scripts in examples/. The one for Slurm is run beside the other tests of several hosts."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from samples import drifting, smooth

import jvolsim


@pytest.fixture
def example(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)

    def example(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        return runpy.run_path(str(Path(__file__).parents[1] / f"examples/{name}.py"), run_name="__main__")

    return example


def test_the_metric_recovers_a_velocity_where_mse_stalls(example):
    misses = example("recover_parameters")["misses"]
    assert misses["VolSiM"].max() < 0.05
    assert misses["MSE"].min() > 8


def test_the_metric_fits_the_constants_of_exponax(example):
    found = example("inside_exponax")
    assert_allclose(found["fitted"], found["TRUTH"], rtol=0.02)


def test_a_compression_level_for_a_climate_model(example, real_files):
    found = example("choose_compression", real_files / "ldcpy/orig.TS.10days.nc", "--field", "TS")
    worst, chosen = found["worst"], found["chosen"]
    assert (np.diff([*worst.values()]) < 0).all()
    assert worst[chosen] <= 0.05 < worst[chosen - 2]


def test_an_offset_needs_more_bits(example):
    np.save("plain", smooth(0)), np.save("offset", smooth(0) + 300)
    assert (
        example("choose_compression", "offset.npy")["chosen"]
        >= example("choose_compression", "plain.npy")["chosen"] + 6
    )


def test_tuning_on_own_fields(example, capsys, metric):
    for seed, name in enumerate(("first.nc", "second.nc")):
        xarray.Dataset({"u": (["time", "y", "x"], drifting(1, 24, (16, 16), 1, seed)[0, ..., 0])}).to_netcdf(name)
    example("tune_on_own_fields", "first.nc", "second.nc", "--field", "u", "--count", 4, "--size", 8, "--steps", 2)
    assert capsys.readouterr().out.count("tuned/test  ") == 2
    assert not np.array_equal(jvolsim.load_metric("tuned/run").weights.channels[0], metric.weights.channels[0])
