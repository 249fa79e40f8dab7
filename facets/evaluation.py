"""Scores anyone's entity embedding: by five classifiers, by induction and by switch accuracy.

>>> import numpy as np
>>> rng = np.random.default_rng(0)
>>> vectors = rng.normal(size=(300, 4))
>>> task = make_task(["east" if x > 0 else "west" for x in vectors[:, 0]])
>>> bool(classify(Embedding.from_vectors(vectors), task)["SVM"].test.mean() > 0.9)
True
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from embedcore.arrays import top_k, unit_rows
from embedcore.errors import require, require_at_least, require_choice
from facets.counts import checked_counts
from facets.labels import Label, classes_of
from facets.model import Model
from facets.query.similarity import induction_query, nearest_points

__all__ = [
    "CLASSIFIERS",
    "F1",
    "Embedding",
    "Task",
    "Triples",
    "best_pair",
    "classify",
    "induction_precision",
    "make_task",
    "make_triples",
    "preference",
    "switch_accuracy",
]


# MERGED from facets/evaluation/tasks.py
# One attribute as binary tasks, with the paper's splits.


FOLDS = 3
_LARGE = 10_000  # Entities. The paper's sets have up to 3,721, or else 13,978 and more.


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """`train`, `tune` and `test` index `rows` and `labels`."""

    classes: tuple[str, ...]
    rows: np.ndarray  # [n]: the entities that take part
    labels: np.ndarray  # bool [n, classes]
    train: np.ndarray  # Every FOLDS-th of these makes a stratified fold.
    tune: np.ndarray  # In a small set these are `train`, scored out of fold.
    test: np.ndarray

    def without_test(self) -> "Task":
        """The task for choosing a recipe: tuning rows take the place of the test rows."""
        held_out = self.train[::FOLDS] if np.array_equal(self.tune, self.train) else self.tune
        train = self.train[~np.isin(self.train, held_out)]
        return dataclasses.replace(self, train=train, tune=train, test=held_out)


def make_task(
    labels: Sequence[Label],
    *,
    min_members: int = 60,
    max_classes: int | None = None,
    max_train_rows: int | None = None,
    seed: int = 0,
) -> Task:
    """Splits one attribute, stratified by each entity's rarest class.

    Under 10,000 entities, a third are the test and tuning is by cross-validation. Larger sets
    are split 60/20/20.

    Args:
        labels: For each entity its class, its classes, or None (or NaN) if it has no value.
        min_members: Smaller classes are left out.
        max_classes: Only so many of the largest are kept.
        max_train_rows: A stratified sample of this size stands for more training rows.
        seed: Of the split. Keep it fixed, so that no tuning ever sees a test row.
    """
    require_at_least(1, max_classes=max_classes or 1, max_train_rows=max_train_rows or 1)
    known = {row: own for row, own in enumerate(classes_of(labels)) if own is not None}
    sizes = collections.Counter(name for own in known.values() for name in own)
    least = max(min_members, 2 * FOLDS)
    classes = [name for name, size in sizes.most_common() if least <= size <= len(known) - FOLDS]
    require(
        classes,
        f"No class has min_members={least} members and some non-members: the largest has "
        f"{max(sizes.values(), default=0)} of {len(known)}.",
    )
    classes = classes[:max_classes]
    matrix = np.array([[name in own for name in classes] for own in known.values()])
    rows = np.array(list(known))
    strata = np.where(matrix, np.arange(len(classes)), -1).max(axis=1)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels))[rows], strata))
    _, firsts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    quantile = (np.arange(len(rows)) - firsts.repeat(counts) + 0.5) / counts.repeat(counts)
    test_end, tune_end = (0.2, 0.4) if len(labels) >= _LARGE else (1 / 3, 1 / 3)
    train = order[quantile >= tune_end]
    if max_train_rows and len(train) > max_train_rows:
        train = train[np.arange(max_train_rows) * len(train) // max_train_rows]
    tune = order[(quantile >= test_end) & (quantile < tune_end)]
    test = order[quantile < test_end]
    return Task(tuple(classes), rows, matrix, train, tune if len(tune) else train, test)


# MERGED from facets/evaluation/shortlist.py
# The few features that a shallow tree could split on, out of thousands.
#
# scikit-learn sorts every feature at every node of every class's tree. Here the features are binned
# once, and a tree grown on their histograms names the candidates, from which it then chooses exactly.


_BINS = 64  # Of equal width: a rare class lies in a feature's tail, which quantiles would merge.
_PER_NODE = 8


class Shortlister:
    def __init__(self, features: np.ndarray) -> None:
        """`features` is [rows, F]."""
        scaled = (features - features.min(axis=0)) / (np.ptp(features, axis=0) + 1e-30)
        self._bins = np.minimum(scaled * _BINS, _BINS - 1).astype(np.uint8)
        self._rows = np.arange(len(features))
        self._everyone = self._at_or_below(self._rows)

    def shortlist(self, truth: np.ndarray, depth: int) -> np.ndarray:
        """The best features at each node of a Gini tree that predicts `truth` [rows]."""
        return np.unique(self._candidates(self._rows, self._everyone, truth, depth))

    def _at_or_below(self, rows: np.ndarray) -> np.ndarray:
        """[bins, F]: how many of `rows` a split after each bin sends to the left."""
        count = self._bins.shape[1]
        slots = self._bins[rows].astype(np.intp) * count + np.arange(count)
        histogram = np.bincount(slots.ravel(), minlength=_BINS * count).reshape(_BINS, count)
        return histogram.cumsum(axis=0, dtype=np.float32)

    def _candidates(
        self, rows: np.ndarray, left: np.ndarray, truth: np.ndarray, depth: int
    ) -> list[int]:
        members = rows[truth[rows]]
        if len(members) in (0, len(rows)):
            return []
        surplus = self._at_or_below(members) - left * (len(members) / len(rows))
        gini_gain = surplus**2 / np.maximum(left * (len(rows) - left), 1)
        best = top_k(gini_gain.max(axis=0), _PER_NODE).tolist()
        if depth == 1:
            return best
        goes_left = self._bins[rows, best[0]] <= gini_gain[:, best[0]].argmax()
        fewer, more = sorted([rows[goes_left], rows[~goes_left]], key=len)
        of_fewer = self._at_or_below(fewer)
        return (
            best
            + self._candidates(fewer, of_fewer, truth, depth - 1)
            + self._candidates(more, left - of_fewer, truth, depth - 1)
        )


# MERGED from facets/evaluation/classifiers.py
# The paper's five classifiers.
#
# Each gives, for every setting that it tunes, a score for each row of a task and each class. One
# last stage, the same for all, picks the setting and the threshold with the best F1 on tuning rows.


_PENALTIES = (0.1, 1.0, 10.0)
_NEIGHBOURS = (1, 3, 5)

# (training vectors, their labels, other vectors) to scores [settings, others, classes].
Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class F1(NamedTuple):
    """One score for each class."""

    tuning: np.ndarray
    test: np.ndarray


class Decisions(NamedTuple):
    f1: F1
    chosen: np.ndarray  # bool [test rows, classes]


def svm(vectors: np.ndarray, task: Task) -> np.ndarray:
    """A linear SVM per facet, stacked."""

    def margins(train: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
        scores = np.zeros((len(_PENALTIES), len(others), labels.shape[1]))
        for column in _learnable(labels):
            for setting, penalty in enumerate(_PENALTIES):
                fitted = LinearSVC(C=penalty, dual=False, tol=1e-3).fit(train, labels[:, column])
                scores[setting, :, column] = others @ fitted.coef_[0] + fitted.intercept_
        return scores

    return _stacked(margins, vectors, task)


def knn(vectors: np.ndarray, task: Task) -> np.ndarray:
    """The votes of the 1, 3 or 5 nearest training rows per facet, stacked."""

    def votes(train: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
        nearest = nearest_points(others, train, max(_NEIGHBOURS))
        return np.stack([labels[nearest[:, :count]].mean(axis=1) for count in _NEIGHBOURS])

    return _stacked(votes, vectors, task)


def gaussian(vectors: np.ndarray, task: Task) -> np.ndarray:
    """The summed log densities of a diagonal Gaussian per facet, fitted to a class's members."""

    def log_densities(train: np.ndarray, labels: np.ndarray, others: np.ndarray) -> np.ndarray:
        scores = np.zeros((1, len(others), labels.shape[1]))
        floor = 1e-3 * train.var(axis=0) + 1e-12
        for column in _learnable(labels):
            members = train[labels[:, column]]
            variance = members.var(axis=0) + floor
            distances = (others - members.mean(axis=0)) ** 2 @ (1 / variance)
            scores[0, :, column] = -0.5 * (distances + np.log(2 * np.pi * variance).sum())
        return scores

    return _out_of_fold(log_densities, np.concatenate(vectors, axis=1), task)


def trees(vectors: np.ndarray, directions: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """Trees of depth 1 and 3 on e·w. A greedy tree's root is the tree of depth 1."""
    pairs = zip(vectors, directions, strict=True)
    features = np.hstack([facet @ words.T for facet, words in pairs], dtype=np.float32)
    shortlister = Shortlister(features[task.train])
    stumps, deep = np.zeros((2, 1, *task.labels.shape))
    for column in _learnable(task.labels[task.train]):
        truth = task.labels[task.train, column]
        own = np.ascontiguousarray(features[:, shortlister.shortlist(truth, depth=3)])
        tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(own[task.train], truth).tree_
        share = tree.value[:, 0, 1]
        deep[0, :, column] = share[tree.apply(own)]
        if tree.node_count > 1:
            goes_left = own[:, tree.feature[0]] <= tree.threshold[0]
            children = np.where(goes_left, tree.children_left[0], tree.children_right[0])
            stumps[0, :, column] = share[children]
    return stumps, deep


def tuned_decisions(scores: np.ndarray, task: Task) -> Decisions:
    """The F1 of each class, at the setting and threshold that are best on the tuning rows."""
    results, choices = [], []
    for by_setting, truth in zip(scores.transpose(2, 0, 1), task.labels.T, strict=True):
        tuned = [_best_threshold(each[task.tune], truth[task.tune]) for each in by_setting]
        setting = int(np.argmax([f1 for f1, _ in tuned]))
        tuning_f1, threshold = tuned[setting]
        chosen, actual = by_setting[setting, task.test] >= threshold, truth[task.test]
        hits = np.sum(chosen & actual)
        results.append((tuning_f1, 2 * hits / max(chosen.sum() + actual.sum(), 1)))
        choices.append(chosen)
    return Decisions(F1(*np.array(results).T), np.stack(choices, axis=1))


def _best_threshold(scores: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The best F1, and a threshold midway between the last score taken and the next."""
    negated, level = np.unique(-scores, return_inverse=True)
    f1 = 2 * np.bincount(level, truth).cumsum() / (np.bincount(level).cumsum() + truth.sum())
    best = f1.argmax()
    return f1[best], -negated[best : best + 2].mean() if best + 1 < len(f1) else -np.inf


def _out_of_fold(scorer: Scorer, vectors: np.ndarray, task: Task) -> np.ndarray:
    """Scores for every row, each from a model that did not train on it."""

    def score(train: np.ndarray, others: np.ndarray) -> np.ndarray:
        return scorer(vectors[train], task.labels[train], vectors[others])

    held_out = np.setdiff1d(np.union1d(task.tune, task.test), task.train)
    held_out_scores = score(task.train, held_out)
    scores = np.zeros((len(held_out_scores), *task.labels.shape))
    scores[:, held_out] = held_out_scores
    for fold in (task.train[first::FOLDS] for first in range(FOLDS)):
        scores[:, fold] = score(np.setdiff1d(task.train, fold), fold)
    return scores


def _stacked(scorer: Scorer, vectors: np.ndarray, task: Task) -> np.ndarray:
    """Logistic regression over the facets' out-of-fold scores. A single space needs none."""
    # One scale for every method, so that one grid of penalties suits them all.
    scales = np.sqrt(vectors.var(axis=1).sum(axis=1)) + 1e-12
    score_facet = functools.partial(_out_of_fold, scorer, task=task)
    outputs = np.stack([*map(score_facet, vectors / scales[:, None, None])], axis=-1)
    if len(vectors) == 1:
        return outputs[..., 0]
    scores = np.zeros(outputs.shape[:-1])
    for column in _learnable(task.labels[task.train]):
        for setting, features in enumerate(outputs[:, :, column]):
            stacker = LogisticRegression(solver="newton-cholesky")
            stacker.fit(features[task.train], task.labels[task.train, column])
            scores[setting, :, column] = features @ stacker.coef_[0]
    return scores


def _learnable(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0))


# MERGED from facets/evaluation/scores.py
# The paper's scores of an embedding: five classifiers, and induction.


CLASSIFIERS = ("DT1", "DT3", "SVM", "KNN", "Gaussian")

_EXAMPLES = 5
_DRAWS = 20  # Sets of examples for each class.


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """K spaces over the same entities. A plain embedding has K = 1."""

    vectors: np.ndarray  # [K, N, d]
    directions: np.ndarray  # [K, words, d]: the word vectors along which the trees split

    @classmethod
    def from_model(cls, model: Model) -> "Embedding":
        count = len(model.facet_names)
        row_of = {word: row for row, word in enumerate(model.words)}
        directions = [
            block[[row_of[word] for word, _ in model.best_modelled_words(facet, _words(count))]]
            for facet, block in enumerate(_blocks(model.word_vectors, count))
        ]
        return cls(_blocks(model.vectors, count), np.stack(directions))

    @classmethod
    def from_vectors(cls, vectors: Any, counts: Any = None, facets: int = 1) -> "Embedding":
        """Vectors [N, D], as one space or cut into `facets` blocks of columns.

        The trees' word vectors come from regressing the tf-idf of `counts` [N, V] on each block.
        Without counts, the trees split on the coordinates.
        """
        vectors = np.asarray(vectors, np.float32)
        require(
            vectors.ndim == 2 and np.isfinite(vectors).all(),
            "The vectors must be a finite matrix, with a row per entity.",
        )
        require(
            facets > 0 and vectors.shape[1] % facets == 0,
            f"facets={facets} must divide the {vectors.shape[1]} dimensions.",
        )
        blocks = _blocks(vectors, facets)
        if counts is None:
            return cls(blocks, np.stack([np.eye(blocks.shape[2], dtype=np.float32)] * facets))
        targets = TfidfTransformer(sublinear_tf=True).fit_transform(checked_counts(counts))
        require(targets.shape[0] == len(vectors), "The counts and the vectors differ in rows.")
        centred = blocks - blocks.mean(axis=1, keepdims=True)
        products = np.stack([targets.T @ block for block in centred])
        directions = products @ np.linalg.pinv(centred.swapaxes(1, 2) @ centred, hermitian=True)
        mass = np.ravel(targets.power(2).sum(axis=0)) + 1e-12
        explained = np.sum(directions * products, axis=2) / mass
        best = np.stack([top_k(shares, _words(facets)) for shares in explained])
        return cls(blocks, np.take_along_axis(directions, best[..., None], axis=1))


def classify(embedding: Embedding, task: Task, names: Sequence[str] = CLASSIFIERS) -> dict[str, F1]:
    """Each named classifier's one-vs-rest F1 for every class of `task`."""
    return {name: decisions.f1 for name, decisions in decide(embedding, task, names).items()}


def decide(embedding: Embedding, task: Task, names: Sequence[str]) -> dict[str, Decisions]:
    """`classify`, with the test rows that each classifier puts in each class."""
    for name in names:
        require_choice("A classifier", name, CLASSIFIERS)
    vectors = _task_vectors(embedding, task)
    scores = {}
    if {"DT1", "DT3"} & set(names):
        scores["DT1"], scores["DT3"] = trees(vectors, embedding.directions, task)
    others = {"SVM": svm, "KNN": knn, "Gaussian": gaussian}
    scores |= {name: others[name](vectors, task) for name in names if name in others}
    return {name: tuned_decisions(scores[name], task) for name in names}


def induction_precision(embedding: Embedding, task: Task, seed: int = 0) -> np.ndarray:
    """Each class's mean average precision, ranking the test rows from five training examples.

    The rule is that of `Model.induce`. In a single space it is the cosine to the examples' mean.
    """
    precision = np.zeros(len(task.classes))
    for column, order in induction_rankings(embedding, task, seed):
        ranked = task.labels[task.test[order], column]
        precision[column] += np.mean(ranked.cumsum()[ranked] / (ranked.nonzero()[0] + 1)) / _DRAWS
    return precision


def induction_rankings(
    embedding: Embedding, task: Task, seed: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """For each draw of examples: their class, and the places in `task.test` from best to worst."""
    by_facet = _task_vectors(embedding, task).swapaxes(0, 1)
    points = unit_rows(by_facet.reshape(len(by_facet), -1))
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(task.test))  # So that ties favour no class.
    candidates = points[task.test[shuffled]]
    for column, truth in enumerate(task.labels.T):
        members = task.train[truth[task.train]]
        for _draw in range(_DRAWS if len(members) and truth[task.test].any() else 0):
            examples = points[rng.choice(members, min(_EXAMPLES, len(members)), replace=False)]
            query, _ = induction_query(examples.reshape(-1, *by_facet.shape[1:]))
            yield column, shuffled[np.argsort(-candidates @ query.ravel(), kind="stable")]


def _task_vectors(embedding: Embedding, task: Task) -> np.ndarray:
    require(task.rows.max() < embedding.vectors.shape[1], "There are more labels than vectors.")
    return embedding.vectors[:, task.rows]


def _blocks(vectors: np.ndarray, count: int) -> np.ndarray:
    return np.stack(np.split(vectors, count, axis=1))


def _words(facets: int) -> int:
    """How many of each facet's lowest-ε words the trees may split on."""
    return 2000 if facets == 1 else 200


# MERGED from facets/evaluation/switching.py
# Switch accuracy: whether two facets each follow their own attribute and ignore the other.


_COMMONEST = 12  # Values of each attribute.
_SMALLEST_CELL = 5


class Triples(NamedTuple):
    """Rows of entities. Each anchor has one partner for each of two attributes."""

    anchors: np.ndarray
    same_first: np.ndarray  # The anchor's value of the first attribute, but not of the second.
    same_second: np.ndarray  # The reverse.


def make_triples(
    first: Sequence[Label], second: Sequence[Label], draws: int = 5000, seed: int = 0
) -> Triples:
    """Draws the triples on which `switch_accuracy` is measured.

    Only entities with exactly one value of each attribute, among its 12 commonest, take part. A
    cell is a pair of values with five or more entities. Cells are drawn evenly, so that a common
    pair counts no more than a rare one.

    Args:
        first: For each entity its class, its classes, or None.
        second: The same, for another attribute.
    """
    members = collections.defaultdict(list)
    for row, cell in enumerate(zip(_single_values(first), _single_values(second), strict=True)):
        if None not in cell:
            members[cell].append(row)
    cells = [cell for cell, rows in members.items() if len(rows) >= _SMALLEST_CELL]
    partners = {
        cell: [
            [other for other in cells if other != cell and other[side] == cell[side]]
            for side in (0, 1)
        ]
        for cell in cells
    }
    usable = [cell for cell in cells if all(partners[cell])]
    require(
        usable,
        "The two attributes do not vary independently: no pair of values with "
        f"{_SMALLEST_CELL} entities shares each of its values with another such pair.",
    )
    rng = np.random.default_rng(seed)

    def pick(choices: Sequence) -> tuple:
        return choices[int(rng.integers(len(choices)))]

    anchors = [pick(usable) for _ in range(draws)]
    drawn = [anchors, *([pick(partners[cell][side]) for cell in anchors] for side in (0, 1))]
    return Triples(*(np.array([pick(members[cell]) for cell in each]) for each in drawn))


def preference(vectors: np.ndarray, triples: Triples) -> float:
    """How often the cosine in `vectors` [N, d] prefers the partner with the same first attribute.

    1 means that the space follows the first attribute, and 0 the second. A tie counts as a half.
    """
    return float(preferences(vectors, triples).mean())


def preferences(vectors: np.ndarray, triples: Triples) -> np.ndarray:
    """`preference`, for each triple."""
    anchors, same_first, same_second = (unit_rows(vectors[rows]) for rows in triples)
    margins = np.sum(anchors * same_first, axis=1) - np.sum(anchors * same_second, axis=1)
    return (1 + np.sign(margins, dtype=np.float64)) / 2


def switch_accuracy(first: np.ndarray, second: np.ndarray, triples: Triples) -> float:
    """How often each of two facets, [N, d] each, prefers the partner with its own attribute.

    Any single space, given as both facets, scores 0.5.

    >>> colour, kind = np.repeat([0, 1], 10), np.tile([0, 1], 10)
    >>> switch_accuracy(np.eye(2)[colour], np.eye(2)[kind], make_triples(colour, kind, draws=50))
    1.0
    """
    return (preference(first, triples) + 1 - preference(second, triples)) / 2


def best_pair(facets: Sequence[np.ndarray], triples: Triples) -> tuple[int, int]:
    """The indices of the facets that best follow the first attribute and the second."""
    leanings = [preference(vectors, triples) for vectors in facets]
    pairs = itertools.permutations(range(len(facets)), 2)
    return max(pairs, key=lambda pair: leanings[pair[0]] - leanings[pair[1]], default=(0, 0))  # type: ignore[return-value]


def _single_values(labels: Sequence[Label]) -> list[str | None]:
    values = [own[0] if own and len(own) == 1 else None for own in classes_of(labels)]
    sizes = collections.Counter(value for value in values if value is not None)
    common = dict(sizes.most_common(_COMMONEST))
    return [value if value in common else None for value in values]
