"""An edited equation trains, and runs in place of ALS and of the NumPy fold-in.

An edit makes JAX compile again, so most of these tests resume from a state that is already trained.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import facets
from embedcore.errors import InputError
from facets import anchored, moe_glove

KEY = jax.random.key(0)

pytestmark = pytest.mark.filterwarnings("ignore:The experts train by the plain")


def next_state(state, data, options):
    state, _ = next(facets.train(state, data, options))
    return state


def wrap(monkeypatch, module, name, power=None):
    """Replaces an equation with a function that calls it, and may raise the result to a power."""
    original = getattr(module, name)

    def edited(*arguments, **keywords):
        result = original(*arguments, **keywords)
        return result if power is None else result**power

    monkeypatch.setattr(module, name, edited)


@pytest.fixture(scope="module")
def solved(planted, notebook_options, notebook_states):
    """The notebook's model after one round of ALS."""
    return facets.finish(notebook_states[3], planted.data, notebook_options)


@pytest.mark.parametrize(
    ("equation", "epoch", "field"),
    [
        ("glove_loss", 0, "start"),
        ("expert_errors", 2, "errors"),
        ("e_step", 3, "gate"),
        ("gate_loss", 3, "gate"),
        ("expert_loss", 4, "experts"),
    ],
)
def test_replacing_one_of_the_papers_equations_changes_training(
    planted, paper_options, paper_states, monkeypatch, equation, epoch, field
):
    before = paper_states[epoch - 1] if epoch else facets.init(KEY, planted.data, paper_options)
    wrap(monkeypatch, moe_glove, equation, power=3)
    edited = jax.tree.leaves(getattr(next_state(before, planted.data, paper_options), field))[0]
    unedited = jax.tree.leaves(getattr(paper_states[epoch], field))[0]
    assert np.isfinite(edited).all() and np.abs(edited - unedited).max() > 1e-4


def test_a_prediction_that_ignores_the_words_biases_leaves_them_untrained(
    planted, paper_options, monkeypatch
):
    """The kernel assumes e·w + b + c, and would move the biases."""
    predictions = moe_glove.predictions

    def without_word_biases(expert, cells):
        return predictions(expert._replace(word_biases=0 * expert.word_biases), cells)

    monkeypatch.setattr(moe_glove, "predictions", without_word_biases)
    state = facets.init(KEY, planted.data, paper_options)
    glove = next_state(state, planted.data, paper_options).start
    assert np.any(glove.entity_biases) and not np.any(glove.word_biases)


def test_an_edit_that_changes_nothing_gives_the_solvers_answers(
    planted, notebook_options, solved, monkeypatch
):
    wrap(monkeypatch, moe_glove, "residual")
    with pytest.warns(UserWarning, match="slower than ALS: you have edited"):
        plain = facets.fit(KEY, planted.data, dataclasses.replace(notebook_options, rounds=1))
    np.testing.assert_allclose(plain.vectors, solved.vectors, atol=0.02 * solved.vectors.std())
    np.testing.assert_allclose(plain.errors, solved.errors, rtol=0.02)
    texts = planted.texts[:3]
    np.testing.assert_allclose(plain.transform(texts), solved.transform(texts), atol=0.02)


def test_an_edited_residual_trains_and_embeds(
    planted, notebook_options, notebook_states, solved, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setattr(moe_glove, "residual", lambda prediction, count: prediction - count)
        state = next_state(notebook_states[2], planted.data, notebook_options)
        facets.finish(state, planted.data, notebook_options).save(tmp_path / "model.npz")
        model = facets.load(tmp_path / "model.npz")
        # A count of 1 now differs from a count of 0, whose logarithms were both taken as 0.
        assert np.abs(model.vectors - solved.vectors).max() > solved.vectors.std()
        np.testing.assert_allclose(model.transform(planted.texts[:3]), model.vectors[:3], atol=0.02)
    with pytest.raises(InputError, match="trained with an edited .*residual"):
        model.transform(planted.texts[:1])


def test_the_notebook_takes_a_cell_loss(planted, notebook_options, notebook_states):
    def absolute(prediction, count):
        return jnp.abs(moe_glove.residual(prediction, count))

    options = dataclasses.replace(notebook_options, cell_loss=absolute, rounds=1)
    losses = [step.loss for _, step in facets.train(notebook_states[1], planted.data, options)]
    assert len(losses) == 2 and losses[1] < losses[0]


def test_the_notebook_starts_from_an_edited_glove_loss(
    planted, notebook_options, notebook_states, monkeypatch
):
    options = dataclasses.replace(notebook_options, start_epochs=2)
    wrap(monkeypatch, moe_glove, "glove_loss", power=2)
    edited = next_state(facets.init(KEY, planted.data, options), planted.data, options).start
    assert np.abs(edited.entity_vectors - notebook_states[0].start.entity_vectors).max() > 0.01


def test_the_default_trains_and_embeds_by_edited_positions(
    planted, options, states, model, monkeypatch
):
    monkeypatch.setattr(anchored, "positions", lambda residuals, _: jnp.tanh(3 * residuals))
    state = next_state(states[-2], planted.data, options)
    assert np.abs(state.centroids - states[-1].centroids).max() > 0.05
    edited = facets.finish(state, planted.data, options)
    assert np.abs(edited.vectors - model.vectors).max() > 0.05
    np.testing.assert_allclose(edited.transform(planted.texts), edited.vectors, atol=5e-3)


@pytest.mark.parametrize("equation", ["initial_fit_epoch", "entity_sums"])
def test_the_default_cannot_embed_after_an_edit_to_its_context(
    planted, options, states, monkeypatch, equation
):
    wrap(monkeypatch, anchored, equation)
    with pytest.raises(InputError, match=f"edited .*{equation}"):
        facets.finish(states[-1], planted.data, options).transform(planted.texts[:1])
