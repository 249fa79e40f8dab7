"""Mixtures of Gaussians, and bounds on the KL divergence between two of them.

Throughout, f = Σ_i p_i·f_i and g = Σ_j q_j·g_j. Leading axes broadcast, as in NumPy.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp, softmax
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice
from mixtures.gaussians import (
    Gaussian,
    Mixture,
    Scalar,
    components,
    gaussian_entropy,
    gaussian_kl,
    gaussian_product,
)
from mixtures.options import ONE_COMPONENT_ENERGIES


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


# MERGED from mixtures/energies.py
# Energies and losses, written for one pair of words. `kernel` has their fast forms.


Energy = Callable[[Mixture, Mixture], Scalar]  # From a word and a context to log E.
Loss = Callable[[Scalar, Float[Array, " negatives"]], Scalar]  # From log energies to a pair's loss.


def gm_kl(word: Mixture, context: Mixture) -> Scalar:
    return -kl_approx(word, context)


def gm_kl_reverse(word: Mixture, context: Mixture) -> Scalar:
    return -kl_approx(context, word)


def w2g_kl(word: Mixture, context: Mixture) -> Scalar:
    return -component_kls(word, context)[..., 0, 0]


ENERGIES: dict[str, Energy] = {
    "gm_kl": gm_kl,
    "gm_kl_reverse": gm_kl_reverse,
    "w2gm": log_expected_likelihood,
    "w2g": log_expected_likelihood,
    "w2g_kl": w2g_kl,
}


def log_energy(word: Mixture, context: Mixture, *, energy: str | Energy = "gm_kl") -> Scalar:
    """log E(word, context), which training raises for the pairs that occur.

        gm_kl           −approx KL(w ‖ c)       arXiv 1911.06118
        gm_kl_reverse   −approx KL(c ‖ w)
        w2gm            log ∫ w·c               Athiwaratkun & Wilson 2017
        w2g             log ∫ w·c               Vilnis & McCallum 2014, with one component
        w2g_kl          −KL(w ‖ c), exactly     The same

    Args:
        word: A mixture. Its leading axes broadcast with those of `context`.
        context: Another.
        energy: One of those names, or a function of one word and one context.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(log_energy(f, f._replace(means=f.means + 2), energy="w2g_kl"))
        -2.0
    """
    if callable(energy):
        return _broadcasting(energy)(*word, *context)
    require_choice("energy", energy, ENERGIES)
    counts = jnp.shape(word.logits)[-1], jnp.shape(context.logits)[-1]
    require(
        energy not in ONE_COMPONENT_ENERGIES or counts == (1, 1),
        f"The energy {energy} needs mixtures of one component.",
    )
    return ENERGIES[energy](word, context)


def _broadcasting(energy: Energy) -> Callable[..., Scalar]:
    def of_fields(*fields: Array) -> Scalar:
        result = energy(Mixture(*fields[:3]), Mixture(*fields[3:]))
        shape = jnp.shape(result)
        require(shape == (), f"An energy returns one number for a pair, not the shape {shape}.")
        return result

    return jnp.vectorize(of_fields, signature="(i),(i,d),(i,u),(j),(j,d),(j,v)->()")


def max_margin_loss(
    word: Mixture,
    context: Mixture,
    negative: Mixture,
    *,
    margin: float = 1.0,
    energy: str | Energy = "gm_kl",
) -> Scalar:
    """The loss of all three papers: max(0, margin − log E(w, context) + log E(w, negative)).

    Args:
        word: A mixture. The leading axes of all three broadcast.
        context: The mixture of a word that stood near it.
        negative: That of a word drawn at random.
        margin: By how much the context should win.
        energy: As for `log_energy`.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(max_margin_loss(f, f, f._replace(means=f.means + 1), energy="w2g_kl"))
        0.5
    """
    gap = log_energy(word, context, energy=energy) - log_energy(word, negative, energy=energy)
    return jax.nn.relu(margin - gap)


def softmax_loss(
    word: Mixture, context: Mixture, negatives: Mixture, *, energy: str | Energy = "gm_kl"
) -> Scalar:
    """Our default loss: −log E(w, context) / (E(w, context) + Σ_n E(w, negative n)).

    Args:
        word: A mixture. The leading axes of all three broadcast.
        context: The mixture of a word that stood near it.
        negatives: Those of N words drawn at random, with logits [..., N, C].
        energy: As for `log_energy`.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> three = jax.tree.map(lambda field: jnp.stack([field] * 3), f)
        >>> print(f"{jnp.exp(softmax_loss(f, f, three)):.2f}")
        4.00
    """
    require(jnp.ndim(negatives.logits) > 1, "negatives needs a leading axis, even for one.")
    each = Mixture(*(jnp.expand_dims(field, jnp.ndim(word.logits) - 1) for field in word))
    true = log_energy(word, context, energy=energy)
    false = log_energy(each, negatives, energy=energy)
    return jax.nn.softplus(logsumexp(false, axis=-1) - true)
