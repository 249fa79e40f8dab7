"""An epoch of gradient descent on sampled cells, for any of the plain losses.

The loss is differentiated with respect to the rows that a batch reads, so that an Adagrad step
costs nothing for the other rows. It stands for `optax.adagrad` on the whole tables.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, Bool, Float, Int

from embedcore.sparse_adagrad import sum_by_id, update_rows
from facets.moe_glove import Cells, Expert
from facets.options import PaperOptions

# From experts with a row for each cell, those cells, and their words' true columns, to a scalar.
Loss = Callable[[Expert, Cells, Int[Array, " n"]], Float[Array, ""]]

_INITIAL_ACCUMULATOR = 0.1  # As in TensorFlow, which the authors used.


def init_optimizer(experts: Expert, options: PaperOptions) -> Any:
    if options.optimizer:
        return options.optimizer.init(_rows_first(experts))
    return jax.tree.map(lambda table: table * 0 + _INITIAL_ACCUMULATOR, experts)


def epoch(
    key: Array,
    loss: Loss,
    experts: Expert,
    optimizer_state: Any,
    cells: Cells,
    pointers: Int[Array, " N+1"],
    options: PaperOptions,
) -> tuple[Expert, Any]:
    """Trains on as many cells as there are. `pointers` says where each entity's begin."""
    vocabulary = experts.word_biases.shape[1]

    def descend(step: Array, carry: tuple[Expert, Any]) -> tuple[Expert, Any]:
        tables, optimizer_state = carry
        batch, weights = sample(jax.random.fold_in(key, step), cells, pointers, vocabulary, options)
        ids = Expert(*[batch.entities, batch.words] * 2)
        rows, own = jax.tree.map(lambda table, at: table[at], tables, ids), jnp.arange(len(weights))
        gradients = jax.grad(loss)(_rows_first(rows), Cells(own, own, batch.counts), batch.words)
        gradients = jax.tree.map(lambda each: (each.T * weights).T, _rows_first(gradients))
        if options.optimizer:
            whole = jax.tree.map(_scattered, tables, ids, gradients)
            updates, optimizer_state = options.optimizer.update(whole, optimizer_state, tables)
            return optax.apply_updates(tables, updates), optimizer_state
        fields = zip(tables, optimizer_state, ids, gradients, strict=True)
        updated = zip(*(update_rows(*each, options.learning_rate) for each in fields), strict=True)
        tables, optimizer_state = (Expert(*each) for each in updated)
        return tables, optimizer_state

    swap = (lambda state: state) if options.optimizer else _rows_first
    steps = -(-pointers[-1] // options.batch_size)
    first = _rows_first(experts), swap(optimizer_state)
    tables, optimizer_state = jax.lax.fori_loop(0, steps, descend, first)
    return _rows_first(tables), swap(optimizer_state)


def sample(
    key: Array, cells: Cells, pointers: Array, vocabulary: int, options: PaperOptions
) -> tuple[Cells, Float[Array, " n"]]:
    """A batch of non-zero cells, then zero cells of the same entities, and the weight of each."""
    negatives, size = options.negatives if options.zero_weight else 0, options.batch_size
    limits = jnp.full((1 + negatives, 1), vocabulary, jnp.int32).at[0].set(pointers[-1])
    draws = jax.random.randint(key, (1 + negatives, size), 0, limits, jnp.int32)
    entities, words, counts = (field[draws[0]] for field in cells)
    is_zero = ~_is_stored(cells.words, pointers, entities, draws[1:], vocabulary)
    batch = Cells(
        jnp.tile(entities, 1 + negatives),
        draws.at[0].set(words).ravel(),
        jnp.pad(counts, (0, negatives * size)),
    )
    return batch, jnp.append(jnp.ones(size), options.zero_weight * is_zero.astype(jnp.float32))


def _is_stored(
    stored: Array, pointers: Array, entities: Array, words: Array, vocabulary: int
) -> Bool[Array, "draws n"]:
    """A binary search for each word in its entity's row."""
    end = pointers[entities + 1]

    def advance(step: Array, found: Array) -> Array:
        probe = found + (1 << (vocabulary.bit_length() - 1 - step)).astype(found.dtype)
        return jnp.where((probe < end) & (stored[probe] <= words), probe, found)

    first = jnp.broadcast_to(pointers[entities], words.shape)
    return stored[jax.lax.fori_loop(0, vocabulary.bit_length(), advance, first)] == words


def _scattered(table: Array, ids: Array, gradients: Array) -> Array:
    ids, gradients = sum_by_id(ids, gradients, len(table))
    return jnp.zeros_like(table).at[ids].set(gradients, mode="drop")


def _rows_first(experts: Expert) -> Expert:
    """Swaps the K axis with the rows', so that one gather serves every expert. And back."""
    return jax.tree.map(lambda table: table.swapaxes(0, 1), experts)
