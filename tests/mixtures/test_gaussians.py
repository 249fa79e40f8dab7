"""Each closed form against quadrature, SciPy or scikit-learn."""

import jax
import numpy as np
import pytest
from scipy import special, stats
from scipy.stats import multivariate_normal
from sklearn.mixture import GaussianMixture

import mixtures
from mixtures import InputError, Mixture
from tests.mixtures.quadrature import (
    components,
    integrated_kl,
    log_density,
)

KEY = jax.random.key(0)

each_covariance = pytest.mark.parametrize("covariance", ["diagonal", "spherical"])


@each_covariance
def test_one_gaussian(random_mixture, covariance):
    a, b = components(random_mixture(2, 2, covariance))
    product, log_scale = jax.device_get(jax.jit(mixtures.gaussian_product)(a, b))
    entropy = multivariate_normal(a.mean, np.exp(a.log_variance) * np.ones(2)).entropy()

    np.testing.assert_allclose(
        log_scale + log_density(product), log_density(a) + log_density(b), rtol=1e-5
    )
    assert jax.jit(mixtures.gaussian_kl)(a, b) == pytest.approx(integrated_kl(a, b), rel=1e-4)
    assert jax.jit(mixtures.gaussian_entropy)(a) == pytest.approx(entropy, rel=1e-5)


def test_a_distance_stays_exact_far_from_the_origin():
    near, far = (mixtures.Gaussian(np.float32([1000, 1000 + x]), np.zeros(1)) for x in (0, 0.5))
    assert jax.jit(mixtures.gaussian_kl)(near, far) == 0.125
    assert jax.grad(mixtures.gaussian_kl)(near, far).mean.tolist() == [0, -0.5]


@pytest.mark.parametrize("covariance", ["diag", "spherical"])
def test_a_mixture_from_scikit_learn_has_its_density(covariance):
    points = np.random.default_rng(0).normal([[0, 0, 0], [3, 1, -2]], [1, 0.5, 2], (60, 2, 3))
    points = points.reshape(-1, 3)[:101]
    fitted = GaussianMixture(2, covariance_type=covariance, random_state=0).fit(points)
    found = jax.jit(mixtures.log_prob)(Mixture.from_sklearn(fitted), points)
    np.testing.assert_allclose(found, fitted.score_samples(points), rtol=1e-5)


def test_a_mixture_from_scikit_learn_must_be_fitted_and_diagonal():
    with pytest.raises(mixtures.InputError, match="fitted"):
        Mixture.from_sklearn(GaussianMixture())
    with pytest.raises(mixtures.InputError, match="covariance_type"):
        Mixture.from_sklearn(GaussianMixture().fit(np.eye(3)))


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


def test_shapes_that_do_not_belong_together_are_refused(random_mixture):
    f = random_mixture(2, 2)
    for wrong in (f._replace(log_variances=np.zeros(2)), random_mixture(2, 1)):
        with pytest.raises(InputError, match="shapes|dimensions"):
            mixtures.kl_approx(f, wrong)
    with pytest.raises(InputError, match="x must have"):
        mixtures.log_prob(f, np.zeros((3, 1)))
