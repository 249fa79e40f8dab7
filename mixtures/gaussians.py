"""One Gaussian with a diagonal or spherical covariance. Leading axes broadcast."""

import math
from typing import NamedTuple

import jax.numpy as jnp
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
    gap = b.mean - a.mean
    product = Gaussian(
        mean=a.mean + jnp.exp(a.log_variance - log_sum) * gap,
        log_variance=a.log_variance + b.log_variance - log_sum,
    )
    return product, -0.5 * jnp.sum(LOG_2PI + log_sum + gap**2 * jnp.exp(-log_sum), axis=-1)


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
    distance = (a.mean - b.mean) ** 2 * jnp.exp(-b.log_variance)
    return 0.5 * jnp.sum(jnp.expm1(log_ratio) - log_ratio + distance, axis=-1)


def gaussian_entropy(a: Gaussian) -> Scalar:
    """The entropy in nats: H(a) = ½ Σ_d 1 + log 2πσ².

    Args:
        a: A mean [..., D], and log variances [..., D] or [..., 1].

    Example:
        >>> print(f"{gaussian_entropy(Gaussian(jnp.zeros(2), jnp.zeros(1))):.3f}")
        2.838
    """
    return 0.5 * jnp.sum(1 + LOG_2PI + a.log_variance + jnp.zeros_like(a.mean), axis=-1)
