"""jvolsim inspect"""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from jvolsim import buckets
from jvolsim.buckets import Place
from jvolsim.cli import console
from jvolsim.cli.arguments import parse_shape

if TYPE_CHECKING:
    from jvolsim.data.field import Field

_SAMPLED_SEQUENCES = 60


def main(path: str, /, *, field: str | None = None, shape: str | None = None, dtype: str | None = None) -> None:
    """Show what a file, a series of files, a data set, a run or a file of weights holds.

    Args:
        path: A file, a folder or a quoted glob.
        field: Show this field alone.
        shape: Of a raw file, with the fastest axis last, such as 41,128,128.
        dtype: Of a raw file, such as '>f4'. By default little-endian float32.
    """
    from jvolsim.data import reading, store
    from jvolsim.metric import storage
    from jvolsim.surrogate.storage import holds_surrogate
    from jvolsim.training import run

    place, sizes = buckets.place(path), parse_shape(shape)
    if store.is_dataset(place):
        lines = _dataset(place)
    elif run.is_run(place):
        lines = _run(place)
    elif holds_surrogate(place):
        lines = _surrogate(place)
    elif storage.holds_weights(place):
        lines = _weights(place)
    else:
        files, _ = reading.files_of(path)
        names: list[str | None] = (
            [field] if field else [*reading.fields_among(reading.arrays_in(files[0], sizes, dtype))]
        )
        lines = (line for name in names or [None] for line in _field(reading.read_field(path, name, sizes, dtype)))
    for line in lines:
        console.say(line)


def _field(field: "Field") -> Iterator[str]:
    from jvolsim.data.field import unnamed
    from jvolsim.data.summary import summarise

    summary = summarise(field)
    yield f"{field.name or 'array'}: {field.shape} {field.dtype.name}" + f", in {field.units}" * bool(field.units)
    for axis, (dim, size) in enumerate(zip(field.dims, field.shape, strict=True)):
        places = list(field.coords.get(dim, ()))
        extent = f", {places[0]} to {places[-1]}" if len(places) else ""
        if dim != unnamed(axis):
            yield f"  axis {axis}: {dim}, {size}{extent}" + ", stretched" * (dim in field.stretched)
    yield f"  min {summary.low:.7g}, max {summary.high:.7g}, mean {summary.mean:.7g}, missing {summary.missing}"


def _dataset(path: Place) -> Iterator[str]:
    import numpy as np

    from jvolsim.data.store import Dataset
    from jvolsim.metric import scoring

    dataset = Dataset.open(path)
    attributes, missing = dataset.attributes, set(dataset.missing())
    fields = ", ".join(name + f" ({count} channels)" * (count > 1) for name, count in attributes["channels"].items())
    yield f"Data set of {fields}, format version {attributes['version']}"
    kind = "trajectories" if dataset.holds_trajectories else "sequences"
    yield f"{dataset.count} {kind} of each, with {dataset.grid[0]} frames of {dataset.grid[1:]} cells"
    shown = {
        key: value
        for key, value in dataset.recipe.items()
        if (value or key == "seed") and key not in ("deltas", "band")
    }
    yield "recipe: " + ", ".join(f"{key} {value}" for key, value in shown.items())
    if dataset.holds_trajectories:
        yield "axes: " + ", ".join(next(iter(dataset.fields().values())).dims)
        yield f"time step: {attributes['time_step']:g}; units: {attributes['units']}"
        yield _wrapped(attributes["periodic"])
    else:
        noise = "" if attributes["noise"] is None else f"noise {attributes['noise']}; "
        yield f"{noise}steps: " + ", ".join(f"{name} {step:.3g}" for name, step in attributes["deltas"].items())
        if stored := [i for i in range(len(dataset)) if dataset.simulation(i) not in missing][:_SAMPLED_SEQUENCES]:
            mean = np.mean([scoring.mse_correlation(dataset.read(index)) for index in stored])
            yield f"mean MSE correlation of the first {len(stored)} sequences: {mean:.2f}"
    if missing:
        raise OSError(
            f"Sequence {min(missing)} of {path} is missing ({len(missing)} in all). Run `jvolsim generate` again."
        )


def _run(path: Place) -> Iterator[str]:
    from jvolsim.metric import storage
    from jvolsim.training.run import Run

    run = Run.open(path)
    records = run.records()
    yield f"Run at step {records[-1]['step']}, after {records[-1]['seconds']:.0f} s" if records else "Run at step 0"
    yield from (
        f"{key}: {value}" for key, value in run.settings.items() if key not in ("data", "validation", "network")
    )
    best = max(
        (record for record in records if record.get("score") is not None), key=lambda r: r["score"], default=None
    )
    if run.settings["model"] == "surrogate":
        yield f"data: {run.settings['data']}"
        if best:
            yield f"best validation, at step {best['step']}: scaled L2 by step " + " ".join(
                f"{e:.3g}" for e in best["errors"]
            )
            yield from _surrogate(path)
        return
    for role in ("data", "validation"):
        yield from (
            f"{role}: {r['system']}, {r['count']} sequences of size {r['size']}, seed {r['seed']}"
            for r in run.settings[role]
        )
    if best:
        yield f"best validation score: {best['score']:.4f} at step {best['step']}"
        yield "share of each layer that was active then: " + " ".join(f"{share:.2f}" for share in best["activity"])
    if (path / storage.FILE_NAME).exists():
        yield from _weights(path)


def _surrogate(path: Place) -> Iterator[str]:
    from jvolsim.surrogate import storage

    surrogate, origin = storage.read(path)
    stepper, scales = surrogate.stepper, surrogate.scales
    yield f"Surrogate with {surrogate.parameter_count:,} parameters: {stepper.architecture}"
    step = f"; time step {origin['time_step']:g}" if origin["time_step"] else ""
    yield f"history {stepper.history}; grid {tuple(origin['grid'])}; {_wrapped(stepper.periodic)}{step}"
    for name, mean, spread in zip(scales.fields, scales.mean, scales.spread, strict=True):
        yield f"  {name}: mean {mean:.7g}, spread {spread:.7g}"


def _wrapped(periodic: Sequence[bool]) -> str:
    return "periodic axes: " + (
        ", ".join(axis for axis, wraps in zip("xyz", periodic, strict=False) if wraps) or "none"
    )


def _weights(path: Place) -> Iterator[str]:
    from jvolsim.metric import load_metric

    weights = load_metric(path).weights
    yield f"Metric with {weights.parameter_count:,} parameters: {weights.architecture}"
