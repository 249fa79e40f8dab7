"""Alternating least squares (ALS) over all N·V cells, at a cost that follows the non-zero ones.

Begin with `sweep`. It stands for `moe_glove.m_step` run to convergence, first on the words and then
on the entities: it minimises `expert_loss` plus a ridge penalty.

The second half of the file has the plain forms of ALS and of the fold-in, which differentiate the
equations themselves. They take over when an equation has been edited. On unedited equations they
give what the fast forms give, so any difference in the result comes from the edit.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import optimize, sparse

from embedcore.device_arrays import SAFE_COMPILER_OPTIONS, ridge_inverse, segment_sum
from facets import moe_glove
from facets.fast.sparse_matmul import Matrix
from facets.moe_glove import Cells, Expert


def sweep(
    experts: Expert,
    gate: Float[Array, "K V"],
    has_words: Float[Array, " N"],
    log_counts: Matrix,
    ridge: float,
) -> Expert:
    """Solves for the words, and then for the entities. An entity with no words takes no part."""

    def solve(
        vectors: Array, biases: Array, weights: Array, times_log_counts: Callable[[Array], Array]
    ) -> tuple[Array, Array]:
        """Returns one side's vectors and biases, given the other side's M vectors and biases."""
        features = _append(vectors, jnp.ones_like(biases))  # [K, M, d + 1]
        weighted = features * weights[..., None]
        products = times_log_counts(weighted.swapaxes(0, 1))  # [rows, K, d + 1]
        right_sides = products - jnp.einsum("kmp,km->kp", weighted, biases)
        # Every row has all M cells with the same weights, so the rows share one Gram matrix.
        grams = jnp.einsum("kmp,kmq->kpq", weighted, features)
        inverses = jax.lax.map(lambda gram: ridge_inverse(gram, ridge), grams)
        solutions = jnp.einsum("rkp,kpq->krq", right_sides, inverses)
        return solutions[..., :-1], solutions[..., -1]

    word_vectors, word_biases = solve(
        experts.entity_vectors, experts.entity_biases, has_words, log_counts.transposed_times
    )
    entity_vectors, entity_biases = solve(word_vectors, word_biases, gate, log_counts.times)
    return Expert(
        entity_vectors=entity_vectors,
        word_vectors=word_vectors,
        entity_biases=entity_biases,
        word_biases=word_biases,
    )


def errors_of_zeros(experts: Expert, has_words: Float[Array, " N"]) -> Float[Array, "K V"]:
    """Returns the `expert_errors` of a matrix in which every cell is zero: Σ_i (e·w + b + c)²."""
    # A prediction is the product of (e, b, 1) and (w, 1, c), so a Gram matrix sums its squares.
    entities = _append(experts.entity_vectors, experts.entity_biases)
    entities = _append(entities, jnp.ones_like(experts.entity_biases)) * has_words[:, None]
    words = _append(experts.word_vectors, jnp.ones_like(experts.word_biases))
    words = _append(words, experts.word_biases)
    grams = entities.swapaxes(1, 2) @ entities
    return jnp.sum(words * (words @ grams), axis=-1)


def _append(vectors: Array | np.ndarray, last_column: Array | np.ndarray) -> Array:
    return jnp.concatenate([vectors, last_column[..., None]], axis=-1)


# The plain forms

_Rows = Float[Array, "rows K d+1"]  # Each entity's or word's vector in each expert, then its bias.
# Takes experts that have one entity and one word, the weights [K, 1] and that cell. Returns [K].
_Loss = Callable[[Expert, Float[Array, "K 1"], Cells], Float[Array, " K"]]

_STEP_SIZES = (0, 1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)  # 1 is exact for the squared residual.
_CELLS_AT_ONCE = 2**16  # This bounds the memory.


def plain_sweep(
    loss: _Loss,
    experts: Expert,
    gate: Float[Array, "K V"],
    has_words: Float[Array, " N"],
    cells: Cells,
    ridge: float,
) -> Expert:
    """Does what `sweep` does, for any `loss`. `cells` are the non-zero cells."""
    entities = _as_rows(experts.entity_vectors, experts.entity_biases)
    words = _as_rows(experts.word_vectors, experts.word_biases)

    def loss_for_entity(entity: Array, word: Array, weights: Array, count: Array) -> Array:
        index = jnp.zeros(1, jnp.int32)
        only_cell = Cells(entities=index, words=index, counts=count[None])
        return loss(_as_experts(entity[None], word[None]), weights[:, None], only_cell)

    def loss_for_word(word: Array, entity: Array, weights: Array, count: Array) -> Array:
        return loss_for_entity(entity, word, weights, count)

    # As in ALS, a word is fitted in every expert, whatever its gate.
    entity_weights = jnp.broadcast_to(has_words[:, None], entities.shape[:2])
    by_word = (cells.words, cells.entities, cells.counts)
    words = _newton_step(loss_for_word, words, entities, entity_weights, by_word, ridge)

    word_weights = jnp.broadcast_to(gate, experts.word_biases.shape).T
    entities = _newton_step(loss_for_entity, entities, words, word_weights, cells, ridge)
    return _as_experts(entities, words)


def _newton_step(
    cell_loss: Callable[[Array, Array, Array, Array], Float[Array, " K"]],
    rows: _Rows,
    columns: _Rows,
    column_weights: Float[Array, "columns K"],
    cells: tuple[Array, Array, Array],
    ridge: float,
) -> _Rows:
    """Moves each row against its gradient, scaled by the curvature of the squared residual.

    `cell_loss` takes a row, a column, the column's weights and a count. `cells` has the row, the
    column and the count of each non-zero cell. Each row takes the step size that is best for it.
    """
    row_of_cell, _, _ = cells

    @jax.checkpoint
    def loss_if_all_were_zero(row: Array) -> Float[Array, " K"]:
        over_columns = jax.vmap(cell_loss, in_axes=(None, 0, 0, None))
        return over_columns(row, columns, column_weights, jnp.zeros(())).sum(axis=0)

    def row_losses(rows: _Rows) -> Float[Array, "rows K"]:
        """Takes each row's loss as if its cells were all zero, and corrects for the others."""

        @jax.checkpoint
        def correction(cell: tuple[Array, Array, Array]) -> Float[Array, " K"]:
            row, column, count = cell
            loss_at = functools.partial(
                cell_loss, rows[row], columns[column], column_weights[column]
            )
            return loss_at(count) - loss_at(jnp.zeros(()))

        rows_at_once = 1 + _CELLS_AT_ONCE // len(columns)
        losses = jax.lax.map(loss_if_all_were_zero, rows, batch_size=rows_at_once)
        corrections = jax.lax.map(correction, cells, batch_size=_CELLS_AT_ONCE)
        return (
            losses
            + segment_sum(corrections, row_of_cell, len(rows))
            + ridge * jnp.sum(rows**2, axis=-1)
        )

    features = columns.at[..., -1].set(1)  # A row's own bias is multiplied by 1.
    grams = jnp.einsum("mkp,mk,mkq->kpq", features, column_weights, features)
    inverses = jax.lax.map(lambda gram: ridge_inverse(gram, ridge), grams)
    gradient = jax.grad(lambda rows: row_losses(rows).sum())(rows)
    direction = -0.5 * jnp.einsum("rkp,kpq->rkq", gradient, inverses)

    step_sizes = jnp.array(_STEP_SIZES)
    losses = jax.lax.map(lambda size: row_losses(rows + size * direction), step_sizes)
    best_sizes = step_sizes[jnp.nanargmin(losses, axis=0)]  # [rows, K]
    return rows + best_sizes[..., None] * direction


def plain_errors_of_zeros(
    experts: Expert, has_words: Float[Array, " N"], cell_loss: moe_glove.CellLoss
) -> Float[Array, "K V"]:
    """Does what `errors_of_zeros` does, for any `cell_loss`, an entity at a time."""
    words = jnp.arange(experts.word_biases.shape[1])

    def add_entity(total: Array, entity: Array) -> tuple[Array, None]:
        row = Cells(
            entities=jnp.full_like(words, entity), words=words, counts=jnp.zeros(len(words))
        )
        errors = moe_glove.expert_errors(experts, row, cell_loss=cell_loss)
        return total + has_words[entity] * errors, None

    entities = jnp.arange(len(has_words))
    total, _ = jax.lax.scan(add_entity, jnp.zeros_like(experts.word_biases), entities)
    return total


def plain_fold_in(
    counts: sparse.csr_array,
    first_guess: Float[np.ndarray, "rows K d+1"],
    word_vectors: Float[np.ndarray, "K V d"],
    word_biases: Float[np.ndarray, "K V"],
    gate: Float[np.ndarray, "K V"],
    zero_weight: float,
    ridge: float,
) -> Float[np.ndarray, "rows K d+1"]:
    """Returns each new entity's vectors and biases that minimise `expert_loss`, by L-BFGS."""
    words = _as_rows(word_vectors, word_biases)
    columns = jnp.arange(counts.shape[1])

    @functools.partial(jax.jit, compiler_options=SAFE_COMPILER_OPTIONS)
    @jax.value_and_grad
    def loss_and_gradient(flat: Array, row_counts: Array, words: _Rows, gate: Array) -> Array:
        experts = _as_experts(flat.reshape(1, *first_guess.shape[1:]), words)
        weights = gate * jnp.where(row_counts > 0, 1, zero_weight)
        cells = Cells(entities=jnp.zeros_like(columns), words=columns, counts=row_counts)
        return moe_glove.expert_loss(experts, weights, cells).sum() + ridge * flat @ flat

    def in_float64(flat: np.ndarray, row_counts: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = loss_and_gradient(flat, row_counts, words, gate)
        return float(loss), np.asarray(gradient, np.float64)

    solutions = np.empty_like(first_guess)
    for row, guess in enumerate(first_guess):
        row_counts = counts[[row]].toarray()[0]
        result = optimize.minimize(
            in_float64, guess.ravel(), args=(row_counts,), method="L-BFGS-B", jac=True
        )
        solutions[row] = result.x.reshape(guess.shape)
    return solutions


def _as_rows(vectors: Array | np.ndarray, biases: Array | np.ndarray) -> _Rows:
    return _append(vectors, biases).swapaxes(0, 1)


def _as_experts(entity_rows: _Rows, word_rows: _Rows) -> Expert:
    entities = entity_rows.swapaxes(0, 1)
    words = word_rows.swapaxes(0, 1)
    return Expert(
        entity_vectors=entities[..., :-1],
        word_vectors=words[..., :-1],
        entity_biases=entities[..., -1],
        word_biases=words[..., -1],
    )
