"""The window kernel. It stands for `objective.run_loss`, summed over a batch of runs.

It scores each word against each token of its run and each negative, as one matrix, and masks what
lies outside a window. The words stay on the last axis, along which XLA vectorises.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mixtures.bounds import Mixture
from mixtures.kernel.energies import log_energies, log_sum_exp
from mixtures.options import Options


def summed_loss(
    words: Mixture, others: Mixture, weights: Float[Array, "runs tokens words"], options: Options
) -> Array:
    def of_run(words: Mixture, others: Mixture, weights: Array) -> Array:
        true, false = jnp.split(log_energies(words, others, str(options.energy)), [len(weights)])
        if options.loss == "max_margin":
            return jnp.sum(weights * jax.nn.relu(options.margin - true + false))
        gap = jax.nn.logsumexp(false, axis=0) - true
        return jnp.sum(weights * log_sum_exp([gap, jnp.zeros_like(gap)]), axis=0).sum()

    return jax.vmap(of_run)(words, others, weights).sum()
