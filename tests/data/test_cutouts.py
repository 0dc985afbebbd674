"""Method B, on sources whose values give away where they were cut."""

import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from samples import smooth

from jvolsim.data.cutouts import Cutouts, resized
from jvolsim.data.field import Field
from jvolsim.data.store import Dataset
from jvolsim.metric import scoring

PLACES = Field.of(np.moveaxis(np.indices((24, 40, 30, 20), np.float32), 0, -1), dims=("time", *"xyz", "channel"))


def corners(seed=0, **settings):
    return Cutouts(source=PLACES, size=8, **settings).sequence(np.random.default_rng(seed))[:, 0, 0, 0]


def test_frames_move_by_the_offset():
    assert_array_equal(np.diff(corners(offset={"time": 2, "x": -3, "z": 1}), axis=0), [[2, -3, 0, 1]] * 10)


@pytest.mark.parametrize("seed", range(5))
def test_a_random_direction_has_the_length_of_the_step(seed):
    places = corners(seed, offset={"space": 2.5})
    assert_allclose(np.linalg.norm(places[-1] - places[0]), 25, atol=0.9)
    assert_allclose(places, np.linspace(places[0], places[-1], 11), atol=1)


def test_jitter_stays_within_its_bound():
    places = corners(offset={"time": 1}, jitter=2)
    assert np.all((np.ptp(places[:, 1:], axis=0) > 0) & (np.ptp(places[:, 1:], axis=0) <= 4))


@pytest.mark.parametrize("scale", [0.5, 2])
def test_a_scale_is_the_spacing_in_the_source(scale):
    frame = Cutouts(source=PLACES, size=8, offset={"time": 1}, scales=[scale]).sequence(np.random.default_rng(0))[0]
    assert_allclose(np.diff(frame[1:-1, 0, 0, 1]), scale, rtol=1e-4)


def test_a_periodic_source_wraps():
    frames = Cutouts(source=PLACES, size=20, offset={"z": 1}, periodic=True).sequence(np.random.default_rng(0))
    assert_array_equal(frames[7], np.roll(frames[0], -7, axis=2))


def test_coarsening_filters_and_leaves_out_missing_cells():
    stripes = np.indices((16, 2, 2, 1))[0] % 2.0
    assert_allclose(resized(stripes, (8, 2, 2))[1:-1], 0.5, atol=1e-6)
    holes = np.where(np.arange(16)[:, None, None, None] < 8, np.nan, 3 + 0 * stripes)
    assert_allclose(resized(holes, (8, 2, 2))[:, 0, 0, 0], [np.nan] * 4 + [3] * 4, rtol=1e-6)


def test_a_volume_is_calibrated_into_the_band_and_resumes(run, tmp_path):
    np.save("flow", smooth(0, (48, 48, 48), length=3))
    words = ["generate", "cutouts", "--source", "flow.npy", "--out", "cuts", "--count", 30, "--size", 12]
    assert run(*words).status == 0
    cuts = Dataset.open(tmp_path / "cuts")
    assert 0.6 < np.mean([scoring.mse_correlation(cuts.read(index)) for index in range(30)]) < 0.9
    before = cuts.read(3)
    (tmp_path / "cuts/values/c/3/0/0/0/0/0").unlink()
    assert run(*words).status == 0
    assert_array_equal(cuts.read(3), before)


def test_a_series_of_vector_planes_with_land_and_a_large_offset(run, tmp_path):
    wind = smooth(0, (14, 8, 8, 2)).astype(float)
    wind[:, :2] = np.nan
    fields = {name: (("time", "lat", "lon"), 101325 + 1e-4 * wind[..., i]) for i, name in enumerate("uv")}
    (tmp_path / "recipes").mkdir()
    xarray.Dataset(fields).to_netcdf("recipes/wind.nc")
    recipe = 'system = "cutouts"\nsource = "wind.nc"\nfield = "u,v"\ncount = 1\noffset = {time = 1.3}'
    (tmp_path / "recipes/wind.toml").write_text(recipe)
    assert run("generate", "recipes/wind.toml", "--out", "cuts").status == 0
    cuts = Dataset.open(tmp_path / "cuts")
    assert (len(cuts), cuts.grid) == (2, (11, 8, 8, 1))
    assert_allclose(cuts.read(1)[:, :2], 0, atol=1e-6)
    expected = scoring.normalise(wind[np.rint(1.3 * np.arange(11)).astype(int), 2:, :, 1])
    assert_allclose(cuts.read(1)[:, 2:, :, 0, 0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("values", "flags", "message"),
    [
        (smooth(0), [], "Lower the offset, --size"),
        (smooth(0), ["--offset", "time", 1], "do not fit"),
        (smooth(0), ["--offset", "lon", 1], "no axis 'lon'"),
        (np.ones((30, 30, 30)), ["--size", 8], "alike in every frame"),
    ],
)
def test_a_source_that_gives_no_sequence_is_refused_and_leaves_nothing(run, tmp_path, values, flags, message):
    np.save("flow", values)
    outcome = run("generate", "cutouts", "--source", "flow.npy", "--out", "cuts", *flags)
    assert outcome.status == 2
    assert message in outcome.err
    assert not (tmp_path / "cuts").exists()


def test_turbulence_is_cut_from_a_run(run, tmp_path):
    assert run("generate", "turbulence", "--out", "flow", "--count", 3, "--size", 8).status == 0
    flow = Dataset.open(tmp_path / "flow")
    assert flow.recipe["system"] == "turbulence"
    assert len({flow.read(index).tobytes() for index in range(3)}) == 3
    assert 0.3 < np.sqrt(np.mean(flow.read(0) ** 2)) < 0.8  # A speed of about 0.5 along each axis.
