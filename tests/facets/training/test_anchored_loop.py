"""The default algorithm: its rounds of EM, their objective, and awkward data."""

import dataclasses

import jax
import numpy as np
import pytest
from scipy import sparse, special

import facets
from facets.counts import inverse_frequency, make_targets
from facets.training import anchored_loop

KEY = jax.random.key(0)
OBJECTIVE = jax.jit(facets.objective, static_argnames="options")


def test_a_round_and_its_objective_are_those_of_dense_algebra(planted, options, states):
    counts, (before, after) = planted.data.counts, states[options.start_epochs :][:2]
    idf, fixed = inverse_frequency(counts), after.constants
    t = make_targets(counts[:300], "tfidf", idf).toarray().astype(np.float64)
    n = t.sum(axis=0) + anchored_loop._PRIOR_CELLS * t.sum() / counts.nnz

    def hat(features, ridge):
        gram = features.T @ features
        gram = gram + ridge * np.trace(gram) / len(gram) * np.eye(len(gram))
        return features @ np.linalg.solve(gram, features.T)

    eye = np.eye(300)
    context = options.context_weight * hat(
        fixed.context.features[:300], anchored_loop._CONTEXT_RIDGE
    )
    rivals = 0, hat(fixed.rivals.features[:300, :5], options.rival_ridge)
    maps = [(eye - rival) @ (eye - 1 / 300 + context) @ t for rival in rivals]

    def placed(state):
        shares = state.responsibilities[..., None]
        r = maps @ (fixed.anchors.vectors + shares * state.centroids.swapaxes(0, 1))
        return r, np.sqrt(np.sum(r**2, axis=-1, keepdims=True) + fixed.softness[:, None, None])

    m = np.swapaxes(maps, 1, 2) @ np.divide(*placed(before)) / n[:, None]
    np.testing.assert_allclose(after.centroids.swapaxes(0, 1), m, atol=1e-3)
    squares, beta = np.sum(m**2, axis=-1), options.sharpness
    odds = before.gate * np.exp(beta * (squares - options.word_cost))
    np.testing.assert_allclose(after.responsibilities, s := odds / (1 + odds.sum(0)), atol=1e-3)

    kl = special.rel_entr(s, after.gate).sum(axis=0) + special.rel_entr(1 - s.sum(axis=0), 1)
    kl -= np.sum(fixed.anchors.nearness * np.log(after.gate), axis=0)
    of_words = n @ (np.sum(s * (squares + options.word_cost), axis=0) + kl / beta)
    found = OBJECTIVE(after, facets.prepare(planted.data, options), options)
    assert found == pytest.approx((of_words - 2 * placed(after)[1].sum()) / n.sum(), rel=1e-3)


@pytest.mark.parametrize("kind", ["discovered", "seeded", "noise"])
def test_no_round_raises_the_objective(train, planted, options, seeded_options, kind):
    data, options = planted.data, seeded_options if kind == "seeded" else options
    if kind == "noise":
        noise = np.random.default_rng(0).poisson(0.1, data.counts.shape)
        data = dataclasses.replace(data, counts=sparse.csr_array(np.float32(noise)))
    options = dataclasses.replace(options, rounds=12)
    batch = facets.prepare(data, options)
    rounds = train(data, options)[options.start_epochs - 1 :]
    values = np.array([OBJECTIVE(state, batch, options) for state in rounds])
    assert len(values) == 13 and (np.diff(values) < 1e-5 * abs(values[0])).all()
    assert values[-1] < values[0] - 1e-3


def test_an_entity_with_no_word_of_a_facet_lowers_its_support_and_has_no_close_neighbours(
    planted, seeded_options
):
    texts = [
        " ".join(text.split()[: 10 if row % 4 else 20]) for row, text in enumerate(planted.texts)
    ]
    vectors = planted.data.words, planted.data.word_vectors
    data = facets.Data.from_texts(texts[:300], word_vectors=vectors)
    model = facets.fit(KEY, data, seeded_options)
    assert model.support() == pytest.approx({"colour": 1, "place": 0.25}, abs=0.02)
    best = model.neighbours("place", topn=1).scores[:, 0].reshape(-1, 4)
    assert best[:, 0].mean() > 0.9 and best[:, 1:].max() < 0.3
    assert (
        model.most_similar("1", "place")[0][1] < 0.3 > model.explain("0", "1")["place"].similarity
    )
    assert model.search("colour1w1", "place")[0][1] < 0.3 < model.search("place1w1", "place")[0][1]


@pytest.mark.parametrize("kind", ["identical rows", "one huge count", "low rank"])
def test_degenerate_counts_give_a_finite_model(planted, options, kind):
    counts = planted.data.counts.copy()
    if kind == "one huge count":
        counts.data[0] = 3e38
    else:
        # Stored zeros keep the shapes, and so the compiled program, of the planted data.
        counts.data = (counts.indices < (1 if kind == "identical rows" else 3)).astype(np.float32)
    # Rounding and the key choose the anchors here, so one key may pass by luck.
    for seed in range(6 if kind == "identical rows" else 1):
        data = dataclasses.replace(planted.data, counts=counts)
        model = facets.fit(jax.random.key(seed), data, options)
        for array in (model.vectors, model.word_vectors, model.gate, model.errors):
            assert np.isfinite(array).all()
        assert model.vectors[:300].any(axis=1).all()


def test_large_sizes_grow_by_under_a_quarter_to_four_steps_a_doubling():
    sizes = np.arange(2**15 + 1, 2**16 + 1)
    rounded = np.array([anchored_loop._round_up(size, 100) for size in sizes.tolist()])
    assert (rounded >= sizes).all() and (rounded < 1.25 * sizes).all()
    assert len(set(rounded)) == 4
