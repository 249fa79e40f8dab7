"""The presets of the paper and of its notebook, and a loss or an optimiser of the user's own."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import facets
from embedcore.errors import DivergenceError, InputError
from facets import moe_glove

KEY = jax.random.key(0)


def test_each_round_lowers_the_free_energy_of_the_plain_errors(
    planted, paper_options, paper_states
):
    expert_errors = jax.jit(facets.expert_errors)
    errors = [expert_errors(state.experts, planted.data.cells()) for state in paper_states[2::3]]
    np.testing.assert_allclose(paper_states[-1].errors, errors[-1], rtol=1e-3, atol=1e-3)
    energies = list(map(facets.free_energy, errors, (state.gate for state in paper_states[2::3])))
    assert len(energies) == 4 and (np.diff(energies) < 0).all()
    objective = jax.jit(facets.objective, static_argnames="options")
    found = objective(paper_states[-1], facets.prepare(planted.data, paper_options), paper_options)
    assert found == pytest.approx(float(energies[-1]), rel=1e-3)


def test_a_cell_loss_and_an_optimizer_are_what_trains(train, planted, paper_options):
    def towards_the_count(prediction, count):
        return (prediction - count) ** 2

    own = {"cell_loss": towards_the_count, "optimizer": optax.adam(0.02)}
    options, data = dataclasses.replace(paper_options, **own), planted.data
    state = train(data, options)[-1]
    predicted = jax.vmap(moe_glove.predictions, (0, None))(state.experts, data.cells())
    chosen = jnp.sum(predicted * state.gate[:, data.cells().words], axis=0)
    assert chosen.mean() == pytest.approx(data.counts.data.mean(), rel=0.05)
    assert state.accumulators[1][0].count == 9 * -(-data.counts.nnz // 100)
    with pytest.raises(InputError, match="cell_loss, so it can't embed"):
        facets.finish(state, data, options).transform(planted.texts)


def test_its_model_is_the_experts_side_by_side(planted, paper_options, paper_states):
    model = facets.finish(paper_states[-1], planted.data, paper_options)
    np.testing.assert_array_equal(
        model.facet(1)[:300], paper_states[-1].experts.entity_vectors[1, :300]
    )
    assert not model.vectors[300].any() and model.facet_names == ("facet 0", "facet 1")
    assert model.search(planted.texts[7]) and len(model.support()) == 2
    with pytest.raises(InputError, match="paper's method, which does not support warm starts"):
        planted.data.with_start(model)


def test_the_notebooks_rounds_lower_the_free_energy_of_every_cell_weighted_by_f(
    planted, notebook_options, notebook_states
):
    energies = [facets.free_energy(state.errors, state.gate) for state in notebook_states[::3]]
    assert (np.diff(energies) < 0).all()

    counts = np.maximum(planted.data.counts[:300].toarray(), 1)
    e, w, b, c = notebook_states[-1].experts
    residuals = e[:, :300] @ w.swapaxes(1, 2) + b[:, :300, None] + c[:, None] - np.log(counts)
    expected = np.sum((counts / 100) ** 0.75 * residuals**2, axis=1)
    np.testing.assert_allclose(notebook_states[-1].errors, expected, rtol=1e-2, atol=1e-4)
    model = facets.finish(notebook_states[-1], planted.data, notebook_options)
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


def test_training_stops_if_it_diverges(planted, paper_options, paper_states):
    start = paper_states[0].start
    state = paper_states[0]._replace(start=start._replace(word_vectors=start.word_vectors + 1e20))
    with pytest.raises(DivergenceError, match="epoch 2.*Lower learning_rate"):
        list(facets.train(state, planted.data, paper_options))


def test_what_it_cannot_use_is_refused(planted, paper_options, model):
    data = planted.data
    for other, message in [
        (dataclasses.replace(data, counts=data.counts.sign()), "Every count is 1"),
        (data.with_taught(planted.taught()), "takes no labels"),
        (data.with_vectors(np.ones((301, 2))), "Leave out the vectors"),
        (data.with_start(model), "Leave out start"),
    ]:
        with pytest.raises(InputError, match=message):
            facets.init(KEY, other, paper_options)


def test_the_log_has_the_gates_entropy_and_loads(planted, paper_options, paper_states):
    state, progress = next(facets.train(paper_states[-2], planted.data, paper_options))
    entropy = -np.sum(state.gate * np.log(state.gate + 1e-30), axis=0).mean()
    assert progress.log["gate entropy"] == [pytest.approx(entropy, abs=1e-5)]
    assert progress.log["load of expert 1"] == [pytest.approx(state.gate[1].mean())]
