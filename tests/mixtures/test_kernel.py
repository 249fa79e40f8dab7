"""The window kernel against the plain `run_loss`, and when it may stand in."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import mixtures
from embedcore.device_arrays import scatter_add_sorted
from embedcore.sparse_adagrad import sum_by_id, take_rows
from mixtures import Mixture, Options, gm_kl
from mixtures.fast import band, window
from mixtures.options import ENERGY_NAMES, ONE_COMPONENT_ENERGIES
from mixtures.training import loss as objective
from mixtures.training.batches import NO_DOCUMENT
from tests.mixtures.compiling import compile_quickly

pytestmark = pytest.mark.filterwarnings("ignore:The energy")

RUNS, WORDS, TOKENS, DIM = 2, 3, 5, 17  # Three dimensions or more share each log.


def plain_loss(words, others, weights, options):
    of_run = functools.partial(objective.run_loss, options=options)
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


def compiled(function, *inputs):
    return compile_quickly(jax.jit(function).lower(*inputs))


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


@pytest.fixture
def as_on_an_accelerator(monkeypatch):
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *args, cpu, default: default(*args))


# Each energy meets both losses and both covariances, and each loss both covariances.
@pytest.mark.parametrize(
    ("energy", "loss", "covariance"),
    [
        (energy, ("max_margin", "softmax")[(row + column) % 2], covariance)
        for row, energy in enumerate(ENERGY_NAMES)
        for column, covariance in enumerate(["diagonal", "spherical"])
    ],
)
def test_values_and_gradients(runs, monkeypatch, energy, loss, covariance):
    monkeypatch.setattr(band, "_BLOCK", 2)  # Several blocks, of which the last may be part full.
    usual = (2, 1) if energy == "gm_kl" and loss == "softmax" else (2, 2)
    inputs = runs(covariance, (1, 1) if energy in ONE_COMPONENT_ENERGIES else usual)
    extremes = (rescaled(*inputs, variance) for variance in (1e-15, 1e15))
    assert_agrees(inputs, *extremes, energy=energy, loss=loss)


def test_the_accelerators_form_agrees_in_a_wider_window(random_mixture, as_on_an_accelerator):
    words, others = (random_mixture(c, 3, words=(1, n)) for c, n in [(2, 3), (1, 14)])
    distances = np.abs(np.arange(7)[:, None] - 2 - np.arange(3))
    weights = np.float32([0, 1, 0.5, 0, 0])[distances][None]
    assert_agrees((words, others, weights), window=2, loss="max_margin")


def test_the_accelerators_forms_of_the_row_updates_agree(as_on_an_accelerator):
    rng = np.random.default_rng(0)
    # One id fills several groups of rows, and the highest is beyond the table.
    ids = np.sort(np.int32([*rng.integers(0, 41, 300), *[7] * 400]))
    values, expected = rng.normal(size=(700, 2, 3)).astype(np.float32), np.zeros((41, 2, 3))
    np.add.at(expected, ids, values)

    def ours(values):
        summed = sum_by_id(jnp.array(ids[::-1]), values[::-1], 41)[1]
        return scatter_add_sorted(jnp.ones((40, 2, 3)), ids, values), summed, take_rows(values, ids)

    added, summed, rows = compiled(ours, values)(values)
    np.testing.assert_allclose(added, 1 + expected[:40], atol=1e-4)
    np.testing.assert_allclose(summed[: len(set(ids))], expected[np.unique(ids)], atol=1e-4)
    np.testing.assert_array_equal(rows, values[ids])


@pytest.mark.parametrize("shape", ["linear", "dynamic"])
def test_windows_stop_at_their_reach_and_at_a_document_s_end(shape):
    documents = np.array([NO_DOCUMENT] * 4 + [1, 1, 1, 1, 2, 2, 2, 3])
    reach, expected = np.array([3, 3, 1, 2, 3, 3]), np.zeros((12, 6))
    for word, token in np.ndindex(6, 12):
        distance = abs(token - 3 - word)
        if 0 < distance <= reach[word] and documents[token] == documents[3 + word] != NO_DOCUMENT:
            expected[token, word] = 1 if shape == "dynamic" else (4 - distance) / 3
    weights = jax.jit(objective.window_weights, static_argnums=2)
    np.testing.assert_allclose(
        weights(documents, reach, Options(window=3, window_shape=shape)), expected, rtol=1e-6
    )


def scaled(function):
    return lambda *inputs, **named: jax.tree.map(lambda x: 1.1 * x, function(*inputs, **named))


def one_bound(index):
    return lambda function: lambda f, g: (function(f, g)[index],) * 2


def frozen_context(function):
    return lambda a, b: function(a, jax.lax.stop_gradient(b))


GM_KL = Options.paper(dim=8, window=1, subsample=0.0, batch_words=32)
W2GM = Options.paper(**vars(GM_KL) | {"energy": "w2gm", "covariance": "spherical"})


@pytest.fixture(scope="module")
def gradient(topics):
    """Of the means, traced anew at each call, and as the equations gave it before any change."""

    def of(options):
        key = jax.random.key(0)
        params = mixtures.init(key, topics, options).params
        batch = next(mixtures.batches(key, topics, options))
        slopes = jax.grad(lambda params: mixtures.batch_loss(params, None, batch, options))
        return np.asarray(compiled(lambda params: slopes(params).means, params)(params))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(objective, "why_not_the_kernel", lambda _: "a test asks")
        return of, {options: of(options) for options in (GM_KL, W2GM)}


@pytest.mark.parametrize(
    ("options", "module", "name", "change"),
    [
        (W2GM, gm_kl, "gaussian_product", scaled),
        (W2GM, gm_kl, "product_term", scaled),
        (W2GM, gm_kl, "max_margin_loss", lambda hinge: lambda *a, **k: hinge(*a, **k) ** 2),
        (GM_KL, gm_kl, "gaussian_kl", scaled),
        (GM_KL, gm_kl, "variational_term", scaled),
        (GM_KL, gm_kl, "kl_bounds", one_bound(0)),
        (GM_KL, gm_kl, "kl_bounds", one_bound(1)),
        (W2GM, gm_kl, "gaussian_product", frozen_context),  # Changes only the gradient.
    ],
    ids=["product", "A", "hinge", "KL", "B", "lower", "upper", "gradient"],
)
def test_a_changed_equation_trains(gradient, monkeypatch, options, module, name, change):
    of, before = gradient
    monkeypatch.setattr(module, name, change(getattr(module, name)))
    assert np.abs(of(options) - before[options]).max() > 0.02 * np.abs(before[options]).max()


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


def test_a_distance_stays_exact_far_from_the_origin():
    near, far = (mixtures.Gaussian(np.float32([1000, 1000 + x]), np.zeros(1)) for x in (0, 0.5))
    assert jax.jit(mixtures.gaussian_kl)(near, far) == 0.125
    assert jax.grad(mixtures.gaussian_kl)(near, far).mean.tolist() == [0, -0.5]
