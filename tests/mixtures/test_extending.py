"""What a researcher's own code meets: functions as options, densities, optax and flax."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special, stats

import mixtures
from mixtures import InputError, Options
from mixtures.training.loss import run_loss
from tests.mixtures.compiling import compile_quickly

KEY = jax.random.key(0)


def distance(word, context):
    return -10 * jnp.sum((word.means.mean(0) - context.means.mean(0)) ** 2)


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
    found = jax.jit(run_loss, static_argnums=3)(words, others, weights, options)
    assert found == pytest.approx(np.sum(weights * losses), rel=1e-4)


def weighted_distance(params, word, context):
    return params["scale"]["of"] @ (word.means.mean(0) - context.means.mean(0)) ** 2


@pytest.mark.parametrize("optimizer", [None, optax.adam(0.02)], ids=["adagrad", "optax"])
def test_functions_and_their_parameters_train_and_are_saved(topics, small, tmp_path, optimizer):
    first = np.full(small.dim, -10, np.float32)
    options = dataclasses.replace(
        small,
        split=False,
        components=1,
        breadth=False,
        word_forms=0.0,
        energy=weighted_distance,
        energy_params={"scale": {"of": first}},
        loss=logistic,
        optimizer=optimizer,
    )
    trained = mixtures.fit(KEY, topics, options)
    trained.save(tmp_path / "model.npz")
    model = mixtures.load(tmp_path / "model.npz")

    assert all(word.startswith("food") for word, *_ in model.most_similar("food0", topn=5))
    assert "weighted_distance" in model.settings["energy"]
    np.testing.assert_equal(model.energy_params, trained.energy_params)
    assert np.abs(model.energy_params["scale"]["of"] - first).min() > 0.01


def test_a_function_that_gives_an_array_is_refused(random_mixture):
    word = random_mixture(2, 3)
    with pytest.raises(InputError, match="one number"):
        mixtures.log_energy(word, word, energy=lambda a, b: a.logits)


def test_an_optimizer_steps_on_the_gradient_of_the_batch_loss(topics, small):
    options = dataclasses.replace(small, optimizer=optax.sgd(0.5))
    state, batch = mixtures.init(KEY, topics, options), next(mixtures.batches(KEY, topics, options))

    def both(state):
        differentiated = jax.value_and_grad(mixtures.batch_loss, (0, 1))
        return differentiated(*state[:2], batch, options), mixtures.step(state, batch, options)[0]

    (loss, gradients), stepped = compile_quickly(jax.jit(both).lower(state))(state)
    assert loss == pytest.approx(np.log(1 + small.negatives), abs=0.02)
    for before, gradient, after in zip(state[:2], gradients, stepped[:2], strict=True):
        assert np.abs(gradient.means).max() > 1e-3
        np.testing.assert_allclose(after.means, before.means - 0.5 * gradient.means, atol=1e-6)


@pytest.mark.parametrize("covariance", ["diagonal", "spherical"])
def test_the_density_is_scipys_and_samples_have_its_moments(random_mixture, covariance):
    f = random_mixture(3, 2, covariance)
    points = np.asarray(mixtures.sample(KEY, f, (200, 200)))
    weights, variances = special.softmax(f.logits), np.exp(f.log_variances) * np.ones(2)
    densities = [
        stats.multivariate_normal(mean, np.diag(variance)).pdf(points[0])
        for mean, variance in zip(f.means, variances, strict=True)
    ]
    np.testing.assert_allclose(mixtures.log_prob(f, points[0]), np.log(weights @ densities), 1e-4)
    np.testing.assert_allclose(points.mean((0, 1)), weights @ f.means, atol=0.02)
    squares = weights @ (variances + f.means**2)
    np.testing.assert_allclose(np.mean(points**2, (0, 1)), squares, rtol=0.03)


def test_leading_axes_broadcast(random_mixture):
    """Two words of two components in two dimensions: a wrong axis would raise no error."""
    f, g = random_mixture(2, 2, words=(2,)), random_mixture(2, 2)

    def everything(f):
        return (
            *mixtures.kl_bounds(f, g),
            mixtures.kl_approx(g, f),
            mixtures.log_expected_likelihood(f, g),
            mixtures.log_energy(f, g, energy=distance),
            mixtures.max_margin_loss(g, f, g),
            mixtures.softmax_loss(f, g, jax.tree.map(lambda x: np.stack([x, 2 * x]), g)),
            mixtures.log_prob(f, np.ones(2)),
        )

    both = jax.jit(lambda f: (everything(f), jax.vmap(everything)(f)))
    np.testing.assert_allclose(*compile_quickly(both.lower(f))(f), 1e-4)
    narrow = f._replace(logits=np.float32([[9, -9], [-9, 9]]), log_variances=f.means * 0 - 20)
    draws = mixtures.sample(KEY, narrow, 3)
    np.testing.assert_allclose(draws, [f.means[[0, 1], [0, 1]]] * 3, atol=1e-3)


def test_shapes_that_do_not_belong_together_are_refused(random_mixture):
    f = random_mixture(2, 2)
    for wrong in (f._replace(log_variances=np.zeros(2)), random_mixture(2, 1)):
        with pytest.raises(InputError, match="shapes|dimensions"):
            mixtures.kl_approx(f, wrong)
    with pytest.raises(InputError, match="x must have"):
        mixtures.log_prob(f, np.zeros((3, 1)))
