"""From counts to the values that the experts predict."""

from typing import Any

import numpy as np
from scipy import sparse


def document_frequency(counts: sparse.csr_array) -> np.ndarray:
    """The number of entities in which each word occurs."""
    # In pieces, because bincount first copies its input to 64 bits.
    pieces = np.array_split(counts.indices, 1 + counts.nnz // 2**20)
    return np.sum([np.bincount(part, minlength=counts.shape[1]) for part in pieces], axis=0)


def inverse_frequency(counts: sparse.csr_array) -> np.ndarray:
    """Each word's smoothed inverse document frequency, as scikit-learn defines it."""
    return (1 + np.log((1 + counts.shape[0]) / (1 + document_frequency(counts)))).astype(np.float32)


def make_targets(counts: sparse.csr_array, kind: str, idf: Any = None) -> sparse.csr_array:
    """log x for "log"; for "tfidf", log(1 + x)·idf² in rows of length 1.

    The result stores the cells of `counts`, those whose target is 0 included.
    """
    if kind == "log":
        return with_values(counts, np.log(counts.data))
    # Squaring idf spends the dimensions on words that tell entities apart.
    values = np.log1p(counts.data) * (idf**2)[counts.indices]
    squares = with_values(counts, values**2) @ np.ones(counts.shape[1], np.float32)
    values /= np.repeat(np.sqrt(np.maximum(squares, 1e-30)), np.diff(counts.indptr))
    return with_values(counts, values)


def with_values(matrix: sparse.csr_array, values: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


def fingerprint(counts: sparse.csr_array) -> np.ndarray:
    """A few sums that change if the counts do, or only the order of their rows or columns."""
    targets = with_values(counts, np.log1p(counts.data))
    rng = np.random.default_rng(0)
    left, right = (rng.standard_normal((size, 4), np.float32) for size in targets.shape)
    return np.asarray(np.sum(left * (targets @ right), axis=0, dtype=np.float64), np.float32)
