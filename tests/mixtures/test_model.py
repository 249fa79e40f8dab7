from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import mixtures
from mixtures import InputError


@pytest.fixture(scope="module")
def model():
    return mixtures.load(Path(__file__).with_name("model_v1.npz"))


def kl(model, a, b):
    """Between spherical components, each a (word, sense), in float64."""
    (mean_a, variance_a), (mean_b, variance_b) = (
        (model.mixture(word).means[sense], np.exp(model.mixture(word).log_variances[sense, 0]))
        for word, sense in (a, b)
    )
    ratio = np.float64(variance_a / variance_b)
    return (3 * (ratio - 1 - np.log(ratio)) + np.sum((mean_a - mean_b) ** 2) / variance_b) / 2


def test_format_1_opens_whole_and_survives_saving(model, tmp_path):
    model.save(tmp_path / "new" / "again.npz")
    for each in (model, mixtures.load(tmp_path / "new" / "again.npz")):
        assert each.words == ("rock", "jazz", "granite", "камень")
        assert (each.counts.tolist(), each.settings) == ([9, 7, 5, 5], {"dim": 3})
        assert each.params.means[2].tolist() == [[0, 4, 3], [0, 3, 4]]
        assert each.specificity[0].tolist() == [2, 3]
        np.testing.assert_allclose(each.params.log_variances.ravel(), np.arange(8) / 10, rtol=1e-6)
        np.testing.assert_allclose(np.exp(each.params.logits[0]), [0.75, 0.25], rtol=1e-6)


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


def test_a_context_of_unknown_words_leaves_the_weights(model):
    assert model.disambiguate("rock", "xyzzy rock") == pytest.approx([0.75, 0.25])
    assert model.disambiguate("rock", "") == pytest.approx([0.75, 0.25])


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
def test_bad_questions_are_explained(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)


def test_format_2_opens_whole():
    model = mixtures.load(Path(__file__).with_name("model_v2.npz"))
    assert model.words == ("rock", "jazz", "new_york") and "New York" in model
    assert model.senses("rock") == pytest.approx({0: 0.75, 1: 0.25})
    assert model.params.means[0].tolist() == [[1, 0], [0, 1], [1, 0]]
    assert model.examples("rock") == {0: ["jazz rock"], 1: ["rock new_york"]}
    _, vectors = mixtures.load_word_vectors(Path(__file__).with_name("model_v2.npz"))
    np.testing.assert_allclose(vectors, [[0.75, 0.25], [1, 0], [0, 1]], rtol=1e-6)
    assert (model.kinds.tolist(), model.converged) == ([[1], [0], [4]], True)
    # Both views are the topic, so the use is at cosine 1 to one centre and 0 to the other.
    odds = 0.25 / 0.75 * np.exp(28 / 3)
    assert model.tag("Rock, New York")[0] == ("rock", 1, pytest.approx(odds / (1 + odds), 1e-5))
