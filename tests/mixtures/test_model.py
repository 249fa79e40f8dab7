"""What a Model does itself: reading queries, editing senses, and passing through JAX."""

import jax
import numpy as np
import pytest

import mixtures
from mixtures import InputError, Tokenizer, baselines

STONY = "stone1 stone2 rock stone3"
MUSICAL = "music1 music2 rock music3"


def topics_of(matches):
    return {word.rstrip("0123456789") for word, *_ in matches}


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.most_similar("rokc"), "Close matches: 'rock'"),
        (lambda model: model.most_similar("rock", sense=2), "from 0 to 1"),
        (lambda model: model.similarity("rock", "jazz", "euclid"), "avg_cos"),
        (lambda model: model.entails(["rock"] * 2, ["jazz"] * 3), "2 and 3 words"),
        (lambda model: model.disambiguate("rock", "a rock", position=2), "outside"),
    ],
)
def test_bad_questions_are_explained(format_1_model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(format_1_model)


def test_a_vector_serves_where_a_word_does(split_model):
    model = split_model
    vector = 3 * model.vector("food1")
    assert [w for w, *_ in model.most_similar(vector, topn=4)][1:] == [
        w for w, *_ in model.most_similar("food1", topn=3)
    ]
    assert model.similarity(vector, ["food2"]) == pytest.approx(model.similarity("food1", "food2"))
    assert topics_of(model.analogy("food1", "sport1", model.vector("food2"), 3)) == {"sport"}
    for wrong in (vector[:3], 0 * vector, np.nan * vector):
        with pytest.raises(InputError, match="vector"):
            model.most_similar(wrong)


def test_an_analogy_skips_mere_forms_unless_it_is_about_forms():
    words = {"man": (1, 0), "mans": (1, 0.1), "woman": (1, 0.2), "king": (0, 1), "kings": (0, 1.1)}
    words["queen"] = (0.3, 1)
    model = baselines.as_model([*words], np.float32([*words.values()]))
    assert model.analogy("man", "woman", "king")[0][0] == "queen"
    assert model.analogy("man", "mans", "king")[0][0] == "kings"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("  The ROCK, the  rock!", ["The", "ROCK", "the", "rock"]),
        ("İyi ﬁsh Cafe\u0301 😀 Straße", ["İyi", "ﬁsh", "Cafe\u0301", "Straße"]),
        ("<p class='rock'>Rock &amp; <b>caf&eacute;</b></p>", ["Rock", "caf&eacute;"]),
        ("in New\r\n York now", ["in", "New\r\n York", "now"]),
        ("", []),
    ],
)
def test_offsets_are_into_the_text_as_given(text, expected):
    plain = baselines.as_model(["rock", "new_york"], np.eye(2, dtype="f"))
    tokenizer = Tokenizer(phrases=frozenset({("new", "york")}))
    model = mixtures.Model(plain.words, plain.counts, plain.params, tokenizer=tokenizer)
    tags = model.tag(text, offsets=True)
    assert [text[start:end] for *_, start, end in tags] == expected
    assert [tag[:3] for tag in tags] == model.tag(text)


def test_names_and_merges_are_saved_and_leave_the_first_model_alone(split_model, tmp_path):
    named = split_model.name("Rock", {0: "=first", 1: "second"})
    named.merge("rock", [1, 0]).save(tmp_path / "model.npz")
    merged = mixtures.load(tmp_path / "model.npz")
    assert merged.senses("rock") == pytest.approx({0: 1}) and len(named.senses("rock")) == 2
    assert merged.sense_names == {"rock": {0: "=first, second"}} and not split_model.sense_names
    assert merged.tag(STONY)[2] == merged.tag(MUSICAL)[2] == ("rock", 0, 1)
    assert {"stone" in text for text in merged.examples("rock")[0]} == {True, False}
    np.testing.assert_allclose(merged.vector("rock"), named.vector("rock"), atol=1e-5)
    for word in ("food1", split_model.words[-1]):
        assert merged.examples(word) == named.examples(word)
        np.testing.assert_equal(merged.density(word), named.density(word))
    assert len(merged.edits) == 2 and not named.name("rock", {0: "", 1: ""}).sense_names


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.merge("rock", [0, 0]), "two senses"),
        (lambda model: model.merge("rock", [0, 2]), "no sense 2"),
        (lambda model: model.name("food1", {1: "x"}), "no sense 1"),
        (lambda model: model.name("rock", {0: "x", 1: "x"}), "share a name"),
        (lambda model: model.name("rokc", {0: "x"}), "Close matches"),
    ],
)
def test_bad_edits_are_explained(split_model, edit, message):
    with pytest.raises(InputError, match=message):
        edit(split_model)


def test_a_model_passes_through_jit(random_mixture):
    model = mixtures.Model(tuple("abc"), np.array([9, 8, 7]), random_mixture(2, 3, words=(3,)))
    assert jax.jit(lambda model: model)(model).most_similar("a") == model.most_similar("a")
