import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import multivariate_normal

import mixtures
from embedcore.arrays import unit_rows
from mixtures import InputError
from mixtures.senses import tag

MUSICAL = "music1 music2 rock music3"


@pytest.fixture
def model(split_model):
    return split_model


def test_tagging_in_batches_agrees_with_one_word_at_a_time(model, monkeypatch):
    monkeypatch.setattr(tag, "_BATCH_TOKENS", 30)
    rng, vocabulary = np.random.default_rng(0), [*model.words, *["rock", "xyzzy"] * 9]
    texts = [rng.choice(vocabulary, size).tolist() for size in (0, 3, 60, 1, 0, 9)]
    for tokens, tags in zip(texts, model.tag_all(iter(texts)), strict=True):
        assert [token for token, *_ in tags] == tokens
        for position, (token, sense, probability) in enumerate(tags):
            if token == "xyzzy":
                assert sense is None
                continue
            expected = model.disambiguate(token, tokens, position=position)
            assert (sense, probability) == (expected.argmax(), pytest.approx(expected.max(), 1e-3))


def test_a_text_is_the_weighted_average_of_its_senses(model):
    tokens, expected = MUSICAL.split(), 0
    for token in tokens:
        frequency = model.counts[model.index(token)] / model.counts.sum()
        senses = unit_rows(model.mixture(token).means)
        expected += 3e-4 / (3e-4 + frequency) * model.disambiguate(token, tokens) @ senses
    found = model.encode([MUSICAL, "", "xyzzy"])
    np.testing.assert_allclose(found, [unit_rows(expected), np.zeros(8), np.zeros(8)], atol=1e-5)
    assert model.encode([]).shape == (0, 8)
    with pytest.raises(InputError, match="not one string"):
        model.encode(MUSICAL)


@pytest.mark.parametrize("text", ["stone1 rock", "music1 stone2 rock stone3 music4 music5"])
def test_tags_and_novelty_come_from_the_density(split_model, text):
    f, use = split_model.density("rock"), split_model.use_vector("rock", text)
    variance = np.exp(f.log_variances[0, 0])
    log_densities = [
        multivariate_normal(np.float64(mean), variance).logpdf(use) for mean in f.means
    ]
    expected = np.log(softmax(f.logits)) + log_densities
    assert softmax(f.logits) == pytest.approx([*split_model.senses("rock").values()])
    assert split_model.disambiguate("rock", text)[:2] == pytest.approx(softmax(expected), abs=1e-4)
    assert split_model.novelty("rock", text) == pytest.approx(-logsumexp(expected), abs=1e-3)
    assert mixtures.log_prob(f, use) == pytest.approx(logsumexp(expected), abs=1e-3)


@pytest.mark.parametrize(("word", "usual"), [("rock", "stone"), ("sport1", "sport")])
def test_a_use_among_other_words_is_novel(split_model, word, usual):
    novel, known = (f"{t}2 {t}3 {word} {t}4 {t}5" for t in ("food", usual))
    assert split_model.novelty(word, novel) > split_model.novelty(word, known) + 1


def test_two_uses_side_by_side_have_their_own_senses(split_model):
    tags = split_model.tag("stone1 stone2 rock stone3 stone4 music1 music2 rock music3 music4")
    assert {tags[2][1], tags[7][1]} == {0, 1}


def test_a_longer_context_is_surer(split_model):
    texts = ["rock stone1", "stone2 stone3 stone4 stone5 rock stone1 stone6 stone7"]
    short, long = (split_model.disambiguate("rock", text).max() for text in texts)
    assert 0.5 < short < long


def test_a_context_of_unknown_words_leaves_the_weights(format_1_model):
    assert format_1_model.disambiguate("rock", "xyzzy rock") == pytest.approx([0.75, 0.25])
    assert format_1_model.disambiguate("rock", "") == pytest.approx([0.75, 0.25])
