"""The kernel, with `band.py`, against the plain `run_loss`."""

import functools

import jax
import numpy as np
import pytest

from mixtures import Mixture, Options
from mixtures.fast import window
from mixtures.options import ENERGY_NAMES, ONE_COMPONENT_ENERGIES
from mixtures.training.loss import run_loss
from tests.mixtures.compiling import compiled

RUNS = 2
WORDS = 3
TOKENS = 5
DIM = 17  # Three dimensions or more share each log.


def plain_loss(words, others, weights, options):
    of_run = functools.partial(run_loss, options=options)
    return jax.vmap(of_run)(words, others, weights).sum()


@pytest.fixture
def runs(random_mixture):
    def draw(covariance, components):
        words = random_mixture(components[0], DIM, covariance, (RUNS, WORDS))
        others = random_mixture(components[1], DIM, covariance, (RUNS, 2 * TOKENS))
        is_paired = np.abs(np.arange(TOKENS)[:, None] - 1 - np.arange(WORDS)) == 1
        weights = np.random.default_rng(0).choice([0, 0.5, 1, 1], (RUNS, TOKENS, WORDS))
        return words, others, np.float32(weights * is_paired)

    return draw


def assert_agrees(*cases, **settings):
    """The cases have the same shapes, so that they share one program."""
    options = Options(**{"window": 1} | settings)

    def both(*inputs):
        losses = window.summed_loss, plain_loss
        return [jax.tree.leaves(jax.value_and_grad(f, (0, 1))(*inputs, options)) for f in losses]

    program = compiled(both, *cases[0])
    for inputs in cases:
        fast, plain = jax.device_get(program(*inputs))
        assert plain[0] > 0
        for ours, theirs in zip(fast, plain, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-4 * max(np.abs(theirs).max(), 1))


def rescaled(words, others, weights, variance):
    """The same runs in other units, in which a product of three variances is out of range."""
    shift, scale = np.float32([np.log(variance), np.sqrt(variance)])
    both = (Mixture(m.logits, m.means * scale, m.log_variances + shift) for m in (words, others))
    return *both, weights


# Each energy meets both losses and both covariances, and each loss both covariances.
@pytest.mark.parametrize(
    ("energy", "loss", "covariance"),
    [
        (energy, ("max_margin", "softmax")[(row + column) % 2], covariance)
        for row, energy in enumerate(ENERGY_NAMES)
        for column, covariance in enumerate(["diagonal", "spherical"])
    ],
)
def test_values_and_gradients(runs, energy, loss, covariance):
    usual = (2, 1) if energy == "gm_kl" and loss == "softmax" else (2, 2)
    inputs = runs(covariance, (1, 1) if energy in ONE_COMPONENT_ENERGIES else usual)
    extremes = (rescaled(*inputs, variance) for variance in (1e-15, 1e15))
    assert_agrees(inputs, *extremes, energy=energy, loss=loss)


def test_the_accelerators_form_agrees_in_a_wider_window(random_mixture, as_on_an_accelerator):
    words, others = (random_mixture(c, 3, words=(1, n)) for c, n in [(2, 3), (1, 14)])
    distances = np.abs(np.arange(7)[:, None] - 2 - np.arange(3))
    weights = np.float32([0, 1, 0.5, 0, 0])[distances][None]
    assert_agrees((words, others, weights), window=2, loss="max_margin")
