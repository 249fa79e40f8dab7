"""What a trainer tells its caller each time that it can be checkpointed."""

from collections.abc import Callable
from typing import NamedTuple

# Long work that is not training calls this with its stage, and the share of that which is done.
AtStage = Callable[[str, float], object]


def ignore_stage(stage: str, share: float) -> None:
    pass


class Progress(NamedTuple):
    done: int  # Units finished since the start of training, resumed runs included.
    total: int
    loss: float  # Over the latest unit.
    work: int  # Pairs or cells trained on in the latest unit.
