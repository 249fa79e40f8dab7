"""Neighbours and measures of likeness, on a model whose components were trained from the start."""

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity


@pytest.fixture
def model(format_1_model):
    return format_1_model


def kl(model, a, b):
    """Between spherical components, each a (word, sense), in float64."""
    (mean_a, variance_a), (mean_b, variance_b) = (
        (model.mixture(word).means[sense], np.exp(model.mixture(word).log_variances[sense, 0]))
        for word, sense in (a, b)
    )
    ratio = np.float64(variance_a / variance_b)
    return (3 * (ratio - 1 - np.log(ratio)) + np.sum((mean_a - mean_b) ** 2) / variance_b) / 2


def test_neighbours(model):
    assert model.most_similar("Rock", sense=0, topn=1) == [("jazz", 0, pytest.approx(0.8))]
    assert model.most_similar("rock", sense=1, topn=1) == [("granite", 0, pytest.approx(0.8))]
    assert [word for word, *_ in model.most_similar("rock", topn=99)][2:] == ["камень"]
    nearest = ("камень", 0, pytest.approx(-kl(model, ("rock", 1), ("камень", 0))))
    assert model.most_similar("rock", 1, 1, metric="kl") == [nearest]


def test_components_that_coincide_are_one_sense(model):
    assert model.senses("rock") == pytest.approx({0: 0.75, 1: 0.25})
    assert model.senses("КАМЕНЬ") == pytest.approx({1: 1.0})


def test_ambiguity_weighs_distance_by_use_and_by_the_vaguer_sense(model):
    squares = np.array([[4, 9], [1, 1], [1, 1], [1, 1]])
    (first, score), (second, _) = model.most_ambiguous(2)
    assert (first, second) == ("rock", "granite")
    assert score == pytest.approx(2 * 0.75 * 0.25 * 4 / squares.mean())


def test_similarities(model):
    rock, granite = model.mixture("rock"), model.mixture("granite")
    cosines = cosine_similarity(rock.means, granite.means)
    expected = {
        "AvgCos": cosines.mean(),
        "max_cos": cosines.max(),
        "KL_comp": -min(kl(model, ("rock", i), ("granite", j)) for i, j in np.ndindex(2, 2)),
    }
    for metric, score in expected.items():
        assert model.similarity("rock", "granite", metric) == pytest.approx(score, rel=1e-5)
    assert model.similarity("rock", ["granite", "камень"]) == pytest.approx([cosines.mean(), 0])
    assert model.similarity([], []).shape == (0,)
