"""Pooling the evidence of a word's forms. A rare "giraffe" has much to learn from "giraffes".

Which changes of ending keep a word's meaning is learned from the means, in any language that
has such endings (after Soricut & Och 2015).
"""

import bisect
import collections
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
import numpy as np

from embedcore.arrays import unit_rows
from mixtures.gaussians import Mixture
from mixtures.senses.context_encoder import BLANK
from mixtures.senses.inventory import padded

_SHORTEST_STEM = 4  # Or one letter fewer, if that is a whole word: "dog" and "dogs".
_SHORTER_ENDING, _LONGER_ENDING = 2, 4
_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_RULE_COSINE = 0.2  # The mean cosine that a change of ending must keep,
_RULE_DOUBT = 100  # with this many pairs of cosine 0 added to its own.
_CHANCE_COSINE = 0.15
_AMPLE_COUNT = 1000


def pool_word_forms(
    means: np.ndarray, words: Sequence[str], counts: np.ndarray, strength: float
) -> np.ndarray:
    """Turns each sense towards the word's other forms, as far as they already agree with it."""
    directions = unit_rows(means)
    trust = np.minimum(counts, _AMPLE_COUNT).astype(means.dtype) ** 0.25
    pooled = directions * trust[:, None, None]
    for rows, forms, cosines in _with_cosines(related_forms(words, directions), directions):
        agreement = np.maximum(cosines - _CHANCE_COSINE, 0) / means.shape[1]
        pull = strength * trust[forms, None, None] * (agreement @ directions[forms])
        np.add.at(pooled, rows, pull)
    return unit_rows(pooled) * np.linalg.norm(means, axis=-1, keepdims=True)


def related_forms(words: Sequence[str], directions: np.ndarray) -> np.ndarray:
    """[2, pairs]: words whose endings differ by a rule that usually keeps the meaning."""
    pairs = _same_stem(words)
    numbers: dict[frozenset[str], int] = collections.defaultdict(itertools.count().__next__)
    rules = np.array([numbers[_endings(words[a], words[b])] for a, b in pairs.T.tolist()], int)
    parts = (cosines.mean((1, 2)) for *_, cosines in _with_cosines(pairs, directions))
    totals = np.bincount(rules, np.concatenate([np.empty(0), *parts]))
    is_sound = totals / (np.bincount(rules) + _RULE_DOUBT) > _RULE_COSINE
    return pairs[:, is_sound[rules]]


def _same_stem(words: Sequence[str]) -> np.ndarray:
    """[2, pairs]: words that differ only in a short ending, both ways round."""
    families = collections.defaultdict(list)
    for row, word in enumerate(words):
        if not any(map(str.isdigit, word)):
            for ending in range(min(_LONGER_ENDING, len(word) - _SHORTEST_STEM + 1) + 1):
                families[word[: len(word) - ending]].append((ending, row))
    pairs = set()
    for stem, family in families.items():
        if len(family) <= _LARGEST_FAMILY:
            limit = _SHORTER_ENDING if len(stem) >= _SHORTEST_STEM else 0
            short = [row for ending, row in family if ending <= limit]
            for one, (_, other) in itertools.product(short, family):
                if one != other:
                    pairs |= {(one, other), (other, one)}
    return np.array(sorted(pairs), int).reshape(-1, 2).T


def _endings(one: str, other: str) -> frozenset[str]:
    stem = len(os.path.commonprefix([one, other]))
    return frozenset([one[stem:], other[stem:]])


def _with_cosines(pairs: np.ndarray, directions: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """The pairs a part at a time, with the cosines between their components."""
    for start in range(0, pairs.shape[1], 2**16):
        rows, forms = pairs[:, start : start + 2**16]
        yield rows, forms, directions[rows] @ directions[forms].swapaxes(1, 2)


# MERGED from mixtures/guessing.py
# Vectors for words that the corpus lacked, from the known words that share their form.


_GUESS_SHORTEST_STEM = 4
_LONGEST_ENDING = 5
_GUESS_LARGEST_FAMILY = 64  # A beginning that more words share is a prefix or a code, not a stem.
_GUESS_AMPLE_COUNT = 1000


def guesses(
    unknown: Sequence[str], words: Sequence[str], counts: np.ndarray, vectors: np.ndarray
) -> dict[str, np.ndarray]:
    """A direction for each unknown word that has relatives. Longer shared parts count more."""
    rows = {word: row for row, word in enumerate(words) if counts[row]}
    ordered, found = sorted(rows), {}
    for word in unknown:
        if relatives := dict(_relatives(word, ordered, rows)):
            chosen, shared = [rows[each] for each in relatives], np.array([*relatives.values()])
            weights = shared**6 * np.minimum(counts[chosen], _GUESS_AMPLE_COUNT) ** 0.25
            found[word] = unit_rows(weights @ vectors[chosen])
    return found


def are_forms(a: str, b: str) -> bool:
    """Whether one is the other with a short ending, as "kings" and "kingship" are "king"."""
    stem, word = sorted((a, b), key=len)
    longest = 1 if len(stem) < _GUESS_SHORTEST_STEM else _LONGEST_ENDING - 1
    return word.startswith(stem) and len(word) - len(stem) <= longest


def _relatives(
    word: str, ordered: Sequence[str], known: Mapping[str, int]
) -> Iterator[tuple[str, float]]:
    """Words with the same stem, or that end this one, with the share of their letters in common."""
    if any(map(str.isdigit, word)):
        return
    least = max(_GUESS_SHORTEST_STEM, len(word) // 2 + 1)
    for length in range(max(least, len(word) - _LONGEST_ENDING), len(word) + 1):
        first = bisect.bisect_left(ordered, word[:length])
        end = bisect.bisect_left(ordered, word[:length] + chr(0x10FFFF), first)
        for other in ordered[first:end] if end - first <= _GUESS_LARGEST_FAMILY else ():
            if len(other) - length <= _LONGEST_ENDING:
                yield other, 2 * length / (len(word) + len(other))
    for length in range(least, min(len(word), _GUESS_LARGEST_FAMILY)):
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
