"""A user's own vectors and columns, and words that only the gate's vectors have."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.linear_model import RidgeCV

import facets
from embedcore.errors import InputError
from facets.evaluation import make_triples, switch_accuracy

KEY = jax.random.key(0)
NAMES = [f"e{row}" for row in range(301)]
PRICES = dict(zip(NAMES[1:], np.random.default_rng(0).lognormal(3, 1, 300), strict=True))
BRANDS = {name: "abc"[row % 3] for row, name in enumerate(NAMES)}


@pytest.fixture(scope="module")
def embeddings(planted):
    """Both classes, mixed into 24 noisy numbers."""
    rng, classes = np.random.default_rng(1), [np.eye(5)[own] for own in planted.labels.values()]
    return np.hstack(classes) @ rng.normal(size=(10, 24)) + rng.normal(2, 1, (301, 24))


@pytest.fixture(scope="module")
def of_vectors(planted, options, embeddings):
    data = facets.Data.from_vectors(embeddings, NAMES)
    return facets.fit(KEY, data, options, taught=planted.taught(60))


@pytest.fixture(scope="module")
def shop(planted, seeded_options, tmp_path_factory):
    path, given = tmp_path_factory.mktemp("shop") / "m.npz", {"price": PRICES, "brand": BRANDS}
    facets.fit(KEY, planted.data, seeded_options, given=given).save(path)
    return facets.load(path)


def test_facets_taught_on_vectors_alone_match_ridge_regression(planted, embeddings, of_vectors):
    ridges = (RidgeCV().fit(embeddings[:60], np.eye(5)[y[:60]]) for y in planted.labels.values())
    estimates = (ridge.predict(embeddings) - 0.2 for ridge in ridges)
    triples = make_triples(*(classes[:300] for classes in planted.labels.values()), draws=500)
    assert planted.switch(of_vectors) > switch_accuracy(*estimates, triples) - 0.01 > 0.9


def test_a_model_of_vectors_embeds_adds_and_saves(embeddings, of_vectors, tmp_path):
    of_vectors.add(None, ["copy"], vectors=embeddings[7:8]).save(tmp_path / "m.npz")
    model = facets.load(tmp_path / "m.npz")
    assert model.most_similar("copy")[0] == ("e7", pytest.approx(1, abs=1e-3))
    np.testing.assert_allclose(
        model.transform(None, vectors=embeddings), model.vectors[:-1], atol=1e-3
    )
    assert model.support() == {"colour": 1, "place": 1} and model.top_words(0) == []


def test_vectors_place_the_entities_that_have_no_text(planted, seeded_options, embeddings):
    texts, vectors = [*planted.texts[:250], *[""] * 51], embeddings.copy()
    vectors[[0, 300]] = 0
    gate = planted.data.words, planted.data.word_vectors
    data = facets.Data.from_texts(texts, NAMES, word_vectors=gate, vectors=vectors)
    model = facets.fit(KEY, data, seeded_options)
    for facet, classes in planted.labels.items():
        nearest = model.neighbours(facet, 1, among=NAMES[:250]).indices[:300, 0]
        assert np.mean((classes[nearest] == classes[:300])[250:]) > 0.8 and nearest[0] > 0
    assert not model.vectors[300].any() and model.search("place1w1")
    np.testing.assert_allclose(model.transform(texts, vectors=vectors), model.vectors, atol=1e-3)
    with pytest.raises(InputError, match="Give them, or zeros"):
        model.add(["place1w1"], ["new"])


@pytest.mark.parametrize(
    ("vectors", "message"),
    [
        ([[1, 2], [3]], "all of one length"),
        ([["a"], ["b"]], "rows of numbers"),
        ([1, 2], "a matrix"),
        ([[1], [np.nan]], "finite"),
        ([[1], [1e300]], "finite"),
        ([[1], [2], [3]], "3 (vectors|rows)"),
    ],
)
def test_bad_vectors_are_refused(of_vectors, vectors, message):
    for use in (
        lambda: facets.Data.from_texts(["red", "red"], vectors=vectors),
        lambda: facets.Data.from_vectors(vectors, ["a", "b"]),
    ):
        with pytest.raises(InputError, match=message):
            use()
    with pytest.raises(InputError):
        of_vectors.add(None, ["a", "b"], vectors=vectors)


def test_vectors_must_be_those_that_the_model_knows(model, of_vectors):
    with pytest.raises(InputError, match="have 3 numbers, and the model's had 24"):
        of_vectors.transform(None, vectors=np.ones((1, 3)))
    with pytest.raises(InputError, match="the model's had none"):
        model.transform(["place1w1"], vectors=np.ones((1, 3)))
    with pytest.raises(InputError, match="vectors alone"):
        of_vectors.transform(["place1w1"])
    with pytest.raises(InputError, match="vectors alone"):
        of_vectors.search("place1w1")
    with pytest.raises(InputError, match="different indices"):
        facets.Data.from_vectors(pd.DataFrame([[1], [2]]), pd.Series(["a", "b"], [1, 0]))


def test_a_column_of_numbers_compares_by_quantile_and_one_of_classes_by_class(shop, seeded):
    assert shop.facet_names == ("colour", "place", "price", "brand")
    np.testing.assert_array_equal(shop.vectors[:, :10], seeded.vectors)
    quantiles = dict(zip(PRICES, stats.rankdata([*PRICES.values()]) / 300, strict=True))
    found = dict(shop.most_similar("e7", "price", 400, among=PRICES))
    expected = [np.cos(np.pi * (quantiles[name] - quantiles["e7"])) for name in found]
    np.testing.assert_allclose([*found.values()], expected, atol=1e-4)
    for name, score in shop.most_similar("e7", "brand", 400):
        assert score == pytest.approx(int(BRANDS[name] == BRANDS["e7"]), abs=1e-5)
    # One entity has no price, and another no text.
    assert shop.support()["price"] == pytest.approx(299 / 301) and shop.top_words("brand") == []


def test_this_price_and_another_brand_is_one_query(shop):
    for name, _ in shop.most_similar("e7", {"price": 1, "brand": -1}, 5):
        assert BRANDS[name] != BRANDS["e7"] and PRICES[name] == pytest.approx(PRICES["e7"], 0.1)
    assert shop.explain("e1", "e4")["brand"].similarity == pytest.approx(1)
    assert shop.induce(["e1", "e4", "e7", "e10"]).facets[0][0] == "brand"


def test_added_entities_take_new_values_and_replaced_ones_keep_theirs(planted, shop):
    given = {"brand": {"new": "z", "e7": "a"}}
    model = shop.add(planted.texts[:2], ["new", "e7"], replace=True, given=given)
    np.testing.assert_array_equal(model.facet("price")[[7, -1]], [shop.facet("price")[7], [0] * 5])
    np.testing.assert_array_equal(model.facet("brand")[7], shop.facet("brand")[0])
    assert model.most_similar("new", "brand")[0][1] == pytest.approx(0, abs=1e-5)
    found = shop.transform([planted.texts[7]], given={"price": [PRICES["e7"]], "brand": ["b"]})
    np.testing.assert_allclose(found[0], shop.vectors[7], atol=1e-3)
    for bad, message in [
        ({"size": {"x": 1}}, "none of the given"),
        ({"price": {"x": "?"}}, "'\\?'"),
    ]:
        with pytest.raises(InputError, match=message):
            shop.add(["place1w1"], ["x"], given=bad)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"price": {"E1": 1}}, "Close matches: 'e1'"),
        ({"price": {"e1": 1, "e2": "dear"}}, "is of numbers, but has 'dear'"),
        ({"price": {"e1": 1, "e2": np.inf}}, "finite"),
        ({"price": {"e1": np.nan, "e2": None}}, "has no values"),
        ({"price": [1, 2]}, "as a dict"),
        ({"colour": {"e1": "red"}}, "can't be seeded or taught too"),
    ],
)
def test_bad_columns_are_refused_before_training(planted, seeded_options, given, message):
    with pytest.raises(InputError, match=message):
        facets.init(KEY, planted.data.with_given(given), seeded_options)


def test_search_understands_a_word_that_only_the_gates_vectors_have(planted, options, tmp_path):
    data = planted.data
    synonym = data.word_vectors[data.words.index("place3w4")] + 0.05
    vectors = [*data.words, "overseas", "far"], np.vstack([data.word_vectors, synonym, 0 * synonym])
    data = facets.Data.from_texts(planted.texts, word_vectors=vectors)
    facets.fit(KEY, data, options).save(tmp_path / "m.npz")
    model = facets.load(tmp_path / "m.npz")
    assert {planted.labels["place"][int(row)] for row, _ in model.search("Overseas")} == {3}
    with pytest.raises(InputError, match="knows no word"):
        model.search("far")
