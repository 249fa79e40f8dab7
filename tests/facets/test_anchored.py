"""The default algorithm: its objective, what it finds, and how a researcher changes it."""

import dataclasses

import flax.linen as nn
import jax
import numpy as np
import pytest
from scipy import sparse, special

import facets
from embedcore.errors import InputError
from facets import counts as targets
from facets.anchored import of_unit_mass
from facets.training import anchored

KEY = jax.random.key(0)


def states_of(data, options):
    return [state for state, _ in facets.train(facets.init(KEY, data, options), data, options)]


def purity(model, facet, classes):
    """The share of the entities' ten nearest neighbours in `facet` that are of their own class."""
    return np.mean(classes[model.neighbours(facet).indices[:300]] == classes[:300, None])


@pytest.fixture(scope="module")
def states(planted, options):
    return states_of(planted.data, options)


def test_a_round_and_its_objective_are_those_of_dense_algebra(planted, options, states):
    counts, (before, after) = planted.data.counts, states[options.start_epochs :][:2]
    idf, fixed = targets.inverse_frequency(counts), after.constants
    t = targets.make_targets(counts[:300], "tfidf", idf).toarray().astype(np.float64)
    n = t.sum(axis=0) + anchored._PRIOR_CELLS * t.sum() / counts.nnz

    def hat(features, ridge):
        gram = features.T @ features
        gram = gram + ridge * np.trace(gram) / len(gram) * np.eye(len(gram))
        return features @ np.linalg.solve(gram, features.T)

    eye = np.eye(300)
    context = options.context_weight * hat(fixed.context.features[:300], anchored._CONTEXT_RIDGE)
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
    of_words = n @ (np.sum(s * (squares + options.word_cost), axis=0) + kl / beta)
    found = facets.objective(after, facets.prepare(planted.data, options), options)
    assert found == pytest.approx((of_words - 2 * placed(after)[1].sum()) / n.sum(), rel=1e-3)


@pytest.mark.parametrize("kind", ["discovered", "seeded", "noise"])
def test_no_round_raises_the_objective(planted, options, seeded_options, kind):
    data, options = planted.data, seeded_options if kind == "seeded" else options
    if kind == "noise":
        noise = np.random.default_rng(0).poisson(0.1, data.counts.shape)
        data = dataclasses.replace(data, counts=sparse.csr_array(np.float32(noise)))
    options = dataclasses.replace(options, rounds=12)
    batch, objective = facets.prepare(data, options), jax.jit(facets.objective, static_argnums=2)
    rounds = states_of(data, options)[options.start_epochs - 1 :]
    values = np.array([objective(state, batch, options) for state in rounds])
    assert len(values) == 13 and (np.diff(values) < 1e-5 * abs(values[0])).all()
    assert values[-1] < values[0] - 1e-3


def test_planted_facets_are_discovered(planted, model):
    is_colour = np.char.startswith(model.words, "colour")
    colour = int(model.gate[:, is_colour].mean(axis=1).argmax())
    np.testing.assert_array_equal(model.gate.argmax(axis=0) == colour, is_colour)
    for facet, own, other in [(colour, "colour", "place"), (1 - colour, "place", "colour")]:
        assert model.facet_names[facet].startswith(own)
        assert purity(model, facet, planted.labels[own]) > 0.98
        assert purity(model, facet, planted.labels[other]) < 0.6


def test_a_discovered_facet_takes_what_a_seeded_one_leaves(planted, options):
    seeds = {"where": ["PLACE0w1", "place1w1", "place2w1"]}
    model = facets.fit(KEY, planted.data, dataclasses.replace(options, seeds=seeds))
    assert model.facet_names[0] == "where" and model.facet_names[1].startswith("colour")
    assert np.mean((model.gate[0] > 0.5) == np.char.startswith(model.words, "place")) > 0.95
    assert purity(model, "where", planted.labels["place"]) > 0.98
    assert purity(model, 1, planted.labels["colour"]) > 0.98


def test_initials_and_scraps_name_no_discovered_facet(planted, options):
    # They have the vectors of one family, and every entity has one, as a true facet would.
    letters, rng = ["j", "ve", "m", "ll", "d", "w", "k", "x"], np.random.default_rng(0)
    texts = [f"{text} {rng.choice(letters)}" for text in planted.texts]
    vectors = np.vstack([planted.data.word_vectors, rng.normal(size=(8, 8)) + 9 * np.eye(8)[1]])
    data = facets.Data.from_texts(texts, word_vectors=([*planted.data.words, *letters], vectors))
    model = facets.fit(KEY, data, options)
    assert sorted(name[:5] for name in model.facet_names) == ["colou", "place"]


def test_a_few_labels_teach_more_facets_than_there_were_experts(planted):
    taught = {name: own | {"e40": None, "e41": np.nan} for name, own in planted.taught().items()}
    model = facets.fit(KEY, planted.data, facets.Options(experts=1, total_dim=5), taught=taught)
    assert model.facet_names == ("colour", "place") and model.vectors.shape == (301, 10)
    assert planted.switch(model) > 0.99
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


def test_em_rounds_find_what_the_seeds_missed(planted, seeded_options):
    # Random vectors say nothing, so without EM a facet has little but its seeds.
    noise = np.random.default_rng(0).normal(size=planted.data.word_vectors.shape)
    data = dataclasses.replace(planted.data, word_vectors=np.float32(noise))
    seeds = seeded_options.seeds | {"place": [*seeded_options.seeds["place"], "atlantis"]}
    with pytest.warns(UserWarning, match="'place': Unknown seed word 'atlantis'"):
        model = facets.fit(KEY, data, facets.Options(2, 10, seeds))
    assert np.mean((model.gate[1] > 0.5) == np.char.startswith(model.words, "place")) > 0.95
    assert planted.switch(model) > 0.98
    assert model.seeds == tuple(seeded_options.seeds.values())
    with pytest.raises(InputError, match="'plac0w1'. Close matches: 'place0w1'"):
        facets.init(KEY, data, facets.Options(seeds={"where": ["plac0w1"]}))


def test_an_excluded_word_stays_out_of_its_facet(planted, seeded_options, seeded):
    options = dataclasses.replace(seeded_options, exclude={"place": ["Place2w5", "atlantis"]})
    with pytest.warns(UserWarning, match="exclude, for 'place': Unknown seed word 'atlantis'"):
        state = states_of(planted.data, options)[-1]
    model, word = facets.finish(state, planted.data, options), seeded.words.index("place2w5")
    assert (
        state.responsibilities[1, word] == 0 and not state.constants.anchors.vectors[1, word].any()
    )
    assert "place2w5" in dict(seeded.top_words("place", 60))
    assert "place2w5" not in dict(model.top_words("place", 1000)) and planted.switch(model) > 0.99
    with pytest.raises(InputError, match="exclude names 'size'"):
        facets.init(KEY, planted.data, dataclasses.replace(options, exclude={"size": ["place2w5"]}))


def test_support_is_the_share_that_speaks_and_the_silent_have_no_close_neighbours(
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


def test_a_fit_says_whether_it_converged(planted, options, states):
    assert facets.finish(states[-1], planted.data, options).converged is True
    unsettled = states[-1]._replace(change=np.float32(0.051))
    assert facets.finish(unsettled, planted.data, options).converged is False


def test_finish_refuses_other_data_other_options_and_an_untrained_state(planted, options, states):
    data, state = planted.data, states[-1]
    for counts in (data.counts[:, ::-1], data.counts[::-1], data.counts[:200]):
        other = dataclasses.replace(data, counts=counts, entities=data.entities[: counts.shape[0]])
        with pytest.raises(InputError, match="other data"):
            facets.finish(state, other, options)
    with pytest.raises(InputError, match="other options"):
        facets.finish(state, data, facets.Options.paper(experts=2, total_dim=10))
    with pytest.raises(InputError, match="no experts yet"):
        facets.finish(states[0], data, options)


class LinearGate(nn.Module):
    experts: int

    @nn.compact
    def __call__(self, vectors):
        return nn.Dense(self.experts, name="only")(vectors)


def test_a_gate_and_an_e_step_of_ones_own_are_what_trains(planted):
    def by_first_letter(errors, gate):
        is_place = np.char.startswith(planted.data.words, "place")
        return jax.nn.one_hot(is_place.astype(int), 2, axis=0)

    own = {"gate": LinearGate, "e_step": by_first_letter}
    options = facets.Options(2, 10, gate_learning_rate=0.5, **own)
    state = states_of(planted.data, options)[-1]
    assert list(state.gate_params) == ["only"]
    gate = facets.gate_probabilities(state.gate_params, state.gate_inputs, LinearGate(2))
    np.testing.assert_allclose(state.gate, gate, atol=1e-5)
    np.testing.assert_allclose(state.gate, by_first_letter(None, None), atol=0.2)
    with pytest.raises(InputError, match=r"yours maps \[1, 8\] to \[1, 3\]"):
        facets.init(KEY, planted.data, facets.Options(2, 10, gate=lambda _: LinearGate(3)))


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


def test_vectors_get_unit_mass_or_vanish_if_their_words_describe_no_entity():
    mass = np.array([4, 0, 0], np.float32)
    used, unused, rounding = [[3, 4], [1, 0], [0, 0]], [[0, 0], [1, 2], [3, 0]], [1e-8, 0]
    vectors = np.array([used, unused, [rounding, *unused[1:]]], np.float32)
    scaled = jax.vmap(of_unit_mass, (0, None))(vectors, mass)
    np.testing.assert_allclose(scaled[0], np.array(used) / 10, rtol=1e-6)
    np.testing.assert_array_equal(scaled[1:], 0)
