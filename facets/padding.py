"""Sizes rounded up to a few, so that data of another size needs no compiling.

Spare entities and words have no cells, and change no result but for rounding. Spare cells take
memory alone, because the loops over cells stop at the last real one.
"""

from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse


class Room(NamedTuple):
    entities: int
    words: int
    cells: int = 0


# Padding to the second costs far less than compiling, even for a small set.
_TOY = Room(entities=1024, words=1024, cells=2**16)
_USUAL = Room(entities=8192, words=20_480, cells=2**22)


def room_for(counts: sparse.csr_array) -> Room:
    needed = Room._make([*counts.shape, counts.nnz])
    if all(size <= most for size, most in zip(needed, _TOY, strict=True)):
        return _TOY
    return Room(*map(_rounded_up, needed, _USUAL))


def _rounded_up(size: int, least: int) -> int:
    """Beyond `least`, to 4, 5, 6 or 7 times a power of two, which adds under a quarter."""
    step = 2 ** max(size.bit_length() - 3, 0)
    return least if size <= least else -(-size // step) * step


def resized(tree: Any, like: Any) -> Any:
    """NumPy arrays, cut or padded with zeros to the shapes in `like`."""
    return jax.tree.map(lambda leaf, other: resize(leaf, *np.shape(other)), tree, like)


def resize(array: Any, *shape: int) -> np.ndarray:
    """Cuts or pads the leading axes."""
    array = np.asarray(array)[tuple(map(slice, shape))]
    missing = [(0, size - own) for size, own in zip(shape, np.shape(array), strict=False)]
    missing += [(0, 0)] * (np.ndim(array) - len(shape))
    return np.pad(array, missing) if np.any(missing) else array
