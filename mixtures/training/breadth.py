"""Variances that say how general a word, or one sense of it, is.

A window is symmetric, so it can't tell which of two words is the broader. Phrases can.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embedcore.corpus import Corpus
from embedcore.search import top_k, unit_rows
from mixtures.bounds import Mixture
from mixtures.inventory import first_rows, in_use, padded
from mixtures.training.patterns import candidate_pairs, singulars

_FUNCTION_WORDS = 100  # The commonest words, which a phrase's slots catch by accident.
_SHARE_PRIOR = 0.2  # A sense's generality per unit of log share, beside its word's.
# Above about 1, the entropy in `kl_approx` outweighs its distances and reverses the direction.
_TOTAL_VARIANCE = 0.25


class _Settings(NamedTuple):
    related: float  # The least MaxCos of a pair that is believed.
    frequency_prior: float  # Generality per unit of log count, before any phrase is seen.
    prior_strength: float
    log_variance: float  # Per unit of generality.


_TRAINED = _Settings(related=0.5, frequency_prior=0.6, prior_strength=0.3, log_variance=0.1)
# Between split words, the variances must outweigh the senses that the two don't share.
_SPLIT = _Settings(related=0.3, frequency_prior=0.8, prior_strength=1.0, log_variance=0.3)


def find_kinds(means: np.ndarray, corpus: Corpus, counts: np.ndarray, is_split: bool) -> np.ndarray:
    """[3, pairs]: the rows of a narrow and a broad word, singular, and how many phrases say so."""
    singular = singulars(corpus.words)
    pairs = np.stack(candidate_pairs(corpus, singular != np.arange(len(singular))))
    function_words = top_k(counts, min(_FUNCTION_WORDS, len(counts) // 10))
    pairs = pairs[:, ~np.isin(pairs, function_words).any(axis=0)]
    related = _closest_senses(means, *pairs)[2] > (_SPLIT if is_split else _TRAINED).related
    return np.vstack(np.unique(singular[pairs[:, related]], axis=1, return_counts=True))


def word_breadth(
    params: Mixture, words: Sequence[str], counts: np.ndarray, kinds: np.ndarray
) -> Mixture:
    """Makes KL(narrow ‖ broad) the smaller direction, by the size of each word's covariances.

    The means get length 1, so that a KL reflects angles and breadth and not how common a word is.
    """
    levels = _word_levels(singulars(words), counts, kinds, _TRAINED)
    sizes = _TRAINED.log_variance * (levels - levels.mean())
    log_variances = _resized(params.log_variances, sizes[:, None], params.means.shape[-1])
    return Mixture(params.logits, unit_rows(params.means), log_variances)


def sense_breadth(
    params: Mixture, sizes: np.ndarray, words: Sequence[str], counts: np.ndarray, kinds: np.ndarray
) -> Mixture:
    """The same for split words. A phrase is about the closest senses of its two words.

    A word's means are scaled together, which keeps the direction of their weighted mean.
    """
    singular, first = singulars(words), first_rows(sizes)
    owner, component = np.nonzero(in_use(sizes, params.logits.shape[1]))
    logits, means, log_variances = (field[owner, component] for field in params)
    prior = _word_levels(singular, counts, kinds, _SPLIT)[owner] + _SHARE_PRIOR * logits

    own, other, _ = _closest_senses(params.means, *kinds[:2])
    narrow, broad = first[kinds[0]] + own, first[kinds[1]] + other
    narrow, broad = np.repeat([narrow, broad], kinds[2], axis=1)
    levels = generality(narrow, broad, prior, _SPLIT.prior_strength)
    plural = np.flatnonzero(singular[owner] != owner)
    of_singular = singular[owner[plural]]
    cosines = np.einsum("sd,scd->sc", means[plural], unit_rows(params.means[of_singular]))
    nearest = np.where(in_use(sizes[of_singular], cosines.shape[1]), cosines, -np.inf).argmax(1)
    levels[plural] = levels[first[of_singular] + nearest]

    squares = np.bincount(owner, np.exp(logits) * np.sum(means**2, axis=1))
    means /= np.sqrt(squares + 1e-30)[owner, None]
    widths = _SPLIT.log_variance * (levels - levels.max())
    senses = Mixture(logits, means, _resized(log_variances, widths, means.shape[-1]))
    return padded(senses, sizes, params.logits.shape[1])


def generality(
    narrow: np.ndarray, broad: np.ndarray, prior: np.ndarray, strength: float
) -> np.ndarray:
    """Bradley-Terry levels g, which minimise Σ softplus(g_narrow − g_broad) + λ/2·‖g − prior‖²."""
    from scipy.optimize import minimize  # Slow to import, and no query needs it.

    def objective(levels: np.ndarray) -> tuple[float, np.ndarray]:
        violation, shift = levels[narrow] - levels[broad], levels - prior
        losses = np.logaddexp(0, violation)
        pull = np.exp(violation - losses)
        gradient = np.bincount(narrow, pull, len(prior)) - np.bincount(broad, pull, len(prior))
        return (
            losses.sum() + strength / 2 * shift @ shift,
            gradient + strength * shift,
        )

    return minimize(objective, prior, jac=True, method="L-BFGS-B").x


def _word_levels(
    singular: np.ndarray, counts: np.ndarray, kinds: np.ndarray, settings: _Settings
) -> np.ndarray:
    prior = settings.frequency_prior * np.log(
        np.bincount(singular, counts, len(singular))[singular]
    )
    narrow, broad = np.repeat(kinds[:2], kinds[2], axis=1)
    return generality(narrow, broad, prior, settings.prior_strength)[singular]


def _resized(log_variances: np.ndarray, log_sizes: np.ndarray, dim: int) -> np.ndarray:
    shapes = log_variances - log_variances.mean(-1, keepdims=True)
    return (shapes + np.log(_TOTAL_VARIANCE / dim) + log_sizes[..., None]).astype(np.float32)


def _closest_senses(means: np.ndarray, a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, ...]:
    """For each pair of words: the closest component of each, and the cosine between the two."""
    components, best, cosine = means.shape[1], np.zeros(len(a), int), np.zeros(len(a))
    for start in range(0, len(a), 2**13):
        part = slice(start, start + 2**13)
        cosines = unit_rows(means[a[part]]) @ unit_rows(means[b[part]]).swapaxes(1, 2)
        cosines = cosines.reshape(-1, components**2)
        # A spare component repeats an earlier one, which must win despite rounding.
        best[part] = (cosines - 1e-5 * np.arange(components**2)).argmax(axis=1)
        cosine[part] = cosines.max(axis=1)
    return *np.divmod(best, components), cosine
