"""Energies and losses, written for one pair of words. `kernel` has their fast forms."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.nn import logsumexp
from jaxtyping import Array, Float

from embedcore.errors import require, require_choice
from mixtures.bounds import Mixture, component_kls, kl_approx, log_expected_likelihood
from mixtures.gaussians import Scalar
from mixtures.options import ONE_COMPONENT_ENERGIES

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
