"""Puts a candidate's map of differences into words, and into files for ParaView and xarray."""

from pathlib import Path

import numpy as np

from jvolsim.comparison.ranking import Ranking
from jvolsim.data import formats
from jvolsim.data.field import TIME, Field
from jvolsim.metric.explanation import Explanation

MAP_SUFFIXES = (".nc", ".vti", ".vtr", ".npy")

_NAME = "volsim"


def scale_name(block: int) -> str:
    return f"{2 ** (block + 1)} cells"


def whereabouts(ranking: Ranking, explanation: Explanation, step: int) -> str:
    """Where, and at what scale, the difference is largest."""
    reference, scales = ranking.series.reference, np.asarray(explanation.scales)
    peak = dict(
        zip(reference.dims[1:4], np.unravel_index(np.argmax(explanation.map), explanation.map.shape), strict=True)
    )
    cell = {dim: int(peak[dim]) for dim in _space(reference)}
    places = ", ".join(f"{dim} = {reference.coords[dim][i]}" for dim, i in cell.items() if dim in reference.coords)
    when = f" of step {step}" * (ranking.series.steps > 1)
    shares = ", ".join(
        f"{share:.0%} at {scale_name(block)}" for block, share in enumerate(scales / (scales.sum() or 1))
    )
    return (
        f"The difference peaks at cell {tuple(cell.values())}{f' ({places})' * bool(places)}{when}. By scale: {shares}."
    )


def save_map(ranking: Ranking, candidate: int, path: Path) -> None:
    """netCDF takes every step. The other formats take the candidate's worst."""
    reference, space = ranking.series.reference, _space(ranking.series.reference)

    def cells(step: int) -> np.ndarray:
        return np.asarray(ranking.explain(candidate, step).map).reshape(tuple(space.values()))

    if path.suffix == ".nc":
        import netCDF4

        sizes = {TIME: ranking.series.steps, **space} if ranking.series.steps > 1 else space
        with netCDF4.Dataset(path, "w") as file:
            for dim, size in sizes.items():
                file.createDimension(dim, size)
                places = reference.coords.get(dim, np.arange(size))
                numeric = places.dtype.kind in "iuf"
                file.createVariable(dim, "f8", [dim])[:] = places if numeric else np.arange(size)
                if not numeric:
                    file.createVariable(f"{dim}_label", str, [dim])[:] = places.astype(str).astype(object)
            variable = file.createVariable(_NAME, "f4", list(sizes), fill_value=np.nan)
            variable.long_name = "squared VolSiM distance around each cell"
            for step in ranking.scored:
                variable[step if TIME in sizes else ...] = cells(step)
    elif path.suffix == ".npy":
        np.save(path, cells(ranking.results[candidate].worst_step))
    else:
        try:
            from jvolsim.data.formats import vtk_grids
        except ModuleNotFoundError as error:
            raise formats.missing_library(error, f"Writing {path}", "vtk") from error
        if path.suffix == ".vti" and reference.stretched and not reference.curvilinear:
            raise ValueError(f"The grid is stretched, which {path} cannot hold. Use .vtr or .nc.")
        values = cells(ranking.results[candidate].worst_step)
        # VTK's x is the last axis. Axes that are named x, y and z go where their names say.
        order = sorted(space, reverse=True) if set(space) <= set("xyz") else list(space)
        coords = [np.asarray(reference.coords.get(dim, np.arange(space[dim])), float) for dim in order]
        values = values.transpose([list(space).index(dim) for dim in order])
        vtk_grids.write(path, _NAME, values.reshape(-1, *values.shape[-2:]), [np.zeros(1), *coords][-3:])


def _space(field: Field) -> dict[str, int]:
    return {dim: size for dim, size in zip(field.dims[1:4], field.shape[1:4], strict=True) if size > 1}
