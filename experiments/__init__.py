"""The papers' tables and figures: `python -m experiments.NAME --preset small|paper`."""

from jvolsim.cli import process

process.keep_compiled_code()  # It must come before JAX is imported.
