"""Tunes the metric on one run of yours, and scores it on another beside the shipped weights.

    python examples/tune_on_own_fields.py first.nc second.nc --field u

It prints each command as it runs it. Run it again, and they resume.
"""

import argparse
import shlex
from pathlib import Path

from jvolsim import cli

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("training", help="a file, or a folder or quoted glob of time steps")
parser.add_argument("test", help="another run: cut-outs of the same one would overlap those that were trained on")
parser.add_argument("--field")
parser.add_argument("--out", type=Path, default=Path("tuned"))
parser.add_argument("--count", type=int, default=100, help="sequences to cut from each run")
parser.add_argument("--size", type=int, default=32)
parser.add_argument("--steps", type=int, default=300)
arguments = parser.parse_args()
out = arguments.out


def jvolsim(*words):
    words = [str(word) for word in words]
    print(f"$ jvolsim {shlex.join(words)}", flush=True)
    if status := cli.main(words):
        raise SystemExit(status)


cutting = ["--count", arguments.count, "--size", arguments.size, *["--field", arguments.field] * bool(arguments.field)]
for name, source in (("training", arguments.training), ("test", arguments.test)):
    jvolsim("generate", "cutouts", "--source", source, "--out", out / name, *cutting)
jvolsim("train", "metric", out / "training", "--init", "shipped", "--out", out / "run", "--steps", arguments.steps)
for weights in ("shipped", out / "run"):
    jvolsim("evaluate", weights, out / "test")
print(f"If the second `volsim` is the higher, give `--weights {out / 'run'}` to `jvolsim compare`.")
