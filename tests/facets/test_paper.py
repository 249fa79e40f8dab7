"""The paper's presets train on the plain equations, and on a researcher's in their place."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import facets
from embedcore.errors import DivergenceError, InputError
from facets import moe_glove
from facets.training import gate

KEY = jax.random.key(0)
SIZES = {"experts": 2, "total_dim": 10, "gate_hidden": 8, "rounds": 3}
PAPER = facets.Options.paper(**SIZES, start_epochs=3, expert_epochs=3, batch_size=100)


def states_of(data, options):
    return [state for state, _ in facets.train(facets.init(KEY, data, options), data, options)]


@pytest.fixture(scope="module")
def states(planted):
    return states_of(planted.data, PAPER)


def test_each_round_lowers_the_free_energy_of_the_plain_errors(planted, states):
    errors = [facets.expert_errors(state.experts, planted.data.cells()) for state in states[2::3]]
    np.testing.assert_allclose(states[-1].errors, errors[-1], rtol=1e-3, atol=1e-3)
    energies = list(map(facets.free_energy, errors, (state.gate for state in states[2::3])))
    assert len(energies) == 4 and (np.diff(energies) < 0).all()
    found = facets.objective(states[-1], facets.prepare(planted.data, PAPER), PAPER)
    assert found == pytest.approx(float(energies[-1]), rel=1e-3)


@pytest.mark.parametrize(
    ("module", "name", "first_to_change"),
    [
        (moe_glove, "glove_loss", "start"),
        (moe_glove, "expert_errors", "errors"),
        (moe_glove, "e_step", "gate"),
        (gate, "gate_loss", "gate"),
        (moe_glove, "expert_loss", "experts"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_replacing_an_equation_changes_training(
    planted, states, monkeypatch, module, name, first_to_change
):
    plain = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *given, **named: plain(*given, **named) ** 3)
    epoch = {"start": 0, "errors": 2}.get(first_to_change, 3)  # In which it is first used.
    before = states[epoch - 1] if epoch else facets.init(KEY, planted.data, PAPER)
    changed, _ = next(facets.train(before, planted.data, PAPER))
    ours, theirs = (jax.tree.leaves(getattr(s, first_to_change)) for s in (changed, states[epoch]))
    assert np.isfinite(ours[0]).all() and np.abs(ours[0] - theirs[0]).max() > 1e-4


def test_a_cell_loss_and_an_optimizer_are_what_trains(planted):
    def towards_the_count(prediction, count):
        return (prediction - count) ** 2

    own = {"cell_loss": towards_the_count, "optimizer": optax.adam(0.02)}
    options, data = dataclasses.replace(PAPER, **own), planted.data
    state = states_of(data, options)[-1]
    predicted = jax.vmap(moe_glove.predictions, (0, None))(state.experts, data.cells())
    chosen = jnp.sum(predicted * state.gate[:, data.cells().words], axis=0)
    assert chosen.mean() == pytest.approx(data.counts.data.mean(), rel=0.05)
    assert state.accumulators[1][0].count == 9 * -(-data.counts.nnz // 100)
    with pytest.raises(InputError, match="cell_loss, so it can't embed"):
        facets.finish(state, data, options).transform(planted.texts)


def test_its_model_is_the_experts_side_by_side(planted, states):
    model = facets.finish(states[-1], planted.data, PAPER)
    np.testing.assert_array_equal(model.facet(1)[:300], states[-1].experts.entity_vectors[1, :300])
    assert not model.vectors[300].any() and model.facet_names == ("facet 0", "facet 1")
    assert model.search(planted.texts[7]) and len(model.support()) == 2
    with pytest.raises(InputError, match="paper's method, which can't go on"):
        planted.data.with_start(model)


def test_the_notebooks_rounds_lower_the_free_energy_of_every_cell_weighted_by_f(planted):
    options = facets.Options.notebook(**SIZES)
    states = states_of(planted.data, options)
    energies = [facets.free_energy(state.errors, state.gate) for state in states[::3]]
    assert (np.diff(energies) < 0).all()

    counts = np.maximum(planted.data.counts[:300].toarray(), 1)
    e, w, b, c = states[-1].experts
    residuals = e[:, :300] @ w.swapaxes(1, 2) + b[:, :300, None] + c[:, None] - np.log(counts)
    expected = np.sum((counts / 100) ** 0.75 * residuals**2, axis=1)
    np.testing.assert_allclose(states[-1].errors, expected, rtol=1e-2, atol=1e-4)
    model = facets.finish(states[-1], planted.data, options)
    np.testing.assert_allclose(model.transform(planted.texts), model.vectors, atol=1e-3)


def test_training_stops_if_it_diverges(planted, states):
    start = states[0].start
    state = states[0]._replace(start=start._replace(word_vectors=start.word_vectors + 1e20))
    with pytest.raises(DivergenceError, match="epoch 2.*Lower learning_rate"):
        list(facets.train(state, planted.data, PAPER))


def test_what_it_cannot_use_is_refused(planted, model):
    data = planted.data
    for other, message in [
        (dataclasses.replace(data, counts=data.counts.sign()), "Every count is 1"),
        (data.with_taught(planted.taught()), "takes no labels"),
        (data.with_vectors(np.ones((301, 2))), "Leave out the vectors"),
        (data.with_start(model), "Leave out start"),
    ]:
        with pytest.raises(InputError, match=message):
            facets.init(KEY, other, PAPER)


def test_the_gate_reads_real_vectors_from_the_start(planted, options):
    for settings in (PAPER, options):
        inputs = facets.init(KEY, planted.data, settings).gate_inputs
        is_colour = np.char.startswith(planted.data.words, "colour")
        assert np.mean((inputs[:, 0] > 0) == is_colour) > 0.98

    with pytest.warns(UserWarning, match="departs from the paper"):
        data = facets.Data.from_texts(planted.texts)
        inputs = facets.init(KEY, data, PAPER).gate_inputs
    word, alike, unlike = inputs[
        [data.words.index(w) for w in ("place0w1", "place0w2", "place1w1")]
    ]
    assert word @ alike > word @ unlike + 0.5 * word @ word


def test_the_log_has_the_gates_entropy_and_loads(planted):
    data = planted.data
    *_, (state, progress) = facets.train(facets.init(KEY, data, PAPER), data, PAPER)
    entropy = -np.sum(state.gate * np.log(state.gate + 1e-30), axis=0).mean()
    assert progress.log["gate entropy"] == [pytest.approx(entropy, abs=1e-5)]
    assert progress.log["load of expert 1"] == [pytest.approx(state.gate[1].mean())]
