"""The training loop. It knows nothing of the model: a `Task` brings that."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import logging
import math
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
import optax

from jvolsim import cores, hosts, progress
from jvolsim.training.checkpoints import Checkpoints
from jvolsim.training.run import Run
from jvolsim.training.update import Division, Losses, Tree, update_function

_log = logging.getLogger(__name__)
_DEFAULT_STEPS = 2000
_RECORD_EVERY = 10


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """What to train, and on what."""

    init: Callable[[], Tree]
    """The parameters at step 0."""
    batch: Callable[[int, Sequence[int]], Tree]
    """From a step and places in its batch, and nothing else, to NumPy arrays with those examples first."""
    batch_size: int
    parts: int = 1
    """The pieces of work in one example that the loss divides along `update.PARTS`."""
    chunk: int | None = None
    """The most examples that a device differentiates at once, which bounds the memory."""
    loss: Losses
    optimizer: optax.GradientTransformation
    schedule: Callable[[float], float]
    """Multiplies the optimiser's updates, given the fraction of the budget that is spent."""
    validate: Callable[[Tree], Mapping[str, Any]]
    """Figures for the log, among them a `score` for which higher is better. They are the same on every host."""
    export: Callable[[Tree], None]
    """Writes the best parameters so far in the form that users load."""
    seed: int
    began: float = dataclasses.field(default_factory=time.monotonic)
    """When its preparation began, which counts as training time."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class Budget:
    """How long to train. Training ends at whichever limit comes first, and a resumed run may set others."""

    steps: int | None = None
    """By default 2000, unless there is a limit in minutes."""
    minutes: float | None = None
    """Of wall time over all resumptions, with compilation and validation."""
    validate_every: int = 200
    """Steps between validations."""
    patience: int | None = None
    """Stop after this many validations in a row without a better score."""
    save_seconds: float = 60
    """Time between checkpoints. Each validation saves one too."""

    def __post_init__(self) -> None:
        for name, value in dataclasses.asdict(self).items():
            if value is not None and not 0 < value < math.inf:
                raise ValueError(f"{name} must be above 0, got {value}.")

    def spent(self, standing: "Standing") -> float:
        steps = self.steps or (math.inf if self.minutes else _DEFAULT_STEPS)
        return max(standing.step / steps, standing.seconds / 60 / (self.minutes or math.inf))

    def is_over(self, standing: "Standing") -> bool:
        return self.spent(standing) >= 1 or standing.stale >= (self.patience or math.inf)

    def is_due(self, standing: "Standing") -> bool:
        """For a validation."""
        return standing.step % self.validate_every == 0 or self.is_over(standing)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0
    """Validations since the best."""


def train(task: Task, budget: Budget, run: Run, *, devices: Sequence[jax.Device] | None = None) -> Standing:
    """Trains from the run's last checkpoint, or from the start, on `devices` or those of all hosts."""
    division = Division.of(task.batch_size, task.parts, devices)
    if (used := min(division.mesh.size, task.batch_size * task.parts)) < (count := len(devices or jax.devices())):
        _log.info("A batch of %d has work for %d of the %d devices.", task.batch_size, used, count)
    with Checkpoints(run) as checkpoints:
        return _train(task, budget, division, checkpoints)


def _train(task: Task, budget: Budget, division: Division, checkpoints: Checkpoints) -> Standing:
    saved, standing = _restored(task, checkpoints)
    params, moments = division.everywhere((saved["params"], saved["moments"]))
    update = update_function(task.loss, task.optimizer, division, chunk=task.chunk, seed=task.seed)
    started, saved_at, unrecorded = task.began - standing.seconds, standing.seconds, list[jax.Array]()

    with contextlib.closing(_read_ahead(task, division, standing.step)) as batches:
        while not budget.is_over(standing):
            rate = np.float32(task.schedule(budget.spent(standing)))
            params, moments, loss = update(params, moments, next(batches), np.int32(standing.step), rate)
            # Waiting for the step before, and not this one, keeps the devices from waiting for us.
            losses = _finite(unrecorded, standing.step)
            unrecorded.append(loss)
            standing = dataclasses.replace(standing, step=standing.step + 1)
            recording = standing.step % _RECORD_EVERY == 0
            # Hosts must decide alike, so all read one clock. They wait for that, so it is done seldom.
            if recording or budget.is_due(standing) or not hosts.several():
                standing = dataclasses.replace(standing, seconds=hosts.on_first(lambda: time.monotonic() - started))
            due = budget.is_due(standing)
            saving = due or standing.seconds - saved_at > budget.save_seconds

            if recording or saving:
                losses = _finite(unrecorded, standing.step)
            if losses:
                detail = f"step {standing.step}, loss {losses[-1]:.3g}"
                progress.report("Training", min(budget.spent(standing), 1), detail)
            if recording or due:
                checkpoints.record(_moment(standing) | {"loss": float(np.mean(losses)), "schedule": float(rate)})
                unrecorded.clear()
            if saving:
                saved |= _on_host({"params": params, "moments": moments})
                if due:
                    standing = _validated(task, saved["params"], standing, checkpoints)
                    saved["best"] = saved["params" if standing.best_step == standing.step else "best"]
                checkpoints.save(saved, dataclasses.asdict(standing))
                _export(task, saved, standing)
                saved_at = hosts.on_first(lambda: time.monotonic() - started)
    return standing


def _restored(task: Task, checkpoints: Checkpoints) -> tuple[dict[str, Tree], Standing]:
    params = task.init()
    start = _on_host({"params": params, "moments": jax.jit(task.optimizer.init)(params), "best": params})
    saved, figures = checkpoints.restore(start)
    if (standing := Standing(**figures)).step:
        _log.info("Resuming from step %d", standing.step)
        _export(task, saved, standing)  # The run may have been killed between a checkpoint and its export.
    return saved, standing


def _finite(losses: Sequence[jax.Array], last_step: int) -> list[float]:
    values = [float(loss) for loss in losses]
    for step, value in enumerate(values, start=last_step - len(values) + 1):
        if not math.isfinite(value):
            raise FloatingPointError(f"The loss is {value} at step {step}. Try a lower rate.")
    return values


def _validated(task: Task, params: Tree, standing: Standing, checkpoints: Checkpoints) -> Standing:
    figures = task.validate(jax.device_put(params))
    checkpoints.record(_moment(standing) | dict(figures))
    _log.info("Step %d: validation score %.4f", standing.step, score := figures["score"])
    if math.isfinite(score) and (standing.best_score is None or score > standing.best_score):
        return dataclasses.replace(standing, best_step=standing.step, best_score=score, stale=0)
    return dataclasses.replace(standing, stale=standing.stale + 1)


def _export(task: Task, saved: Mapping[str, Tree], standing: Standing) -> None:
    hosts.on_first(lambda: task.export(saved["params" if standing.best_step is None else "best"]))


def _moment(standing: Standing) -> dict[str, Any]:
    return {"step": standing.step, "seconds": round(standing.seconds, 1)}


def _on_host(arrays: Tree) -> Tree:
    """A copy, since the next update takes over their memory."""
    return jax.tree.map(np.array, arrays)


def _read_ahead(task: Task, division: Division, first: int) -> Generator[Tree, None, None]:
    """Threads read the coming batches and copy them to the devices."""

    def batch(step: int) -> Tree:
        return division.batch(functools.partial(task.batch, step))

    yield batch(first)  # A task may prepare its data now, together with the other hosts.
    with ThreadPoolExecutor(count := cores.workers()) as readers:
        pending = collections.deque(readers.submit(batch, first + 1 + ahead) for ahead in range(count))
        for step in itertools.count(first + 1 + count):
            pending.append(readers.submit(batch, step))
            yield pending.popleft().result()
