"""Sizes rounded up to a few, so that data of another size needs no compilation.

The spare entities and words have no cells, and change no result but for rounding. Spare cells
take memory alone, because the loops over cells stop at the last real one.
"""

from typing import NamedTuple

from facets.data import Data
from facets.options import Options


class Room(NamedTuple):
    """What the compiled step has room for. Entities and cells are those of one device."""

    entities: int
    words: int
    cells: int


# Over all devices. Padding to the second costs far less than compiling, even for a small set.
_TOY = Room(entities=1024, words=1024, cells=2**16)
_USUAL = Room(entities=16_384, words=20_480, cells=2**22)


def can_pad(options: Options) -> bool:
    """Biases, Adagrad's sampling and a user's own functions would all see the spare words."""
    is_plain = not (options.biases or options.gate or options.e_step)
    return is_plain and (options.recipe, options.solver) == ("anchored", "als")


def room_for(data: Data, devices: int, fullest: int) -> Room:
    """`fullest` is the most cells that any device holds. One word at least is spare."""
    needed = Room(-(-len(data.entities) // devices), len(data.words) + 1, fullest)
    toy, usual = (
        Room(-(-least.entities // devices), least.words, least.cells // devices)
        for least in (_TOY, _USUAL)
    )
    if all(size <= most for size, most in zip(needed, toy, strict=True)):
        return toy
    return Room(*map(_rounded_up, needed, usual))


def _rounded_up(size: int, least: int) -> int:
    """Beyond `least`, to 4, 5, 6 or 7 times a power of two, which adds under a quarter."""
    if size <= least:
        return least
    step = 2 ** max(size.bit_length() - 3, 0)
    return -(-size // step) * step
