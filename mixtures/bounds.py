"""Mixtures of Gaussians, and bounds on the KL divergence between two of them.

Throughout, f = Σ_i p_i·f_i and g = Σ_j q_j·g_j. Leading axes broadcast, as in NumPy.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp, softmax
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice
from mixtures.gaussians import Gaussian, Scalar, gaussian_entropy, gaussian_kl, gaussian_product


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


def _each_pair(
    function: Callable[[Gaussian, Gaussian], Scalar], f: Mixture, g: Mixture
) -> Float[Array, "... i j"]:
    rows = Gaussian(*(jnp.expand_dims(field, -2) for field in components(f)))
    columns = Gaussian(*(jnp.expand_dims(field, -3) for field in components(g)))
    dims = rows.mean.shape[-1], columns.mean.shape[-1]
    require(dims[0] == dims[1], "The mixtures have {} and {} dimensions.".format(*dims))
    return function(rows, columns)


def component_kls(f: Mixture, g: Mixture) -> Float[Array, "... i j"]:
    """KL_ij = KL(f_i ‖ g_j)."""
    return _each_pair(gaussian_kl, f, g)


def product_term(f: Mixture, g: Mixture) -> Float[Array, "... i"]:
    """A_i(g) = log Σ_j q_j·EL_ij."""
    log_el = _each_pair(lambda a, b: gaussian_product(a, b)[1], f, g)
    return logsumexp(log_softmax(g.logits)[..., None, :] + log_el, axis=-1)


def variational_term(f: Mixture, g: Mixture) -> Float[Array, "... i"]:
    """B_i(g) = log Σ_j q_j·exp(−KL_ij)."""
    return logsumexp(log_softmax(g.logits)[..., None, :] - component_kls(f, g), axis=-1)


def log_expected_likelihood(f: Mixture, g: Mixture) -> Scalar:
    """The overlap of two mixtures, and the energy of w2gm (Athiwaratkun & Wilson 2017).

        log ∫ f·g = log Σ_ij p_i·q_j·EL_ij,   where EL_ij = ∫ f_i·g_j

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another. It may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{log_expected_likelihood(f, f):.3f}")
        -1.266
    """
    return logsumexp(log_softmax(f.logits) + product_term(f, g), axis=-1)


def kl_bounds(f: Mixture, g: Mixture) -> tuple[Scalar, Scalar]:
    """Lower and upper bounds on KL(f ‖ g) (Hershey & Olsen 2007; Durrieu et al. 2012).

        lower = Σ_i p_i·(B_i(f) − A_i(g) − H_i), which can be negative
        upper = Σ_i p_i·(A_i(f) − B_i(g) + H_i)

    A is `product_term`, B is `variational_term`, and H_i is the entropy of f_i.

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another. It may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print("{:.3f} {:.3f}".format(*kl_bounds(f, f)))
        -0.153 0.153
    """
    p, entropies = softmax(f.logits), gaussian_entropy(components(f))
    lower = p * (variational_term(f, f) - product_term(f, g) - entropies)
    upper = p * (product_term(f, f) - variational_term(f, g) + entropies)
    return lower.sum(-1), upper.sum(-1)


def kl_approx(f: Mixture, g: Mixture) -> Scalar:
    """GM_KL's estimate of KL(f ‖ g) (arXiv 1911.06118). It can be negative.

        approx = (lower + upper) / 2,   with the bounds of `kl_bounds`

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another. It may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{kl_approx(f, f._replace(means=f.means + 2)):.2f}")
        1.50
    """
    lower, upper = kl_bounds(f, g)
    return (lower + upper) / 2


def kl_variational(f: Mixture, g: Mixture) -> Scalar:
    """The variational estimate of KL(f ‖ g) (Hershey & Olsen 2007), exact for single Gaussians.

        Σ_i p_i·(B_i(f) − B_i(g))

    Unlike `kl_approx`, it never reverses the direction between two concentric Gaussians.

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another. It may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(kl_variational(f, f._replace(means=f.means + 2)))
        2.0
    """
    return jnp.sum(softmax(f.logits) * (variational_term(f, f) - variational_term(f, g)), -1)
