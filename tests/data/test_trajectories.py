"""Trajectories in the layouts of their makers, on stand-ins that follow the documented structure."""

from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose, assert_array_equal
from samples import drifting

from jvolsim import read_field
from jvolsim.data import windows
from jvolsim.data.trajectories import Reading, open_trajectories

RUNS = drifting(4, 6, (18, 20), 3)
VOLUMES = drifting(3, 5, (6, 7, 8), 4)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def opened(*paths, **how):
    return open_trajectories(paths, Reading(**how))


def assert_holds(data, values, fields=None):
    assert_array_equal(np.stack([np.asarray(run) for run in data.runs]), values)
    assert_array_equal(data.runs[-1][1:3], values[-1, 1:3])
    assert fields is None or data.fields == tuple(fields.split())


def write(path, arrays, **attributes):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(arrays)
        file.attrs.update(attributes)


@pytest.mark.parametrize(
    ("stored", "axes", "expected"),
    [
        (RUNS, None, RUNS),
        (RUNS[0], None, RUNS[:1]),
        (RUNS[..., 0], None, RUNS[..., :1]),
        (RUNS[0, ..., 0].astype(">f8"), None, RUNS[:1, ..., :1]),
        (VOLUMES, None, VOLUMES),
        (np.moveaxis(RUNS, -1, 2), "N, T, C, X, Y", RUNS),
        (np.moveaxis(RUNS[..., 0], 1, -1), "nxyt", RUNS[..., :1]),
        (VOLUMES[0], "txyzc", VOLUMES[:1]),
    ],
)
def test_plain_arrays(stored, axes, expected):
    np.save("a", stored), np.savez_compressed("b", u=stored, t=np.arange(6))
    assert_holds(opened("a.npy", axes=axes), expected)
    assert_holds(opened("b.npz", axes=axes, stride=2), expected[:, ::2])


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        (np.moveaxis(RUNS, -1, 2), "--axes ntxyz or ntcxy"),
        (np.moveaxis(RUNS[0], -1, 1), "tcxy"),
        (drifting(1, 6, (18, 19, 20), 1)[0, ..., 0], "txyz"),
        (RUNS.astype(complex), "real numbers"),
        (RUNS[:0], "0 trajectories"),
    ],
)
def test_arrays_that_could_be_misread_are_refused(stored, message):
    np.save("a", stored)
    with pytest.raises(ValueError, match=message):
        opened("a.npy")


def test_named_axes_in_any_order_and_fields_without_time():
    fields = {name: (["member", "time", "y", "x"], RUNS[..., i]) for i, name in enumerate("uvw")}
    data = xarray.Dataset(fields | {"depth": (["y", "x"], RUNS[0, 0, ..., 0])}).expand_dims("lev")
    data.transpose("y", "time", "lev", "member", "x").to_netcdf("a.nc")
    assert_holds(opened("a.nc"), RUNS, "u v w")
    assert_holds(opened("a.nc", field="w, u"), RUNS[..., [2, 0]], "w u")
    with pytest.raises(ValueError, match="no field 'p'"):
        opened("a.nc", field="p")


def test_named_axes_are_brought_to_one_order_and_direction():
    for i, run in enumerate(RUNS[:2, :, :, :18]):
        fields = {"u": (["time", "y", "x"], run[..., 0]), "v": (["time", "x", "y"], run[..., 1].mT)}
        data = xarray.Dataset(fields, {"y": np.arange(18), "time": np.arange(6) / 10})
        (data.transpose("x", "y", "time").isel(y=slice(None, None, -1)) if i else data).to_netcdf(f"run{i}.nc")
    assert_holds(opened("."), RUNS[:2, :, :, :18, :2])
    assert_holds(opened("run1.nc", orientation=opened("run0.nc").orientation), RUNS[1:2, :, :, :18, :2])


@pytest.mark.parametrize("times", [[0, 1, 2, 4, 5, 6], [0, 1, 2, 2, 3, 4], [5, 4, 3, 2, 1, 0]])
def test_a_gap_or_a_repeat_in_time_is_refused(times):
    xarray.Dataset({"u": (["time", "y", "x"], RUNS[0, ..., 0])}, {"time": times}).to_netcdf("a.nc")
    with pytest.raises(ValueError, match="takes even steps"):
        opened("a.nc")
    assert_holds(opened("a.nc", axes="tyx"), RUNS[:1, ..., :1])


def test_folders_of_steps_are_trajectories_in_the_order_of_their_numbers():
    for seed, run in enumerate(RUNS[..., 0]):
        Path(f"runs/seed{8 + seed}").mkdir(parents=True)
        for step, frame in enumerate(run):
            np.save(f"runs/seed{8 + seed}/sol_t{step // 3}_step{9 + step % 3}", frame)
    Path("runs/notes.txt").write_text("Re = 1000")
    assert_holds(opened("runs"), RUNS[..., :1])
    assert_holds(opened(*sorted(Path("runs/seed8").iterdir())), RUNS[:1, ..., :1])


def test_files_of_trajectories_without_names_need_their_axes():
    for number, run in enumerate(RUNS):
        np.save(f"run{number}", run)
    with pytest.raises(ValueError, match="txyc or xyzc"):
        opened(".")
    assert_holds(opened("run*.npy", axes="txyc"), RUNS)
    np.save("run9", RUNS[0, :, 1:])
    with pytest.raises(ValueError, match="same grid"):
        opened(".", axes="txyc")


def test_pdearenas_smoke_keeps_its_splits_and_its_true_step():
    for name, runs in (("test", RUNS[:1]), ("train", RUNS[1:3]), ("valid", RUNS[3:])):
        arrays = {field: runs[..., i].astype(float) for i, field in enumerate(("u", "vx", "vy"))}
        arrays |= {"t": np.tile(np.linspace(18, 102, 6), (len(runs), 1)), "x": np.ones((len(runs), 18))}
        arrays |= {"dt": np.full(len(runs), 6.0), "buo_y": np.full(len(runs), 0.5)}
        write(f"smoke/NavierStokes2D_{name}_7_0.50000.h5", {f"{name}/{key}": value for key, value in arrays.items()})
    data = opened("smoke")
    assert_holds(data, RUNS, "u vx vy")
    assert data.time_step == 6
    training, validation, seen = windows.split(data, 2)
    assert_array_equal(np.stack(training + validation + windows.unseen(data, seen)), RUNS[[1, 2, 3, 0]])


def test_pdearenas_shallow_water_in_its_three_forms():
    winds = {
        name: (["b", "time", "lev", "lat", "lon"], RUNS[:, :, None, ..., i])
        for name, i in dict(u=1, v=2, vor=0, div=0).items()
    }
    whole = xarray.Dataset(winds | {"pres": (["b", "time", "lat", "lon"], RUNS[..., 0])})
    for run in range(4):
        Path(f"train/seed={run}/run0001").mkdir(parents=True)
        whole.isel(b=run).to_netcdf(f"train/seed={run}/run0001/output.nc")
    whole.to_zarr("train.zarr", consolidated=False)
    write("train_0.h5", {f"train/{name}": values.values for name, values in whole.items()})
    for path in ("train", "train.zarr", "train_0.h5"):
        assert_holds(opened(path), RUNS, "pres u v")
        assert opened(path).periodic == (False, True)


def test_factformers_smoke():
    for number, run in zip((2, 9, 10), VOLUMES, strict=True):
        np.savez(f"smoke_{number}", fluid_field=run[..., :1], velocity=run[..., 1:])
    assert_holds(opened("."), VOLUMES, "fluid_field velocity_0 velocity_1 velocity_2")


def test_the_well_with_constant_and_tensor_fields():
    tensor = np.stack([RUNS[..., :2], RUNS[..., 1:]], axis=-2)
    stored = {
        "t0_fields/rho": RUNS[..., 0],
        "t0_fields/c": RUNS[:, 0, :, :1, 1],
        "t1_fields/v": RUNS[..., 1:],
        "t2_fields/D": tensor,
    }
    write("well/data/train/a.hdf5", stored | {"dimensions/time": np.arange(6) / 4})
    with h5py.File("well/data/train/a.hdf5", "a") as file:
        file["dimensions"].attrs["spatial_dims"] = ["x", "y"]
        for order, names in enumerate((["rho", "c"], ["v"], ["D"])):
            file[f"t{order}_fields"].attrs["field_names"] = names
        for name in stored:
            file[name].attrs.update(sample_varying=True, time_varying=not name.endswith("c"))
        file.create_group("boundary_conditions/y").attrs.update(bc_type="PERIODIC", associated_dims="y")
        file.create_group("boundary_conditions/x").attrs.update(bc_type="wall", associated_dims=["x"])
    data, constant = opened("well"), np.broadcast_to(RUNS[:, :1, :, :1, 1:2], RUNS[..., :1].shape)
    expected = np.concatenate([RUNS[..., :1], constant, RUNS[..., [1, 2, 0, 1, 1, 2]]], axis=-1)
    assert_holds(data, expected, "rho c v_0 v_1 D_0_0 D_0_1 D_1_0 D_1_1")
    assert (data.periodic, data.time_step) == ((False, True), 0.25)


def test_pdebenchs_layouts():
    names = ("density", "pressure", "Vx", "Vy")
    write("cfd.hdf5", {name: VOLUMES[..., i] for i, name in enumerate(names)} | {"t-coordinate": np.arange(6) / 2})
    assert_holds(opened("cfd.hdf5"), VOLUMES, " ".join(names))
    groups = {
        f"{i:04}/{key}": value for i, run in enumerate(RUNS) for key, value in (("data", run), ("grid/t", np.arange(6)))
    }
    write("reaction.h5", groups)
    assert_holds(opened("reaction.h5"), RUNS)
    write(
        "flow.h5", dict(velocity=RUNS[..., :2], particles=RUNS[..., 2:], force=RUNS[:, 0, ..., :2], t=np.ones((4, 6)))
    )
    assert_holds(opened("flow.h5"), np.concatenate([RUNS, np.repeat(RUNS[:, :1, ..., :2], 6, 1)], -1))
    assert_holds(opened("flow.h5", field="velocity"), RUNS[..., :2])
    write("darcy.hdf5", {"tensor": RUNS[:, :1, ..., 0], "nu": RUNS[:, 0, ..., 0], "x-coordinate": np.arange(18)})
    with pytest.raises(ValueError, match="no time"):
        opened("darcy.hdf5")


def test_hw2d_without_its_first_frame_and_a_last_that_failed():
    run = RUNS[0].copy()
    run[-1] = np.nan
    arrays = dict(
        density=run[..., 0], omega=run[..., 1], phi=run[..., 2], state_phi=run[0, ..., 0], time=np.ones((6, 1))
    )
    write("hw.h5", arrays, frame_dt=0.5, dt=0.025)
    data = opened("hw.h5")
    assert_holds(data, RUNS[:1, 1:-1][..., [0, 2]], "density phi")
    assert (data.periodic, data.time_step) == ((True, True), 0.5)


@pytest.mark.parametrize(("across", "along", "version"), [(12, 1, 5.1), (2, 2, 3.1), (0, 1, 5.1)])
def test_bouts_ranks_are_joined_without_their_guards(across, along, version):
    whole = drifting(1, 4, (24, along**2, 6), 3)[0]
    repeated = np.concatenate([whole, whole[:, :, :, :1]], 3) if version < 3.5 else whole
    blocks = [x for y in np.split(repeated, along, 2) for x in np.split(y, across or 1, 1)]
    for rank, block in enumerate(blocks):
        guarded = np.pad(block, [(0, 0), (2, 2), (along - 1,) * 2, (0, 0), (0, 0)], constant_values=9e9)
        with netCDF4.Dataset(f"BOUT.dmp{f'.{rank}' * bool(across)}.nc", "w", format="NETCDF3_CLASSIC") as file:
            for dim, size in zip("txyz", (None, *guarded.shape[1:4]), strict=True):
                file.createDimension(dim, size)
            sizes = dict(
                NXPE=across or 4, NYPE=along, MXSUB=24 // (across or 4), MYSUB=block.shape[2], BOUT_VERSION=version
            )
            for name, value in sizes.items():
                file.createVariable(name, "i4" if type(value) is int else "f8")[...] = value
            file.createVariable("t_array", "f8", "t")[:] = np.arange(4) * 2
            for i, name in enumerate(("n", "vort", "phi")):
                file.createVariable(name, "f4", tuple("txyz"))[:] = guarded[..., i]
    Path("BOUT.restart.0.nc").touch()
    for paths in (["."], ["BOUT.dmp*nc"]):
        assert_holds(opened(*paths), whole[..., [0, 2]].squeeze()[None], "n phi")
    if across:
        Path("BOUT.dmp.1.nc").unlink()
        with pytest.raises(ValueError, match=r"BOUT\.dmp\.1\.nc is not beside it"):
            opened(".")


@pytest.mark.parametrize(
    ("count", "frames", "sizes"), [(25, 3, (63, 6, 6)), (3, 4, (4, 4, 4)), (1, 50, (40, 5, 5)), (2, 9, (6, 6, 6))]
)
def test_splits_share_no_frame_and_lose_none(count, frames, sizes):
    numbers = np.arange(count * frames, dtype=np.float32).reshape(count, frames, 1, 1, 1)
    np.save("a", np.broadcast_to(numbers, (count, frames, 4, 5, 1)))
    data = opened("a.npy")
    training, validation, seen = windows.split(data, 3)
    parts = [
        np.concatenate([run[:, 0, 0, 0] for run in part if run.shape[0]])
        for part in (training, validation, windows.unseen(data, seen))
    ]
    assert tuple(map(len, parts)) == sizes
    assert_array_equal(np.sort(np.concatenate(parts)), numbers.ravel())


def test_a_run_that_has_grown_is_known_again_and_one_with_the_same_start_is_not():
    other = np.concatenate([RUNS[0, :2], RUNS[1, 2:]])
    np.save("short", RUNS[0, :5]), np.save("later", np.stack([RUNS[0], other]))
    seen = windows.split(opened("short.npy"), 1).seen
    assert [run.shape[0] for run in windows.unseen(opened("later.npy"), seen)] == [2, 6]


@pytest.mark.parametrize(
    ("runs", "message"), [(RUNS, "takes 7 frames, .* has 6"), (RUNS[:1], "has 6 frames.* at least 21")]
)
def test_data_that_leaves_no_window_is_refused_with_the_numbers(runs, message):
    np.save("a", runs)
    with pytest.raises(ValueError, match=message):
        windows.split(opened("a.npy"), 7)


def test_statistics_keep_a_small_signal_and_leave_out_missing_cells(monkeypatch):
    monkeypatch.setattr(windows, "_VALUES_AT_ONCE", 2500)
    values = RUNS * np.array([1e-4, 1e30, 0]) + np.array([101325, 0, 5])
    values[:, :, :3] = np.nan
    np.save("a", values)
    data = opened("a.npy")
    scales, correlation = windows.statistics(data.runs, data.fields)
    axes = (0, 1, 2, 3)
    assert_allclose(scales.mean, np.nanmean(values, axes), rtol=1e-9)
    assert_allclose(scales.spread, [*np.nanstd(values, axes)[:2], 1], rtol=1e-6)
    assert_allclose(correlation, 1 - np.nanmean(np.diff(values, axis=1) ** 2, axes) / 2 / np.square(scales.spread))


@pytest.mark.parametrize(
    ("place", "message"),
    [((2, 3, 0, 0, 1), "channel_1 is not finite in frame 3 of trajectory 2"), ((..., 2), "channel_2 has no usable")],
)
def test_values_that_are_not_finite_are_named(place, message):
    values = RUNS.copy()
    values[place] = np.nan
    np.save("a", values)
    with pytest.raises(ValueError, match=message):
        windows.statistics(opened("a.npy").runs, opened("a.npy").fields)


@pytest.mark.parametrize(("limit", "seekable"), [(2**30, False), (0, False), (0, True)])
def test_an_epoch_has_every_window_once_whether_held_or_streamed(monkeypatch, limit, seekable):
    monkeypatch.setattr(windows, "MEMORY_BYTES", limit)
    np.save("a", RUNS)
    data = opened("a.npy")
    scales, _ = windows.statistics(data.runs, data.fields)
    runs = windows.staged(data.runs, scales, Path("copy"), seekable=seekable)
    assert Path("copy").exists() == (not limit and not seekable)
    batches = windows.Batches(runs=runs, starts=windows.count(runs, 3), window=3, size=4, seed=0)
    epochs = [
        [window.tobytes() for step in range(first, first + 4) for window in batches(step, range(4))] for first in (0, 4)
    ]
    expected = sorted(scales.standard(run[first : first + 3]).tobytes() for run in RUNS for first in range(4))
    assert sorted(epochs[0]) == sorted(epochs[1]) == expected
    assert epochs[0] != epochs[1]


@pytest.mark.parametrize(
    "pattern", ["step_{t}/{name}", "{name}/{t:04d}", "data/{t}00/fields/{name}", "t={t}.5/{name}", "{name}/t{t}"]
)
def test_a_group_for_each_step_is_time(pattern):
    """HDF5 lists step 10 before step 2. Taken as channels, these would train without any error."""
    runs = drifting(2, 12, (18, 20))
    for i, run in enumerate(runs):
        names = {pattern.format(t=t, name=name): run[t, ..., c] for t in range(12) for c, name in enumerate("pu")}
        write(f"runs/{i}.h5", names)
    assert_holds(opened("runs"), runs)
    assert_holds(opened("runs", field="u"), runs[..., 1:])
    assert read_field("runs/1.h5", "u").dims[0] == "time"
    assert_array_equal(read_field("runs/1.h5", pattern.format(t=3, name="p")), runs[1, 3, ..., 0])


def test_steps_that_are_named_like_fields_are_all_kept():
    (run,) = drifting(1, 12, (18, 20), 1)
    write("run.h5", {f"t{t}": frame[..., 0] for t, frame in enumerate(run)})
    assert_array_equal(read_field("run.h5"), run[..., 0])


@pytest.mark.parametrize("pattern", ["run{}/u", "{}/u"])
def test_a_group_for_each_run(pattern):
    write("runs.h5", {pattern.format(i): run[..., 0] for i, run in enumerate(RUNS)})
    assert_holds(opened("runs.h5"), RUNS[..., :1])


@pytest.mark.parametrize("names", ["T1 T2 T3", "species_0/n species_1/n species_2/n", "u_1 u_2 u_3"])
def test_numbered_fields_stay_channels(names):
    write("run.h5", {name: RUNS[0, ..., i] for i, name in enumerate(names.split())})
    assert_holds(opened("run.h5"), RUNS[:1], names)


def test_axes_pass_over_a_mask_and_fit_scalars_beside_vectors():
    for i, run in enumerate(RUNS):
        write(f"runs/{i}.h5", {"obstacle": np.zeros((18, 20)), "p": run[..., 0], "velocity": run[..., 1:]})
    assert_holds(opened("runs", axes="txyc"), RUNS, "p velocity_0 velocity_1")
