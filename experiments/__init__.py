"""The papers' tables and figures: `python -m experiments.NAME --preset small|paper`."""

from jvolsim.cli import process

# These must come before JAX is imported.
process.keep_compiled_code()
process.split_cores()
