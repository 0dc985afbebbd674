"""Times jvolsim beside PyTorch, on a GPU if both have one. Name rows to run only those: `... benchmarks pair unet`."""

import contextlib
import importlib.metadata
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from benchmarks import contestants, torch_peers


class Row(NamedTuple):
    title: str
    work: str
    way: str = "eager"
    peers: tuple[str, ...] = ("as released",)
    """The fastest of these counts."""


os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # The contestants share a card.
_DEVICE = "import jax, torch; print(jax.devices()[0].device_kind, torch.cuda.is_available(), sep=',')"
DEVICE, _, _CUDA = subprocess.check_output([sys.executable, "-c", _DEVICE], text=True).strip().rpartition(",")
ON_GPU = DEVICE != "cpu"
if (_CUDA == "True") != ON_GPU:
    raise SystemExit("One of JAX and PyTorch sees a GPU, and the other does not.")

TUNED = ("tuned, together", "tuned, one at a time")
ROWS = (
    Row("pair, NumPy arrays", "pair"),
    Row("pair, jitted", "pair", "jitted"),
    Row("pair at 128³", "large pair"),
    Row("55 pairs of 11 frames", "sequence"),
    Row("55 pairs of 11 frames", "sequence", peers=TUNED),
    Row("distance and gradient", "gradient", "jitted"),
    Row("the same with `against`", "gradient", "against"),
    Row("any kernels: pair, NumPy arrays", "pair", "dense eager"),
    Row("any kernels: pair, jitted", "pair", "dense jitted"),
    Row("any kernels: 55 pairs of 11 frames", "sequence", "dense eager", TUNED),
    Row("any kernels: training step, 55 pairs", "step", "dense jitted"),
    *(
        Row(
            f"{title}, width {width}, {padding}",
            f"unet {work} {width} {padding}",
            peers=("channels first", "channels last"),
        )
        for title, work, widths in (
            ("2D rollout", "rollout 2", (8, 16, 32)),
            ("2D training step", "step 2", (8, 16, 32)),
            ("3D training step", "step 3", (8,)),
        )
        for width in widths
        for padding in ("periodic", "zeros", *["bfloat16"] * ON_GPU)
    ),
)


SECONDS = 3
"""Of calls, for each contestant."""


def contest(row: Row) -> list[dict[str, float]]:
    """Ours, then each peer. They take turns, so that a machine whose speed drifts treats them alike."""
    entries = [("ours", row.work, row.way), *(("peer", row.work, way) for way in row.peers)]
    command, pipes = [sys.executable, "-m", "benchmarks.contestants"], subprocess.PIPE
    with contextlib.ExitStack() as stack:
        processes: list[Any] = [
            stack.enter_context(subprocess.Popen([*command, *entry], stdin=pipes, stdout=pipes, bufsize=0))
            for entry in entries
        ]
        found = [{"value": json.loads(process.stdout.readline()), "times": []} for process in processes]
        while waiting := [pair for pair in zip(processes, found, strict=True) if sum(pair[1]["times"]) < SECONDS]:
            for process, figures in waiting:
                time.sleep(0.05)  # Until the last one's threads have stopped spinning.
                process.stdin.write(b"\n")
                turn = json.loads(process.stdout.readline())
                figures.update(turn, times=figures["times"] + turn["times"])
    return [figures | {"seconds": statistics.median(figures["times"])} for figures in found]


def whole_processes() -> tuple[dict[str, float], dict[str, float]]:
    """`jvolsim compare`, and a PyTorch script, in turns. The first run of each fills the caches and is not counted."""
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("a.npy", "b.npy")]
        for file, frame in zip(files, contestants.frames_for("pair"), strict=True):
            np.save(file, frame)
        commands = (
            ["-m", "jvolsim", "compare", *files, "--json"],
            [torch_peers.__file__, str(contestants.WEIGHTS), *files],
        )
        times, outputs = ([], []), [b"", b""]  # type: tuple[list[float], list[float]], list[bytes]
        for _ in range(6):
            for i, command in enumerate(commands):
                start = time.perf_counter()
                outputs[i] = subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE).stdout
                times[i].append(time.perf_counter() - start)
    values = json.loads(outputs[0])["results"][0]["volsim"], float(outputs[1])
    ours, peer = ({"seconds": statistics.median(t[1:]), "value": v} for t, v in zip(times, values, strict=True))
    return ours, peer


def show(title: str, peer_name: str, ours: dict[str, float], peer: dict[str, float], *, random: bool = False) -> None:
    if not (
        random or math.isclose(ours["value"], peer["value"], rel_tol=0.03 if ON_GPU and "width" in title else 1e-3)
    ):
        raise SystemExit(f"{title}: we get {ours['value']}, and the peer {peer['value']}.")
    cells = [
        f"{1e3 * side['seconds']:,.{0 if side['seconds'] > 0.01 else 2}f} ms"
        + (f", {side['bytes'] / 1e9:.1f} GB" if random and not ON_GPU else "")
        for side in (ours, peer)
    ]
    print(f"| {title} | {cells[0]} | {peer_name} | {cells[1]} | {peer['seconds'] / ours['seconds']:.1f}× |", flush=True)


def main(wanted: list[str]) -> None:
    versions = ", ".join(f"{name} {importlib.metadata.version(name)}" for name in ("jax", "torch"))
    print(f"{DEVICE}, {os.cpu_count()} cores, {versions}\n")
    print("| work | jvolsim | peer | peer's time | ratio |\n|---|---|---|---|---|")
    for row in ROWS:
        if not wanted or row.work.startswith(tuple(wanted)):
            ours, *peers = contest(row)
            way, peer = min(zip(row.peers, peers, strict=True), key=lambda entry: entry[1]["seconds"])
            show(row.title, way.split(",")[0], ours, peer, random=row.work == "step")
    if not (wanted or ON_GPU) or "process" in wanted:
        show("`compare` of two files, whole process", "as released", *whole_processes())


main(sys.argv[1:])
