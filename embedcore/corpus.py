"""Running text as token ids."""

import array
import collections
import dataclasses
import io
import itertools
from collections.abc import Iterable
from typing import BinaryIO

import numpy as np

from embedcore.errors import require
from embedcore.text import require_short, tokenize

MAX_DISTINCT_WORDS = 30_000_000
_BLOCK = 1 << 22  # Tokens held in memory at a time.

# A stretch of text that cuts no token, and whether a document ends with it.
Piece = tuple[str, bool]


@dataclasses.dataclass(frozen=True, eq=False)
class Corpus:
    """A vocabulary, commonest word first, and the text as indices into it.

    Words under `min_count` are left out of `tokens`, which may be a memory map. So are the
    documents that this leaves empty.
    """

    words: tuple[str, ...]
    counts: np.ndarray  # int64 [V]
    tokens: np.ndarray  # int32 [T]
    ends: np.ndarray  # int64 [documents]: where each document stops in `tokens`

    @classmethod
    def from_texts(cls, texts: Iterable[str], min_count: int = 5) -> "Corpus":
        """Tokenises `texts`, one document each, in one pass."""
        require(not isinstance(texts, str), "Give a list of documents, not one string.")
        return cls.from_pieces(((text, True) for text in texts), min_count)

    @classmethod
    def from_pieces(
        cls, pieces: Iterable[Piece], min_count: int, name: str = "The corpus"
    ) -> "Corpus":
        """Like `from_texts`, for documents that come in pieces. Errors refer to `name`."""
        store = io.BytesIO()
        words, counts, ends = encode(pieces, min_count, store, name)
        return cls(words, counts, np.frombuffer(store.getbuffer(), np.int32), ends)


def encode(
    pieces: Iterable[Piece], min_count: int, store: BinaryIO, name: str = "The corpus"
) -> tuple[tuple[str, ...], np.ndarray, np.ndarray]:
    """Writes a Corpus's `tokens` to `store`, and returns its `words`, `counts` and `ends`.

    Memory follows the number of distinct words and of documents, not of tokens.
    """
    seen, counts, ends = _number_as_seen(pieces, store, name)
    require(seen, f"{name} has no words.")
    require_short(seen, name)
    order = np.argsort(-counts, kind="stable")[: np.sum(counts >= min_count)]
    require(
        len(order),
        f"{name} has no word that occurs min_count={min_count} times. "
        f"Lower min_count to {counts.max()} or less, or add text.",
    )
    rank = np.full(len(counts), -1, np.int32)
    rank[order] = np.arange(len(order))
    return tuple(seen[index] for index in order), counts[order], _renumber(store, rank, ends)


def _number_as_seen(
    pieces: Iterable[Piece], store: BinaryIO, name: str
) -> tuple[list[str], np.ndarray, np.ndarray]:
    number: dict[str, int] = collections.defaultdict(itertools.count().__next__)
    counts = np.zeros(0, np.int64)
    block: list[int] = []
    ends, stored = array.array("q"), 0

    def flush() -> None:
        nonlocal counts, stored
        require(
            len(number) <= MAX_DISTINCT_WORDS,
            f"{name} has more than {MAX_DISTINCT_WORDS:,} distinct words. Is it all text?",
        )
        ids = np.array(block, np.int32)
        counts = np.pad(counts, (0, len(number) - len(counts)))
        counts += np.bincount(ids, minlength=len(number))
        store.write(ids.tobytes())
        stored += len(block)
        block.clear()

    for text, ends_document in pieces:
        block.extend(map(number.__getitem__, tokenize(text)))
        if ends_document:
            ends.append(stored + len(block))
        if len(block) >= _BLOCK:
            flush()
    flush()
    ends.append(stored)
    return list(number), counts, np.array(ends)


def _renumber(store: BinaryIO, rank: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Replaces each stored id by its rank, in place, drops rank -1, and returns the new ends."""
    new_ends, written = np.zeros_like(ends), 0
    for start in range(0, ends[-1], _BLOCK):
        store.seek(4 * start)
        ids = rank[np.frombuffer(store.read(4 * _BLOCK), np.int32)]
        kept_so_far = written + np.cumsum(ids >= 0)
        inside = slice(*np.searchsorted(ends, [start, start + len(ids)], side="right"))
        new_ends[inside] = kept_so_far[ends[inside] - start - 1]
        store.seek(4 * written)
        store.write(ids[ids >= 0].tobytes())
        written = int(kept_so_far[-1])
    store.truncate(4 * written)
    return new_ends[np.diff(new_ends, prepend=0) > 0]
