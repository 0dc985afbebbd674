"""What the surrogates' experiments share: a list of independent trials, each trained and scored once."""

import dataclasses
import functools
import json
import statistics
import tempfile
import timeit
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import jax
import numpy as np

from experiments import climate
from experiments.workplace import Workplace
from jvolsim import folders
from jvolsim.cli import console
from jvolsim.data import flows, windows
from jvolsim.data.recipe import Recipe
from jvolsim.data.store import Dataset
from jvolsim.data.trajectories import Trajectories, open_trajectories
from jvolsim.metric import load_metric
from jvolsim.shards import Shard
from jvolsim.surrogate import MODELS, Architecture, Surrogate, errors, storage
from jvolsim.surrogate.models import Name
from jvolsim.surrogate.networks import Wiring
from jvolsim.training import loop, surrogate_evaluation, surrogate_settings
from jvolsim.training.run import Run
from jvolsim.training.surrogate_settings import Loss
from jvolsim.training.surrogate_task import train_surrogate

PLASMA = "hasegawa-wakatani"


class System(NamedTuple):
    """As in the paper."""

    history: int
    steps: int
    """Of a scored rollout."""
    rollouts: int
    epochs: int
    batch: int
    seeds: int
    alphas: Mapping[Name, float]
    """The scale of each model's learning rate. Other models are not run."""


def _each(*alphas: float) -> dict[Name, float]:
    return dict(zip(MODELS, alphas, strict=True))


SYSTEMS = {
    "smoke2d": System(4, 10, 30, 80, 40, 3, _each(1, 0.25, 1, 0.125, 1, 1)),
    "smoke3d": System(4, 16, 30, 10, 20, 3, {"unet_base": 1, "mwnet": 1}),
    "shallow-water": System(2, 9, 30, 80, 36, 3, _each(0.25, 0.25, 0.25, 0.25, 1, 1)),
    "kolmogorov": System(1, 16, 10, 32, 20, 6, _each(0.25, 0.125, 0.25, 0.25, 1, 0.25)),
    PLASMA: System(1, 16, 10, 160, 40, 6, _each(*[0.25] * 6)),
}
SMALL = {
    "smoke2d": (2000, 8),
    "smoke3d": (800, 4),
    "shallow-water": (2000, 4),
    "kolmogorov": (2000, 4),
    PLASMA: (2000, 8),
}
"""The steps and the batch of the small preset."""
SMALL_ALPHA = 0.5
"""One for all models: the paper's differ eightfold, which would decide so short a race."""
LOSS_STEPS = {"small": {2: 1000, 3: 500}, "paper": {2: 50_000, 3: 20_000}}
"""By the number of space axes."""
WIDTHS = {"small": (4, 8), "paper": (4, 8, 16, 32, 64)}
HEADLINE_SEEDS = (2, 12, 22)


@dataclasses.dataclass(frozen=True)
class Trial:
    system: str
    model: Name
    width: int
    seed: int = HEADLINE_SEEDS[0]
    waves: int | None = None
    wiring: Wiring | None = None
    minutes: float | None = None
    """Train by our default recipe for so long, in place of the paper's."""
    loss: Loss | None = None
    """Train by our default recipe with this loss, for `LOSS_STEPS`."""
    weights: Path | None = None
    """Of the metric in that loss, if not the shipped ones."""

    def __post_init__(self) -> None:
        # The usual choice goes unnamed, and so is a trial that the fronts have too.
        usual = Architecture(model=self.model).build(1)
        for name in ("waves", "wiring"):
            if getattr(self, name) == getattr(usual, name, None) and not (self.minutes or self.loss):
                object.__setattr__(self, name, None)

    @property
    def name(self) -> str:
        variant = f"-{self.waves}waves" * bool(self.waves) + f"-{self.wiring}" * bool(self.wiring)
        variant += f"-default{self.minutes}min" * bool(self.minutes) + f"-{self.loss}" * bool(self.loss)
        variant += f"-{self.weights.stem}" if self.weights else ""
        return f"{self.system}/{self.model}{variant}-width{self.width}-seed{self.seed}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Result:
    parameters: int
    training_seconds: float
    """The steps at their usual pace, so without compilation and validation."""
    rollout_seconds: float
    validation: float
    """The mean scaled L2 of short rollouts on the validation split. All choices are made on it."""
    errors: list[float]
    """The scaled L2 at each step of the test rollouts. It is infinite from where one diverges."""
    climate: dict[str, float]
    """For the plasma, the errors of a long rollout's statistics."""

    @property
    def error(self) -> float:
        """The paper's headline figure."""
        return self.climate.get(climate.HEADLINE, self.errors[-1])


class ShardFinished(SystemExit):
    """Other shards have trials left, so there is nothing to show yet."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Sweep(Workplace):
    """Where the work is kept, and which part of it to do. Run an experiment again, and it resumes."""

    systems: tuple[str, ...] = tuple(SYSTEMS)
    shard: str = "0/1"
    """i/n trains every n-th trial from number i, as one job of an array. Run it once more without, for the figures."""

    def __post_init__(self) -> None:
        if unknown := set(self.systems) - set(SYSTEMS):
            raise ValueError(f"Unknown system {unknown.pop()!r}: expected some of {', '.join(SYSTEMS)}.")

    @property
    def widths(self) -> tuple[int, ...]:
        return WIDTHS[self.preset]

    def seeds(self, system: str) -> range:
        """Those that every model gets."""
        return range(2, 10 * (SYSTEMS[system].seeds if self.preset == "paper" else 1), 10)

    def results(self, trials: Sequence[Trial]) -> dict[Trial, Result]:
        for trial in Shard.parse(self.shard).of(trials):
            if not self._file(trial).exists():
                console.say(f"Training {trial.name}")
                figures = dataclasses.asdict(self._scored(trial))
                folders.write_whole(self._file(trial), json.dumps(figures).encode())
        if left := sum(not self._file(trial).exists() for trial in trials):
            console.say(f"This shard is done. The others have {left} trials left.")
            raise ShardFinished
        return {trial: Result(**folders.read_json(self._file(trial))) for trial in trials}

    def fronts(self, systems: Sequence[str]) -> dict[Trial, Result]:
        """Every model at every width, and more seeds for the headline pair."""
        models = [(system, model) for system in systems for model in SYSTEMS[system].alphas]
        found = self.results([Trial(s, m, w, seed) for s, m in models for w in self.widths for seed in self.seeds(s)])
        pairs = [trial for system in systems for trial in self.headline(system, found)]
        return found | self.results([dataclasses.replace(t, seed=seed) for t in pairs for seed in HEADLINE_SEEDS])

    def headline(self, system: str, found: Mapping[Trial, Result]) -> tuple[Trial, Trial]:
        """MW-Net and the best baseline, each at its best width, by the first seed's validation error."""
        first = [trial for trial in found if (trial.system, trial.seed) == (system, HEADLINE_SEEDS[0])]
        ranked = sorted(first, key=lambda trial: found[trial].validation)
        return next(t for t in ranked if t.model == "mwnet"), next(t for t in ranked if t.model != "mwnet")

    @functools.cache  # noqa: B019 (a sweep lives as long as the program)
    def dataset(self, system: str) -> Dataset:
        (self.data / self.preset).mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(self.data / self.preset / f".{system}.lock"):  # The first shard makes it.
            return self.generated(system)

    def trajectories(self, system: str) -> Trajectories:
        return open_trajectories([self.dataset(system).path])

    def run(self, trial: Trial) -> Path:
        return self.folder / "surrogates" / trial.name

    def tests(self, trial: Trial) -> tuple[Surrogate, list[surrogate_evaluation.Example]]:
        surrogate, origin = storage.read(self.run(trial))
        runs, system = windows.unseen(self.trajectories(trial.system), origin["seen"]), SYSTEMS[trial.system]
        return surrogate, surrogate_evaluation.examples(runs, surrogate, system.steps, system.rollouts)

    def solver_seconds(self, system: str) -> float:
        """For as many frames as a scored rollout has."""

        def measure() -> float:
            recipe = Recipe.from_dict(self.dataset(system).recipe)
            flow = flows.flow_of(system, recipe.size, recipe.constants)
            start, frames = flow.start(jax.random.key(0)), range(SYSTEMS[system].steps)
            return _seconds(lambda: functools.reduce(lambda state, _: flow.advance(state), frames, start))

        return float(self.remembered(f"solver-seconds/{system}", measure))

    def _file(self, trial: Trial) -> Path:
        return self.run(trial) / "result.json"

    def _recipe(self, trial: Trial) -> tuple[surrogate_settings.Settings, loop.Budget]:
        if trial.minutes:
            return surrogate_settings.RECIPES["default"], loop.Budget(minutes=trial.minutes)
        if trial.loss:
            steps = LOSS_STEPS[self.preset][len(self.dataset(trial.system).grid) - 1]
            return dataclasses.replace(surrogate_settings.RECIPES["default"], loss=trial.loss), loop.Budget(steps=steps)
        system = SYSTEMS[trial.system]
        paper = dataclasses.replace(surrogate_settings.PAPER, loss="mse" if trial.system == PLASMA else "l2")
        if self.preset == "small":
            steps, batch = SMALL[trial.system]
            return dataclasses.replace(paper, rate=0.01 * SMALL_ALPHA, batch=batch), loop.Budget(steps=steps)
        rate = 0.01 * system.alphas[trial.model]
        return dataclasses.replace(paper, rate=rate, batch=system.batch, epochs=system.epochs), loop.Budget()

    def _trained(self, trial: Trial) -> loop.Standing:
        data, (recipe, budget) = self.trajectories(trial.system), self._recipe(trial)
        network = dataclasses.replace(
            recipe.network, model=trial.model, width=trial.width, waves=trial.waves, wiring=trial.wiring
        )
        settings = dataclasses.replace(recipe, network=network, history=SYSTEMS[trial.system].history, seed=trial.seed)
        if trial.minutes:
            with tempfile.TemporaryDirectory() as scratch:  # Compiles into the cache, so that the minutes go to steps.
                train_surrogate(data, Path(scratch), settings, loop.Budget(steps=1))
        # As in the paper, the last weights count.
        budget = dataclasses.replace(budget, validate_every=2**31)
        metric = load_metric(trial.weights) if trial.weights else None
        return train_surrogate(data, self.run(trial), settings, budget, metric=metric)

    def _scored(self, trial: Trial) -> Result:
        standing = self._trained(trial)
        surrogate, cases = self.tests(trial)
        start, length = np.split(cases[0].frames, [surrogate.history])[0], len(cases[0].frames) - surrogate.history
        return Result(
            parameters=surrogate.parameter_count,
            training_seconds=standing.step * _pace(Run.open(self.run(trial))),
            rollout_seconds=_seconds(lambda: surrogate.stepper.rollout(surrogate.params, start, length)),
            validation=np.inf if standing.best_score is None else -standing.best_score,
            errors=np.mean([_errors(surrogate, case.frames) for case in cases], axis=0).tolist(),
            climate=climate.errors(self.curves(trial), self.true_curves()[0]) if trial.system == PLASMA else {},
        )

    def curves(self, trial: Trial) -> climate.Curves | None:
        """Of one long rollout from the first test frame. None if it diverges."""
        surrogate, origin = storage.read(self.run(trial))
        (test,) = windows.unseen(self.trajectories(PLASMA), origin["seen"])
        frames = np.asarray(surrogate.rollout(test[:1], climate.STEPS))
        diverged = errors.first_diverged(*map(surrogate.scales.standard, (frames, test[0])))
        return climate.curves(frames, surrogate.fields) if diverged is None else None

    @functools.cache  # noqa: B019
    def true_curves(self) -> list[climate.Curves]:
        """Of the whole run, and of its two halves."""
        data = self.trajectories(PLASMA)
        frames = np.asarray(data.runs[0])
        return [climate.curves(part, data.fields) for part in (frames, *np.array_split(frames, 2))]


def _errors(surrogate: Surrogate, frames: np.ndarray) -> np.ndarray:
    predicted, by_field = surrogate_evaluation.predict(surrogate, frames)
    diverged = errors.first_diverged(predicted, frames[surrogate.history - 1])
    return np.where(np.arange(len(predicted)) < (np.inf if diverged is None else diverged), by_field.mean(1), np.inf)


def _pace(run: Run) -> float:
    """Seconds a step: the median over ten parts of the run, the first steps aside."""
    records = [(record["step"], record["seconds"]) for record in run.records() if "loss" in record]
    steps, seconds = np.diff(np.array([(0, 0), *records])[len(records) > 1 :: max(len(records) // 10, 1)], axis=0).T
    return float(np.median(seconds / steps))


def _seconds(work: Callable[[], Any]) -> float:
    return statistics.median(timeit.repeat(lambda: jax.block_until_ready(work()), number=1, repeat=6)[1:])
