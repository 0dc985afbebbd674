import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from samples import GRID, noisy, smooth

import jvolsim
from jvolsim.comparison.unrelated import unrelated_copy
from jvolsim.data.field import Field
from jvolsim.metric import tiles
from jvolsim.testing import assert_similar

a = smooth(0)
b = noisy(a)
steps = np.stack([a, 3 * smooth(1), smooth(2)])


def save(**arrays):
    for name, values in arrays.items():
        np.save(name, values)
    return [f"{name}.npy" for name in arrays]


def labelled(values, **coords):
    dims = ["time", "z", "y", "x"][-values.ndim :]
    places = {dim: np.arange(size, dtype=float) for dim, size in zip(dims, values.shape, strict=True)}
    return xarray.DataArray(values, places | coords, dims, name="u")


def distance(outcome):
    assert outcome.status == 0, outcome.err
    return outcome.json["results"][0]["volsim"]


def test_json_keeps_the_order_given_and_the_table_ranks(run, metric):
    files = save(ref=a, far=smooth(1), near=b)
    outcome = run("compare", *files, "--json", "--metrics", "psnr,ssim")
    assert (outcome.status, outcome.json["reference"], outcome.json["weights"]) == (0, "ref.npy", "shipped")
    far, near = outcome.json["results"]
    assert list(near) == ["candidate", "volsim", "relative", "mse", "psnr", "ssim"]
    assert_allclose([near["volsim"], near["mse"]], [metric(a, b), np.mean((a - b) ** 2)], rtol=1e-4)
    assert near["relative"] < 0.2 < 0.6 < far["relative"] < 1.5
    table = run("compare", *files).out
    assert table.index("near.npy") < table.index("far.npy")


def test_a_candidate_that_is_not_finite_is_last_and_fails(run):
    files = save(ref=a, broken=np.where(a == a.max(), np.inf, a), far=smooth(1))
    outcome = run("compare", *files, "--json")
    assert outcome.status == 1
    assert outcome.json["results"][0] | {"reason": ""} == {
        "candidate": "broken.npy",
        "volsim": None,
        "relative": None,
        "mse": None,
        "reason": "",
    }
    table = run("compare", *files).out
    assert table.index("far.npy") < table.index("broken.npy") < table.index("1 missing or non-finite")


def test_figures_that_do_not_exist_are_null_with_a_reason(run):
    files = save(ref=np.full(GRID, 3.0), same=np.full(GRID, 3.0), other=b)
    outcome = run("compare", *files, "--json", "--metrics", "all")
    same, other = outcome.json["results"]
    assert (outcome.status, same["volsim"], same["psnr"], other["relative"]) == (0, 0, None, None)
    assert "infinite" in same["reason"]
    assert "constant" in other["reason"]
    assert_allclose(other["volsim"], jvolsim.distance(np.full(GRID, 3.0), b), rtol=1e-4)


def test_max_distance_sets_the_status(run):
    files = save(ref=a, near=b)
    found = distance(run("compare", *files, "--json"))
    assert [run("compare", *files, "--max-distance", factor * found).status for factor in (1.01, 0.99)] == [0, 1]


@pytest.mark.parametrize(
    ("reference", "candidate", "flags", "message"),
    [
        (a, a[1:], [], "(11, 14, 10), but the reference has (12, 14, 10)"),
        (np.zeros((3, 20, 20, 20)), None, [], "--channel-axis 0"),
        (np.zeros((20, 20, 3)), None, [], "--channel-axis -1"),
        (np.zeros((2, 5, 5, 5, 1)), None, [], "--time-axis"),
        (np.zeros(9), None, [], "two or three space axes"),
        (np.zeros((0, 5, 5)), None, [], "empty"),
        (a + 1j, None, [], "real numbers"),
        (a * np.nan, None, [], "no cell to compare"),
        (a, None, ["--time-axis", 5], "no axis 5"),
        (a, None, ["--metrics", "lpips"], "Unknown metric"),
        (a, None, ["--weights", "nowhere"], "no metric weights"),
        (a, None, ["--shape", "large"], "--shape takes"),
        (a, None, ["absent.npy"], "no file absent.npy"),
        (a, None, ["--map", "ref.npy", "--overwrite"], "one of the inputs"),
        (a, None, ["--map", "map.png"], "--map must end"),
    ],
)
def test_unusable_input_gets_a_short_message(run, reference, candidate, flags, message):
    outcome = run("compare", *save(ref=reference, other=reference if candidate is None else candidate), *flags)
    assert (outcome.status, outcome.out) == (2, "")
    assert message in outcome.err
    assert outcome.err.count("\n") == 1


def test_axis_flags(run, metric):
    vector = smooth(0, (*GRID, 3))
    files = save(ref=np.moveaxis(vector, -1, 0), other=np.moveaxis(noisy(vector), -1, 0))
    assert_allclose(
        distance(run("compare", *files, "--channel-axis", 0, "--json")), metric(vector, noisy(vector)), rtol=1e-4
    )
    plane, other = vector[:, :, 0, :2], noisy(vector)[:, :, 0, :2]
    found = distance(run("compare", *save(ref=plane, other=other), "--channel-axis", -1, "--json"))
    assert_allclose(found, metric(plane[:, :, None], other[:, :, None]), rtol=1e-4)


def test_files_are_aligned_by_name_and_coordinate(run, metric):
    labelled(a).to_netcdf("ref.nc")
    labelled(b).transpose("x", "z", "y").isel(z=slice(None, None, -1)).to_netcdf("turned.nc")
    labelled(b, y=np.arange(14) + 0.5).to_netcdf("moved.nc")
    assert_allclose(distance(run("compare", "ref.nc", "turned.nc", "--json")), metric(a, b), rtol=1e-4)
    assert "grids differ along y" in run("compare", "ref.nc", "moved.nc").err
    assert_allclose(
        distance(run("compare", "ref.nc", "moved.nc", "--ignore-coordinates", "--json")), metric(a, b), rtol=1e-4
    )


def test_a_stretched_grid_is_pointed_out(run):
    labelled(a, z=np.arange(12) ** 2).to_netcdf("ref.nc")
    assert "stretched along z" in run("compare", "ref.nc", "ref.nc").out


def test_missing_cells_are_left_out_and_counted(run, metric):
    sea = smooth(5) < 0.5
    for name, values in (("ref", a), ("other", b)):
        labelled(values).where(sea).to_netcdf(f"{name}.nc", encoding={"u": {"_FillValue": 9.97e36}})
    *files, mask = save(ref=np.where(sea, a, 0), other=np.where(sea, b, 1e20), mask=sea)
    for words in (["ref.nc", "other.nc"], [*files, "--mask", mask], [*files, "--missing", 0]):
        outcome = run("compare", *words, "--json")
        assert outcome.json["missing_cells"] == np.sum(~sea)
        assert_allclose(distance(outcome), metric(a, b, mask=sea), rtol=1e-4)
        assert_allclose(outcome.json["results"][0]["mse"], np.mean((a - b)[sea] ** 2), rtol=1e-5)


def test_a_series_is_scored_step_by_step_on_one_range(run, metric):
    expected = [metric(x, y, (steps.min(), steps.max())) for x, y in zip(steps, noisy(steps), strict=True)]
    for name, values in (("ref", steps), ("other", noisy(steps))):
        labelled(values).transpose("z", "time", ...).to_netcdf(f"{name}.nc")
        Path(name).mkdir()
        save(**{name: values}, **{f"{name}/u{5 * i}": step for i, step in enumerate(values)})
    for words in (["ref.nc", "other.nc"], ["ref", "other/u*.npy"], ["ref.npy", "other.npy", "--time-axis", 0]):
        outcome = run("compare", *words, "--json")
        assert_allclose(outcome.json["results"][0]["steps"]["volsim"], expected, rtol=1e-4)
        assert_allclose(distance(outcome), np.mean(expected), rtol=1e-4)


def test_times_are_matched_as_dates(run):
    for name, times, units in (
        ("days", [0, 1, 2], "days"),
        ("hours", [0, 24, 48], "hours"),
        ("later", [1, 2, 3], "days"),
    ):
        labelled(steps, time=("time", times, {"units": f"{units} since 2001-01-01"})).to_netcdf(f"{name}.nc")
    assert distance(run("compare", "days.nc", "hours.nc", "--json")) == 0
    labelled(steps).rename(time="t").to_netcdf("short.nc")
    assert (
        len(run("compare", "short.nc", "short.nc", "--time-axis", "t", "--json").json["results"][0]["steps"]["mse"])
        == 3
    )
    assert "grids differ along time" in run("compare", "days.nc", "later.nc").err


def test_a_step_that_is_wholly_missing(run):
    """The reference's is skipped. A candidate's is a blow-up."""
    gappy = steps * np.array([1, np.nan, 1], np.float32)[:, None, None, None]
    files = save(gappy=gappy, whole=noisy(steps))
    outcome = run("compare", *files, "--time-axis", 0, "--json")
    first, skipped, last = outcome.json["results"][0]["steps"]["volsim"]
    assert (outcome.json["skipped_steps"], skipped) == ([1], None)
    assert_allclose(distance(outcome), (first + last) / 2)
    outcome = run("compare", *files[::-1], "--time-axis", 0)
    assert outcome.status == 1
    assert "first at step 1" in outcome.out


@pytest.mark.parametrize("suffix", [".nc", ".vti", ".vtr", ".npy"])
def test_the_map_is_saved_on_the_fields_grid(run, metric, suffix):
    for name, values in (("ref", a), ("other", b)):
        labelled(values, x=5 + 2 * np.arange(10)).to_netcdf(f"{name}.nc")
    assert run("compare", "ref.nc", "other.nc", "--map", f"map{suffix}").status == 0
    saved = xarray.load_dataarray("map.nc") if suffix == ".nc" else jvolsim.read_field(f"map{suffix}")
    assert_allclose(saved, metric.explain(a, b).map, rtol=1e-3)
    assert suffix == ".npy" or saved.coords["x"][1] == 7
    assert "already exists" in run("compare", "ref.nc", "other.nc", "--map", f"map{suffix}").err


def test_streaming_from_files_gives_the_same_figures(run, monkeypatch):
    field = smooth(0, (40, 36, 10))
    words = ["compare", *save(ref=field, other=noisy(field)), "--json"]
    (whole,) = run(*words).json["results"]
    monkeypatch.setattr(tiles, "MAX_CELLS", 10_000)
    (streamed,) = run(*words).json["results"]
    figures = ("volsim", "relative", "mse")
    assert_allclose([streamed[name] for name in figures], [whole[name] for name in figures], rtol=1e-4)


@pytest.mark.parametrize("field", [smooth(0, (40, 50, 60)), np.sin(np.indices((24, 24, 24))[0] * np.pi / 6)])
def test_the_unrelated_copy_has_the_same_values_and_no_correlation(field):
    copy = np.asarray(unrelated_copy(Field.of(field[..., None])))
    np.testing.assert_array_equal(np.sort(copy, axis=None), np.sort(field, axis=None))
    assert abs(np.corrcoef(copy.ravel(), field.ravel())[0, 1]) < 0.05


def test_assert_similar_says_where_and_at_what_scale():
    broken = steps.copy()
    broken[2, 8, 3, 6] += 20
    assert_similar(labelled(steps), labelled(noisy(steps, 1e-4)))
    with pytest.raises(AssertionError, match=r"cell \(8, 3, 6\) \(z = .* of step 2\. By scale: \d+% at 2 cells"):
        assert_similar(labelled(steps), labelled(broken), 1e-3)
    with pytest.raises(AssertionError, match="non-finite"):
        assert_similar(a, a * np.nan, np.inf)


def test_inspect_shows_axes_and_values(run):
    labelled(steps).assign_attrs(units="m/s").where(lambda u: u < u.max()).to_netcdf("ref.nc")
    shown = run("inspect", "ref.nc").out
    assert "u: (3, 12, 14, 10) float32, in m/s\n  axis 0: time, 3, 0.0 to 2.0" in shown
    assert f"min {steps.min():.7g}" in shown
    assert shown.endswith("missing 1\n")


@pytest.mark.parametrize("words", [[], ["compare"], ["generate"], ["inspect"], ["evaluate"], ["demo"]])
def test_help_does_not_wait_for_jax(words):
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "jvolsim", *words, "--help"], capture_output=True, text=True
    )
    assert finished.returncode == 0
    assert "usage: jvolsim" in finished.stdout
    assert " jax" not in finished.stderr


def test_files_of_one_shape_compile_once_and_a_second_run_never(tmp_path, metric):
    fields = [smooth(seed, (9, 8)) for seed in range(3)]
    names = [str(tmp_path / f"{seed}.npy") for seed in range(3)]
    list(map(np.save, names, fields))

    def compiled():
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path), "JAX_LOG_COMPILES": "1"}
        environment.pop("JAX_COMPILATION_CACHE_DIR", None)
        command = [sys.executable, "-m", "jvolsim", "compare", *names, "--json"]
        finished = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        found = [result["volsim"] for result in json.loads(finished.stdout)["results"]]
        np.testing.assert_allclose(found, [metric(fields[0], field) for field in fields[1:]], rtol=1e-5)
        return sorted(re.findall(r"Compiling jit\((\w+)", finished.stderr))

    assert compiled() == ["_distance", "_features", "_scale"]
    assert compiled() == []
    smallest = min((tmp_path / "jvolsim/programs").iterdir(), key=lambda file: file.stat().st_size)
    smallest.write_bytes(smallest.read_bytes()[:-9])
    assert len(compiled()) == 1
