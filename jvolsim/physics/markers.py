"""Sha and Wav: a few shapes, or damped waves, that move along straight paths (Kohl et al., App. B.3).

`position` runs from 0 at the paths' starts to 1 at their ends. Half of the sequences get white noise.
"""

import functools
from collections.abc import Iterator

import jax
import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray

from jvolsim.physics import grids
from jvolsim.physics.grids import BOX, Fields, Parameters

_TRIES = 32  # Five in six paths are long enough.
_SOFT_EDGE = 2


def _sample_parameters(key: PRNGKeyArray, *, most: int, radii: tuple[float, float]) -> dict[str, Array]:
    keys = iter(jax.random.split(key, 6))
    ends = jax.random.uniform(next(keys), (2, most, _TRIES, 3), jnp.float32, 0, BOX)
    margin = 0.25 * jnp.linalg.norm(ends[1] - ends[0], axis=-1, keepdims=True)
    ends = jnp.clip(ends, margin[None], BOX - margin[None])
    lengths = jnp.linalg.norm(ends[1] - ends[0], axis=-1)
    paths = jnp.arange(most), jnp.argmax(lengths > 0.3 * BOX, axis=1)
    return {
        "start": ends[0][paths],
        "end": ends[1][paths],
        "radius": lengths[paths] * jax.random.uniform(next(keys), (most,), jnp.float32, *radii),
        "kind": jax.random.uniform(next(keys), (most,), jnp.float32),
        "present": jnp.arange(most) <= jax.random.randint(next(keys), (), 0, most),
        "soft": jax.random.bernoulli(next(keys)),
        "noisy": jax.random.bernoulli(next(keys)),
        "position": jnp.float32(0),
    }


sample_shapes = functools.partial(_sample_parameters, most=5, radii=(0.1, 0.2))
sample_waves = functools.partial(_sample_parameters, most=3, radii=(0.4, 0.8))


def shapes(key: PRNGKeyArray, parameters: Parameters, *, size: int) -> Fields:
    """Balls and boxes of value 1, with hard or soft edges."""
    marks = []
    for offsets, radius, kind in _bodies(parameters, size):
        in_box = 0.85 * radius - functools.reduce(jnp.maximum, map(jnp.abs, offsets))
        depth = jnp.where(kind > 0.5, radius - grids.length(offsets), in_box)
        width = BOX / size + _SOFT_EDGE * parameters["soft"]
        marks.append(jnp.clip(0.5 + depth / width, 0, 1))
    return _summed(key, parameters, marks)


def waves(key: PRNGKeyArray, parameters: Parameters, *, size: int) -> Fields:
    """Eq. 15: cos(w·p)·exp(-3.7·p/r) at a distance p from each centre, with w from 0.1 to 0.3."""
    bodies = [(grids.length(offsets), radius, kind) for offsets, radius, kind in _bodies(parameters, size)]
    return _summed(key, parameters, [jnp.cos((0.1 + 0.2 * kind) * p) * jnp.exp(-3.7 * p / r) for p, r, kind in bodies])


def _bodies(parameters: Parameters, size: int) -> Iterator[tuple[list[Array], Array, Array]]:
    """Each cell's offset from a body's centre, with that body's radius and kind."""
    middles = parameters["start"] + parameters["position"] * (parameters["end"] - parameters["start"])
    for middle, radius, kind in zip(middles, parameters["radius"], parameters["kind"], strict=True):
        yield [place - centre for place, centre in zip(grids.centres(size), middle, strict=True)], radius, kind


def _summed(key: PRNGKeyArray, parameters: Parameters, marks: list[Array]) -> Fields:
    total = functools.reduce(jnp.add, map(jnp.multiply, marks, parameters["present"]))
    noise = parameters["noisy"] * parameters["noise"] * grids.white_noise(key, len(total), 1)
    return {"marker": total[..., None] + noise}
