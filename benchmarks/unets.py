"""The timed work on U-Net_base with three fields, for each contestant, with the same weights.

A work is named as `unet rollout 2 16 periodic`: what is done, the space axes, the width, and the padding.
`bfloat16` in place of that pads with zeros, and has the network work in that type.
"""

import math
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np

STEPS = 16
FIELDS = 3


def _parsed(work: str) -> tuple[str, int, bool, np.ndarray]:
    """What is done, the width, the padding, and (example, now and next, *space, field)."""
    _, what, rank, width, padding = work.split()
    shape = (8, 2, 128, 128) if rank == "2" else (2, 2, 32, 32, 32)
    return (
        what,
        int(width),
        padding == "periodic",
        np.random.default_rng(0).standard_normal((*shape, FIELDS), np.float32),
    )


def _values(name: str, shape: tuple[int, ...]) -> np.ndarray:
    noise = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape, np.float32)
    return noise / math.sqrt(math.prod(shape[:-1]))


def ours(work: str) -> Callable[[], Any]:
    """The training step is that of `jvolsim train surrogate --recipe paper`, in a process that is set up as there."""
    from jvolsim.cli import process

    what, width, periodic, frames = _parsed(work)
    if what == "step":
        process.keep_memory()
        process.split_cores()
    import dataclasses

    import jax
    from flax.traverse_util import path_aware_map

    from jvolsim import nn
    from jvolsim.surrogate import Architecture, Scales, Stepper, Surrogate
    from jvolsim.training import surrogate_losses, surrogate_settings, surrogate_task
    from jvolsim.training.update import Division, update_function

    network, zeros, ones = Architecture(model="unet_base", width=width), (0.0,) * FIELDS, (1.0,) * FIELDS
    stepper = Stepper(
        architecture=network, periodic=(periodic,) * (frames.ndim - 3), history=1, carry=zeros, change=ones
    )
    coarse = work.endswith("bfloat16")
    shapes = jax.eval_shape(stepper.init, jax.random.key(0))
    params = jax.device_put(path_aware_map(lambda path, leaf: _values("/".join(path), leaf.shape), shapes))
    if what == "rollout":
        surrogate = Surrogate(params, stepper, Scales(fields=tuple("uvw"), mean=zeros, spread=ones))
        surrogate = surrogate.astype(jax.numpy.bfloat16) if coarse else surrogate
        return lambda: np.abs(np.asarray(surrogate.rollout(frames[0, :1], STEPS))[0]).mean()

    settings = dataclasses.replace(surrogate_settings.PAPER, network=network, bfloat16=coarse)
    devices = jax.devices() if jax.default_backend() == "cpu" else jax.devices()[:1]  # The peer has one card.
    adam, division = surrogate_task.optimizer(settings), Division.of(len(frames), devices=devices)
    update = update_function(
        lambda _, params, frames: surrogate_losses.losses(settings, stepper, None, params, frames),
        adam,
        division,
        chunk=nn.at_once(frames[0, 0, ..., 0].size * width),
    )
    state, batch = division.everywhere([params, adam.init(params)]), division.batch(frames.__getitem__)

    def step() -> Any:
        *state[:], loss = update(*state, batch, np.int32(0), np.float32(1))
        return loss

    return step


def peer(work: str, way: str) -> Callable[[], Any]:
    import torch

    from benchmarks import torch_unets

    what, width, periodic, frames = _parsed(work)
    model = torch_unets.Twin("unet_base", width, FIELDS, FIELDS, rank=frames.ndim - 3, periodic=periodic)
    model.load_flax({name: _values(name, shape) for name, shape in model.flax_shapes().items()})
    last = torch.channels_last if frames.ndim == 5 else torch.channels_last_3d
    to: dict[str, Any] = {"memory_format": last if way == "channels last" else torch.contiguous_format}
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model.to(device, **to)
    now, then = (torch.from_numpy(frames[:, i]).movedim(-1, 1).to(device).contiguous(**to) for i in (0, 1))
    adam = torch.optim.Adam(model.parameters(), 2.5e-3, fused=device == "cuda")
    torch.backends.cudnn.benchmark = True
    in_its_type = torch.autocast(device, torch.bfloat16, enabled=work.endswith("bfloat16"))

    def step() -> Any:
        loss = torch_unets.scaled_l2(in_its_type(model)(now).float(), then)
        adam.zero_grad()
        loss.backward()
        adam.step()
        return loss.detach()

    return step if what == "step" else lambda: in_its_type(model.rollout)(now[:1], STEPS)[0].float().abs().mean()
