"""The scores. Those on pairs of words are of a model small enough to score in one's head."""

from unittest import mock

import jax
import numpy as np
import pytest
from sklearn import metrics

from embedcore.io.benchmarks import Pairs
from mixtures import Mixture, Model, baselines, evaluation, fit

KEY = jax.random.key(0)
STONY = "Stone1 stone2, ROCK stone3 unheardof"
MUSICAL = "music1 music2 rock music3"

# Each word's count, the angles of its two senses, and its log variance.
WORDS = {
    "dog": (90, (0, 0), -6.0),
    "animal": (50, (10, 10), -5.0),
    "cat": (30, (35, 35), -5.5),
    "stone": (20, (180, 180), -6.0),
    "seal": (10, (15, 170), -6.0),
}


@pytest.fixture(scope="module")
def model():
    counts, degrees, log_variances = map(np.array, zip(*WORDS.values(), strict=True))
    means = np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], -1)
    params = Mixture(np.zeros((5, 2)), means, np.tile(log_variances[:, None, None], (1, 2, 1)))
    return Model(tuple(WORDS), counts, params)


def pairs_of(*rows):
    first, second, gold, *contexts = map(list, zip(*rows, strict=True))
    return Pairs(first, second, np.array(gold), *contexts)


RATED = pairs_of(("Dog", "animal", 8.0), ("dog", "cat", 9), ("dog", "stone", 1), ("dog", "x", 0))
LABELLED = pairs_of(
    ("dog", "animal", True), ("cat", "animal", True), ("seal", "animal", False), ("x", "dog", True)
)


def test_similarity_with_either_treatment_of_unknown_words(model):
    assert evaluation.similarity(model, RATED) == pytest.approx(50)
    # The unknown row is that of "seal", so the ranks are 4 3 1 2 against 3 4 2 1.
    assert evaluation.similarity(evaluation.with_unknown_row(model), RATED) == pytest.approx(60)
    assert np.isnan(evaluation.similarity(model, pairs_of(("x", "y", 1.0))))


def test_detection(model):
    found = evaluation.detection(model, LABELLED)  # By MaxCos: false, true, true.
    assert found[:4] == pytest.approx((200 / 3, 200 / 3, 80, 100 * (1 / 2 + 2 / 3) / 2))


def test_direction(model):
    assert evaluation.direction(model, LABELLED)[:3] == (50, 100, 100)


def test_contexts_tell_senses_apart(model):
    pet, rock = ((["seal", other, other], 0) for other in ("dog", "stone"))
    wic = pairs_of(("seal", "seal", True, (pet, pet)), ("seal", "seal", False, (pet, rock)))
    assert evaluation.same_sense_answers(model, wic, wic).tolist() == [True, False]
    alone = (["cat"], 0)
    sides = [(9.0, pet), (5.0, (["seal"], 0)), (1.0, rock)]
    scws = pairs_of(*(("seal", "cat", gold, (side, alone)) for gold, side in sides))
    assert evaluation.similarity_in_context(model, scws) == pytest.approx(100)


def test_agreement_is_the_mean_over_words_of_several_senses(split_model):
    rows = [("rock", "a", STONY), ("rock", "b", MUSICAL)] * 2
    rows += [("absent", "a", STONY), ("absent", "b", STONY), ("food1", "a", STONY)]
    words, senses, texts = map(list, zip(*rows, strict=True))
    labelled = evaluation.LabelledUses(
        words, senses, [(split_model.tokenizer(t), 2) for t in texts]
    )
    with pytest.warns(UserWarning, match="lacks 1 of the words: 'absent'"):
        assert evaluation.sense_agreement(split_model, labelled) == (1 + 0) / 2
    assert evaluation.split_share(split_model, ["rock", "food1", "absent"]) == 0.5


def tagged_uses(labels, tags):
    """Returns a model that gives one word's uses these tags, and the uses with these labels."""
    tagger = mock.MagicMock(disambiguate_all=lambda _: np.eye(4)[tags])
    tagger.__contains__.return_value = True
    count = len(labels)
    return tagger, evaluation.LabelledUses(["a"] * count, list(labels), [(["a"], 0)] * count)


@pytest.mark.parametrize(
    ("labels", "tags", "expected"),
    [
        ("xxyy", [1, 1, 0, 0], (1, 1, 1)),
        ("xxyy", [0, 0, 1, 2], (4 / 7, 0.8, 2 / 3)),
        ("xxyy", [0, 0, 0, 0], (0, 0, 0.5)),
        ("xxyy", [0, 1, 2, 3], (0, 2 / 3, 0)),
        ("wxyz", [0, 1, 2, 3], (1, 1, 1)),
        ("xxxx", [0, 0, 1, 1], (np.nan, np.nan, np.nan)),
    ],
    ids=["the same", "finer", "one tag", "all tags apart", "both all apart", "one label"],
)
def test_the_ari_the_v_measure_and_the_paired_f(labels, tags, expected):
    scores = evaluation.sense_scores(*tagged_uses(labels, tags))
    assert scores == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("count", [5, 40, 400])
def test_the_scores_are_scikit_learns(count):
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=count)
    tags = np.where(rng.random(count) < 0.6, labels, rng.integers(4, size=count))
    scores = evaluation.sense_scores(*tagged_uses(labels.astype(str), tags))
    (_, only_tag), (only_label, both) = metrics.cluster.pair_confusion_matrix(labels, tags)
    assert scores.ari == pytest.approx(metrics.adjusted_rand_score(labels, tags))
    assert scores.v_measure == pytest.approx(metrics.v_measure_score(labels, tags))
    assert scores.paired_f == pytest.approx(2 * both / (2 * both + only_tag + only_label))


def test_a_key_numbers_each_words_uses():
    key = evaluation.semeval_key(*tagged_uses("xxy", [2, 0, 1]))
    assert list(key) == ["a a.1 a.sense2", "a a.2 a.sense0", "a a.3 a.sense1"]


def test_stability_ignores_the_senses_numbers_and_sees_a_merge(split_model, topics):
    assert evaluation.stability(split_model, split_model, topics) == (1, 1)
    assert evaluation.stability(split_model, split_model.merge("rock", [0, 1]), topics) == (0, 0)


@pytest.mark.usefixtures("train_on_one_device")
def test_pseudo_words_are_found_by_the_model_and_by_the_baseline(split_model, topics, small):
    plain = ["food1", "sport1", "music1"]
    groups = evaluation.unrelated_groups(split_model, plain)
    assert [sorted(group) for group in groups] == [sorted(plain)]
    test = evaluation.pseudo_words(topics, groups)
    assert len(test.corpus.words) == len(topics.words) - 2
    assert np.bincount(test.corpus.tokens).tolist() == test.corpus.counts.tolist()
    retrained = fit(KEY, test.corpus, small)
    for rival in (retrained, baselines.WideWindow(retrained, test.corpus, test.sizes)):
        assert evaluation.pseudo_scores(rival, test) == pytest.approx((1, 1), abs=0.02)
