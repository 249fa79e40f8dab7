"""Texts with a structure to find, so that two fits can be compared by what they found."""

import numpy as np

_TOPICS, _PLACES, _OWN_WORDS, _COMMON_WORDS = 12, 8, 40, 500
_SHARED_WORDS = 4  # Of each topic, with the next one. They have two senses.
_LENGTH = 100


def texts(count: int) -> list[str]:
    """Each has a topic and a place, and is half made of common words."""
    rng, shape = np.random.default_rng(0), (count, _LENGTH)
    topics, places = (rng.integers(size, size=(count, 1)) for size in (_TOPICS, _PLACES))
    own = rng.integers(_OWN_WORDS, size=shape)
    numbers = [
        rng.zipf(1.3, shape) % _COMMON_WORDS,
        topics * (_OWN_WORDS - _SHARED_WORDS) + own,
        places * _OWN_WORDS + own,
    ]
    kinds = rng.choice(3, shape, p=[0.5, 0.4, 0.1])
    names = np.array(["common", "topic", "place"])[kinds]
    return list(map(" ".join, np.char.add(names, np.choose(kinds, numbers).astype(str)).tolist()))
