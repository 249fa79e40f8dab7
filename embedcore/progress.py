"""What a trainer tells its caller each time that it can be checkpointed."""

from typing import NamedTuple


class Progress(NamedTuple):
    done: int  # Units finished since the start of training, resumed runs included.
    total: int
    loss: float  # Over the latest unit.
    work: int  # Pairs or cells trained on in the latest unit.
