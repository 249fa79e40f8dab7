"""Comparing corpora, merging and naming senses, and finding a tag in its text."""

import jax
import numpy as np
import pytest

import mixtures
from mixtures import InputError, Tokenizer, baselines

STONY, MUSICAL = "stone1 stone2 rock stone3", "music1 music2 rock music3"


def test_comparing_finds_the_word_whose_sense_shifts(split_model):
    stone = split_model.tag(STONY)[2][1]
    (shift,) = split_model.compare([STONY] * 90 + [MUSICAL] * 10, iter([MUSICAL] * 100))
    assert (shift.word, shift.uses, shift.examples) == ("rock", (100, 100), (STONY, MUSICAL))
    assert [side[stone] for side in shift.shares] == [0.9, 0]
    assert shift.score > 0.5 > 0 > split_model.compare([STONY], [MUSICAL])[0].score
    with pytest.raises(InputError, match="no word that the model knows"):
        split_model.compare([STONY], ["xyzzy"])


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


def test_edits_survive_going_on_with_more_text(split_model, topics):
    edited = split_model.merge("rock", [0, 1]).name("rock", {0: "any"})
    later = mixtures.fit(jax.random.key(1), [STONY, MUSICAL] * 400, start=edited)
    assert len(later.senses("rock")) == 1 and later.sense_names == {"rock": {0: "any"}}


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
