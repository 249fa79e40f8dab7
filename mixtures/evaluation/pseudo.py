"""A test of senses that needs no labels, and so serves any corpus in any language.

Two, three or four unrelated words get one spelling (Gale et al. 1992; Schütze 1992). A model
trained on that text should find as many senses, and tell which word stood in each place.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.io.senses import LabelledUses
from mixtures.evaluation.senses import SenseModel, sense_agreement
from mixtures.model import Model
from mixtures.uses import BLANK, REACH, stretches

GROUP_SIZES = (4,) * 2 + (3,) * 4 + (2,) * 12

_LEAST_COUNT = 100
_FUNCTION_WORDS = 0.01  # The commonest share of the vocabulary.
_UNRELATED = 0.25  # The highest cosine within a group.
_COUNT_RATIO = 3  # The most by which one word of a group outnumbers another.
_SCORED_USES = 1000  # Of each pseudo-word.


class PseudoWords(NamedTuple):
    corpus: Corpus  # To train on.
    uses: LabelledUses  # Each labelled with the word that stood there.
    sizes: dict[str, int]  # How many words each pseudo-word stands for.


class PseudoScores(NamedTuple):
    agreement: float  # As `sense_agreement`.
    right_number: float  # The share of pseudo-words with as many senses as they stand for.


def unrelated_groups(
    model: Model, candidates: Iterable[str] | None = None, seed: int = 0
) -> list[list[str]]:
    """Two fours, four triples and twelve pairs of unrelated words, or as many as there are.

    Args:
        model: Trained on the corpus. It says which words are unrelated, and how common.
        candidates: Words of one meaning. By default, those that `model` did not split.
        seed: Of the choice.
    """
    if candidates is None:
        content = model.words[int(_FUNCTION_WORDS * len(model.words)) :]
        common = (word for word in content if model.counts[model.index(word)] >= _LEAST_COUNT)
        candidates = (word for word in common if len(model.senses(word)) == 1)
    rows = np.unique([model.index(word) for word in candidates if word in model]).astype(int)
    free = np.random.default_rng(seed).permutation(rows[model.counts[rows] >= _LEAST_COUNT])
    vectors = {row: model.vector(model.words[row]) for row in free}

    def fits(row: int, group: list[int]) -> bool:
        counts = model.counts[[row, *group]]
        is_unrelated = all(vectors[row] @ vectors[other] < _UNRELATED for other in group)
        return is_unrelated and counts.max() <= _COUNT_RATIO * counts.min()

    def grown(first: int, size: int) -> list[int]:
        group = [first]
        for row in vectors:
            if len(group) < size and fits(row, group):
                group.append(row)
        return group

    groups = []
    for size in GROUP_SIZES:
        group = next((g for first in vectors if len(g := grown(first, size)) == size), None)
        if group:
            groups.append([model.words[row] for row in group])
            vectors = {row: vector for row, vector in vectors.items() if row not in group}
    require(groups, f"The corpus has no two unrelated words used {_LEAST_COUNT} times or more.")
    return groups


def pseudo_words(corpus: Corpus, groups: Sequence[Sequence[str]]) -> PseudoWords:
    """The corpus with each group spelled as its first word, and the answers.

    Args:
        corpus: The real text.
        groups: Of its words, as from `unrelated_groups`.
    """
    rows, spelling = {word: row for row, word in enumerate(corpus.words)}, list(corpus.words)
    for group in groups:
        for word in group:
            spelling[rows[word]] = group[0]
    words, merged = np.unique(np.array(spelling, object), return_inverse=True)
    counts = np.bincount(merged, corpus.counts).astype(np.int64)
    order = np.argsort(-counts, kind="stable")
    tokens = np.argsort(order).astype(np.int32)[merged][corpus.tokens]
    result = Corpus(tuple(words[order]), counts[order], tokens, corpus.ends, corpus.tokenizer)

    uses, rng = LabelledUses([], [], []), np.random.default_rng(0)
    for group in groups:
        positions = rng.permutation(np.flatnonzero(tokens == result.words.index(group[0])))
        positions = positions[:_SCORED_USES]
        for position, window in zip(
            positions, stretches(tokens, corpus.ends, positions), strict=True
        ):
            uses.words.append(group[0])
            uses.senses.append(corpus.words[corpus.tokens[position]])
            text = [result.words[token] for token in window[window != BLANK]]
            uses.contexts.append((text, int(np.sum(window[:REACH] != BLANK))))
    return PseudoWords(result, uses, {group[0]: len(group) for group in groups})


def pseudo_scores(model: SenseModel, test: PseudoWords) -> PseudoScores:
    """The scores of a model that trained on `test.corpus`."""
    right = [len(model.senses(word)) == size for word, size in test.sizes.items()]
    return PseudoScores(sense_agreement(model, test.uses), float(np.mean(right)))
