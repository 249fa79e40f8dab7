"""The context encoder, which turns a use of a word into a vector. It is not in the paper.

A *use* is one occurrence of a word. Its *window* is the ids of the tokens around it, with the word
in the middle. The encoder reads the window, but never the word itself, and joins two views of it:

- The *topic* is an average of the surrounding words' vectors, in which rare words weigh most.
- The *slot* is a small network's guess at the hidden word, from the topic and from the four nearest
  words in their order.

Begin with `encode`. `fit_encoder` trains the network, on `guessing_loss`.
"""

import functools
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from embedcore.arrays import prefetch_map, unit_rows
from embedcore.corpus import Corpus
from embedcore.device_arrays import from_first_process, in_batches, l2_normalize, look_up
from embedcore.errors import require
from embedcore.progress import StageCallbacks
from mixtures.options import Options

if TYPE_CHECKING:
    import optax

REACH = 20  # A window has this many tokens on either side, so the word is at this index.
OFFSETS = np.arange(-REACH, REACH + 1)  # Each token's position, relative to the word.
NEAR = REACH + np.array([-2, -1, 1, 2])  # The indices of the tokens that the network reads.
BLANK = -1  # The id of no token. As an index, it picks the zeros that end a Lexicon's tables.

# Stored models depend on these two.
TOPIC_WEIGHT = 0.7  # The slot has the weight 1, and the network sees the topic too.
_HALF_WEIGHT_FREQUENCY = 3e-4  # Commoner words tell less about the topic (Arora et al. 2017).

_ENCODED_USES = 2048  # At a time, by `encode_all`.
_CPU_CHUNK_USES = 1024  # The arrays of this many uses stay in a CPU's cache.

Windows = Int[Any, "uses 2*REACH+1"]


# The encoder's parameters. Their fields' names are keys in a stored model.


class Network(NamedTuple):
    """The network that guesses a hidden word: one hidden layer, and a linear path beside it."""

    # A learned embedding for each of the commonest words, and a last one that all others share.
    frequent: Float[Any, "rows+1 E"]
    hidden: Float[Any, "inputs H"]
    bias: Float[Any, " H"]
    output: Float[Any, "H D"]
    direct: Float[Any, "inputs D"]


class Projection(NamedTuple):
    """An affine map, whose results are scaled to length 1."""

    centre: Float[Any, " D"]
    matrix: Float[Any, "D F"]

    def __call__(self, vectors: Array) -> Array:
        return l2_normalize(jnp.matmul(vectors - self.centre, self.matrix, precision="highest"))


class Attention(NamedTuple):
    """The fixed numbers that set how much each token of a window counts."""

    # A weight for each position. New models weight all positions equally. The field remains
    # because stored models have other values.
    nearness: Float[Any, " 2*REACH+1"]
    # The factor on a token that is nearer to another use of the same word.
    beyond: Float[Any, ""]
    # A use with only this many known tokens around it gets a vector of length ½.
    half_trusted: Float[Any, ""]


class ContextEncoder(NamedTuple):
    """All that `encode` needs, apart from the words' own vectors."""

    network: Network
    topic: Projection
    slot: Projection
    attention: Attention


class Lexicon(NamedTuple):
    """Each word's direction, and its weight in a topic. Both tables end in zeros, for BLANK."""

    directions: Float[Any, "words+1 D"]
    weights: Float[Any, " words+1"]

    @classmethod
    def of(cls, vectors: np.ndarray, counts: np.ndarray) -> "Lexicon":
        directions = unit_rows(vectors).astype(np.float32)
        weights = rarity_weights(counts, _HALF_WEIGHT_FREQUENCY).astype(np.float32)
        return cls(directions=np.pad(directions, ((0, 1), (0, 0))), weights=np.pad(weights, (0, 1)))


def rarity_weights(counts: np.ndarray, half_weight_frequency: float) -> np.ndarray:
    """Returns a / (a + frequency), which is near 1 for a rare word, and ½ at the frequency a."""
    frequencies = counts / counts.sum()
    return 1 / (1 + frequencies / half_weight_frequency)


# Encoding


def encode(encoder: ContextEncoder, lexicon: Lexicon, windows: Windows) -> Float[Array, "uses 2*D"]:
    """Returns the use vectors. Each is shorter than 1, and a short context makes it shorter."""

    def encode_chunk(chunk: Array) -> Array:
        topic = _topics(encoder.attention, lexicon, chunk)
        slot = l2_normalize(_slots(encoder.network, lexicon, chunk, topic))
        both_views = jnp.hstack([TOPIC_WEIGHT * encoder.topic(topic), encoder.slot(slot)])
        known_tokens = jnp.sum(without_the_word(chunk) != BLANK, axis=1, keepdims=True)
        length = known_tokens / (known_tokens + encoder.attention.half_trusted + 1e-9)
        return length * l2_normalize(both_views)

    with jax.default_matmul_precision("highest"):
        if jax.default_backend() != "cpu":
            return encode_chunk(windows)
        use_count, window_length = windows.shape
        chunks = windows.reshape(-1, np.gcd(use_count, _CPU_CHUNK_USES), window_length)
        return jax.lax.map(encode_chunk, chunks).reshape(use_count, -1)


_jitted_encode = jax.jit(encode)


def encode_all(
    encoder: ContextEncoder | None, lexicon: Lexicon, windows: Windows
) -> Float[np.ndarray, "uses 2*D"]:
    """Does what `encode` does for any number of uses, with little compiling."""
    require(encoder is not None, "This model's corpus was too small to train the context encoder.")
    encode_batch = functools.partial(_jitted_encode, *jax.device_put((encoder, lexicon)))
    return in_batches(encode_batch, windows.astype(np.int32), _ENCODED_USES)


def _topics(attention: Attention, lexicon: Lexicon, windows: Windows) -> Float[Array, "uses D"]:
    """Returns the direction of the weighted sum of each window's word vectors."""
    weights = _token_weights(attention, lexicon, windows)
    directions = jnp.asarray(lexicon.directions)[windows]  # [uses, positions, D]
    return l2_normalize(jnp.einsum("uw,uwd->ud", weights, directions, precision="highest"))


def _token_weights(
    attention: Attention, lexicon: Lexicon, windows: Windows
) -> Float[Array, "uses 2*REACH+1"]:
    """Returns each token's weight in the topic, which is less if a repeat of the word is nearer."""
    repeat_offsets = jnp.where(windows == windows[:, REACH, None], OFFSETS, 0)
    no_repeat = 2 * REACH  # Halfway to this offset is the end of the window.
    next_repeat = jnp.where(repeat_offsets > 0, repeat_offsets, no_repeat).min(1, keepdims=True)
    last_repeat = jnp.where(repeat_offsets < 0, repeat_offsets, -no_repeat).max(1, keepdims=True)
    is_nearest_to_this_use = (last_repeat <= 2 * OFFSETS) & (next_repeat >= 2 * OFFSETS)
    rarity = jnp.asarray(lexicon.weights)[without_the_word(windows)]
    return rarity * attention.nearness * jnp.where(is_nearest_to_this_use, 1, attention.beyond)


def _slots(
    network: Network, lexicon: Lexicon, windows: Windows, topic: Array
) -> Float[Array, "uses D"]:
    """Returns the network's guess at each window's hidden word."""
    near_ids = without_the_word(windows)[:, NEAR]
    use_count = len(near_ids)
    embeddings = look_up(network.frequent, jnp.minimum(near_ids, len(network.frequent) - 1))
    directions = jnp.asarray(lexicon.directions)[near_ids]
    inputs = jnp.hstack(
        [directions.reshape(use_count, -1), embeddings.reshape(use_count, -1), topic]
    )
    hidden = jax.nn.relu(inputs @ network.hidden + network.bias)
    return hidden @ network.output + inputs @ network.direct


# Windows


def windows_at(tokens: np.ndarray, ends: np.ndarray, positions: np.ndarray) -> Windows:
    """Returns the window at each position, with BLANK outside its document.

    `tokens` and `ends` are as in a Corpus.
    """
    windows = np.take(tokens, positions[:, None] + OFFSETS, mode="clip")
    windows = windows.astype(np.int32, copy=False)

    documents = ends.searchsorted(positions, side="right")
    document_starts = np.where(documents > 0, ends[documents - 1], 0)
    document_ends = ends[documents]
    # Most windows lie within their document, so only the others are masked.
    crosses_an_edge = (positions - REACH < document_starts) | (positions + REACH >= document_ends)
    rows = np.flatnonzero(crosses_an_edge)
    token_positions = positions[rows, None] + OFFSETS
    is_before = token_positions < document_starts[rows, None]
    is_after = token_positions >= document_ends[rows, None]
    windows[rows] = np.where(is_before | is_after, BLANK, windows[rows])
    return windows


def without_the_word(windows: Windows) -> Windows:
    """Blanks the middle word wherever it stands, since a repeat would give it away."""
    is_the_word = windows == windows[:, REACH, None]
    if isinstance(windows, np.ndarray):
        return np.where(is_the_word, BLANK, windows)
    return jnp.where(is_the_word, BLANK, windows)


# Training

# The network's shape and schedule. Wider and longer did not tell senses apart any better.
_HIDDEN_WIDTH = 256
# Wide windows teach function words' vectors little grammar, so common words get embeddings too.
_FREQUENT_WORDS = 4000
_FREQUENT_WIDTH = 32
_PASSES = 2
_BATCH_USES = 512
_STEPS_PER_CHUNK = 50
_CHUNKS_PER_SAVE = 10
_LEARNING_RATE = 3e-3
_DISTRACTORS = 256  # The words of a batch's first uses are the wrong answers for every use.
_TEMPERATURE = 0.1
_TOPIC_DROPOUT_PERIOD = 5  # One use in five has no topic, so the network must read the near words.
_SHRINKAGE = 0.05  # Each variance gains this share of their mean, so whitening magnifies no noise.

# The network, and a matrix [D, D] that maps a word's direction to the guess that it should get.
_Params = tuple[Network, Array]


class _TrainingState(NamedTuple):
    params: _Params
    adam_state: "optax.OptState"


def fit_encoder(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    positions: np.ndarray,
    positions_by_word: Int[np.ndarray, "words uses"],
    options: Options,
    stages: StageCallbacks,
) -> ContextEncoder:
    """Trains the network on the uses at `positions`, and the projections on `positions_by_word`."""
    attention = Attention(
        nearness=np.ones(len(OFFSETS), np.float32),  # Weighting near tokens more lowered the ARI.
        beyond=np.asarray(options.beyond_repeat, np.float32),
        half_trusted=np.asarray(options.half_trusted, np.float32),
    )
    lexicon = jax.device_put(lexicon)
    network = _train_network(rng, corpus, lexicon, attention, positions, options, stages)

    windows = windows_at(corpus.tokens, corpus.ends, positions_by_word.ravel())
    windows_by_word = windows.reshape(*positions_by_word.shape, -1)
    topics, slots = jax.device_get(_topics_and_slots(network, attention, lexicon, windows_by_word))
    topic_projection = _fit_projection(topics, options.between_words)
    slot_projection = _fit_projection(slots, options.between_words)
    topic_projection, slot_projection = from_first_process([topic_projection, slot_projection])
    return ContextEncoder(
        network=network, topic=topic_projection, slot=slot_projection, attention=attention
    )


def guessing_loss(params: _Params, lexicon: Lexicon, windows: Windows, topic: Array) -> Array:
    """Returns the cross-entropy of picking each use's word among distractors (InfoNCE)."""
    network, word_map = params
    guesses = l2_normalize(_slots(network, lexicon, windows, topic)) / _TEMPERATURE
    answers = l2_normalize(lexicon.directions[windows[:, REACH]] @ word_map)
    true_logits = jnp.sum(guesses * answers, axis=1)
    distractor_logits = guesses @ answers[:_DISTRACTORS].T
    # The logits are cosines over a temperature, so their exps can't overflow.
    normalisers = jnp.exp(distractor_logits).sum(axis=1) + jnp.exp(true_logits)
    return jnp.mean(jnp.log(normalisers) - true_logits)


def _train_network(
    rng: np.random.Generator,
    corpus: Corpus,
    lexicon: Lexicon,
    attention: Attention,
    positions: np.ndarray,
    options: Options,
    stages: StageCallbacks,
) -> Network:
    """Lowers `guessing_loss` by Adam. It can resume from the state that `stages` last kept."""
    chunk_uses = _STEPS_PER_CHUNK * _BATCH_USES
    chunk_count = max(min(_PASSES * len(positions), options.network_uses) // chunk_uses, 1)
    chunk_positions = np.resize(rng.permutation(positions), (chunk_count, chunk_uses))
    step_count = chunk_count * _STEPS_PER_CHUNK
    rates = np.linspace(_LEARNING_RATE, 0, step_count, endpoint=False, dtype=np.float32)
    chunk_rates = rates.reshape(chunk_count, _STEPS_PER_CHUNK)

    dim = lexicon.directions.shape[1]
    params = _random_network(rng, len(corpus.words), dim), np.eye(dim, dtype=np.float32)
    state = _TrainingState(params=params, adam_state=_adam().init(params))  # type: ignore[arg-type]

    def chunk_windows(number: int) -> np.ndarray:
        windows = windows_at(corpus.tokens, corpus.ends, chunk_positions[number])
        return windows.reshape(_STEPS_PER_CHUNK, _BATCH_USES, -1)

    def train_chunks(state: _TrainingState, numbers: range) -> list[Array]:
        prefetched_windows = prefetch_map(chunk_windows, numbers, threads=1)
        for number, windows in zip(numbers, prefetched_windows, strict=True):
            stages.report("learning to read contexts", number / chunk_count)
            state = _train_chunk(state, lexicon, attention, windows, chunk_rates[number])
            jax.block_until_ready(state)
        return jax.tree.leaves(state)

    for first in range(0, chunk_count, _CHUNKS_PER_SAVE):
        numbers = range(first, min(first + _CHUNKS_PER_SAVE, chunk_count))
        leaves = stages.keep(f"network-{first}", functools.partial(train_chunks, state, numbers))
        state = jax.tree.unflatten(jax.tree.structure(state), leaves)
    network, _ = state.params
    return network


def _random_network(rng: np.random.Generator, word_count: int, dim: int) -> Network:
    def normal(shape: tuple[int, int], scale: float) -> np.ndarray:
        return scale * rng.standard_normal(shape, np.float32)

    input_width = len(NEAR) * (dim + _FREQUENT_WIDTH) + dim
    return Network(
        frequent=normal((min(word_count, _FREQUENT_WORDS) + 1, _FREQUENT_WIDTH), scale=0.1),
        hidden=normal((input_width, _HIDDEN_WIDTH), scale=0.3),
        bias=np.zeros(_HIDDEN_WIDTH, np.float32),
        output=normal((_HIDDEN_WIDTH, dim), scale=0.5 * _HIDDEN_WIDTH**-0.5),
        direct=normal((input_width, dim), scale=0.05),
    )


@functools.cache
def _adam() -> "optax.GradientTransformation":
    import optax  # It is slow to import, and no query needs it.

    return optax.scale_by_adam()


@jax.jit
def _train_chunk(
    state: _TrainingState,
    lexicon: Lexicon,
    attention: Attention,
    windows_by_step: Int[Array, "steps uses 2*REACH+1"],
    rates: Float[Array, " steps"],
) -> _TrainingState:
    """Takes an Adam step on `guessing_loss` for each batch, hiding the topic of some uses."""
    has_topic = np.arange(_BATCH_USES)[:, None] % _TOPIC_DROPOUT_PERIOD > 0

    def step(state: _TrainingState, batch: tuple[Array, Array]) -> tuple[_TrainingState, None]:
        windows, rate = batch
        topic = jnp.where(has_topic, _topics(attention, lexicon, windows), 0)
        gradients = jax.grad(guessing_loss)(state.params, lexicon, windows, topic)
        updates, adam_state = _adam().update(gradients, state.adam_state)
        params = jax.tree.map(lambda value, update: value - rate * update, state.params, updates)
        return _TrainingState(params=params, adam_state=adam_state), None

    with jax.default_matmul_precision("highest"):
        state, _ = jax.lax.scan(step, state, (windows_by_step, rates))
    return state


@jax.jit
def _topics_and_slots(
    network: Network, attention: Attention, lexicon: Lexicon, windows_by_word: Array
) -> tuple[Array, Array]:
    """Returns both views of some words' uses before any projection, each as [words, uses, D]."""

    def views_of_word(windows: Array) -> tuple[Array, Array]:
        topic = _topics(attention, lexicon, windows)
        return topic, l2_normalize(_slots(network, lexicon, windows, topic))

    with jax.default_matmul_precision("highest"):
        return jax.lax.map(views_of_word, windows_by_word)


def _fit_projection(vectors: Float[np.ndarray, "words uses D"], between_words: float) -> Projection:
    """Whitens the variation among the uses of one word, as Fisher's discriminant analysis does.

    Most words have one meaning, so what varies among a word's uses is mostly not meaning.
    """
    word_means = vectors.mean(axis=1, keepdims=True)
    residuals = (vectors - word_means).reshape(-1, vectors.shape[-1])
    within_covariance = (residuals.T @ residuals).astype(float) / len(residuals)
    between_covariance = np.cov(word_means[:, 0].T)
    variances, axes = np.linalg.eigh(within_covariance + between_words * between_covariance)
    scales = (np.maximum(variances, 0) + _SHRINKAGE * variances.mean() + 1e-12) ** -0.5
    return Projection(
        centre=word_means.mean(axis=(0, 1)), matrix=(axes * scales).astype(np.float32)
    )
