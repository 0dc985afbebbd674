"""How well a distance orders the frames of sequences, and the baseline to beat."""

from collections.abc import Iterable

import numpy as np
import scipy.spatial.distance
import scipy.stats
from jaxtyping import Float

from jvolsim.metric.similarity import pair_gaps

Frames = Float[np.ndarray, "frame *field"]
Pairwise = Float[np.ndarray, "frame frame"]


def pairwise_mse(frames: Frames) -> Pairwise:
    rows = np.reshape(frames, (len(frames), -1))
    return scipy.spatial.distance.squareform(scipy.spatial.distance.pdist(rows, "sqeuclidean")) / rows.shape[1]


def mse_correlation(frames: Frames) -> float:
    """Pearson's correlation of each later frame's number with its MSE from the first (Sec. 4). Lower is harder."""
    errors = pairwise_mse(frames)[0, 1:]
    return float(np.corrcoef(errors, np.arange(len(errors)))[0, 1]) if np.ptp(errors) else 0.0


def rank_correlation(sequences: Iterable[Pairwise]) -> float:
    """The paper's SRCC: each sequence's distances are scaled to [0, 1], then all are ranked against their gaps.

    A distance that cannot tell any frames apart scores 0.
    """
    distances, gaps = [], []
    for matrix in sequences:
        pairs = np.asarray(matrix, float)[np.triu_indices(len(matrix), 1)]
        distances.append((pairs - pairs.min()) / (np.ptp(pairs) or 1))
        gaps.append(pair_gaps(len(matrix)))
    pooled = np.concatenate(distances)
    return float(scipy.stats.spearmanr(pooled, np.concatenate(gaps)).statistic) if np.ptp(pooled) else 0.0
