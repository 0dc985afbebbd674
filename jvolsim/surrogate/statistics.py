"""Whether a long rollout of a chaotic system has the right statistics, once it has left the true trajectory."""

import numpy as np
import scipy.fft
from jaxtyping import Float

from jvolsim import spectra

Frames = Float[np.ndarray, "frame *space"]


def amplitude_spectrum(frames: Frames) -> Float[np.ndarray, " shell"]:
    """|FFT| over the number of cells, on a periodic grid, averaged over rings of radius 1, 2, ... and over time."""
    amplitudes = (np.sqrt(spectra.power(frame, [True] * frame.ndim) / frame.size) for frame in frames)
    return spectra.by_shell(sum(amplitudes) / len(frames))  # type: ignore[arg-type]


def autocorrelation(frames: Frames, lags: int = 100) -> Float[np.ndarray, " lag"]:
    """In time, from lag 0 to `lags`, about each cell's own mean, and averaged over the cells."""
    if len(frames) <= lags:
        raise ValueError(f"Lags up to {lags} take more frames than {len(frames)}.")
    series = (frames - frames.mean(axis=0)).reshape(len(frames), -1)
    power = np.mean(np.abs(scipy.fft.rfft(series, 2 * len(frames), axis=0)) ** 2, axis=1)
    products = scipy.fft.irfft(power)[: lags + 1] / (len(frames) - np.arange(lags + 1))
    return products / (products[0] or 1)


def curve_error(curve: Float[np.ndarray, " n"], truth: Float[np.ndarray, " n"]) -> float:
    """mean((curve - truth)²) / var(truth): 0 for equal curves, and 1 for the truth's mean."""
    return float(np.mean((curve - truth) ** 2) / np.var(truth))
