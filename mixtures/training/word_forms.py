"""Pooling the evidence of a word's forms. A rare "giraffe" has much to learn from "giraffes".

Which changes of ending keep a word's meaning is learned from the means, in any language that
has such endings (after Soricut & Och 2015).
"""

import collections
import itertools
import os
from collections.abc import Iterator, Sequence

import numpy as np

from embedcore.search import unit_rows

_SHORTEST_STEM = 4  # Or one letter fewer, if that is a whole word: "dog" and "dogs".
_SHORTER_ENDING, _LONGER_ENDING = 2, 4
_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_RULE_COSINE = 0.2  # The mean cosine that a change of ending must keep,
_RULE_DOUBT = 100  # with this many pairs of cosine 0 added to its own.
_CHANCE_COSINE = 0.15
_AMPLE_COUNT = 1000


def pool_word_forms(
    means: np.ndarray, words: Sequence[str], counts: np.ndarray, strength: float
) -> np.ndarray:
    """Turns each sense towards the word's other forms, as far as they already agree with it."""
    directions = unit_rows(means)
    trust = np.minimum(counts, _AMPLE_COUNT).astype(means.dtype) ** 0.25
    pooled = directions * trust[:, None, None]
    for rows, forms, cosines in _with_cosines(related_forms(words, directions), directions):
        agreement = np.maximum(cosines - _CHANCE_COSINE, 0) / means.shape[1]
        pull = strength * trust[forms, None, None] * (agreement @ directions[forms])
        np.add.at(pooled, rows, pull)
    return unit_rows(pooled) * np.linalg.norm(means, axis=-1, keepdims=True)


def related_forms(words: Sequence[str], directions: np.ndarray) -> np.ndarray:
    """[2, pairs]: words whose endings differ by a rule that usually keeps the meaning."""
    pairs = _same_stem(words)
    numbers: dict[frozenset[str], int] = collections.defaultdict(itertools.count().__next__)
    rules = np.array([numbers[_endings(words[a], words[b])] for a, b in pairs.T.tolist()], int)
    parts = (cosines.mean((1, 2)) for *_, cosines in _with_cosines(pairs, directions))
    totals = np.bincount(rules, np.concatenate([np.empty(0), *parts]))
    is_sound = totals / (np.bincount(rules) + _RULE_DOUBT) > _RULE_COSINE
    return pairs[:, is_sound[rules]]


def _same_stem(words: Sequence[str]) -> np.ndarray:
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


def _endings(one: str, other: str) -> frozenset[str]:
    stem = len(os.path.commonprefix([one, other]))
    return frozenset([one[stem:], other[stem:]])


def _with_cosines(pairs: np.ndarray, directions: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """The pairs a part at a time, with the cosines between their components."""
    for start in range(0, pairs.shape[1], 2**16):
        rows, forms = pairs[:, start : start + 2**16]
        yield rows, forms, directions[rows] @ directions[forms].swapaxes(1, 2)
