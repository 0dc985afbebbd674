"""How well a distance orders the frames of sequences, and how sure that is."""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy.spatial.distance
import scipy.stats
from jaxtyping import Float

from jvolsim.metric.similarity import pair_gaps

Frames = Float[np.ndarray, "frame *field"]
Pairwise = Float[np.ndarray, "frame frame"]


def normalise(frames: Frames) -> Frames:
    """One affine map for the whole sequence, to [-1, 1]."""
    low, high = frames.min(), frames.max()
    return (frames - (low + high) / 2) / ((high - low) / 2 or np.float32(1))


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
    return _spearman([_scaled_pairs(matrix) for matrix in sequences])


def bootstrap(
    sequences: Sequence[Pairwise], simulations: Sequence[int], *, draws: int = 200
) -> Float[np.ndarray, " draw"]:
    """The SRCC of sets that are drawn from this one, a whole simulation at a time.

    The draws depend on `simulations` alone, so those of two measures can be subtracted.
    """
    pairs, owners = [_scaled_pairs(matrix) for matrix in sequences], np.asarray(simulations)
    groups = [np.flatnonzero(owners == owner) for owner in np.unique(owners)]
    picks = np.random.default_rng(0).integers(len(groups), size=(draws, len(groups)))
    return np.array([_spearman([pairs[i] for group in pick for i in groups[group]]) for pick in picks])


def _scaled_pairs(matrix: Pairwise) -> Float[np.ndarray, "2 pair"]:
    pairs = np.asarray(matrix, float)[np.triu_indices(len(matrix), 1)]
    return np.stack([(pairs - pairs.min()) / (np.ptp(pairs) or 1), pair_gaps(len(matrix))])


def _spearman(sequences: Sequence[Float[np.ndarray, "2 _pair"]]) -> float:
    distances, gaps = np.concatenate(sequences, axis=1)
    return float(scipy.stats.spearmanr(distances, gaps).statistic) if np.ptp(distances) else 0.0
