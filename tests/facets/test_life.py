"""A catalogue that changes: removing, replacing, training on, and serving from an index."""

import dataclasses
from pathlib import Path

import faiss
import jax
import numpy as np
import pytest

import facets
from embedcore.arrays import unit_rows
from embedcore.errors import InputError

KEY = jax.random.key(1)


def test_a_removed_entity_leaves_no_trace_and_the_others_stay(model, tmp_path):
    model.add(["place1w1"], ["secret"]).remove(iter(["e3", "secret"])).save(tmp_path / "m.npz")
    smaller = facets.load(tmp_path / "m.npz")
    assert b"secret" not in (tmp_path / "m.npz").read_bytes() and "e3" not in smaller.entities
    np.testing.assert_array_equal(smaller.vectors, np.delete(model.vectors, 3, axis=0))
    assert smaller.explain("e7", "e8") == model.explain("e7", "e8") and smaller.edits


def test_a_replaced_entity_keeps_its_row_and_takes_its_new_text(planted, model):
    changed = model.add([planted.texts[7], planted.texts[8]], ["e3", "new"], replace=True)
    assert changed.entities == (*model.entities, "new")
    np.testing.assert_allclose(changed.vectors[[3, -1]], model.vectors[[7, 8]], atol=1e-3)
    np.testing.assert_array_equal(changed.vectors[4:-1], model.vectors[4:])
    assert not any(each.only_first for each in changed.explain("e3", "e7").values())


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda model: model.remove(["e1", "E2"]), "Close matches: 'e2'"),
        (lambda model: model.remove("e1"), "list of names"),
        (lambda model: model.remove(model.entities), "every entity"),
        (lambda model: model.add(["a"], replace=True), "give their names"),
        (lambda model: model.add(["a", "b"], ["e1", "e1"], replace=True), "named 'e1'"),
        (lambda model: model.add([None], ["e1"], replace=True), "NoneType"),
        (lambda model: model.query_vector("e1", {"size": 1}), "Unknown facet"),
    ],
)
def test_a_bad_edit_is_refused_and_changes_nothing(model, edit, message):
    before = jax.tree.map(np.copy, model)
    with pytest.raises(InputError, match=message):
        edit(model)
    jax.tree.map(np.testing.assert_array_equal, model, before)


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
    found = [315 - int(name) for name, _ in later.search("novel", among=later.entities[16:])]
    assert set(place[found]) == {2} and "novel" not in start.words


def test_a_start_that_does_not_fit_is_refused(planted, options, model):
    data, other = planted.data, facets.Data.from_texts(["red wine", "red wine"])
    tokens = facets.Data.from_texts(map(str.split, planted.texts))
    priced = facets.fit(KEY, data, options, given={"price": {"e1": 1}})
    for own, settings, start, message in [
        (data, options, "model.npz", "must be a model"),
        (other, options, model, "no word of these"),
        (tokens, options, model, "reads text in another way"),
        (data.with_vectors(np.ones((301, 3))), options, model, "same kind of vectors"),
        (data, facets.Options(), model, "experts=2 and total_dim=10"),
        (data, dataclasses.replace(options, seeds={"new": "place1w1"}), model, "no facet 'new'"),
        (data, options, priced, "Give its values again"),
    ]:
        with pytest.raises(InputError, match=message):
            facets.init(KEY, own.with_start(start), settings)


def test_a_model_of_the_first_release_can_be_trained_on():
    old = facets.load(Path(__file__).with_name("model_v1.npz"))
    kinds = {"wine": "wine grape", "car": "car engine", "cheese": "cheese milk"}
    places = {"paris": "france", "rome": "italy", "kyoto": "japan", "lima": "peru"}
    texts = {f"{k} of {p}": f"{kinds[k]} {p} {places[p]}" for k in kinds for p in places}
    later = facets.fit(KEY, facets.Data.from_texts(texts.values(), list(texts)), start=old)
    assert later.facet_names == old.facet_names
    assert later.most_similar("wine of rome", "place", 1)[0][0].endswith("of rome")


@pytest.mark.parametrize("facet", ["place", {"colour": 2, "place": 0.5}], ids=str)
def test_an_inner_product_index_gives_the_scores_of_most_similar(seeded, facet):
    index = faiss.IndexFlatIP(10)
    index.add(seeded.index_vectors())
    scores, rows = index.search(seeded.query_vector("e7", facet)[None], 11)
    expected = dict(seeded.most_similar("e7", facet))
    assert [f"e{row}" for row in rows[0]] == ["e7", *expected]
    np.testing.assert_allclose(scores[0, 1:], [*expected.values()], atol=1e-5)


def test_in_an_index_a_negative_weight_also_rewards_the_opposite(seeded):
    colour, place = (unit_rows(seeded.facet(each)) for each in seeded.facet_names)
    products = seeded.index_vectors() @ seeded.query_vector("e7", {"colour": 1, "place": -1})
    np.testing.assert_allclose(products, colour @ colour[7] - place @ place[7], atol=1e-5)
    mean = seeded.index_vectors() @ seeded.query_vector("e7")
    np.testing.assert_allclose(mean, (colour @ colour[7] + place @ place[7]) / 2, atol=1e-5)
