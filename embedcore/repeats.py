"""A corpus without its boilerplate: footers, templates and copied passages."""

import dataclasses
import io
import tempfile
import weakref
from typing import IO

import numpy as np

from embedcore.corpus import Corpus, gaps_left

PASSAGE = 8  # So many tokens in a row seldom recur by chance.
_PLACE_BITS = 22  # Repeats are counted within each 4M tokens, which bounds the memory.

# `train` and `finish` both ask, and a large corpus takes seconds.
_KNOWN: weakref.WeakKeyDictionary[Corpus, dict[int, Corpus | None]] = weakref.WeakKeyDictionary()


def without_repeats(corpus: Corpus, most: int) -> Corpus:
    """The same vocabulary, with `most` copies of a passage for each copy of the median one.

    So a corpus that is repeated as a whole loses nothing. With `most` 0, all is kept.
    """
    known = _KNOWN.setdefault(corpus, {0: None})
    if most not in known:
        known[most] = _thinned(corpus, most)
    return known[most] or corpus


def _thinned(corpus: Corpus, most: int) -> Corpus | None:
    is_on_disk = isinstance(corpus.tokens, np.memmap)
    store: IO[bytes] = tempfile.TemporaryFile() if is_on_disk else io.BytesIO()  # noqa: SIM115
    counts, ends, gaps, written = np.zeros_like(corpus.counts), [], [], 0
    earlier = np.asarray(corpus.gaps, np.int64)
    with store:
        for start in range(0, len(corpus.tokens), 1 << _PLACE_BITS):
            tokens = np.asarray(corpus.tokens[start : start + (1 << _PLACE_BITS)], np.int32)
            inside = slice(*corpus.ends.searchsorted([start, start + len(tokens)], side="right"))
            own_ends = corpus.ends[inside] - start
            is_repeat = _is_repeat(tokens, own_ends, most)
            dropped = np.flatnonzero(is_repeat)
            ends.append(written + own_ends - dropped.searchsorted(own_ends))
            own_gaps = earlier[slice(*earlier.searchsorted([start, start + len(tokens)]))] - start
            gaps.append(written + gaps_left(dropped, own_gaps))
            written += store.write(tokens[~is_repeat].tobytes()) // 4
            counts += np.bincount(tokens[~is_repeat], minlength=len(counts))
        if written == len(corpus.tokens):
            return None
        store.seek(0)
        kept = np.memmap(store, np.int32, "r") if is_on_disk else np.frombuffer(store.read(), "i4")
    all_ends = np.concatenate(ends)
    all_ends, all_gaps = all_ends[np.diff(all_ends, prepend=0) > 0], np.concatenate(gaps)
    return dataclasses.replace(corpus, counts=counts, tokens=kept, ends=all_ends, gaps=all_gaps)


def _is_repeat(tokens: np.ndarray, ends: np.ndarray, most: int) -> np.ndarray:
    """Whether each token is in a passage of which enough copies came before."""
    is_start = np.arange(len(tokens)) <= len(tokens) - PASSAGE
    for back in range(1, PASSAGE):
        is_start[ends[ends >= back] - back] = False
    is_repeat = np.zeros(len(tokens), bool)
    if not is_start.any():
        return is_repeat
    odd, size = np.uint64(0x9E3779B97F4A7C15), len(tokens) - PASSAGE + 1
    hashes: np.ndarray = np.ones(size, np.uint64)
    for offset in range(PASSAGE):
        hashes += tokens[offset : offset + size].view(np.uint32)
        hashes *= odd
    # One sort of hashes, with their places in the low bits, puts each passage's copies in order.
    places = np.flatnonzero(is_start).astype(np.uint64)
    ordered = np.sort(hashes[places] >> _PLACE_BITS << _PLACE_BITS | places)
    hashes = ordered >> np.uint64(_PLACE_BITS)
    copies = np.diff(np.flatnonzero(np.r_[True, hashes[1:] != hashes[:-1], True]))
    allowed = most * int(np.median(copies))
    late = ordered[allowed:][hashes[allowed:] == hashes[:-allowed]] % np.uint64(1 << _PLACE_BITS)
    for offset in range(PASSAGE):
        is_repeat[late + offset] = True
    return is_repeat
