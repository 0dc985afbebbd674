"""Time and peak memory of `jvolsim compare` on streamed volumes: `python -m benchmarks.large [256 512x3 ...]`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def write_waves(path: Path, size: int, channels: int, phase: float) -> None:
    """Plane by plane, since a child's peak memory starts from this process's."""
    plane = np.indices((size, size, channels), np.float32).sum(axis=0)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (size, size, size, channels)}
        np.lib.format.write_array_header_1_0(file, header)
        for x in range(size):
            np.sin((plane + x) / 9 + phase).tofile(file)


print("| pair | time | a million cells | peak memory |\n|---|---|---|---|")
for shape in sys.argv[1:] or ["256", "512", "512x3"]:
    size, channels = (int(number) for number in [*shape.split("x"), 1][:2])
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, name) for name in ("a.npy", "b.npy")]
        for i, file in enumerate(files):
            write_waves(file, size, channels, 0.3 * i)
        start = time.perf_counter()
        child = subprocess.Popen([sys.executable, "-m", "jvolsim", "compare", *files], stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(child.pid, 0)
        seconds, peak = time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    if status:
        raise SystemExit(f"compare failed on {shape}.")
    print(
        f"| {size}³ × {channels} | {seconds:.0f} s | {1e6 * seconds / size**3:.2f} s | {peak / 1e9:.1f} GB |",
        flush=True,
    )
