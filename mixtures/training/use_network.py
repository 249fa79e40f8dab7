"""Learning to encode uses, from the task of telling which word a window has lost."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from embedcore.corpus import Corpus
from embedcore.linalg import unit
from embedcore.mesh import from_first_process
from embedcore.progress import Stages
from embedcore.threads import ahead
from mixtures import uses
from mixtures.options import Options
from mixtures.uses import OFFSETS, REACH, Attention, Encoder, Lexicon, Network, Projection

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
    stages: Stages,
) -> Encoder:
    """Trains the network on the uses at `positions`, and fits the projections to `groups`.

    Each row of `groups` holds positions of one word.
    """
    nearness = np.maximum(np.abs(OFFSETS), 1) ** -options.nearness_power
    parts = nearness, options.beyond_repeat, options.half_trusted
    attention = Attention(*(np.asarray(part, np.float32) for part in parts))
    lexicon = jax.device_put(lexicon)
    network = _fit_network(rng, corpus, lexicon, attention, positions, options, stages)
    windows = uses.stretches(corpus.tokens, corpus.ends, groups.ravel()).reshape(*groups.shape, -1)
    views = jax.device_get(_views(network, attention, lexicon, windows))
    topic, slot = from_first_process([discriminant(view, options.between_words) for view in views])
    return Encoder(network, topic, slot, attention)


@jax.jit
def _views(network: Network, attention: Attention, lexicon: Lexicon, groups: Array) -> Any:
    def of_group(windows: Array) -> tuple[Array, Array]:
        topic = uses.topics(attention, lexicon, windows)
        return topic, unit(uses.slots(network, lexicon, windows, topic))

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
    stages: Stages,
) -> Network:
    dim, shape = lexicon.directions.shape[1], (_STEPS_A_CHUNK, _BATCH)
    chunks = max(min(_PASSES * len(positions), options.network_uses) // math.prod(shape), 1)
    order = np.resize(rng.permutation(positions), (chunks, math.prod(shape)))
    params = _first_network(rng, len(corpus.words), dim), np.eye(dim, dtype=np.float32)
    leaves, structure = jax.tree.flatten((params, _adam().init(params)))
    rates = np.linspace(_LEARNING_RATE, 0, chunks * _STEPS_A_CHUNK, False, dtype=np.float32)

    def batches(number: int) -> tuple[np.ndarray, ...]:
        windows = uses.stretches(corpus.tokens, corpus.ends, order[number]).reshape(*shape, -1)
        return windows, rates[number * _STEPS_A_CHUNK :][:_STEPS_A_CHUNK]

    def train(leaves: Any, numbers: range) -> Any:
        state = jax.tree.unflatten(structure, leaves)
        for number, chunk in zip(numbers, ahead(batches, numbers, 1), strict=True):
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

    inputs = len(uses.NEAR) * (dim + _FREQUENT_WIDTH) + dim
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
    guesses = unit(uses.slots(network, lexicon, windows, topic)) / _TEMPERATURE
    answers = unit(lexicon.directions[windows[:, REACH]] @ word_map)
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
        topic = uses.topics(attention, lexicon, windows) * (np.arange(_BATCH)[:, None] % 5 > 0)
        gradients = jax.grad(guessing_loss)(params, lexicon, windows, topic)
        updates, moments = _adam().update(gradients, moments)
        return (jax.tree.map(lambda p, u: p - rate * u, params, updates), moments), None

    return jax.lax.scan(step, state, batches)[0]
