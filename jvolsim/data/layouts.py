"""How published data sets and solvers lay out their trajectories. Each function knows one, and passes on the others."""

import dataclasses
import logging
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jvolsim import folders
from jvolsim.data import reading
from jvolsim.data.axes import Orientation
from jvolsim.data.field import TIME, Field, concatenate
from jvolsim.data.formats.conventions import text

Arrays = Mapping[str, Field]

BOUT_DUMP = re.compile(r"BOUT\.dmp(\.\d+)?\.nc")

_log = logging.getLogger(__name__)


class Layout(NamedTuple):
    fields: Mapping[str, tuple[Field, str]]
    """By name, each with the letters of its axes. It is repeated along those that it lacks, or has one cell on."""
    usual: tuple[str, ...] = ()
    """Those to take unless others are named, if not all."""
    periodic: tuple[bool, ...] | None = None
    time_step: float | None = None
    orientation: Orientation | None = None


def recognised(file: Path, arrays: Arrays) -> Layout | None:
    with folders.explained(file, "trajectories"):
        layouts = (known(file, arrays) for known in (_pdearena, _factformer, _well, _pdebench, _hw2d, _bout))
        return next(filter(None, layouts), None)


def _pdearena(_: Path, arrays: Arrays) -> Layout | None:
    named = {name.rpartition("/")[2]: array for name, array in arrays.items()}
    if len(named) < len(arrays):
        return None
    if {"u", "vx", "vy", "buo_y"} <= set(named):
        # Its `t` is spaced wrongly.
        fields = {name: (named[name], "ntxy") for name in ("u", "vx", "vy")}
        return Layout(fields, periodic=(False, False), time_step=float(named["dt"][0]))
    if {"pres", "u", "v", "vor", "div"} <= set(named) and named["u"].shape[-3:-2] == (1,):
        lead = "nt"[4 - named["pres"].ndim :]
        fields = {name: (named[name], lead + "zyx"[name == "pres" :]) for name in ("pres", "u", "v", "vor", "div")}
        return Layout(fields, ("pres", "u", "v"), periodic=(False, True))
    return None


def _factformer(_: Path, arrays: Arrays) -> Layout | None:
    if set(arrays) != {"fluid_field", "velocity"}:
        return None
    return Layout({name: (arrays[name], "txyzc") for name in ("fluid_field", "velocity")})


def _well(file: Path, arrays: Arrays) -> Layout | None:
    if "dimensions/time" not in arrays or not any(re.match(r"t\d_fields/", name) for name in arrays):
        return None
    import h5py

    def names(value: Any) -> list[str]:
        return [text(name) for name in np.atleast_1d(value)]

    with h5py.File(file) as root:
        space, fields = names(root["dimensions"].attrs["spatial_dims"]), dict[str, tuple[Field, str]]()
        for order, group in ((order, root[key]) for order in range(3) if (key := f"t{order}_fields") in root):
            for name in names(group.attrs["field_names"]):
                array, flags = arrays[f"t{order}_fields/{name}"], group[name].attrs
                letters = "n" * bool(flags["sample_varying"]) + "t" * bool(flags["time_varying"])
                letters += "xyz"[: len(space)] + "c" * (order > 0)
                rows = {f"{name}_{i}": array.isel({array.dims[-2]: i}) for i in range(len(space) * (order == 2))}
                fields |= {key: (row, letters) for key, row in (rows or {name: array}).items()}
        sides = [side.attrs for side in root.get("boundary_conditions", {}).values()]
        wrapped = {
            dim for s in sides if text(s["bc_type"]).lower() == "periodic" for dim in names(s["associated_dims"])
        }
    return Layout(
        fields, periodic=tuple(dim in wrapped for dim in space), time_step=_spacing(arrays["dimensions/time"])
    )


def _pdebench(_: Path, arrays: Arrays) -> Layout | None:
    if {"tensor", "x-coordinate"} <= set(arrays):
        raise ValueError("it is PDEBench's Darcy flow, which has no time, or one of its 1D problems")
    if {"density", "pressure", "Vx", "t-coordinate"} <= set(arrays):
        present = [name for name in ("density", "pressure", "Vx", "Vy", "Vz") if name in arrays]
        fields = {name: (arrays[name], "ntxyz"[: arrays[name].ndim]) for name in present}
        return Layout(fields, time_step=_spacing(arrays["t-coordinate"]))
    if {"velocity", "particles", "force", "t"} <= set(arrays):
        axes = {"velocity": "ntxyc", "particles": "ntxyc", "force": "nxyc"}
        return Layout({name: (arrays[name], axes[name]) for name in axes}, time_step=_spacing(arrays["t"]))
    if groups := sorted((name[:-5] for name in arrays if re.fullmatch(r"\d+/data", name)), key=int):
        runs = [arrays[f"{group}/data"].expand("run", 0) for group in groups]
        if len({run.shape for run in runs}) > 1:
            raise ValueError("its numbered groups differ in shape")
        letters, times = "ntxyz"[: runs[0].ndim - 1] + "c", arrays.get(f"{groups[0]}/grid/t")
        return Layout({"data": (concatenate(runs, "run"), letters)}, time_step=_spacing(times) if times else None)
    return None


def _hw2d(file: Path, arrays: Arrays) -> Layout | None:
    names = ("density", "omega", "phi")
    if not set(names) <= set(arrays) or file.suffix not in (".h5", ".hdf5"):
        return None
    import h5py

    with h5py.File(file) as root:
        if (time_step := root.attrs.get("frame_dt")) is None:
            return None
    # In the first frame phi is unrelated noise, and a run that failed may end on NaN.
    end = arrays["phi"].shape[0]
    if not all(np.isfinite(arrays[name][end - 1]).all() for name in names):
        _log.warning("The last frame of %s is not finite, and is left out.", file)
        end -= 1
    fields = {name: (arrays[name].isel({arrays[name].dims[0]: slice(1, end)}), "tyx") for name in names}
    return Layout(fields, ("density", "phi"), (True, True), float(time_step))


def _bout(file: Path, arrays: Arrays) -> Layout | None:
    if not (dump := BOUT_DUMP.fullmatch(file.name)):
        return None
    across, along, width, length = (int(np.asarray(arrays[name])) for name in ("NXPE", "NYPE", "MXSUB", "MYSUB"))
    if dump[1]:
        files = [file.with_name(f"BOUT.dmp.{rank}.nc") for rank in range(across * along)]
        if absent := [other.name for other in files if not other.is_file()]:
            raise ValueError(f"it is one of {len(files)} files of a run, and {absent[0]} is not beside it")
        ranks = [reading.arrays_in(other) for other in files]
    else:
        ranks, across, width, length = [dict(arrays)], 1, across * width, along * length
    repeats_z = "BOUT_VERSION" in arrays and float(np.asarray(arrays["BOUT_VERSION"])) < 3.5
    # A run that was stopped may have written one more frame in some files.
    frames = min(rank["t_array"].shape[0] for rank in ranks)

    def interior(array: Field) -> Field:
        x, y = ((size - own) // 2 for size, own in zip(array.shape[1:3], (width, length), strict=True))
        box = (slice(frames), slice(x, x + width), slice(y, y + length), slice(-1 if repeats_z else None))
        return dataclasses.replace(array, coords={}).isel(dict(zip(array.dims, box, strict=True)))

    def whole(name: str) -> Field:
        parts = [interior(rank[name]) for rank in ranks]
        return concatenate([concatenate(parts[i : i + across], "x") for i in range(0, len(parts), across)], "y")

    fields = {name: (whole(name), "txyz") for name, array in arrays.items() if array.dims == (TIME, *"xyz")}
    return Layout(fields, ("n", "phi") * ({"n", "phi", "vort"} == set(fields)), time_step=_spacing(arrays["t_array"]))


def _spacing(times: Field) -> float | None:
    steps = np.diff(np.asarray(times))
    return float(np.median(steps)) if steps.size else None
