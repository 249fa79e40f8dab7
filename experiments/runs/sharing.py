"""Lets the runs of one sweep share their data and their baselines' scores.

Outside `sharing_between_runs`, nothing is kept, so a later run always sees a file as it then is.
"""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

_Value = TypeVar("_Value")

# For each name, the description of what a value was computed from, and the value.
_kept: contextvars.ContextVar[dict[str, tuple[str, Any]]] = contextvars.ContextVar("kept")


@contextlib.contextmanager
def sharing_between_runs() -> Iterator[None]:
    token = _kept.set({})
    try:
        yield
    finally:
        _kept.reset(token)


def shared(name: str, compute: Callable[[], _Value], inputs: object = None) -> _Value:
    """Returns `compute()`, or what it gave an earlier run under this name with equal `inputs`.

    A name keeps only its latest value, so a sweep over data sets holds one of them at a time.
    """
    kept = _kept.get({})
    if name in kept and kept[name][0] != repr(inputs):
        del kept[name]
    if name not in kept:
        kept[name] = (repr(inputs), compute())
    return kept[name][1]
