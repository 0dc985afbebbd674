"""The data that the VolSiM authors published, read where it lies: SET/sim_000000/FIELD_000120.npz."""

import dataclasses
import functools
import glob
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
from jaxtyping import Float

from jvolsim.buckets import Named, place
from jvolsim.data.reading import read_field
from jvolsim.data.store import Dataset, is_dataset


@dataclasses.dataclass(frozen=True)
class Published:
    """Reads as a `Dataset` does. Each file is a sequence, and each folder of them a simulation."""

    path: Path
    files: tuple[Path, ...]

    @classmethod
    def find(cls, path: Path) -> Self:
        """The files at any depth under a folder, or under all folders that match a glob."""
        roots = [path] if path.exists() else map(Path, glob.glob(str(path)))  # noqa: PTH207 (Path.glob needs a relative pattern)
        found = (file for root in roots for file in root.rglob("[!.]*.npz") if file.parent.name.startswith("sim_"))
        return cls(path, tuple(sorted(found)))

    @property
    def recipe(self) -> Mapping[str, Any]:
        sets = ", ".join(sorted({file.parents[1].name for file in self.files}))
        return {
            "system": f"published {sets}",
            "count": len(self),
            "size": self.grid[1],
            "seed": self.files[0].parent.name,
        }

    @functools.cached_property
    def grid(self) -> tuple[int, ...]:
        return read_field(self.files[0], "arr_0").shape[:4]

    def __len__(self) -> int:
        return len(self.files)

    def simulation(self, index: int) -> Path:
        return self.files[index].parent

    def read(self, index: int) -> Float[np.ndarray, "frame x y z channel"]:
        frames = np.asarray(read_field(self.files[index], "arr_0"), np.float32)
        if frames.shape not in ((*self.grid, 1), (*self.grid, 3)) or frames.ndim != 5 or not np.isfinite(frames).all():
            raise ValueError(
                f"{self.files[index]} must hold finite values as (frame, x, y, z, 1 or 3), with the sizes {self.grid} "
                f"of the set's first file. It has shape {frames.shape}."
            )
        return frames


Collection = Dataset | Published


def open_collection(name: Named) -> Collection:
    """A whole data set of ours, or a part of the authors' tree."""
    path = place(name)
    if isinstance(path, Path) and not is_dataset(path) and (published := Published.find(path)):
        return published
    if (dataset := Dataset.open(path)).holds_trajectories:
        raise ValueError(f"{path} holds trajectories for surrogates, not sequences for the metric.")
    return dataset.complete()
