"""What a trainer tells its caller each time that it can be checkpointed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

# Long work that is not training calls this with its stage, and the share of that which is done.
AtStage = Callable[[str, float], object]


def ignore_stage(stage: str, share: float) -> None:
    pass


def keep_nothing(name: str, compute: Callable[[], Any]) -> list[Any]:
    return list(map(np.asarray, compute()))


class Stages(NamedTuple):
    """How long work shows its progress, and how it resumes."""

    report: AtStage = ignore_stage
    # Gives the arrays that `compute` returns, or those that it returned under that name before.
    keep: Callable[[str, Callable[[], Any]], list[Any]] = keep_nothing


class Progress(NamedTuple):
    done: int  # Units finished since the start of training, resumed runs included.
    total: int
    loss: float  # Over the latest unit.
    work: int  # Pairs or cells trained on in the latest unit.
    # Other quantities to watch, each measured at evenly spaced points of the latest unit.
    log: Mapping[str, Sequence[float]] = {}


STALLED = (
    "The loss has hardly left its start, so the model has learned little. Give it more data or "
    "epochs, or a higher learning rate. The pilot configs suit a small data set."
)
_LEAST_FALL = 0.05  # Of the first loss. A run that learns anything falls by a fifth or more.


def has_stalled(losses: Sequence[float]) -> bool:
    """From a whole run's losses, in order. Its end is the mean of the last quarter."""
    if len(losses) < 2:
        return False
    last = np.mean(losses[-max(len(losses) // 4, 1) :])
    return bool(losses[0] - last < _LEAST_FALL * abs(losses[0]))
