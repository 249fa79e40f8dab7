"""Each measurement has a process of its own, so that none inherits memory or compiled code."""

import contextlib
import multiprocessing
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, TypeVar

import jax

from experiments.runs.devices import start_jax

Figures = dict[str, Any]
_Result = TypeVar("_Result")


def measure(probe: Callable[..., Figures], *arguments: object) -> Figures:
    """The probe's figures, with its peak memory as "GB" and, off the CPU, "device GB"."""
    print(f"Measuring {probe.__name__.replace('_', ' ')}...", file=sys.stderr, flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_in_child, probe, *arguments).result()


def _in_child(probe: Callable[..., Figures], *arguments: object) -> Figures:
    import resource

    start_jax()
    jax.config.update("jax_enable_compilation_cache", False)
    with contextlib.redirect_stdout(sys.stderr):
        figures = probe(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return figures | {
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
        "device GB": on_device and on_device / 1e9,
    }


def timed(action: Callable[[], _Result]) -> tuple[float, _Result]:
    start = time.perf_counter()
    result = jax.block_until_ready(action())
    return time.perf_counter() - start, result


def best_of(repeats: int, action: Callable[[], object]) -> float:
    return min(timed(action)[0] for _ in range(repeats))
