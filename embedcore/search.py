"""Nearest rows and leading directions. In NumPy: they would not repay a compilation."""

from typing import Any

import numpy as np


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """`vectors` scaled to length 1 along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def truncated_svd(matrix: Any, rank: int, passes: int, seed: int = 0) -> tuple[np.ndarray, ...]:
    """U, the singular values and Vᵀ of a sparse matrix. BLAS's threads only slow its thin steps."""
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        return randomized_svd(matrix, rank, n_iter=passes, random_state=seed)


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Indices of the `k` highest scores, best first. A score of -inf is never returned."""
    k = min(k, len(scores))
    if k <= 0:
        return np.empty(0, int)
    best = np.sort(np.argpartition(-scores, k - 1)[:k])
    best = best[np.argsort(-scores[best], kind="stable")]
    return best[scores[best] > -np.inf]
