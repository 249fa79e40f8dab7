"""A use of a word as a vector, made from the words around it and never from the word itself.

It joins two views. The topic is an average of the nearby words' vectors. The slot is a small
network's guess at the missing word, from the topic and the four nearest words in their order.
"""

import functools
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.linalg import unit
from embedcore.search import unit_rows

REACH = 20  # Tokens on either side.
NEAR = REACH + np.array([-2, -1, 1, 2])  # Places in a window.
BLANK = -1  # No token. As an index, it picks the row of zeros that ends a table.
OFFSETS = np.arange(-REACH, REACH + 1)

# Stored models depend on these two.
_TOPIC_WEIGHT = 0.7  # Beside the slot, which sees the topic too.
_HALF_WEIGHT_FREQUENCY = 3e-4  # Commoner words say less about the topic (Arora et al. 2017).
_CHUNK = 1024  # Uses whose arrays stay in a CPU's cache.

Windows = Int[Any, "uses 2*REACH+1"]  # Tokens, with the word in the middle.


class Network(NamedTuple):
    """One hidden layer, and a linear path beside it."""

    frequent: Float[Any, "rows+1 E"]  # Extra inputs for the first words, and one for all others.
    hidden: Float[Any, "inputs H"]
    bias: Float[Any, " H"]
    output: Float[Any, "H D"]
    direct: Float[Any, "inputs D"]


class Projection(NamedTuple):
    """To a space in which the uses of one word vary little, and those of different words much."""

    centre: Float[Any, " D"]
    matrix: Float[Any, "D F"]

    def __call__(self, vectors: Array) -> Array:
        return unit(jnp.matmul(vectors - self.centre, self.matrix, precision="highest"))


class Attention(NamedTuple):
    """How much each token of a window counts."""

    nearness: Float[Any, " 2*REACH+1"]
    beyond: Float[Any, ""]  # Scales a token that is nearer to another use of the same word.
    half_trusted: Float[Any, ""]  # A use with only so many tokens around it has half the length.


class Encoder(NamedTuple):
    network: Network
    topic: Projection
    slot: Projection
    attention: Attention


class Lexicon(NamedTuple):
    """What a window's words contribute. Both tables end in a zero, for BLANK."""

    directions: Float[Any, "words+1 D"]
    weights: Float[Any, " words+1"]

    @classmethod
    def of(cls, vectors: np.ndarray, counts: np.ndarray) -> "Lexicon":
        weights = rarity_weights(counts, _HALF_WEIGHT_FREQUENCY)
        directions = np.pad(unit_rows(vectors).astype(np.float32), ((0, 1), (0, 0)))
        return cls(directions, np.pad(weights.astype(np.float32), (0, 1)))


def rarity_weights(counts: np.ndarray, half_weight_frequency: float) -> np.ndarray:
    """a / (a + frequency): near 1 for a rare word, and a half at the frequency a."""
    return 1 / (1 + counts / counts.sum() / half_weight_frequency)


def stretches(tokens: np.ndarray, ends: np.ndarray, positions: np.ndarray) -> Windows:
    """The tokens around each position, BLANK beyond its document. `ends` is as in a Corpus."""
    document = ends.searchsorted(positions, side="right")
    first, end = np.where(document > 0, ends[document - 1], 0), ends[document]
    windows = np.take(tokens, positions[:, None] + OFFSETS, mode="clip").astype(
        np.int32, copy=False
    )
    cut = np.flatnonzero((positions - REACH < first) | (positions + REACH >= end))
    places = positions[cut, None] + OFFSETS
    is_inside = (places >= first[cut, None]) & (places < end[cut, None])
    windows[cut] = np.where(is_inside, windows[cut], BLANK)
    return windows


def without_the_word(windows: Windows) -> Windows:
    """Blanks the middle word wherever it stands: a repeat would give it away."""
    return windows + (BLANK - windows) * (windows == windows[:, REACH, None])


def token_weights(attention: Attention, lexicon: Lexicon, windows: Windows) -> Array:
    """[uses, 2·REACH + 1]"""
    repeats = jnp.where(windows == windows[:, REACH, None], OFFSETS, 0)
    after = jnp.where(repeats > 0, repeats, 2 * REACH).min(axis=1, keepdims=True)
    before = jnp.where(repeats < 0, repeats, -2 * REACH).max(axis=1, keepdims=True)
    is_own = (before <= 2 * OFFSETS) & (after >= 2 * OFFSETS)
    rarity = jnp.asarray(lexicon.weights)[without_the_word(windows)]
    return rarity * attention.nearness * jnp.where(is_own, 1, attention.beyond)


def topics(attention: Attention, lexicon: Lexicon, windows: Windows) -> Float[Array, "uses D"]:
    weights, directions = (
        token_weights(attention, lexicon, windows),
        jnp.asarray(lexicon.directions),
    )
    rows = jnp.maximum(windows, 0)
    # A sum of separate terms fuses into one loop, where a reduction would store every row.
    terms = (
        weights[:, at, None] * directions.at[rows[:, at]].get(mode="promise_in_bounds")
        for at in np.flatnonzero(OFFSETS)
    )
    return unit(functools.reduce(operator.add, terms))


def slots(network: Network, lexicon: Lexicon, windows: Windows, topic: Array) -> Array:
    """The guess at each missing word, [uses, D]."""
    near = without_the_word(windows)[:, NEAR]
    extra = jnp.asarray(network.frequent)[jnp.minimum(near, len(network.frequent) - 1)]
    flat = (each.reshape(len(near), -1) for each in (jnp.asarray(lexicon.directions)[near], extra))
    inputs = jnp.concatenate([*flat, topic], axis=1)
    hidden = jax.nn.relu(inputs @ network.hidden + network.bias)
    return hidden @ network.output + inputs @ network.direct


def encode(encoder: Encoder, lexicon: Lexicon, windows: Windows) -> Float[Array, "uses 2*D"]:
    """The use vectors, of length 1 at most."""

    def of_chunk(windows: Array) -> Array:
        topic = topics(encoder.attention, lexicon, windows)
        slot = unit(slots(encoder.network, lexicon, windows, topic))
        known = jnp.sum(without_the_word(windows) != BLANK, axis=1, keepdims=True)
        trust = known / (known + encoder.attention.half_trusted + 1e-9)
        return trust * unit(jnp.hstack([_TOPIC_WEIGHT * encoder.topic(topic), encoder.slot(slot)]))

    def in_chunks(windows: Array) -> Array:
        chunks = windows.reshape(-1, np.gcd(len(windows), _CHUNK), windows.shape[1])
        return jax.lax.map(of_chunk, chunks).reshape(len(windows), -1)

    with jax.default_matmul_precision("highest"):
        return (in_chunks if jax.default_backend() == "cpu" else of_chunk)(windows)
