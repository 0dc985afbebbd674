"""A surrogate on disk: one .npz with its parameters, and a header with all else that it needs."""

import dataclasses
import io
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jvolsim import folders
from jvolsim.buckets import Named, Place, place
from jvolsim.surrogate.interface import Scales, Stepper, Surrogate
from jvolsim.surrogate.models import Architecture

FORMAT_VERSION = 1
FILE_NAME = "surrogate.npz"
"""What a run folder calls its best surrogate."""


def load_surrogate(run: Named) -> Surrogate:
    """The surrogate in a run folder, or in its surrogate.npz."""
    return read(place(run))[0]


def holds_surrogate(path: Place) -> bool:
    return (path / FILE_NAME).is_file() or folders.npz_holds(path, "head/kernel")


def serialise(surrogate: Surrogate, origin: Mapping[str, Any]) -> bytes:
    """The contents of a surrogate.npz. `origin` describes the training data."""
    header = {"format": "jvolsim-surrogate", "version": FORMAT_VERSION, "origin": origin}
    header |= {"stepper": dataclasses.asdict(surrogate.stepper), "scales": dataclasses.asdict(surrogate.scales)}
    np.savez(file := io.BytesIO(), header=json.dumps(header), **flatten_dict(surrogate.params, sep="/"))
    return file.getvalue()


def read(path: Place) -> tuple[Surrogate, dict[str, Any]]:
    """With its `origin`."""
    file = path / FILE_NAME if path.is_dir() else path
    if not file.is_file():
        raise FileNotFoundError(f"There is no surrogate at {file}. `jvolsim train surrogate` makes one.")
    with folders.explained(file, "a surrogate"), folders.opened(file) as content, np.load(content) as arrays:
        header = json.loads(str(arrays["header"]))
        folders.require_version(file, header["version"], FORMAT_VERSION)
        stepper, scales = _with_tuples(header["stepper"]), _with_tuples(header["scales"])
        stepper["architecture"] = Architecture(**stepper["architecture"])
        params = unflatten_dict({name: arrays[name] for name in arrays if name != "header"}, sep="/")
        # The first call may come from inside a jitted function.
        with jax.ensure_compile_time_eval():
            return Surrogate(jax.device_put(params), Stepper(**stepper), Scales(**scales)), header["origin"]


def _with_tuples(entries: Mapping[str, Any]) -> dict[str, Any]:
    return {key: tuple(value) if isinstance(value, list) else value for key, value in entries.items()}
