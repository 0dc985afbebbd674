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
from typing import Any, NamedTuple

import filelock
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array, Float, PRNGKeyArray
from orbax.checkpoint import v1 as ocp

from jvolsim import nn, progress
from jvolsim.training.run import Run

Tree = Any
Losses = Callable[[PRNGKeyArray, Tree, Tree], Float[Array, " example"]]
"""From a key for each example, the parameters, and those examples."""

_log = logging.getLogger(__name__)
_DEFAULT_STEPS = 2000
_READ_AHEAD = 2
_RECORD_EVERY = 10
_EXAMPLES = "examples"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Task:
    """What to train, and on what."""

    init: Callable[[], Tree]
    """The parameters at step 0."""
    batch: Callable[[int], Tree]
    """The NumPy arrays of a step, with examples along their first axis. They depend on nothing but the step."""
    batch_size: int
    chunk: int | None = None
    """The most examples that a device differentiates at once, which bounds the memory."""
    loss: Losses
    optimizer: optax.GradientTransformation
    schedule: Callable[[float], float]
    """Multiplies the optimiser's updates, given the fraction of the budget that is spent."""
    validate: Callable[[Tree], Mapping[str, Any]]
    """Figures for the log, among them a `score` for which higher is better."""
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


@dataclasses.dataclass(frozen=True, kw_only=True)
class Standing:
    """How far a run has come."""

    step: int = 0
    seconds: float = 0
    best_step: int | None = None
    best_score: float | None = None
    stale: int = 0
    """Validations since the best."""


class _State(NamedTuple):
    params: Tree
    moments: optax.OptState
    best: Tree


def train(task: Task, budget: Budget, run: Run, *, devices: Sequence[jax.Device] | None = None) -> Standing:
    """Trains from the run's last checkpoint, or from the start.

    The batch is shared among as many of `devices`, by default the local ones, as divide it evenly.
    """
    mesh = mesh_for(task.batch_size, devices)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(run.path / ".lock", blocking=False))
        except filelock.Timeout as error:
            raise OSError(f"Another process is training in {run.path}.") from error
        keep_last = ocp.training.preservation_policies.LatestN(1)
        checkpoints = stack.enter_context(
            ocp.training.Checkpointer(run.checkpoints, preservation_policy=keep_last, cleanup_tmp_directories=True)
        )
        return _train(task, budget, run, mesh, checkpoints)


def _train(task: Task, budget: Budget, run: Run, mesh: Mesh, checkpoints: ocp.training.Checkpointer) -> Standing:
    saved = time.monotonic()
    state, standing = _restore(task, mesh, checkpoints)
    started = task.began - standing.seconds
    run.rewind_log(standing.step)
    update, losses = update_function(task.loss, task.optimizer, mesh, chunk=task.chunk, seed=task.seed), []

    def validate(state: _State, standing: Standing) -> tuple[_State, Standing]:
        figures = task.validate(state.params)
        run.record({"step": standing.step, "seconds": round(standing.seconds, 1), **figures})
        _log.info("Step %d: validation score %.4f", standing.step, score := figures["score"])
        standing = dataclasses.replace(standing, stale=standing.stale + 1)
        if not (math.isfinite(score) and (standing.best_score is None or score > standing.best_score)):
            return state, standing
        best = jax.tree.map(jnp.copy, state.params)  # The next update takes over the parameters' memory.
        return state._replace(best=best), dataclasses.replace(
            standing, best_step=standing.step, best_score=score, stale=0
        )

    with contextlib.closing(_read_ahead(task.batch, standing.step)) as batches:
        while not budget.is_over(standing):
            rate = np.float32(task.schedule(budget.spent(standing)))
            params, moments, loss = update(state.params, state.moments, next(batches), np.int32(standing.step), rate)
            state = _State(params, moments, state.best)
            losses.append(float(loss))
            standing = dataclasses.replace(standing, step=standing.step + 1, seconds=time.monotonic() - started)
            if not math.isfinite(losses[-1]):
                raise FloatingPointError(f"The loss is {losses[-1]} at step {standing.step}. Try a lower rate.")
            progress.report("Training", min(budget.spent(standing), 1), f"step {standing.step}, loss {losses[-1]:.3g}")

            due = standing.step % budget.validate_every == 0 or budget.is_over(standing)
            if due or standing.step % _RECORD_EVERY == 0:
                figures = {"loss": float(np.mean(losses)), "schedule": float(rate)}
                run.record({"step": standing.step, "seconds": round(standing.seconds, 1), **figures})
                losses.clear()
            if due:
                state, standing = validate(state, standing)
            if due or time.monotonic() - saved > budget.save_seconds:
                checkpoints.save(
                    standing.step, state._asdict(), custom_metadata=dataclasses.asdict(standing), force=True
                )
                _export(task, state, standing)
                saved = time.monotonic()
    return standing


def _restore(task: Task, mesh: Mesh, checkpoints: ocp.training.Checkpointer) -> tuple[_State, Standing]:
    params, everywhere = task.init(), NamedSharding(mesh, PartitionSpec())
    state = _State(params, task.optimizer.init(params), params)
    if checkpoints.latest is None:
        # Updates take over their inputs' memory, so no two leaves may share any.
        return jax.tree.map(lambda leaf: jax.device_put(np.array(leaf), everywhere), state), Standing()
    like = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape, leaf.dtype, sharding=everywhere), state._asdict())
    stored: Any = checkpoints.load(abstract_state=like)
    figures: Any = checkpoints.metadata().custom_metadata
    state, standing = _State(**stored), Standing(**figures)
    _log.info("Resuming from step %d", standing.step)
    _export(task, state, standing)  # The run may have been killed between a checkpoint and its export.
    return state, standing


def _export(task: Task, state: _State, standing: Standing) -> None:
    task.export(state.params if standing.best_step is None else state.best)


def mesh_for(batch_size: int, devices: Sequence[jax.Device] | None = None) -> Mesh:
    available = list(devices or jax.local_devices())
    return Mesh(np.array(available[: _largest_divisor(batch_size, len(available))]), _EXAMPLES)


def _largest_divisor(number: int, most: int) -> int:
    return max(n for n in range(1, most + 1) if number % n == 0)


def update_function(
    losses: Losses, optimizer: optax.GradientTransformation, mesh: Mesh, *, chunk: int | None = None, seed: int = 0
) -> Callable[..., tuple[Tree, optax.OptState, Array]]:
    """One step: from the parameters, the optimiser's state, a batch, the step's number and the schedule's factor."""
    split, whole = PartitionSpec(_EXAMPLES), PartitionSpec()

    @functools.partial(jax.shard_map, mesh=mesh, in_specs=(whole, split, split), out_specs=whole)
    def loss_and_gradient(params: Tree, keys: PRNGKeyArray, batch: Tree) -> tuple[Array, Tree]:
        # The gradient of a replicated argument would be summed over the devices for every chunk.
        own = jax.lax.pcast(params, _EXAMPLES, to="varying")
        size = _largest_divisor(len(keys), chunk or len(keys))
        count = len(keys) * mesh.size

        def share(keys: PRNGKeyArray, examples: Tree) -> tuple[Array, Tree]:
            return jax.value_and_grad(lambda p: jnp.sum(losses(keys, p, examples)) / count)(own)

        if size == len(keys):
            return jax.lax.psum(share(keys, batch), _EXAMPLES)
        chunks = jax.tree.map(lambda leaf: leaf.reshape(-1, size, *leaf.shape[1:]), (keys, batch))
        zero = jax.lax.pcast(optax.tree.zeros_like((jnp.float32(0), params)), _EXAMPLES, to="varying")
        total, _ = jax.lax.scan(lambda total, part: (optax.tree.add(total, share(*part)), None), zero, chunks)
        return jax.lax.psum(total, _EXAMPLES)

    @functools.partial(jax.jit, donate_argnums=(0, 1), compiler_options=nn.compiler_options(list(mesh.devices)))
    def update(params: Tree, moments: optax.OptState, batch: Tree, step: Array, rate: Array) -> tuple[Tree, ...]:
        keys = jax.random.split(jax.random.fold_in(jax.random.key(seed), step), len(jax.tree.leaves(batch)[0]))
        loss, gradient = loss_and_gradient(params, keys, batch)
        updates, moments = optimizer.update(gradient, moments, params)
        return optax.apply_updates(params, optax.tree.scale(rate, updates)), moments, loss

    return update


def _read_ahead(batch: Callable[[int], Tree], first: int) -> Generator[Tree, None, None]:
    with ThreadPoolExecutor(1) as reader:
        pending = collections.deque(reader.submit(batch, first + ahead) for ahead in range(_READ_AHEAD))
        for step in itertools.count(first + _READ_AHEAD):
            pending.append(reader.submit(batch, step))
            yield pending.popleft().result()
