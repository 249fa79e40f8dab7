"""What a trainer tells its caller each time that it can be checkpointed."""

from collections.abc import Callable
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
