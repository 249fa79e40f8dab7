"""Pooling the evidence of a word's forms. A rare "giraffe" has much to learn from "giraffes"."""

import collections
import itertools
from collections.abc import Sequence

import numpy as np

from embedcore.search import unit_rows

_SHORTEST_STEM = 4  # Or one letter fewer, if that is a whole word: "dog" and "dogs".
_SHORTER_ENDING, _LONGER_ENDING = 2, 4
_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_CHANCE_COSINE = 0.2
_AMPLE_COUNT = 1000


def related_forms(words: Sequence[str]) -> np.ndarray:
    """[2, pairs]: words that differ only in a short ending, both ways round."""
    families = collections.defaultdict(list)
    for row, word in enumerate(words):
        if not any(map(str.isdigit, word)):
            for ending in range(min(_LONGER_ENDING, len(word) - _SHORTEST_STEM + 1) + 1):
                families[word[: len(word) - ending]].append((ending, row))
    pairs = set()
    for stem, family in families.items():
        if len(family) <= _LARGEST_FAMILY:
            limit = _SHORTER_ENDING if len(stem) >= _SHORTEST_STEM else 0
            short = [row for ending, row in family if ending <= limit]
            for one, (_, other) in itertools.product(short, family):
                if one != other:
                    pairs |= {(one, other), (other, one)}
    return np.array(sorted(pairs), int).reshape(-1, 2).T


def pool_word_forms(
    means: np.ndarray, words: Sequence[str], counts: np.ndarray, strength: float
) -> np.ndarray:
    """Turns each sense towards the word's other forms, as far as they already agree with it.

    So spelling alone moves nothing: "plane" and "planet" stay apart, and so do a word's senses.
    """
    word, form = related_forms(words)
    directions = unit_rows(means)
    trust = np.minimum(counts, _AMPLE_COUNT).astype(means.dtype) ** 0.25
    pooled = directions * trust[:, None, None]
    for start in range(0, len(word), 2**16):
        rows, others = word[start : start + 2**16], form[start : start + 2**16]
        cosines = directions[rows] @ directions[others].swapaxes(1, 2)
        agreement = np.maximum(cosines - _CHANCE_COSINE, 0) / means.shape[1]
        pull = strength * trust[others, None, None] * (agreement @ directions[others])
        np.add.at(pooled, rows, pull)
    return unit_rows(pooled) * np.linalg.norm(means, axis=-1, keepdims=True)
