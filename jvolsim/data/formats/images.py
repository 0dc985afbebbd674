"""Image stacks: TIFF and NIfTI."""

from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from jvolsim.data.field import CHANNEL, TIME, Field, loaded_whole

_TIFF_AXES = {"T": TIME, "C": CHANNEL, "S": CHANNEL, "Z": "z", "Y": "y", "X": "x"}


def tiff(path: Path) -> list[Field]:
    import tifffile

    with tifffile.TiffFile(path) as file:
        series, size = file.series, path.stat().st_size
        pages = [page for one in series for page in one.pages]
        ends = (
            start + count
            for page in pages
            if page
            for start, count in zip(page.dataoffsets, page.databytecounts, strict=True)
        )
        if not pages or None in pages or max(ends) > size or _next_page(file) != 0:
            raise ValueError("it is cut off")
    if (
        len(series) > 1
        and len({(one.shape, one.dtype, len(one.pages) == 1) for one in series}) == 1
        and series[0].ndim == 2
    ):
        # A stack that was written one page at a time.
        like = SimpleNamespace(shape=(len(series), *series[0].shape), dtype=series[0].dtype)
        return [loaded_whole(like, lambda: tifffile.imread(path, key=slice(None)), dims="zyx")]

    def stack(index: int) -> Field:
        # With both channels and colour samples, the samples keep their own letter.
        dims = [
            None if axis == "S" and "C" in series[index].axes else _TIFF_AXES.get(axis) for axis in series[index].axes
        ]
        name = f"series{index}" * (len(series) > 1)
        return loaded_whole(series[index], lambda: tifffile.imread(path, series=index), name, dims=dims)

    return [stack(index) for index in range(len(series))]


def _next_page(file: Any) -> int:
    """Where the last page that was found says the next one is. In a whole file that is 0."""
    handle, layout = file.filehandle, file.tiff
    handle.seek(file.pages.next_page_offset)
    return int.from_bytes(handle.read(layout.offsetsize))


def nifti(path: Path) -> list[Field]:
    import nibabel

    image = nibabel.load(path)
    assert isinstance(image, nibabel.Nifti1Pair)
    dims = ["x", "y", "z", TIME, CHANNEL][: image.ndim]
    coords = {}
    # The affine says which way each axis of the array runs in the world.
    for axis, (world, _) in enumerate(nibabel.orientations.io_orientation(image.affine)[: image.ndim].astype(int)):
        dims[axis] = "xyz"[world]
        coords[dims[axis]] = image.affine[world, 3] + image.affine[world, axis] * np.arange(image.shape[axis])
    return [Field.of(image.dataobj, dims=dims, coords=coords)]
