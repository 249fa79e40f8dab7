"""Splitting words into senses, and what users do with them."""

import dataclasses
import pickle
from unittest import mock

import jax
import numpy as np
import pytest
from scipy.special import softmax
from sklearn import metrics

import mixtures
from embedcore.arrays import unit_rows
from mixtures import Corpus, InputError, Mixture, Model, baselines, evaluation, fitting
from mixtures.senses import context_encoder, tag
from mixtures.senses.inventory import padded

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


def test_a_vector_serves_where_a_word_does(model):
    vector = 3 * model.vector("food1")
    assert [w for w, *_ in model.most_similar(vector, topn=4)][1:] == [
        w for w, *_ in model.most_similar("food1", topn=3)
    ]
    assert model.similarity(vector, ["food2"]) == pytest.approx(model.similarity("food1", "food2"))
    assert topics_of(model.analogy("food1", "sport1", model.vector("food2"), 3)) == {"sport"}
    for wrong in (vector[:3], 0 * vector, np.nan * vector):
        with pytest.raises(InputError, match="vector"):
            model.most_similar(wrong)


def test_saving_keeps_everything(model, tmp_path):
    model.save(tmp_path / "model.npz")
    again = mixtures.load(tmp_path / "model.npz")
    assert model.tag(STONY) == pickle.loads(pickle.dumps(model)).tag(STONY)
    assert jax.tree.structure(again) == jax.tree.structure(model)
    np.testing.assert_equal(jax.tree.leaves(again), jax.tree.leaves(model))
    assert np.load(tmp_path / "model.npz")["means"].shape == (50, 8)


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


def test_an_unknown_word_is_guessed_from_its_form_and_marked():
    words, means = ("giraffe", "happy", "table"), np.eye(3, dtype=np.float32)[:, None]
    model = baselines.as_model(words, means[:, 0])
    guessing = model.with_guesses(["Giraffes", "unhappy", "xyzzy", "table"])
    assert guessing.words == (*words, "giraffes", "unhappy") and "giraffes" not in model
    assert guessing.similarity(["giraffes", "unhappy"], ["giraffe", "happy"]) == pytest.approx(1)
    assert guessing.is_guess("unhappy") and not guessing.is_guess("happy")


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


def test_spare_components_change_no_divergence(random_mixture):
    f, g = random_mixture(2, 3), random_mixture(2, 3)
    f = f._replace(logits=np.log(softmax(f.logits)))
    wide = Mixture(*(field[0] for field in padded(f, np.array([2]), 5)))
    np.testing.assert_allclose(mixtures.kl_bounds(wide, g), mixtures.kl_bounds(f, g), rtol=1e-5)


def test_pseudo_words_are_found_by_the_model_and_by_the_baseline(model, topics, small):
    plain = ["food1", "sport1", "music1"]
    groups = evaluation.unrelated_groups(model, plain)
    assert [sorted(group) for group in groups] == [sorted(plain)]
    test = evaluation.pseudo_words(topics, groups)
    assert len(test.corpus.words) == len(topics.words) - 2
    assert np.bincount(test.corpus.tokens).tolist() == test.corpus.counts.tolist()
    retrained = mixtures.fit(KEY, test.corpus, small)
    for rival in (retrained, baselines.WideWindow(retrained, test.corpus, test.sizes)):
        assert evaluation.pseudo_scores(rival, test) == pytest.approx((1, 1), abs=0.02)


def test_agreement_is_the_mean_over_words_of_several_senses(model):
    rows = [("rock", "a", STONY), ("rock", "b", MUSICAL)] * 2
    rows += [("absent", "a", STONY), ("absent", "b", STONY), ("food1", "a", STONY)]
    words, senses, texts = map(list, zip(*rows, strict=True))
    labelled = evaluation.LabelledUses(words, senses, [(model.tokenizer(t), 2) for t in texts])
    assert evaluation.sense_agreement(model, labelled) == (1 + 0) / 2
    assert evaluation.split_share(model, ["rock", "food1", "absent"]) == 0.5


def test_the_scores_are_those_of_scikit_learn():
    labels, chosen = np.random.default_rng(0).integers(3, size=(2, 40))
    chosen[:20] = labels[:20]
    (_, wrong), (missed, both) = metrics.cluster.pair_confusion_matrix(labels, chosen)
    expected = [
        metrics.adjusted_rand_score(labels, chosen),
        metrics.v_measure_score(labels, chosen),
        2 * both / (2 * both + wrong + missed),
    ]
    model = mock.MagicMock(disambiguate_all=lambda _: np.eye(3)[chosen])
    model.__contains__.return_value = True
    labelled = evaluation.LabelledUses(["a"] * 40, [*map(str, labels)], [(["a"], 0)] * 40)
    assert evaluation.sense_scores(model, labelled) == pytest.approx(expected)
    key = list(evaluation.semeval_key(model, labelled))
    assert key == [f"a a.{at + 1} a.sense{sense}" for at, sense in enumerate(chosen)]


def test_stability_ignores_the_senses_numbers_and_sees_a_merge(model, topics):
    assert evaluation.stability(model, model, topics) == (1, 1)
    assert evaluation.stability(model, model.merge("rock", [0, 1]), topics) == (0, 0)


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


def test_a_model_keeps_its_tokeniser(tmp_path):
    tokenizer = mixtures.Tokenizer(phrases=frozenset({("new", "york")}))
    plain = baselines.as_model(["new_york", "in"], np.eye(2, dtype=np.float32))
    Model(plain.words, plain.counts, plain.params, tokenizer=tokenizer).save(tmp_path / "m.npz")
    model = mixtures.load(tmp_path / "m.npz")
    assert "New York" in model and model.tag("In New York") == [("in", 0, 1), ("new_york", 0, 1)]


def test_an_analogy_skips_mere_forms_unless_it_is_about_forms():
    words = {"man": (1, 0), "mans": (1, 0.1), "woman": (1, 0.2), "king": (0, 1), "kings": (0, 1.1)}
    words["queen"] = (0.3, 1)
    model = baselines.as_model([*words], np.float32([*words.values()]))
    assert model.analogy("man", "woman", "king")[0][0] == "queen"
    assert model.analogy("man", "mans", "king")[0][0] == "kings"
