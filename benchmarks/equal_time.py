"""Rollout error after equal training time: `jvolsim train surrogate` as it comes, against the paper's U-Net in PyTorch.

`python -m benchmarks.equal_time` trains each for five minutes on each system. Our time includes compilation, with an
empty cache. Both are scored on the same windows of the test split.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import tyro

import jvolsim
from jvolsim.data import windows
from jvolsim.data.generation import generate
from jvolsim.data.recipe import Recipe
from jvolsim.data.trajectories import open_trajectories
from jvolsim.surrogate import scaled_l2
from jvolsim.training.surrogate_settings import paper_schedule

RECIPES = {
    "kolmogorov": Recipe(system="kolmogorov", size=64, count=100, frames=64, seed=1),
    "smoke2d": Recipe(system="smoke2d", size=64, count=1000, frames=14, seed=1),
    "hasegawa-wakatani": Recipe(system="hasegawa-wakatani", size=64, count=1, frames=5000, seed=1),
}
PAPER = {"kolmogorov": (20, 0.25, "l2"), "smoke2d": (40, 1.0, "l2"), "hasegawa-wakatani": (40, 0.25, "mse")}
"""The batch, α and the loss for U-Net_base."""
STEPS = 8


def main(
    systems: tuple[str, ...] = tuple(RECIPES),
    minutes: float = 5,
    width: int = 16,
    out: Path = Path("results/equal-time"),
) -> None:
    """Prints the scaled L2 at steps 1 and 8. What has been trained in `out` is used again.

    Args:
        width: Of the PyTorch U-Net.
    """
    for system in systems:
        path, run = generate(RECIPES[system], out / system).path, out / f"{system}-{minutes:g}"
        if not run.exists():
            with tempfile.TemporaryDirectory() as cache:
                command = [sys.executable, "-m", "jvolsim", "train", "surrogate", path, "--out", run]
                subprocess.run(
                    [*command, f"--minutes={minutes}"], check=True, env=os.environ | {"XDG_CACHE_HOME": cache}
                )
        surrogate, data = jvolsim.load_surrogate(run), open_trajectories([path])
        split = windows.split(data, 2)
        tests = windows.unseen(data, split.seen)
        cases = np.stack(
            [tests[i][first : first + STEPS + 1] for i, first in windows.spread_out(tests, STEPS + 1, 100)]
        )
        theirs = run.with_name(f"{run.name}-pytorch-{width}.npy")
        if not theirs.exists():
            training, starts = (surrogate.scales.standard(x) for x in (np.stack(split.training), cases[:, 0]))
            np.save(theirs, _pytorch(training, starts, all(surrogate.stepper.periodic), width, minutes, *PAPER[system]))
        forecasts = {
            "jvolsim": [surrogate.rollout(case[:1], STEPS) for case in cases],
            f"PyTorch, width {width}": surrogate.scales.physical(np.load(theirs)),
            "persistence": np.repeat(cases[:, :1], STEPS, axis=1),
        }
        for name, forecast in forecasts.items():
            errors = np.mean([scaled_l2(one, case[1:]) for one, case in zip(forecast, cases, strict=True)], axis=(0, 2))
            print(f"| {system} | {name} | {errors[0]:.4f} | {errors[-1]:.4f} |", flush=True)


def _pytorch(
    runs: np.ndarray,
    starts: np.ndarray,
    periodic: bool,
    width: int,
    minutes: float,
    batch: int,
    alpha: float,
    loss: str,
) -> np.ndarray:
    """Trains with the paper's schedule stretched over the time, and rolls out from each start."""
    import torch

    from benchmarks import torch_unets

    began = time.monotonic()
    torch.manual_seed(2)
    layout = torch.contiguous_format if periodic else torch.channels_last  # The faster, for each padding.
    frames, fields = torch.from_numpy(runs).movedim(-1, 2), runs.shape[-1]
    model = torch_unets.Twin("unet_base", width, fields, fields, periodic=periodic).to(memory_format=layout)  # type: ignore[call-overload]
    adam, pairs = torch.optim.Adam(model.parameters()), frames.shape[1] - 1
    epochs = map(torch.randperm, itertools.repeat(len(frames) * pairs))
    for picks in (picks for epoch in epochs for picks in epoch.split(batch)):
        if (spent := (time.monotonic() - began) / 60 / minutes) >= 1:
            break
        adam.param_groups[0]["lr"] = 0.01 * alpha * paper_schedule(spent)
        now, then = (frames[picks // pairs, picks % pairs + i].contiguous(memory_format=layout) for i in (0, 1))
        adam.zero_grad()
        (torch_unets.scaled_l2 if loss == "l2" else torch.nn.functional.mse_loss)(model(now), then).backward()
        adam.step()
    return model.rollout(torch.from_numpy(starts).movedim(-1, 1), STEPS).permute(1, 0, 3, 4, 2).numpy()


if __name__ == "__main__":
    tyro.cli(main)
