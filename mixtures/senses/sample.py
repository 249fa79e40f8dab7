"""Draws the uses of each word from which its senses are found. Begin with `draw_uses`.

A *use* is one occurrence of a word. A *passage* is a document, or a part of one.
"""

from typing import NamedTuple

import numpy as np

from embedcore.arrays import top_k
from embedcore.corpus import Corpus
from mixtures.options import Options
from mixtures.senses import context_encoder
from mixtures.senses.context_encoder import REACH
from mixtures.senses.inventory import first_rows

_MOST_WORDS = 50_000  # Only the commonest words may be split, which bounds the time and the memory.
LEAST_WORDS = 8  # With fewer words to compare, nothing shows what an unrelated use looks like.
_TOKENS_AT_ONCE = 2**22
_PASSAGE_TOKENS = 4096  # Documents are also cut at every multiple of this position in the corpus.
_DRAWS_PER_EXAMPLE = 4  # Draws are random, so a word needs some to spare for its examples.


class UseSample(NamedTuple):
    """Random uses of every word of a corpus."""

    corpus: Corpus
    positions: np.ndarray  # The uses, word after word, and in random order within each word.
    starts: np.ndarray  # [words]: where each word's uses start in `positions`.
    use_counts: np.ndarray  # [words]: each word's number of uses.

    def take(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Returns [rows, count] positions, and which are padding: repeats of a rare word's uses."""
        numbers = np.arange(count)
        use_counts = self.use_counts[rows, None]
        is_padding = numbers >= use_counts
        return self.positions[self.starts[rows, None] + numbers % use_counts], is_padding


def draw_uses(rng: np.random.Generator, corpus: Corpus, options: Options) -> UseSample:
    """Draws about `most_uses` uses of each common word, and all uses of a rare one."""
    targets = np.where(corpus.counts >= options.min_uses, options.most_uses, options.min_uses)
    never_split = np.argsort(-corpus.counts, kind="stable")[_MOST_WORDS:]
    targets[never_split] = _DRAWS_PER_EXAMPLE * options.examples
    chances = (targets / np.maximum(corpus.counts, 1)).astype(np.float32)

    drawn = []
    for start in range(0, len(corpus.tokens), _TOKENS_AT_ONCE):
        tokens = corpus.tokens[start : start + _TOKENS_AT_ONCE]
        is_drawn = rng.random(len(tokens), np.float32) < chances[tokens]
        drawn.append(start + np.flatnonzero(is_drawn))
    positions = rng.permutation(np.concatenate(drawn))
    word_rows = corpus.tokens[positions]
    by_word = np.argsort(word_rows, kind="stable")
    use_counts = np.bincount(word_rows, minlength=len(targets))
    return UseSample(
        corpus, positions=positions[by_word], starts=first_rows(use_counts), use_counts=use_counts
    )


def rows_to_split(sample: UseSample, options: Options) -> np.ndarray:
    """Returns the rows of the words that are common enough to split, or none if too few are."""
    counts = sample.corpus.counts
    commonest = top_k(counts, _MOST_WORDS)
    rows = commonest[(counts[commonest] >= options.min_uses) & (sample.use_counts[commonest] > 0)]
    return rows if len(rows) >= LEAST_WORDS else np.zeros(0, int)


def windows_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """Returns the window at each position, on a new last axis."""
    windows = context_encoder.windows_at(corpus.tokens, corpus.ends, positions.ravel())
    return windows.reshape(*positions.shape, 2 * REACH + 1)


def passages_at(corpus: Corpus, positions: np.ndarray) -> np.ndarray:
    """Returns a number for each position, which is the same only within one passage."""
    documents = corpus.ends.searchsorted(positions, side="right")
    return (documents + positions // _PASSAGE_TOKENS).astype(np.int32)
