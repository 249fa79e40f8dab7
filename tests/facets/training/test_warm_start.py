"""A fit that starts from an earlier model."""

import dataclasses

import jax
import numpy as np
import pytest

import facets
from embedcore.arrays import unit_rows
from embedcore.errors import InputError

KEY = jax.random.key(1)


@pytest.mark.parametrize("kind", ["discovered", "seeded"])
def test_training_on_keeps_names_order_and_coordinates(planted, model, seeded, kind, tmp_path):
    (model.rename({0: "mine"}) if kind == "discovered" else seeded).save(tmp_path / "m.npz")
    start, place = facets.load(tmp_path / "m.npz"), planted.labels["place"]
    more = [f"{planted.texts[row]} novel" for row in np.flatnonzero(place[:300] == 2)[:15]]
    vectors = planted.data.words, planted.data.word_vectors
    data = facets.Data.from_texts([*more, *planted.texts[::-1]], word_vectors=vectors)
    later = facets.fit(KEY, data, start=start)
    assert later.facet_names == start.facet_names and later.seeds == start.seeds
    for facet in later.facet_names:
        pair = later.facet(facet)[:15:-1], start.facet(facet)[:300]
        assert np.sum(unit_rows(pair[0]) * unit_rows(pair[1]), axis=1).mean() > 0.95
    rows = [315 - int(name) for name, _ in later.search("novel", among=later.entities[16:])]
    assert set(place[rows]) == {2} and "novel" not in start.words


def test_a_start_that_does_not_fit_is_refused(planted, options, model, shop):
    data, other = planted.data, facets.Data.from_texts(["red wine", "red wine"])
    tokens = facets.Data.from_texts(map(str.split, planted.texts))
    for bad_data, settings, start, message in [
        (data, options, "model.npz", "must be a model"),
        (other, options, model, "none of the words in these"),
        (tokens, options, model, "a different tokeniser"),
        (data.with_vectors(np.ones((301, 3))), options, model, "same kind of embeddings"),
        (data, facets.Options(), model, "experts=2 and total_dim=10"),
        (data, dataclasses.replace(options, seeds={"new": "place1w1"}), model, "no facet 'new'"),
        (data, options, shop, "Give its values again"),
    ]:
        with pytest.raises(InputError, match=message):
            facets.init(KEY, bad_data.with_start(start), settings)
