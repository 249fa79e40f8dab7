"""An epoch of gradient descent on sampled cells, for any of the paper's losses. See `epoch`.

The loss is differentiated with respect to only the rows that a batch reads, so an Adagrad step
costs nothing for the other rows. That stands for `optax.adagrad` on the whole tables.

During an epoch the tables are [rows, K, ...], so that one gather serves every expert.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from embedcore.sparse_adagrad import sum_by_id, update_rows
from facets.moe_glove import Cells, Expert
from facets.options import PaperOptions

# Takes experts that have an entity and a word for each cell of a batch, the cells renumbered to
# match, and the words' columns in the whole vocabulary. Returns the batch's loss.
_Loss = Callable[[Expert, Cells, Int[Array, " n"]], Float[Array, ""]]

_INITIAL_ACCUMULATOR = 0.1  # This is Adagrad's default in TensorFlow, which the authors used.


def epoch(
    key: Array,
    loss: _Loss,
    experts: Expert,
    optimizer_state: optax.OptState,
    cells: Cells,
    row_starts: Int[Array, " N+1"],
    options: PaperOptions,
) -> tuple[Expert, optax.OptState]:
    """Trains on as many sampled cells as there are non-zero `cells`, which are sorted by entity."""
    word_count = experts.word_biases.shape[1]

    def descend(step: Array, carry: tuple[Expert, optax.OptState]) -> tuple[Expert, optax.OptState]:
        """Samples a minibatch of cells, and takes one optimiser step on it."""
        tables, optimizer_state = carry
        step_key = jax.random.fold_in(key, step)
        batch, weights = _sample_batch(step_key, cells, row_starts, word_count, options)
        ids = Expert(
            entity_vectors=batch.entities,
            word_vectors=batch.words,
            entity_biases=batch.entities,
            word_biases=batch.words,
        )
        rows = jax.tree.map(lambda table, ids: table[ids], tables, ids)
        numbers = jnp.arange(len(weights))
        renumbered = Cells(entities=numbers, words=numbers, counts=batch.counts)
        gradients = _swap_axes(jax.grad(loss)(_swap_axes(rows), renumbered, batch.words))
        # Each row belongs to one cell, so weighting its gradient weights that cell's loss.
        gradients = jax.tree.map(lambda gradient: (gradient.T * weights).T, gradients)

        if options.optimizer is None:
            return _adagrad_step(tables, optimizer_state, ids, gradients, options.learning_rate)
        dense_gradients = jax.tree.map(_dense_gradient, tables, ids, gradients)
        updates, optimizer_state = options.optimizer.update(
            dense_gradients, optimizer_state, tables
        )
        return optax.apply_updates(tables, updates), optimizer_state

    # Adagrad's accumulators are stored in the experts' layout, and a user's optimiser's state not.
    if options.optimizer is None:
        optimizer_state = _swap_axes(optimizer_state)
    steps = math.ceil(len(cells.counts) / options.batch_size)
    tables, optimizer_state = jax.lax.fori_loop(
        0, steps, descend, (_swap_axes(experts), optimizer_state)
    )
    if options.optimizer is None:
        optimizer_state = _swap_axes(optimizer_state)
    return _swap_axes(tables), optimizer_state


def init_optimizer(experts: Expert, options: PaperOptions) -> optax.OptState:
    if options.optimizer is None:
        return jax.tree.map(lambda table: table * 0 + _INITIAL_ACCUMULATOR, experts)
    return options.optimizer.init(_swap_axes(experts))


def _sample_batch(
    key: Array, cells: Cells, row_starts: Array, word_count: int, options: PaperOptions
) -> tuple[Cells, Float[Array, " n"]]:
    """Returns random non-zero cells, then zero cells of the same entities, and each cell's weight.

    A negative is drawn from all the words, and gets a weight of 0 if its cell is not really zero.
    """
    size = options.batch_size
    negatives = options.negatives if options.zero_weight > 0 else 0
    # One call draws both: row 0 has indices into `cells`, and each other row has words.
    limits = jnp.full((1 + negatives, 1), word_count, jnp.int32).at[0].set(row_starts[-1])
    draws = jax.random.randint(key, (1 + negatives, size), 0, limits, jnp.int32)
    positives = jax.tree.map(lambda field: field[draws[0]], cells)
    negative_words = draws[1:]

    batch = Cells(
        entities=jnp.tile(positives.entities, 1 + negatives),
        words=draws.at[0].set(positives.words).ravel(),
        counts=jnp.pad(positives.counts, (0, negatives * size)),
    )
    is_zero = ~_has_word(cells, row_starts, positives.entities, negative_words, word_count)
    return batch, jnp.append(jnp.ones(size), options.zero_weight * is_zero.astype(jnp.float32))


def _has_word(
    cells: Cells,
    row_starts: Array,
    entities: Int[Array, " n"],
    words: Int[Array, "negatives n"],
    word_count: int,
) -> Bool[Array, "negatives n"]:
    """Returns whether each entity has each word, by a binary search of the entity's cells."""
    row_ends = row_starts[entities + 1]
    bits = word_count.bit_length()

    def advance(step: Array, position: Array) -> Array:
        stride = (1 << (bits - 1 - step)).astype(position.dtype)
        probe = position + stride
        is_not_past = (probe < row_ends) & (cells.words[probe] <= words)
        return jnp.where(is_not_past, probe, position)

    first_cells = jnp.broadcast_to(row_starts[entities], words.shape)
    return cells.words[jax.lax.fori_loop(0, bits, advance, first_cells)] == words


def _adagrad_step(
    tables: Expert, accumulators: Expert, ids: Expert, gradients: Expert, rate: float
) -> tuple[Expert, Expert]:
    """Applies `update_rows` to each of the four tables."""
    new_tables = {}
    new_accumulators = {}
    for field, name in enumerate(Expert._fields):
        new_tables[name], new_accumulators[name] = update_rows(
            tables[field], accumulators[field], ids[field], gradients[field], rate
        )
    return Expert(**new_tables), Expert(**new_accumulators)


def _dense_gradient(table: Array, ids: Array, gradients: Array) -> Array:
    distinct_ids, sums = sum_by_id(ids, gradients, padding=len(table))
    return jnp.zeros_like(table).at[distinct_ids].set(sums, mode="drop")


def _swap_axes(experts: Expert) -> Expert:
    """Turns tables [K, rows, ...] into [rows, K, ...], or back."""
    return jax.tree.map(lambda table: table.swapaxes(0, 1), experts)
