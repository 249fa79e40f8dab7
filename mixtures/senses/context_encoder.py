"""A use of a word as a vector, made from the words around it and never from the word itself.

It joins two views. The topic is an average of the nearby words' vectors. The slot is a small
network's guess at the missing word, from the topic and the four nearest words in their order.
"""

import functools
import math
import operator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.arrays import prefetch_map, unit_rows
from embedcore.corpus import Corpus
from embedcore.device_arrays import from_first_process, l2_normalize
from embedcore.progress import StageCallbacks
from mixtures.options import Options

REACH = 20  # Tokens on either side.
NEAR = REACH + np.array([-2, -1, 1, 2])  # Places in a window.
BLANK = -1  # No token. As an index, it picks the row of zeros that ends a table.
OFFSETS = np.arange(-REACH, REACH + 1)

# Stored models depend on these two.
TOPIC_WEIGHT = 0.7  # Beside the slot, which sees the topic too.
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
        return l2_normalize(jnp.matmul(vectors - self.centre, self.matrix, precision="highest"))


class Attention(NamedTuple):
    """How much each token of a window counts."""

    nearness: Float[Any, " 2*REACH+1"]
    beyond: Float[Any, ""]  # Scales a token that is nearer to another use of the same word.
    half_trusted: Float[Any, ""]  # A use with only so many tokens around it has half the length.


class ContextEncoder(NamedTuple):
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
    return l2_normalize(functools.reduce(operator.add, terms))


def slots(network: Network, lexicon: Lexicon, windows: Windows, topic: Array) -> Array:
    """The guess at each missing word, [uses, D]."""
    near = without_the_word(windows)[:, NEAR]
    extra = jnp.asarray(network.frequent)[jnp.minimum(near, len(network.frequent) - 1)]
    flat = (each.reshape(len(near), -1) for each in (jnp.asarray(lexicon.directions)[near], extra))
    inputs = jnp.concatenate([*flat, topic], axis=1)
    hidden = jax.nn.relu(inputs @ network.hidden + network.bias)
    return hidden @ network.output + inputs @ network.direct


def encode(encoder: ContextEncoder, lexicon: Lexicon, windows: Windows) -> Float[Array, "uses 2*D"]:
    """The use vectors, of length 1 at most."""

    def of_chunk(windows: Array) -> Array:
        topic = topics(encoder.attention, lexicon, windows)
        slot = l2_normalize(slots(encoder.network, lexicon, windows, topic))
        known = jnp.sum(without_the_word(windows) != BLANK, axis=1, keepdims=True)
        trust = known / (known + encoder.attention.half_trusted + 1e-9)
        return trust * l2_normalize(
            jnp.hstack([TOPIC_WEIGHT * encoder.topic(topic), encoder.slot(slot)])
        )

    def in_chunks(windows: Array) -> Array:
        chunks = windows.reshape(-1, np.gcd(len(windows), _CHUNK), windows.shape[1])
        return jax.lax.map(of_chunk, chunks).reshape(len(windows), -1)

    with jax.default_matmul_precision("highest"):
        return (in_chunks if jax.default_backend() == "cpu" else of_chunk)(windows)


# MERGED from mixtures/training/use_network.py
# Learning to encode uses, from the task of telling which word a window has lost.


# The network's shape and schedule. Wider and longer did not tell senses apart any better.
_HIDDEN = 256
_FREQUENT_WORDS, _FREQUENT_WIDTH = 4000, 32  # Wide windows teach function words little grammar.
_BATCH, _RIVALS = 512, 256  # A use's own word must beat those of the batch's first uses.
_STEPS_A_CHUNK, _PASSES = 50, 2
_CHUNKS_A_SAVE = 10
_TEMPERATURE, _LEARNING_RATE = 0.1, 3e-3
_SHRINKAGE = 0.05  # Of the mean variance, added to each, so that whitening magnifies no noise.


def fit_encoder(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    positions: np.ndarray,
    groups: np.ndarray,
    options: Options,
    stages: StageCallbacks,
) -> ContextEncoder:
    """Trains the network on the uses at `positions`, and fits the projections to `groups`.

    Each row of `groups` holds positions of one word.
    """
    # Weighting near tokens more, as models of formats 2 and 3 do, lowered the ARI.
    nearness = np.ones(len(OFFSETS))
    parts = nearness, options.beyond_repeat, options.half_trusted
    attention = Attention(*(np.asarray(part, np.float32) for part in parts))
    lexicon = jax.device_put(lexicon)
    network = _fit_network(rng, corpus, lexicon, attention, positions, options, stages)
    windows = stretches(corpus.tokens, corpus.ends, groups.ravel()).reshape(*groups.shape, -1)
    views = jax.device_get(_views(network, attention, lexicon, windows))
    topic, slot = from_first_process([discriminant(view, options.between_words) for view in views])
    return ContextEncoder(network, topic, slot, attention)


@jax.jit
def _views(network: Network, attention: Attention, lexicon: Lexicon, groups: Array) -> Any:
    def of_group(windows: Array) -> tuple[Array, Array]:
        topic = topics(attention, lexicon, windows)
        return topic, l2_normalize(slots(network, lexicon, windows, topic))

    return jax.lax.map(of_group, groups)


def discriminant(groups: np.ndarray, between: float) -> Projection:
    """Whitens the variation within the groups of [words, uses, D], as Fisher's analysis does.

    Most words have one meaning, so what varies among a word's uses is mostly not meaning.
    """
    means = groups.mean(axis=1, keepdims=True)
    residuals = (groups - means).reshape(-1, groups.shape[-1])
    within = (residuals.T @ residuals).astype(float) / len(residuals)
    variances, axes = np.linalg.eigh(within + between * np.cov(means[:, 0].T))
    scales = (np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-12) ** -0.5
    return Projection(means.mean(axis=(0, 1)), (axes * scales).astype(np.float32))


def _fit_network(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    attention: Attention,
    positions: np.ndarray,
    options: Options,
    stages: StageCallbacks,
) -> Network:
    dim, shape = lexicon.directions.shape[1], (_STEPS_A_CHUNK, _BATCH)
    chunks = max(min(_PASSES * len(positions), options.network_uses) // math.prod(shape), 1)
    order = np.resize(rng.permutation(positions), (chunks, math.prod(shape)))
    params = _first_network(rng, len(corpus.words), dim), np.eye(dim, dtype=np.float32)
    leaves, structure = jax.tree.flatten((params, _adam().init(params)))
    rates = np.linspace(_LEARNING_RATE, 0, chunks * _STEPS_A_CHUNK, False, dtype=np.float32)

    def batches(number: int) -> tuple[np.ndarray, ...]:
        windows = stretches(corpus.tokens, corpus.ends, order[number]).reshape(*shape, -1)
        return windows, rates[number * _STEPS_A_CHUNK :][:_STEPS_A_CHUNK]

    def train(leaves: Any, numbers: range) -> Any:
        state = jax.tree.unflatten(structure, leaves)
        for number, chunk in zip(numbers, prefetch_map(batches, numbers, 1), strict=True):
            stages.report("learning to read contexts", number / chunks)
            state = jax.block_until_ready(_train_chunk(state, lexicon, attention, chunk))
        return jax.tree.leaves(state)

    for first in range(0, chunks, _CHUNKS_A_SAVE):
        numbers = range(first, min(first + _CHUNKS_A_SAVE, chunks))
        leaves = stages.keep(f"network-{first}", functools.partial(train, leaves, numbers))
    return jax.tree.unflatten(structure, leaves)[0][0]


def _first_network(rng: np.random.Generator, words: int, dim: int) -> Network:
    def normal(scale: float, *shape: int) -> np.ndarray:
        return scale * rng.standard_normal(shape, np.float32)

    inputs = len(NEAR) * (dim + _FREQUENT_WIDTH) + dim
    return Network(
        frequent=normal(0.1, min(words, _FREQUENT_WORDS) + 1, _FREQUENT_WIDTH),
        hidden=normal(0.3, inputs, _HIDDEN),
        bias=np.zeros(_HIDDEN, np.float32),
        output=normal(0.5 * _HIDDEN**-0.5, _HIDDEN, dim),
        direct=normal(0.05, inputs, dim),
    )


def guessing_loss(
    params: tuple[Network, Array], lexicon: Lexicon, windows: Array, topic: Array
) -> Array:
    """The cross-entropy of picking each use's word from among rivals, by cosine (InfoNCE)."""
    network, word_map = params
    guesses = l2_normalize(slots(network, lexicon, windows, topic)) / _TEMPERATURE
    answers = l2_normalize(lexicon.directions[windows[:, REACH]] @ word_map)
    own = jnp.sum(guesses * answers, axis=1)
    rivals = jnp.exp(guesses @ answers[:_RIVALS].T).sum(axis=1)  # Bounded, so it can't overflow.
    return jnp.mean(jnp.log(rivals + jnp.exp(own)) - own)


@functools.cache
def _adam() -> Any:
    import optax  # Slow to import, and no query needs it.

    return optax.scale_by_adam()


@jax.jit
def _train_chunk(state: Any, lexicon: Lexicon, attention: Attention, batches: Any) -> Any:
    def step(state: Any, batch: tuple[Array, ...]) -> tuple[Any, None]:
        (params, moments), (windows, rate) = state, batch
        # Without the topic, in one use of five, the network must read the near words.
        topic = topics(attention, lexicon, windows) * (np.arange(_BATCH)[:, None] % 5 > 0)
        gradients = jax.grad(guessing_loss)(params, lexicon, windows, topic)
        updates, moments = _adam().update(gradients, moments)
        return (jax.tree.map(lambda p, u: p - rate * u, params, updates), moments), None

    return jax.lax.scan(step, state, batches)[0]
