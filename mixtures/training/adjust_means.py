"""Centring the means, and evening out their directions."""

import numpy as np
import scipy.sparse

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from mixtures.senses.context_encoder import rarity_weights

_WELL_TRAINED_WORDS = 20_000


def well_trained(counts: np.ndarray) -> np.ndarray:
    """The rows of the commonest words, whose means set the centre and the covariance."""
    return top_k(counts, _WELL_TRAINED_WORDS)


def whiten(means: np.ndarray, rows: np.ndarray, power: float) -> np.ndarray:
    """Centres on `rows`, and shrinks their strongest directions, keeping their total variance.

    Training sees only distances, so the origin that a cosine depends on is otherwise arbitrary.
    """
    sample = means[rows].reshape(-1, means.shape[-1]).astype(np.float64)
    centre = sample.mean(0)
    variances, axes = np.linalg.eigh((sample - centre).T @ (sample - centre))
    # With fewer words than dimensions some variances are 0.
    variances = np.maximum(variances, 1e-3 * variances.max() + 1e-30)
    scales = variances**-power
    scales *= np.sqrt(variances.sum() / np.sum(variances * scales**2))
    return (means - centre.astype(means.dtype)) @ (axes * scales @ axes.T).astype(means.dtype)


# MERGED from mixtures/training/substitutes.py
# Turning each word towards the words that could stand in its place.
#
# A wide window brings "doctor" near "hospital". The words right beside it bring it near "nurse".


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
