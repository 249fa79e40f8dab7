"""Splitting words into senses, finishing a model, and starting from another."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy.special import softmax

import mixtures
from embedcore.arrays import unit_rows
from mixtures import Corpus, InputError, evaluation, fitting
from mixtures.senses import context_encoder

KEY = jax.random.key(0)
STONY, MUSICAL = "Stone1 stone2, ROCK stone3 unheardof", "music1 music2 rock music3"


@pytest.fixture
def model(split_model):
    return split_model


def topics_of(matches):
    return {word.rstrip("0123456789") for word, *_ in matches}


def stone_sense(model):
    return int(model.disambiguate("rock", STONY).argmax())


def test_only_the_word_of_two_topics_is_split(model):
    assert [word for word in model.words if len(model.senses(word)) > 1] == ["rock"]
    stone = stone_sense(model)
    assert model.senses("rock") == pytest.approx({0: 0.5, 1: 0.5}, abs=0.08)
    assert topics_of(model.most_similar("rock", stone, 5)) == {"stone"}
    assert topics_of(model.most_similar("rock", 1 - stone, 5)) == {"music"}
    assert model.disambiguate("rock", MUSICAL)[1 - stone] > 0.95
    assert model.disambiguate("rock", "stone1 stone4 stone5")[stone] > 0.95
    assert model.disambiguate("rock", MUSICAL)[2:].tolist() == [0, 0, 0]
    assert model.disambiguate("food1", STONY).tolist() == [1, 0, 0, 0, 0]
    assert model.disambiguate("rock", "xyzzy rock")[0] == pytest.approx(model.senses("rock")[0])
    assert all("stone" in text and "rock" in text for text in model.examples("rock")[stone])
    assert len(model.examples("food1")[0]) == 3
    assert evaluation.mean_parameters(model) == pytest.approx(8 * 50 / 49)
    assert model.converged


def test_splitting_is_repeatable_and_keeps_each_words_direction(model, topics, small, trained):
    state = trained
    np.testing.assert_equal(mixtures.finish(state, topics, small).params, model.params)
    whole = mixtures.finish(state, topics, dataclasses.replace(small, components=1))
    np.testing.assert_allclose(
        model.similarity("rock", model.words), whole.similarity("rock", model.words), atol=1e-5
    )
    with pytest.raises(InputError, match="the corpus that the state trained on"):
        mixtures.finish(state, Corpus.from_texts(["a b"], 1), small)


def test_going_on_learns_new_words_and_keeps_the_old(model):
    rng, words = np.random.default_rng(1), ["pizza", *(f"food{n}" for n in range(12))]
    texts = [" ".join(rng.choice(words, 25)) for _ in range(60)] + ["food2 once food1"]
    later = mixtures.fit(KEY, texts, start=model)
    assert later.words == (*model.words, "pizza")
    assert later.counts.sum() == model.counts.sum() + 60 * 25 + 2
    assert fitting.corpus_for(texts, model).gaps.tolist() == [60 * 25 + 1]
    assert topics_of(later.most_similar("pizza", topn=5)) == {"food"}
    assert later.vector("food1") @ model.vector("food1") > 0.95
    np.testing.assert_allclose(later.mixture("rock").means, model.mixture("rock").means, atol=1e-4)
    assert later.examples("rock") == {0: [], 1: []}, "the earlier corpus is not quoted"
    assert stone_sense(later) == stone_sense(model)


def test_every_host_has_the_first_ones_use_network(trained, topics, small, monkeypatch):
    def finish(broadcast):
        for module in (fitting, context_encoder):
            monkeypatch.setattr(module, "from_first_process", broadcast)
        return jax.tree.leaves(mixtures.finish(trained, topics, small))

    sent, train = [], context_encoder._train_chunk
    first = finish(lambda arrays: sent.append(arrays) or arrays)

    def train_with_other_rounding(*arguments):
        (params, optimizer_state) = train(*arguments)
        return jax.tree.map(lambda leaf: 1.01 * leaf, params), optimizer_state

    monkeypatch.setattr(context_encoder, "_train_chunk", train_with_other_rounding)
    np.testing.assert_equal(finish(lambda _: sent.pop(0)), first)


def test_starting_from_vectors(topics, small):
    vectors = np.float32([np.eye(8)[0], -np.eye(8)[0]])
    state = mixtures.init(KEY, topics, small, start=(["Food1", "absent"], vectors))
    assert unit_rows(state.params.means[topics.words.index("food1"), 0]) == pytest.approx(
        vectors[0]
    )
    for start, message in [((["absent"], vectors[:1]), "no word"), ((["a"], [[1.0]]), "dim must")]:
        with pytest.raises(InputError, match=message):
            mixtures.fit(KEY, topics, small, start=start)


def test_the_guessing_loss_is_a_cross_entropy():
    rng = np.random.default_rng(0)
    network = context_encoder._first_network(rng, 9, 3)
    lexicon = context_encoder.Lexicon.of(rng.normal(size=(9, 3)), np.ones(9))
    windows, topic = (
        rng.integers(9, size=(4, 2 * context_encoder.REACH + 1)),
        lexicon.directions[:4],
    )
    answers = lexicon.directions[windows[:, context_encoder.REACH]]
    scores = (
        10
        * unit_rows(np.array(context_encoder.slots(network, lexicon, windows, topic)))
        @ answers.T
    )
    chances = softmax(np.hstack([scores.diagonal()[:, None], scores]), axis=1)[:, 0]
    found = jax.jit(context_encoder.guessing_loss)((network, np.eye(3)), lexicon, windows, topic)
    assert found == pytest.approx(-np.log(chances).mean(), rel=1e-4)


def test_windows_stop_at_a_documents_end_and_hide_their_word():
    windows = context_encoder.stretches(
        np.array([5, 6, 7, 6, 8]), np.array([1, 4, 5]), np.array([1, 4])
    )
    middle = np.s_[:, context_encoder.REACH - 1 : context_encoder.REACH + 4]
    assert windows[middle].tolist() == [[-1, 6, 7, 6, -1], [-1, 8, -1, -1, -1]]
    assert context_encoder.without_the_word(windows)[middle][0].tolist() == [-1, -1, 7, -1, -1]


def test_finishing_goes_on_from_what_was_kept(model, topics, small, trained):
    kept, computed = {}, []

    def keep(name, compute):
        if name not in kept:
            computed.append(name)
            kept[name] = list(map(np.asarray, compute()))
        return kept[name]

    mixtures.finish(trained, topics, small, keep=keep)
    del kept[last := computed[-1]]
    computed.clear()
    np.testing.assert_equal(mixtures.finish(trained, topics, small, keep=keep).params, model.params)
    assert computed == [last]


def test_converged_compares_the_last_two_epochs():
    losses = [[9, 8, 5, 4], [5, 3, 3, 5], [5, 3], []]
    assert [fitting.has_converged(each, 2) for each in losses] == [False, True, False, None]


def test_edits_survive_going_on_with_more_text(split_model):
    edited = split_model.merge("rock", [0, 1]).name("rock", {0: "any"})
    later = mixtures.fit(
        jax.random.key(1), ["stone1 stone2 rock stone3", MUSICAL] * 400, start=edited
    )
    assert len(later.senses("rock")) == 1 and later.sense_names == {"rock": {0: "any"}}
