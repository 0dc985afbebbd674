"""The curves by which the MW-Net paper judges a long rollout of plasma turbulence."""

from collections.abc import Sequence

import numpy as np

from jvolsim.surrogate import statistics

Curves = dict[str, np.ndarray]

STEPS = 2000
LAGS = 100
HEADLINE = "spectrum of n"


def curves(frames: np.ndarray, fields: Sequence[str]) -> Curves:
    """The lowest modes rule the error of a spectrum, so its logarithm stands beside it, on the resolved modes."""
    found = {}
    for name, values in zip(fields, np.moveaxis(frames, -1, 0), strict=True):
        spectrum = statistics.amplitude_spectrum(values)
        found[f"spectrum of {name}"] = spectrum
        found[f"log spectrum of {name}"] = np.log10(spectrum[: len(values[0]) // 3 - 1] + 1e-30)
        found[f"autocorrelation of {name}"] = statistics.autocorrelation(values, LAGS)
    return found


def errors(found: Curves | None, truth: Curves) -> dict[str, float]:
    """Infinite for a rollout that diverged."""
    return {name: statistics.curve_error(found[name], curve) if found else np.inf for name, curve in truth.items()}
