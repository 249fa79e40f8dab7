"""One Gaussian with a diagonal or spherical covariance."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

LOG_2PI = math.log(2 * math.pi)

Scalar = Float[Array, ""]


class Gaussian(NamedTuple):
    mean: Float[Array, " D"]
    log_variance: Float[Array, " #D"]  # [D] if diagonal, [1] if spherical


def gaussian_product(a: Gaussian, b: Gaussian) -> tuple[Gaussian, Scalar]:
    """The Gaussian and the log scale for which a·b = exp(log_scale)·Gaussian.

    The scale is the expected likelihood, EL = ∫ a·b = N(μ_a; μ_b, Σ_a + Σ_b).
    """
    log_sum = jnp.logaddexp(a.log_variance, b.log_variance)
    gap = b.mean - a.mean
    product = Gaussian(
        mean=a.mean + jnp.exp(a.log_variance - log_sum) * gap,
        log_variance=a.log_variance + b.log_variance - log_sum,
    )
    return product, -0.5 * jnp.sum(LOG_2PI + log_sum + gap**2 * jnp.exp(-log_sum))


def gaussian_kl(a: Gaussian, b: Gaussian) -> Scalar:
    """KL(a ‖ b) = ½ Σ_d σ²_a/σ²_b − 1 − log(σ²_a/σ²_b) + (μ_a − μ_b)²/σ²_b.

    >>> unit = jnp.zeros(1)
    >>> float(gaussian_kl(Gaussian(jnp.array([2.0]), unit), Gaussian(jnp.array([0.0]), unit)))
    2.0
    """
    log_ratio = a.log_variance - b.log_variance
    distance = (a.mean - b.mean) ** 2 * jnp.exp(-b.log_variance)
    return 0.5 * jnp.sum(jnp.expm1(log_ratio) - log_ratio + distance)


def gaussian_entropy(a: Gaussian) -> Scalar:
    """H(a) = ½ Σ_d 1 + log 2πσ²."""
    return 0.5 * jnp.sum(jnp.broadcast_to(1 + LOG_2PI + a.log_variance, a.mean.shape))
