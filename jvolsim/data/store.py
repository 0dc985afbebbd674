"""Data sets on disk: a zarr v3 group that xarray opens, with an array for each field.

A chunk is one of the metric's sequences, or one frame of a trajectory.
"""

import dataclasses
import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import tensorstore as ts
from jaxtyping import Float

from jvolsim import buckets, folders
from jvolsim.buckets import Place
from jvolsim.data.field import CHANNEL, TIME, Box, Field

FORMAT_VERSION = 2
FORMAT = "jvolsim-dataset"

_GROUP = "zarr.json"


@dataclasses.dataclass(frozen=True)
class Dataset:
    """`count` simulations, each with a sequence of frames for every field. `read` numbers all of those in turn."""

    path: Place
    attributes: Mapping[str, Any]
    """The `count`, `grid` and each field's `channels`, the `recipe`, and the `deltas` and `noise` that came of it."""
    _arrays: Mapping[str, ts.TensorStore]

    @classmethod
    def create(cls, path: Place, *, count: int, grid: Sequence[int], channels: Mapping[str, int], **more: Any) -> Self:
        """Of several processes that do this at once, the first decides what the data set is."""
        attributes = {"format": FORMAT, "version": FORMAT_VERSION, "count": count, "grid": grid, "channels": channels}
        if not is_begun(path) and not (claim := buckets.Claim(path, _GROUP)).content:
            claim.write(folders.as_json({"zarr_format": 3, "node_type": "group", "attributes": attributes | more}))
        return cls.open(path, write=True)

    @classmethod
    def open(cls, path: Place, *, write: bool = False) -> Self:
        if not is_dataset(path):
            raise FileNotFoundError(f"{path} is not a data set. `jvolsim generate` makes one.")
        attributes = folders.read_json(path / _GROUP)["attributes"]
        folders.require_version(path, attributes["version"], FORMAT_VERSION)
        if attributes["version"] == 1:
            count, *grid, channels = attributes["shape"]
            attributes |= {"count": count, "grid": grid, "channels": {attributes["field"]: channels}}
        try:
            arrays = {
                name: ts.open(_spec(path, attributes, name), open=True, create=write, write=write, read=True).result()
                for name in attributes["channels"]
            }
        except ValueError as error:
            raise OSError(f"An array of {path} is missing or damaged. Run `jvolsim generate` again.") from error
        return cls(path, attributes, arrays)

    @property
    def recipe(self) -> Mapping[str, Any]:
        return self.attributes["recipe"]

    @property
    def count(self) -> int:
        return self.attributes["count"]

    @property
    def grid(self) -> tuple[int, ...]:
        """Frames, and cells along each axis."""
        return tuple(self.attributes["grid"])

    @property
    def holds_trajectories(self) -> bool:
        """Those are frames in time, with two or three space axes, and state their `time_step` and `periodic` axes."""
        return self.attributes.get("kind") == "trajectories"

    def fields(self) -> dict[str, Field]:
        """Of trajectories, each as (trajectory, time, *space, channel)."""

        def read(array: ts.TensorStore, box: Box) -> np.ndarray:
            try:
                return array[box].read().result()
            except ValueError as error:
                raise self._lacks(box[0].start) from error

        return {
            name: Field(
                name=name,
                dims=array.domain.labels,
                shape=array.shape,
                dtype=np.dtype("f4"),
                read=functools.partial(read, array),
            )
            for name, array in self._arrays.items()
        }

    def __len__(self) -> int:
        return self.count * len(self._arrays)

    def simulation(self, index: int) -> int:
        return range(len(self))[index] // len(self._arrays)

    def read(self, index: int) -> Float[np.ndarray, "frame x y z channel"]:
        try:
            return list(self._arrays.values())[index % len(self._arrays)][self.simulation(index)].read().result()
        except ValueError as error:
            raise self._lacks(self.simulation(index)) from error

    def write(
        self,
        simulation: int,
        sequences: Mapping[str, Float[np.ndarray, "frame *space _channel"]],
        *,
        first_frame: int = 0,
    ) -> None:
        """Stores all of each chunk or, if the process is killed, none of it."""
        for name, array in self._arrays.items():
            array[simulation, first_frame : first_frame + len(sequences[name])].write(sequences[name]).result()

    def missing(self) -> list[int]:
        """The simulations that are not wholly stored."""
        arrays = self._arrays.values()
        asked = [[array[i].storage_statistics(query_fully_stored=True) for array in arrays] for i in range(self.count)]
        return [i for i, answers in enumerate(asked) if not all(answer.result().fully_stored for answer in answers)]

    def unreadable(self, simulations: Iterable[int]) -> list[int]:
        """Those that are missing or damaged, which takes reading them."""
        return [i for i in simulations if any(array[i].read().exception() for array in self._arrays.values())]

    def complete(self) -> Self:
        """Itself, or an error now rather than hours into a run."""
        if missing := self.missing():
            raise self._lacks(missing[0])
        return self

    def _lacks(self, simulation: int) -> OSError:
        return OSError(f"Sequence {simulation} of {self.path} is missing or damaged. Run `jvolsim generate` again.")


def is_dataset(path: Place) -> bool:
    return (path / _GROUP).is_file() and folders.read_json(path / _GROUP).get("attributes", {}).get("format") == FORMAT


def is_begun(path: Place) -> bool:
    """Whether there is a data set to go on with. Anything else that is there is refused."""
    # In this order, since another process may begin it meanwhile.
    used, begun = folders.is_used(path), is_dataset(path)
    if used and not begun:
        folders.require_unused(path, "data set")
    return begun


def _spec(path: Place, attributes: Mapping[str, Any], field: str) -> dict[str, Any]:
    shape = [attributes["count"], *attributes["grid"], attributes["channels"][field]]
    # To xarray an axis has one length in all arrays.
    last = "component" if shape[-1] > min(attributes["channels"].values()) else CHANNEL
    in_time = attributes.get("kind") == "trajectories"
    names = [*(("trajectory", TIME) if in_time else ("sequence", "frame")), *"xyz"[: len(shape) - 3], last]
    return {
        "driver": "zarr3",
        "kvstore": buckets.kvstore(path / field),
        "fill_missing_data_reads": False,
        "store_data_equal_to_fill_value": True,
        "metadata": {
            "shape": shape,
            "data_type": "float32",
            "dimension_names": names,
            "chunk_grid": {
                "name": "regular",
                "configuration": {"chunk_shape": [1, 1 if in_time else shape[1], *shape[2:]]},
            },
            "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}, {"name": "crc32c"}],
            # Other readers fill a missing chunk in silence, and NaN cannot pass for data.
            "fill_value": "NaN",
        },
    }
