"""VTK's structured grids, XML and legacy. Their arrays are (z, y, x), with any components last."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np
from vtkmodules import vtkCommonCore, vtkCommonDataModel, vtkIOLegacy, vtkIOXML
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy

from jvolsim.data.field import CHANNEL, MAX_BYTES_AT_ONCE, Field, require_at_most

_XML_READERS = {
    ".vti": "vtkXMLImageDataReader",
    ".vtr": "vtkXMLRectilinearGridReader",
    ".vts": "vtkXMLStructuredGridReader",
}
_HEADER_LINE = re.compile(rb"^[ \t]*(?!nan\b|inf(?:inity)?\b)[a-z_%].*$", re.MULTILINE | re.IGNORECASE)
_MARKERS = ("vtkGhostType", "vtkValidPointMask")
_HIDDEN = {"point": 2, "cell": 32}  # The bit of vtkGhostType that blanks one.


def read(path: Path) -> list[Field]:
    grid = _load(path)
    points = _coordinates(grid)
    centres = {dim: (places[1:] + places[:-1]) / 2 if len(places) > 1 else places for dim, places in points.items()}
    curvilinear = grid.IsA("vtkStructuredGrid")
    fields: dict[str, Field] = {}
    for kind, data, coords in (("point", grid.GetPointData(), points), ("cell", grid.GetCellData(), centres)):
        shape = [len(coords[dim]) for dim in "zyx"]
        arrays = {
            data.GetArrayName(i): vtk_to_numpy(data.GetArray(i))
            for i in range(data.GetNumberOfArrays())
            if data.GetArray(i)
        }
        blanked = (arrays.get("vtkGhostType", 0) & _HIDDEN[kind] > 0) | (arrays.get("vtkValidPointMask", 1) == 0)
        for name, flat in arrays.items():
            hidden = np.broadcast_to(np.reshape(blanked, (-1, *[1] * (flat.ndim - 1))), flat.shape)
            values = np.ma.masked_array(flat, hidden, copy=True).reshape(*shape, *flat.shape[1:])
            field = Field.of(values, name or kind, ["z", "y", "x", CHANNEL][: values.ndim], auxiliary=name in _MARKERS)
            key = f"{kind}/{field.name}" if field.name in fields else field.name
            fields[key] = dataclasses.replace(
                field, name=key, coords={} if curvilinear else coords, curvilinear=curvilinear
            )
    return list(fields.values())


def write(path: Path, name: str, values: np.ndarray, coords: list[np.ndarray]) -> None:
    """Writes (z, y, x) values at the points of a .vtr, or of a .vti if they are evenly spaced."""
    grid: Any
    writer: Any
    if path.suffix == ".vti":
        grid, writer = vtkCommonDataModel.vtkImageData(), vtkIOXML.vtkXMLImageDataWriter()
        grid.SetOrigin([places[0] for places in coords[::-1]])
        grid.SetSpacing([(places[-1] - places[0]) / max(len(places) - 1, 1) or 1 for places in coords[::-1]])
    else:
        grid, writer = vtkCommonDataModel.vtkRectilinearGrid(), vtkIOXML.vtkXMLRectilinearGridWriter()
        for axis, places in zip("ZYX", coords, strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(places.astype(float), deep=True))
    grid.SetDimensions(values.shape[::-1])
    array = numpy_to_vtk(values.ravel(), deep=True)
    array.SetName(name)
    grid.GetPointData().SetScalars(array)
    writer.SetFileName(str(path))
    writer.SetInputData(grid)
    if not writer.Write():
        raise OSError(f"{path} could not be written.")


def _load(path: Path) -> Any:
    """VTK reports a damaged file in a window and carries on, so the window is read."""
    if path.suffix.lower() == ".vtk":
        _require_whole_text(path)
        reader: Any = vtkIOLegacy.vtkDataSetReader()
        for kind in ("Scalars", "Vectors", "Normals", "Tensors", "Fields"):
            getattr(reader, f"ReadAll{kind}On")()
    else:
        reader = getattr(vtkIOXML, _XML_READERS[path.suffix.lower()])()
    reader.SetFileName(str(path))
    window, usual = vtkCommonCore.vtkStringOutputWindow(), vtkCommonCore.vtkOutputWindow.GetInstance()
    vtkCommonCore.vtkLogger.SetStderrVerbosity(vtkCommonCore.vtkLogger.VERBOSITY_OFF)
    vtkCommonCore.vtkOutputWindow.SetInstance(window)
    try:
        reader.UpdateInformation()
        if extent := reader.GetOutputInformation(0).Get(reader.GetExecutive().WHOLE_EXTENT()):
            sizes = [last - first + 1 for first, last in zip(extent[::2], extent[1::2], strict=True)]
            require_at_most(sizes, np.dtype(np.float32), MAX_BYTES_AT_ONCE)
        if not window.GetOutput():
            reader.Update()
    finally:
        vtkCommonCore.vtkOutputWindow.SetInstance(usual)
    if complaints := window.GetOutput().strip().splitlines():
        raise ValueError(f"it is damaged or cut off ({complaints[min(1, len(complaints) - 1)].rpartition('): ')[2]})")
    grid = reader.GetOutput()
    if not hasattr(grid, "GetExtent"):
        raise ValueError("its cells are not on a structured grid. ParaView's Resample To Image puts them on one")
    return grid


def _require_whole_text(path: Path) -> None:
    """Where a legacy text file ends within an array, VTK may fill the rest with whatever is in memory, or crash."""
    with path.open("rb") as file:
        if [file.readline(2**10) for _ in range(3)][-1].strip().upper() != b"ASCII":
            return
        text = file.read()
    sections = list(re.finditer(rb"^\s*(?:POINT|CELL)_DATA\s+(\d+)", text, re.MULTILINE | re.IGNORECASE))
    if not sections:
        raise ValueError("it has no point or cell data, and may be cut off")
    *_, header = _HEADER_LINE.finditer(text, sections[-1].start())
    count, tuples = len(text[header.end() :].split()), int(sections[-1][1])
    closed = b"METADATA" in text[max(header.start() - 2**10, 0) : header.end()] and not count
    colour_table = re.fullmatch(rb"\s*LOOKUP_TABLE\s+\S+\s+\d+\s*", header[0])
    if not (closed or colour_table or (count and tuples and count % tuples == 0)):
        raise ValueError(f"it is cut off: its last array has {count} values for {tuples} places")


def _coordinates(grid: Any) -> dict[str, np.ndarray]:
    if grid.IsA("vtkRectilinearGrid"):
        return {dim: vtk_to_numpy(getattr(grid, f"Get{dim.upper()}Coordinates")()).astype(float) for dim in "xyz"}
    extent = grid.GetExtent()
    origin, spacing = (grid.GetOrigin(), grid.GetSpacing()) if grid.IsA("vtkImageData") else ((0, 0, 0), (1, 1, 1))
    return {
        dim: origin[i] + spacing[i] * np.arange(extent[2 * i], extent[2 * i + 1] + 1) for i, dim in enumerate("xyz")
    }
