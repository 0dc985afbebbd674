"""`jvolsim`, with every socket on loopback. Commands that are joined by `+` run in turn, in one job."""

import functools
import sys

from jax._src.lib import _jax

from jvolsim import cli
from jvolsim.cli.cluster import Cluster

# JAX has no option for the address at which its CPU collectives listen.
_jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")

if "+" not in sys.argv:
    cli.run()
coordinator, process, *commands = " ".join(sys.argv[1:]).split(" + ")
with Cluster(coordinator=None if process == "0/1" else coordinator, process=process).joined():
    assert [cli.main(command.split()) for command in commands] == [0] * len(commands)
