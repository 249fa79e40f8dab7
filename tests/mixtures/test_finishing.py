import itertools

import numpy as np
import pytest
from scipy.special import expit

from embedcore.search import unit_rows
from mixtures import Corpus, Mixture, Model
from mixtures.training import patterns
from mixtures.training.breadth import fit_breadth, generality
from mixtures.training.whitening import whiten
from mixtures.training.word_forms import pool_word_forms


def test_full_whitening_leaves_equal_variances_of_the_same_total():
    rng = np.random.default_rng(0)
    means = 3 + rng.normal(size=(200, 2, 3)) @ np.array([[2, 1, 0], [0, 1, 0], [0, 1, 3.0]])
    whitened = whiten(means, np.arange(200), 0.5).reshape(-1, 3)
    variance = means.reshape(-1, 3).var(0).mean()
    np.testing.assert_allclose(whitened.T @ whitened / 400, variance * np.eye(3), atol=1e-8)


def test_only_endings_that_usually_keep_the_meaning_are_pooled():
    rng = np.random.default_rng(0)
    stems = ["".join(letters) + "um" for letters in itertools.product("bcdfghk", repeat=3)]
    truth = rng.normal(size=(len(stems), 1, 30))
    plurals, unrelated = truth + rng.normal(size=truth.shape), rng.normal(size=truth.shape)
    unrelated[0] = plurals[0]  # Close by chance.
    words = [stem + ending for ending in ("", "s", "xy") for stem in stems]
    means = np.concatenate([truth, plurals, unrelated])

    pooled = pool_word_forms(means, words, np.repeat([1000, 5, 5], len(stems)), strength=2.0)

    _, new_plurals, new_unrelated = np.split(pooled, 3)
    assert np.sum(unit_rows(plurals) * unit_rows(truth), -1).mean() < 0.75
    assert np.sum(unit_rows(new_plurals) * unit_rows(truth), -1).mean() > 0.95
    np.testing.assert_allclose(new_unrelated, unrelated)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["metals such as tin"], {("tin", "metals")}),
        (["tin and other soft metals"], {("tin", "metals")}),
        (["tin is a kind of metal"], {("tin", "metal")}),
        (["metals such as", "tin"], set()),
        (["gold such as tin"], set()),
    ],
)
def test_phrases_give_narrow_and_broad_words(texts, expected):
    corpus = Corpus.from_texts([*texts, "metal"], min_count=1)
    is_plural = patterns.singulars(corpus.words) != np.arange(len(corpus.words))
    pairs = zip(*patterns.candidate_pairs(corpus, is_plural), strict=True)
    assert {(corpus.words[narrow], corpus.words[broad]) for narrow, broad in pairs} == expected


def test_generality_balances_its_evidence_against_its_prior():
    levels = generality(np.zeros(4, int), np.ones(4, int), prior=np.array([1.0, 0.0, 5.0]))
    pull = 4 * expit(levels[0] - levels[1])
    assert 0.3 * (levels - [1, 0, 5]) == pytest.approx([-pull, pull, 0], abs=1e-3)


def test_phrases_outweigh_frequency_in_every_direction_score():
    corpus = Corpus.from_texts(["animals such as dog"] * 9 + ["dog"] * 40 + ["animal"], 1)
    rng, size = np.random.default_rng(0), len(corpus.words)
    means = np.repeat(1 + 0.7 * rng.normal(size=(size, 1, 50)), 2, axis=1)
    params = fit_breadth(Mixture(np.zeros((size, 2)), means, np.zeros((size, 2, 1))), corpus)
    model = Model(corpus.words, corpus.counts, params)
    assert model.entails("dog", "animal") > 0.5 > model.entails("animal", "dog")
    assert model.similarity("dog", "animal", "kl_approx") > model.similarity(
        "animal", "dog", "kl_approx"
    )
