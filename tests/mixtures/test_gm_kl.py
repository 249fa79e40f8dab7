"""The paper's equations against quadrature and Monte Carlo."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from scipy.stats import norm

import mixtures
from mixtures import InputError, Mixture
from tests.mixtures.compiling import compile_quickly
from tests.mixtures.quadrature import (
    CELL,
    components,
    integrated_kl,
    integrated_product,
    log_density,
)

KEY = jax.random.key(0)

each_covariance = pytest.mark.parametrize("covariance", ["diagonal", "spherical"])


@each_covariance
def test_bounds_follow_their_equations_and_bracket_the_integral(random_mixture, covariance):
    def terms(f, g):
        """A_i(g) and B_i(g)."""
        pairs = [[(a, b) for b in components(g)] for a in components(f)]
        el = [[integrated_product(*pair) for pair in row] for row in pairs]
        kl = [[integrated_kl(*pair) for pair in row] for row in pairs]
        return np.log(el @ softmax(g.logits)), np.log(np.exp(-np.array(kl)) @ softmax(g.logits))

    for _ in range(3):
        f, g = random_mixture(2, 2, covariance), random_mixture(3, 2, covariance)
        (a_f, b_f), (a_g, b_g), p = terms(f, f), terms(f, g), softmax(f.logits)
        h = np.array([-np.exp(log_density(c)) @ log_density(c) * CELL for c in components(f)])
        lower, upper = p @ (b_f - a_g - h), p @ (a_f - b_g + h)

        np.testing.assert_allclose(jax.jit(mixtures.kl_bounds)(f, g), (lower, upper), atol=1e-4)
        assert jax.jit(mixtures.kl_approx)(f, g) == pytest.approx((lower + upper) / 2, abs=1e-4)
        assert jax.jit(mixtures.kl_variational)(f, g) == pytest.approx(p @ (b_f - b_g), abs=1e-4)
        assert lower < integrated_kl(f, g) < upper
        assert jax.jit(mixtures.log_expected_likelihood)(f, g) == pytest.approx(
            np.log(integrated_product(f, g)), abs=1e-4
        )


def test_energies_and_losses(random_mixture):
    word, context, negative = (random_mixture(1, 2) for _ in range(3))
    negatives = jax.tree.map(lambda *fields: np.stack(fields), negative, word)
    true, false = -integrated_kl(word, context), -integrated_kl(word, negative)

    @jax.jit
    def ours():
        return (
            [mixtures.log_energy(word, context, energy=e) for e in ("gm_kl", "gm_kl_reverse")],
            [-mixtures.kl_approx(word, context), -mixtures.kl_approx(context, word)],
            mixtures.log_energy(word, context, energy="w2g"),
            mixtures.max_margin_loss(word, context, negative, margin=9.0, energy="w2g_kl"),
            mixtures.max_margin_loss(word, word, negative, margin=0.0, energy="w2g_kl"),
            mixtures.softmax_loss(word, context, negatives, energy="w2g_kl"),
        )

    directed, approximations, *others = ours()
    np.testing.assert_allclose(directed, approximations, rtol=1e-6)
    expected = np.log(integrated_product(word, context)), 9 - true + false, 0
    np.testing.assert_allclose(others, [*expected, logsumexp([true, false, 0]) - true], atol=1e-4)


def test_the_variational_kl_is_near_monte_carlo_when_components_are_far_apart(random_mixture):
    f, g = (random_mixture(2, 5) for _ in range(2))
    f, g = (m._replace(means=m.means + np.float32([[0], [12]])) for m in (f, g))
    rng = np.random.default_rng(0)
    drawn = rng.choice(2, 200_000, p=softmax(np.float64(f.logits)))
    points = rng.normal(f.means[drawn], np.exp(f.log_variances[drawn] / 2))

    def at_points(m):
        each = norm.logpdf(points[:, None], m.means, np.exp(m.log_variances / 2)).sum(-1)
        return logsumexp(each, 1, softmax(m.logits))

    estimate = np.mean(at_points(f) - at_points(g))
    assert jax.jit(mixtures.kl_variational)(f, g) == pytest.approx(estimate, rel=0.02)


def test_distant_and_narrow_components_keep_finite_gradients():
    f = Mixture(np.array([0.0, -80.0]), np.full((2, 50), 30.0), np.full((2, 1), -9.0))
    g = Mixture(np.zeros(1), np.zeros((1, 50)), np.zeros((1, 50)))
    results = jax.jit(jax.value_and_grad(mixtures.kl_approx, (0, 1)))(f, g)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(results))


def test_a_function_that_gives_an_array_is_refused(random_mixture):
    word = random_mixture(2, 3)
    with pytest.raises(InputError, match="one number"):
        mixtures.log_energy(word, word, energy=lambda a, b: a.logits)


def distance(word, context):
    return -10 * jnp.sum((word.means.mean(0) - context.means.mean(0)) ** 2)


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
