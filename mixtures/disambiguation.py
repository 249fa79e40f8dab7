"""Which sense of a word its context calls for, by Bayes' rule over the words around it."""

import numpy as np

from mixtures.training.sampling import (
    keep_probabilities,
    noise_probabilities,
    subsampling_threshold,
)

_CONCENTRATION = 4.0  # The log-likelihood that a unit of cosine is worth.
_TRUST = 0.7  # With _CONCENTRATION, it gives the least log loss on WiC's train split.
_REACH = 25  # Tokens on either side, which count for less with distance.
_BACKGROUND_WORDS = 512
_SUBSAMPLE, _LEAST_KEPT = 1e-4, 0.4  # A word counts as often as this subsampling would keep it.


class Disambiguator:
    """p(context word | sense) ∝ count^0.75 · Σ_j q_j·exp(κ·cosine), over the word's senses j.

    It uses the means' directions alone, so it serves every energy and every way of setting
    the variances.
    """

    def __init__(self, directions: np.ndarray, weights: np.ndarray, counts: np.ndarray) -> None:
        self._directions, self._weights = directions, weights
        threshold = subsampling_threshold(counts, _SUBSAMPLE, _LEAST_KEPT)
        self._informativeness = keep_probabilities(counts, threshold)
        # Evenly spaced quantiles of count^0.75 stand for the vocabulary in the normaliser.
        quantiles = (np.arange(_BACKGROUND_WORDS) + 0.5) / _BACKGROUND_WORDS
        self._background = np.cumsum(noise_probabilities(counts, 0.75)).searchsorted(quantiles)

    def probabilities(self, word: int, context: np.ndarray, position: int | None) -> np.ndarray:
        """`context` holds the rows of the tokens, with -1 for unknown ones."""
        nearness = np.ones(len(context))
        if position is not None:
            distance = np.abs(np.arange(len(context)) - position)
            nearness = np.maximum(0, 1 - (distance - 1) / _REACH) * (distance > 0)
        useful = (context >= 0) & (context != word) & (nearness > 0)
        context, nearness = context[useful], nearness[useful]

        normalizers = self._affinities(word, self._background).mean(1, keepdims=True)
        log_likelihoods = np.log(self._affinities(word, context) / normalizers)
        say = nearness * self._informativeness[context]
        # The words of a text are far from independent, so their evidence grows as a square root.
        evidence = _TRUST * log_likelihoods @ say / np.sqrt(1 + say.sum())
        posterior = self._weights[word] * np.exp(evidence - evidence.max())
        return posterior / posterior.sum()

    def _affinities(self, word: int, others: np.ndarray) -> np.ndarray:
        cosines = np.einsum("id,wjd->iwj", self._directions[word], self._directions[others])
        return np.sum(self._weights[others] * np.exp(_CONCENTRATION * cosines), axis=-1)
