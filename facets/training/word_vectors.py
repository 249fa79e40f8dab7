"""Prepares the vectors by which the gate and the anchors compare words.

They have up to three sources: pre-trained vectors, the order of the words in the texts, and a fit
of the counts.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from embedcore.arrays import unit_rows
from embedcore.device_arrays import l2_normalize
from facets.counts import document_frequency
from facets.data import Data

# With no pre-trained vectors: the weight of the vectors from the counts, beside those from word
# order. It is under 1, because word order is what puts "red" near "blue".
_COUNT_WEIGHT = 0.6
# Beside pre-trained vectors, a word that is in this many entities has its vector from word order
# halved, since few uses give a poor one.
_HALF_TRUSTED_FREQUENCY = 10


def word_order_inputs(data: Data) -> np.ndarray:
    """Returns [V, O]: the vectors from word order. O is 0 if the order is not known.

    They know how these texts use a word. GloVe takes "khaki" for trousers and "burgundy" for a
    wine, but in a catalogue of clothes both stand where "red" does.
    """
    if data.contexts is None:  # Despite the name, these are not the entities' contexts.
        return np.zeros((len(data.words), 0), np.float32)
    directions = centred_directions(data.contexts)
    if data.coverage == 0:
        return directions
    frequency = document_frequency(data.counts)
    trust = frequency / (frequency + _HALF_TRUSTED_FREQUENCY)
    return (trust[:, None] * directions).astype(np.float32)


def centred_directions(vectors: np.ndarray) -> np.ndarray:
    """Returns each word's direction from the words' mean. A word with no vector keeps its zeros."""
    has_vector = vectors.any(axis=1, keepdims=True)
    directions = unit_rows(vectors)
    # Counting one word more keeps a lone word from vanishing when it is centred.
    mean = directions.sum(axis=0) / float(has_vector.sum() + 1)
    return unit_rows(directions - mean) * has_vector


def gate_inputs(
    pretrained: Float[Array | np.ndarray, "V P"],
    derived: Float[Array | np.ndarray, "V D"],
    word_order: Float[Array | np.ndarray, "V O"] | None = None,
    is_real: Bool[Array, " V"] | None = None,
) -> Float[Array, "V inputs"]:
    """Returns the word vectors that the gate reads. They are centred, and all of one length.

    `derived` comes from a fit of the counts, so it reflects the words that a word occurs with. It
    is joined with any vectors from `word_order`. If no word has a `pretrained` vector, the gate
    reads the result. Otherwise a ridge regression from it fills in the missing pre-trained vectors.
    A word that is only padding, where `is_real` is false, gets zeros.
    """
    if is_real is None:
        is_real = jnp.ones(len(derived), bool)
    vectors = _centred_on_devices(jnp.asarray(derived), is_real.sum()) * is_real[:, None]
    if word_order is not None and word_order.shape[1] > 0:
        vectors = l2_normalize(jnp.hstack([word_order, _COUNT_WEIGHT * vectors]))

    if pretrained.shape[1] > 0:
        is_covered = jnp.any(pretrained != 0, axis=1, keepdims=True)
        # Counting one word more keeps a lone covered word from vanishing when it is centred.
        targets = _centred_on_devices(jnp.asarray(pretrained), is_covered.sum() + 1)
        features = vectors * is_covered
        gram = features.T @ features + jnp.eye(features.shape[1])
        weights = jnp.linalg.solve(gram, features.T @ targets)
        vectors = jnp.where(is_covered, targets, l2_normalize(vectors @ weights))
    return vectors * vectors.shape[1] ** 0.5  # So that the mean squared entry is 1.


def _centred_on_devices(vectors: Float[Array, "V D"], count: Array) -> Float[Array, "V D"]:
    """Returns each vector's direction from the centre: the directions' sum, over `count`."""
    directions = l2_normalize(vectors)
    return l2_normalize(directions - directions.sum(axis=0) / count)
