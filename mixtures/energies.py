"""Energies and losses, written for one word at a time. `kernel` is their fast form."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice
from mixtures.bounds import Mixture, component_kls, kl_approx, log_expected_likelihood
from mixtures.gaussians import Scalar

ENERGIES: dict[str, Callable[[Mixture, Mixture], Scalar]] = {
    "gm_kl": lambda word, context: -kl_approx(word, context),
    "gm_kl_reverse": lambda word, context: -kl_approx(context, word),
    "w2gm": log_expected_likelihood,
    "w2g": log_expected_likelihood,
    "w2g_kl": lambda word, context: -component_kls(word, context)[0, 0],
}
ONE_COMPONENT_ENERGIES = ("w2g", "w2g_kl")


def log_energy(word: Mixture, context: Mixture, *, energy: str = "gm_kl") -> Scalar:
    """log E(word, context).

    | `energy`      | log E(w, c)                  |
    | gm_kl         | −approx KL(w ‖ c)            |
    | gm_kl_reverse | −approx KL(c ‖ w)            |
    | w2gm, w2g     | log ∫ w·c                    |
    | w2g_kl        | −KL(w ‖ c), exactly          |
    """
    require_choice("energy", energy, ENERGIES)
    require(
        energy not in ONE_COMPONENT_ENERGIES or len(word.logits) == len(context.logits) == 1,
        f"The energy {energy} needs mixtures of one component.",
    )
    return ENERGIES[energy](word, context)


def max_margin_loss(
    word: Mixture,
    context: Mixture,
    negative: Mixture,
    *,
    margin: float = 1.0,
    energy: str = "gm_kl",
) -> Scalar:
    """max(0, margin − log E(word, context) + log E(word, negative))."""
    gap = log_energy(word, context, energy=energy) - log_energy(word, negative, energy=energy)
    return jax.nn.relu(margin - gap)


def softmax_loss(
    word: Mixture, context: Mixture, negatives: Mixture, *, energy: str = "gm_kl"
) -> Scalar:
    """−log E(word, context) / (E(word, context) + Σ_n E(word, negative n))."""
    true = log_energy(word, context, energy=energy)
    false = jax.vmap(lambda negative: log_energy(word, negative, energy=energy))(negatives)
    return jax.nn.softplus(logsumexp(false) - true)


def senses_of(word: Mixture) -> Mixture:
    """Each component as a mixture of its own, on a new leading axis."""
    return Mixture(
        jnp.zeros_like(word.logits)[..., None],
        word.means[..., None, :],
        word.log_variances[..., None, :],
    )


def one_sense_loss(
    logits: Float[Array, "C ..."], losses: Float[Array, "C ..."], sharpness: float
) -> Float[Array, "..."]:
    """−(1/β)·log Σ_i p_i·exp(−β·L_i), where L_i is the loss of a whole window under sense i.

    Its gradient trains each sense in proportion to its posterior given the window.
    """
    return -logsumexp(log_softmax(logits, axis=0) - sharpness * losses, axis=0) / sharpness
