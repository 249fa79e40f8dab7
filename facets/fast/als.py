"""Alternating least squares over all N·V cells, at a cost that follows the non-zero ones.

`sweep` stands for `experts.m_step` run to its end on one side at a time: it minimises `expert_loss`
plus a ridge penalty. Every row has every cell, so all rows share one matrix. If that loss has been
edited, `plain.sweep` runs instead.
"""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from scipy import optimize, sparse

from embedcore.device_arrays import SAFE_COMPILER_OPTIONS, ridge_inverse
from facets import moe_glove
from facets.fast.sparse_matmul import Matrix
from facets.moe_glove import Cells, Expert


def sweep(
    experts: Expert,
    gate: Float[Array, "K V"],
    described: Float[Array, " N"],
    logs: Matrix,
    ridge: float,
) -> Expert:
    """Solves for the words, then for the entities. `logs` holds log x."""

    def solve(vectors: Array, biases: Array, weights: Array, times: Callable) -> Array:
        features = _append(vectors, jnp.ones_like(biases))
        weighted = features * weights[..., None]
        right = times(weighted.swapaxes(0, 1)) - jnp.einsum("kmp,km->kp", weighted, biases)
        grams = jnp.einsum("kmp,kmq->kpq", weighted, features)
        inverses = jax.lax.map(lambda gram: ridge_inverse(gram, ridge), grams)
        return jnp.einsum("rkp,kpq->krq", right, inverses)

    words = solve(experts.entity_vectors, experts.entity_biases, described, logs.transposed_times)
    entities = solve(words[..., :-1], words[..., -1], gate, logs.times)
    return Expert(entities[..., :-1], words[..., :-1], entities[..., -1], words[..., -1])


def errors_of_zeros(experts: Expert, described: Float[Array, " N"]) -> Float[Array, "K V"]:
    """`expert_errors` of a matrix in which every cell is zero: Σ_i (e·w + b + c)²."""
    e, w, b, c = experts
    left = _append(_append(e, b), jnp.ones_like(b)) * described[:, None]
    right = _append(_append(w, jnp.ones_like(c)), c)
    return jnp.sum(right * (right @ (left.swapaxes(1, 2) @ left)), axis=-1)


def _append(vectors: Array, last: Array) -> Array:
    return jnp.concatenate([vectors, last[..., None]], axis=-1)


# MERGED from facets/solvers/plain.py
# The plain forms of ALS and of the fold-in, which differentiate the equations themselves.
#
# They take over when an equation has been edited. On unedited ones they give what the solvers give,
# so a difference in the result comes from the edit.


Rows = Float[Array, "rows K d+1"]  # Each entity's or word's vector in each expert, then its bias.
# From experts that have one entity and one word, and that cell, to each expert's loss [K].
Loss = Callable[[Expert, Float[Array, "K 1"], Cells], Float[Array, " K"]]

_STEP_SIZES = (0, 1 / 64, 1 / 16, 1 / 4, 1, 4, 16, 64)  # 1 is exact for the squared residual.
_CELLS_AT_ONCE = 2**16  # Bounds the memory.


def plain_sweep(
    loss: Loss,
    experts: Expert,
    gate: Float[Array, "K V"],
    described: Float[Array, " N"],
    cells: Cells,
    ridge: float,
) -> Expert:
    """As `als.sweep`: a step for the words and then for the entities, on `loss` over every cell.

    `described` is 1 for an entity that has a word, and 0 for one that takes no part.
    """
    entities = _rows(experts.entity_vectors, experts.entity_biases)
    words = _rows(experts.word_vectors, experts.word_biases)
    gate = jnp.broadcast_to(gate, experts.word_biases.shape)

    def of_cell(entity: Array, word: Array, weights: Array, count: Array) -> Array:
        single = _experts(entity[None], word[None])
        first = jnp.zeros(1, jnp.int32)
        return loss(single, weights[:, None], Cells(first, first, count[None]))

    def of_word(word: Array, entity: Array, weights: Array, count: Array) -> Array:
        return of_cell(entity, word, weights, count)

    # As in ALS, a word is fitted in every expert, whatever its gate.
    each_entity = jnp.broadcast_to(described[:, None], entities.shape[:2])
    by_word = cells.words, cells.entities, cells.counts
    words = _newton_step(of_word, words, entities, each_entity, by_word, ridge)
    entities = _newton_step(of_cell, entities, words, gate.T, cells, ridge)
    return _experts(entities, words)


def _newton_step(
    of_cell: Callable[[Array, Array, Array, Array], Array],
    rows: Rows,
    others: Rows,
    weights: Float[Array, "others K"],
    cells: tuple[Array, Array, Array],
    ridge: float,
) -> Rows:
    """Moves each row against its gradient, scaled by the squared residual's curvature.

    `cells` are the non-zero ones, as (row, other, count). A row's loss over every cell is its
    loss if all were zero, plus a correction for each of those. Each row takes its best step size.
    """

    @jax.checkpoint
    def if_all_were_zero(row: Array) -> Array:
        return jax.vmap(of_cell, (None, 0, 0, None))(row, others, weights, jnp.zeros(())).sum(0)

    def losses(rows: Rows) -> Float[Array, "rows K"]:
        @jax.checkpoint
        def correction(cell: tuple[Array, Array, Array]) -> Array:
            row, other, count = cell
            is_real = (row < len(rows)) & (other < len(others))  # The last block is padded.
            inputs = rows[row], others[other], weights[other]
            return is_real * (of_cell(*inputs, count) - of_cell(*inputs, jnp.zeros(())))

        total = jax.lax.map(if_all_were_zero, rows, batch_size=1 + _CELLS_AT_ONCE // len(others))
        corrections = jax.lax.map(correction, cells, batch_size=_CELLS_AT_ONCE)
        return total.at[cells[0]].add(corrections) + ridge * jnp.sum(rows**2, axis=-1)

    features = others.at[..., -1].set(1)  # A row's own bias is multiplied by 1.
    grams = jnp.einsum("mkp,mk,mkq->kpq", features, weights, features)
    inverses = jax.lax.map(lambda gram: ridge_inverse(gram, ridge), grams)
    gradient = jax.grad(lambda rows: losses(rows).sum())(rows)
    direction = -0.5 * jnp.einsum("rkp,kpq->rkq", gradient, inverses)

    sizes = jnp.array(_STEP_SIZES)
    reached = jax.lax.map(lambda size: losses(rows + size * direction), sizes)
    return rows + sizes[jnp.nanargmin(reached, axis=0), None] * direction


def plain_fold_in(
    counts: sparse.csr_array,
    first_guess: Float[np.ndarray, "rows K d+1"],
    word_vectors: Float[np.ndarray, "K V d"],
    word_biases: Float[np.ndarray, "K V"],
    gate: Float[np.ndarray, "K V"],
    zero_weight: float,
    ridge: float,
) -> Float[np.ndarray, "rows K d+1"]:
    """Each new entity's vectors and biases that minimise `expert_loss`, with the words fixed."""
    words, columns = _rows(word_vectors, word_biases), jnp.arange(counts.shape[1])

    @functools.partial(jax.jit, compiler_options=SAFE_COMPILER_OPTIONS)
    @jax.value_and_grad
    def loss(flat: Array, its_counts: Array, words: Rows, gate: Array) -> Array:
        experts = _experts(flat.reshape(1, *first_guess.shape[1:]), words)
        weights = gate * jnp.where(its_counts > 0, 1, zero_weight)
        cells = Cells(jnp.zeros_like(columns), columns, its_counts)
        return moe_glove.expert_loss(experts, weights, cells).sum() + ridge * flat @ flat

    def in_float64(flat: np.ndarray, its_counts: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = loss(flat, its_counts, words, gate)
        return float(value), np.asarray(gradient, np.float64)

    solved = np.array(first_guess)
    for row, guess in enumerate(first_guess):
        its_counts = counts[[row]].toarray()[0]
        best = optimize.minimize(in_float64, guess.ravel(), its_counts, "L-BFGS-B", jac=True)
        solved[row] = best.x.reshape(guess.shape)
    return solved


def _rows(vectors: Array | np.ndarray, biases: Array | np.ndarray) -> Rows:
    return jnp.concatenate([vectors, biases[..., None]], axis=-1).swapaxes(0, 1)


def _experts(entities: Rows, words: Rows) -> Expert:
    entities, words = entities.swapaxes(0, 1), words.swapaxes(0, 1)
    return Expert(
        entity_vectors=entities[..., :-1],
        word_vectors=words[..., :-1],
        entity_biases=entities[..., -1],
        word_biases=words[..., -1],
    )
