"""Adjusts the trained means so that their cosines measure similarity better.

This is the first step of `finish`, and is not in the paper. Begin with `adjust_means`.
"""

import math

import numpy as np
import scipy.sparse

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from mixtures.options import Options
from mixtures.senses.context_encoder import rarity_weights
from mixtures.word_forms import pool_word_forms

_WELL_TRAINED_WORDS = 20_000  # Only the commonest words set the centre and the covariance.


def adjust_means(means: np.ndarray, corpus: Corpus, options: Options) -> np.ndarray:
    """Whitens the means [words, C, D], and turns each word towards its substitutes and forms."""
    if options.whitening:
        means = _whiten(means, top_k(corpus.counts, _WELL_TRAINED_WORDS), options.whitening)
    if options.substitutes and options.split:
        means = _add_substitutes(means, corpus, options.substitutes)
    if options.word_forms:
        means = pool_word_forms(means, corpus.words, corpus.counts, options.word_forms)
    return means


def _whiten(means: np.ndarray, rows: np.ndarray, power: float) -> np.ndarray:
    """Centres on `rows`, and divides by their covariance to a `power`, keeping the total variance.

    Training sees only distances, so the origin that a cosine depends on is otherwise arbitrary.
    """
    sample = means[rows].reshape(-1, means.shape[-1]).astype(np.float64)
    centre = sample.mean(axis=0)
    variances, axes = np.linalg.eigh((sample - centre).T @ (sample - centre))
    # With fewer words than dimensions, some variances are 0.
    variances = np.maximum(variances, 1e-3 * variances.max() + 1e-30)
    scales = variances**-power
    scales *= np.sqrt(variances.sum() / np.sum(variances * scales**2))
    transform = (axes * scales) @ axes.T
    return (means - centre.astype(means.dtype)) @ transform.astype(means.dtype)


# A word's *substitutes* are the words that could stand in its place. Training on a wide window
# brings "doctor" near "hospital", but the words right beside it bring it near "nurse".

_WEIGHT_BY_DISTANCE = {1: 1.0, 2: 0.5}
_HALF_WEIGHT_FREQUENCY = 3e-3  # A commoner neighbour is less informative.
_SUBSTITUTES_WHITENING = 0.4  # Averaging twice leaves a few directions very strong.
_SEGMENT_TOKENS = 2**22
_MOST_SEGMENTS = 16  # More text would add memory, and little evidence.


def _add_substitutes(means: np.ndarray, corpus: Corpus, strength: float) -> np.ndarray:
    """Turns each mean, [words, 1, D], towards the average of the words that share its neighbours.

    A neighbour at one offset, such as "the" just before, gets the average vector of the words that
    have it there. A word's substitutes are then the average of its neighbours' vectors.
    """
    directions = unit_rows(means[:, 0])
    common_rows = top_k(corpus.counts, _WELL_TRAINED_WORDS)
    rarity = rarity_weights(corpus.counts, _HALF_WEIGHT_FREQUENCY)
    substitutes = np.zeros_like(directions)
    for distance, weight in _WEIGHT_BY_DISTANCE.items():
        neighbours_after = _count_followers(corpus, distance).sqrt()  # [words, neighbours]
        neighbours_before = neighbours_after.T
        for neighbours in (neighbours_after, neighbours_before):
            averages = unit_rows(neighbours.T @ directions)
            neighbour_vectors = (averages - averages[common_rows].mean(axis=0)) * rarity[:, None]
            substitutes += weight * unit_rows(neighbours @ neighbour_vectors.astype(np.float32))
    whitened = unit_rows(_whiten(substitutes[:, None], common_rows, _SUBSTITUTES_WHITENING))
    lengths = np.linalg.norm(means, axis=-1, keepdims=True)
    return lengths * unit_rows(directions[:, None] + strength * whitened)


def _count_followers(corpus: Corpus, distance: int) -> scipy.sparse.csr_array:
    """Counts at [a, b] how often the word b stands `distance` after a, within one document.

    Of a large corpus it reads only evenly spaced segments.
    """
    shape = (len(corpus.words), len(corpus.words))
    counts = scipy.sparse.csr_array(shape, dtype=np.float32)
    segment_starts = range(0, len(corpus.tokens), _SEGMENT_TOKENS)
    stride = math.ceil(len(segment_starts) / _MOST_SEGMENTS)
    for start in segment_starts[::stride]:
        tokens = np.asarray(corpus.tokens[start : start + _SEGMENT_TOKENS + distance])
        leaders = tokens[:-distance]
        followers = tokens[distance:]
        # The last `distance` tokens of a document have their followers in the next one.
        last_positions = (corpus.ends[:, None] - start - np.arange(1, distance + 1)).ravel()
        is_in_segment = (last_positions >= 0) & (last_positions < len(leaders))
        pair_counts = np.ones(len(leaders), np.float32)
        pair_counts[last_positions[is_in_segment]] = 0
        counts += scipy.sparse.csr_array((pair_counts, (leaders, followers)), shape)
    return counts
