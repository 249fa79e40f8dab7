"""NumPy helpers that run on the host: normalising, ranking, a truncated SVD and a threaded map.

These are too small or too rarely called to repay a JAX compilation. `device_arrays` has the JAX
helpers. scikit-learn, joblib and threadpoolctl are imported on first use, to keep start-up quick.
"""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np

if TYPE_CHECKING:
    from scipy import sparse

# Vectors and matrices

# float32 reaches 2 to the power 127, and sums of squares must stay below that.
_MAX_EXPONENT = 30


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scales `vectors` to length 1 along the last axis. Zero vectors stay zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def to_safe_float32(vectors: np.ndarray) -> np.ndarray:
    """Converts `vectors` to float32, rescaling any whose squares would overflow or underflow.

    This is for a user's vectors of which only the directions matter. A very long or very short
    vector is scaled by a power of two, which is exact. The others keep their lengths.
    """
    largest_entries = np.abs(vectors).max(axis=-1, keepdims=True, initial=0)
    _, exponents = np.frexp(largest_entries)
    is_extreme = np.abs(exponents) > _MAX_EXPONENT
    if is_extreme.any():
        vectors = np.ldexp(vectors, np.where(is_extreme, -exponents, 0))
    return np.asarray(vectors, np.float32)


def top_k(scores: np.ndarray, k: int) -> np.ndarray:
    """Returns the indices of the `k` highest scores, best first. Scores of -inf are left out.

    Of equal scores, the lower index wins. `np.argpartition` would choose differently on each CPU.
    """
    k = min(k, len(scores))
    if k <= 0:
        return np.empty(0, int)
    kth_best = -np.partition(-scores, k - 1)[k - 1]
    candidates = np.flatnonzero(~(scores < kth_best))  # Unlike `>=`, this allows for a NaN.
    ranked = candidates[np.argsort(-scores[candidates], kind="stable")[:k]]
    return ranked[scores[ranked] > -np.inf]


def top_k_of_rows(scores: np.ndarray, k: int) -> np.ndarray:
    """Returns [rows, k]: the columns of each row's `k` highest scores, best first.

    As in `top_k`, the lower column wins a tie, but here a score of -inf is ranked like any other.
    `k` must lie between 1 and the number of columns.
    """
    kth_best = np.partition(scores, -k, axis=1)[:, [-k]]
    # Each row has k candidates, or more if some are tied with its k-th best.
    candidates = np.flatnonzero(~(scores < kth_best))  # Unlike `>=`, this allows for a NaN.
    rows, columns = np.divmod(candidates, scores.shape[1])
    by_row_then_score = np.lexsort((-scores[rows, columns], rows))
    row_starts = np.searchsorted(rows, np.arange(len(scores)))
    return columns[by_row_then_score][row_starts[:, None] + np.arange(k)]


def truncated_svd(
    matrix: "sparse.sparray | np.ndarray", rank: int, passes: int, seed: int = 0
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns U, the singular values and Vᵀ of a randomised SVD with `passes` power iterations."""
    from sklearn.utils.extmath import randomized_svd
    from threadpoolctl import threadpool_limits

    # The dense steps are on thin matrices, which BLAS's threads only slow down.
    with threadpool_limits(1, "blas"):
        return randomized_svd(matrix, rank, n_iter=passes, random_state=seed)


# Threads. They help with NumPy's and Arrow's loops, which release the interpreter's lock.

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_MAX_THREADS = 4  # More threads would only wait for the interpreter's lock.


def prefetch_map(
    work: Callable[[_Item], _Result], items: Iterable[_Item], threads: int = _MAX_THREADS
) -> Iterator[_Result]:
    """Yields `work(item)` for each item in order, while `threads` threads prefetch the next ones.

    `items` is read lazily, and only on the caller's thread.
    """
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


def parallel_map(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> Iterator[_Result]:
    """Yields `work(item)` for each item in order, with a thread for each core, up to four.

    This is for work that consists of small matrix products. BLAS's own threads would only slow
    those down, so they are turned off meanwhile.
    """
    import joblib
    from threadpoolctl import threadpool_limits

    threads = min(joblib.cpu_count(), _MAX_THREADS)
    with threadpool_limits(1, "blas"):
        yield from prefetch_map(work, items, threads)
