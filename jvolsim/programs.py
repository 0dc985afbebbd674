"""Keeps compiled programs on disk, under the shapes of their arguments, for the commands that must start quickly.

JAX's own cache finds a program by tracing it, which for a network takes far longer than running it.
"""

import contextlib
import functools
import hashlib
import os
import pickle
import platform
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from jvolsim import cores

Result = TypeVar("Result")

_MOST_FILES = 300
_folder: Path | None = None


def keep_in(folder: Path | None) -> None:
    """Whoever can write to it can run code here. JAX's own cache must be off: what it loads cannot be saved again."""
    global _folder
    _folder = folder


def jit(function: Callable[..., Result], *, static: tuple[int, ...] = ()) -> Callable[..., Result]:
    """`jax.jit`, for a function of this package that takes trees of arrays, by position."""
    import jax

    jitted, loaded, lock = jax.jit(function, static_argnums=static), dict[Any, Any](), threading.Lock()

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        if _folder is None or jax.default_device.value is not None:  # What is kept runs on the first device.
            return jitted(*arguments)
        varying = [value for i, value in enumerate(arguments) if i not in static]
        leaves, tree = jax.tree.flatten(varying)
        if any(isinstance(leaf, jax.core.Tracer) for leaf in leaves):
            return jitted(*arguments)
        types = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        key = (function.__module__, function.__qualname__, tuple(arguments[i] for i in static), tree, types)
        with lock:
            if key not in loaded:
                name = hashlib.sha256(repr((_surroundings(), key)).encode()).hexdigest()
                loaded[key] = _kept(_folder / name, lambda: jitted.lower(*arguments).compile())
        return loaded[key](*varying)

    return call


def _kept(file: Path, compiled: Callable[[], Any]) -> Any:
    import jax
    from jax.experimental import serialize_executable

    with contextlib.suppress(OSError):
        content = file.read_bytes()
        # It has no lock, so another process may be writing it.
        if content[:32] == hashlib.sha256(content[32:]).digest():
            code, takes, gives = pickle.loads(content[32:])
            return serialize_executable.deserialize_and_load(code, takes, gives, execution_devices=jax.devices()[:1])
    content = pickle.dumps(serialize_executable.serialize(program := compiled()))
    with contextlib.suppress(OSError):  # A full disk costs only time.
        file.write_bytes(hashlib.sha256(content).digest() + content)
        for old in sorted(file.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)[:-_MOST_FILES]:
            old.unlink()
    return program


@functools.cache
def _surroundings() -> list[Any]:
    """All else that decides what a program is. Hosts that share a home may have other instructions."""
    import flax
    import jax
    import jaxlib
    import numpy as np

    sources = sorted(Path(__file__).parent.rglob("*.py"))
    device = jax.devices()[0]
    return [
        hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest(),
        [library.__version__ for library in (flax, jax, jaxlib, np)],
        sorted((name, value) for name, value in os.environ.items() if name.startswith(("JAX_", "XLA_"))),
        [platform.node(), cores.count(), np.show_config(mode="dicts")["SIMD Extensions"]],
        [device.device_kind, device.client.platform_version],
    ]
