"""What a command of `experiments.explore` is. An answer is a few tables, under their JSON keys."""

from collections.abc import Callable
from typing import NamedTuple

from experiments.runs.tables import Table

Answer = dict[str, Table]


class Command(NamedTuple):
    """The function's parameters after the model are the command's arguments.

    Its module's `ARGUMENTS` holds their keywords for argparse. One with a default is a flag.
    """

    summary: str
    function: Callable[..., Answer | str]
