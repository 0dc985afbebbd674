"""What the metric's experiments share: data and trained networks, each made once and then found again."""

import dataclasses
import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import tyro

from experiments.workplace import Workplace
from jvolsim.data import batching, store
from jvolsim.data.cutouts import resized
from jvolsim.data.store import Dataset
from jvolsim.metric import Metric, load_metric
from jvolsim.training import loop, metric_settings, metric_task
from jvolsim.training.metric_settings import Settings

TRAINING = ("adv", "bur", "liq", "smo")
VALIDATION = tuple(f"{name}-validation" for name in TRAINING)
_OWN_TESTS = ("advd", "liqn", "sha", "wav")
_OUTSIDE_TESTS = ("iso", "cha", "mhd", "tra", "sf")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Preset:
    settings: Settings
    epochs: float
    validations: int
    patience: int | None


PRESETS = {
    # At the paper's rate, this little training would change nothing.
    "small": Preset(
        settings=dataclasses.replace(
            metric_settings.PAPER,
            loss=dataclasses.replace(metric_settings.PAPER.loss, frames=5),
            start="smooth",
            rate=1.5e-3,
            scale_rate=True,
            channel_rate=5e-4,
            schedule="cosine",
        ),
        epochs=0.6,
        validations=1,
        patience=None,
    ),
    "paper": Preset(settings=metric_settings.PAPER, epochs=30, validations=30, patience=5),
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Lab(Workplace):
    """Where the work is kept. Run it again to resume. Sets from JHTDB and ScalarFlow are used if they are there."""

    halved: Annotated[bool, tyro.conf.Suppress] = False
    """Work on copies of the data sets at half their resolution."""

    @property
    def settings(self) -> Settings:
        return PRESETS[self.preset].settings

    @property
    def tests(self) -> tuple[str, ...]:
        """Our own turbulence stands in where there is no Iso."""
        outside = [name for name in _OUTSIDE_TESTS if self.holds(name)]
        return (*_OWN_TESTS, *["turbulence"] * ("iso" not in outside), *outside)

    def holds(self, name: str) -> bool:
        return store.is_dataset(self.data / self.preset / name)

    @functools.cache  # noqa: B019 (a lab lives as long as the program)
    def dataset(self, name: str, group: str | None = None) -> Dataset:
        path = self.data / (group or self.preset) / name
        if self.halved:
            return _halved(dataclasses.replace(self, halved=False).dataset(name), path.with_name(f"{name}-halved"))
        if name.partition("-")[0] in _OUTSIDE_TESTS:
            return Dataset.open(path).complete()
        return self.generated(name, group)

    def trained(self, name: str, settings: Settings, data: Sequence[str] = TRAINING) -> Metric:
        """Whatever its data and batch, a network sees as many sequences as the preset's epochs of the usual data."""
        preset = PRESETS[self.preset]
        steps = math.ceil(preset.epochs * sum(len(self.dataset(usual)) for usual in TRAINING) / settings.batch)
        budget = loop.Budget(
            steps=steps, validate_every=math.ceil(steps / preset.validations), patience=preset.patience
        )
        sets, validation = ([self.dataset(one) for one in names] for names in (data, VALIDATION))
        metric_task.train_metric(sets, self.run(name), settings, budget, validation=validation)
        return load_metric(self.run(name))

    def untrained(self, settings: Settings) -> Metric:
        items = batching.items_of([self.dataset(name) for name in TRAINING])
        return Metric(metric_task.untrained(dataclasses.replace(settings, start="pytorch"), items))

    def run(self, name: str) -> Path:
        return self.folder / "runs" / name.replace(" ", "-")


def _halved(whole: Dataset, path: Path) -> Dataset:
    names, grid = whole.attributes["channels"], [size // 2 for size in whole.grid[1:]]
    if not store.is_dataset(path):
        Dataset.create(path, **{**whole.attributes, "version": store.FORMAT_VERSION, "grid": [whole.grid[0], *grid]})
    half = Dataset.open(path, write=True)
    for simulation in half.missing():
        fields = {name: whole.read(simulation * len(names) + i) for i, name in enumerate(names)}
        half.write(simulation, {name: np.stack([resized(frame, grid) for frame in fields[name]]) for name in names})
    return half
