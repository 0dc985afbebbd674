"""Solvers and procedural fields: pure JAX, no files."""
