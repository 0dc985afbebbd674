"""The papers' tables and figures: `python -m experiments.NAME --preset small|paper`."""

from jvolsim import cli

cli.keep_compiled_code()  # It must come before JAX is imported.
