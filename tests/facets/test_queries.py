"""Weighted facets, all neighbours at once, explanations, and models that grow."""

import dataclasses
from pathlib import Path

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics.pairwise import cosine_similarity

import facets
from embedcore.errors import InputError
from facets.query import similarity


def rows(ranking):
    return [int(name[1:]) for name, _ in ranking]


@pytest.fixture(scope="module")
def named(model):
    colour = int(model.gate[:, model.words.index("colour1w1")].argmax())
    return model.rename({colour: "colour", 1 - colour: "place"})


def test_signed_weights_ask_for_the_same_colour_in_another_place(planted, named):
    colour, place = (cosine_similarity(named.facet(name))[7] for name in ("colour", "place"))
    found = named.most_similar("e7", {"colour": 2, "place": -0.5}, topn=1000)
    expected = 2 * colour - 0.5 * np.maximum(place, 0)
    np.testing.assert_allclose([score for _, score in found], expected[rows(found)], atol=1e-5)
    best = rows(named.most_similar("e7", {"colour": 1, "place": -1}))
    assert (planted.labels["colour"][best] == planted.labels["colour"][7]).all()
    assert (planted.labels["place"][best] != planted.labels["place"][7]).all()


def test_among_takes_names_or_a_mask(model):
    everyone = model.most_similar("e7", 0, topn=1000)
    expected = [match for match in everyone if match[0] in ("e1", "e2", "e3")]
    mask = np.isin(model.entities, ["e1", "e2", "e3", "e7", "e300"])
    for among in ({"e1", "e2", "e3"}, iter(["e1", "e2", "e3"]), mask, pd.Series(mask), list(mask)):
        assert model.most_similar("e7", 0, among=among) == expected
    assert model.most_similar("e7", among=[]) == []


def test_a_query_may_be_a_vector_or_several_entities(model):
    alone = rows(model.most_similar("e7", 1, 5))
    for vector in (model.vectors[7], model.facet(1)[7], model.vectors[7].tolist()):
        assert rows(model.most_similar(vector, 1, 6)) == [7, *alone]
    cosines = cosine_similarity(model.vectors, model.vectors[[3, 4]].mean(0, keepdims=True))[:, 0]
    expected = [row for row in np.argsort(-cosines) if row not in (3, 4)]
    assert rows(model.most_similar(["e3", "e4"])) == expected[:10]


def test_whole_numbers_find_the_entities_that_they_name(model):
    numbered = dataclasses.replace(model, entities=tuple(map(str, range(301))))
    assert numbered.most_similar(np.int64(7)) == numbered.most_similar("7")
    assert numbered.most_similar([3, 4], among=[1, 2]) == numbered.most_similar(
        ["3", "4"], among=["1", "2"]
    )
    assert numbered.induce([3, 4]) == numbered.induce(["3", "4"])


@pytest.mark.parametrize("facet", [None, 1, {0: 1, 1: -1}, {0: -1}], ids=str)
@pytest.mark.parametrize("size", [301, 70, 3])
def test_all_neighbours_are_each_entitys_own(model, facet, size, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_CELLS", 10_000)
    among = model.entities[-size:]
    found = model.neighbours(facet, topn=4, among=among)
    assert found["e300"] == [] and len(found) == 301
    for name in model.entities[:300:13] + ("e299",):
        expected = dict(model.most_similar(name, facet, 1000, among=among))
        scores = [score for _, score in found[name]]
        np.testing.assert_allclose(scores, list(expected.values())[:4], atol=1e-5)
        np.testing.assert_allclose(scores, [expected[other] for other, _ in found[name]], atol=1e-5)
    table = pd.DataFrame(found.columns()).query("entity == 'e13'")
    assert list(zip(table.neighbour, table.score, strict=True)) == found["e13"]


def test_an_explanation_has_each_facets_cosine_and_the_entities_own_words(planted, named):
    colour, place = planted.labels.values()
    other = np.flatnonzero((colour == colour[7]) & (place != place[7]))[0]
    first, second = (set(planted.texts[row].split()) for row in (7, other))
    for facet, likeness in named.explain("e7", f"e{other}", topn=50).items():
        cosine, *lists = likeness
        assert cosine == pytest.approx(cosine_similarity(named.facet(facet))[7, other], abs=1e-5)
        for listed, words in zip(
            lists, [first & second, first - second, second - first], strict=True
        ):
            assert set(listed) == {word for word in words if word.startswith(facet)}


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


def test_a_model_of_format_1_takes_the_new_queries(tmp_path):
    old = facets.load(Path(__file__).with_name("model_v1.npz"))
    assert old.tokenizer.name == "words_v1" and old.converged is None
    old.add(["wine grape rome italy"], ["copy"]).save(tmp_path / "model.npz")
    likeness = facets.load(tmp_path / "model.npz").explain("copy", "wine of rome")["place"]
    assert likeness.similarity == pytest.approx(1, abs=1e-3) and likeness.words == []


def test_a_table_of_counts_is_read_by_its_headings(planted, model):
    table = pd.DataFrame(planted.data.counts[:5].toarray(), columns=model.words)
    np.testing.assert_allclose(model.transform(table.iloc[:, ::-1]), model.vectors[:5], atol=1e-3)
    with pytest.raises(InputError, match="one column"):
        model.transform(pd.DataFrame({"text": planted.texts, "more": planted.texts}))


def test_a_model_passes_through_jit_and_starts_a_layer(model):
    np.testing.assert_array_equal(jax.jit(lambda model: model.facet(1))(model), model.facet(1))
    assert jax.device_get(jax.device_put(model)).most_similar("e7") == model.most_similar("e7")
    for trainable in (True, False):
        layer, asked = facets.FacetEmbed.from_model(model, trainable=trainable), np.array([7, 2])
        params = layer.init(jax.random.key(0), asked)
        np.testing.assert_array_equal(layer.apply(params, asked)[:, 1], model.facet(1)[asked])
        gradient = jax.grad(lambda params, layer=layer: layer.apply(params, 7).sum())(params)
        assert gradient["params"]["embedding"].sum() == 10 * trainable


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
        (lambda model: model.most_similar("e1", among=[True]), "1 flags"),
        (lambda model: model.add(["a"], ["e1"]), "already has 1"),
        (lambda model: model.add(["a", "b"], ["x"]), "1 names of entities for 2 texts"),
        (lambda model: model.rename({0: "a", 1: "a"}), "share a name"),
        (lambda model: model.rename({0: "1"}), "index"),
    ],
)
def test_bad_requests_are_explained(model, ask, message):
    with pytest.raises(InputError, match=message):
        ask(model)
