"""The paper's optimiser: Adagrad on minibatches of cells, with sampled zero cells."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from embedcore.adagrad import update_rows
from facets.experts import Expert, glove_weight, predictions
from facets.options import Options
from facets.solvers.ragged import Rows

Table = Float[Array, "rows K d+1"]  # Vectors with their biases, so that one gather reads both.

INITIAL_ACCUMULATOR = 0.1


def sample_cells(
    key: Array, cells: Rows, vocabulary: int, options: Options
) -> tuple[Array, Array, Array, Array]:
    """Entities, words, targets and weights of a batch of non-zero cells, then of its zero cells."""
    negatives = options.negatives if options.zero_weight else 0
    size = options.batch_size
    limits = jnp.full((1 + negatives, 1), vocabulary, jnp.int32).at[0].set(cells.pointers[-1])
    draws = jax.random.randint(key, (1 + negatives, size), 0, limits, jnp.int32)
    entities = jnp.searchsorted(cells.pointers, draws[0], side="right") - 1
    is_zero = ~_is_stored(cells, entities, draws[1:], vocabulary)
    return (
        jnp.tile(entities, 1 + negatives),
        draws.at[0].set(cells.columns[draws[0]]).ravel(),
        jnp.pad(cells.values[draws[0]], (0, negatives * size)),
        jnp.pad(options.zero_weight * jnp.float32(is_zero).ravel(), (size, 0), constant_values=1),
    )


def _is_stored(
    cells: Rows, entities: Int[Array, " n"], words: Int[Array, "draws n"], vocabulary: int
) -> Bool[Array, "draws n"]:
    """A binary search for each word in its entity's row."""
    end = cells.pointers[entities + 1]

    def advance(step: Array, found: Array) -> Array:
        probe = found + (1 << (vocabulary.bit_length() - 1 - step)).astype(found.dtype)
        return jnp.where((probe < end) & (cells.columns[probe] <= words), probe, found)

    first = jnp.broadcast_to(cells.pointers[entities], words.shape)
    return cells.columns[jax.lax.fori_loop(0, vocabulary.bit_length(), advance, first)] == words


def batch_loss(
    entities: Table, words: Table, targets: Float[Array, " n"], weights: Float[Array, "n K"]
) -> Float[Array, ""]:
    """Σ weight·r² over gathered rows and experts."""
    rows = Expert(entities[..., :-1], words[..., :-1], entities[..., -1], words[..., -1])
    return jnp.sum(weights * (predictions(rows) - targets[:, None]) ** 2)


def epoch(
    key: Array,
    experts: Expert,
    accumulators: Expert,
    gate: Float[Array, "K V"] | None,
    cells: Rows,
    options: Options,
) -> tuple[Expert, Expert]:
    """Trains on as many cells as there are non-zeros. With no gate, the loss is GloVe's."""
    vocabulary = experts.word_biases.shape[1]
    trained = jnp.ones(experts.word_vectors.shape[-1] + 1, jnp.float32).at[-1].set(options.biases)

    def descend(step: Array, carry: tuple[Table, ...]) -> tuple[Table, ...]:
        entity_table, word_table, entity_sums, word_sums = carry
        sampled = sample_cells(jax.random.fold_in(key, step), cells, vocabulary, options)
        entities, words, targets, weights = sampled
        if gate is None and options.target == "log":
            weights *= glove_weight(jnp.exp(targets))  # A zero cell weighs as a count of 1 does.
        weights = weights[:, None] * (1 if gate is None else gate.T[words])
        by_entity, by_word = jax.grad(batch_loss, (0, 1))(
            entity_table[entities], word_table[words], targets, weights
        )
        rate = options.learning_rate * trained
        entity_table, entity_sums = update_rows(
            entity_table, entity_sums, entities, by_entity, rate
        )
        word_table, word_sums = update_rows(word_table, word_sums, words, by_word, rate)
        return entity_table, word_table, entity_sums, word_sums

    steps = -(-cells.pointers[-1] // options.batch_size)
    tables = jax.lax.fori_loop(0, steps, descend, (*_pack(experts), *_pack(accumulators)))
    return _unpack(*tables[:2]), _unpack(*tables[2:])


def _pack(experts: Expert) -> tuple[Table, ...]:
    pairs = zip(experts[:2], experts[2:], strict=True)
    return tuple(jnp.dstack([vectors, biases]).swapaxes(0, 1) for vectors, biases in pairs)


def _unpack(entities: Table, words: Table) -> Expert:
    entities, words = entities.swapaxes(0, 1), words.swapaxes(0, 1)
    return Expert(entities[..., :-1], words[..., :-1], entities[..., -1], words[..., -1])
