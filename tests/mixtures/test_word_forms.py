import itertools

import numpy as np
import pytest

from embedcore.arrays import unit_rows
from mixtures import baselines
from mixtures.word_forms import pool_word_forms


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


def test_an_unknown_word_is_guessed_from_its_form_and_marked():
    words, means = ("giraffe", "happy", "table"), np.eye(3, dtype=np.float32)[:, None]
    model = baselines.as_model(words, means[:, 0])
    guessing = model.with_guesses(["Giraffes", "unhappy", "xyzzy", "table"])
    assert guessing.words == (*words, "giraffes", "unhappy") and "giraffes" not in model
    assert guessing.similarity(["giraffes", "unhappy"], ["giraffe", "happy"]) == pytest.approx(1)
    assert guessing.is_guess("unhappy") and not guessing.is_guess("happy")
