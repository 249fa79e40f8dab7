"""One Gaussian with a diagonal or spherical covariance. Leading axes broadcast."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice

LOG_2PI = math.log(2 * math.pi)

Scalar = Float[Array, "..."]  # One number for each Gaussian or mixture given.


class Gaussian(NamedTuple):
    """N(μ, Σ), with Σ = diag(exp(log_variance))."""

    mean: Float[Array, "... D"]
    log_variance: Float[Array, "... #D"]  # [D] if diagonal, [1] if spherical


def gaussian_product(a: Gaussian, b: Gaussian) -> tuple[Gaussian, Scalar]:
    """The Gaussian c and the scale EL for which a·b = EL·c.

        EL = ∫ a·b = N(μ_a; μ_b, Σ_a + Σ_b)

    EL is the expected likelihood of Vilnis & McCallum (2014).

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].
        b: The same.

    Returns:
        c, and log EL [...].

    Example:
        >>> zero = jnp.zeros(1)
        >>> c, log_el = gaussian_product(Gaussian(zero, zero), Gaussian(zero + 2, zero))
        >>> print(f"{c.mean[0]:.1f} {log_el:.3f}")
        1.0 -2.266
    """
    log_sum = jnp.logaddexp(a.log_variance, b.log_variance)
    product = Gaussian(
        mean=a.mean + jnp.exp(a.log_variance - log_sum) * (b.mean - a.mean),
        log_variance=a.log_variance + b.log_variance - log_sum,
    )
    log_normaliser = _sum_over_dimensions(LOG_2PI + log_sum, a)
    return product, -0.5 * (log_normaliser + _squared_distance(a.mean, b.mean, log_sum))


def gaussian_kl(a: Gaussian, b: Gaussian) -> Scalar:
    """The Kullback-Leibler divergence, which is small if `a` lies within `b`.

        KL(a ‖ b) = ½ Σ_d σ²_a/σ²_b − 1 − log(σ²_a/σ²_b) + (μ_a − μ_b)²/σ²_b

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].
        b: The same.

    Example:
        >>> zero = jnp.zeros(1)
        >>> float(gaussian_kl(Gaussian(zero + 2, zero), Gaussian(zero, zero)))
        2.0
    """
    log_ratio = a.log_variance - b.log_variance
    of_variances = _sum_over_dimensions(jnp.expm1(log_ratio) - log_ratio, a)
    return 0.5 * (of_variances + _squared_distance(a.mean, b.mean, b.log_variance))


def gaussian_entropy(a: Gaussian) -> Scalar:
    """The entropy in nats: H(a) = ½ Σ_d 1 + log 2πσ².

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].

    Example:
        >>> print(f"{gaussian_entropy(Gaussian(jnp.zeros(2), jnp.zeros(1))):.3f}")
        2.838
    """
    return 0.5 * _sum_over_dimensions(1 + LOG_2PI + a.log_variance, a)


def _sum_over_dimensions(terms: Float[Array, "... #D"], a: Gaussian) -> Scalar:
    """A spherical Gaussian has one term, which stands for all D."""
    if jnp.shape(terms)[-1] == 1:
        return jnp.shape(a.mean)[-1] * terms[..., 0]
    return jnp.sum(terms, axis=-1)


def _squared_distance(x: Array, y: Array, log_variance: Array) -> Scalar:
    """Σ_d (x_d − y_d)²/σ²_d."""
    squares = (x - y) ** 2
    if jnp.shape(log_variance)[-1] > 1:
        return jnp.sum(squares * jnp.exp(-log_variance), axis=-1)
    # Mapped over many pairs, x·x − 2x·y + y·y is one matrix product, whose gradient is several
    # times faster. It rounds badly for close points, so the value still comes from the squares.
    expanded = _dot(x, x) - 2 * _dot(x, y) + _dot(y, y)
    distance = stop_gradient(jnp.sum(squares, axis=-1)) + (expanded - stop_gradient(expanded))
    return distance * jnp.exp(-log_variance[..., 0])


def _dot(x: Array, y: Array) -> Scalar:
    return jnp.einsum("...d,...d->...", x, y, precision="highest")


# MERGED from mixtures/bounds.py


class Mixture(NamedTuple):
    """Σ_i p_i·N(means_i, diag(exp(log_variances_i))), with p = softmax(logits).

    It holds JAX arrays in training, and NumPy arrays in a Model.
    """

    logits: Float[Any, "*words C"]
    means: Float[Any, "*words C D"]
    log_variances: Float[Any, "*words C #D"]  # [C, D] if diagonal, [C, 1] if spherical

    @classmethod
    def from_sklearn(cls, fitted: Any) -> "Mixture":
        """From a fitted `sklearn.mixture.GaussianMixture`: [C], [C, D], and [C, D] or [C, 1]."""
        require(hasattr(fitted, "means_"), "Give a GaussianMixture that has been fitted.")
        require_choice("covariance_type", fitted.covariance_type, ("spherical", "diag"))
        variances = fitted.covariances_.reshape(len(fitted.means_), -1)
        return cls(jnp.log(fitted.weights_), jnp.asarray(fitted.means_), jnp.log(variances))


def components(f: Mixture) -> Gaussian:
    """The Gaussians of `f`. It refuses shapes that would broadcast to a wrong number."""
    logits, means, variances = map(jnp.shape, f)
    require(
        len(means) > 1 and logits == means[:-1] and variances in (means, (*logits, 1)),
        "A Mixture's fields have the shapes [..., C], [..., C, D], and [..., C, D] or "
        f"[..., C, 1], not {logits}, {means} and {variances}.",
    )
    return Gaussian(f.means, f.log_variances)


# MERGED from mixtures/density.py
# A mixture as a distribution: its density, and draws from it.


def joint_log_probs(f: Mixture, x: Float[Array, "... D"]) -> Float[Array, "... C"]:
    """log p_i·N(x; μ_i, Σ_i) for each component. Its softmax is Bayes' rule."""
    (means, log_variances), x = components(f), jnp.asarray(x)
    dim = means.shape[-1]
    require(x.shape[-1:] == (dim,), f"x must have the shape [..., {dim}], not {x.shape}.")
    deviance = LOG_2PI + log_variances + (x[..., None, :] - means) ** 2 * jnp.exp(-log_variances)
    return log_softmax(f.logits) - 0.5 * deviance.sum(-1)


def log_prob(f: Mixture, x: Float[Array, "... D"]) -> Scalar:
    """The log density: log f(x) = log Σ_i p_i·N(x; μ_i, Σ_i).

    Args:
        f: A mixture of C components in D dimensions. Its leading axes broadcast with those of `x`.
        x: Points, [..., D].

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{log_prob(f, jnp.zeros(1)):.3f}")
        -0.919
    """
    return logsumexp(joint_log_probs(f, x), axis=-1)


def sample(key: Array, f: Mixture, shape: int | Sequence[int] = ()) -> Float[Array, "... D"]:
    """Draws a component i by its weight p_i, then a point from N(μ_i, Σ_i).

    Args:
        key: A JAX random key.
        f: A mixture of C components in D dimensions.
        shape: How many draws. The result is [*shape, D], or [*shape, *words, D] if `f` has the
            leading axes `words`.

    Example:
        >>> f = Mixture(jnp.zeros(2), jnp.eye(2, 3), jnp.zeros((2, 1)))
        >>> sample(jax.random.key(0), f, (5,)).shape
        (5, 3)
    """
    shape = (*((shape,) if isinstance(shape, int) else shape), *jnp.shape(f.logits)[:-1])
    component_key, noise_key = jax.random.split(key)
    chosen = jax.random.categorical(component_key, jnp.asarray(f.logits), shape=shape)

    def of_chosen(field: Array) -> Array:
        field = jnp.expand_dims(field, range(len(shape) + 2 - field.ndim))
        return jnp.take_along_axis(field, chosen[..., None, None], axis=-2)[..., 0, :]

    mean, log_variance = map(of_chosen, components(f))
    return mean + jnp.exp(log_variance / 2) * jax.random.normal(noise_key, mean.shape, mean.dtype)
