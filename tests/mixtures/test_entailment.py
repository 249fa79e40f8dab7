from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from embedcore.provenance import Provenance
from mixtures import Corpus, Mixture, Model, Options, entailment, finish
from mixtures.entailment import VARIANCE_SPREAD, find_kinds, learn_variances
from mixtures.senses.inventory import Inventory, pad_components
from mixtures.word_forms import singular_rows

DEFAULT_SETTINGS = Provenance(settings=vars(Options()))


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
    is_plural = singular_rows(corpus.words) != np.arange(len(corpus.words))
    pairs = zip(*entailment._candidate_pairs(corpus, is_plural), strict=True)
    assert {(corpus.words[narrow], corpus.words[broad]) for narrow, broad in pairs} == expected


def test_the_variances_balance_the_kl_s_margin_against_their_prior():
    means, kinds = np.float32([[[1, 0]], [[0.6, 0.8]]]), np.array([[0], [1], [9]])
    params = Mixture(np.zeros((2, 1)), means, np.zeros((2, 1, 1)))
    found = learn_variances(params, None, ["a", "b"], np.ones(2), kinds).log_variances

    def loss(breadths):
        a, b = 0.5 * np.exp(VARIANCE_SPREAD * breadths)
        inside, outside = (x / y - 1 - np.log(x / y) + 0.4 / y for x, y in [(a, b), (b, a)])
        margin = 2 / VARIANCE_SPREAD * (outside - inside) / (outside + inside)
        return 9 * np.logaddexp(0, -margin) + entailment._PRIOR_STRENGTH / 2 * breadths @ breadths

    best = minimize(loss, np.zeros(2)).x
    assert best[1] > 0.3
    assert np.log(2 * np.exp(found.ravel())) / VARIANCE_SPREAD == pytest.approx(best, 0.02)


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
    kinds = find_kinds(means, corpus, corpus.counts)
    params = learn_variances(params, None, corpus.words, corpus.counts, kinds)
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
    params = pad_components(senses, sizes, 3)

    kinds = find_kinds(params.means, corpus, corpus.counts)
    params = learn_variances(params, sizes, corpus.words, corpus.counts, kinds)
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
