"""How many senses one word's uses show: cut them too finely, then merge what is alike."""

import numpy as np

from embedcore.search import unit_rows
from mixtures.inventory import CONCENTRATION

_MOST_CLUSTERS, _USES_A_CLUSTER = 8, 20
_ROUNDS = 10
_LEAST_USES, _LEAST_SHARE = 5, 0.02  # Of a sense.
# Small clusters are often a name or a fixed phrase: "Citizen Kane" is no sense of "citizen". So a
# cluster's likeness rises by _RARITY for each factor of e by which its share is under _SMALL.
_RARITY, _SMALL = 0.3, 0.15
_COMMON_GROUND = 0.015  # Added to every product of centres, so that two vague ones are alike.
_FURTHER_SENSES = 0.04  # A word that is surely ambiguous needs less evidence for one more sense.


def cluster_uses(
    rng: np.random.Generator, uses: np.ndarray, passages: np.ndarray, most: int, likeness: float
) -> np.ndarray:
    """Each use's sense, numbered from the commonest.

    Args:
        rng: For the first clusters.
        uses: [n, F], of length 1.
        passages: [n], equal for uses that stand close together.
        most: Senses.
        likeness: The word is split if some clusters are less alike than this.
    """
    count = np.clip(len(uses) // _USES_A_CLUSTER, 3, max(_MOST_CLUSTERS, most + 2))
    # One passage's uses are far from independent, and one long article should make no sense alone.
    passages = np.unique(passages, return_inverse=True)[1]
    weights = np.bincount(passages)[passages].astype(uses.dtype) ** -0.5
    weights /= weights.mean()
    levels = _merges(uses, weights, _k_means(rng, uses, weights, count), passages)
    levels = [(alike, labels) for alike, labels in levels if labels.max() < most]
    if all(alike >= likeness for alike, _ in levels):
        return np.zeros(len(uses), int)
    labels = next(labels for alike, labels in levels if alike < likeness + _FURTHER_SENSES)
    return np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels]


def sums(uses: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return (np.arange(labels.max() + 1)[:, None] == labels).astype(uses.dtype) @ uses


def _k_means(
    rng: np.random.Generator, uses: np.ndarray, weights: np.ndarray, count: int
) -> np.ndarray:
    """By cosine, about the word's mean use."""
    points = (uses - weights @ uses / len(uses)) * weights[:, None]
    labels = rng.integers(count, size=len(points))
    for _ in range(_ROUNDS):
        before, labels = labels, (points @ unit_rows(sums(points, labels)).T).argmax(axis=1)
        if (labels == before).all():
            break
    return labels


def _merges(
    uses: np.ndarray, weights: np.ndarray, labels: np.ndarray, passages: np.ndarray
) -> list[tuple[float, np.ndarray]]:
    """Each clustering on the way down to one cluster, with the likeness of its closest two."""
    levels, weighted = [], uses * weights[:, None]
    while (labels := _renumbered(labels)).max():
        sizes, totals = np.bincount(labels, weights), sums(weighted, labels)
        likeness = cosines_without_noise(totals, sizes, np.bincount(labels, weights**2))
        likeness += _rarity(labels, sizes, passages)[:, None]
        np.fill_diagonal(likeness, -np.inf)
        merged, kept = np.unravel_index(likeness.argmax(), likeness.shape)
        levels.append((float(likeness[merged, kept]), labels))

        totals[kept] += totals[merged]
        sizes[kept] += sizes[merged]
        remains = np.arange(len(sizes)) != merged
        cosines = uses @ unit_rows(totals[remains]).T
        labels = (CONCENTRATION * cosines + np.log(sizes[remains])).argmax(axis=1)
    return levels


def cosines_without_noise(totals: np.ndarray, sizes: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """Between sums of uses, with each use's product with itself, `squares`, left out.

    Those products hold the noise, which would make any two small clusters look distinct.
    """
    products = totals @ totals.T + _COMMON_GROUND * np.outer(sizes, sizes)
    lengths = np.sqrt(np.maximum(np.diag(products) - squares, 1e-6))
    return products / lengths / lengths[:, None]


def _rarity(labels: np.ndarray, sizes: np.ndarray, passages: np.ndarray) -> np.ndarray:
    """A cluster's share is the mean of its share of the uses and its share of the passages."""
    occurs = np.zeros((len(sizes), passages.max() + 1), bool)
    occurs[labels, passages] = True
    shares = (sizes / len(labels) + occurs.sum(axis=1) / occurs.sum()) / 2
    is_too_small = np.bincount(labels) < max(_LEAST_USES, _LEAST_SHARE * len(labels))
    return _RARITY * np.maximum(0, np.log(_SMALL / shares)) + 10 * is_too_small


def _renumbered(labels: np.ndarray) -> np.ndarray:
    """From 0, with no gaps."""
    return (np.bincount(labels) > 0).cumsum()[labels] - 1
