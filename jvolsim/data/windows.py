"""From trajectories to what a surrogate trains on: splits, statistics, and batches of consecutive frames."""

import dataclasses
import hashlib
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from jvolsim import hosts, progress
from jvolsim.buckets import Place
from jvolsim.data.field import TIME, Field
from jvolsim.data.shuffling import shuffled
from jvolsim.data.store import Dataset
from jvolsim.data.trajectories import Trajectories
from jvolsim.surrogate import Scales

MEMORY_BYTES = 4 * 2**30
"""Training data that takes more than this as float32 is streamed."""

_HELD_OUT = 10  # One part in so many is for validation, and one for testing.
_VALUES_AT_ONCE = 2**23


class Split(NamedTuple):
    training: list[Field]
    validation: list[Field]
    seen: dict[str, int]
    """The fingerprint and the length of what the two hold of each trajectory, which is all of it or its beginning."""


def split(data: Trajectories, window: int) -> Split:
    """As the files' names say. Else the last tenth is for testing, and the one before for validation.

    Those are tenths of the trajectories or, with fewer than three, of the frames of each.
    """
    by_name = {name: [r for r, s in zip(data.runs, data.splits, strict=True) if s == name] for name in ("train", "val")}
    named = bool(by_name["train"]) and len(set(data.splits) - {None}) > 1
    if named and None in data.splits:
        stray = data.runs[data.splits.index(None)].name
        raise ValueError(
            f"The files are named as train, valid and test, but {stray} is not. Leave it out, or rename it."
        )
    runs = by_name["train"] if named else list(data.runs)
    held = 0 if named and by_name["val"] else 1 if named else 2  # The parts that are still to be taken from those.
    if not held:
        training, validation = runs, by_name["val"]
    elif len(runs) > held:
        count = max(len(runs) // _HELD_OUT, 1)
        training, validation = runs[: -held * count], runs[-held * count :][:count]
    else:
        return _by_time(runs, held, window)
    for role, part in (("training", training), ("validation", validation)):
        if (longest := max(run.shape[0] for run in part)) < window:
            raise ValueError(
                f"A window takes {window} frames, but the longest {role} trajectory has {longest}. Lower --history or "
                "--stride, or if the axes were misread, name them with --axes."
            )
    seen = dict(
        hosts.shared(lambda own: [(fingerprint(r, r.shape[0]), r.shape[0]) for r in own], training + validation)
    )
    training, validation = ([run for run in part if run.shape[0] >= window] for part in (training, validation))
    return Split(training, validation, seen)


def _by_time(runs: Sequence[Field], held: int, window: int) -> Split:
    result = Split([], [], {})
    for run in runs:
        count = max(run.shape[0] // _HELD_OUT, window)
        if (end := run.shape[0] - held * count) < window:
            raise ValueError(
                f"{run.name} has {run.shape[0]} frames. To split it by time into windows of {window} takes at least "
                f"{(held + 1) * window}. If the axes were misread, name them with --axes."
            )
        result.training.append(run.isel({TIME: slice(end)}))
        result.validation.append(run.isel({TIME: slice(end, end + count)}))
        result.seen[fingerprint(run, end + count)] = end + count
    return result


def unseen(data: Trajectories, seen: Mapping[str, int]) -> list[Field]:
    """What is for testing: the files that are named so or else all, without what a run was trained or chosen on."""
    named = [run for run, name in zip(data.runs, data.splits, strict=True) if name == "test"]
    lengths = set(seen.values())

    def first_unseen(run: Field) -> int:
        return max((n for n in lengths if n <= run.shape[0] and fingerprint(run, n) in seen), default=0)

    return [run.isel({TIME: slice(first_unseen(run), None)}) for run in named or data.runs]


def fingerprint(run: Field, frames: int) -> str:
    """Knows a trajectory's beginning again by its first and last frames, in another format or a longer run too."""
    return hashlib.sha256(np.stack([run[0], run[frames - 1]]).astype("<f4").tobytes()).hexdigest()[:16]


def statistics(runs: Sequence[Field], fields: tuple[str, ...]) -> tuple[Scales, np.ndarray]:
    """Each field's mean and spread, and the correlation of one frame with the next. A constant field has spread 1."""
    start = runs[0][0].reshape(-1, len(fields)).astype(float)
    origin = np.ma.masked_invalid(start).min(axis=0).filled(0)  # Sums around it keep a small signal on a large offset.

    def sums(run: Field) -> list[list[float]]:
        """The count, sum and sum of squares of the values, and the count and sum of squares of their changes."""
        total, before = np.zeros((5, len(fields))), np.empty((0, *start.shape))
        for block in checked(run, fields):
            frames = block.reshape(len(block), *start.shape) - origin
            counts = np.isfinite(frames[0]).sum(axis=0)
            frames = np.nan_to_num(frames, copy=False)
            steps = np.diff(np.concatenate([before, frames]), axis=0)
            total[:3] += len(frames) * counts, frames.sum((0, 1)), np.einsum("tcf,tcf->f", frames, frames)
            total[3:] += len(steps) * counts, np.einsum("tcf,tcf->f", steps, steps)
            before = frames[-1:]
        return total.tolist()

    by_run = hosts.shared(lambda own: map(sums, progress.track(own, "Measuring the data")), runs)
    values, changes = np.split(np.sum(by_run, axis=0), [3])
    with np.errstate(all="ignore"):
        mean = values[1] / values[0]
        variance = values[2] / values[0] - mean**2
        variance[variance <= 0] = 1
        correlation = 1 - changes[1] / changes[0] / (2 * variance)
    scales = Scales(fields=fields, mean=tuple((origin + mean).tolist()), spread=tuple(np.sqrt(variance).tolist()))
    return scales, correlation


def checked(run: Field, fields: Sequence[str]) -> Iterator[Float[np.ndarray, "frame *space field"]]:
    """Its frames, a few at a time. Cells may be missing, as NaN, if they are the same in every frame."""
    count, missing = max(_VALUES_AT_ONCE // math.prod(run.shape[1:]), 1), None
    for first in range(0, run.shape[0], count):
        block = run[first : first + count]
        missing = np.isnan(block[0]) if missing is None else missing
        if (wrong := (np.isnan(block) != missing) | np.isinf(block)).any():
            frame, *_, channel = np.unravel_index(wrong.argmax(), wrong.shape)
            raise ValueError(
                f"{fields[channel]} is not finite in frame {first + frame} of {run.name}, or is missing in other cells "
                "than in the first frame."
            )
        yield block


def staged(runs: Sequence[Field], scales: Scales, folder: Place, *, seekable: bool) -> list[Any]:
    """The runs, standardised and quick to slice: in memory if they fit, else in place, or copied into `folder`.

    Several hosts never hold them in memory, since each would have to read them all.
    """
    if 4 * sum(math.prod(run.shape) for run in runs) <= MEMORY_BYTES and not hosts.several():
        return [np.concatenate([*map(scales.standard, checked(run, scales.fields))]) for run in runs]
    if seekable:
        return [run.mapped(lambda values, _: scales.standard(values)) for run in runs]
    ends = [0, *itertools.accumulate(run.shape[0] for run in runs)]
    *grid, channels = runs[0].shape[1:]
    copy = Dataset.create(folder, count=1, grid=[ends[-1], *grid], channels={"values": channels}, kind="trajectories")

    def write(number: int) -> None:
        end = ends[number]
        for block in checked(runs[number], scales.fields):
            copy.write(0, {"values": scales.standard(block)}, first_frame=end)
            end += len(block)

    hosts.shared(lambda own: map(write, progress.track(own, "Copying the data for streaming")), range(len(runs)))
    frames = copy.fields()["values"].isel({"trajectory": 0})
    return [frames.isel({TIME: slice(*span)}) for span in itertools.pairwise(ends)]


def count(runs: Sequence[Any], window: int) -> np.ndarray:
    """The number of windows before each run, and last of all."""
    return np.cumsum([0, *(max(run.shape[0] - window + 1, 0) for run in runs)])


def place(starts: np.ndarray, index: int) -> tuple[int, int]:
    """The run and the first frame of a window, given what `count` gives."""
    run = int(np.searchsorted(starts, index, side="right")) - 1
    return run, int(index - starts[run])


def spread_out(runs: Sequence[Any], window: int, most: int) -> list[tuple[int, int]]:
    """The places of up to `most` windows, evenly spaced among all."""
    starts = count(runs, window)
    taken = min(most, starts[-1])
    return [place(starts, (2 * i + 1) * starts[-1] // (2 * taken)) for i in range(taken)]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Batches:
    """Every window once an epoch. A batch is a function of the seed and the step, so a resumed run sees the same."""

    runs: Sequence[Any]
    starts: np.ndarray
    """What `count` gives."""
    window: int
    size: int
    seed: int

    def __call__(self, step: int, places: Sequence[int]) -> Float[np.ndarray, "place frame *space field"]:
        chosen = (place(self.starts, shuffled(self.seed, int(self.starts[-1]), step * self.size + i)) for i in places)
        return np.stack([self.runs[run][first : first + self.window] for run, first in chosen])
