"""Splits, classifiers, induction and switch accuracy, against scikit-learn and SciPy."""

import dataclasses

import numpy as np
import pytest
from scipy import stats
from scipy.spatial import distance
from sklearn.metrics import f1_score, precision_recall_curve
from sklearn.tree import DecisionTreeClassifier

from embedcore.errors import InputError
from facets import evaluation
from facets.evaluation import (
    Embedding,
    best_pair,
    classify,
    induction_precision,
    make_task,
    make_triples,
    switch_accuracy,
)


@pytest.fixture(scope="module")
def task(planted):
    return make_task([*planted.labels["place"][:300], None], min_members=10)


@pytest.mark.parametrize(
    ("size", "shares"), [(900, (2 / 3, 2 / 3, 1 / 3)), (12_000, (0.6, 0.2, 0.2))]
)
def test_splits_have_the_papers_ratios_in_every_class(size, shares):
    task = make_task(np.random.default_rng(0).choice(list("abc"), size, p=[0.7, 0.2, 0.1]))
    for rows, share in zip((task.train, task.tune, task.test), shares, strict=True):
        np.testing.assert_allclose(task.labels[rows].sum(0), share * task.labels.sum(0), atol=1)
    assert not set(task.test) & {*task.train, *task.tune}
    tuning = task.without_test()
    assert not set(task.test) & {*tuning.train, *tuning.tune, *tuning.test}
    assert not set(tuning.test) & {*tuning.train, *tuning.tune}


def test_labels_may_be_several_or_missing():
    task = make_task(
        [["a", "b"], "a", None, float("nan"), (), "rare b"] * 9, min_members=9, max_classes=2
    )
    assert task.classes == ("a", "b") and task.rows[:4].tolist() == [0, 1, 4, 5]
    assert task.labels[:4].tolist() == [[True, True], [True, False], [False] * 2, [False] * 2]
    with pytest.raises(InputError, match="largest has 5"):
        make_task(["a", "b"] * 5)


def test_classifiers_find_a_planted_attribute_and_not_a_random_one(model, task):
    embedding = Embedding.from_model(model)
    assert all(f1.test.mean() > 0.9 for f1 in classify(embedding, task).values())
    shuffled = dataclasses.replace(task, labels=np.random.default_rng(0).permutation(task.labels))
    assert all(f1.test.mean() < 0.4 for f1 in classify(embedding, shuffled).values())


def test_test_labels_change_no_score(model, task):
    labels = task.labels.copy()
    labels[task.test] ^= True
    vectors = Embedding.from_model(model).vectors[:, task.rows]
    flipped = dataclasses.replace(task, labels=labels)
    for combine, scorer, inputs in [
        (evaluation._stacked_scores, evaluation._svm_margins, vectors),
        (evaluation._stacked_scores, evaluation._neighbour_votes, vectors),
        (evaluation._out_of_fold_scores, evaluation._gaussian_log_densities, np.hstack(vectors)),
    ]:
        np.testing.assert_array_equal(
            combine(scorer, inputs, task), combine(scorer, inputs, flipped)
        )


def test_the_threshold_is_the_best_on_tuning_rows(task):
    scores = task.labels + np.random.default_rng(0).normal(size=task.labels.shape).round(1)
    found = evaluation._tuned_decisions(np.stack([-scores, scores]), task).f1
    for column, (truth, own) in enumerate(zip(task.labels.T, scores.T, strict=True)):
        precision, recall, levels = precision_recall_curve(truth[task.tune], own[task.tune])
        f1 = 2 * precision * recall / (precision + recall + 1e-12)
        assert found.tuning[column] == pytest.approx(f1.max())
        threshold = levels[f1.argmax() - 1 : f1.argmax() + 1].mean()
        expected = f1_score(truth[task.test], own[task.test] >= threshold)
        assert found.test[column] == pytest.approx(expected)


def test_gaussian_scores_are_summed_log_densities(task):
    vectors = np.random.default_rng(0).normal(size=(2, 300, 3))
    joined = np.hstack(vectors)
    members = joined[task.train][task.labels[task.train, 0]]
    expected = stats.norm(members.mean(0), members.std(0)).logpdf(joined[task.test]).sum(axis=1)
    scores = evaluation._out_of_fold_scores(evaluation._gaussian_log_densities, joined, task)
    np.testing.assert_allclose(scores[0, task.test, 0], expected, 0.01)


def test_shortlisted_trees_are_scikit_learns_on_all_features():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3000, 120)).astype(np.float32)
    odds = (features[:, :7] > 0.2) @ np.array([3, 2, -2, 1.5, 1, -1, 1]) - 3
    task = make_task([["yes"] * int(each) for each in rng.random(3000) < stats.logistic.cdf(odds)])
    found = evaluation._tree_scores(features[None], np.eye(120)[None], task)
    for depth, scores in zip((1, 3), found, strict=True):
        tree = DecisionTreeClassifier(max_depth=depth).fit(
            features[task.train], task.labels[task.train, 0]
        )
        np.testing.assert_allclose(scores[0, :, 0], tree.predict_proba(features)[:, 1])


def test_induction_precision_is_1_for_a_perfect_space_and_chance_for_none(task):
    np.testing.assert_allclose(induction_precision(Embedding.from_vectors(task.labels), task), 1)
    blind = induction_precision(Embedding.from_vectors(np.ones((300, 2))), task)
    assert blind.mean() == pytest.approx(task.labels.mean(), abs=0.06)


def test_triples_come_evenly_from_the_cells_that_are_large_enough():
    cells = {"a1": 100, "a2": 5, "b1": 5, "b2": 5, "c1": 4, "c2": 9}
    first, second = ([cell[side] for cell, n in cells.items() for _ in range(n)] for side in (0, 1))
    first, second = first + [["a", "b"], None], second + ["1", "1"]
    anchors, same_first, same_second = (
        [first[row] + second[row] for row in rows] for rows in make_triples(first, second)
    )
    shares = {cell: anchors.count(cell) / 5000 for cell in set(anchors)}
    assert shares == pytest.approx(dict.fromkeys(["a1", "a2", "b1", "b2"], 0.25), abs=0.03)
    assert {*same_second} == {"a1", "a2", "b1", "b2", "c2"}
    for anchor, one, other in zip(anchors, same_first, same_second, strict=True):
        assert anchor[0] == one[0] != other[0] and anchor[1] == other[1] != one[1]
    with pytest.raises(InputError, match="do not vary independently"):
        make_triples(first, first)


def test_switch_accuracy_counts_cosines_and_is_a_half_for_one_space(planted):
    colour, place = planted.labels.values()
    triples, noise = make_triples(colour, place, 200), np.random.default_rng(0).random((3, 301, 5))
    spaces = noise + [0 * np.eye(5)[place], np.eye(5)[place] / 2, np.eye(5)[colour] / 2]

    def is_right(space, anchor, own, other):
        return distance.cosine(*space[[anchor, own]]) < distance.cosine(*space[[anchor, other]])

    rights = [
        [is_right(spaces[2], anchor, one, other), is_right(spaces[1], anchor, other, one)]
        for anchor, one, other in zip(*triples, strict=True)
    ]
    assert switch_accuracy(spaces[2], spaces[1], triples) == pytest.approx(np.mean(rights))
    assert switch_accuracy(spaces[1], spaces[1], triples) == pytest.approx(0.5)
    assert switch_accuracy(0 * spaces[0], 0 * spaces[1], triples) == 0.5
    assert best_pair(spaces, triples) == (2, 1)
