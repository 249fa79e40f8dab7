"""Are a model's senses real? Its agreement with people's, and which words it splits."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol

import numpy as np

from embedcore.io.senses import LabelledUses
from mixtures.model import Model


class SenseModel(Protocol):
    """A Model, or a baseline that answers the same three questions."""

    def __contains__(self, word: str) -> bool: ...

    def senses(self, word: str) -> Mapping[int, float]: ...

    def disambiguate(
        self, word: str, context: Sequence[str], *, position: int | None = None
    ) -> np.ndarray: ...


def sense_agreement(model: SenseModel, uses: LabelledUses) -> float:
    """The adjusted Rand index (Hubert & Arabie 1985) between labelled senses and the likeliest.

    It is the mean over the words that have two or more labelled senses. 0 is chance, 1 is full
    agreement, and a word that the model lacks scores 0.

    Args:
        model: A Model or a baseline.
        uses: From `read_uses`.
    """
    from sklearn.metrics import adjusted_rand_score

    rows_of = collections.defaultdict(list)
    for row, word in enumerate(uses.words):
        rows_of[word].append(row)

    def agreement(word: str, rows: list[int]) -> float:
        if word not in model:
            return 0.0
        contexts = (uses.contexts[row] for row in rows)
        chosen = [model.disambiguate(word, text, position=at).argmax() for text, at in contexts]
        return adjusted_rand_score([uses.senses[row] for row in rows], chosen)

    scores = [
        agreement(word, rows)
        for word, rows in rows_of.items()
        if len({uses.senses[row] for row in rows}) > 1
    ]
    return float(np.mean(scores)) if scores else np.nan


def split_share(model: SenseModel, words: Iterable[str]) -> float:
    """Of those `words` that the model knows, the share that have more than one sense."""
    are_split = [len(model.senses(word)) > 1 for word in words if word in model]
    return float(np.mean(are_split)) if are_split else np.nan


def mean_parameters(model: Model) -> float:
    """How many numbers a word's means take, on average. Spare components are not stored."""
    _, components, dim = model.params.means.shape
    return float(dim * (components if model.inventory is None else model.inventory.sizes.mean()))
