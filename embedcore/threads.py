"""Work on several threads, for NumPy's and Arrow's loops, which release the interpreter."""

import collections
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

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
