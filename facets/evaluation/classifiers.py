"""The paper's five classifiers.

Each gives, for every setting that it tunes, a score for each row of a task and each class. One
last stage, the same for all, picks the setting and the threshold with the best F1 on tuning rows.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from facets.evaluation.shortlist import Shortlister
from facets.evaluation.tasks import FOLDS, Task
from facets.similarity import nearest_points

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


def decide(scores: np.ndarray, task: Task) -> Decisions:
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
