"""Learning to encode uses, from the task of telling which word a window has lost."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from embedcore.corpus import Corpus
from embedcore.progress import AtStage, ignore_stage
from mixtures import uses
from mixtures.uses import NEAR, REACH, Encoder, Lexicon, Network, Projection

_HIDDEN = 256
_FREQUENT_WORDS, _FREQUENT_WIDTH = 4000, 32  # Wide windows teach function words little grammar.
_BATCH, _RIVALS = 512, 256  # A use's own word must beat those of the batch's first uses.
_STEPS_A_CHUNK, _MOST_CHUNKS, _PASSES = 50, 70, 2  # At most 1.8 million uses.
_TEMPERATURE = 0.1
_LEARNING_RATE = 3e-3
_SHRINKAGE = 0.05  # Of the mean variance, added to each, so that whitening magnifies no noise.
# Of the variation between words. Where uses hardly vary, whitening alone would erase just the
# directions in which an ambiguous word's do.
_BETWEEN = 0.15
_TOPIC_DROPOUT = 0.2  # Without the topic, the network must read the near words.


def fit_encoder(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    positions: np.ndarray,
    groups: np.ndarray,
    at_stage: AtStage = ignore_stage,
) -> Encoder:
    """Trains the network on the uses at `positions`, and fits the projections to `groups`.

    Each row of `groups` holds positions of one word.
    """
    network = fit_network(rng, corpus, lexicon, positions, at_stage)
    parts = [
        uses.views(network, lexicon, windows_at(corpus, part.ravel()))
        for part in np.array_split(groups, 1 + groups.size // 2**14)
    ]
    topic, slot = (np.vstack(view).reshape(*groups.shape, -1) for view in zip(*parts, strict=True))
    return Encoder(network, discriminant(topic), discriminant(slot))


def windows_at(corpus: Corpus, positions: np.ndarray) -> uses.Windows:
    return uses.without_the_word(uses.stretches(corpus.tokens, corpus.ends, positions))


def discriminant(groups: np.ndarray) -> Projection:
    """Whitens the variation within the groups of [words, uses, D], as Fisher's analysis does.

    Most words have one meaning, so what varies among a word's uses is mostly not meaning.
    """
    means = groups.mean(axis=1, keepdims=True)
    residuals = (groups - means).reshape(-1, groups.shape[-1])
    within = (residuals.T @ residuals).astype(float) / len(residuals)
    variances, axes = np.linalg.eigh(within + _BETWEEN * np.cov(means[:, 0].T))
    scales = (np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-12) ** -0.5
    return Projection(means.mean(axis=(0, 1)), (axes * scales).astype(np.float32))


def fit_network(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    positions: np.ndarray,
    at_stage: AtStage,
) -> Network:
    dim, shape = lexicon.directions.shape[1], (_STEPS_A_CHUNK, _BATCH)
    chunks = int(np.clip(_PASSES * len(positions) // np.prod(shape), 1, _MOST_CHUNKS))
    order = np.resize(rng.permutation(positions), (chunks, np.prod(shape)))
    params = _first_network(rng, len(corpus.words), dim), np.eye(dim, dtype=np.float32)
    state, directions = (params, _adam().init(params)), jnp.asarray(lexicon.directions)
    rates = np.linspace(_LEARNING_RATE, 0, chunks * _STEPS_A_CHUNK, False, dtype=np.float32)
    for number, (part, part_rates) in enumerate(zip(order, np.split(rates, chunks), strict=True)):
        at_stage("learning to read contexts", number / chunks)
        stretches = uses.stretches(corpus.tokens, corpus.ends, part)
        windows = uses.without_the_word(stretches)
        topic = uses.topics(lexicon, windows) * (rng.random((len(part), 1)) > _TOPIC_DROPOUT)
        fields = windows[:, NEAR], topic, stretches[:, REACH]
        batches = [field.reshape(*shape, *field.shape[1:]) for field in fields]
        # Waiting here keeps one chunk in flight while the next is made.
        state = _train_chunk(jax.block_until_ready(state), directions, (*batches, part_rates))
    return jax.tree.map(np.array, state[0][0])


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
    params: tuple[Network, Array], directions: Array, near: Array, topic: Array, words: Array
) -> Array:
    """The cross-entropy of picking each use's word from among rivals, by cosine (InfoNCE)."""

    def unit(vectors: Array) -> Array:
        return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=1, keepdims=True) + 1e-6)

    network, word_map = params
    guesses = unit(uses.slots(network, directions, near, topic, jnp)) / _TEMPERATURE
    answers = unit(directions[words] @ word_map)
    own = jnp.sum(guesses * answers, axis=1)
    rivals = jnp.exp(guesses @ answers[:_RIVALS].T).sum(axis=1)  # Bounded, so it can't overflow.
    return jnp.mean(jnp.log(rivals + jnp.exp(own)) - own)


@functools.cache
def _adam() -> Any:
    import optax  # Slow to import, and no query needs it.

    return optax.scale_by_adam()


@jax.jit
def _train_chunk(state: Any, directions: Array, batches: tuple[Array, ...]) -> Any:
    def step(state: Any, batch: tuple[Array, ...]) -> tuple[Any, None]:
        (params, moments), (*inputs, rate) = state, batch
        gradients = jax.grad(guessing_loss)(params, directions, *inputs)
        updates, moments = _adam().update(gradients, moments)
        return (jax.tree.map(lambda p, u: p - rate * u, params, updates), moments), None

    return jax.lax.scan(step, state, batches)[0]
