"""The equations of GM_KL (arXiv 1911.06118), in the paper's order, for one pair of words.

A word is a mixture f = Σ_i p_i·f_i, and its context is g = Σ_j q_j·g_j.

    1. The objective        max_margin_loss     max(0, margin − log E(w, c) + log E(w, negative))
    2. The energy           log_energy          log E(f, g) = −approx
    3. Two approximations   product_term        A_i(g) = log Σ_j q_j·EL_ij
                            variational_term    B_i(g) = log Σ_j q_j·exp(−KL_ij)
    4. The KL's bounds      kl_bounds           lower = Σ_i p_i·(B_i(f) − A_i(g) − H_i)
                                                upper = Σ_i p_i·(A_i(f) − B_i(g) + H_i)
    5. Their mean           kl_approx           approx = (lower + upper) / 2

Here EL_ij = ∫ f_i·g_j, KL_ij = KL(f_i ‖ g_j), and H_i is the entropy of f_i. `gaussians.py` has
their closed forms. The baselines' energies follow the paper's equations, and then come our own.

These formulas are a reconstruction. We did not have the paper's displayed equations, and rebuilt
them from its prose and the bounds that it cites (Hershey & Olsen 2007; Durrieu et al. 2012).

Leading axes broadcast, as in NumPy. In training, the kernel in `fast/` stands in for this file
until you edit an equation.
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

Energy = Callable[[Mixture, Mixture], Scalar]  # A function from a word and a context to log E.


# 1. The objective


def max_margin_loss(
    word: Mixture,
    context: Mixture,
    negative: Mixture,
    *,
    margin: float = 1.0,
    energy: str | Energy = "gm_kl",
) -> Scalar:
    """Returns the paper's objective for one pair, a hinge that w2gm and w2g use too.

        loss = max(0, margin − log E(word, context) + log E(word, negative))

    Args:
        word: A mixture. The leading axes of all three mixtures broadcast.
        context: The mixture of a word that stood near `word`.
        negative: The mixture of a word drawn at random.
        margin: By how much the context's log energy should exceed the negative's.
        energy: As for `log_energy`.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(max_margin_loss(f, f, f._replace(means=f.means + 1), energy="w2g_kl"))
        0.5
    """
    with_context = log_energy(word, context, energy=energy)
    with_negative = log_energy(word, negative, energy=energy)
    return jax.nn.relu(margin - (with_context - with_negative))


# 2. The energy


def log_energy(word: Mixture, context: Mixture, *, energy: str | Energy = "gm_kl") -> Scalar:
    """Returns log E(word, context), which training raises for the pairs that occur.

        gm_kl           −approx KL(w ‖ c)       The paper's energy (arXiv 1911.06118)
        gm_kl_reverse   −approx KL(c ‖ w)       Ours
        w2gm            log ∫ w·c               Athiwaratkun & Wilson 2017
        w2g             log ∫ w·c               Vilnis & McCallum 2014, with one component
        w2g_kl          −KL(w ‖ c), exactly     Vilnis & McCallum 2014, with one component

    Args:
        word: A mixture. Its leading axes broadcast with those of `context`.
        context: Another mixture.
        energy: One of the names above, or a function of one word and one context.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(log_energy(f, f._replace(means=f.means + 2), energy="w2g_kl"))
        -2.0
    """
    if callable(energy):
        return _broadcast_energy(energy, word, context)
    require_choice("energy", energy, ENERGIES)
    if energy in ONE_COMPONENT_ENERGIES:
        require(
            jnp.shape(word.logits)[-1] == 1 and jnp.shape(context.logits)[-1] == 1,
            f"The energy {energy} needs mixtures of one component.",
        )
    return ENERGIES[energy](word, context)


def _gm_kl_energy(word: Mixture, context: Mixture) -> Scalar:
    """Returns the log of the paper's energy, E = exp(−KL(word ‖ context))."""
    return -kl_approx(word, context)


# 3. Two approximations to the KL between mixtures, which has no closed form


def product_term(f: Mixture, g: Mixture) -> Float[Array, "... i"]:
    """Returns the term of the paper's first approximation, by the product of Gaussians.

    A_i(g) = log Σ_j q_j·EL_ij,   where EL_ij = ∫ f_i·g_j
    """
    f_i, g_j = _component_pairs(f, g)
    _, log_el = gaussian_product(f_i, g_j)
    log_q = log_softmax(g.logits)[..., None, :]
    return logsumexp(log_q + log_el, axis=-1)


def variational_term(f: Mixture, g: Mixture) -> Float[Array, "... i"]:
    """Returns the term of the paper's second approximation, the variational one.

    B_i(g) = log Σ_j q_j·exp(−KL_ij),   where KL_ij = KL(f_i ‖ g_j)
    """
    log_q = log_softmax(g.logits)[..., None, :]
    return logsumexp(log_q - component_kls(f, g), axis=-1)


# 4. The lower and the upper bound on the KL


def kl_bounds(f: Mixture, g: Mixture) -> tuple[Scalar, Scalar]:
    """Returns the paper's lower and upper bounds on KL(f ‖ g), which join its two approximations.

        lower = Σ_i p_i·(B_i(f) − A_i(g) − H_i), which can be negative
        upper = Σ_i p_i·(A_i(f) − B_i(g) + H_i)

    A is `product_term`, B is `variational_term`, and H_i is the entropy of f_i (Hershey & Olsen
    2007; Durrieu et al. 2012).

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another mixture, which may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print("{:.3f} {:.3f}".format(*kl_bounds(f, f)))
        -0.153 0.153
    """
    p = softmax(f.logits)
    entropies = gaussian_entropy(components(f))
    lower = jnp.sum(p * (variational_term(f, f) - product_term(f, g) - entropies), axis=-1)
    upper = jnp.sum(p * (product_term(f, f) - variational_term(f, g) + entropies), axis=-1)
    return lower, upper


# 5. The mean of the bounds


def kl_approx(f: Mixture, g: Mixture) -> Scalar:
    """Returns the paper's estimate of KL(f ‖ g), the mean of `kl_bounds`. It can be negative.

        approx = (lower + upper) / 2

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another mixture, which may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{kl_approx(f, f._replace(means=f.means + 2)):.2f}")
        1.50
    """
    lower, upper = kl_bounds(f, g)
    return (lower + upper) / 2


# The energies of the paper's baselines


def log_expected_likelihood(f: Mixture, g: Mixture) -> Scalar:
    """Returns the log of the overlap of two mixtures, which is the baseline w2gm's energy.

        log ∫ f·g = log Σ_ij p_i·q_j·EL_ij,   where EL_ij = ∫ f_i·g_j

    It is from Athiwaratkun & Wilson (2017). With one component it is the energy of w2g.

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another mixture, which may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{log_expected_likelihood(f, f):.3f}")
        -1.266
    """
    return logsumexp(log_softmax(f.logits) + product_term(f, g), axis=-1)


def _w2g_kl_energy(word: Mixture, context: Mixture) -> Scalar:
    """Returns w2g's other energy, the exact −KL between two single Gaussians."""
    return -component_kls(word, context)[..., 0, 0]


# Our departures from the paper


def softmax_loss(
    word: Mixture, context: Mixture, negatives: Mixture, *, energy: str | Energy = "gm_kl"
) -> Scalar:
    """Returns our default loss, which replaces the paper's hinge by a softmax over N negatives.

        loss = −log(E(word, context) / (E(word, context) + Σ_n E(word, negative n)))

    Args:
        word: A mixture. The leading axes of all three mixtures broadcast.
        context: The mixture of a word that stood near `word`.
        negatives: The mixtures of N words drawn at random, with logits [..., N, C].
        energy: As for `log_energy`.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> three = jax.tree.map(lambda field: jnp.stack([field] * 3), f)
        >>> print(f"{jnp.exp(softmax_loss(f, f, three)):.2f}")
        4.00
    """
    require(jnp.ndim(negatives.logits) > 1, "negatives needs a leading axis, even for one.")
    negatives_axis = jnp.ndim(word.logits) - 1
    expanded_word = Mixture(*(jnp.expand_dims(field, negatives_axis) for field in word))
    with_context = log_energy(word, context, energy=energy)
    with_negatives = log_energy(expanded_word, negatives, energy=energy)  # [..., N]
    return jax.nn.softplus(logsumexp(with_negatives, axis=-1) - with_context)


def _reverse_gm_kl_energy(word: Mixture, context: Mixture) -> Scalar:
    """Returns the paper's energy with the KL in the other direction.

    In the paper's direction, the terms in the word alone cancel between the context and the
    negative, so nothing keeps the word's components apart. This direction keeps such terms.
    """
    return -kl_approx(context, word)


def kl_variational(f: Mixture, g: Mixture) -> Scalar:
    """Returns the variational estimate of KL(f ‖ g) (Hershey & Olsen 2007), without the bounds.

        variational = Σ_i p_i·(B_i(f) − B_i(g))

    It is exact for single Gaussians, where the paper's `kl_approx` can even reverse the direction
    between two concentric ones.

    Args:
        f: A mixture of C components in D dimensions, with any leading axes.
        g: Another mixture, which may have another number of components.

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> float(kl_variational(f, f._replace(means=f.means + 2)))
        2.0
    """
    p = softmax(f.logits)
    return jnp.sum(p * (variational_term(f, f) - variational_term(f, g)), axis=-1)


# The energies by name, and helpers

ENERGIES: dict[str, Energy] = {
    "gm_kl": _gm_kl_energy,
    "gm_kl_reverse": _reverse_gm_kl_energy,
    "w2gm": log_expected_likelihood,
    "w2g": log_expected_likelihood,
    "w2g_kl": _w2g_kl_energy,
}


def component_kls(f: Mixture, g: Mixture) -> Float[Array, "... i j"]:
    """Returns KL_ij = KL(f_i ‖ g_j), for every two components."""
    f_i, g_j = _component_pairs(f, g)
    return gaussian_kl(f_i, g_j)


def _component_pairs(f: Mixture, g: Mixture) -> tuple[Gaussian, Gaussian]:
    """Returns the components of `f` as [..., i, 1, D], and those of `g` as [..., 1, j, D]."""
    f_i = Gaussian(*(jnp.expand_dims(field, -2) for field in components(f)))
    g_j = Gaussian(*(jnp.expand_dims(field, -3) for field in components(g)))
    f_dim = f_i.mean.shape[-1]
    g_dim = g_j.mean.shape[-1]
    require(f_dim == g_dim, f"The mixtures have {f_dim} and {g_dim} dimensions.")
    return f_i, g_j


def _broadcast_energy(energy: Energy, word: Mixture, context: Mixture) -> Scalar:
    """Maps a user's energy, which takes one word and one context, over their leading axes."""

    def energy_of_fields(*fields: Array) -> Scalar:
        # `vectorize` passes only arrays: the word's three fields, and then the context's.
        value = energy(Mixture(*fields[:3]), Mixture(*fields[3:]))
        shape = jnp.shape(value)
        require(shape == (), f"An energy returns one number for a pair, not the shape {shape}.")
        return value

    signature = "(i),(i,d),(i,u),(j),(j,d),(j,v)->()"
    return jnp.vectorize(energy_of_fields, signature=signature)(*word, *context)
