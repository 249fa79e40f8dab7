"""Vectors for words that the corpus lacked, from the known words that share their form."""

import bisect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from embedcore.search import unit_rows
from mixtures.bounds import Mixture
from mixtures.inventory import padded
from mixtures.uses import BLANK

_SHORTEST_STEM = 4
_LONGEST_ENDING = 5
_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_AMPLE_COUNT = 1000


def guesses(
    unknown: Sequence[str], words: Sequence[str], counts: np.ndarray, vectors: np.ndarray
) -> dict[str, np.ndarray]:
    """A direction for each unknown word that has relatives. Longer shared parts count more."""
    rows = {word: row for row, word in enumerate(words) if counts[row]}
    ordered, found = sorted(rows), {}
    for word in unknown:
        if relatives := dict(_relatives(word, ordered, rows)):
            chosen, shared = [rows[each] for each in relatives], np.array([*relatives.values()])
            weights = shared**6 * np.minimum(counts[chosen], _AMPLE_COUNT) ** 0.25
            found[word] = unit_rows(weights @ vectors[chosen])
    return found


def are_forms(a: str, b: str) -> bool:
    """Whether one is the other with a short ending, as "kings" and "kingship" are "king"."""
    stem, word = sorted((a, b), key=len)
    longest = 1 if len(stem) < _SHORTEST_STEM else _LONGEST_ENDING - 1
    return word.startswith(stem) and len(word) - len(stem) <= longest


def _relatives(
    word: str, ordered: Sequence[str], known: Mapping[str, int]
) -> Iterator[tuple[str, float]]:
    """Words with the same stem, or that end this one, with the share of their letters in common."""
    if any(map(str.isdigit, word)):
        return
    least = max(_SHORTEST_STEM, len(word) // 2 + 1)
    for length in range(max(least, len(word) - _LONGEST_ENDING), len(word) + 1):
        first = bisect.bisect_left(ordered, word[:length])
        end = bisect.bisect_left(ordered, word[:length] + chr(0x10FFFF), first)
        for other in ordered[first:end] if end - first <= _LARGEST_FAMILY else ():
            if len(other) - length <= _LONGEST_ENDING:
                yield other, 2 * length / (len(word) + len(other))
    for length in range(least, min(len(word), _LARGEST_FAMILY)):
        if word[-length:] in known:
            yield word[-length:], 2 * length / (len(word) + length)


def extended(model: Any, vectors: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """A Model's fields with more words, which have a count of 0 and the typical variance."""
    old, count = model.params, len(vectors)
    length = np.median(np.linalg.norm(old.means[:, 0], axis=1))
    senses = Mixture(
        np.zeros(count, np.float32),
        length * unit_rows(np.array([*vectors.values()], np.float32)),
        np.tile(np.median(old.log_variances[:, 0], axis=0), (count, 1)),
    )
    new = padded(senses, np.ones(count, int), old.logits.shape[1])

    def longer(array: np.ndarray, fill: float) -> np.ndarray:
        return np.concatenate([array, np.full((count, *array.shape[1:]), fill, array.dtype)])

    inventory = model.inventory and model.inventory._replace(
        sizes=longer(model.inventory.sizes, 1),
        examples=longer(model.inventory.examples, BLANK),
        is_fitted=longer(model.inventory.is_fitted, False),
        is_external=jax.tree.map(lambda own: longer(own, False), model.inventory.is_external),
    )
    return {
        "words": (*model.words, *vectors),
        "counts": longer(model.counts, 0),
        "params": Mixture(*map(np.concatenate, zip(old, new, strict=True))),
        "specificity": None if model.specificity is None else longer(model.specificity, 0),
        "inventory": inventory,
    }
