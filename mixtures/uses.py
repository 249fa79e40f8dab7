"""A use of a word as a vector, made from the words around it and never from the word itself.

It joins two views. The topic is an average of the nearby words' vectors. The slot is a small
network's guess at the missing word, from the topic and the four nearest words in their order.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from jaxtyping import Float, Int

from embedcore.search import unit_rows

REACH = 20  # Tokens on either side.
NEAR = REACH + np.array([-2, -1, 1, 2])  # Places in a window.
BLANK = -1  # No token. As an index, it picks the row of zeros that ends a table.

_OFFSETS = np.arange(-REACH, REACH + 1)
_NEARNESS = np.maximum(np.abs(_OFFSETS), 1).astype(np.float32) ** -0.5
_TOPIC_WEIGHT = 0.7  # Beside the slot, which sees the topic too.
_HALF_WEIGHT_FREQUENCY = 3e-4  # Commoner words say less about the topic (Arora et al. 2017).

Windows = Int[np.ndarray, "uses 2*REACH+1"]


class Network(NamedTuple):
    """One hidden layer, and a linear path beside it."""

    frequent: Float[Any, "rows+1 E"]  # Extra inputs for the first words, and one for all others.
    hidden: Float[Any, "inputs H"]
    bias: Float[Any, " H"]
    output: Float[Any, "H D"]
    direct: Float[Any, "inputs D"]


class Projection(NamedTuple):
    """To a space in which the uses of one word vary little, and those of different words much."""

    centre: Float[np.ndarray, " D"]
    matrix: Float[np.ndarray, "D F"]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        return unit_rows((vectors - self.centre) @ self.matrix)


class Encoder(NamedTuple):
    network: Network
    topic: Projection
    slot: Projection


class Lexicon(NamedTuple):
    """What a window's words contribute. Both tables end in a zero, for BLANK."""

    directions: Float[np.ndarray, "words+1 D"]
    weights: Float[np.ndarray, " words+1"]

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
    places = positions[:, None] + _OFFSETS
    is_inside = (places >= first[:, None]) & (places < end[:, None])
    return np.where(is_inside, np.take(tokens, places, mode="clip"), BLANK)


def without_the_word(windows: Windows) -> Windows:
    """Blanks the middle word wherever it stands: a repeat would give it away."""
    return np.where(windows == windows[:, REACH, None], BLANK, windows)


def topics(lexicon: Lexicon, windows: Windows) -> Float[np.ndarray, "uses D"]:
    weights, size = lexicon.weights[windows] * _NEARNESS, len(lexicon.weights)
    starts = np.arange(len(windows) + 1) * windows.shape[1]
    cells = weights.ravel(), np.maximum(windows, 0).ravel(), starts
    return unit_rows(scipy.sparse.csr_array(cells, (len(windows), size)) @ lexicon.directions)


def slots(network: Network, directions: Any, near: Any, topic: Any, xp: Any = np) -> Any:
    """The guess at each missing word. `xp` is `jax.numpy` in training."""
    last = len(network.frequent) - 1
    extra = network.frequent[xp.minimum(near, last)]
    flat = (each.reshape(len(near), -1) for each in (directions[near], extra))
    inputs = xp.concatenate([*flat, topic], axis=1)
    hidden = xp.maximum(inputs @ network.hidden + network.bias, 0)
    return hidden @ network.output + inputs @ network.direct


def views(network: Network, lexicon: Lexicon, windows: Windows) -> tuple[np.ndarray, np.ndarray]:
    """The topic and the slot of each use, both of length 1."""
    topic = topics(lexicon, windows)
    return topic, unit_rows(slots(network, lexicon.directions, windows[:, NEAR], topic))


def encode_uses(encoder: Encoder, lexicon: Lexicon, windows: Windows) -> np.ndarray:
    """[uses, 2·F], of length 1."""
    topic, slot = views(encoder.network, lexicon, windows)
    return unit_rows(np.hstack([_TOPIC_WEIGHT * encoder.topic(topic), encoder.slot(slot)]))
