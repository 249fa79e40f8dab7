"""One model's scores on one benchmark, × 100. A score that the pairs can't give is NaN."""

import dataclasses
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.stats import spearmanr
from sklearn import metrics

from embedcore.io.pairs import Pairs
from embedcore.search import top_k, unit_rows
from mixtures.guessing import extended
from mixtures.model import Model

_UNKNOWN = "<unk>"


def is_known(model: Model, pairs: Pairs) -> np.ndarray:
    return np.array(
        [a in model and b in model for a, b in zip(pairs.first, pairs.second, strict=True)]
    )


def with_unknown_row(model: Model) -> Model:
    """Adds one row for every unknown word, as word2gm does: the mean of the rarest tenth."""
    rare = top_k(-model.counts, max(1, len(model.words) // 10))
    mean = model.params.means[rare].mean(axis=(0, 1))
    return dataclasses.replace(model, **extended(model, {_UNKNOWN: mean}))


def with_guesses(model: Model, sets: Iterable[Pairs]) -> Model:
    """Adds the words of `sets` for which their form allows a guess."""
    return model.with_guesses(word for pairs in sets for word in (*pairs.first, *pairs.second))


def scorable(model: Model, pairs: Pairs) -> Pairs:
    """Maps unknown words to the model's row for them or, if it has none, drops their pairs."""
    if _UNKNOWN not in model:
        return pairs.where(is_known(model, pairs))
    first, second = (
        [w if w in model else _UNKNOWN for w in side] for side in (pairs.first, pairs.second)
    )
    return dataclasses.replace(pairs, first=first, second=second)


def spearman(scores: np.ndarray, gold: np.ndarray) -> float:
    if len(gold) < 3 or np.ptp(scores) == 0 or np.ptp(gold) == 0:
        return np.nan
    return 100 * float(spearmanr(scores, gold).statistic)


def similarity(model: Model, pairs: Pairs, metric: str | None = None) -> float:
    """Spearman × 100 between people's ratings and `model.similarity`, on the known pairs."""
    pairs = scorable(model, pairs)
    return spearman(model.similarity(pairs.first, pairs.second, metric), pairs.gold)


def _senses_in_context(model: Model, pairs: Pairs) -> np.ndarray:
    """[2, pairs, C]: the probabilities of each side's senses."""
    sides = [
        [(word, *contexts[side]) for word, contexts in zip(words, pairs.contexts, strict=True)]
        for side, words in enumerate((pairs.first, pairs.second))
    ]
    return np.stack([model.disambiguate_all(side) for side in sides])


def _directions_in_context(model: Model, pairs: Pairs) -> np.ndarray:
    """[2, pairs, D]: each side's unit means, averaged by their probabilities in its context."""
    rows = np.array([[*map(model.index, side)] for side in (pairs.first, pairs.second)], int)
    directions = unit_rows(model.params.means[rows])
    return np.einsum("spc,spcd->spd", _senses_in_context(model, pairs), directions)


def cosines_in_context(model: Model, pairs: Pairs) -> np.ndarray:
    """AvgSimC of known pairs: the cosine of each two senses, weighted by their probabilities."""
    first, second = _directions_in_context(model, pairs)
    return np.sum(first * second, -1)


def similarity_in_context(model: Model, pairs: Pairs) -> float:
    """Spearman × 100 between people's ratings and `cosines_in_context`."""
    pairs = scorable(model, pairs)
    return spearman(cosines_in_context(model, pairs), pairs.gold)


def same_sense_answers(model: Model, train: Pairs, dev: Pairs) -> np.ndarray:
    """WiC: is a word's direction alike in two sentences? The threshold comes from `train`."""

    def agreement(pairs: Pairs) -> np.ndarray:
        first, second = _directions_in_context(model, pairs)
        return -np.linalg.norm(first - second, axis=-1)

    _, threshold = _best_accuracy(agreement(train), train.gold)
    return agreement(dev) >= threshold


def _best_accuracy(scores: np.ndarray, gold: np.ndarray) -> tuple[float, float]:
    """The best accuracy of `scores >= threshold`, and that threshold."""
    false_rate, true_rate, thresholds = metrics.roc_curve(gold, scores)
    accuracies = true_rate * gold.mean() + (1 - false_rate) * (1 - gold.mean())
    return float(accuracies.max()), float(thresholds[accuracies.argmax()])


class Detection(NamedTuple):
    """Telling true pairs from false. The first three are by MaxCos, at its best threshold."""

    best_precision: float = np.nan
    best_accuracy: float = np.nan
    best_f1: float = np.nan
    ap_max_cos: float = np.nan
    ap_cosine_times_frequency: float = np.nan
    ap_entails: float = np.nan


class Direction(NamedTuple):
    """Of the true pairs, how many are the right way round. A tie counts for half."""

    frequency: float = np.nan
    entails: float = np.nan
    entails_where_frequency_fails: float = np.nan
    whole_kl: float = np.nan


def _frequency_rule(model: Model, pairs: Pairs) -> np.ndarray:
    """1 if the second word is the commoner, 0 if the first is, and ½ for a tie."""
    first, second = (model.counts[[*map(model.index, s)]] for s in (pairs.first, pairs.second))
    return (1 + np.sign(second - first)) / 2


def entailment_rankings(model: Model, pairs: Pairs) -> tuple[np.ndarray, ...]:
    """Each known pair's MaxCos, that times the frequency rule, and its `entails`."""
    cosines = model.similarity(pairs.first, pairs.second, "MaxCos")
    entails = model.entails(pairs.first, pairs.second)
    return cosines, cosines * _frequency_rule(model, pairs), entails


def detection(model: Model, pairs: Pairs) -> Detection:
    """How well the model tells pairs whose first word entails the second from other pairs."""
    pairs = scorable(model, pairs)
    if len(set(pairs.gold)) < 2:
        return Detection()
    rankings = entailment_rankings(model, pairs)
    cosines = rankings[0]
    precision, recall, _ = metrics.precision_recall_curve(pairs.gold, cosines)
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-12)
    return Detection(
        100 * precision[:-1].max(),  # The last point is the empty prediction.
        100 * _best_accuracy(cosines, pairs.gold)[0],
        100 * f1.max(),
        *(100 * metrics.average_precision_score(pairs.gold, scores) for scores in rankings),
    )


def directions_right(model: Model, pairs: Pairs) -> tuple[np.ndarray, ...]:
    """For each known, true pair: 1 if it is put the right way round, 0 if not, and ½ for a tie.

    The three arrays are by the frequency rule, by `entails`, and by the KL of whole mixtures.
    """
    narrow, broad = pairs.first, pairs.second

    def prefers(forward: np.ndarray, backward: np.ndarray) -> np.ndarray:
        return (1 + np.sign(forward - backward)) / 2

    by_entails = prefers(model.entails(narrow, broad), model.entails(broad, narrow))
    by_kl = prefers(
        model.similarity(narrow, broad, "KL_approx"), model.similarity(broad, narrow, "KL_approx")
    )
    return _frequency_rule(model, pairs), by_entails, by_kl


def direction(model: Model, pairs: Pairs) -> Direction:
    """How often the model says which word of a true pair is the broader."""

    def accuracy(right: np.ndarray) -> float:
        return 100 * float(right.mean()) if len(right) else np.nan

    true_pairs = scorable(model, pairs.where(pairs.gold))
    by_frequency, by_entails, by_kl = directions_right(model, true_pairs)
    return Direction(
        *map(accuracy, [by_frequency, by_entails, by_entails[by_frequency == 0], by_kl])
    )
