"""What training lowers: the loss of every pair of a word and a context, in runs of tokens.

`pair_loss` defines it by the plain equations, and `run_loss` maps that over a run's pairs. The
kernel stands in for them only while no equation has been edited.
"""

import functools
import warnings

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.errors import require
from embedcore.fingerprints import describe_edits
from mixtures import digests, gm_kl
from mixtures.fast import window
from mixtures.gaussians import Mixture, Scalar
from mixtures.options import Options
from mixtures.training.batches import NO_DOCUMENT

Weights = Float[Array, "tokens words"]


def window_weights(
    documents: Int[Array, " tokens"], reach: Int[Array, " words"], options: Options
) -> Weights:
    """The weight of each (context, word) pair of a run: 0 outside the window or the document."""
    size, own = options.window, documents[options.window : -options.window]
    distance = jnp.abs(jnp.arange(len(documents))[:, None] - size - jnp.arange(len(reach)))
    paired = (distance > 0) & (distance <= reach) & (documents[:, None] == own)
    paired &= own != NO_DOCUMENT
    if options.window_shape == "dynamic":
        return paired.astype(jnp.float32)
    return jnp.where(paired, (size + 1 - distance) / size, 0)


def pair_loss(word: Mixture, context: Mixture, negatives: Mixture, options: Options) -> Scalar:
    """The loss of one word and one context. The hinge takes one negative, and others take N."""
    energy = options.energy
    if options.loss == "max_margin":
        margin = options.margin
        return gm_kl.max_margin_loss(word, context, negatives, margin=margin, energy=energy)
    if isinstance(options.loss, str):
        return gm_kl.softmax_loss(word, context, negatives, energy=energy)
    true = gm_kl.log_energy(word, context, energy=energy)
    false = gm_kl.log_energy(word, negatives, energy=energy)
    loss = options.loss(true, false)
    require(jnp.shape(loss) == (), "A loss returns one number for a pair, not an array.")
    return loss


def run_loss(words: Mixture, others: Mixture, weights: Weights, options: Options) -> Array:
    """The summed loss of one run. `others` holds the run's tokens, then its negatives."""
    tokens, word_count = weights.shape
    # Under the hinge, each context's place has a negative of its own. Otherwise all are shared.
    is_hinge = options.loss == "max_margin"
    of_pair = functools.partial(pair_loss, options=options)
    of_contexts = jax.vmap(of_pair, in_axes=(None, 0, 0 if is_hinge else None))

    def of_word(word: Mixture, its_weights: Array, places: Array) -> Scalar:
        contexts = _rows(others, places)
        negatives = _rows(others, tokens + places if is_hinge else slice(tokens, None))
        return jnp.sum(its_weights[places] * of_contexts(word, contexts, negatives))

    if jnp.shape(words.log_variances)[-1] == 1:
        # Spherical words meet every token of the run, as that is one matrix product.
        return jax.vmap(of_word, (0, 1, None))(words, weights, jnp.arange(tokens)).sum()
    windows = jnp.arange(word_count)[:, None] + jnp.arange(tokens - word_count + 1)
    return jax.vmap(of_word, (0, 1, 0))(words, weights, windows).sum()


def summed_loss(words: Mixture, others: Mixture, weights: Array, options: Options) -> Array:
    """Over a batch of runs, by the kernel if it may stand in."""
    reason = why_not_the_kernel(options)
    if not reason and any(field.dtype != np.float32 for field in (*words, *others)):
        reason = "the mixtures are not float32"
    if not reason:
        return window.summed_loss(words, others, weights, options)
    if isinstance(options.energy, str) and isinstance(options.loss, str):
        warnings.warn(
            f"The energy {options.energy} trains by the plain equations, which are slower than "
            f"the kernel: {reason}.",
            stacklevel=1,
        )
    return jax.vmap(functools.partial(run_loss, options=options))(words, others, weights).sum()


def why_not_the_kernel(options: Options) -> str:
    """The reason that the plain equations train, or "" if the kernel does."""
    if callable(options.energy):
        return "the energy is your own"
    if callable(options.loss):
        return "the loss is your own"
    edited = describe_edits(digests.OF_KERNEL)
    return f"you have edited {edited}" if edited else ""


def _rows(table: Mixture, rows: Array | slice) -> Mixture:
    return jax.tree.map(lambda field: jnp.asarray(field)[rows], table)
