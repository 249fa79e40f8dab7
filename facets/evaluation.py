"""Scores any embedding of entities: by the paper's five classifiers, by induction and by switching.

For the first two, `make_task` splits an attribute's labels, and `Embedding` wraps the vectors. Then
call `classify` or `induction_precision`. For the third, call `make_triples` and `switch_accuracy`.

>>> import numpy as np
>>> rng = np.random.default_rng(0)
>>> vectors = rng.normal(size=(300, 4))
>>> task = make_task(["east" if x > 0 else "west" for x in vectors[:, 0]])
>>> bool(classify(Embedding.from_vectors(vectors), task)["SVM"].test.mean() > 0.9)
True
"""

import collections
import dataclasses
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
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

# Tasks

_FOLDS = 3
_LARGE_SET = 10_000  # Entities. The paper's small sets have up to 3,721, its large ones 13,978 up.


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """One attribute as a binary task for each class. The three splits index `rows` and `labels`."""

    classes: tuple[str, ...]
    rows: np.ndarray  # [n]: the entities that take part.
    labels: np.ndarray  # bool [n, classes]
    train: np.ndarray  # It is sorted by class, so every third item makes a stratified fold.
    tune: np.ndarray  # In a small set this is `train`, which is then scored out of fold.
    test: np.ndarray

    def without_test(self) -> "Task":
        """Returns a task for choosing settings, in which tuning rows replace the test rows."""
        is_cross_validated = np.array_equal(self.tune, self.train)
        held_out = self.train[::_FOLDS] if is_cross_validated else self.tune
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
    """Splits one attribute in the paper's ratios, stratified by each entity's rarest class.

    Under 10,000 entities, a third are for testing, and tuning is by cross-validation. Larger sets
    are split 60/20/20. The paper's own splits are not published.

    Args:
        labels: For each entity its class, its classes, or None (or NaN) if it has no value.
        min_members: Smaller classes are left out.
        max_classes: Only this many of the largest classes are kept.
        max_train_rows: More training rows than this are cut to a stratified sample of this size.
        seed: The seed of the split. Keep it fixed, so that no tuning ever sees a test row.
    """
    require_at_least(1, max_classes=max_classes or 1, max_train_rows=max_train_rows or 1)
    names_by_row = {row: names for row, names in enumerate(classes_of(labels)) if names is not None}
    classes = _scorable_classes(list(names_by_row.values()), min_members)[:max_classes]
    rows = np.array(list(names_by_row))
    is_member = np.array([[name in names for name in classes] for names in names_by_row.values()])

    # Sort the rows by stratum, at random within each, and find each row's quantile in its stratum.
    rarest_class = np.where(is_member, np.arange(len(classes)), -1).max(axis=1)
    tie_breakers = np.random.default_rng(seed).random(len(labels))[rows]
    order = np.lexsort((tie_breakers, rarest_class))
    _, starts, sizes = np.unique(rarest_class[order], return_index=True, return_counts=True)
    quantiles = (np.arange(len(rows)) - starts.repeat(sizes) + 0.5) / sizes.repeat(sizes)

    is_large = len(labels) >= _LARGE_SET
    test_end = 0.2 if is_large else 1 / 3
    tune_end = 0.4 if is_large else test_end
    test = order[quantiles < test_end]
    tune = order[(quantiles >= test_end) & (quantiles < tune_end)]
    train = order[quantiles >= tune_end]
    if max_train_rows and len(train) > max_train_rows:
        train = train[np.arange(max_train_rows) * len(train) // max_train_rows]  # Evenly spaced.
    if len(tune) == 0:
        tune = train
    return Task(tuple(classes), rows=rows, labels=is_member, train=train, tune=tune, test=test)


def _scorable_classes(labels: list[list[str]], min_members: int) -> list[str]:
    """Returns the classes with enough members and non-members for every fold, largest first."""
    sizes = collections.Counter(itertools.chain.from_iterable(labels))
    smallest = max(min_members, 2 * _FOLDS)
    largest = len(labels) - _FOLDS
    classes = [name for name, size in sizes.most_common() if smallest <= size <= largest]
    require(
        classes,
        f"No class has min_members={smallest} members and some non-members: the largest has "
        f"{max(sizes.values(), default=0)} of {len(labels)}.",
    )
    return classes


# Embeddings


@dataclasses.dataclass(frozen=True, eq=False)
class Embedding:
    """K vector spaces over the same entities. An ordinary embedding has K = 1."""

    vectors: np.ndarray  # [K, N, d]
    directions: np.ndarray  # [K, words, d]: the word vectors along which the trees may split.

    @classmethod
    def from_model(cls, model: Model) -> "Embedding":
        """Takes a model's facets, with each facet's best modelled words for the trees."""
        facet_count = len(model.facet_names)
        row_by_word = {word: row for row, word in enumerate(model.words)}
        directions = []
        for facet, word_vectors in enumerate(_by_facet(model.word_vectors, facet_count)):
            ranking = model.best_modelled_words(facet, _tree_word_count(facet_count))
            directions.append(word_vectors[[row_by_word[word] for word, _ in ranking]])
        return cls(vectors=_by_facet(model.vectors, facet_count), directions=np.stack(directions))

    @classmethod
    def from_vectors(
        cls, vectors: ArrayLike, counts: ArrayLike | sparse.sparray | None = None, facets: int = 1
    ) -> "Embedding":
        """Takes vectors [N, D] as one space, or cut into `facets` blocks of columns.

        The trees' word vectors come from regressing the tf-idf of `counts` [N, V] on each block.
        Without counts, the trees split on the coordinates.
        """
        matrix = np.asarray(vectors, np.float32)
        require(
            matrix.ndim == 2 and np.isfinite(matrix).all(),
            "The vectors must be a finite matrix, with a row per entity.",
        )
        require(
            facets > 0 and matrix.shape[1] % facets == 0,
            f"facets={facets} must divide the {matrix.shape[1]} dimensions.",
        )
        blocks = _by_facet(matrix, facets)
        if counts is None:
            axes = np.eye(blocks.shape[2], dtype=np.float32)
            return cls(vectors=blocks, directions=np.stack([axes] * facets))
        targets = TfidfTransformer(sublinear_tf=True).fit_transform(checked_counts(counts))
        require(targets.shape[0] == len(matrix), "The counts and the vectors differ in rows.")
        return cls(vectors=blocks, directions=_best_word_directions(blocks, targets))


def _best_word_directions(blocks: np.ndarray, targets: sparse.csr_array) -> np.ndarray:
    """Regresses the words on each block, and returns the weights of the best predicted words."""
    centred = blocks - blocks.mean(axis=1, keepdims=True)
    products = np.stack([targets.T @ block for block in centred])  # [K, V, d]
    directions = products @ np.linalg.pinv(centred.swapaxes(1, 2) @ centred, hermitian=True)
    mass = np.ravel(targets.power(2).sum(axis=0)) + 1e-12
    explained = np.sum(directions * products, axis=2) / mass  # [K, V]
    best_words = np.stack([top_k(shares, _tree_word_count(len(blocks))) for shares in explained])
    return np.take_along_axis(directions, best_words[..., None], axis=1)


def _tree_word_count(facet_count: int) -> int:
    """Returns how many of each facet's best modelled words the paper's trees may split on."""
    return 2000 if facet_count == 1 else 200


def _by_facet(vectors: np.ndarray, facet_count: int) -> np.ndarray:
    return np.stack(np.split(vectors, facet_count, axis=1))


def _task_vectors(embedding: Embedding, task: Task) -> np.ndarray:
    require(task.rows.max() < embedding.vectors.shape[1], "There are more labels than vectors.")
    return embedding.vectors[:, task.rows]


# The paper's five classifiers
#
# Each gives scores [settings, rows, classes]: for every setting that it tunes, a score for each row
# of the task and each class. `_tuned_decisions` then picks each class's setting and threshold.

CLASSIFIERS = ("DT1", "DT3", "SVM", "KNN", "Gaussian")

_SVM_PENALTIES = (0.1, 1.0, 10.0)
_NEIGHBOUR_COUNTS = (1, 3, 5)
_TREE_DEPTH = 3

# Takes training vectors, their labels and query vectors. Returns [settings, queries, classes].
_Scorer = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]


class F1(NamedTuple):
    """A classifier's F1 for each class, on the tuning rows and on the test rows."""

    tuning: np.ndarray
    test: np.ndarray


class Decisions(NamedTuple):
    f1: F1
    chosen: np.ndarray  # bool [test rows, classes]: the classifier's predictions.


def classify(embedding: Embedding, task: Task, names: Sequence[str] = CLASSIFIERS) -> dict[str, F1]:
    """Returns each named classifier's one-vs-rest F1 for every class of `task`."""
    return {name: decisions.f1 for name, decisions in decide(embedding, task, names).items()}


def decide(embedding: Embedding, task: Task, names: Sequence[str]) -> dict[str, Decisions]:
    """Does what `classify` does, and also returns the predictions for the test rows."""
    for name in names:
        require_choice("A classifier", name, CLASSIFIERS)
    vectors = _task_vectors(embedding, task)
    scores = {}
    if "DT1" in names or "DT3" in names:
        scores["DT1"], scores["DT3"] = _tree_scores(vectors, embedding.directions, task)
    if "SVM" in names:
        scores["SVM"] = _stacked_scores(_svm_margins, vectors, task)
    if "KNN" in names:
        scores["KNN"] = _stacked_scores(_neighbour_votes, vectors, task)
    if "Gaussian" in names:
        # Summing the facets' log densities is the same as one diagonal Gaussian over all of them.
        full_space = np.concatenate(vectors, axis=1)
        scores["Gaussian"] = _out_of_fold_scores(_gaussian_log_densities, full_space, task)
    return {name: _tuned_decisions(scores[name], task) for name in names}


def _svm_margins(train: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    scores = np.zeros((len(_SVM_PENALTIES), len(queries), labels.shape[1]))
    for column in _learnable_classes(labels):
        for setting, penalty in enumerate(_SVM_PENALTIES):
            svm = LinearSVC(C=penalty, dual=False, tol=1e-3).fit(train, labels[:, column])
            scores[setting, :, column] = queries @ svm.coef_[0] + svm.intercept_
    return scores


def _neighbour_votes(train: np.ndarray, labels: np.ndarray, queries: np.ndarray) -> np.ndarray:
    nearest = nearest_points(queries, train, max(_NEIGHBOUR_COUNTS))
    return np.stack([labels[nearest[:, :count]].mean(axis=1) for count in _NEIGHBOUR_COUNTS])


def _gaussian_log_densities(
    train: np.ndarray, labels: np.ndarray, queries: np.ndarray
) -> np.ndarray:
    """Fits a diagonal Gaussian to each class's members, and returns the queries' log densities.

    The paper sets this classifier's threshold by likelihood, whereas we tune it for F1.
    """
    scores = np.zeros((1, len(queries), labels.shape[1]))
    variance_floor = 1e-3 * train.var(axis=0) + 1e-12
    for column in _learnable_classes(labels):
        members = train[labels[:, column]]
        variances = members.var(axis=0) + variance_floor
        distances = (queries - members.mean(axis=0)) ** 2 @ (1 / variances)
        scores[0, :, column] = -0.5 * (distances + np.log(2 * np.pi * variances).sum())
    return scores


def _stacked_scores(scorer: _Scorer, vectors: np.ndarray, task: Task) -> np.ndarray:
    """Scores each facet alone, and combines the out-of-fold scores by logistic regression."""
    # Every facet gets a total variance of 1, so that one grid of penalties suits all methods.
    scales = np.sqrt(vectors.var(axis=1).sum(axis=1)) + 1e-12
    by_facet = [
        _out_of_fold_scores(scorer, facet, task) for facet in vectors / scales[:, None, None]
    ]
    if len(by_facet) == 1:
        return by_facet[0]

    facet_scores = np.stack(by_facet, axis=-1)  # [settings, rows, classes, K]
    scores = np.zeros(facet_scores.shape[:-1])
    for column in _learnable_classes(task.labels[task.train]):
        for setting, features in enumerate(facet_scores[:, :, column]):
            regression = LogisticRegression(solver="newton-cholesky")
            regression.fit(features[task.train], task.labels[task.train, column])
            scores[setting, :, column] = features @ regression.coef_[0]
    return scores


def _out_of_fold_scores(scorer: _Scorer, vectors: np.ndarray, task: Task) -> np.ndarray:
    """Scores every row with a classifier that was not trained on that row."""

    def score(train_rows: np.ndarray, query_rows: np.ndarray) -> np.ndarray:
        return scorer(vectors[train_rows], task.labels[train_rows], vectors[query_rows])

    held_out = np.setdiff1d(np.union1d(task.tune, task.test), task.train)
    held_out_scores = score(task.train, held_out)
    scores = np.zeros((len(held_out_scores), *task.labels.shape))
    scores[:, held_out] = held_out_scores
    for first in range(_FOLDS):
        fold = task.train[first::_FOLDS]
        scores[:, fold] = score(np.setdiff1d(task.train, fold), fold)
    return scores


def _learnable_classes(labels: np.ndarray) -> np.ndarray:
    """Returns the columns of the classes that have both members and non-members."""
    return np.flatnonzero(labels.any(axis=0) & ~labels.all(axis=0))


def _tuned_decisions(scores: np.ndarray, task: Task) -> Decisions:
    """Predicts each class with the setting and the threshold that are best on the tuning rows."""
    class_count = task.labels.shape[1]
    f1 = F1(tuning=np.zeros(class_count), test=np.zeros(class_count))
    chosen = np.zeros((len(task.test), class_count), bool)
    for column, is_member in enumerate(task.labels.T):
        by_setting = scores[:, :, column]
        candidates = [_best_threshold(row[task.tune], is_member[task.tune]) for row in by_setting]
        best_setting = np.argmax([tuning_f1 for tuning_f1, _ in candidates])
        f1.tuning[column], threshold = candidates[best_setting]

        predicted = by_setting[best_setting, task.test] >= threshold
        actual = is_member[task.test]
        f1.test[column] = 2 * np.sum(predicted & actual) / max(predicted.sum() + actual.sum(), 1)
        chosen[:, column] = predicted
    return Decisions(f1=f1, chosen=chosen)


def _best_threshold(scores: np.ndarray, is_member: np.ndarray) -> tuple[float, float]:
    """Returns the best F1, and a threshold midway between the last score taken and the next."""
    negated_levels, level_of_row = np.unique(-scores, return_inverse=True)
    levels = -negated_levels  # The distinct scores, highest first.
    true_positives = np.bincount(level_of_row, weights=is_member).cumsum()
    predicted_positives = np.bincount(level_of_row).cumsum()
    f1 = 2 * true_positives / (predicted_positives + is_member.sum())
    best = f1.argmax()
    if best == len(levels) - 1:
        return f1[best], -np.inf
    return f1[best], levels[best : best + 2].mean()


def _tree_scores(
    vectors: np.ndarray, directions: np.ndarray, task: Task
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the scores of trees of depth 1 and of depth 3, whose features are e·w."""
    products = [facet @ words.T for facet, words in zip(vectors, directions, strict=True)]
    features = np.hstack(products, dtype=np.float32)
    shortlister = _Shortlister(features[task.train])
    stump_scores = np.zeros((1, *task.labels.shape))
    tree_scores = np.zeros((1, *task.labels.shape))
    for column in _learnable_classes(task.labels[task.train]):
        is_member = task.labels[task.train, column]
        shortlisted = np.ascontiguousarray(features[:, shortlister.shortlist(is_member)])
        classifier = DecisionTreeClassifier(max_depth=_TREE_DEPTH, random_state=0)
        tree = classifier.fit(shortlisted[task.train], is_member).tree_
        member_share = tree.value[:, 0, 1]  # For each node.
        tree_scores[0, :, column] = member_share[tree.apply(shortlisted)]
        if tree.node_count > 1:  # A greedy tree's root is the tree of depth 1.
            goes_left = shortlisted[:, tree.feature[0]] <= tree.threshold[0]
            children = np.where(goes_left, tree.children_left[0], tree.children_right[0])
            stump_scores[0, :, column] = member_share[children]
    return stump_scores, tree_scores


class _Shortlister:
    """Finds the few features, out of thousands, on which a shallow tree could split.

    scikit-learn alone is over ten times slower, because it sorts every feature at every node of
    every class's tree. Here the features are binned once, and a rough tree is grown on their
    histograms. scikit-learn then chooses exactly among the best features of its nodes.
    """

    _BINS = 64  # Their widths are equal, since quantiles would merge a rare class in a tail.
    _FEATURES_PER_NODE = 8

    def __init__(self, features: np.ndarray) -> None:
        scaled = (features - features.min(axis=0)) / (np.ptp(features, axis=0) + 1e-30)
        self._bins = np.minimum(scaled * self._BINS, self._BINS - 1).astype(np.uint8)  # [rows, F]
        self._all_rows = np.arange(len(features))
        self._root_counts = self._left_counts(self._all_rows)

    def shortlist(self, is_member: np.ndarray) -> np.ndarray:
        """Returns the best features of all the nodes of a Gini tree that predicts `is_member`."""
        return np.unique(self._grow(self._all_rows, self._root_counts, is_member, _TREE_DEPTH))

    def _grow(
        self, rows: np.ndarray, left_counts: np.ndarray, is_member: np.ndarray, depth: int
    ) -> list[int]:
        """Returns the best features of the node that holds `rows`, and of the nodes below it."""
        members = rows[is_member[rows]]
        if len(members) in (0, len(rows)):
            return []
        surplus_members = self._left_counts(members) - left_counts * (len(members) / len(rows))
        gini_gains = surplus_members**2 / np.maximum(left_counts * (len(rows) - left_counts), 1)
        features = top_k(gini_gains.max(axis=0), self._FEATURES_PER_NODE).tolist()
        if depth == 1:
            return features

        best = features[0]
        goes_left = self._bins[rows, best] <= gini_gains[:, best].argmax()
        # Only the smaller child is counted. The larger child's counts follow by subtraction.
        smaller, larger = sorted([rows[goes_left], rows[~goes_left]], key=len)
        smaller_counts = self._left_counts(smaller)
        features += self._grow(smaller, smaller_counts, is_member, depth - 1)
        features += self._grow(larger, left_counts - smaller_counts, is_member, depth - 1)
        return features

    def _left_counts(self, rows: np.ndarray) -> np.ndarray:
        """Returns [bins, F]: how many of `rows` a split after each bin would send to the left."""
        feature_count = self._bins.shape[1]
        slots = self._bins[rows].astype(np.intp) * feature_count + np.arange(feature_count)
        histograms = np.bincount(slots.ravel(), minlength=self._BINS * feature_count)
        return histograms.reshape(self._BINS, feature_count).cumsum(axis=0, dtype=np.float32)


# Induction: finding more members of a class from a few examples

_EXAMPLES = 5
_DRAWS = 20  # Each class is scored on this many sets of examples.


def induction_precision(embedding: Embedding, task: Task, seed: int = 0) -> np.ndarray:
    """Returns each class's mean average precision at ranking the test rows from five examples.

    The ranking is that of `Model.induce`. In a single space it is by cosine to the examples' mean.
    """
    precision = np.zeros(len(task.classes))
    for column, order in induction_rankings(embedding, task, seed):
        member_ranks = 1 + np.flatnonzero(task.labels[task.test[order], column])
        members_so_far = 1 + np.arange(len(member_ranks))
        precision[column] += np.mean(members_so_far / member_ranks) / _DRAWS
    return precision


def induction_rankings(
    embedding: Embedding, task: Task, seed: int = 0
) -> Iterator[tuple[int, np.ndarray]]:
    """Yields, for each draw of examples, their class and the indices of `task.test`, best first."""
    by_facet = _task_vectors(embedding, task).swapaxes(0, 1)  # [rows, K, d]
    points = unit_rows(by_facet.reshape(len(by_facet), -1))
    rng = np.random.default_rng(seed)
    shuffled = rng.permutation(len(task.test))  # So that ties favour no class.
    candidates = points[task.test[shuffled]]
    for column, is_member in enumerate(task.labels.T):
        members = task.train[is_member[task.train]]
        if len(members) == 0 or not is_member[task.test].any():
            continue
        for _draw in range(_DRAWS):
            examples = points[rng.choice(members, min(_EXAMPLES, len(members)), replace=False)]
            query, _ = induction_query(examples.reshape(-1, *by_facet.shape[1:]))
            yield column, shuffled[np.argsort(-candidates @ query.ravel(), kind="stable")]


# Switch accuracy: whether two facets each follow their own attribute, and ignore the other

_COMMONEST_VALUES = 12
_SMALLEST_GROUP = 5

_Item = TypeVar("_Item")


class Triples(NamedTuple):
    """Rows of entities. Each anchor entity has one partner for each of two attributes."""

    anchors: np.ndarray
    same_first: np.ndarray  # Has the anchor's value of the first attribute, but not of the second.
    same_second: np.ndarray  # The reverse.


def make_triples(
    first: Sequence[Label], second: Sequence[Label], draws: int = 5000, seed: int = 0
) -> Triples:
    """Draws the triples on which `switch_accuracy` is measured.

    Only entities with exactly one value of each attribute, among its 12 commonest, take part. They
    are grouped by their pair of values, and a group needs five entities. Groups are drawn evenly,
    so that a common pair of values counts no more than a rare one.

    Args:
        first: For each entity its class, its classes, or None.
        second: The same, for another attribute.
        draws: The number of triples.
        seed: The seed of the draws.
    """
    rows_by_pair = collections.defaultdict(list)
    for row, pair in enumerate(zip(_single_values(first), _single_values(second), strict=True)):
        if None not in pair:
            rows_by_pair[pair].append(row)
    pairs = [pair for pair, rows in rows_by_pair.items() if len(rows) >= _SMALLEST_GROUP]

    same_first = {}
    same_second = {}
    for pair in pairs:
        same_first[pair] = [other for other in pairs if other != pair and other[0] == pair[0]]
        same_second[pair] = [other for other in pairs if other != pair and other[1] == pair[1]]
    usable_pairs = [pair for pair in pairs if same_first[pair] and same_second[pair]]
    require(
        usable_pairs,
        "The two attributes do not vary independently: no pair of values with "
        f"{_SMALLEST_GROUP} entities shares each of its values with another such pair.",
    )

    rng = np.random.default_rng(seed)

    def pick(choices: Sequence[_Item]) -> _Item:
        return choices[int(rng.integers(len(choices)))]

    anchor_pairs = [pick(usable_pairs) for _ in range(draws)]
    first_pairs = [pick(same_first[pair]) for pair in anchor_pairs]
    second_pairs = [pick(same_second[pair]) for pair in anchor_pairs]
    return Triples(
        anchors=np.array([pick(rows_by_pair[pair]) for pair in anchor_pairs]),
        same_first=np.array([pick(rows_by_pair[pair]) for pair in first_pairs]),
        same_second=np.array([pick(rows_by_pair[pair]) for pair in second_pairs]),
    )


def _single_values(labels: Sequence[Label]) -> list[str | None]:
    """Returns each entity's class if it has exactly one and that is a common one, or else None."""
    values = [names[0] if names and len(names) == 1 else None for names in classes_of(labels)]
    sizes = collections.Counter(value for value in values if value is not None)
    common = {value for value, _ in sizes.most_common(_COMMONEST_VALUES)}
    return [value if value in common else None for value in values]


def switch_accuracy(first: np.ndarray, second: np.ndarray, triples: Triples) -> float:
    """Returns how often each of two facets, [N, d] each, prefers the partner with its attribute.

    Any single space, given as both facets, scores 0.5.

    >>> colour, kind = np.repeat([0, 1], 10), np.tile([0, 1], 10)
    >>> switch_accuracy(np.eye(2)[colour], np.eye(2)[kind], make_triples(colour, kind, draws=50))
    1.0
    """
    return (preference(first, triples) + 1 - preference(second, triples)) / 2


def preference(vectors: np.ndarray, triples: Triples) -> float:
    """Returns how often the cosine in `vectors` [N, d] prefers the `same_first` partner.

    1 means that the space follows the first attribute, and 0 the second. A tie counts as a half.
    """
    return float(preferences(vectors, triples).mean())


def preferences(vectors: np.ndarray, triples: Triples) -> np.ndarray:
    """Returns the `preference` of each triple: 1, 0 or 0.5."""
    anchors = unit_rows(vectors[triples.anchors])
    first_cosines = np.sum(anchors * unit_rows(vectors[triples.same_first]), axis=1)
    second_cosines = np.sum(anchors * unit_rows(vectors[triples.same_second]), axis=1)
    return (1 + np.sign(first_cosines - second_cosines, dtype=np.float64)) / 2


def best_pair(facets: Sequence[np.ndarray], triples: Triples) -> tuple[int, int]:
    """Returns the indices of the two facets that best follow the first attribute and the second."""
    if len(facets) < 2:
        return 0, 0
    scores = [preference(vectors, triples) for vectors in facets]
    pairs = itertools.permutations(range(len(facets)), 2)
    first, second = max(pairs, key=lambda pair: scores[pair[0]] - scores[pair[1]])
    return first, second
