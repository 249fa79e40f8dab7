import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from embedcore.arrays import unit_rows
from embedcore.provenance import Provenance
from mixtures import Corpus, Mixture, Model, Options, entailment, finish
from mixtures.entailment import find_kinds, learn_variances
from mixtures.senses.inventory import Inventory, padded
from mixtures.training import adjust_means
from mixtures.training.adjust_means import whiten
from mixtures.word_forms import pool_word_forms

DEFAULT_SETTINGS = Provenance(settings=vars(Options()))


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
    is_plural = entailment.singulars(corpus.words) != np.arange(len(corpus.words))
    pairs = zip(*entailment.candidate_pairs(corpus, is_plural), strict=True)
    assert {(corpus.words[narrow], corpus.words[broad]) for narrow, broad in pairs} == expected


def test_the_variances_balance_the_kl_s_margin_against_their_prior():
    means, kinds = np.float32([[[1, 0]], [[0.6, 0.8]]]), np.array([[0], [1], [9]])
    params, options = Mixture(np.zeros((2, 1)), means, np.zeros((2, 1, 1))), Options(dim=2)
    found = learn_variances(params, None, ["a", "b"], np.ones(2), kinds, options).log_variances

    def loss(breadths):
        a, b = 0.5 * np.exp(options.variance_spread * breadths)
        inside, outside = (x / y - 1 - np.log(x / y) + 0.4 / y for x, y in [(a, b), (b, a)])
        margin = 2 / options.variance_spread * (outside - inside) / (outside + inside)
        return 9 * np.logaddexp(0, -margin) + options.prior_strength / 2 * breadths @ breadths

    best = minimize(loss, np.zeros(2)).x
    assert best[1] > 0.3
    assert np.log(2 * np.exp(found.ravel())) / options.variance_spread == pytest.approx(best, 0.02)


def test_noise_in_place_of_the_variances_changes_the_answers(split_model, trained, topics, small):
    def with_noise(params):
        noise = np.random.default_rng(0).normal(size=params.log_variances.shape).astype("f")
        return params._replace(log_variances=params.log_variances + noise)

    def answers(model):
        return model.entails("food1", model.words), model.similarity(
            "rock", model.words, "kl_approx"
        )

    noisy = trained._replace(params=with_noise(trained.params))
    others = (
        finish(noisy, topics, small),
        replace(split_model, params=with_noise(split_model.params)),
    )
    for other in others:
        for found, usual in zip(answers(other), answers(split_model), strict=True):
            assert not np.allclose(found, usual, rtol=0.02)


def test_phrases_outweigh_frequency_in_every_direction_score():
    corpus = Corpus.from_texts(["animals such as dog"] * 9 + ["dog"] * 40 + ["animal"], 1)
    rng, size = np.random.default_rng(0), len(corpus.words)
    means = np.repeat(1 + 0.7 * rng.normal(size=(size, 1, 50)), 2, axis=1)
    params = Mixture(np.zeros((size, 2)), means, np.zeros((size, 2, 1)))
    kinds = find_kinds(means, corpus, corpus.counts, 0.3)
    params = learn_variances(params, None, corpus.words, corpus.counts, kinds, Options())
    model = Model(corpus.words, corpus.counts, params, DEFAULT_SETTINGS)
    assert model.entails("dog", "animal") > 1.5 * model.entails("animal", "dog")
    assert model.similarity("dog", "animal", "kl_variational") > model.similarity(
        "animal", "dog", "kl_variational"
    )


def test_each_sense_gets_a_breadth_of_its_own():
    """A seal is a kind of animal, and a stamp is a kind of seal."""
    texts = ["animals such as seal", "seals such as stamp"] * 9 + ["animal"]
    corpus = Corpus.from_texts(texts, 1)
    axes = {"animal": [0], "animals": [0], "seal": [0, 1], "seals": [1], "stamp": [1]}
    of_words = [axes.get(word, [2]) for word in corpus.words]
    sizes = np.array([*map(len, of_words)])
    means = np.eye(20)[np.concatenate(of_words)]
    means += 0.12 * np.random.default_rng(0).normal(size=means.shape)
    senses = Mixture(-np.log(np.repeat(sizes, sizes)), means, np.zeros((len(means), 1)))
    params = padded(senses, sizes, 3)

    kinds = find_kinds(params.means, corpus, corpus.counts, 0.3)
    params = learn_variances(params, sizes, corpus.words, corpus.counts, kinds, Options())
    inventory = Inventory(sizes, np.zeros((len(means), 0, 1), int), np.zeros((2, 0)), sizes > 1, 1)
    model = Model(
        corpus.words, corpus.counts, params, DEFAULT_SETTINGS, inventory=inventory, kinds=kinds
    )

    animal, emblem = model.mixture("seal").log_variances[:2, 0]
    assert animal < emblem == model.mixture("seals").log_variances[0, 0]
    narrow, broad = ["seal", "stamp"], ["animal", "seal"]
    assert np.all(model.entails(narrow, broad) > model.entails(broad, narrow))
    assert model.hypernyms("seal", 0, topn=1)[0][:2] == ("animal", 0)
    assert model.hyponyms("seal", 1, topn=1)[0][:2] == ("stamp", 0)
    assert model.hypernyms("stamp", topn=1)[0][:2] == ("seal", 1)


def test_followers_are_counted_within_documents_and_across_pieces(monkeypatch):
    monkeypatch.setattr(adjust_means, "_PIECE", 4)
    texts = [text.split() for text in ("a b c a b", "c", "b a", "a a c b")]
    corpus, expected = Corpus.from_texts(texts, 1), np.zeros((3, 3))
    for text in texts:
        for first, second in zip(text, text[2:], strict=False):
            expected[corpus.words.index(first), corpus.words.index(second)] += 1
    np.testing.assert_equal(adjust_means._followers(corpus, 2).toarray(), expected)


def test_words_that_fill_one_place_come_together():
    frames = {"a {} barks": ("dog", "pup"), "we {} fast": ("run", "eat")}
    texts = [frame.format(word) for frame, words in frames.items() for word in words]
    corpus = Corpus.from_texts(texts, 1)
    means = np.eye(8, dtype=np.float32)[:, None]
    vectors = dict(
        zip(corpus.words, adjust_means.add_substitutes(means, corpus, 1)[:, 0], strict=True)
    )
    assert vectors["dog"] @ vectors["pup"] > 0.5 > 0.1 > vectors["dog"] @ vectors["run"]
    assert np.linalg.norm(vectors["dog"]) == pytest.approx(1)
