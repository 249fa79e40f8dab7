"""Embedding new entities, from their words and from vectors of their own."""

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import RidgeCV

import facets
from embedcore.errors import InputError
from facets.evaluation import make_triples, switch_accuracy
from facets.query.fold_in import FoldIn


def test_a_training_text_gives_its_own_vectors(planted, model):
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)
    np.testing.assert_allclose(model.transform(planted.data.counts), model.vectors, atol=1e-3)
    assert not model.vectors[-1].any() and model.transform([]).shape == (0, 10)


@pytest.mark.parametrize("zero_weight", [0.0, 0.3, 1.0])
def test_folding_in_is_weighted_ridge_regression(zero_weight):
    rng = np.random.default_rng(0)
    words, biases, gate = rng.normal(size=(2, 9, 2)), rng.normal(size=(2, 9)), rng.random((2, 9))
    counts = np.array([0, 3, 1, 0, 8, 2, 0, 0, 5.0])
    fold_in = FoldIn(
        target="log",
        biases=True,
        zero_weight=zero_weight,
        regularization=0.1,
        normalize=False,
        idf=np.ones(9),
        word_vectors=words,
        word_biases=biases,
        word_weights=gate,
        entity_map=np.eye(4),
    )
    vectors = fold_in.encode(sparse.csr_array([counts]))
    for k in range(2):
        roots = np.sqrt(gate[k] * np.where(counts, 1, zero_weight))
        design = np.r_[np.c_[words[k], np.ones(9)] * roots[:, None], 0.1**0.5 * np.eye(3)]
        targets = np.r_[(np.log(np.maximum(counts, 1)) - biases[k]) * roots, np.zeros(3)]
        expected = np.linalg.lstsq(design, targets)[0][:2]
        np.testing.assert_allclose(vectors[0, 2 * k : 2 * k + 2], expected, atol=1e-5)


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
    assert min(model.support().values()) > 0.9 and model.top_words(0) == []


def test_vectors_place_the_entities_that_have_no_text(planted, seeded_options, embeddings):
    texts, vectors = [*planted.texts[:250], *[""] * 51], embeddings.copy()
    vectors[[0, 300]] = 0
    gate = planted.data.words, planted.data.word_vectors
    data = facets.Data.from_texts(texts, planted.data.entities, word_vectors=gate, vectors=vectors)
    model = facets.fit(jax.random.key(0), data, seeded_options)
    for facet, classes in planted.labels.items():
        nearest = model.neighbours(facet, 1, among=planted.data.entities[:250]).indices[:300, 0]
        assert np.mean((classes[nearest] == classes[:300])[250:]) > 0.8 and nearest[0] > 0
    assert not model.vectors[300].any() and model.search("place1w1")
    np.testing.assert_allclose(model.transform(texts, vectors=vectors), model.vectors, atol=1e-3)
    with pytest.raises(InputError, match="Give them as vectors=, with zeros"):
        model.add(["place1w1"], ["new"])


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
