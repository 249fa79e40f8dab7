"""Columns of numbers and of classes that are facets as they stand."""

import jax
import numpy as np
import pytest
from scipy import stats

import facets
from embedcore.errors import InputError


def test_a_column_of_numbers_compares_by_quantile_and_one_of_classes_by_class(
    shop, seeded, prices, brands
):
    assert shop.facet_names == ("colour", "place", "price", "brand")
    np.testing.assert_array_equal(shop.vectors[:, :10], seeded.vectors)
    quantiles = dict(zip(prices, stats.rankdata([*prices.values()]) / 300, strict=True))
    scores = dict(shop.most_similar("e7", "price", 400, among=prices))
    expected = [np.cos(np.pi * (quantiles[name] - quantiles["e7"])) for name in scores]
    np.testing.assert_allclose([*scores.values()], expected, atol=1e-4)
    for name, score in shop.most_similar("e7", "brand", 400):
        assert score == pytest.approx(int(brands[name] == brands["e7"]), abs=1e-5)
    # One entity has no price, and another no text.
    assert shop.support()["price"] == pytest.approx(299 / 301) and shop.top_words("brand") == []


def test_this_price_and_another_brand_is_one_query(shop, prices, brands):
    for name, _ in shop.most_similar("e7", {"price": 1, "brand": -1}, 5):
        assert brands[name] != brands["e7"] and prices[name] == pytest.approx(prices["e7"], 0.1)
    assert shop.explain("e1", "e4")["brand"].similarity == pytest.approx(1)
    assert shop.induce(["e1", "e4", "e7", "e10"]).facets[0][0] == "brand"


def test_added_entities_take_new_values_and_replaced_ones_keep_theirs(planted, shop, prices):
    given = {"brand": {"new": "z", "e7": "a"}}
    model = shop.add(planted.texts[:2], ["new", "e7"], replace=True, given=given)
    np.testing.assert_array_equal(model.facet("price")[[7, -1]], [shop.facet("price")[7], [0] * 5])
    np.testing.assert_array_equal(model.facet("brand")[7], shop.facet("brand")[0])
    assert model.most_similar("new", "brand")[0][1] == pytest.approx(0, abs=1e-5)
    vectors = shop.transform([planted.texts[7]], given={"price": [prices["e7"]], "brand": ["b"]})
    np.testing.assert_allclose(vectors[0], shop.vectors[7], atol=1e-3)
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
        ({"price": {"e1": 1, "e2": "dear"}}, "holds numbers, but has 'dear'"),
        ({"price": {"e1": 1, "e2": np.inf}}, "finite"),
        ({"price": {"e1": np.nan, "e2": None}}, "has no values"),
        ({"price": [1, 2]}, "as a dict"),
        ({"colour": {"e1": "red"}}, "can't be seeded or taught too"),
    ],
)
def test_bad_columns_are_refused_before_training(planted, seeded_options, given, message):
    with pytest.raises(InputError, match=message):
        facets.init(jax.random.key(0), planted.data.with_given(given), seeded_options)
