"""The paper's scores of an embedding: five classifiers, and induction."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfTransformer

from embedcore.errors import require, require_choice
from embedcore.search import top_k, unit_rows
from facets.data import checked_counts
from facets.evaluation import classifiers
from facets.evaluation.classifiers import F1, Decisions
from facets.evaluation.tasks import Task
from facets.induction import induction_query
from facets.model import Model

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
        scores["DT1"], scores["DT3"] = classifiers.trees(vectors, embedding.directions, task)
    others = {"SVM": classifiers.svm, "KNN": classifiers.knn, "Gaussian": classifiers.gaussian}
    scores |= {name: others[name](vectors, task) for name in names if name in others}
    return {name: classifiers.decide(scores[name], task) for name in names}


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
