"""Turning each word towards the words that could stand in its place.

A wide window brings "doctor" near "hospital". The words right beside it bring it near "nurse".
"""

import numpy as np
import scipy.sparse

from embedcore.corpus import Corpus
from embedcore.search import unit_rows
from mixtures.training.whitening import well_trained, whiten
from mixtures.uses import rarity_weights

_WEIGHT_BY_DISTANCE = {1: 1.0, 2: 0.5}
_HALF_WEIGHT_FREQUENCY = 3e-3  # A commoner neighbour says less about the word.
_WHITENING = 0.4  # Averaging twice leaves a few directions very strong.
_PIECE, _MOST_PIECES = 2**22, 16  # More text adds memory, and little evidence.


def add_substitutes(means: np.ndarray, corpus: Corpus, strength: float) -> np.ndarray:
    """Adds to each word the average of those that share its neighbours. `means` is [words, 1, D].

    A neighbour in one place, such as "the" just before, stands for the average of the words that
    have it there. A word's substitutes are the average of its neighbours.
    """
    directions, rows = unit_rows(means[:, 0]), well_trained(corpus.counts)
    weights = rarity_weights(corpus.counts, _HALF_WEIGHT_FREQUENCY)
    substitutes = np.zeros_like(directions)
    for distance, weight in _WEIGHT_BY_DISTANCE.items():
        followers = _followers(corpus, distance).sqrt()
        for beside in (followers, followers.T):
            neighbours = unit_rows(beside.T @ directions)
            neighbours = (neighbours - neighbours[rows].mean(axis=0)) * weights[:, None]
            substitutes += weight * unit_rows(beside @ neighbours.astype(np.float32))
    substitutes = unit_rows(whiten(substitutes[:, None], rows, _WHITENING))
    lengths = np.linalg.norm(means, axis=-1, keepdims=True)
    return lengths * unit_rows(directions[:, None] + strength * substitutes)


def _followers(corpus: Corpus, distance: int) -> scipy.sparse.csr_array:
    """[words, words]: how often the second stands `distance` after the first, in one document."""
    shape, starts = (len(corpus.words),) * 2, range(0, len(corpus.tokens), _PIECE)
    counts = scipy.sparse.csr_array(shape, dtype=np.float32)
    for start in starts[:: 1 + (len(starts) - 1) // _MOST_PIECES]:
        tokens = np.asarray(corpus.tokens[start : start + _PIECE + distance])
        first, second = tokens[:-distance], tokens[distance:]
        last_ones = (corpus.ends[:, None] - start - np.arange(1, distance + 1)).ravel()
        is_pair = np.ones(len(first), np.float32)
        is_pair[last_ones[(last_ones >= 0) & (last_ones < len(first))]] = 0
        counts += scipy.sparse.csr_array((is_pair, (first, second)), shape)
    return counts
