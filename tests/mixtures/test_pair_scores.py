"""The measures, on a model small enough to score in one's head."""

import numpy as np
import pytest

from embedcore.io.benchmarks import Pairs
from mixtures import Mixture, Model, evaluation

# Each word's count, the angles of its two senses, and its log variance.
WORDS = {
    "dog": (90, (0, 0), -6.0),
    "animal": (50, (10, 10), -5.0),
    "cat": (30, (35, 35), -5.5),
    "stone": (20, (180, 180), -6.0),
    "seal": (10, (15, 170), -6.0),
}


@pytest.fixture(scope="module")
def model():
    counts, degrees, log_variances = map(np.array, zip(*WORDS.values(), strict=True))
    means = np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], -1)
    params = Mixture(np.zeros((5, 2)), means, np.tile(log_variances[:, None, None], (1, 2, 1)))
    return Model(tuple(WORDS), counts, params)


def pairs_of(*rows):
    first, second, gold, *contexts = map(list, zip(*rows, strict=True))
    return Pairs(first, second, np.array(gold), *contexts)


RATED = pairs_of(("Dog", "animal", 8.0), ("dog", "cat", 9), ("dog", "stone", 1), ("dog", "x", 0))
LABELLED = pairs_of(
    ("dog", "animal", True), ("cat", "animal", True), ("seal", "animal", False), ("x", "dog", True)
)


def test_similarity_with_either_treatment_of_unknown_words(model):
    assert evaluation.similarity(model, RATED) == pytest.approx(50)
    # The unknown row is that of "seal", so the ranks are 4 3 1 2 against 3 4 2 1.
    assert evaluation.similarity(evaluation.with_unknown_row(model), RATED) == pytest.approx(60)
    assert np.isnan(evaluation.similarity(model, pairs_of(("x", "y", 1.0))))


def test_detection(model):
    found = evaluation.detection(model, LABELLED)  # By MaxCos: false, true, true.
    assert found[:4] == pytest.approx((200 / 3, 200 / 3, 80, 100 * (1 / 2 + 2 / 3) / 2))


def test_direction(model):
    assert evaluation.direction(model, LABELLED)[:3] == (50, 100, 100)


def test_contexts_tell_senses_apart(model):
    pet, rock = ((["seal", other, other], 0) for other in ("dog", "stone"))
    wic = pairs_of(("seal", "seal", True, (pet, pet)), ("seal", "seal", False, (pet, rock)))
    assert evaluation.same_sense_answers(model, wic, wic).tolist() == [True, False]
    alone = (["cat"], 0)
    sides = [(9.0, pet), (5.0, (["seal"], 0)), (1.0, rock)]
    scws = pairs_of(*(("seal", "cat", gold, (side, alone)) for gold, side in sides))
    assert evaluation.similarity_in_context(model, scws) == pytest.approx(100)
