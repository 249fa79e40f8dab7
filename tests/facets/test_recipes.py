"""What each recipe's steps compute, what they lower, and how a researcher replaces them."""

import dataclasses

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from facets.training import anchored, anchors
from scipy import special, stats

import facets
from embedcore.errors import InputError
from embedcore.mesh import device_mesh, to_host
from facets import contexts, targets
from facets.evaluation import make_triples, switch_accuracy

KEY = jax.random.key(0)


def states_of(data, options, mesh=None):
    epochs = facets.train(facets.init(KEY, data, options), data, options, mesh=mesh)
    return [to_host(state) for state, _ in epochs]


def switch(planted, model):
    triples = make_triples(*(classes[:300] for classes in planted.labels.values()), draws=500)
    return switch_accuracy(model.facet("colour"), model.facet("place"), triples)


@pytest.fixture(scope="module")
def states(planted, options):
    return states_of(planted.data, options)


def test_anchored_centroids_are_those_of_dense_algebra(planted, states):
    counts, state = planted.data.counts[:300], states[-1]
    idf = targets.inverse_frequency(planted.data.counts)
    cells = targets.make_targets(counts, "tfidf", idf).toarray().astype(np.float64)

    def of_unit_spread(vectors):
        return vectors / np.sqrt(np.mean(np.sum(vectors**2, axis=1)))

    def evened(vectors):
        vectors = vectors / np.sqrt(np.sum(vectors**2, axis=1, keepdims=True) + 0.5)
        return vectors - vectors.mean(axis=0)

    def predicted(features, wanted, ridge, size):
        gram = features.T @ features
        gram += ridge * np.trace(gram) / size * np.eye(len(gram))
        return features @ np.linalg.solve(gram, features.T @ wanted)

    context = state.start.entity_vectors[0, :300] @ state.entity_map
    context /= np.linalg.norm(context, axis=1, keepdims=True)
    own = [evened(of_unit_spread(cells @ words)) for words in state.experts.word_vectors]
    entities = [each + 0.5 * predicted(context - context.mean(0), each, 0.1, 10) for each in own]
    np.testing.assert_allclose(state.experts.entity_vectors[:, :300], entities, atol=1e-3)

    points = [of_unit_spread(evened(of_unit_spread(each))) for each in entities]
    sizes = cells.sum(axis=0) + anchored._PRIOR_CELLS * cells.sum() / counts.nnz
    for found, mine, others in zip(state.growth.centroids, points, points[::-1], strict=True):
        expected = cells.T @ (mine - predicted(others, mine, 0.03, 10)) / sizes[:, None]
        np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_fit_says_whether_it_converged(planted, options, states):
    assert facets.finish(states[options.start_epochs], planted.data, options).converged is False
    assert facets.finish(states[-1], planted.data, options).converged is True


def test_finish_takes_edited_experts_and_refuses_other_data(planted, options, states, model):
    data, state = planted.data, states[-1]
    vectors = state.experts.entity_vectors.copy()
    vectors[:, 0] = 30 * vectors[:, 1]
    edited = state._replace(experts=state.experts._replace(entity_vectors=vectors))
    ((nearest, _),) = facets.finish(edited, data, options).most_similar("e0", topn=1)
    for classes in planted.labels.values():
        assert classes[int(nearest[1:])] == classes[1]
    assert any(classes[0] != classes[1] for classes in planted.labels.values())

    for counts in (data.counts[:, ::-1], data.counts[::-1], data.counts[:200]):
        other = dataclasses.replace(data, counts=counts, entities=data.entities[: counts.shape[0]])
        with pytest.raises(InputError, match="other data"):
            facets.finish(state, other, options)
    with pytest.raises(InputError, match="other options"):
        facets.finish(state, data, dataclasses.replace(options, anchored=False))
    with pytest.raises(InputError, match="no experts yet"):
        facets.finish(states[0], data, options)


def test_a_few_labels_teach_more_facets_than_there_were_experts(planted):
    taught = {
        facet: {f"e{row}": classes[row] for row in range(30)} | {"e40": None, "e41": np.nan}
        for facet, classes in planted.labels.items()
    }
    model = facets.fit(KEY, planted.data, facets.Options(experts=1, total_dim=4), taught=taught)
    assert model.facet_names == ("colour", "place") and model.vectors.shape == (301, 8)
    assert switch(planted, model) > 0.99
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


@pytest.mark.parametrize(
    ("taught", "message"),
    [
        ({"colour": {"e1": "red", "e2": "red"}}, "two classes"),
        ({"colour": {"E1": "red"}}, "Close matches: 'e1'"),
        ({"colour": ["red", "blue"]}, "a dict"),
        ({"0": {"e1": "red", "e2": "blue"}}, "index"),
    ],
)
def test_bad_lessons_are_refused(planted, taught, message):
    with pytest.raises(InputError, match=message):
        planted.data.with_taught(taught)


def test_em_rounds_find_what_the_seeds_missed(planted):
    # Random vectors say nothing, so without EM a facet has little but its seeds.
    data = planted.data
    noise = np.random.default_rng(0).normal(size=data.word_vectors.shape).astype(np.float32)
    data = dataclasses.replace(data, word_vectors=noise)
    seeds = {facet: [f"{facet}{n}w0, {facet}{n}w1" for n in range(5)] for facet in planted.labels}
    options = facets.Options(2, 10, seeds | {"place": [*seeds["place"], "atlantis"]})
    with pytest.warns(UserWarning, match="'place': Unknown seed word 'atlantis'"):
        none, some = (facets.fit(KEY, data, dataclasses.replace(options, rounds=n)) for n in (0, 4))
    assert switch(planted, none) + 0.02 < switch(planted, some) > 0.98
    assert some.seeds == tuple(map(tuple, seeds.values()))


def test_discovery_prefers_a_family_whose_words_describe_unlike_entities():
    # Words 0-3 are synonyms, with strong profiles that are alike. Words 4-7 split the entities.
    points = np.repeat(np.eye(2), 4, axis=0)
    profiles = np.vstack([np.tile(5 * np.eye(5)[0], (4, 1)), np.eye(5)[1:]])
    seeds = anchors.discover_seeds(
        *map(jnp.asarray, (points, profiles, range(8), np.zeros((0, 8)))), 2
    )
    assert np.sort(seeds).tolist() == [[4, 5, 6, 7], [0, 1, 2, 3]]


def test_word_order_puts_the_values_of_a_facet_together(monkeypatch):
    texts = [f"a {c} {k} for you" for c in ("red", "blue", "green") for k in ("hat", "shoe", "bag")]
    data = facets.Data.from_texts(texts)
    red, blue, hat = (data.contexts[data.words.index(word)] for word in ("red", "blue", "hat"))
    assert red @ blue > 0.99 and abs(red @ hat) < 0.01 and not data.coverage

    monkeypatch.setattr(contexts, "_SAMPLE_CHARACTERS", 100)
    sample, numbers = [], [f"{n:03}" for n in range(200)]
    assert list(contexts.sampling(numbers, sample)) == numbers and sample == numbers[::8]


def test_the_plain_equations_train_and_each_step_lowers_the_free_energy(planted):
    cells = planted.data.cells()
    experts = facets.init_experts(KEY, planted.data.counts.shape, count=2, dim=3)
    gate, energies = np.full((2, len(planted.data.words)), 0.5), []
    errors_of, m_step = jax.jit(facets.expert_errors), jax.jit(facets.m_step)
    for _ in range(3):
        energies.append(facets.free_energy(errors_of(experts, cells), gate))
        gate = facets.e_step(errors_of(experts, cells))
        energies.append(facets.free_energy(errors_of(experts, cells), gate))
        experts = m_step(experts, gate, cells)
    assert (np.diff(energies) < 0).all()
    errors = errors_of(experts, cells)
    least = -special.logsumexp(-np.asarray(errors), axis=0).sum()
    assert facets.free_energy(errors, facets.e_step(errors)) == pytest.approx(least, rel=1e-4)


def test_the_mixture_loss_is_the_likelihood_and_trains_with_optax(planted):
    cells = facets.Cells(*(field[:200] for field in planted.data.cells()))
    cells = cells._replace(counts=np.r_[0, cells.counts[1:]])
    experts = facets.init_experts(KEY, planted.data.counts.shape, count=2, dim=3)
    params = experts, jax.random.normal(KEY, (2, len(planted.data.words)))

    @jax.jit
    @jax.value_and_grad
    def loss(params):
        return facets.mixture_loss(params[0], jax.nn.softmax(params[1], axis=0), cells, 0.5)

    products = np.sum(
        experts.entity_vectors[:, cells.entities] * experts.word_vectors[:, cells.words], axis=-1
    )
    densities = stats.norm.pdf(np.log(np.maximum(cells.counts, 1)), products, 0.5)
    likelihoods = np.sum(special.softmax(params[1], axis=0)[:, cells.words] * densities, axis=0)
    before, gradient = loss(params)
    assert before == pytest.approx(-np.log(likelihoods).mean(), rel=1e-4)
    optimizer = optax.sgd(1.0)
    updates, _ = optimizer.update(gradient, optimizer.init(params))
    assert gradient[1].any() and loss(optax.apply_updates(params, updates))[0] < before


def test_the_notebooks_rounds_lower_the_free_energy_of_errors_weighted_by_f(planted):
    options = facets.Options.notebook(experts=2, total_dim=10, gate_hidden=8, rounds=3)
    states = states_of(planted.data, options, device_mesh(1))
    energies = [facets.free_energy(state.errors, state.gate) for state in states[1::3]]
    assert (np.diff(energies) < 0).all()

    counts = np.maximum(planted.data.counts[:300].toarray(), 1)
    e, w, b, c = states[-1].experts
    residuals = e[:, :300] @ w.swapaxes(1, 2) + b[:, :300, None] + c[:, None] - np.log(counts)
    expected = np.sum((counts / 100) ** 0.75 * residuals**2, axis=1)
    np.testing.assert_allclose(states[-1].errors, expected, rtol=1e-2, atol=1e-4)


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
    options = facets.Options(2, 10, anchored=False, gate_learning_rate=0.5, **own)
    state = states_of(planted.data, options, device_mesh(1))[-1]
    assert list(state.gate_params) == ["only"]
    gate = facets.gate_probabilities(state.gate_params, state.gate_inputs, LinearGate(2))
    np.testing.assert_allclose(state.gate, gate, atol=1e-5)
    np.testing.assert_allclose(state.gate, by_first_letter(None, None), atol=0.2)
    with pytest.raises(InputError, match=r"yours maps \[1, 8\] to \[1, 3\]"):
        facets.init(KEY, planted.data, facets.Options(2, 10, gate=lambda _: LinearGate(3)))


def test_a_discovered_facet_leaves_out_what_a_seeded_one_explains():
    kinds = ["wine grape", "car engine", "cheese milk"]
    places = ["paris france", "rome italy", "kyoto japan", "lima peru"]
    data = facets.Data.from_texts([f"{kind} {place}" for kind in kinds for place in places])
    model = facets.fit(KEY, data, facets.Options(2, 6, {"place": "paris rome kyoto lima"}))
    in_place = {word for word, share in zip(model.words, model.gate[0], strict=True) if share > 0.5}
    assert in_place == set(" ".join(places).split())


def test_the_sizes_need_no_arithmetic():
    assert facets.Options(experts=3).total_dim == 102
    options = facets.Options(seeds={letter: [letter] for letter in "abcdef"})
    assert (options.experts, options.total_dim) == (6, 150)
    assert dataclasses.replace(options) == options
