"""The window kernel: the loss of every window in a run of tokens, from rows gathered once.

It scores each word against each token of the run and each negative, as one matrix, and masks
what lies outside a window. The words stay on the last axis, along which XLA vectorises.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.errors import require
from mixtures.bounds import Mixture
from mixtures.energies import one_sense_loss, senses_of
from mixtures.kernel.energies import by_component, log_energies, log_sum_exp
from mixtures.options import Options
from mixtures.training.sampling import NO_DOCUMENT


def window_weights(
    documents: Int[Array, " tokens"], reach: Int[Array, " words"], options: Options
) -> Float[Array, "tokens words"]:
    """The weight of each (context, word) pair of a run: 0 outside the window or the document."""
    window, own = options.window, documents[options.window : -options.window]
    distance = jnp.abs(jnp.arange(len(documents))[:, None] - window - jnp.arange(len(reach)))
    paired = (distance > 0) & (distance <= reach) & (documents[:, None] == own)
    paired &= own != NO_DOCUMENT
    if options.window_shape == "dynamic":
        return paired.astype(jnp.float32)
    return jnp.where(paired, (window + 1 - distance) / window, 0)


def run_loss(
    words: Mixture, others: Mixture, weights: Float[Array, "tokens words"], options: Options
) -> Array:
    """The summed loss of one run. `others` holds the run's tokens, then its negatives."""
    tokens, (count, components) = len(weights), words.logits.shape
    logits, chooses_sense = words.logits.T, options.sense_sharpness > 0 and components > 1
    if chooses_sense:
        words = jax.tree.map(by_component, senses_of(words))
        weights = jnp.tile(weights, (1, components))

    energies = log_energies(words, others, options.energy, is_exact=callable(options.loss))
    true, false = energies[:tokens], energies[tokens:]
    if callable(options.loss):
        losses = jax.vmap(jax.vmap(options.loss), (0, None))(true, false.T)
        require(losses.shape == true.shape, "A loss returns one number for a pair, not an array.")
    elif options.loss == "max_margin":
        losses = jax.nn.relu(options.margin - true + false)
    else:
        gap = jax.nn.logsumexp(false, axis=0) - true
        losses = log_sum_exp([gap, jnp.zeros_like(gap)])
    losses = jnp.sum(weights * losses, axis=0)

    if chooses_sense:
        losses = one_sense_loss(logits, losses.reshape(components, count), options.sense_sharpness)
    return losses.sum()
