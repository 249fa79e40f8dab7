"""Running text as token ids."""

import array
import collections
import dataclasses
import itertools
from collections.abc import Iterable

import numpy as np

from embedcore.errors import require
from embedcore.text import tokenize


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """A vocabulary, commonest word first, and the text as indices into it.

    Words under `min_count` are left out of `tokens`, which may be a memory map.
    """

    words: tuple[str, ...]
    counts: np.ndarray  # int64 [V]
    tokens: np.ndarray  # int32 [T]
    ends: np.ndarray  # int64 [documents]: where each document stops in `tokens`

    @classmethod
    def from_texts(cls, texts: Iterable[str], min_count: int = 5) -> "Corpus":
        """Tokenises `texts`, one document each, in one pass."""
        require(not isinstance(texts, str), "Give a list of documents, not one string.")
        first_seen: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        ids, ends = array.array("i"), []
        for text in texts:
            ids.extend(map(first_seen.__getitem__, tokenize(text)))
            ends.append(len(ids))
        require(ids, "The corpus has no words.")
        counts = np.bincount(ids)
        order = np.argsort(-counts, kind="stable")[: np.sum(counts >= min_count)]
        require(len(order), f"No word occurs min_count={min_count} times. Lower min_count.")
        rank = np.full(len(counts), -1, np.int32)
        rank[order] = np.arange(len(order))
        tokens, seen = rank[np.asarray(ids)], list(first_seen)
        kept_before = np.concatenate([[0], np.cumsum(tokens >= 0)])
        words = tuple(seen[index] for index in order)
        return cls(words, counts[order], tokens[tokens >= 0], kept_before[ends])
