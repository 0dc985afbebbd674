"""Fills a data set from its recipe. Each sequence depends on the recipe and its own number alone."""

import dataclasses
import functools
import logging
from collections.abc import Mapping, Sequence

import numpy as np

from jvolsim import folders, nn, progress
from jvolsim.buckets import Place
from jvolsim.data import calibration, store
from jvolsim.data.makers import Maker, maker_of, sequences_a_run
from jvolsim.data.recipe import Recipe
from jvolsim.data.systems import Sequences
from jvolsim.metric import scoring
from jvolsim.shards import WHOLE, Shard

_log = logging.getLogger(__name__)


def generate(recipe: Recipe, path: Place, shard: Shard = WHOLE) -> store.Dataset:
    """Makes those of the shard's sequences that `path` does not hold yet."""
    maker = functools.cache(lambda: maker_of(recipe))  # A whole data set needs its source no more.
    own = shard.of(range(0, recipe.count, size := sequences_a_run(recipe)))
    if store.is_begun(path):
        dataset = _require_same(store.Dataset.open(path, write=True), recipe)
    else:
        dataset = _begin(recipe, maker(), path, min(own, default=0))

    def make(indices: Sequence[int]) -> None:
        for index in indices:
            dataset.write(index, _sequences(maker(), dataset.attributes["deltas"], index, recipe.seed))

    if runs := [*filter(None, (dataset.unreadable(range(recipe.count)[first : first + size]) for first in own))]:
        nn.spread(make, runs, values=maker().values, task=f"Making {recipe.system}")
    return dataset


def _begin(recipe: Recipe, maker: Maker, path: Place, index: int) -> store.Dataset:
    deltas = dict(maker.deltas)
    if probes := recipe.probes or maker.probes:
        deltas = {name: _calibrated(maker, name, probes, recipe.band) for name in progress.track(deltas, "Calibrating")}
    # Made first, so that a recipe that cannot work leaves no folder that would refuse the corrected one.
    first = _sequences(maker, deltas, index, recipe.seed)
    *grid, _ = next(iter(first.values())).shape
    channels = {name: frames.shape[-1] for name, frames in first.items()}
    attributes = {"recipe": dataclasses.asdict(recipe), "deltas": deltas, "noise": maker.noise, **maker.attributes}
    dataset = store.Dataset.create(path, count=recipe.count, grid=grid, channels=channels, **attributes)
    # Another shard may have come first and, on other hardware, calibrated otherwise.
    if _require_same(dataset, recipe).attributes["deltas"] == deltas:
        dataset.write(index, first)
    return dataset


def _require_same(dataset: store.Dataset, recipe: Recipe) -> store.Dataset:
    folders.require_same(dataset.path, *map(dataclasses.asdict, (Recipe.from_dict(dataset.recipe), recipe)))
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
