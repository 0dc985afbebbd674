"""Files written by each format's own library, in the variants that it offers."""

import pickle
import sys

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import scipy.io
import tifffile
import xarray
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from samples import smooth
from vtkmodules import vtkCommonCore, vtkCommonDataModel, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk

from jvolsim import read_field

a = smooth(0, (6, 7, 8))
holed = np.where(a > 1, np.nan, a)
labelled = xarray.DataArray(
    a, {"z": [0, 1, 3, 7, 15, 31], "y": np.arange(7.0), "x": np.arange(8.0)}, list("zyx"), name="u"
)


def hdf5(path, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("run/u", data=a, **options)
        file["run/notes"], file["run/steps"], file["dt"] = "text", np.arange(9), 0.1


def matlab_73(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["u"] = a.T


def paged_tiff(path):
    with tifffile.TiffWriter(path) as file:
        for plane in a:
            file.write(plane)


def vtk(path, *, cells=False, setup=(), vector=False):
    kinds = {"i": "ImageData", "r": "RectilinearGrid", "s": "StructuredGrid"}
    kind = kinds[path.stem if path.suffix == ".vtk" else path.suffix[-1]]
    grid, sizes = getattr(vtkCommonDataModel, f"vtk{kind}")(), np.add(a.shape[::-1], cells)
    grid.SetDimensions(*sizes)
    if kind == "RectilinearGrid":
        for axis, size in zip("XYZ", sizes, strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(np.arange(size) ** 2.0, deep=True))
    if kind == "StructuredGrid":
        points = vtkCommonCore.vtkPoints()
        points.SetData(numpy_to_vtk(np.indices(sizes[::-1], float).reshape(3, -1).T[:, ::-1].copy(), deep=True))
        grid.SetPoints(points)
    array = numpy_to_vtk(np.stack([a, 2 * a, 3 * a], -1).reshape(-1, 3) if vector else a.ravel(), deep=True)
    array.SetName("u")
    (grid.GetCellData() if cells else grid.GetPointData()).AddArray(array)
    writer = vtkIOLegacy.vtkDataSetWriter() if path.suffix == ".vtk" else getattr(vtkIOXML, f"vtkXML{kind}Writer")()
    for call in setup:
        getattr(writer, call)()
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    writer.Write()


WRITERS = {
    "plain.npy": lambda path: np.save(path, a),
    "fortran.npy": lambda path: np.save(path, np.asfortranarray(a).astype(">f8")),
    "plain.npz": lambda path: np.savez(path, u=a, dt=0.1, x=np.arange(8), label="run"),
    "packed.npz": lambda path: np.savez_compressed(path, a),
    "plain.h5": hdf5,
    "CHUNKED.HDF5": lambda path: hdf5(path, chunks=(2, 3, 4), compression="gzip", dtype=">f4"),
    **{f"{name}.nc": lambda path, name=name: labelled.to_netcdf(path, format=name, engine="netcdf4") for name in
       ("NETCDF4", "NETCDF4_CLASSIC", "NETCDF3_CLASSIC", "NETCDF3_64BIT")},
    "grouped.nc": lambda path: labelled.to_netcdf(path, group="ocean/state"),
    "netcdf.h5": lambda path: labelled.drop_vars("x").to_netcdf(path, engine="netcdf4"),
    "two.zarr": lambda path: labelled.to_dataset().to_zarr(path, zarr_format=2),
    "three": lambda path: labelled.to_dataset().to_zarr(path, zarr_format=3, consolidated=False),
    "bare2.zarr": lambda path: zarr.create_array(path, data=a, chunks=(4, 4, 4), zarr_format=2),
    "sharded.zarr": lambda path: zarr.create_array(path, data=a, chunks=(2, 2, 2), shards=(4, 4, 4)),
    "five.mat": lambda path: scipy.io.savemat(path, {"u": a, "dt": 0.1, "label": "run"}),
    "seven.mat": lambda path: scipy.io.savemat(path, {"u": a}, do_compression=True),
    "hdf.mat": matlab_73,
    "plain.tif": lambda path: tifffile.imwrite(path, a),
    "bare.tif": lambda path: tifffile.imwrite(path, a, metadata=None),
    "imagej.tiff": lambda path: tifffile.imwrite(path, a, imagej=True, metadata={"axes": "ZYX"}),
    "big.tif": lambda path: tifffile.imwrite(path, a, bigtiff=True, compression="zlib"),
    "paged.tif": paged_tiff,
    "one.nii": lambda path: nibabel.save(nibabel.Nifti1Image(a, np.eye(4)), path),
    "two.nii.gz": lambda path: nibabel.save(nibabel.Nifti2Image(a, np.diag([-2, 1, 1, 1])), path),
    **dict.fromkeys(("a.vti", "a.vtr", "a.vts", "i.vtk", "r.vtk", "s.vtk"), vtk),
    "cells.vti": lambda path: vtk(path, cells=True, setup=["SetDataModeToAscii"]),
    "cells.vtr": lambda path: vtk(path, cells=True, setup=["EncodeAppendedDataOff", "SetCompressorTypeToNone"]),
    "cells.vts": lambda path: vtk(path, cells=True, setup=["SetDataModeToBinary", "SetCompressorTypeToLZ4"]),
    "cells/i.vtk": lambda path: vtk(path, cells=True, setup=["SetFileTypeToBinary"]),
}  # fmt: skip


def written(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    WRITERS[name](folder / name)
    return folder / name


@pytest.mark.parametrize("name", WRITERS)
def test_reads_back_whole_and_in_parts(tmp_path, name):
    field = read_field(written(tmp_path, name))
    assert_allclose(field, a, rtol=1e-5)  # Legacy VTK text has six digits.
    assert_array_equal(field[4, ::-2, 1:7:3], np.asarray(field)[4, ::-2, 1:7:3])


@pytest.mark.parametrize("name", [name for name in WRITERS if not name.endswith(("zarr", "three"))])
@pytest.mark.parametrize("kept", [0, 0.1, 0.5, 0.8, 0.98])
def test_a_cut_off_file_is_refused_or_still_holds_all_values(tmp_path, name, kept):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    try:
        values = np.asarray(read_field(path, "u" if name == "five.mat" else None))
    except ValueError as error:
        assert path.name in str(error)
    else:
        assert_allclose(values, a, rtol=1e-5)


@pytest.mark.parametrize("encoding", [
    {"_FillValue": -9999.0},
    {"dtype": "int16", "scale_factor": 1e-3, "add_offset": 1.0, "_FillValue": -32767},
])  # fmt: skip
@pytest.mark.parametrize("name", ["a.nc", "a.h5", "2.zarr", "3.zarr"])
def test_packed_values_and_fill_values(tmp_path, name, encoding):
    dataset, path = labelled.copy(data=holed).to_dataset(), tmp_path / name
    if name.endswith("zarr"):
        dataset.to_zarr(path, zarr_format=int(name[0]), encoding={"u": encoding}, consolidated=False)
    else:
        dataset.to_netcdf(path, encoding={"u": encoding}, engine="netcdf4")
    field = read_field(path)
    assert_allclose(field, holed, atol=6e-4)
    assert (field.dims, field.stretched) == (("z", "y", "x"), ["z"])


def test_netcdf_cells_never_written_and_out_of_range(tmp_path):
    with netCDF4.Dataset(tmp_path / "a.nc", "w") as file:
        dims = [file.createDimension(name, size).name for name, size in zip("zyx", a.shape, strict=True)]
        variable = file.createVariable("u", "f4", dims)
        variable[1:], variable.valid_max = a[1:], np.float32(1)
    assert_array_equal(read_field(tmp_path / "a.nc"), np.concatenate([np.nan * a[:1], holed[1:]]))


def test_the_grid_is_not_a_field(tmp_path):
    curved = dict.fromkeys(("TLAT", "TLONG"), (("y", "x"), a[0]))
    dataset = xarray.Dataset({"u": (("day", "y", "x"), a), "day_edges": (("day", "two"), a[:, 0, :2])}, curved)
    dataset["day"] = ("day", np.arange(6), {"units": "days since 2001-01-01", "bounds": "day_edges"})
    dataset.to_netcdf(tmp_path / "a.nc")
    field = read_field(tmp_path / "a.nc")
    assert (field.name, field.dims, field.stretched) == ("u", ("time", "y", "x"), ["y", "x"])
    assert field.coords["time"][1] == "2001-01-02 00:00:00"


def test_vectors(tmp_path):
    expected = np.stack([a, 2 * a, 3 * a], axis=-1)
    vtk(tmp_path / "a.vti", vector=True)
    xarray.Dataset({"u": labelled, "v": 2 * labelled.T, "w": 3 * labelled}).to_netcdf(tmp_path / "a.nc")
    for field in (read_field(tmp_path / "a.vti"), read_field(tmp_path / "a.nc", "u,v,w")):
        assert field.dims == ("z", "y", "x", "channel")
        assert_array_equal(field, expected)
        assert_array_equal(field[:, 1, :, ::2], expected[:, 1, :, ::2])
    with pytest.raises(ValueError, match=r"3 fields.*'u', 'v', 'w'"):
        read_field(tmp_path / "a.nc")
    with pytest.raises(ValueError, match="no field 'p'"):
        read_field(tmp_path / "a.nc", "p")


def test_raw_files(tmp_path):
    a.astype(">f8").tofile(tmp_path / "a.0001")
    assert_array_equal(read_field(tmp_path / "a.0001", shape=a.shape, dtype=">f8"), a)
    with pytest.raises(ValueError, match="1344 bytes, but there are 2688"):
        read_field(tmp_path / "a.0001", shape=a.shape)
    with pytest.raises(ValueError, match="--shape"):
        read_field(tmp_path / "a.0001")


META = """ nDims = [   3 ];
 dimList = [
    16,    9,   16,
     7,    1,    7,
     6,    1,    6
 ];
 dataprec = [ 'float64' ];
 nrecords = [     2 ];
 missingValue = [ -9.99000000000000E+02 ];
 nFlds = [    2 ];
 fldList = {
 'THETA   ' 'SALT    '
 };
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_mitgcm_diagnostics_of_one_tile(tmp_path, newline):
    np.stack([a, np.nan_to_num(holed, nan=-999)]).astype(">f8").tofile(tmp_path / "diag.01.data")
    (tmp_path / "diag.01.meta").write_text(META, newline=newline)
    assert_array_equal(read_field(tmp_path / "diag.01.meta", "SALT"), holed)
    assert_array_equal(read_field(tmp_path / "diag.01.data", "THETA"), a)
    (tmp_path / "diag.01.meta").write_text(META.replace("dimList", "list"))
    with pytest.raises(ValueError, match="must give a dimList"):
        read_field(tmp_path / "diag.01.data")


def test_pickles_are_refused(tmp_path):
    (tmp_path / "a.npy").write_bytes(pickle.dumps(a))
    np.save(tmp_path / "b.npy", np.array([[{}, {}], [{}, {}]]))
    np.savez(tmp_path / "c.npz", np.array([[{}, {}], [{}, {}]]))
    for name in ("a.npy", "b.npy", "c.npz"):
        with pytest.raises(ValueError, match="pickles are never run"):
            read_field(tmp_path / name)


def test_a_header_that_claims_a_terabyte(tmp_path):
    shape = (6500, 6500, 6500)
    with (tmp_path / "a.npy").open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("u", shape, "f4", chunks=(64, 64, 64))
    zarr.create_array(tmp_path / "a.zarr", shape=shape, dtype="f4")
    vtk(tmp_path / "i.vtk")
    (tmp_path / "i.vtk").write_text((tmp_path / "i.vtk").read_text().replace("8 7 6", "6500 6500 6500"))
    for name in ("a.npy", "a.h5", "a.zarr", "i.vtk"):
        with pytest.raises(ValueError, match=r"over the limit of \d+ GiB"):
            read_field(tmp_path / name)


def test_a_missing_library_is_named(tmp_path, monkeypatch):
    path = written(tmp_path, "plain.tif")
    monkeypatch.setitem(sys.modules, "tifffile", None)
    with pytest.raises(ModuleNotFoundError, match="pip install tifffile"):
        read_field(path)


def test_a_series_follows_the_numbers_in_the_names(tmp_path):
    for number, plane in zip(("0.25", "0.5", "2", "10", "11", "100"), a, strict=True):
        np.save(tmp_path / f"u_{number}.npy", plane)
    for clutter in ("notes.txt", ".DS_Store", "._u_2.npy"):
        (tmp_path / clutter).touch()
    for path in (tmp_path, tmp_path / "u_*.npy"):
        assert read_field(path).dims[0] == "time"
        assert_array_equal(read_field(path), a)
    np.save(tmp_path / "v_2.npy", a)
    with pytest.raises(ValueError, match="more than one series"):
        read_field(tmp_path)
    with pytest.raises(ValueError, match=r"v_2\.npy has shape"):
        read_field(tmp_path / "*_2.npy")
