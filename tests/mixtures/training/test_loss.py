"""The windows' weights, a user's own loss, and edits to the equations that the kernel replaces."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mixtures
from mixtures import (
    Options,
    gm_kl,
)
from mixtures.training import loss
from mixtures.training.batches import NO_DOCUMENT
from tests.mixtures.compiling import compiled

pytestmark = pytest.mark.filterwarnings("ignore:The energy")

GM_KL = Options.paper(dim=8, window=1, subsample=0.0, batch_words=32)
W2GM = dataclasses.replace(GM_KL, energy="w2gm", covariance="spherical")


@pytest.mark.parametrize("shape", ["linear", "dynamic"])
def test_windows_stop_at_their_reach_and_at_a_document_s_end(shape):
    documents = np.array([NO_DOCUMENT] * 4 + [1, 1, 1, 1, 2, 2, 2, 3])
    reach, expected = np.array([3, 3, 1, 2, 3, 3]), np.zeros((12, 6))
    for word, token in np.ndindex(6, 12):
        distance = abs(token - 3 - word)
        if 0 < distance <= reach[word] and documents[token] == documents[3 + word] != NO_DOCUMENT:
            expected[token, word] = 1 if shape == "dynamic" else (4 - distance) / 3
    weights = jax.jit(loss.window_weights, static_argnums=2)
    np.testing.assert_allclose(
        weights(documents, reach, Options(window=3, window_shape=shape)), expected, rtol=1e-6
    )


def logistic(true, false):
    return jax.nn.softplus(-true - 3) + jax.nn.softplus(false + 3).mean()


def test_a_loss_of_ones_own_sees_whole_energies(random_mixture):
    words, others = (random_mixture(2, 4, words=(size,)) for size in (3, 6))
    weights = np.random.default_rng(0).random((4, 3), np.float32)
    weights *= np.isin(np.subtract.outer(range(4), range(3)), [0, 1])  # Each word's window.
    columns = jax.tree.map(lambda field: field[:, None], others)
    exact = np.float64(-jax.jit(mixtures.kl_approx)(words, columns))
    losses = np.logaddexp(0, -exact[:4] - 3) + np.logaddexp(0, exact[4:] + 3).mean(0)
    options = Options(loss=logistic)
    found = jax.jit(loss.run_loss, static_argnums=3)(words, others, weights, options)
    assert found == pytest.approx(np.sum(weights * losses), rel=1e-4)


def scaled(function):
    return lambda *inputs, **named: jax.tree.map(lambda x: 1.1 * x, function(*inputs, **named))


def one_bound(index):
    return lambda function: lambda f, g: (function(f, g)[index],) * 2


def frozen_context(function):
    return lambda a, b: function(a, jax.lax.stop_gradient(b))


def gradient_of_means(corpus, options):
    """It traces the loss anew at each call, and so sees any change to an equation."""
    key = jax.random.key(0)
    params = mixtures.init(key, corpus, options).params
    batch = next(mixtures.batches(key, corpus, options))
    gradient = jax.grad(lambda params: mixtures.batch_loss(params, None, batch, options))
    return np.asarray(compiled(lambda params: gradient(params).means, params)(params))


@pytest.fixture(scope="module")
def unedited_gradients(topics):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loss, "why_not_the_kernel", lambda _: "a test asks")
        return {options: gradient_of_means(topics, options) for options in (GM_KL, W2GM)}


@pytest.mark.parametrize(
    ("options", "name", "change"),
    [
        (W2GM, "gaussian_product", scaled),
        (W2GM, "product_term", scaled),
        (W2GM, "max_margin_loss", lambda hinge: lambda *a, **k: hinge(*a, **k) ** 2),
        (GM_KL, "gaussian_kl", scaled),
        (GM_KL, "variational_term", scaled),
        (GM_KL, "kl_bounds", one_bound(0)),
        (GM_KL, "kl_bounds", one_bound(1)),
        (W2GM, "gaussian_product", frozen_context),  # Changes only the gradient.
    ],
    ids=["product", "A", "hinge", "KL", "B", "lower", "upper", "gradient"],
)
def test_a_changed_equation_trains(topics, unedited_gradients, monkeypatch, options, name, change):
    monkeypatch.setattr(gm_kl, name, change(getattr(gm_kl, name)))
    before = unedited_gradients[options]
    assert np.abs(gradient_of_means(topics, options) - before).max() > 0.02 * np.abs(before).max()


@pytest.mark.usefixtures("train_on_one_device")
def test_an_edit_that_shows_only_with_many_negatives_trains_and_warns(topics, monkeypatch):
    options, key = Options(dim=8, window=1, subsample=0.0, epochs=1), jax.random.key(0)

    def means():
        *_, (state, _) = mixtures.train(mixtures.init(key, topics, options), topics, options)
        return np.asarray(state.params.means)

    def hardest_eight(word, context, negatives, *, energy):
        false = jnp.sort(gm_kl.log_energy(word, negatives, energy=energy))[-8:]
        true = gm_kl.log_energy(word, context, energy=energy)
        return jax.nn.softplus(jax.nn.logsumexp(false) - true)

    before = means()  # What this compiles must not run again after the edit.
    monkeypatch.setattr(gm_kl, "softmax_loss", hardest_eight)
    with pytest.warns(UserWarning, match="slower than the kernel: you have edited .*softmax_loss"):
        assert np.abs(means() - before).max() > 0.01
