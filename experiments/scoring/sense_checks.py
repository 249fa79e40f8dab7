"""Checks of how far a model of senses can be trusted, for the manual. No run scores these."""

import collections
from typing import NamedTuple

import numpy as np

from embedcore.io.benchmarks import LabelledUses
from mixtures import Corpus, Model

SHORT_REACH = 5  # A short text has this many tokens on either side of its word.
SURE = 0.99
_MOST_USES = 60  # Of one word, so that the commonest words don't decide the figures.


class Calibration(NamedTuple):
    """How the tags of short texts compare with their probabilities. Each is a share of the tags."""

    right: float
    confidence: float  # The mean probability of the chosen sense.
    sure: float  # The tags whose probability is at least `SURE`.
    right_when_sure: float


def calibration(model: Model, uses: LabelledUses) -> Calibration:
    """Tags each use from a short text, and compares the probabilities with how often it is right.

    A sense stands for the label that it most often has in the whole contexts. A word counts only
    if its senses stand for two labels or more, since otherwise no tag of it can differ.
    """
    numbers_by_word = collections.defaultdict(list)
    for number in np.random.default_rng(0).permutation(len(uses.words)).tolist():
        if uses.words[number] in model:
            numbers_by_word[uses.words[number]].append(number)

    are_right: list[bool] = []
    confidences: list[float] = []
    for word, numbers in numbers_by_word.items():
        contexts = [uses.contexts[number] for number in numbers]
        labels = [uses.senses[number] for number in numbers]
        whole = model.disambiguate_all((word, tokens, place) for tokens, place in contexts)
        label_of_sense = _commonest_labels(whole.argmax(axis=1).tolist(), labels)
        if len(set(label_of_sense.values())) < 2:
            continue
        short_contexts = [_shortened(tokens, place) for tokens, place in contexts[:_MOST_USES]]
        short = model.disambiguate_all((word, tokens, place) for tokens, place in short_contexts)
        for probabilities, label in zip(short, labels, strict=False):
            are_right.append(label_of_sense.get(probabilities.argmax()) == label)
            confidences.append(probabilities.max())

    is_sure = np.array(confidences) >= SURE
    return Calibration(
        right=float(np.mean(are_right)),
        confidence=float(np.mean(confidences)),
        sure=float(is_sure.mean()),
        right_when_sure=float(np.mean(are_right, where=is_sure)) if is_sure.any() else np.nan,
    )


def _commonest_labels(senses: list[int], labels: list[str]) -> dict[int, str]:
    label_of_sense: dict[int, str] = {}
    for (sense, label), _ in collections.Counter(zip(senses, labels, strict=True)).most_common():
        label_of_sense.setdefault(sense, label)
    return label_of_sense


def _shortened(tokens: list[str], place: int) -> tuple[list[str], int]:
    first = max(place - SHORT_REACH, 0)
    return tokens[first : place + SHORT_REACH + 1], place - first


def false_changes(model: Model, corpus: Corpus) -> float:
    """Returns the share of words that `compare` calls changed between random halves of a corpus."""
    words = np.array(corpus.words, object)
    documents = np.split(corpus.tokens, corpus.ends[:-1])
    order = np.random.default_rng(0).permutation(len(documents))
    first_half = (words[documents[number]].tolist() for number in order[0::2])
    second_half = (words[documents[number]].tolist() for number in order[1::2])
    shifts = model.compare(first_half, second_half, topn=len(words))
    return float(np.mean([shift.score > 0 for shift in shifts]))
