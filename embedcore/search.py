"""Nearest rows. In NumPy: one query is too small to repay a compilation."""

import numpy as np


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """`vectors` scaled to length 1 along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Indices of the `k` highest scores, best first. A score of -inf is never returned."""
    k = min(k, len(scores))
    if k <= 0:
        return np.empty(0, int)
    best = np.sort(np.argpartition(-scores, k - 1)[:k])
    best = best[np.argsort(-scores[best], kind="stable")]
    return best[scores[best] > -np.inf]
