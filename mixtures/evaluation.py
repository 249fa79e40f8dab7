"""Scores of any model: on word pairs, on labelled senses, on pseudo-words and on topics."""

import collections
import dataclasses
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy.special import entr
from scipy.stats import spearmanr
from sklearn import metrics

from embedcore.arrays import top_k, unit_rows
from embedcore.corpus import Corpus
from embedcore.errors import require
from embedcore.io.benchmarks import LabelledUses, Pairs, read_uses
from mixtures.model import Model
from mixtures.senses.context_encoder import BLANK, REACH, stretches
from mixtures.senses.inventory import as_tokens
from mixtures.word_forms import extended

__all__ = [
    "LabelledUses",
    "detection",
    "direction",
    "mean_parameters",
    "pseudo_scores",
    "pseudo_words",
    "read_uses",
    "semeval_key",
    "sense_agreement",
    "sense_scores",
    "similarity",
    "similarity_in_context",
    "split_share",
    "stability",
    "topic_accuracy",
    "unrelated_groups",
]


# MERGED from mixtures/evaluation/pairs.py
# One model's scores on one benchmark, × 100. A score that the pairs can't give is NaN.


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


# MERGED from mixtures/evaluation/senses.py
# Are a model's senses real? Its agreement with people's, and which words it splits.


class SenseModel(Protocol):
    """A Model, or a baseline that answers the same three questions."""

    def __contains__(self, word: Any) -> bool: ...

    def senses(self, word: str) -> Mapping[int, float]: ...

    def disambiguate_all(self, uses: Iterable[tuple[str, Any, int | None]]) -> np.ndarray: ...


class Agreement(NamedTuple):
    """Each is a mean over the words that have two or more labelled senses, and 1 at best."""

    ari: float  # The adjusted Rand index (Hubert & Arabie 1985). Chance is 0.
    v_measure: float  # Rosenberg & Hirschberg 2007. It favours many senses.
    paired_f: float  # Over the pairs of uses that share a sense. It favours few.


def unknown_targets(uses: LabelledUses, vocabulary: Container[str]) -> list[str]:
    """The words of `uses` that a model lacks. It is an error if those are all of them."""
    targets = dict.fromkeys(uses.words)
    unknown = [word for word in targets if word not in vocabulary]
    require(
        len(unknown) < len(targets),
        f"{uses.source}: the model has none of the words, such as {_some(unknown)}. Write each "
        "as it stands in the corpus, with no part of speech.",
    )
    return unknown


def _some(words: Sequence[str]) -> str:
    return ", ".join(map(repr, words[:5]))


def likeliest_senses(model: SenseModel, uses: LabelledUses) -> np.ndarray:
    """[uses]. A word that the model lacks has the one sense 0, and is named in a warning."""
    if unknown := unknown_targets(uses, model):
        message = f"{uses.source}: the model lacks {len(unknown):,} of the words: {_some(unknown)}."
        warnings.warn(f"{message} All of their uses count as one sense.", stacklevel=2)
    rows = [row for row, word in enumerate(uses.words) if word in model]
    chosen = np.zeros(len(uses.words), int)
    known = ((uses.words[row], *uses.contexts[row]) for row in rows)
    chosen[rows] = model.disambiguate_all(known).argmax(axis=1)
    return chosen


def sense_scores(model: SenseModel, uses: LabelledUses) -> Agreement:
    """Between the labelled senses in `uses`, from `read_uses`, and the model's likeliest."""
    scores = list(scores_by_word(model, uses).values())
    return Agreement(*(np.mean(scores, axis=0).tolist() if scores else [np.nan] * 3))


def scores_by_word(model: SenseModel, uses: LabelledUses) -> dict[str, Agreement]:
    """`sense_scores` of each word that has two or more labelled senses."""
    rows_of, chosen = collections.defaultdict(list), likeliest_senses(model, uses)
    for row, word in enumerate(uses.words):
        rows_of[word].append(row)
    tables = {
        word: _contingency([uses.senses[row] for row in rows], chosen[rows])
        for word, rows in rows_of.items()
    }
    return {word: Agreement(*_agreement(table)) for word, table in tables.items() if len(table) > 1}


def sense_agreement(model: SenseModel, uses: LabelledUses) -> float:
    """The ARI of `sense_scores`."""
    return sense_scores(model, uses).ari


def semeval_key(model: SenseModel, uses: LabelledUses) -> Iterator[str]:
    """A line for each use, as SemEval's scorers read them: `rock rock.3 rock.sense1`.

    The uses of each word are numbered from 1, in their order.
    """
    seen: dict[str, int] = collections.Counter()
    for word, sense in zip(uses.words, likeliest_senses(model, uses), strict=True):
        seen[word] += 1
        item = "_".join(word.split())
        yield f"{item} {item}.{seen[word]} {item}.sense{sense}"


def stability(first: Model, second: Model, corpus: Corpus, words: int = 300) -> tuple[float, float]:
    """Between two models of one corpus, over a sample of the words that either splits.

    Returns the share that have as many senses in both, and the mean ARI between their tags.
    """
    split, rng = (
        sorted(first._split_sizes.keys() | second._split_sizes.keys()),
        np.random.default_rng(0),
    )
    same = np.mean([len(first.senses(word)) == len(second.senses(word)) for word in split])
    rows = [corpus.words.index(word) for word in rng.permutation(split)[:words]]
    positions = rng.permutation(np.flatnonzero(np.isin(corpus.tokens, rows)))
    owners, scores = corpus.tokens[positions], []
    for row in rows:
        windows = stretches(corpus.tokens, corpus.ends, positions[owners == row][:100])
        found = [
            (corpus.words[row], *use) for use in zip(*as_tokens(windows, corpus.words), strict=True)
        ]
        tags = (model.disambiguate_all(found).argmax(axis=1) for model in (first, second))
        scores.append(_agreement(_contingency(*tags))[0])
    return float(same), float(np.mean(scores))


def _contingency(labels: Any, chosen: Any) -> np.ndarray:
    rows, columns = (np.unique(each, return_inverse=True)[1] for each in (labels, chosen))
    table = np.zeros((rows.max() + 1, columns.max() + 1))
    np.add.at(table, (rows, columns), 1)
    return table


def _agreement(table: np.ndarray) -> tuple[float, float, float]:
    """scikit-learn's scores, which take a hundred times as long on a word's few uses."""
    margins = table, table.sum(axis=1), table.sum(axis=0), table.sum()
    both, labelled, chosen, pairs = (np.sum(each * (each - 1)) for each in margins)
    expected, most = labelled * chosen / max(pairs, 1), (labelled + chosen) / 2
    joint, *apart = (entr(each / table.sum()).sum() for each in margins[:3])
    ari = (both - expected) / (most - expected) if most > expected else 1.0
    return ari, 2 - 2 * joint / sum(apart) if sum(apart) else 1.0, both / most if most else 1.0


def split_share(model: SenseModel, words: Iterable[str]) -> float:
    """Of those `words` that the model knows, the share that have more than one sense."""
    are_split = [len(model.senses(word)) > 1 for word in words if word in model]
    return float(np.mean(are_split)) if are_split else np.nan


def mean_parameters(model: Model) -> float:
    """How many numbers a word's means take, on average. Spare components are not stored."""
    _, components, dim = model.params.means.shape
    return float(dim * (components if model.inventory is None else model.inventory.sizes.mean()))


# MERGED from mixtures/evaluation/pseudo.py
# A test of senses that needs no labels, and so serves any corpus in any language.
#
# Two, three or four unrelated words get one spelling (Gale et al. 1992; Schütze 1992). A model
# trained on that text should find as many senses, and tell which word stood in each place.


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


# MERGED from mixtures/evaluation/topics.py
# How well a model's vectors for whole texts tell their topics.


_FOLDS = 5
_LEAST_TEXTS = 20  # Of a class.
_REGULARISATION = 30.0  # scikit-learn's C, which suits vectors of length 1.


def topic_accuracy(model: Model, texts: Sequence[str], labels: Sequence[str]) -> float:
    """The % that logistic regression on `model.encode(texts)` gets right, over five folds.

    Args:
        model: Any Model. With plain vectors, `encode` is their weighted average.
        texts: The documents.
        labels: One class for each. Classes of under 20 texts are left out.
    """
    return 100 * float(topics_right(model, texts, labels)[1].mean())


def topics_right(
    model: Model, texts: Sequence[str], labels: Sequence[str]
) -> tuple[list[int], np.ndarray]:
    """The rows that `topic_accuracy` scores, and whether each is right."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import StratifiedKFold, cross_val_predict

    sizes = collections.Counter(labels)
    kept = [row for row, label in enumerate(labels) if sizes[label] >= _LEAST_TEXTS]
    classes = np.array(labels)[kept]
    require(len(set(classes)) > 1, f"The labels need two classes of {_LEAST_TEXTS} texts or more.")
    vectors = model.encode([texts[row] for row in kept])
    classifier = LogisticRegression(C=_REGULARISATION, max_iter=1000)
    folds = StratifiedKFold(_FOLDS, shuffle=True, random_state=0)
    return kept, cross_val_predict(classifier, vectors, classes, cv=folds) == classes
