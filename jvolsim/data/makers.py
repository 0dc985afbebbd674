"""For each kind of recipe, what makes its sequences."""

import dataclasses
import functools
import itertools
import math
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jvolsim import nn
from jvolsim.data import cutouts, flows, jhtdb, roles, systems
from jvolsim.data.cutouts import Cutouts
from jvolsim.data.field import CHANNEL, TIME, Field
from jvolsim.data.reading import read_field
from jvolsim.data.recipe import CUTOUTS, SCALAR_FLOW, TURBULENCE, Recipe
from jvolsim.data.systems import FRAMES, Sequences
from jvolsim.metric import scoring

OFFSET = "offset"
"""What method B varies. Its step is a multiple of the recipe's offset."""

_CUTOUTS_PER_RUN = 8
_SMALLEST_TURBULENCE = 16
_TURBULENCE_INTERVAL = 1.2  # Calibrated. Iso has 0.36, but its cut-outs are far smaller parts of the box.
_DEFAULT_PROBES = 24
_DRAWS = 50


@dataclasses.dataclass(frozen=True, kw_only=True)
class Maker:
    deltas: Mapping[str, float]
    """The parameters that sequences vary in turn, with their steps before calibration."""
    sequences: Callable[[str, int, str, float], Sequences]
    """From the name of a stream of random numbers, a place in it, a parameter and its step."""
    limits: tuple[float, float] = (0, math.inf)
    """Of the steps that calibration may choose."""
    probes: int = 0
    """Those to calibrate on, where the steps are only a guess."""
    noise: float | None = None
    attributes: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    """More for the data set to state."""
    values: int | None = None
    """About how many a simulation holds. None where sequences come from a source that takes one reader at a time."""


def maker_of(recipe: Recipe) -> Maker:
    if recipe.system in systems.SYSTEMS:
        return _simulated(recipe)
    if recipe.system in flows.SYSTEMS:
        return _trajectories(recipe)
    return {CUTOUTS: _from_files, TURBULENCE: _turbulence, SCALAR_FLOW: _scalar_flow}.get(recipe.system, _from_jhtdb)(
        recipe
    )


def sequences_a_run(recipe: Recipe) -> int:
    """How many in a row come from one simulation, and so are best made by one worker."""
    return _CUTOUTS_PER_RUN if recipe.system == TURBULENCE else 1


def _simulated(recipe: Recipe) -> Maker:
    system = systems.SYSTEMS[recipe.system]
    noise = system.noise if recipe.noise is None else recipe.noise

    def sequences(stream: str, index: int, parameter: str, delta: float) -> Sequences:
        key = _key(recipe, stream, index)
        return systems.vary(key, system, parameter, delta=delta, noise=noise, size=recipe.size, refine=recipe.refine)

    deltas = recipe.deltas or system.deltas
    return Maker(deltas=deltas, sequences=sequences, noise=noise, values=_values(recipe))


def _trajectories(recipe: Recipe) -> Maker:
    flow = flows.flow_of(recipe.system, recipe.size, recipe.constants)
    frames = recipe.frames or flows.SYSTEMS[recipe.system].defaults["frames"]

    def sequences(stream: str, index: int, _parameter: str, _delta: float) -> Sequences:
        return flows.trajectory(_key(recipe, stream, index), flow, frames, f"Trajectory {index} of seed {recipe.seed}")

    stated = {"kind": "trajectories", "time_step": flow.time_step, "units": flow.units, "periodic": flow.periodic}
    values = frames * recipe.size ** len(flow.periodic)
    return Maker(deltas={TIME: flow.time_step}, sequences=sequences, attributes=stated, values=values)


def _from_files(recipe: Recipe) -> Maker:
    opened = read_field(recipe.source, recipe.field, recipe.shape, recipe.dtype)
    field = roles.squeezed(roles.with_roles(opened, recipe.source, recipe.time_axis, recipe.channel_axis))
    field = field if field.ndim == 5 else field.expand("flat", 3)
    guess = {TIME: 1.0} if field.shape[0] >= FRAMES else {cutouts.SPACE: 1.0}
    cuts = _cutouts(recipe, field, offset=guess)
    # The metric takes other numbers of channels one by one, so each of those is a field.
    count = field.shape[-1]
    parts = {"values": slice(None)} if count in (1, 3) else {f"values_{i}": slice(i, i + 1) for i in range(count)}

    def sequences(stream: str, index: int, _: str, multiple: float) -> Sequences:
        rng = _rng(recipe, stream, index)
        for frames in (cuts.sequence(rng, multiple) for _ in range(_DRAWS)):
            if np.isfinite(frames).mean() > 0.25 and np.nan_to_num(np.diff(frames, axis=0)).any():
                return {name: _normalised(frames[..., part]) for name, part in parts.items()}
        raise ValueError(f"{_DRAWS} cut-outs of {recipe.source} were all mostly missing, or alike in every frame.")

    return dataclasses.replace(_moving(cuts, sequences), probes=0 if recipe.offset else _DEFAULT_PROBES)


def _normalised(frames: np.ndarray) -> np.ndarray:
    """As the metric scales them: to [-1, 1] before the cast to float32, with 0 in missing cells."""
    known = frames[np.isfinite(frames)]
    middle = known.min() / 2 + known.max() / 2 if known.size else 0
    return scoring.normalise(np.where(np.isfinite(frames), frames, middle)).astype(np.float32)


def _from_jhtdb(recipe: Recipe) -> Maker:
    flow = jhtdb.FLOWS[recipe.system]
    defaults: dict[str, Any] = dict(
        offset={TIME: flow.interval}, jitter=flow.jitter, scales=flow.scales, weights=flow.weights
    )
    cuts = dataclasses.replace(_cutouts(recipe, jhtdb.velocity(flow), **defaults), thinned=2**recipe.refine)

    def sequences(stream: str, index: int, _: str, multiple: float) -> Sequences:
        return {"velocity": cuts.sequence(_rng(recipe, stream, index), multiple)}

    return _moving(cuts, sequences)


def _turbulence(recipe: Recipe) -> Maker:
    """Cut-outs from runs of our own. A run is dear, so several sequences share one."""
    from jvolsim.physics import turbulence

    cells = max(recipe.size * 2**recipe.refine, _SMALLEST_TURBULENCE)
    scales = recipe.scales or (0.25, 0.5, 0.75, 1)

    # Each worker keeps its last run.
    @functools.lru_cache(maxsize=nn.workers(_values(recipe)))
    def run(stream: str, number: int, interval: float) -> Cutouts:
        frames = turbulence.frames(_key(recipe, f"{stream} run", number), size=cells, interval=interval)
        field = Field.of(np.stack(list(itertools.islice(frames, FRAMES))), dims=(TIME, *"xyz", CHANNEL))
        shares = [scale * cells / recipe.size for scale in scales]
        return Cutouts(
            source=field,
            size=recipe.size,
            offset={TIME: 1},
            scales=shares,
            weights=recipe.scale_weights,
            jitter=recipe.jitter or 0,
            periodic=True,
        )

    def sequences(stream: str, index: int, _: str, interval: float) -> Sequences:
        return {"velocity": run(stream, index // _CUTOUTS_PER_RUN, interval).sequence(_rng(recipe, stream, index))}

    deltas = recipe.deltas or {TIME: _TURBULENCE_INTERVAL}
    return Maker(deltas=deltas, sequences=sequences, values=_values(recipe))


def _scalar_flow(recipe: Recipe) -> Maker:
    """Sequence i is capture i, at the paper's frames, without the 18 layers of cells around the inflow."""

    def file(capture: int, frame: int) -> Path:
        return Path(recipe.source, f"sim_{capture:06d}", "reconstruction", f"velocity_{7 + 13 * frame:06d}.npz")

    wanted = itertools.product(range(recipe.count), range(FRAMES))
    if absent := next((path for path in itertools.starmap(file, wanted) if not path.is_file()), None):
        raise FileNotFoundError(f"{recipe.count} sequences of ScalarFlow need {absent}, which is not there.")

    def frame(path: Path) -> np.ndarray:
        field = read_field(path, "data")
        if field.ndim != 4 or field.shape[1] <= 18 or field.shape[-1] != 3:
            raise ValueError(f"{path} has shape {field.shape}, but ScalarFlow's velocities have (100, 178, 100, 3).")
        return cutouts.resized(field[:, 18:].transpose(2, 1, 0, 3), (recipe.size,) * 3)

    def sequences(_stream: str, index: int, _parameter: str, _delta: float) -> Sequences:
        return {"velocity": np.stack([frame(file(index, number)) for number in range(FRAMES)], dtype=np.float32)}

    return Maker(deltas={TIME: 13}, sequences=sequences)


def _cutouts(
    recipe: Recipe,
    source: Field,
    *,
    offset: Mapping[str, float],
    jitter: float = 0,
    scales: tuple[float, ...] = (1,),
    weights: tuple[float, ...] = (),
) -> Cutouts:
    """With the recipe's settings, or else those given."""
    return Cutouts(
        source=source,
        size=recipe.size,
        offset=recipe.offset or offset,
        jitter=jitter if recipe.jitter is None else recipe.jitter,
        scales=[scale * 2**recipe.refine for scale in recipe.scales or scales],
        weights=recipe.scale_weights if recipe.scales else weights,
        periodic=recipe.periodic,
    )


def _moving(cuts: Cutouts, sequences: Callable[..., Sequences]) -> Maker:
    # Less than a whole step or cell from frame to frame would repeat frames.
    shortest = min(1, 1 / max(map(abs, cuts.offset.values())))
    limits = shortest, max(shortest, cuts.longest)
    return Maker(deltas={OFFSET: 1.0}, sequences=sequences, limits=limits)


def _values(recipe: Recipe) -> int:
    return 3 * FRAMES * (recipe.size * 2**recipe.refine) ** 3


def _key(recipe: Recipe, stream: str, index: int) -> PRNGKeyArray:
    return jax.random.fold_in(jax.random.fold_in(jax.random.key(recipe.seed), _number(recipe, stream)), index)


def _rng(recipe: Recipe, stream: str, index: int) -> np.random.Generator:
    return np.random.default_rng([recipe.seed, int(_number(recipe, stream)), index])


def _number(recipe: Recipe, stream: str) -> np.uint32:
    return np.uint32(zlib.crc32(f"{recipe.system} {stream}".encode()))
