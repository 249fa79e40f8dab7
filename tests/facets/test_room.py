"""Padding to a few sizes changes no result, and spares the compiler."""

import dataclasses

import jax
import numpy as np
import pytest
from facets.training import fitting

import facets
from embedcore.mesh import to_host
from facets import room

KEY = jax.random.key(0)


@pytest.mark.parametrize("kind", ["pre-trained and seeded", "derived and discovered"])
def test_a_padded_fit_is_the_exact_one(planted, options, kind):
    data = planted.data
    if kind == "derived and discovered":
        data = facets.Data.from_texts(planted.texts)
        options = dataclasses.replace(options, batch_size=50, block_cells=256)
    else:
        options = dataclasses.replace(options, seeds={"where": ["place0w1", "place1w1"]})
    exact, batch = facets.init(KEY, data, options), facets.prepare(data, options)
    shapes, step = jax.tree.map(np.shape, exact), jax.jit(facets.step, static_argnames="options")
    for padded, progress in facets.train(exact, data, options):
        exact, info = step(to_host(exact), batch, options)
        assert progress.loss == pytest.approx(float(info.loss), abs=1e-3)
        assert jax.tree.map(np.shape, padded) == shapes
    np.testing.assert_allclose(padded.gate, exact.gate, atol=0.01)
    ours, theirs = (facets.finish(state, data, options) for state in (padded, exact))
    assert ours.facet_names == theirs.facet_names
    cosines = [each.vectors @ each.vectors.T for each in (ours, theirs)]
    np.testing.assert_allclose(*cosines, atol=0.01)


@pytest.mark.usefixtures("model")
def test_data_of_another_size_compiles_nothing(planted, options):
    vectors = planted.data.words[9:], planted.data.word_vectors[9:]
    data = facets.Data.from_texts(planted.texts[:150], word_vectors=vectors, max_words=115)
    programs = fitting._compiled_step._cache_size()
    assert facets.fit(KEY, data, options).vectors.shape == (150, 10)
    assert fitting._compiled_step._cache_size() == programs


def test_a_state_of_other_words_is_refused_rather_than_padded(planted, options):
    fewer = facets.Data.from_texts(planted.texts, max_words=50)
    with pytest.raises(ValueError, match="made for other data"):
        next(facets.train(facets.init(KEY, fewer, options), planted.data, options))


def test_large_sizes_grow_by_under_a_quarter_to_four_steps_a_doubling():
    sizes = np.arange(2**15 + 1, 2**16 + 1)
    rounded = np.array([room._rounded_up(size, 100) for size in sizes.tolist()])
    assert (rounded >= sizes).all() and (rounded < 1.25 * sizes).all()
    assert len(set(rounded)) == 4
