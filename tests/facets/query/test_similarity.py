"""Rankings by cosine: in weighted facets, for all entities at once, and from examples."""

import faiss
import numpy as np
import pandas as pd
import pytest
from scipy.spatial import distance
from sklearn.metrics.pairwise import cosine_similarity

from embedcore.arrays import unit_rows
from facets.query import similarity


@pytest.mark.parametrize("facet", [None, 1, "1", "facet 1"])
def test_neighbours_are_the_best_cosines(planted, model, facet):
    vectors = model.vectors if facet is None else model.vectors[:, 5:]
    cosines = cosine_similarity(vectors)[7]
    ranking = model.most_similar("e7", facet, topn=1000)
    assert sorted(planted.rows(ranking)) == [row for row in range(300) if row != 7]
    scores = [score for _, score in ranking]
    np.testing.assert_allclose(scores, cosines[planted.rows(ranking)], atol=1e-5)
    assert scores == sorted(scores, reverse=True)


def test_signed_weights_ask_for_the_same_colour_in_another_place(planted, named):
    colour, place = (cosine_similarity(named.facet(name))[7] for name in ("colour", "place"))
    ranking = named.most_similar("e7", {"colour": 2, "place": -0.5}, topn=1000)
    expected = 2 * colour - 0.5 * np.maximum(place, 0)
    np.testing.assert_allclose(
        [score for _, score in ranking], expected[planted.rows(ranking)], atol=1e-5
    )
    best = planted.rows(named.most_similar("e7", {"colour": 1, "place": -1}))
    assert (planted.labels["colour"][best] == planted.labels["colour"][7]).all()
    assert (planted.labels["place"][best] != planted.labels["place"][7]).all()


@pytest.mark.parametrize("facet", [None, 1, {0: 1, 1: -1}, {0: -1}], ids=str)
@pytest.mark.parametrize("size", [301, 70, 3])
def test_all_neighbours_are_each_entitys_own(model, facet, size, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_CELLS", 10_000)
    among = model.entities[-size:]
    neighbours = model.neighbours(facet, topn=4, among=among)
    assert neighbours["e300"] == [] and len(neighbours) == 301
    for name in model.entities[:300:13] + ("e299",):
        expected = dict(model.most_similar(name, facet, 1000, among=among))
        scores = [score for _, score in neighbours[name]]
        np.testing.assert_allclose(scores, list(expected.values())[:4], atol=1e-5)
        np.testing.assert_allclose(
            scores, [expected[other] for other, _ in neighbours[name]], atol=1e-5
        )
    table = pd.DataFrame(neighbours.columns()).query("entity == 'e13'")
    assert list(zip(table.neighbour, table.score, strict=True)) == neighbours["e13"]


def test_of_equally_near_neighbours_the_earlier_entity_comes_first():
    vectors = np.eye(3, dtype=np.float32)[np.arange(600) % 3]
    rows = np.arange(600)
    weights = [similarity.FacetWeight(facet=None, columns=slice(None), weight=1.0)]
    neighbours, _ = similarity.nearest_rows(vectors, np.ones((600, 1)), weights, rows, 4)
    assert neighbours[[0, 4, 599]].tolist() == [[3, 6, 9, 12], [1, 7, 10, 13], [2, 5, 8, 11]]
    assert similarity.nearest_points(vectors[:2], vectors, 3).tolist() == [[0, 3, 6], [1, 4, 7]]


@pytest.mark.parametrize("facet", ["place", {"colour": 2, "place": 0.5}], ids=str)
def test_an_inner_product_index_gives_the_scores_of_most_similar(seeded, facet):
    index = faiss.IndexFlatIP(10)
    index.add(seeded.index_vectors())
    scores, rows = index.search(seeded.query_vector("e7", facet)[None], 11)
    expected = dict(seeded.most_similar("e7", facet))
    assert [f"e{row}" for row in rows[0]] == ["e7", *expected]
    np.testing.assert_allclose(scores[0, 1:], [*expected.values()], atol=1e-5)


def test_in_an_index_a_negative_weight_also_rewards_the_opposite(seeded):
    colour, place = (unit_rows(seeded.facet(name)) for name in seeded.facet_names)
    products = seeded.index_vectors() @ seeded.query_vector("e7", {"colour": 1, "place": -1})
    np.testing.assert_allclose(products, colour @ colour[7] - place @ place[7], atol=1e-5)
    mean = seeded.index_vectors() @ seeded.query_vector("e7")
    np.testing.assert_allclose(mean, (colour @ colour[7] + place @ place[7]) / 2, atol=1e-5)


def test_induction_finds_the_facet_that_the_examples_share(planted, model):
    colour, place = (classes[:300] for classes in planted.labels.values())
    examples = [np.flatnonzero((place == 2) & (colour == value))[0] for value in range(5)]
    induced = model.induce([f"e{row}" for row in examples], topn=30)
    assert (place[planted.rows(induced.matches)] == 2).all()
    assert not set(examples) & set(planted.rows(induced.matches))
    name, share = induced.facets[0]
    assert share > 0.9
    assert model.facet_index(name) == model.gate[:, model.words.index("place2w0")].argmax()
    assert all(word.startswith("place2") for word, _ in induced.words)
    assert len(model.induce(["e0"]).matches) == 10


@pytest.mark.parametrize("size", [3, 64, 700])
def test_the_nearest_points_are_scipys(size):
    points, queries = np.split(np.random.default_rng(0).random((size + 2000, 4), "f"), [size])
    distances = distance.cdist(queries, points)
    found = np.take_along_axis(distances, similarity.nearest_points(queries, points, 5), axis=1)
    np.testing.assert_allclose(found, np.sort(distances)[:, :5], atol=1e-4)
