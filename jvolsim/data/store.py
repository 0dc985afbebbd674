"""Data sets on disk: a zarr v3 group that xarray opens, with one chunk for each sequence."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import tensorstore as ts
from jaxtyping import Float

from jvolsim import folders

FORMAT_VERSION = 1
FORMAT = "jvolsim-dataset"

_GROUP = "zarr.json"
_AXES = ("sequence", "frame", "x", "y", "z", "channel")


@dataclasses.dataclass(frozen=True)
class Dataset:
    """Sequences of frames of one field."""

    path: Path
    attributes: Mapping[str, Any]
    """The `field`'s name, its `shape` and `axes`, the `recipe`, and the `deltas` and `noise` that came of it."""
    _values: ts.TensorStore

    @classmethod
    def create(cls, path: Path, *, field: str, shape: Sequence[int], **attributes: Any) -> Self:
        folders.require_unused(path, "data set")
        axes = [*_AXES[: len(shape) - 1], _AXES[-1]]
        attributes |= {"format": FORMAT, "version": FORMAT_VERSION, "field": field, "shape": shape, "axes": axes}
        folders.write_json(path / _GROUP, {"zarr_format": 3, "node_type": "group", "attributes": attributes})
        return cls.open(path, write=True)

    @classmethod
    def open(cls, path: Path, *, write: bool = False) -> Self:
        if not is_dataset(path):
            raise FileNotFoundError(f"{path} is not a data set. `jvolsim generate` makes one.")
        attributes = folders.read_json(path / _GROUP)["attributes"]
        folders.require_version(path, attributes["version"], FORMAT_VERSION)
        shape = attributes["shape"]
        spec = {
            "driver": "zarr3",
            "kvstore": {"driver": "file", "path": str(path.resolve() / attributes["field"])},
            "fill_missing_data_reads": False,
            "store_data_equal_to_fill_value": True,
            "metadata": {
                "shape": shape,
                "data_type": "float32",
                "dimension_names": attributes["axes"],
                "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": [1, *shape[1:]]}},
                "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
                # Other readers fill a missing chunk in silence, and NaN cannot pass for data.
                "fill_value": "NaN",
            },
        }
        try:
            return cls(path, attributes, ts.open(spec, open=True, create=write, write=write, read=True).result())
        except ValueError as error:
            raise OSError(f"The array of {path} is missing or damaged. Run `jvolsim generate` again.") from error

    @property
    def shape(self) -> tuple[int, ...]:
        return self._values.shape

    def __len__(self) -> int:
        return self.shape[0]

    def read(self, sequence: int) -> Float[np.ndarray, "frame *space channel"]:
        try:
            return self._values[range(len(self))[sequence]].read().result()
        except ValueError as error:
            raise self._lacks(sequence) from error

    def write(self, sequence: int, frames: Float[np.ndarray, "frame *space channel"]) -> None:
        """Stores all of the sequence or, if the process is killed, none."""
        self._values[sequence].write(frames).result()

    def missing(self, *, verify: bool = False) -> list[int]:
        """The sequences that are not stored. `verify` reads them all, and so finds damaged ones too."""
        if verify:
            return [i for i in range(len(self)) if self._values[i].read().exception()]
        stored = [self._values[i].storage_statistics(query_fully_stored=True) for i in range(len(self))]
        return [i for i, statistics in enumerate(stored) if not statistics.result().fully_stored]

    def complete(self) -> Self:
        """Itself, or an error now rather than hours into a run."""
        if missing := self.missing():
            raise self._lacks(missing[0])
        return self

    def _lacks(self, sequence: int) -> OSError:
        return OSError(f"Sequence {sequence} of {self.path} is missing or damaged. Run `jvolsim generate` again.")


def is_dataset(path: Path) -> bool:
    return (path / _GROUP).is_file() and folders.read_json(path / _GROUP).get("attributes", {}).get("format") == FORMAT
