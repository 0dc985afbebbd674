"""Time and memory of every feature, on shapes that nothing was tuned to: `python -m benchmarks.features [WORD ...]`.

Words choose the rows that have one in their title. Each row has a process of its own, and no compiled code at first.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Work = Callable[[], Any]

MODELS = ("unet_base", "unet_mod", "convnext_unet", "sinenet", "unet_deep", "mwnet")
SEQUENCES = ("adv", "bur", "smo", "liq", "sha", "wav", "clouds", "winds", "turbulence")
TRAJECTORIES = ("kolmogorov", "hasegawa-wakatani", "smoke2d", "smoke3d", "shallow-water")
FORMATS = ("npy", "npz", "raw", "h5", "nc", "zarr", "mat", "vti", "tif", "nii")
VOLUME = (61, 67, 53)


def waves(shape: tuple[int, ...], phase: float = 0) -> np.ndarray:
    return np.sin(functools.reduce(np.add.outer, (np.arange(n, dtype="f") for n in shape)) / 9 + np.float32(phase))


def metric(shape: tuple[int, ...], way: str = "eager", dtype: str = "f", *, masked: bool = False) -> Work:
    import jax

    import jvolsim

    distance, (a, b) = jvolsim.load_metric(), (waves(shape, phase).astype(dtype) for phase in (0, 0.3))
    mask = a > -0.8 if masked else None
    if way == "eager":
        return lambda: distance(a, b, mask=mask)
    if way in ("explain", "pairwise"):
        return (lambda: distance.explain(a, b)) if way == "explain" else (lambda: distance.pairwise(a))
    loss = jax.value_and_grad(distance.against(a)) if way == "gradient" else lambda b: distance(a, b, mask=mask)
    return functools.partial(jax.jit(loss), jax.device_put(b))


def model(name: Any, grid: tuple[int, ...], width: int, way: str) -> Work:
    import jax

    from jvolsim.surrogate import build_model

    network, x = build_model(name, width, 2, levels=4), jax.device_put(waves((1, *grid, 2)))
    like = jax.eval_shape(network.init, jax.random.key(0), x)
    params = jax.device_put(jax.tree.map(lambda leaf: waves(leaf.shape) / 50, like))
    call = network.apply if way == "forward" else jax.grad(lambda p, x: network.apply(p, x).var())
    return functools.partial(jax.jit(call), params, x)


def generator(system: str) -> Work:
    from jvolsim.data.generation import generate
    from jvolsim.data.recipe import Recipe

    short = {"frames": 10} if system in TRAJECTORIES else {}
    recipe = Recipe.from_dict(
        {"system": system, "count": 4, "size": 48 if short and "3d" not in system else 24, **short}
    )
    return lambda: generate(recipe, Path(tempfile.mkdtemp(dir="."))).count


def reader(suffix: str) -> Work:
    import h5py
    import nibabel
    import scipy.io
    import tifffile
    import xarray

    import jvolsim
    from jvolsim.data.formats import vtk_grids

    values, path = waves((200, 210, 190)), Path(f"field.{suffix}")
    named = xarray.Dataset({"u": (list("zyx"), values)})

    def hdf5() -> None:
        with h5py.File(path, "w") as file:
            file["u"] = values

    {
        "npy": lambda: np.save(path, values),
        "npz": lambda: np.savez(path, u=values),
        "raw": lambda: values.tofile(path),
        "h5": hdf5,
        "nc": lambda: named.to_netcdf(path),
        "zarr": lambda: named.to_zarr(path, consolidated=False),
        "mat": lambda: scipy.io.savemat(path, {"u": values}),
        "vti": lambda: vtk_grids.write(path, "u", values, [np.arange(float(n)) for n in values.shape]),
        "tif": lambda: tifffile.imwrite(path, values),
        "nii": lambda: nibabel.save(nibabel.Nifti1Image(values, np.eye(4)), path),
    }[suffix]()
    return lambda: jvolsim.read_field(path, shape=values.shape)[:].max()


p = functools.partial
CALLS: dict[str, Callable[[], Work]] = {
    "metric, 9 × 8 × 7": p(metric, (9, 8, 7)),
    "metric, 61 × 67 × 53": p(metric, VOLUME),
    "metric, the same, jitted": p(metric, VOLUME, "jitted"),
    "metric, the same, with its gradient": p(metric, VOLUME, "gradient"),
    "metric, the same, with a mask": p(metric, VOLUME, masked=True),
    "metric, the same, in float64": p(metric, VOLUME, dtype="d"),
    "metric, the same, with 2 channels": p(metric, (*VOLUME, 2)),
    "metric, the same, `explain`": p(metric, VOLUME, "explain"),
    "metric, 139 × 131 × 143 × 3": p(metric, (139, 131, 143, 3)),
    "metric, 139 × 131 × 143 × 3, with its gradient": p(metric, (139, 131, 143, 3), "gradient"),
    "metric, plane 181 × 360": p(metric, (181, 360)),
    "metric, plane 181 × 360, with its gradient": p(metric, (181, 360), "gradient"),
    "metric, plane 1801 × 3600": p(metric, (1801, 3600)),
    "metric, plane 1801 × 3600, `explain`": p(metric, (1801, 3600), "explain"),
    "metric, batch of 100 planes 50 × 70": p(metric, (100, 50, 70, 1, 1), "jitted"),
    "metric, `pairwise` of 110 frames 30³": p(metric, (110, 30, 30, 30), "pairwise"),
    **{
        f"model {name}, {' × '.join(map(str, grid))}, {way}": p(model, name, grid, width, way)
        for grid, width in (((100, 76), 16), ((28, 36, 20), 8))
        for way in ("forward", "gradient")
        for name in MODELS
    },
    **{f"generate {system}": p(generator, system) for system in SEQUENCES + TRAJECTORIES},
    **{f"read .{suffix}": p(reader, suffix) for suffix in FORMATS},
}

SERIES = "compare a.npy b.npy --time-axis 0"
TRAIN = "train surrogate a.npy --axes ntxy --steps 1 --out"
COMMANDS: dict[str, tuple[tuple[int, ...], str]] = {
    "command `--help`": ((2,), "--help"),
    "command `inspect`": (VOLUME, "inspect a.npy"),
    "command `compare`, 61 × 67 × 53": (VOLUME, "compare a.npy b.npy"),
    "command `compare`, 30 candidates": (VOLUME, "compare a.npy" + " b.npy" * 30),
    "command `compare --metrics all`": (VOLUME, "compare a.npy b.npy --metrics all"),
    "command `compare --report`": (VOLUME, "compare a.npy b.npy --report page.html --overwrite"),
    "command `compare`, 1,000 steps of 90 × 144": ((1000, 90, 144), SERIES),
    "command `compare`, 256³": ((256, 256, 256), "compare a.npy b.npy"),
    "command `compare`, 512³ × 3": ((512, 512, 512, 3), "compare a.npy b.npy"),
    "command `demo`": ((2,), "demo --overwrite"),
    "command `train surrogate`, one step": ((20, 20, 50, 70), f"{TRAIN} NEW"),
    "command `rollout`, 100 steps": ((20, 20, 50, 70), "rollout run a.npy --steps 100 --out out.npy --overwrite"),
    "command `evaluate`": ((20, 20, 50, 70), "evaluate run b.npy"),
}


def write_waves(path: Path, shape: tuple[int, ...], phase: float) -> None:
    """A slice at a time, since a child's peak memory starts from this process's."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        for first in range(shape[0]):
            waves((1, *shape[1:]), phase + first / 9).tofile(file)


def process(words: list[str], folder: str, cache: str = "cache") -> tuple[float, float, bytes]:
    """Its seconds, peak bytes and output."""
    paths = {"XDG_CACHE_HOME": str(Path(folder, cache)), "PYTHONPATH": str(Path(__file__).parents[1])}
    start, pipes = time.perf_counter(), {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    child: Any = subprocess.Popen([sys.executable, "-m", *words], cwd=folder, env=os.environ | paths, **pipes)
    output, (_, status, usage) = child.stdout.read(), os.wait4(child.pid, 0)
    if status:
        raise SystemExit(output.decode())
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), output


def measured(title: str, folder: str) -> tuple[float, float, float]:
    """The first time, the later ones, and the peak memory."""
    if title in CALLS:
        _, peak, output = process(["benchmarks.features", "--child", title], folder)
        first, *later = json.loads(output.splitlines()[-1])
        return first, statistics.median(later), peak
    shape, line = COMMANDS[title]
    for name, phase in (("a.npy", 0), ("b.npy", 0.3)):
        write_waves(Path(folder, name), shape, phase)
    if " run " in line:
        process(["jvolsim", *TRAIN.split(), "run"], folder, cache="apart")
    first, later = (process(["jvolsim", *line.replace("NEW", f"run{i}").split()], folder) for i in range(2))
    return first[0], later[0], max(first[1], later[1])


def time_calls(work: Work) -> None:
    import jax

    times = list[float]()
    while len(times) < 2 or sum(times[1:]) < 1:
        start = time.perf_counter()
        jax.block_until_ready(work())
        times.append(time.perf_counter() - start)
    print(json.dumps(times))


def main(words: list[str]) -> None:
    print("| work | first time | later | peak memory |\n|---|---|---|---|")
    for title in [*CALLS, *COMMANDS]:
        if not words or any(word in title for word in words):
            with tempfile.TemporaryDirectory() as folder:
                first, later, peak = measured(title, folder)
            again = f"{later:.1f} s" if later >= 1 else f"{1e3 * later:.3g} ms"
            print(f"| {title} | {first:.1f} s | {again} | {peak / 1e9:.1f} GB |", flush=True)


if __name__ == "__main__":
    time_calls(CALLS[sys.argv[2]]()) if sys.argv[1:2] == ["--child"] else main(sys.argv[1:])
