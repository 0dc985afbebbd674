"""Training a surrogate: what it gives the loop."""

import dataclasses
import functools
import hashlib
import logging
import math
import time
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jvolsim import folders, hosts, nn
from jvolsim.buckets import Place
from jvolsim.data import windows
from jvolsim.data.trajectories import Reading, Trajectories, matched_to
from jvolsim.metric import Metric, load_metric
from jvolsim.surrogate import Stepper, Surrogate, networks, storage
from jvolsim.training import loop, soap, surrogate_evaluation
from jvolsim.training.run import Run, digest
from jvolsim.training.surrogate_losses import losses
from jvolsim.training.surrogate_settings import Settings, paper_schedule, stored

BUDGET = loop.Budget(validate_every=1000)

_log = logging.getLogger(__name__)
_VALIDATION_ROLLOUTS = 16
_VALIDATION_STEPS = 8
_WARM_UP_STEPS = 50


def train_surrogate(
    data: Trajectories,
    out: Place,
    settings: Settings,
    budget: loop.Budget = BUDGET,
    *,
    reading: Reading = Reading(),  # noqa: B008
    init: Place | None = None,
    metric: Metric | None = None,
    devices: Sequence[jax.Device] | None = None,
) -> loop.Standing:
    """Trains in the run folder `out`, or resumes there. `reading` is kept, for other data to be read alike.

    `metric` is the one in a volsim loss, by default the shipped one.
    """
    if metric and "volsim" not in settings.loss:
        raise ValueError(f"The loss {settings.loss} has no use for a metric. Give --loss volsim or l2+volsim.")
    metric = (metric or load_metric()) if "volsim" in settings.loss else None
    began = time.monotonic()
    start, origin = storage.read(init) if init else (None, {"seen": {}})
    if start is not None:
        data = matched_to(start, data, named=bool(reading.field))
        wrapped = start.stepper.periodic
        settings = dataclasses.replace(settings, network=start.stepper.architecture, history=start.history)
    else:
        wrapped = settings.wrapped_axes(len(data.grid), data.periodic)
    names = tuple(axis for axis, wraps in zip("xyz", wrapped, strict=False) if wraps)
    settings = dataclasses.replace(settings, periodic=names or ("none",))
    window = settings.history + settings.unroll
    training, validation, seen = windows.split(data, window)
    starts = windows.count(training, window)
    _log.info("Read %s. Periodic axes: %s.", data, ", ".join(names) or "none")
    _log.info("Training on %d windows, and validating on %d.", starts[-1], windows.count(validation, window)[-1])
    surrogate = start or _untrained(settings, data, training, wrapped)
    stepper, scales = surrogate.stepper, surrogate.scales
    examples = surrogate_evaluation.examples(validation, surrogate, _VALIDATION_STEPS, _VALIDATION_ROLLOUTS)
    held_out = [example.frames for example in examples]

    description = {"model": "surrogate", **dataclasses.asdict(settings), "init": start and digest(start.params)}
    description |= {"data": f"{data} ({hashlib.sha256(str(seen).encode()).hexdigest()[:8]})"}
    description |= {"reading": reading.as_dict(), "weights": metric and digest(metric.weights)}
    run = Run.begin(out, description, complete=lambda old: {**old, **dataclasses.asdict(stored(old))})
    origin = {"seen": origin["seen"] | seen, "reading": reading.as_dict(), "grid": data.grid}
    origin |= {"time_step": data.time_step, "orientation": data.orientation}
    copy = out / "staged"

    @functools.cache  # On first use, when the loop has locked the run.
    def batches() -> windows.Batches:
        hosts.on_first(lambda: folders.remove(copy))
        runs = windows.staged(training, scales, copy, seekable=data.seekable)
        return windows.Batches(runs=runs, starts=starts, window=window, size=settings.batch, seed=settings.seed)

    def validate(params: Any) -> dict[str, Any]:
        def scaled_l2(frames: np.ndarray) -> list[list[float]]:
            return surrogate_evaluation.predict(surrogate.replace(params=params), frames)[1].tolist()

        found = hosts.shared(lambda own: nn.spread(scaled_l2, own, values=held_out[0].size), held_out)
        errors = np.mean(found, axis=(0, 2))
        return {"score": -float(errors.mean()), "errors": errors.round(6).tolist() * bool(np.isfinite(errors).all())}

    task = loop.Task(
        init=lambda: surrogate.params,
        batch=lambda step, places: batches()(step, places),
        batch_size=settings.batch,
        chunk=nn.at_once(math.prod(data.grid) * settings.network.width * settings.unroll),
        loss=lambda _, params, frames: losses(settings, stepper, metric, params, frames),
        optimizer=optimizer(settings),
        schedule=functools.partial(paper_schedule, epochs=settings.epochs) if settings.schedule == "paper" else _linear,
        validate=validate,
        export=lambda params: folders.write_whole(
            out / storage.FILE_NAME, storage.serialise(surrogate.replace(params=params), origin)
        ),
        seed=settings.seed,
        began=began,
    )
    if settings.epochs and not budget.steps:
        budget = dataclasses.replace(budget, steps=math.ceil(settings.epochs * starts[-1] / settings.batch))
    try:
        return loop.train(task, budget, run, devices=devices)
    finally:
        if batches.cache_info().misses and hosts.is_first():
            folders.remove(copy)


def _untrained(settings: Settings, data: Trajectories, training: Sequence[Any], wrapped: tuple[bool, ...]) -> Surrogate:
    scales, correlation = windows.statistics(training, data.fields)
    carry = np.clip(correlation, 0, 1) * settings.increment
    stepper = Stepper(
        architecture=settings.network,
        periodic=wrapped,
        history=settings.history,
        carry=tuple(carry.tolist()),
        change=tuple(np.sqrt(1 - carry**2).tolist()),
    )
    # It runs once, so optimising it, or compiling the default generator for each layer, takes longer than it saves.
    init = jax.jit(stepper.init, compiler_options={"xla_backend_optimization_level": 0})
    params = init(jax.random.key(settings.seed, impl="rbg"))
    if settings.increment:
        params[networks.HEAD] = jax.tree.map(jnp.zeros_like, params[networks.HEAD])
    return Surrogate(params, stepper, scales)


def optimizer(settings: Settings) -> optax.GradientTransformation:
    if settings.optimizer == "adam":
        scaling = optax.scale_by_adam()
    else:
        parts = {"kernels": soap.scale_by_soap(), "others": optax.flatten(optax.scale_by_adam(b2=0.99))}
        scaling = optax.partition(
            parts, functools.partial(jax.tree.map, lambda x: "kernels" if x.ndim > 1 else "others")
        )
    warm_up = _WARM_UP_STEPS if settings.schedule == "linear" else 1
    return optax.chain(
        scaling, optax.scale_by_schedule(lambda step: -settings.rate * jnp.minimum((step + 1) / warm_up, 1))
    )


def _linear(spent: float) -> float:
    return 1 - spent
