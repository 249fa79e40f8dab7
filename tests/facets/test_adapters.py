"""Facets as a flax layer, and as a scikit-learn transformer."""

import functools
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.extmath import safe_sparse_dot

import facets
from embedcore.errors import InputError
from facets import adapters


@pytest.mark.parametrize("trainable", [True, False])
def test_a_layer_starts_from_a_model(model, trainable):
    layer = facets.FacetEmbed.from_model(model, trainable=trainable)
    rows = np.array([7, 2])
    params = layer.init(jax.random.key(0), rows)
    np.testing.assert_array_equal(layer.apply(params, rows)[:, 1], model.facet(1)[rows])
    gradient = jax.grad(lambda params: layer.apply(params, 7).sum())(params)
    assert gradient["params"]["embedding"].sum() == (10 if trainable else 0)


@pytest.fixture
def transformer(planted):
    word_vectors = (planted.data.words, planted.data.word_vectors)
    return clone(facets.FacetTransformer(experts=2, total_dim=10, word_vectors=word_vectors))


def test_the_transformer_embeds_texts_even_from_a_generator(planted, model, transformer):
    vectors = transformer.fit_transform(iter(planted.texts))
    np.testing.assert_allclose(vectors, model.vectors, atol=1e-3)
    assert transformer.get_feature_names_out()[5] == f"{model.facet_names[1]}:0"
    with pytest.raises(InputError, match="what fit was given"):
        transformer.transform(planted.data.counts)
    with pytest.raises(InputError, match="Text 0 is a NoneType"):
        transformer.fit([None, *planted.texts])


def test_the_transformer_embeds_counts():
    # There are more dimensions than entities, and min_count drops the last column.
    counts = np.array([[1, 2, 0, 7], [0, 1, 1, 0], [3, 0, 1, 0]])
    transformer = facets.FacetTransformer(experts=2, total_dim=6).fit(counts)
    assert np.isfinite(transformer.model_.vectors).all()
    np.testing.assert_allclose(transformer.transform(counts), transformer.model_.vectors, atol=0.01)


@pytest.mark.parametrize("random_state", [0, None, np.random.RandomState(0)])
def test_the_transformer_takes_named_columns_and_any_random_state(
    planted, options, model, transformer, random_state, monkeypatch
):
    def check_the_inputs_of_fit(key, data, fit_options):
        assert (key == jax.random.key(0)) == (random_state == 0)
        assert fit_options == options and data.words == planted.data.words
        np.testing.assert_array_equal(data.counts.toarray(), planted.data.counts.toarray())
        np.testing.assert_array_equal(data.word_vectors, planted.data.word_vectors)
        return model

    monkeypatch.setattr(adapters, "fit", check_the_inputs_of_fit)
    table = pd.DataFrame(planted.data.counts.toarray(), columns=planted.data.words)
    transformer.set_params(random_state=random_state).fit(table)
    np.testing.assert_allclose(transformer.transform(table), model.vectors, atol=1e-3)
    with pytest.raises(ValueError, match="same order"):
        transformer.transform(table.iloc[:, ::-1])


def test_the_transformer_passes_scikit_learns_checks(monkeypatch):
    def linear_model(_, data, options):
        """The checks use dozens of shapes, and a real fit would compile for each."""
        axes = np.ones((len(data.words), 2), np.float32).cumsum(axis=0)
        transform = functools.partial(safe_sparse_dot, b=axes)
        vectors = transform(data.counts)
        return SimpleNamespace(words=data.words, transform=transform, vectors=vectors)

    monkeypatch.setattr(adapters, "fit", linear_model)
    check_estimator(facets.FacetTransformer(), on_skip=None)
