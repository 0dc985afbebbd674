"""The timed work, for each contestant. Each runs in a process of its own, and prints its figures as JSON."""

import json
import resource
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import unets

WEIGHTS = Path(__file__).parents[1] / "jvolsim/metric/weights.npz"

Work = Callable[[], Any]

_TURN_SECONDS = 0.3


def frames_for(work: str) -> np.ndarray:
    """A wave that drifts, under noise, with a range of exactly -1 to 1 in every frame."""
    count, size = {"sequence": (11, 64), "step": (11, 64), "large pair": (2, 128)}.get(work, (2, 64))
    rng, phase = np.random.default_rng(0), np.indices((size, size, size, 3), np.float32).sum(axis=0) / 9
    frames = [np.sin(phase + 0.2 * i) + 0.2 * rng.standard_normal(phase.shape, np.float32) for i in range(count)]
    return np.stack(frames).clip(-1, 1)


def ours(work: str, way: str, frames: np.ndarray) -> Work:
    import jax
    import optax

    import jvolsim
    from jvolsim.training.metric_optimizer import optimizer
    from jvolsim.training.metric_settings import PAPER

    metric, stack = jvolsim.load_metric(WEIGHTS), jax.device_put(frames)
    if way.startswith("dense"):  # As the authors' weights run, and any that were trained tap by tap.
        metric, way = jvolsim.Metric(metric.weights.replace(isotropic=False)), way.removeprefix("dense ")
    a, b = stack[0], stack[1]
    if work == "step":
        adam = optimizer(PAPER)

        @jax.jit
        def step(weights: Any, moments: Any, stack: Any) -> Any:
            loss, gradient = jax.value_and_grad(PAPER.loss, 1)(jax.random.key(0), weights, stack)
            updates, moments = adam.update(gradient, moments, weights)
            return loss, optax.apply_updates(weights, updates), moments

        moments = adam.init(metric.weights)
        return lambda: jax.block_until_ready(step(metric.weights, moments, stack))[0]
    if work == "sequence":
        return lambda: metric.pairwise(frames)[0, 1]
    if work == "gradient":
        anchored = metric.against(a)
        loss = jax.jit(jax.value_and_grad(anchored if way == "against" else lambda b: metric(a, b)))
        return lambda: jax.block_until_ready(loss(b))[0]
    jitted = jax.jit(jvolsim.Metric.__call__)
    return (lambda: jitted(metric, a, b)) if way == "jitted" else (lambda: metric(frames[0], frames[1]))


def peer(work: str, way: str, frames: np.ndarray) -> Work:
    import torch

    from benchmarks import torch_peers

    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32, torch.backends.cudnn.benchmark = False, True
    with torch.device(device):
        network = torch_peers.Network(np.load(WEIGHTS)).train(work == "step").requires_grad_(work == "step")
    stack = torch_peers.as_batch(frames, -1, 1).to(device)
    adam = torch.optim.Adam(network.parameters(), 1e-4)

    def step() -> Any:
        first, second = torch.triu_indices(len(stack), len(stack), 1, device=device)
        predicted, target = torch_peers.all_pairs_as_released(network, stack), torch.log1p(second - first) / np.log(11)
        loss = (predicted - target).square().mean() + 0.7 * (1 - torch.corrcoef(torch.stack([predicted, target]))[0, 1])
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.detach()

    def gradient() -> Any:
        candidate = stack[1:].clone().requires_grad_()
        distance = torch_peers.as_released(network, stack[:1], candidate)[0]
        distance.backward()
        return distance.detach()

    if way != "as released":
        network.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]
        return lambda: torch_peers.all_pairs_tuned(network, stack, together=way == "tuned, together")[0]
    if work == "sequence":
        return lambda: torch_peers.all_pairs_as_released(network, stack)[0]
    return {"step": step, "gradient": gradient}.get(
        work, lambda: torch_peers.as_released(network, stack[:1], stack[1:])[0]
    )


def serve(work: Work) -> None:
    """Warms up, and prints the value. Then, for each line that it reads, it times a turn of calls."""
    print(json.dumps(float(work())), flush=True)
    for _ in sys.stdin:
        times = list[float]()
        while sum(times) < _TURN_SECONDS:
            start = time.perf_counter()
            float(work())
            times.append(time.perf_counter() - start)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(json.dumps({"times": times, "bytes": peak}), flush=True)


if __name__ == "__main__":
    contestant, name, way = sys.argv[1:]
    if name.startswith("unet"):
        chosen = unets.ours(name) if contestant == "ours" else unets.peer(name, way)
    else:
        chosen = {"ours": ours, "peer": peer}[contestant](name, way, frames_for(name))
    serve(chosen)
