"""Fills a data set from its recipe. Each sequence depends on the recipe and its own number alone."""

import contextlib
import dataclasses
import functools
import logging
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from jvolsim import folders, progress
from jvolsim.data import calibration, store
from jvolsim.data.makers import Maker, maker_of
from jvolsim.data.recipe import Recipe
from jvolsim.data.systems import Sequences
from jvolsim.metric import scoring

_log = logging.getLogger(__name__)


def generate(recipe: Recipe, path: Path) -> store.Dataset:
    """Makes the sequences that `path` does not hold yet."""
    maker = functools.cache(lambda: maker_of(recipe))  # A whole data set needs its source no more.
    if store.is_dataset(path):
        dataset = store.Dataset.open(path, write=True)
        folders.require_same(path, dataclasses.asdict(Recipe.from_dict(dataset.recipe)), dataclasses.asdict(recipe))
    else:
        folders.require_unused(path, "data set")
        dataset = _begin(recipe, maker(), path)

    def make(index: int) -> None:
        dataset.write(index, _sequences(maker(), dataset.attributes["deltas"], index, recipe.seed))

    if missing := dataset.missing(verify=True):
        with ThreadPoolExecutor(maker().threads) as pool, contextlib.closing(pool.map(make, missing)) as made:  # type: ignore[type-var]
            for _ in progress.track(missing, f"Making {recipe.system}"):
                next(made)
    return dataset


def _begin(recipe: Recipe, maker: Maker, path: Path) -> store.Dataset:
    deltas = dict(maker.deltas)
    if probes := recipe.probes or maker.probes:
        deltas = {name: _calibrated(maker, name, probes, recipe.band) for name in progress.track(deltas, "Calibrating")}
    # Made first, so that a recipe that cannot work leaves no folder that would refuse the corrected one.
    first = _sequences(maker, deltas, 0, recipe.seed)
    *grid, _ = next(iter(first.values())).shape
    channels = {name: frames.shape[-1] for name, frames in first.items()}
    attributes = {"recipe": dataclasses.asdict(recipe), "deltas": deltas, "noise": maker.noise, **maker.attributes}
    dataset = store.Dataset.create(path, count=recipe.count, grid=grid, channels=channels, **attributes)
    dataset.write(0, first)
    return dataset


def _sequences(maker: Maker, deltas: Mapping[str, float], index: int, seed: int) -> Sequences:
    parameter, delta = list(deltas.items())[index % len(deltas)]
    sequences = maker.sequences("sequence", index, parameter, delta)
    if not all(np.isfinite(frames).all() for frames in sequences.values()):
        raise ValueError(f"Sequence {index} of seed {seed}, which varies {parameter}, is not finite.")
    return sequences


def _calibrated(maker: Maker, parameter: str, probes: int, band: tuple[float, float]) -> float:
    def allowed(delta: float) -> float:
        return float(np.clip(delta, *maker.limits))

    @functools.cache
    def correlation(delta: float) -> float:
        made = (maker.sequences(f"probe {parameter}", probe, parameter, delta) for probe in range(probes))
        return float(np.mean([scoring.mse_correlation(frames) for fields in made for frames in fields.values()]))

    found, reached = calibration.calibrate(lambda d: correlation(allowed(d)), maker.deltas[parameter], band=band)
    remark = "" if band[0] <= reached <= band[1] else ", the closest to the band that was found"
    _log.info("%s: step %.3g, MSE correlation %.2f%s", parameter, allowed(found), reached, remark)
    return allowed(found)
