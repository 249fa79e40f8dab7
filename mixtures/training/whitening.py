"""Centring the means, and evening out their directions."""

import numpy as np

from embedcore.search import top_k

_WELL_TRAINED_WORDS = 20_000


def well_trained(counts: np.ndarray) -> np.ndarray:
    """The rows of the commonest words, whose means set the centre and the covariance."""
    return top_k(counts, _WELL_TRAINED_WORDS)


def whiten(means: np.ndarray, rows: np.ndarray, power: float) -> np.ndarray:
    """Centres on `rows`, and shrinks their strongest directions, keeping their total variance.

    Training sees only distances, so the origin that a cosine depends on is otherwise arbitrary.
    """
    sample = means[rows].reshape(-1, means.shape[-1]).astype(np.float64)
    centre = sample.mean(0)
    variances, axes = np.linalg.eigh((sample - centre).T @ (sample - centre))
    # With fewer words than dimensions some variances are 0.
    variances = np.maximum(variances, 1e-3 * variances.max() + 1e-30)
    scales = variances**-power
    scales *= np.sqrt(variances.sum() / np.sum(variances * scales**2))
    return (means - centre.astype(means.dtype)) @ (axes * scales @ axes.T).astype(means.dtype)
