"""The velocity fields of the Johns Hopkins Turbulence Databases, read through their own client."""

import itertools
import logging
import os
import tempfile
import time
import urllib.parse
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from jvolsim.data import formats
from jvolsim.data.field import CHANNEL, TIME, Box, Field

T = TypeVar("T")

TOKEN_VARIABLE = "JHTDB_TOKEN"

_TILE = 128  # The service fails on much larger boxes, whatever their strides.
_WAITS = (2, 10, 30, 120)

_log = logging.getLogger(__name__)


class Flow(NamedTuple):
    """A database, and how the paper cuts sequences from it (Table 4)."""

    title: str
    extent: tuple[int, int, int, int]
    """Frames, x, y and z."""
    interval: int
    jitter: int = 0
    scales: tuple[float, ...] = (0.25, 0.5, 0.75, 1, 2, 3, 4)
    weights: tuple[float, ...] = (0.14, 0.14, 0.14, 0.16, 0.14, 0.14, 0.14)


FLOWS = {
    "iso": Flow("isotropic1024coarse", (5024, 1024, 1024, 1024), 180),
    "cha": Flow("channel", (4000, 2048, 512, 1536), 37),
    "mhd": Flow("mhd1024", (1024, 1024, 1024, 1024), 95, jitter=25),
    "tra": Flow(
        "transition_bl", (4701, 3320, 224, 2048), 25, 0, (0.25, 0.5, 0.75, 1, 2), (0.14, 0.14, 0.14, 0.3, 0.28)
    ),
}


def velocity(flow: Flow) -> Field:
    """As (time, x, y, z, channel). The token comes from the environment, so that no recipe or command line holds it."""
    if not (token := os.environ.get(TOKEN_VARIABLE, "").strip()):
        raise ValueError(f"JHTDB needs an access token, which its keepers give out. Put yours in {TOKEN_VARIABLE}.")
    try:
        from givernylocal import turbulence_dataset, turbulence_toolkit
    except ModuleNotFoundError as error:
        raise formats.missing_library(error, "Reading from JHTDB", "jhtdb") from error
    # The HTTP library logs whole addresses, token and all, when it is asked for details or meets a bad header.
    for name in ("urllib3.connectionpool", "urllib3.connection", "urllib3.util.retry"):
        logging.getLogger(name).addFilter(lambda record: token not in urllib.parse.unquote(record.getMessage()))
    with tempfile.TemporaryDirectory() as unused:
        cube = _retried(lambda: turbulence_dataset.turb_dataset(flow.title, unused, token), token)

    def tile(step: int, cells: tuple[range, ...]) -> np.ndarray:
        # The client counts from 1, includes the last, and gives (z, y, x, component).
        ends = np.array([*((part[0], part[-1]) for part in cells), (step, step)]) + 1
        strides = np.array([*(part.step for part in cells), 1])
        found = _retried(lambda: turbulence_toolkit.getCutout(cube, "velocity", ends, strides, verbose=False), token)
        (values,) = found.data_vars.values()
        return np.asarray(values).transpose(2, 1, 0, 3)

    def read(box: Box) -> Any:
        steps, *space = (range(size)[side] for size, side in zip(flow.extent, box, strict=False))
        values = np.empty((len(steps), *map(len, space), 3), np.float32)
        for (i, step), *parts in itertools.product(enumerate(steps), *map(_tiles, space)):
            values[i, *parts] = tile(step, tuple(cells[part] for cells, part in zip(space, parts, strict=True)))
        return values[..., box[-1]]

    return Field(
        name="velocity", dims=(TIME, *"xyz", CHANNEL), shape=(*flow.extent, 3), dtype=np.dtype("f4"), read=read
    )


def _tiles(cells: range) -> list[slice]:
    count = max(1, _TILE // cells.step)
    return [slice(first, first + count) for first in range(0, len(cells), count)]


def _retried(request: Callable[[], T], token: str) -> T:
    for wait in (*_WAITS, None):
        try:
            return request()
        except Exception as error:  # The client raises nothing more specific.
            cause = urllib.parse.unquote(str(error)).replace(token, "***")
        if wait is not None:
            _log.warning("JHTDB: %s. Trying again in %d s.", cause, wait)
            time.sleep(wait)
    # Outside the handler, so that the error with the token in it is not kept as this one's context.
    raise OSError(f"JHTDB does not answer: {cause}. Run the command again to resume.")
