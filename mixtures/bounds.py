"""Mixtures of Gaussians, and bounds on the KL divergence between two of them.

Throughout, f = Σ_i p_i·f_i and g = Σ_j q_j·g_j.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
from jax.nn import log_softmax, logsumexp, softmax
from jaxtyping import Array, Float

from mixtures.gaussians import Gaussian, Scalar, gaussian_entropy, gaussian_kl, gaussian_product


class Mixture(NamedTuple):
    """Of JAX arrays in training, and of NumPy arrays in a Model."""

    logits: Float[Any, "*words C"]
    means: Float[Any, "*words C D"]
    log_variances: Float[Any, "*words C #D"]  # [C, D] if diagonal, [C, 1] if spherical


def _components(f: Mixture) -> Gaussian:
    return Gaussian(f.means, f.log_variances)


def _each_pair(
    function: Callable[[Gaussian, Gaussian], Scalar], f: Mixture, g: Mixture
) -> Float[Array, "i j"]:
    over_g = jax.vmap(function, in_axes=(None, 0))
    return jax.vmap(over_g, in_axes=(0, None))(_components(f), _components(g))


def component_kls(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    """KL_ij = KL(f_i ‖ g_j)."""
    return _each_pair(gaussian_kl, f, g)


def product_term(f: Mixture, g: Mixture) -> Float[Array, " i"]:
    """A_i(g) = log Σ_j q_j·EL_ij."""
    log_el = _each_pair(lambda a, b: gaussian_product(a, b)[1], f, g)
    return logsumexp(log_softmax(g.logits) + log_el, axis=1)


def variational_term(f: Mixture, g: Mixture) -> Float[Array, " i"]:
    """B_i(g) = log Σ_j q_j·exp(−KL_ij)."""
    return logsumexp(log_softmax(g.logits) - component_kls(f, g), axis=1)


def log_expected_likelihood(f: Mixture, g: Mixture) -> Scalar:
    """log ∫ f·g = log Σ_ij p_i·q_j·EL_ij."""
    return logsumexp(log_softmax(f.logits) + product_term(f, g))


def kl_bounds(f: Mixture, g: Mixture) -> tuple[Scalar, Scalar]:
    """Lower and upper bounds on KL(f ‖ g) (Hershey & Olsen 2007; Durrieu et al. 2012).

    lower = Σ_i p_i·(B_i(f) − A_i(g) − H_i), which can be negative
    upper = Σ_i p_i·(A_i(f) − B_i(g) + H_i)
    """
    p, entropies = softmax(f.logits), jax.vmap(gaussian_entropy)(_components(f))
    lower = p * (variational_term(f, f) - product_term(f, g) - entropies)
    upper = p * (product_term(f, f) - variational_term(f, g) + entropies)
    return lower.sum(), upper.sum()


def kl_approx(f: Mixture, g: Mixture) -> Scalar:
    """GM_KL's estimate of KL(f ‖ g): the mean of the two bounds. It can be negative."""
    lower, upper = kl_bounds(f, g)
    return (lower + upper) / 2
