"""Times jvolsim beside PyTorch: `python -m benchmarks`."""
