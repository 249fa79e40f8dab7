"""Prepares the word vectors that the gate reads, whether or not any are pre-trained."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from embedcore.device_arrays import l2_normalize

# With no pre-trained vectors: the weight of the vectors from the counts, beside those from word
# order. It is under 1, because word order is what puts "red" near "blue".
_COUNT_WEIGHT = 0.6


def gate_inputs(
    pretrained: Float[Array | np.ndarray, "V P"],
    derived: Float[Array | np.ndarray, "V D"],
    word_order: Float[Array | np.ndarray, "V O"] | None = None,
    is_real: Bool[Array, " V"] | None = None,
) -> Float[Array, "V inputs"]:
    """Returns the word vectors that the gate reads. They are centred, and all of one length.

    `derived` comes from a fit of the counts, so it reflects the words that a word occurs with. If
    any word has a `pretrained` vector, a ridge regression from `derived` fills in the missing ones.
    If none has, the gate reads `derived` beside any vectors from `word_order`. A word that is only
    padding, where `is_real` is false, gets zeros.
    """
    if is_real is None:
        is_real = jnp.ones(len(derived), bool)
    vectors = _centred_directions(jnp.asarray(derived), is_real.sum()) * is_real[:, None]
    if word_order is not None and word_order.shape[1] > 0:
        vectors = l2_normalize(jnp.hstack([word_order, _COUNT_WEIGHT * vectors]))

    if pretrained.shape[1] > 0:
        is_covered = jnp.any(pretrained != 0, axis=1, keepdims=True)
        # Counting one word more keeps a lone covered word from vanishing when it is centred.
        targets = _centred_directions(jnp.asarray(pretrained), is_covered.sum() + 1)
        features = vectors * is_covered
        gram = features.T @ features + jnp.eye(features.shape[1])
        weights = jnp.linalg.solve(gram, features.T @ targets)
        vectors = jnp.where(is_covered, targets, l2_normalize(vectors @ weights))
    return vectors * vectors.shape[1] ** 0.5  # So that the mean squared entry is 1.


def _centred_directions(vectors: Float[Array, "V D"], count: Array) -> Float[Array, "V D"]:
    """Returns each vector's direction from the mean of the `count` non-zero directions."""
    directions = l2_normalize(vectors)
    return l2_normalize(directions - directions.sum(axis=0) / count)
