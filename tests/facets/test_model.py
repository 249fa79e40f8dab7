"""A model's queries and edits, and how it refuses bad ones."""

import subprocess
import sys

import jax
import numpy as np
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import facets
from embedcore.errors import InputError


def facet_of(model, word):
    return int(model.gate[:, model.words.index(word)].argmax())


def test_a_query_may_be_a_vector_or_several_entities(planted, model):
    alone = planted.rows(model.most_similar("e7", 1, 5))
    for vector in (model.vectors[7], model.facet(1)[7], model.vectors[7].tolist()):
        assert planted.rows(model.most_similar(vector, 1, 6)) == [7, *alone]
    cosines = cosine_similarity(model.vectors, model.vectors[[3, 4]].mean(0, keepdims=True))[:, 0]
    expected = [row for row in np.argsort(-cosines) if row not in (3, 4)]
    assert planted.rows(model.most_similar(["e3", "e4"])) == expected[:10]


def test_words_and_texts_as_queries(planted, model):
    facet, place = facet_of(model, "place3w0"), planted.labels["place"]
    assert (place[planted.rows(model.rank_by_word("Place3w0"))] == 3).all()
    assert (place[planted.rows(model.search("Colour1w2, place3w4!", facet))] == 3).all()
    for ranking in (model.top_words(facet), model.best_modelled_words(facet)):
        assert len(ranking) == 10 and all(word.startswith("place") for word, _ in ranking)


def test_added_entities_answer_like_the_others(planted, named, tmp_path):
    grown = named.add(iter([planted.texts[7], "unheardof"]), ["copy", 5])
    grown.save(tmp_path / "model.npz")
    grown = facets.load(tmp_path / "model.npz")
    assert grown.entities[-2:] == ("copy", "5") and len(named.entities) == 301
    assert grown.facet_names == named.facet_names
    np.testing.assert_array_equal(grown.vectors[:301], named.vectors)
    assert grown.most_similar("e7", topn=1) == [("copy", pytest.approx(1, abs=1e-3))]
    likeness = grown.explain("copy", "e7")["place"]
    assert likeness.words and not likeness.only_first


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
    assert not any(likeness.only_first for likeness in changed.explain("e3", "e7").values())


def test_a_model_passes_through_jit(shop):
    np.testing.assert_array_equal(jax.jit(lambda model: model.facet(1))(shop), shop.facet(1))
    assert jax.device_get(jax.device_put(shop)).most_similar("e7") == shop.most_similar("e7")


def test_asking_a_stored_model_loads_no_slow_library(shop, tmp_path):
    shop.save(tmp_path / "shop.npz")
    program = """
import sys, facets
model = facets.load(sys.argv[1]).add(["place1w1"], ["new"])
model.most_similar("new"), model.search("colour1w1"), model.explain("e1", "new")
print(*sys.modules)
"""
    command = [sys.executable, "-c", program, tmp_path / "shop.npz"]
    loaded = subprocess.check_output(command, text=True).split()
    assert "facets.model" in loaded and not {"jax", "flax", "sklearn"} & set(loaded)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("most_similar", ["E12"], "Close matches: 'e12'"),
        ("most_similar", ["e300"], "no known word"),
        ("most_similar", ["e1", 2], "The facets are 0"),
        ("facet", [-1], "Unknown facet"),
        ("search", ["unheardof"], "knows no word"),
        ("induce", ["e1"], "list of example"),
        ("induce", [[]], "list of example"),
        ("rank_by_word", ["the"], "min_count"),
        ("transform", ["one string"], "list of texts"),
        ("transform", [np.ones((1, 3))], "3 columns"),
    ],
)
def test_bad_queries_are_explained(model, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(model, method)(*arguments)


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda model: model.most_similar("e1", {}), "not all 0"),
        (lambda model: model.most_similar("e1", {0: np.nan}), "finite"),
        (lambda model: model.most_similar("e1", {"size": 1}), "Unknown facet"),
        (lambda model: model.most_similar(np.ones(7)), "10 finite numbers"),
        (lambda model: model.most_similar([]), "Give an entity"),
        (lambda model: model.most_similar("e1", among="e2"), "list of names"),
        (lambda model: model.most_similar("e1", among=["x"]), "Unknown entity"),
        (lambda model: model.most_similar("e1", among=[True]), "1 booleans"),
        (lambda model: model.add(["a"], ["e1"]), "already has 1"),
        (lambda model: model.add(["a", "b"], ["x"]), "1 names of entities for 2 texts"),
        (lambda model: model.rename({0: "a", 1: "a"}), "share a name"),
        (lambda model: model.rename({0: "1"}), "index"),
    ],
)
def test_bad_requests_are_explained(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)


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
