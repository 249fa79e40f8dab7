"""Variances that say how general a word is.

A window is symmetric, so it can't tell which of two words is the broader. Phrases can.
"""

import numpy as np

from embedcore.corpus import Corpus
from embedcore.search import top_k, unit_rows
from mixtures.bounds import Mixture
from mixtures.training.patterns import candidate_pairs, singulars

_FUNCTION_WORDS = 100  # The commonest words, which a phrase's slots catch by accident.
_RELATED = 0.5  # The least MaxCos of a pair that is believed.
_FREQUENCY_PRIOR = 0.6  # Generality per unit of log count, before any phrase is seen.
_PRIOR_STRENGTH = 0.3
_LOG_VARIANCE_PER_GENERALITY = 0.1
# Above about 1, the entropy in `kl_approx` outweighs its distances and reverses the direction.
_TOTAL_VARIANCE = 0.25


def fit_breadth(params: Mixture, corpus: Corpus) -> Mixture:
    """Makes KL(narrow ‖ broad) the smaller direction, by the size of each word's covariances.

    The means get length 1, so that a KL reflects angles and breadth and not how common a word is.
    """
    singular = singulars(corpus.words)
    narrow, broad = candidate_pairs(corpus, singular != np.arange(len(singular)))
    believed = _is_plausible(narrow, broad, params.means, corpus.counts)
    counts = np.bincount(singular, corpus.counts, len(singular))[singular]
    prior = _FREQUENCY_PRIOR * np.log(counts)
    levels = generality(singular[narrow[believed]], singular[broad[believed]], prior)[singular]

    shapes = params.log_variances - params.log_variances.mean(-1, keepdims=True)
    sizes = np.log(_TOTAL_VARIANCE / params.means.shape[-1])
    sizes += _LOG_VARIANCE_PER_GENERALITY * (levels - levels.mean())
    log_variances = (shapes + sizes[:, None, None]).astype(np.float32)
    return Mixture(params.logits, unit_rows(params.means), log_variances)


def generality(narrow: np.ndarray, broad: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Bradley-Terry levels g, which minimise Σ softplus(g_narrow − g_broad) + λ/2·‖g − prior‖²."""
    from scipy.optimize import minimize  # Slow to import, and no query needs it.

    def objective(levels: np.ndarray) -> tuple[float, np.ndarray]:
        violation, shift = levels[narrow] - levels[broad], levels - prior
        losses = np.logaddexp(0, violation)
        pull = np.exp(violation - losses)
        gradient = np.bincount(narrow, pull, len(prior)) - np.bincount(broad, pull, len(prior))
        return (
            losses.sum() + _PRIOR_STRENGTH / 2 * shift @ shift,
            gradient + _PRIOR_STRENGTH * shift,
        )

    return minimize(objective, prior, jac=True, method="L-BFGS-B").x


def _is_plausible(
    narrow: np.ndarray, broad: np.ndarray, means: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    directions, related = unit_rows(means), np.zeros(len(narrow), bool)
    for start in range(0, len(narrow), 2**16):
        part = slice(start, start + 2**16)
        cosines = directions[narrow[part]] @ directions[broad[part]].swapaxes(1, 2)
        related[part] = cosines.max((1, 2)) > _RELATED
    function_words = top_k(counts, min(_FUNCTION_WORDS, len(counts) // 10))
    return related & ~np.isin(narrow, function_words) & ~np.isin(broad, function_words)
