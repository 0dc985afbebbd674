"""Joins the processes of a job that trains on several hosts."""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Iterator
from typing import Any

from jvolsim.shards import WHOLE, Shard

_LOOPBACK = ("localhost", "127.0.0.1", "[::1]")


@dataclasses.dataclass(frozen=True, kw_only=True)
class Cluster:
    """Several hosts, which all run the same command. One host uses all its devices without these."""

    slurm: bool = False
    """Join the other tasks of this srun, which has one for each GPU."""
    coordinator: str | None = None
    """Without Slurm: the HOST:PORT at which process 0 waits for the others."""
    process: str = "0/1"
    """With --coordinator: i/n for process i of n, counted from 0."""

    @contextlib.contextmanager
    def joined(self) -> Iterator[None]:
        """This must come before any other use of a device."""
        import jax

        if not (arguments := self._arguments()):
            yield
            return
        jax.config.update("jax_enable_preemption_service", False)  # It would swallow the signal that cancels a job.
        try:
            jax.distributed.initialize(**arguments)
            if jax.device_count() != jax.process_count() * jax.local_device_count():
                raise ValueError("Every process needs the same number of devices. On CPUs, set JAX_NUM_CPU_DEVICES.")
            if jax.process_index():
                logging.getLogger("jvolsim").setLevel(logging.WARNING)
            yield
        except jax.errors.JaxRuntimeError as error:
            cause = str(error).partition("\n")[0]
            raise OSError(f"A process of the job has failed. Start them all again to resume. ({cause})") from error

    def _arguments(self) -> dict[str, Any]:
        process = Shard.parse(self.process, "--process")
        if self.slurm:
            if "SLURM_STEP_NODELIST" not in os.environ or self.coordinator or process != WHOLE:
                raise ValueError("--slurm is for a command that srun starts, and takes no --coordinator or --process.")
            return {"cluster_detection_method": "slurm"}
        if self.coordinator is None and process == WHOLE:
            return {}
        host, _, port = (self.coordinator or "").rpartition(":")
        if not (host and port.isdecimal() and process.total > 1):
            raise ValueError("Several processes need --coordinator HOST:PORT, and each its own --process i/n.")
        return {
            "coordinator_address": self.coordinator,
            "coordinator_bind_address": self.coordinator if host in _LOOPBACK else None,
            "num_processes": process.total,
            "process_id": process.number,
            "cluster_detection_method": "deactivate",
        }
