"""The command line. Each command is the `main` of a module, which is imported only when it is asked for."""

import gc
import importlib
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from jvolsim.cli import console, process

_COMMANDS = {
    "demo": ("demo", "Rank degraded copies of a flow beside MSE, and write a report"),
    "compare": ("compare", "Rank candidates by their distance from a reference"),
    "inspect": ("inspect", "Show what a file, a data set or a run holds"),
    "generate": ("generate", "Simulate a data set, or cut one from your files"),
    "train metric": ("train_metric", "Train the metric on data sets"),
    "train surrogate": ("train_surrogate", "Train a network to step your trajectories forward"),
    "evaluate": ("evaluate", "Score a metric or a surrogate, beside its baselines"),
    "rollout": ("rollout", "Predict forward with a surrogate"),
}
_USAGE = "\n".join(
    [
        "usage: jvolsim COMMAND [--help] ...\n",
        "A learned distance between simulated fields, and networks that step them forward.\n",
        *(f"  {name:17}{summary}" for name, (_, summary) in _COMMANDS.items()),
    ]
)
_UNUSABLE_INPUT = (ValueError, OSError, ModuleNotFoundError, FloatingPointError, MemoryError)


def run() -> None:
    """The program."""
    # Importing JAX and tracing make a million lasting objects, which the collector would walk again and again.
    gc.set_threshold(100_000)
    process.keep_compiled_code(by_shape=sys.argv[1:2] in (["compare"], ["rollout"]))
    if sys.argv[1:2] == ["train"]:
        process.keep_memory()
        process.split_cores()
    status = main()
    if status and "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        sys.stdout.flush()
        os._exit(status)  # At a proper exit, JAX would wait minutes for processes that wait for this one.
    gc.freeze()
    sys.exit(status)


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 1 for a candidate or a rollout that fails, or 2 for input that cannot be used."""
    words = list(sys.argv[1:] if argv is None else argv)
    name = next((name for name in _COMMANDS if words[: len(name.split())] == name.split()), None)
    if words == ["--version"]:
        from importlib.metadata import version

        print(f"jvolsim {version('jvolsim')}")
        return 0
    if name is None:
        asked = words[-1:] in (["-h"], ["--help"])
        print(_USAGE, file=sys.stdout if asked else sys.stderr)
        return 0 if asked else 2
    module = importlib.import_module(f"{__name__}.{_COMMANDS[name][0]}")
    choose = getattr(module, "with_defaults", lambda _: module.main)
    return execute(choose, words[len(name.split()) :], f"jvolsim {name}")


def execute(choose: Callable[[Sequence[str]], Callable[..., Any]], words: Sequence[str], program: str) -> int:
    """Calls the function that `choose` gives for these words, with them as its arguments."""
    import tyro

    style = (tyro.conf.OmitArgPrefixes, tyro.conf.PositionalMetavarFromFieldName)
    try:
        with console.showing_progress():
            return int(tyro.cli(choose(words), args=words, prog=program, config=style) or 0)
    except _UNUSABLE_INPUT as error:
        print(f"jvolsim: {console.printable(str(error) or 'out of memory')}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
