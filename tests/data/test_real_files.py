"""Public files as their authors saved them, against the tables in their README."""

import ast
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import jvolsim

RAW = {"sperr/vorticity.128_128_41": (41, 128, 128)}
ZFP = [f"ldcpy/zfp{tolerance}.TS.10days.nc" for tolerance in ("1e-5", "1e-3", "1e-1", "1.0")]


@pytest.fixture(scope="module")
def table(real_files):
    section = (real_files / "README.md").read_text().split("## Expected values")[1].split("## ")[0]
    rows = [
        [cell.strip(" `") for cell in line.split("|")[1:-1]] for line in re.findall(r"^\| `.*", section, re.MULTILINE)
    ]
    assert len(rows) == 20
    return [
        (file, None if field == "(raw)" else field, *map(ast.literal_eval, figures)) for file, field, *figures in rows
    ]


@pytest.mark.parametrize("row", range(20))
def test_gives_its_values_and_equals_itself(real_files, table, row):
    file, name, shape, low, high, mean, missing, index, value = table[row]
    field = jvolsim.read_field(real_files / file, name, shape=RAW.get(file))
    values = np.asarray(field).astype(float)
    assert field.shape == values.shape == shape
    assert np.isnan(values).sum() == missing
    assert_allclose(
        [np.nanmin(values), np.nanmax(values), values[*index], field[*index]], [low, high, value, value], rtol=1e-12
    )
    assert_allclose(np.nanmean(values), mean, rtol=1e-10, atol=1e-15)
    ranking = jvolsim.compare(field, [field])
    assert ranking.results[0].figures == {"volsim": 0, "relative": 0, "mse": 0}
    assert ranking.missing.sum() == missing


def test_zfp_files_rank_by_their_tolerance(run, real_files):
    outcome = run("compare", real_files / "ldcpy/orig.TS.10days.nc", *(real_files / name for name in ZFP), "--json")
    distances = [result["volsim"] for result in outcome.json["results"]]
    assert distances[0] == 0
    assert np.all(np.diff(distances) > 0)
    errors = np.sqrt([result["mse"] for result in outcome.json["results"]])
    assert_allclose(errors, [0, 8.43984708e-05, 0.00532810827, 0.0745285312], rtol=1e-7)
    assert len(outcome.json["results"][1]["steps"]["volsim"]) == 10


def test_pairs_that_hold_the_same_values(run, real_files):
    outcome = run(
        "compare", real_files / "earthkit/test4.nc", real_files / "earthkit/test_zarr", "--field", "t", "--json"
    )
    assert outcome.json["results"][0]["volsim"] == 0
    whole, holed = (real_files / f"weather-tools/test_data_{name}.nc" for name in ("20180101", "has_nan"))
    outcome = run("compare", holed, whole, "--field", "u10,v10", "--json")
    assert (outcome.status, outcome.json["results"][0]["volsim"]) == (0, 0)
    assert run("compare", whole, holed, "--field", "u10").status == 1


def test_names_with_commas_and_groups(real_files):
    impact = jvolsim.read_field(real_files / "vtk-data/cth.vtr", "Mass for Body, Nose")
    assert (impact.shape, impact.stretched) == ((64, 64, 128), ["z", "x"])
    assert jvolsim.read_field(real_files / "foresight/z255_32.h5", "velocity_x, velocity_y, velocity_z").shape == (
        32,
        32,
        32,
        3,
    )
    assert jvolsim.read_field(real_files / "mitgcm").shape == (2, 15, 64, 128)


def test_noisier_and_more_shifted_copies_are_further(real_files, metric):
    field = np.asarray(jvolsim.read_field(real_files / "sperr/vorticity.128_128_41", shape=(41, 128, 128)))
    distance, noise = metric.against(field), np.random.default_rng(0).normal(0, field.std(), field.shape)
    assert np.all(np.diff([distance(field + amount * noise) for amount in (0, 0.01, 0.1, 0.3, 1)]) > 0)

    for axis, shifts in enumerate([(0, 1, 2, 4, 8), (0, 1, 2, 4, 8, 16), (0, 1, 2, 4, 8, 16)]):
        assert np.all(np.diff([distance(np.roll(field, cells, axis)) for cells in shifts]) > 0)


@pytest.mark.parametrize("corner", [(20, 90, 30), (2, 5, 120)])
def test_the_map_peaks_at_a_planted_defect(real_files, metric, corner):
    field = np.asarray(jvolsim.read_field(real_files / "sperr/vorticity.128_128_41", shape=(41, 128, 128)))
    broken = field + np.random.default_rng(0).normal(0, 0.02 * field.std(), field.shape).astype(np.float32)
    broken[*(slice(first, first + 4) for first in corner)] += 2 * field.std()
    peak = np.unravel_index(np.argmax(metric.explain(field, broken).map), field.shape)
    assert np.all(np.abs(np.subtract(peak, corner) - 1.5) <= 2.5)


def test_a_shape_in_the_wrong_order_is_pointed_out(run, real_files):
    path = real_files / "sperr/vorticity.128_128_41"
    assert "--shape 41,128,128" in run("inspect", path, "--shape", "128,128,41").err
    assert "--dtype '<f4'" in run("inspect", path, "--shape", "41,128,128", "--dtype", ">f4").err
    assert not run("inspect", path, "--shape", "41x128x128").err
