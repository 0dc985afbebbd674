"""Fills a data set from its recipe. Each sequence depends on the recipe and its own number alone."""

import dataclasses
import logging
import zlib
from pathlib import Path

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jvolsim import folders, progress
from jvolsim.data import calibration, store, systems
from jvolsim.data.recipe import Recipe
from jvolsim.metric import scoring

_log = logging.getLogger(__name__)


def generate(recipe: Recipe, path: Path) -> store.Dataset:
    """Simulates the sequences that `path` does not hold yet."""
    dataset = _resume(recipe, path) if store.is_dataset(path) else _begin(recipe, path)
    deltas, noise = list(dataset.attributes["deltas"].items()), dataset.attributes["noise"]
    for index in progress.track(dataset.missing(verify=True), f"Simulating {recipe.system}"):
        parameter, delta = deltas[index % len(deltas)]
        frames = _sequence(_key(recipe, "sequence", index), recipe, parameter, delta, noise)
        if not np.isfinite(frames).all():
            raise ValueError(f"Sequence {index} of seed {recipe.seed}, which varies {parameter}, is not finite.")
        dataset.write(index, frames)
    return dataset


def _begin(recipe: Recipe, path: Path) -> store.Dataset:
    folders.require_unused(path, "data set")
    system = systems.SYSTEMS[recipe.system]
    noise, deltas = system.noise if recipe.noise is None else recipe.noise, dict(recipe.deltas or system.deltas)
    if recipe.probes:
        deltas = {
            name: _calibrated(recipe, name, deltas[name], noise) for name in progress.track(deltas, "Calibrating")
        }
    shape = (recipe.count, systems.FRAMES, *(recipe.size,) * 3, system.channels)
    return store.Dataset.create(
        path, field=system.field, shape=shape, recipe=dataclasses.asdict(recipe), deltas=deltas, noise=noise
    )


def _resume(recipe: Recipe, path: Path) -> store.Dataset:
    dataset = store.Dataset.open(path, write=True)
    folders.require_same(path, dataset.attributes["recipe"], dataclasses.asdict(recipe))
    return dataset


def _calibrated(recipe: Recipe, parameter: str, start: float, noise: float) -> float:
    def correlation(delta: float) -> float:
        keys = (_key(recipe, f"probe {parameter}", probe) for probe in range(recipe.probes))
        return float(np.mean([scoring.mse_correlation(_sequence(k, recipe, parameter, delta, noise)) for k in keys]))

    delta, reached = calibration.calibrate(correlation, start, band=recipe.band)
    remark = "" if recipe.band[0] <= reached <= recipe.band[1] else ", the closest to the band that was found"
    _log.info("%s: step %.3g, MSE correlation %.2f%s", parameter, delta, reached, remark)
    return delta


def _sequence(key: PRNGKeyArray, recipe: Recipe, parameter: str, delta: float, noise: float) -> np.ndarray:
    system = systems.SYSTEMS[recipe.system]
    return systems.vary(key, system, parameter, delta=delta, noise=noise, size=recipe.size, refine=recipe.refine)


def _key(recipe: Recipe, purpose: str, index: int) -> PRNGKeyArray:
    stream = np.uint32(zlib.crc32(f"{recipe.system} {purpose}".encode()))
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(recipe.seed), stream), index)
