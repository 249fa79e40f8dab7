"""The training loss, summed over every pair of a word and a context in a batch.

A batch is made of *runs* of consecutive tokens (see `batches.py`). A run's *words* are the tokens
that it trains. Its *candidates* are all that a word is scored against: the run's tokens, which are
the contexts, and then its negatives.

Begin with `pair_loss`, which applies the equations of `gm_kl.py`. `run_loss` maps it over a run.
`summed_loss` lets the kernel in `fast/` stand in for both, but only while no equation is edited.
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


def pair_loss(word: Mixture, context: Mixture, negatives: Mixture, options: Options) -> Scalar:
    """Returns the loss of one word and one context. The hinge takes one negative, and others N."""
    energy = options.energy
    if callable(options.loss):
        with_context = gm_kl.log_energy(word, context, energy=energy)
        with_negatives = gm_kl.log_energy(word, negatives, energy=energy)
        loss = options.loss(with_context, with_negatives)
        require(jnp.shape(loss) == (), "A loss returns one number for a pair, not an array.")
        return loss
    if options.loss == "max_margin":
        return gm_kl.max_margin_loss(word, context, negatives, margin=options.margin, energy=energy)
    return gm_kl.softmax_loss(word, context, negatives, energy=energy)


def run_loss(
    words: Mixture, candidates: Mixture, weights: Float[Array, "tokens words"], options: Options
) -> Scalar:
    """Returns the weighted sum of `pair_loss` over the pairs of one run."""
    token_count, word_count = weights.shape
    loss_of_pair = functools.partial(pair_loss, options=options)

    def word_loss(word: Mixture, token_weights: Array, context_positions: Array) -> Scalar:
        contexts = _select(candidates, context_positions)
        if options.loss == "max_margin":  # Each context's position has a negative of its own.
            negatives = _select(candidates, token_count + context_positions)
            losses = jax.vmap(loss_of_pair, in_axes=(None, 0, 0))(word, contexts, negatives)
        else:  # All contexts share the negatives.
            negatives = _select(candidates, slice(token_count, None))
            losses = jax.vmap(loss_of_pair, in_axes=(None, 0, None))(word, contexts, negatives)
        return jnp.sum(token_weights[context_positions] * losses)

    is_spherical = jnp.shape(words.log_variances)[-1] == 1
    if is_spherical:
        # Scoring every word against every token is one matrix product. The weights mask the extras.
        all_positions = jnp.arange(token_count)
        return jax.vmap(word_loss, in_axes=(0, 1, None))(words, weights, all_positions).sum()
    window_length = token_count - word_count + 1
    window_positions = jnp.arange(word_count)[:, None] + jnp.arange(window_length)
    return jax.vmap(word_loss, in_axes=(0, 1, 0))(words, weights, window_positions).sum()


def _select(table: Mixture, rows: Array | slice) -> Mixture:
    return jax.tree.map(lambda field: jnp.asarray(field)[rows], table)


def summed_loss(
    words: Mixture,
    candidates: Mixture,
    weights: Float[Array, "runs tokens words"],
    options: Options,
) -> Scalar:
    """Returns the sum of `run_loss` over a batch, computed by the kernel if that may stand in."""
    reason = why_not_the_kernel(options)
    if not reason and any(field.dtype != np.float32 for field in (*words, *candidates)):
        reason = "the mixtures are not float32"
    if not reason:
        return window.summed_loss(words, candidates, weights, options)

    has_user_function = callable(options.energy) or callable(options.loss)
    if not has_user_function:
        warnings.warn(
            f"The energy {options.energy} trains by the plain equations, which are slower than "
            f"the kernel: {reason}.",
            stacklevel=1,
        )
    return jax.vmap(functools.partial(run_loss, options=options))(words, candidates, weights).sum()


def why_not_the_kernel(options: Options) -> str:
    """Returns the reason that the plain equations must train, or "" if the kernel may."""
    if callable(options.energy):
        return "the energy is your own"
    if callable(options.loss):
        return "the loss is your own"
    edited = describe_edits(digests.OF_KERNEL)
    return f"you have edited {edited}" if edited else ""


def window_weights(
    documents: Int[Array, " tokens"], reach: Int[Array, " words"], options: Options
) -> Float[Array, "tokens words"]:
    """Returns the weight of each token of a run as a context of each word.

    It is 0 for the word itself, beyond the word's `reach`, and outside the word's document.
    """
    size = options.window
    word_documents = documents[size:-size]
    word_positions = size + jnp.arange(len(reach))
    distances = jnp.abs(jnp.arange(len(documents))[:, None] - word_positions)
    is_in_window = (distances > 0) & (distances <= reach)
    is_in_document = (documents[:, None] == word_documents) & (word_documents != NO_DOCUMENT)
    is_pair = is_in_window & is_in_document
    if options.window_shape == "dynamic":
        return is_pair.astype(jnp.float32)
    return jnp.where(is_pair, (size + 1 - distances) / size, 0)
