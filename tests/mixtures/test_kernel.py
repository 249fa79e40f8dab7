"""The window kernel against the plain functions, pair by pair."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from mixtures import Gaussian, Options, max_margin_loss, softmax_loss
from mixtures.energies import ENERGIES, ONE_COMPONENT_ENERGIES, one_sense_loss, senses_of
from mixtures.kernel.pairwise import log_el_and_kl
from mixtures.kernel.window import run_loss, window_weights
from mixtures.training.sampling import NO_DOCUMENT

WORDS, TOKENS = 3, 7


def plain_loss(words, others, weights, options):
    contexts = jax.tree.map(lambda field: field[:TOKENS], others)
    negatives = jax.tree.map(lambda field: field[TOKENS:], others)

    def window_loss(word, weights):
        if options.loss == "softmax":
            pair_loss = functools.partial(softmax_loss, energy=options.energy)
            return weights @ jax.vmap(pair_loss, (None, 0, None))(word, contexts, negatives)
        pair_loss = functools.partial(max_margin_loss, energy=options.energy)
        return weights @ jax.vmap(pair_loss, (None, 0, 0))(word, contexts, negatives)

    def word_loss(word, weights):
        if not options.sense_sharpness:
            return window_loss(word, weights)
        losses = jax.vmap(window_loss, (0, None))(senses_of(word), weights)
        return one_sense_loss(word.logits, losses, options.sense_sharpness)

    return jax.vmap(word_loss)(words, weights.T).sum()


@pytest.mark.parametrize("covariance", ["diagonal", "spherical"])
@pytest.mark.parametrize(
    ("energy", "loss", "sharpness", "components"),
    [(e, "max_margin", 0, (1, 1) if e in ONE_COMPONENT_ENERGIES else (2, 2)) for e in ENERGIES]
    + [("gm_kl", "softmax", 0.7, (3, 1))],
)
def test_values_and_gradients(random_mixture, covariance, energy, loss, sharpness, components):
    options = Options(energy=energy, loss=loss, sense_sharpness=sharpness)
    words = random_mixture(components[0], 4, covariance, (WORDS,))
    others = random_mixture(components[1], 4, covariance, (2 * TOKENS,))
    weights = np.random.default_rng(0).choice(np.float32([0, 0.5, 1]), (TOKENS, WORDS))

    def evaluate(function):
        differentiated = jax.jit(jax.value_and_grad(function, (0, 1)), static_argnums=3)
        lowered = differentiated.lower(words, others, weights, options)
        compiled = lowered.compile({"xla_backend_optimization_level": 0})
        return jax.tree.leaves(compiled(words, others, weights))

    for fast, plain in zip(evaluate(run_loss), evaluate(plain_loss), strict=True):
        np.testing.assert_allclose(fast, plain, rtol=1e-3, atol=2e-4)


def test_the_accelerators_form_of_the_diagonal_kernel_agrees(random_mixture, monkeypatch):
    x, y = (senses_of(random_mixture(count, 6)) for count in (4, 5))
    x, y = ((m.means[:, 0], m.log_variances[:, 0]) for m in (x, y))

    def evaluate():
        def total(x, y):
            return jnp.sin(log_el_and_kl(Gaussian(*x), Gaussian(*y), y_first=True)[0]).sum()

        return jax.tree.leaves(jax.jit(jax.value_and_grad(total, (0, 1)))(x, y))

    on_cpu = evaluate()
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))
    for ours, theirs in zip(on_cpu, evaluate(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("shape", ["linear", "dynamic"])
def test_windows_stop_at_their_reach_and_at_a_document_s_end(shape):
    documents = np.array([NO_DOCUMENT] * 4 + [1, 1, 1, 1, 2, 2, 2, 3])
    reach, expected = np.array([3, 3, 1, 2, 3, 3]), np.zeros((12, 6))
    for word, token in np.ndindex(6, 12):
        distance = abs(token - 3 - word)
        if 0 < distance <= reach[word] and documents[token] == documents[3 + word] != NO_DOCUMENT:
            expected[token, word] = 1 if shape == "dynamic" else (4 - distance) / 3
    weights = jax.jit(window_weights, static_argnums=2)
    np.testing.assert_allclose(
        weights(documents, reach, Options(window=3, window_shape=shape)), expected, rtol=1e-6
    )
