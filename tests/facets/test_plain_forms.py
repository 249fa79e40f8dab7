"""Once an equation is edited, it runs in place of ALS and of the NumPy fold-in."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import facets
from embedcore.errors import InputError
from facets import anchored, moe_glove

KEY = jax.random.key(0)
NOTEBOOK = facets.Options.notebook(experts=2, total_dim=6, gate_hidden=8, rounds=1)

pytestmark = pytest.mark.filterwarnings("ignore:The experts train by the plain")


@pytest.fixture(scope="module")
def solved(planted):
    return facets.fit(KEY, planted.data, NOTEBOOK)


def test_an_edit_that_changes_nothing_gives_the_solvers_answers(planted, solved, monkeypatch):
    usual = moe_glove.residual
    monkeypatch.setattr(moe_glove, "residual", lambda *given: usual(*given))
    with pytest.warns(UserWarning, match="slower than ALS: you have edited"):
        plain = facets.fit(KEY, planted.data, NOTEBOOK)
    np.testing.assert_allclose(plain.vectors, solved.vectors, atol=0.02 * solved.vectors.std())
    np.testing.assert_allclose(plain.errors, solved.errors, rtol=0.02)
    texts = planted.texts[:3]
    np.testing.assert_allclose(plain.transform(texts), solved.transform(texts), atol=0.02)


def test_an_edited_residual_trains_and_embeds(planted, solved, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr(moe_glove, "residual", lambda prediction, count: prediction - count)
        facets.fit(KEY, planted.data, NOTEBOOK).save(tmp_path / "model.npz")
        model = facets.load(tmp_path / "model.npz")
        # A count of 1 now differs from a count of 0, whose logarithms were both taken as 0.
        assert np.abs(model.vectors - solved.vectors).max() > solved.vectors.std()
        np.testing.assert_allclose(model.transform(planted.texts[:3]), model.vectors[:3], atol=0.02)
    with pytest.raises(InputError, match="trained with an edited .*residual"):
        model.transform(planted.texts[:1])


def test_the_notebook_takes_a_cell_loss_and_an_edited_glove_loss(planted, solved, monkeypatch):
    def absolute(prediction, count):
        return jnp.abs(moe_glove.residual(prediction, count))

    data, options = planted.data, dataclasses.replace(NOTEBOOK, cell_loss=absolute)
    losses = [step.loss for _, step in facets.train(facets.init(KEY, data, options), data, options)]
    assert losses[-1] < losses[1]
    usual = moe_glove.glove_loss
    monkeypatch.setattr(
        moe_glove, "glove_loss", lambda *given, **named: usual(*given, **named) ** 2
    )
    assert np.abs(facets.fit(KEY, data, NOTEBOOK).vectors - solved.vectors).max() > 0.01


def test_the_default_embeds_by_edited_positions(planted, options, model, monkeypatch):
    monkeypatch.setattr(anchored, "positions", lambda residuals, _: jnp.tanh(3 * residuals))
    edited = facets.fit(KEY, planted.data, options)
    assert np.abs(edited.vectors - model.vectors).max() > 0.05
    np.testing.assert_allclose(edited.transform(planted.texts), edited.vectors, atol=5e-3)

    usual = anchored.epoch
    monkeypatch.setattr(anchored, "epoch", lambda *given: usual(*given))
    with pytest.raises(InputError, match="edited .*epoch"):
        facets.fit(KEY, planted.data, options).transform(planted.texts[:1])
