"""Nearest rows and leading directions. In NumPy: they would not repay a compilation."""

from typing import Any

import numpy as np

_MOST_EXPONENT = 30  # float32 reaches 2 to the power 127, and sums of squares must stay inside.


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """`vectors` scaled to length 1 along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def moderated(vectors: np.ndarray) -> np.ndarray:
    """A user's vectors, of which only the directions count, as float32 whose squares are finite.

    Those that are very long or very short are scaled by a power of two, which is exact.
    """
    _, exponents = np.frexp(np.abs(vectors).max(axis=-1, keepdims=True, initial=0))
    is_extreme = np.abs(exponents) > _MOST_EXPONENT
    scaled = np.ldexp(vectors, np.where(is_extreme, -exponents, 0)) if is_extreme.any() else vectors
    return np.asarray(scaled, np.float32)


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
