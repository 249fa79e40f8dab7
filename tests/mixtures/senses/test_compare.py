"""`compare` finds a change in a word's use, and not the accidents of a few documents."""

import dataclasses

import numpy as np
import pytest

from mixtures import InputError
from mixtures.senses import compare
from mixtures.senses.compare import shift_scores

STONY = "stone1 stone2 rock stone3"
MUSICAL = "music1 music2 rock music3"


def test_comparing_finds_the_word_whose_sense_shifts(split_model):
    stone = split_model.tag(STONY)[2][1]
    shift, *others = split_model.compare([STONY] * 90 + [MUSICAL] * 10, iter([MUSICAL] * 100))
    assert (shift.word, shift.uses) == ("rock", (100, 100))
    assert shift.examples == (STONY.replace("rock", "[rock]"), MUSICAL.replace("rock", "[rock]"))
    assert [side[stone] for side in shift.shares] == [0.9, 0]
    assert shift.score > 0.1 and [other.score for other in others] == [0, 0, 0]


@pytest.mark.parametrize("has_encoder", [True, False])
def test_a_word_of_one_sense_can_change_too(split_model, has_encoder):
    model = split_model if has_encoder else dataclasses.replace(split_model, inventory=None)
    (shift,) = model.compare(["stone2 stone1 stone3"] * 20, ["music2 stone1 music3"] * 20)
    assert shift.word == "stone1" and shift.score > 0 and shift.shares[0] == shift.shares[1]


def test_many_uses_in_one_document_are_no_change(split_model):
    usual = [STONY] * 20
    shifts = split_model.compare([*usual, " ".join([MUSICAL] * 500)], usual, topn=100)
    (rock,) = [shift for shift in shifts if shift.word == "rock"]
    assert rock.uses == (520, 20) and rock.score < 0


def test_every_word_has_an_example_however_the_draws_fall(split_model, monkeypatch):
    monkeypatch.setattr(compare, "_KEPT_EXAMPLES", 1)  # A third of the words then draw none.
    text = "stone1 stone2 stone3 rock music1 music2 music3"
    shifts = split_model.compare([text] * 30, [text] * 40)
    assert len(shifts) == 7
    assert all(f"[{shift.word}]" in example for shift in shifts for example in shift.examples)


def test_samples_of_one_distribution_seldom_score_over_zero():
    rng = np.random.default_rng(0)
    uses = rng.normal(size=(2000, 50, 40)) + rng.normal(size=(2000, 1, 40))
    uses /= np.linalg.norm(uses, axis=-1, keepdims=True)
    counts = np.ones(2000)
    scores = shift_scores(uses[:, :10].mean(1), 10 * counts, uses[:, 10:].mean(1), 40 * counts)
    assert 0 < np.mean(scores > 0) < 0.02


def test_a_drift_that_all_words_share_is_no_change():
    means = np.zeros((1000, 3))
    moved = means + [0.3, 0, 0]
    moved[7, 1] = 0.3
    counts = np.full(1000, 500)
    assert np.flatnonzero(shift_scores(means, counts, moved, counts) > 0).tolist() == [7]


def test_corpora_that_cannot_be_compared_are_refused(split_model):
    with pytest.raises(InputError, match="no word that the model knows"):
        split_model.compare([STONY], ["xyzzy"])
    with pytest.raises(InputError, match="10 documents of each corpus"):
        split_model.compare([STONY] * 9, [MUSICAL] * 100)
    with pytest.raises(InputError, match="10 documents of each corpus"):
        split_model.compare(["rock", ""] * 20, [MUSICAL] * 100)  # A word alone is no use of it.
