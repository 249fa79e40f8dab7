"""The window kernel. It stands for `objective.run_loss`, summed over a batch of runs.

Spherical words are scored against every token and negative of their run, as one matrix, in which
the weights mask what lies outside a window. Diagonal ones cost far more a pair, so they are scored
only along the band of their windows. The words stay on the last axis, along which XLA vectorises.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from mixtures.bounds import Mixture
from mixtures.kernel.energies import log_energies
from mixtures.options import Options


def summed_loss(
    words: Mixture, others: Mixture, weights: Float[Array, "runs tokens words"], options: Options
) -> Array:
    """`weights` must be 0 outside a word's window, and at the word itself."""
    (_, tokens, size), energy = weights.shape, str(options.energy)
    is_hinge = options.loss == "max_margin"
    if words.log_variances.shape[-1] == 1:
        true, false = jnp.split(log_energies(words, others, energy), [tokens], 1)
    else:
        shifts = tuple(shift for shift in range(2 * options.window + 1) if shift != options.window)
        weights = weights[:, np.add.outer(shifts, range(size)), np.arange(size)]
        contexts, negatives = zip(*(jnp.split(field, [tokens], 1) for field in others), strict=True)
        true = log_energies(words, Mixture(*contexts), energy, shifts, is_hinge)
        false = log_energies(
            words, Mixture(*negatives), energy, shifts if is_hinge else (), is_hinge
        )
    if is_hinge:
        return jnp.sum(weights * jax.nn.relu(options.margin - true + false))
    gap = jax.nn.logsumexp(false, axis=1, keepdims=True) - true
    # The softplus, with one exp that its gradient reuses.
    losses = jnp.where(gap > 0, gap, 0) + jnp.log(1 + jnp.exp(jnp.where(gap > 0, -gap, gap)))
    return jnp.sum(weights * losses, axis=1).sum()
