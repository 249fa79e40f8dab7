"""What a researcher's own code meets: functions as options, densities, optax and flax."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scipy import special, stats

import mixtures
from mixtures import InputError, Mixture, Options, energies
from mixtures.kernel.energies import log_energies
from mixtures.kernel.window import run_loss

KEY = jax.random.key(0)


def distance(word, context):
    return -10 * jnp.sum((word.means.mean(0) - context.means.mean(0)) ** 2)


def logistic(true, false):
    return jax.nn.softplus(-true - 3) + jax.nn.softplus(false + 3).mean()


@pytest.mark.parametrize("name", energies.ENERGIES)
def test_the_general_path_agrees_with_the_kernel(random_mixture, name):
    components = 1 if name in energies.ONE_COMPONENT_ENERGIES else 2
    words, contexts = (random_mixture(components, 4, words=(size,)) for size in (3, 5))
    matrix = jax.jit(log_energies, static_argnums=2)
    general = matrix(words, contexts, energies.ENERGIES[name])
    np.testing.assert_allclose(matrix(words, contexts, name), general, rtol=1e-3, atol=1e-4)


def test_an_energy_added_by_name_trains_its_own_formula(random_mixture, monkeypatch):
    monkeypatch.setitem(energies.ENERGIES, "mine", distance)
    words, contexts = (random_mixture(1, 4, words=(size,)) for size in (3, 5))
    expected = -10 * np.sum((words.means[:, 0] - contexts.means) ** 2, axis=-1)
    np.testing.assert_allclose(log_energies(words, contexts, "mine"), expected, rtol=1e-5)


def test_a_loss_of_ones_own_sees_whole_energies(random_mixture):
    words, others = (random_mixture(2, 4, words=(size,)) for size in (3, 6))
    weights = np.random.default_rng(0).random((4, 3), np.float32)
    columns = jax.tree.map(lambda field: field[:, None], others)
    exact = np.float64(-jax.jit(mixtures.kl_approx)(words, columns))
    losses = np.logaddexp(0, -exact[:4] - 3) + np.logaddexp(0, exact[4:] + 3).mean(0)
    options = Options(loss=logistic, sense_sharpness=0.0)
    found = jax.jit(run_loss, static_argnums=3)(words, others, weights, options)
    assert found == pytest.approx(np.sum(weights * losses), rel=1e-4)


def test_functions_train_through_fit_and_the_model_is_saved(topics, small, tmp_path):
    options = dataclasses.replace(small, energy=distance, loss=logistic, components=1)
    mixtures.fit(KEY, topics, options).save(tmp_path / "model.npz")
    model = mixtures.load(tmp_path / "model.npz")
    assert all(word.startswith("food") for word, *_ in model.most_similar("food0", topn=5))
    assert model.settings["energy"].startswith("<function distance")


def test_a_function_that_gives_an_array_is_refused(random_mixture):
    word = random_mixture(2, 3)
    with pytest.raises(InputError, match="one number"):
        mixtures.log_energy(word, word, energy=lambda a, b: a.logits)


def test_optax_lowers_the_batch_loss(topics, small):
    state, optimiser = mixtures.init(KEY, topics, small), optax.adam(0.02)

    @jax.jit
    def update(tables, moments, batch):
        loss, gradients = jax.value_and_grad(lambda t: mixtures.batch_loss(*t, batch, small))(
            tables
        )
        changes, moments = optimiser.update(gradients, moments)
        return optax.apply_updates(tables, changes), moments, loss

    tables, losses = (state.params, state.contexts), []
    moments = optimiser.init(tables)
    for _, batch in zip(range(40), mixtures.batches(KEY, topics, small), strict=False):
        tables, moments, loss = update(tables, moments, batch)
        losses.append(float(loss))
    assert losses[0] == pytest.approx(np.log(1 + small.negatives), abs=0.02)
    assert np.mean(losses[-5:]) < losses[0] - 0.5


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

    np.testing.assert_allclose(jax.jit(everything)(f), jax.jit(jax.vmap(everything))(f), 1e-4)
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


def test_a_model_passes_through_jit_and_starts_a_flax_layer(split_model):
    again = jax.jit(lambda model: model)(split_model)
    assert again.tag("stone1 rock") == split_model.tag("stone1 rock")
    layer, ids = (
        mixtures.MixtureEmbed.from_model(split_model),
        np.array([split_model.index("rock")]),
    )
    found = layer.apply(layer.init(KEY, ids), ids)
    np.testing.assert_equal(
        Mixture(*(np.asarray(x[0]) for x in found)), split_model.mixture("rock")
    )
