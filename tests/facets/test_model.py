"""What a trained model answers, and how it is stored."""

import functools
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.base import clone
from sklearn.metrics.pairwise import cosine_similarity
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.extmath import safe_sparse_dot

import facets
import facets.adapters
from embedcore.errors import InputError
from facets.query.fold_in import FoldIn


def rows(ranking):
    return [int(name[1:]) for name, _ in ranking]


def facet_of(model, word):
    return int(model.gate[:, model.words.index(word)].argmax())


@pytest.mark.parametrize("facet", [None, 1, "1", "facet 1"])
def test_neighbours_are_the_best_cosines(model, facet):
    vectors = model.vectors if facet is None else model.vectors[:, 5:]
    cosines = cosine_similarity(vectors)[7]
    found = model.most_similar("e7", facet, topn=1000)
    assert sorted(rows(found)) == [row for row in range(300) if row != 7]
    scores = [score for _, score in found]
    np.testing.assert_allclose(scores, cosines[rows(found)], atol=1e-5)
    assert scores == sorted(scores, reverse=True)


def test_a_training_text_gives_its_own_vectors(planted, model):
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)
    np.testing.assert_allclose(model.transform(planted.data.counts), model.vectors, atol=1e-3)
    assert not model.vectors[-1].any() and model.transform([]).shape == (0, 10)


@pytest.mark.parametrize("alpha", [0.0, 0.3, 1.0])
def test_folding_in_is_weighted_ridge_regression(alpha):
    rng = np.random.default_rng(0)
    words, biases, gate = rng.normal(size=(2, 9, 2)), rng.normal(size=(2, 9)), rng.random((2, 9))
    counts = np.array([0, 3, 1, 0, 8, 2, 0, 0, 5.0])
    tables = np.ones(9), words, biases, gate, np.eye(4), np.zeros(4), np.ones(2)
    found = FoldIn("log", True, alpha, 0.1, False, *tables).encode(sparse.csr_array([counts]))
    for k in range(2):
        roots = np.sqrt(gate[k] * np.where(counts, 1, alpha))
        design = np.r_[np.c_[words[k], np.ones(9)] * roots[:, None], 0.1**0.5 * np.eye(3)]
        wanted = np.r_[(np.log(np.maximum(counts, 1)) - biases[k]) * roots, np.zeros(3)]
        expected = np.linalg.lstsq(design, wanted)[0][:2]
        np.testing.assert_allclose(found[0, 2 * k : 2 * k + 2], expected, atol=1e-5)


def test_induction_finds_the_facet_that_the_examples_share(planted, model):
    colour, place = (classes[:300] for classes in planted.labels.values())
    examples = [np.flatnonzero((place == 2) & (colour == each))[0] for each in range(5)]
    induced = model.induce([f"e{row}" for row in examples], topn=30)
    assert (place[rows(induced.matches)] == 2).all()
    assert not set(examples) & set(rows(induced.matches))
    name, share = induced.facets[0]
    assert model.facet_index(name) == facet_of(model, "place2w0") and share > 0.9
    assert all(word.startswith("place2") for word, _ in induced.words)
    assert len(model.induce(["e0"]).matches) == 10


def test_words_and_texts_as_queries(planted, model):
    facet, place = facet_of(model, "place3w0"), planted.labels["place"]
    assert (place[rows(model.rank_by_word("Place3w0"))] == 3).all()
    assert (place[rows(model.search("Colour1w2, place3w4!", facet))] == 3).all()
    for ranking in (model.top_words(facet), model.best_modelled_words(facet)):
        assert len(ranking) == 10 and all(word.startswith("place") for word, _ in ranking)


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


def test_a_saved_model_answers_the_same(planted, model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded = facets.load(tmp_path / "model.npz")
    assert loaded.induce(["e1", "e2"]) == model.induce(["e1", "e2"])
    assert loaded.top_words(0) == model.top_words(0)
    np.testing.assert_array_equal(loaded.transform(planted.texts), model.transform(planted.texts))


def test_a_model_of_format_version_1_opens():
    model = facets.load(Path(__file__).with_name("model_v1.npz"))
    assert model.facet_names == ("place", "facet 1") and model.vectors.shape == (12, 6)
    np.testing.assert_allclose(
        model.transform(["wine grape rome italy"])[0], model.vectors[1], atol=1e-3
    )
    assert model.most_similar("wine of rome", "place", 1)[0][0].endswith("of rome")


def test_the_transformer_embeds_texts_and_counts(planted, model):
    data = planted.data
    settings = {"experts": 2, "total_dim": 10, "word_vectors": (data.words, data.word_vectors)}
    transformer = clone(facets.FacetTransformer(**settings))
    np.testing.assert_allclose(transformer.fit_transform(planted.texts), model.vectors, atol=1e-3)
    assert transformer.get_feature_names_out()[5] == f"{model.facet_names[1]}:0"
    with pytest.raises(InputError, match="what fit was given"):
        transformer.transform(data.counts)

    # More dimensions than entities, and a column that min_count drops.
    counts = np.array([[1, 2, 0, 7], [0, 1, 1, 0], [3, 0, 1, 0]])
    transformer = facets.FacetTransformer(experts=2, total_dim=8).fit(counts)
    assert np.isfinite(transformer.model_.vectors).all()
    np.testing.assert_allclose(transformer.transform(counts), transformer.model_.vectors, atol=0.01)


def test_the_transformer_takes_generators_named_columns_and_any_random_state(planted, model):
    data = planted.data
    vectors = (data.words, data.word_vectors)
    transformer = facets.FacetTransformer(2, 10, word_vectors=vectors, random_state=None)
    assert transformer.fit_transform(iter(planted.texts)).shape == (301, 10)
    with pytest.raises(InputError, match="Text 0 is a NoneType"):
        transformer.fit([None, *planted.texts])

    table = pd.DataFrame(data.counts.toarray(), columns=data.words)
    found = transformer.set_params(random_state=0).fit_transform(table)
    np.testing.assert_allclose(found, model.vectors, atol=1e-3)
    with pytest.raises(ValueError, match="same order"):
        transformer.transform(table.iloc[:, ::-1])


def test_the_transformer_passes_scikit_learns_checks(monkeypatch):
    def linear_model(_, data, options):
        """The checks use dozens of shapes, and a real fit would compile for each."""
        axes = np.ones((len(data.words), 2), np.float32).cumsum(axis=0)
        transform = functools.partial(safe_sparse_dot, b=axes)
        vectors = transform(data.counts)
        return SimpleNamespace(words=data.words, transform=transform, vectors=vectors)

    monkeypatch.setattr(facets.adapters, "fit", linear_model)
    check_estimator(facets.FacetTransformer(), on_skip=None)


def test_a_model_keeps_its_tokeniser(planted, options, tmp_path):
    data = planted.data
    words = [f"C++{word}" for word in data.words]
    texts = [[f"C++{word}" for word in text.split()] for text in planted.texts]
    data = facets.Data.from_texts(texts, word_vectors=(words, data.word_vectors))
    facets.fit(jax.random.key(0), data, options).save(tmp_path / "model.npz")
    model = facets.load(tmp_path / "model.npz")
    np.testing.assert_allclose(
        model.transform([" ".join(texts[7])])[0], model.vectors[7], atol=1e-3
    )
