"""Nearest rows and leading directions. In NumPy: they would not repay a compilation."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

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


# MERGED from embedcore/threads.py
# Work on several threads, for NumPy's and Arrow's loops, which release the interpreter.


_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MOST_THREADS = 4  # More would wait for the interpreter's lock.


def ahead(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = _MOST_THREADS
) -> Iterator[_Result]:
    """`map`, which keeps `threads` results in the making. The caller's thread reads `items`."""
    pending: collections.deque[Future[_Result]] = collections.deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def on_every_core(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """`ahead`, for work of small matrix products, which BLAS's own threads would only slow."""
    import joblib
    from threadpoolctl import threadpool_limits

    threads = min(joblib.cpu_count(), _MOST_THREADS)
    with threadpool_limits(1, "blas"):
        yield from ahead(work, items, threads)
