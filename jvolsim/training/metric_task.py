"""Training the metric: what it gives the loop."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jvolsim import folders, hosts, nn
from jvolsim.buckets import Place
from jvolsim.data import batching
from jvolsim.data.published import Collection
from jvolsim.metric import Metric, Weights, scoring, storage
from jvolsim.metric.scattering_start import scattering_start
from jvolsim.metric.smooth_start import smooth_start
from jvolsim.training import loop, metric_settings
from jvolsim.training.metric_optimizer import optimizer
from jvolsim.training.metric_settings import Settings
from jvolsim.training.run import Run, digest
from jvolsim.training.update import PARTS

_VALIDATION_SHARE = 0.1
_MEASURED_SEQUENCES = 64
_WARM_UP = 0.02


def train_metric(
    data: Sequence[Collection],
    out: Place,
    settings: Settings,
    budget: loop.Budget,
    *,
    validation: Sequence[Collection] = (),
    init: Metric | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> loop.Standing:
    """Trains in the run folder `out`, or resumes there. Without `validation`, a tenth of `data` is held out for it."""
    if validation:
        _require_disjoint(data, validation)
        training, held_out = batching.items_of(data), batching.items_of(validation)
    else:
        training, held_out = batching.hold_out(data, _VALIDATION_SHARE)
    if init is not None:
        settings = dataclasses.replace(settings, network=init.weights.architecture)
    batches = batching.Batches(
        items=training,
        size=settings.batch,
        seed=settings.seed,
        crop=settings.crop,
        drift=settings.drift,
        zoom=settings.zoom,
        wander=settings.wander,
        negate=settings.negate,
        vectors=hosts.several() and settings.batch > 1,
    )
    description = {
        "model": "metric",
        **dataclasses.asdict(settings),
        "init": init and digest(init.weights),
        "data": [dataset.recipe for dataset in data],
        "validation": [dataset.recipe for dataset in validation],
    }
    run = Run.begin(out, description, complete=lambda old: {**old, **dataclasses.asdict(metric_settings.stored(old))})

    def start() -> Weights:
        weights = untrained(settings, training) if init is None else init.weights
        return weights.examined() if settings.gains else weights.replace(isotropic=False)

    task = loop.Task(
        init=start,
        batch=batches,
        batch_size=settings.batch,
        parts=settings.loss.passes(data[0].grid[0]),
        chunk=1,
        loss=lambda keys, weights, sequences: settings.loss(keys[0], weights, sequences[0], across=PARTS)[None],
        optimizer=optimizer(settings),
        schedule=_cosine if settings.schedule == "cosine" else lambda _: 1.0,
        validate=functools.partial(_validate, held_out),
        export=lambda weights: folders.write_whole(out / storage.FILE_NAME, storage.serialise(weights)),
        seed=settings.seed,
    )
    return loop.train(task, budget, run, devices=devices)


def untrained(settings: Settings, items: Sequence[batching.Item]) -> Weights:
    """The network at step 0. Random ones get σ measured on three frames each of up to 64 of the sequences."""
    if settings.start == "scattering" and settings.network.kind == "multiscale":
        return scattering_start(settings.network)
    weights = Weights.initial(key := jax.random.key(settings.seed), settings.network)
    if settings.start != "pytorch":
        weights = smooth_start(key, weights)
    batches = batching.Batches(items=items, size=1, seed=settings.seed, crop=settings.crop)
    sequences = (batches(step, [0])[0] for step in range(min(len(items), _MEASURED_SEQUENCES)))
    return weights.measured(frame for frames in sequences for frame in frames[:: max(len(frames) // 2, 1)])


def _cosine(spent: float) -> float:
    return min(0.1 + spent / _WARM_UP, 0.5 + 0.5 * math.cos(math.pi * spent))


def _validate(items: Sequence[batching.Item], weights: Weights) -> dict[str, Any]:
    metric = Metric(weights)

    def distances(item: batching.Item) -> list[list[float]]:
        return metric.pairwise(item[0].read(item[1])).tolist()

    values = 3 * max(math.prod(dataset.grid) for dataset, _ in items)
    score = scoring.rank_correlation(
        map(np.array, hosts.shared(lambda own: nn.spread(distances, own, values=values), items))
    )
    dataset, index = items[-1]
    layers = metric.weights.features(jnp.asarray(scoring.normalise(dataset.read(index))[0]))
    return {"score": score, "activity": [round(float(np.mean(np.asarray(layer) > 0)), 3) for layer in layers]}


def _require_disjoint(data: Sequence[Collection], validation: Sequence[Collection]) -> None:
    def stream(dataset: Collection) -> list[Any]:
        return [dataset.recipe.get(key) or None for key in ("system", "seed", "source", "field")]

    for dataset in validation:
        if stream(dataset) in map(stream, data):
            raise ValueError(
                f"{dataset.path} has the system and seed of a training set. Generate it with another --seed."
            )
