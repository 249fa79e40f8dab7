"""Where a run of senses spends its time, and how much of that no device could take over."""

import collections
import time
from typing import Any

import jax
import numpy as np
from threadpoolctl import threadpool_limits

import mixtures
from experiments.benchmark import words
from experiments.benchmark.isolation import Figures


def of_senses(data: str) -> Figures:
    """Each phase's seconds, those of compiling, and the main thread's own.

    Threads that sample ahead of the device are not counted, as nothing waits for them.
    """
    corpus, options = words.load(data), mixtures.Options()
    spent: dict[str, Any] = collections.defaultdict(lambda: np.zeros(3))
    phase, compiling, before = "training", 0.0, np.zeros(3)

    def note_compiling(event: str, duration_secs: float, **_: Any) -> None:
        nonlocal compiling
        compiling += duration_secs * event.startswith("/jax/core/compile/backend_compile")

    def enter(name: str, _: float = 0) -> None:
        nonlocal phase, before
        now = np.array([time.perf_counter(), compiling, time.thread_time()])
        spent[phase] += now - before
        phase, before = name, now

    jax.monitoring.register_event_duration_secs_listener(note_compiling)
    with threadpool_limits(1, "blas"):  # Or else other threads would do some of NumPy's work.
        before = np.array([time.perf_counter(), 0, time.thread_time()])
        state = mixtures.init(jax.random.key(0), corpus, options)
        *_, (state, _) = mixtures.train(state, corpus, options)
        mixtures.finish(state, corpus, options, at_stage=enter)
        enter("")
    spent["All"] = sum(spent.values())
    columns = ("s", "compile s", "main thread s")
    return {"phases": {name: dict(zip(columns, own, strict=True)) for name, own in spent.items()}}
