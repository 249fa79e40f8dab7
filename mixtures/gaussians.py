"""Gaussians and their mixtures: the closed forms from which `gm_kl.py` is built.

A covariance is *diagonal*, with a variance for each of the D dimensions, or *spherical*, with one
variance for all of them. Leading axes broadcast, as in NumPy.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.lax import stop_gradient
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice

if TYPE_CHECKING:
    from sklearn.mixture import GaussianMixture

LOG_2PI = math.log(2 * math.pi)

Scalar = Float[Array, "..."]  # One number for each Gaussian or mixture along the leading axes.


# Single Gaussians


class Gaussian(NamedTuple):
    """The distribution N(μ, Σ), with Σ = diag(exp(log_variance))."""

    mean: Float[Array, "... D"]
    log_variance: Float[Array, "... #D"]  # [D] if diagonal, [1] if spherical


def gaussian_product(a: Gaussian, b: Gaussian) -> tuple[Gaussian, Scalar]:
    """Multiplies two densities, which gives a Gaussian c times a scale EL: a·b = EL·c.

        EL = ∫ a·b = N(μ_a; μ_b, Σ_a + Σ_b)

    EL is the expected likelihood of Vilnis & McCallum (2014).

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].
        b: Another Gaussian in D dimensions.

    Returns:
        c, and log EL [...].

    Example:
        >>> zero = jnp.zeros(1)
        >>> c, log_el = gaussian_product(Gaussian(zero, zero), Gaussian(zero + 2, zero))
        >>> print(f"{c.mean[0]:.1f} {log_el:.3f}")
        1.0 -2.266
    """
    log_summed_variance = jnp.logaddexp(a.log_variance, b.log_variance)
    product = Gaussian(
        mean=a.mean + jnp.exp(a.log_variance - log_summed_variance) * (b.mean - a.mean),
        log_variance=a.log_variance + b.log_variance - log_summed_variance,
    )
    log_normaliser = _sum_over_dimensions(LOG_2PI + log_summed_variance, _dim(a))
    log_el = -0.5 * (log_normaliser + _squared_mahalanobis(a.mean, b.mean, log_summed_variance))
    return product, log_el


def gaussian_kl(a: Gaussian, b: Gaussian) -> Scalar:
    """Returns KL(a ‖ b). The Kullback-Leibler divergence is small if `a` lies within `b`.

        KL(a ‖ b) = ½ Σ_d σ²_a/σ²_b − 1 − log(σ²_a/σ²_b) + (μ_a − μ_b)²/σ²_b

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].
        b: Another Gaussian in D dimensions.

    Example:
        >>> zero = jnp.zeros(1)
        >>> float(gaussian_kl(Gaussian(zero + 2, zero), Gaussian(zero, zero)))
        2.0
    """
    log_ratio = a.log_variance - b.log_variance
    variance_term = _sum_over_dimensions(jnp.expm1(log_ratio) - log_ratio, _dim(a))
    mean_term = _squared_mahalanobis(a.mean, b.mean, b.log_variance)
    return 0.5 * (variance_term + mean_term)


def gaussian_entropy(a: Gaussian) -> Scalar:
    """Returns the entropy in nats: H(a) = ½ Σ_d 1 + log 2πσ².

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].

    Example:
        >>> print(f"{gaussian_entropy(Gaussian(jnp.zeros(2), jnp.zeros(1))):.3f}")
        2.838
    """
    return 0.5 * _sum_over_dimensions(1 + LOG_2PI + a.log_variance, _dim(a))


def _dim(a: Gaussian) -> int:
    return jnp.shape(a.mean)[-1]


def _sum_over_dimensions(terms: Float[Array, "... #D"], dim: int) -> Scalar:
    """Sums the last axis, on which a spherical Gaussian's single term counts `dim` times."""
    if jnp.shape(terms)[-1] == 1:
        return dim * terms[..., 0]
    return jnp.sum(terms, axis=-1)


def _squared_mahalanobis(x: Array, y: Array, log_variance: Array) -> Scalar:
    """Returns Σ_d (x_d − y_d)²/σ²_d."""
    squares = (x - y) ** 2
    is_diagonal = jnp.shape(log_variance)[-1] > 1
    if is_diagonal:
        return jnp.sum(squares * jnp.exp(-log_variance), axis=-1)
    # Mapped over many pairs, x·x − 2x·y + y·y is one matrix product, whose gradient is several
    # times faster. But it rounds badly for close points. So it supplies only the gradient, and the
    # value comes from the squares.
    expanded = _dot(x, x) - 2 * _dot(x, y) + _dot(y, y)
    value = stop_gradient(jnp.sum(squares, axis=-1))
    zero_with_gradient = expanded - stop_gradient(expanded)
    return (value + zero_with_gradient) * jnp.exp(-log_variance[..., 0])


def _dot(x: Array, y: Array) -> Scalar:
    return jnp.einsum("...d,...d->...", x, y, precision="highest")


# Mixtures


class Mixture(NamedTuple):
    """The distribution Σ_i p_i·N(means_i, diag(exp(log_variances_i))), with p = softmax(logits).

    It holds JAX arrays in training, and NumPy arrays in a Model.
    """

    logits: Float[Any, "*words C"]
    means: Float[Any, "*words C D"]
    log_variances: Float[Any, "*words C #D"]  # [C, D] if diagonal, [C, 1] if spherical

    @classmethod
    def from_sklearn(cls, fitted: "GaussianMixture") -> "Mixture":
        """Converts a fitted `sklearn.mixture.GaussianMixture` that is spherical or diagonal."""
        require(hasattr(fitted, "means_"), "Give a GaussianMixture that has been fitted.")
        require_choice("covariance_type", fitted.covariance_type, ("spherical", "diag"))
        variances = fitted.covariances_.reshape(len(fitted.means_), -1)
        return cls(
            logits=jnp.log(fitted.weights_),
            means=jnp.asarray(fitted.means_),
            log_variances=jnp.log(variances),
        )


def components(f: Mixture) -> Gaussian:
    """Returns the Gaussians of `f`. It refuses shapes that would broadcast to a wrong result."""
    logits_shape = jnp.shape(f.logits)
    means_shape = jnp.shape(f.means)
    variances_shape = jnp.shape(f.log_variances)
    has_a_mean_per_logit = len(means_shape) > 1 and means_shape[:-1] == logits_shape
    is_diagonal = variances_shape == means_shape
    is_spherical = variances_shape == (*logits_shape, 1)
    require(
        has_a_mean_per_logit and (is_diagonal or is_spherical),
        "A Mixture's fields have the shapes [..., C], [..., C, D], and [..., C, D] or "
        f"[..., C, 1], not {logits_shape}, {means_shape} and {variances_shape}.",
    )
    return Gaussian(f.means, f.log_variances)


def log_prob(f: Mixture, x: Float[Array, "... D"]) -> Scalar:
    """Returns the log density: log f(x) = log Σ_i p_i·N(x; μ_i, Σ_i).

    Args:
        f: A mixture of C components in D dimensions. Its leading axes broadcast with those of `x`.
        x: Points, [..., D].

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{log_prob(f, jnp.zeros(1)):.3f}")
        -0.919
    """
    return logsumexp(joint_log_probs(f, x), axis=-1)


def joint_log_probs(f: Mixture, x: Float[Array, "... D"]) -> Float[Array, "... C"]:
    """Returns log p_i·N(x; μ_i, Σ_i) for each component i. Their softmax is the posterior."""
    means, log_variances = components(f)
    x = jnp.asarray(x)
    dim = means.shape[-1]
    require(x.shape[-1:] == (dim,), f"x must have the shape [..., {dim}], not {x.shape}.")
    scaled_squares = (x[..., None, :] - means) ** 2 * jnp.exp(-log_variances)  # [..., C, D]
    return log_softmax(f.logits) - 0.5 * jnp.sum(LOG_2PI + log_variances + scaled_squares, axis=-1)


def sample(key: Array, f: Mixture, shape: int | Sequence[int] = ()) -> Float[Array, "... D"]:
    """Draws a component i by its weight p_i, and then a point from N(μ_i, Σ_i).

    Args:
        key: A JAX random key.
        f: A mixture of C components in D dimensions.
        shape: The number of draws, or their shape. The result is [*shape, D], or
            [*shape, *words, D] if `f` has the leading axes `words`.

    Example:
        >>> f = Mixture(jnp.zeros(2), jnp.eye(2, 3), jnp.zeros((2, 1)))
        >>> sample(jax.random.key(0), f, (5,)).shape
        (5, 3)
    """
    draws_shape = (shape,) if isinstance(shape, int) else tuple(shape)
    words_shape = jnp.shape(f.logits)[:-1]
    component_key, noise_key = jax.random.split(key)
    chosen = jax.random.categorical(
        component_key, jnp.asarray(f.logits), shape=draws_shape + words_shape
    )

    def select_chosen(field: Float[Array, "*words C D"]) -> Array:
        with_draw_axes = jnp.expand_dims(field, range(len(draws_shape)))
        return jnp.take_along_axis(with_draw_axes, chosen[..., None, None], axis=-2)[..., 0, :]

    means, log_variances = components(f)
    mean = select_chosen(means)
    deviation = jnp.exp(select_chosen(log_variances) / 2)
    return mean + deviation * jax.random.normal(noise_key, mean.shape, mean.dtype)
