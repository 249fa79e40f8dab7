"""How training, and the long work after it, report their progress to a caller.

A trainer yields a `Progress` after each *unit* of training: an epoch for facets, and a chunk of
steps for mixtures. The caller may save a checkpoint then. The work after training runs in named
stages, and takes the callbacks in `StageCallbacks`.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike


class Progress(NamedTuple):
    """The state of a training run after one unit of training.

    Attributes:
        done: The number of units finished since training began, including before a resume.
        total: The number of units in the whole run.
        loss: The loss over the latest unit.
        work: The number of word pairs, or of cells of the count matrix, in the latest unit.
        log: Other quantities to watch, each measured at evenly spaced points of the latest unit.
    """

    done: int
    total: int
    loss: float
    work: int
    log: Mapping[str, Sequence[float]] = {}


# Detecting a run that learned nothing

STALLED_WARNING = (
    "The loss barely changed during training, so the model has learned little. Give it more data "
    "or epochs, or a higher learning rate. The pilot configs suit a small data set."
)
# The loss must fall by this fraction. In a run that learns anything, it falls by a fifth or more.
_MIN_RELATIVE_FALL = 0.05


def has_stalled(losses: Sequence[float]) -> bool:
    """Returns whether a run's loss hardly fell from its first value to its last quarter's mean."""
    if len(losses) < 2:
        return False
    quarter = max(len(losses) // 4, 1)
    fall = losses[0] - np.mean(losses[-quarter:])
    return bool(fall < _MIN_RELATIVE_FALL * abs(losses[0]))


# The stages after training

# A callback that takes the name of the current stage, and the fraction of it that is done.
StageCallback = Callable[[str, float], object]


def ignore_stage(stage: str, share: float) -> None:
    """Reports nothing. This is the default for `StageCallbacks.report`."""


def keep_nothing(name: str, compute: Callable[[], Iterable[ArrayLike]]) -> list[Any]:
    """Computes a stage's arrays without storing them. It is the default `StageCallbacks.keep`."""
    return [np.asarray(array) for array in compute()]


class StageCallbacks(NamedTuple):
    """The callbacks by which long work shows its progress, and resumes after an interruption.

    Attributes:
        report: `report(stage, share)` is told what fraction of the named stage is done.
        keep: `keep(name, compute)` returns the arrays that an earlier attempt stored under `name`.
            If there are none, it returns those of `compute()`, and may store them.
    """

    report: StageCallback = ignore_stage
    keep: Callable[[str, Callable[[], Any]], list[Any]] = keep_nothing
