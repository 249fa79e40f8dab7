"""One Gaussian with a diagonal or spherical covariance. Leading axes broadcast."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jax.lax import stop_gradient
from jaxtyping import Array, Float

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
