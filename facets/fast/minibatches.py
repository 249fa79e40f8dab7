"""An epoch of gradient descent on sampled cells, for any of the paper's losses. See `epoch`.

The loss is differentiated with respect to only the rows that a batch reads, so an Adagrad step
costs nothing for the other rows. The result is that of `optax.adagrad` on the whole tables.

During an epoch, all the parameters of one entity or word are *packed* into one row: each expert's
vector, followed by its bias. So one gather and one update serve them all.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from embedcore.sparse_adagrad import sum_by_id, take_rows, update_rows
from facets.moe_glove import Cells, Expert
from facets.options import PaperOptions

# Takes experts that have an entity and a word for each cell of a batch, the cells renumbered to
# match, and the words' columns in the whole vocabulary. Returns the batch's loss.
Loss = Callable[[Expert, Cells, Int[Array, " n"]], Float[Array, ""]]

_INITIAL_ACCUMULATOR = 0.1  # This is Adagrad's default in TensorFlow, which the authors used.


class _Packed(NamedTuple):
    """Packed tables, or some of their rows, or those rows' gradients."""

    entities: Float[Array, "entities K*(d+1)"]
    words: Float[Array, "words K*(d+1)"]


def epoch(
    key: Array,
    loss: Loss,
    experts: Expert,
    optimizer_state: optax.OptState,
    cells: Cells,
    row_starts: Int[Array, " N+1"],
    options: PaperOptions,
    use_kernel: bool,
) -> tuple[Expert, optax.OptState]:
    """Trains on as many sampled cells as there are non-zero `cells`.

    `cells` are sorted by entity, and then by word. `row_starts` has each entity's first cell.
    `use_kernel` says that `loss` reads the experts only through an unedited `predictions`.
    """
    expert_count, word_count = experts.word_biases.shape
    gradients_of = _kernel_gradients if use_kernel else _plain_gradients

    def descend(
        step: Array, carry: tuple[_Packed, optax.OptState]
    ) -> tuple[_Packed, optax.OptState]:
        """Samples a minibatch of cells, and takes one optimiser step on it."""
        tables, optimizer_state = carry
        step_key = jax.random.fold_in(key, step)
        batch, weights = _sample_batch(step_key, cells, row_starts, word_count, options)
        # A zero cell has the entity of a non-zero one, so that row is gathered only once.
        ids = _Packed(entities=batch.entities[: options.batch_size], words=batch.words)
        rows = jax.tree.map(take_rows, tables, ids)
        numbers = jnp.arange(len(weights))
        renumbered = Cells(entities=numbers, words=numbers, counts=batch.counts)
        gradients = gradients_of(
            lambda experts: loss(experts, renumbered, batch.words), rows, weights, expert_count
        )
        if options.optimizer is None:
            return _adagrad_step(tables, optimizer_state, ids, gradients, options.learning_rate)
        dense_gradients = jax.tree.map(_dense_gradient, tables, ids, gradients)
        return _optax_step(tables, optimizer_state, dense_gradients, expert_count, options)

    # Adagrad's accumulators are packed like the tables. A user's optimiser keeps its own layout.
    if options.optimizer is None:
        optimizer_state = _pack(optimizer_state)
    steps = math.ceil(len(cells.counts) / options.batch_size)
    tables, optimizer_state = jax.lax.fori_loop(
        0, steps, descend, (_pack(experts), optimizer_state)
    )
    if options.optimizer is None:
        optimizer_state = _unpack(optimizer_state, expert_count)
    return _unpack(tables, expert_count), optimizer_state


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


# The gradients of a batch's rows. A batch has a *group* of non-zero cells, and then a group of zero
# cells for each negative. Every group has the same entities, in the same order.


def _plain_gradients(
    loss: Callable[[Expert], Array], rows: _Packed, weights: Float[Array, " n"], expert_count: int
) -> _Packed:
    """Differentiates any loss, by giving each cell its own copy of its entity's row."""
    groups = len(rows.words) // len(rows.entities)
    rows_of_cells = rows._replace(entities=jnp.tile(rows.entities, (groups, 1)))
    gradients = jax.grad(lambda rows: loss(_unpack(rows, expert_count)))(rows_of_cells)
    # Each row belongs to one cell, so weighting its gradient weights that cell's loss.
    by_entity, by_word = (weights[:, None] * gradient for gradient in gradients)
    return _Packed(entities=_sum_groups(by_entity, groups), words=by_word)


def _kernel_gradients(
    loss: Callable[[Expert], Array], rows: _Packed, weights: Float[Array, " n"], expert_count: int
) -> _Packed:
    """Returns `_plain_gradients` in half the time, by the chain rule through e·w + b + c."""
    entity_count, width = rows.entities.shape
    e = rows.entities
    w = rows.words.reshape(-1, entity_count, width)  # [groups, entities, width]
    columns_per_expert = width // expert_count
    is_bias = jnp.arange(1, width + 1) % columns_per_expert == 0
    # On a CPU, a product with this [width, K] is much quicker than a sum over a short axis.
    is_experts_column = jnp.repeat(jnp.eye(expert_count), columns_per_expert, axis=0)

    def loss_of_predictions(predictions: Float[Array, "n K"]) -> Array:
        """Gives the loss experts of no dimensions, whose biases are the predictions."""
        no_vectors = jnp.zeros((expert_count, len(predictions), 0))
        return loss(Expert(no_vectors, no_vectors, predictions.T, jnp.zeros_like(predictions.T)))

    terms = jnp.where(is_bias, e + w, e * w).reshape(-1, width)
    predictions = jnp.matmul(terms, is_experts_column, precision="highest")
    by_prediction = weights[:, None] * jax.grad(loss_of_predictions)(predictions)
    by_term = jnp.matmul(by_prediction, is_experts_column.T, precision="highest").reshape(w.shape)
    return _Packed(
        entities=_sum_groups((by_term * jnp.where(is_bias, 1, w)).reshape(-1, width), len(w)),
        words=(by_term * jnp.where(is_bias, 1, e)).reshape(-1, width),
    )


def _sum_groups(by_cell: Float[Array, "n width"], groups: int) -> Float[Array, "entities width"]:
    """Adds the groups one by one, which a CPU does faster than it sums over a short axis."""
    return functools.reduce(jnp.add, jnp.split(by_cell, groups))


# The optimiser's step


def _adagrad_step(
    tables: _Packed, accumulators: _Packed, ids: _Packed, gradients: _Packed, rate: float
) -> tuple[_Packed, _Packed]:
    entities, entity_accumulators = update_rows(
        tables.entities, accumulators.entities, ids.entities, gradients.entities, rate
    )
    words, word_accumulators = update_rows(
        tables.words, accumulators.words, ids.words, gradients.words, rate
    )
    return _Packed(entities, words), _Packed(entity_accumulators, word_accumulators)


def _optax_step(
    tables: _Packed,
    optimizer_state: optax.OptState,
    gradients: _Packed,
    expert_count: int,
    options: PaperOptions,
) -> tuple[_Packed, optax.OptState]:
    """Takes a step of the user's optimiser, which sees an Expert of arrays [rows, K, ...]."""
    assert options.optimizer is not None
    params = _swap_axes(_unpack(tables, expert_count))
    updates, optimizer_state = options.optimizer.update(
        _swap_axes(_unpack(gradients, expert_count)), optimizer_state, params
    )
    return _pack(_swap_axes(optax.apply_updates(params, updates))), optimizer_state


def _dense_gradient(table: Array, ids: Array, gradients: Array) -> Array:
    distinct_ids, sums = sum_by_id(ids, gradients, padding=len(table))
    return jnp.zeros_like(table).at[distinct_ids].set(sums, mode="drop")


# Packing


def _pack(experts: Expert) -> _Packed:
    def pack(vectors: Float[Array, "K rows d"], biases: Float[Array, "K rows"]) -> Array:
        by_expert = jnp.concatenate([vectors, biases[..., None]], axis=-1)
        return jax.lax.collapse(by_expert.swapaxes(0, 1), 1, 3)

    return _Packed(
        entities=pack(experts.entity_vectors, experts.entity_biases),
        words=pack(experts.word_vectors, experts.word_biases),
    )


def _unpack(tables: _Packed, expert_count: int) -> Expert:
    entities, words = (
        table.reshape(len(table), expert_count, -1).swapaxes(0, 1) for table in tables
    )
    return Expert(
        entity_vectors=entities[..., :-1],
        word_vectors=words[..., :-1],
        entity_biases=entities[..., -1],
        word_biases=words[..., -1],
    )


def _swap_axes(experts: Expert) -> Expert:
    """Turns tables [K, rows, ...] into [rows, K, ...], or back."""
    return jax.tree.map(lambda table: table.swapaxes(0, 1), experts)
