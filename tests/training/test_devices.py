"""Training on four devices and on two processes, against one device. Every socket is on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from orbax.checkpoint import v1 as ocp
from samples import drifting, smooth

import jvolsim
from jvolsim import cli, nn
from jvolsim.cli.cluster import Cluster
from jvolsim.metric import Architecture, CorrelationLoss
from jvolsim.metric.scattering_start import scattering_start
from jvolsim.training.run import Run
from jvolsim.training.update import PARTS, Division, gradient_function

PROGRAM = [sys.executable, str(Path(__file__).with_name("on_loopback.py"))]
NETWORK = "--model unet_base --width 2 --levels 2 --optimizer adam --batch 5"
# Five windows are uneven on four devices. Two sequences take two each, which share their frames.
COMMANDS = {
    "surrogate": f"train surrogate flow.npz --steps 6 --validate-every 3 {NETWORK}",
    "metric": "train metric clouds winds --steps 3 --scales 1 --batch 2 --frames 4 --dropout",
}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def job(words, folder, processes=1, devices=1):
    """`words` gives the command line of a process, from the coordinator's address and its i/n."""
    address, environment = f"127.0.0.1:{free_port()}", os.environ | {"JAX_NUM_CPU_DEVICES": str(devices)}
    options = dict(cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    started = [subprocess.Popen([*PROGRAM, *words(address, f"{i}/{processes}")], **options) for i in range(processes)]
    try:
        yield started
    finally:
        for process in started:
            process.kill()
            process.communicate()


def finished(processes, status=0):
    outputs = [process.communicate(timeout=400)[0] for process in processes]
    assert [process.returncode for process in processes] == [status] * len(processes), outputs
    return outputs


def last_state(run):
    (step,) = (run / "checkpoints").iterdir()
    return ocp.load(step)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("devices")
    np.savez(folder / "flow", values=drifting(20, 4))  # This format is copied for streaming, by all hosts together.
    for system in ("clouds", "winds"):
        assert cli.main(["generate", system, "--out", str(folder / system), "--count", "3", "--size", "8"]) == 0

    def trained(processes, devices):
        def words(address, process):
            lines = (f"{command} --out {name}-{processes}x{devices}" for name, command in COMMANDS.items())
            return " + ".join([address, process, *lines]).split()

        if not (folder / f"metric-{processes}x{devices}").exists():
            with job(words, folder, processes, devices) as started:
                finished(started)
        return {name: folder / f"{name}-{processes}x{devices}" for name in COMMANDS}

    return trained


@pytest.mark.parametrize("family", COMMANDS)
@pytest.mark.parametrize(("processes", "devices"), [(1, 4), (2, 2)])
def test_gradients_and_weights_are_those_of_one_device(trained, family, processes, devices):
    """Adam's moments are sums of the gradients and their squares, so they show a wrong factor that its steps hide."""
    runs = trained(1, 1)[family], trained(processes, devices)[family]
    one, many = (jax.tree.leaves(last_state(run)) for run in runs)
    assert len(one) > 20
    for expected, found in zip(one, many, strict=True):
        # On so small a grid, one ReLU that rounds to the other side of 0 shows. The next test has no such rounding.
        assert_allclose(found, expected, atol=(1e-2 if family == "metric" else 1e-3) * np.abs(expected).max())
    for key in ("loss", "score"):
        expected, found = ([record[key] for record in Run.open(run).records() if key in record] for run in runs)
        assert_allclose(found, expected, rtol=1e-4)


def test_frames_that_are_shared_give_the_same_gradient_in_float64():
    loss, frames = CorrelationLoss(), np.stack([smooth(seed, (6, 6, 6, 3)) for seed in range(5)]).astype(float)

    def losses(keys, weights, sequences):
        return loss(keys[0], weights, sequences[0], across=PARTS)[None]

    with jax.enable_x64():
        weights = jax.tree.map(np.float64, scattering_start(Architecture(scales=1)).examined())
        divisions = [Division.of(1, 5, jax.devices()[:count]) for count in (1, 2)]
        one, two = (jax.jit(gradient_function(losses, d))(jax.random.key(0), weights, frames[None]) for d in divisions)
    assert divisions[1].mesh.shape[PARTS] == 2
    for expected, found in zip(jax.tree.leaves(one), jax.tree.leaves(two), strict=True):
        assert_allclose(found, expected, atol=1e-9 * np.abs(np.asarray(expected)).max())


def test_a_job_that_loses_a_process_restarts_with_nothing_lost(tmp_path):
    np.save(tmp_path / "flow", drifting(20, 4))

    def words(out):
        line = f"train surrogate flow.npy --out {out} --steps 90 --validate-every 30 {NETWORK}".split()
        return lambda address, process: [*line, "--coordinator", address, "--process", process]

    with job(words("whole"), tmp_path, 2, 2) as started:
        assert ["Trained for 90 steps" in output for output in finished(started)] == [True, False]
    with job(words("killed"), tmp_path, 2, 2) as (first, second):
        while not (tmp_path / "killed/surrogate.npz").exists() and first.poll() is None:
            time.sleep(0.002)
        second.kill()
        assert "Start them all again" in finished([first], status=2)[0]
    shutil.copytree(tmp_path / "killed", tmp_path / "alone")
    with job(words("killed"), tmp_path, 2, 2) as started:
        assert "Resuming from step 30" in finished(started)[0]
    jax.tree.map(assert_array_equal, last_state(tmp_path / "killed"), last_state(tmp_path / "whole"))
    whole, resumed = ([r | {"seconds": 0} for r in Run.open(tmp_path / name).records()] for name in ("whole", "killed"))
    assert resumed == whole

    # The same checkpoint, in this one process with its two devices.
    alone = ["train", "surrogate", str(tmp_path / "flow.npy"), "--out", str(tmp_path / "alone"), "--steps", "90"]
    assert cli.main(alone) == 0
    assert Run.open(tmp_path / "alone").records()[4]["loss"] == pytest.approx(whole[4]["loss"], rel=1e-4)


def test_the_slurm_script_generates_and_trains(tmp_path):
    """A stand-in for srun starts two tasks on this host, with the variables that Slurm documents."""
    programs = {
        "jvolsim": f'exec "{PROGRAM[0]}" "{PROGRAM[1]}" "$@"',
        "srun": 'shift; SLURM_PROCID=1 SLURM_LOCALID=1 "$@" & SLURM_PROCID=0 SLURM_LOCALID=0 "$@" && wait $!',
    }
    for name, line in programs.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{line}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "small.toml").write_text('system = "kolmogorov"\ncount = 3\nsize = 8\nframes = 4')
    port = free_port()
    environment = os.environ | {
        "PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}",
        "RECIPE": "small.toml",
        "SLURM_JOB_ID": "1",
        "SLURM_STEP_NODELIST": "127.0.0.1",
        "SLURM_NTASKS": "2",
        "JAX_COORDINATOR_PORT": str(port),
        "JAX_COORDINATOR_BIND_ADDRESS": f"127.0.0.1:{port}",
        "JAX_NUM_CPU_DEVICES": "1",
    }
    script = Path(__file__).parents[2] / "examples/train.slurm"
    flags = ["--minutes", "1e-6", *NETWORK.split()]
    subprocess.run(["bash", script, "my data", "run", *flags], cwd=tmp_path, env=environment, check=True, timeout=400)
    assert Run.open(tmp_path / "run").records()[-1]["step"] == 10  # When the hosts first compare clocks.
    assert jvolsim.load_surrogate(tmp_path / "run").fields == ("vorticity",)


def test_a_host_reads_only_the_examples_of_its_devices():
    asked = []
    batch = Division.of(3).batch(lambda places: asked.append(places) or np.array(places))
    assert (asked, batch.tolist()) == ([[0, 1, 2]], [0, 1, 2, 2])
    assert [shard.data.tolist() for shard in batch.addressable_shards] == [[0, 1], [2, 2]]


def test_accelerators_each_take_some_of_the_items(monkeypatch, metric):
    monkeypatch.setattr("jvolsim.nn._batches.on_cpu", lambda: False)
    channels = metric.weights.channels[0]
    results = nn.spread(lambda i: time.sleep(0.05) or channels * i, range(6), values=1)
    assert set().union(*(result.devices() for result in results)) == set(jax.devices())
    assert_allclose(np.array(results), np.arange(6)[:, None] * np.asarray(channels))


@pytest.mark.parametrize(
    "flags",
    [dict(slurm=True), dict(process="1/2"), dict(coordinator="node"), dict(coordinator="node:1", process="2/2")],
)
def test_flags_that_make_no_job_are_refused(flags, monkeypatch):
    monkeypatch.delenv("SLURM_STEP_NODELIST", raising=False)
    monkeypatch.setattr(jax.distributed, "initialize", pytest.fail)
    with pytest.raises(ValueError, match=r"--slurm|--process"), Cluster(**flags).joined():
        pass
