"""Exact alternating least squares, for any weight α on the zero cells.

Expert k minimises, with c = 1 on the non-zero cells and α on the rest,

    Σ_ij u[i]·g[k,j]·(c[i,j]·r[k,i,j]²)  +  λ·Σ_i u[i]·|e[k,i]|²  +  λ·Σ_j g[k,j]·|w[k,j]|².

A row's own weight cancels from its update, so every expert fits every word. These functions run
inside `shard_map`: they see one device's entities, and all the words.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from embedcore.mesh import AXIS
from facets.batch import Batch
from facets.experts import Expert
from facets.options import Options
from facets.solvers.ragged import Rows

across_devices = functools.partial(jax.lax.psum, axis_name=AXIS)

_TOLERANCE = 1e-6  # Of conjugate gradients' residual, relative to the right-hand side.
_ENERGY_FLOOR = 0.2  # No entity weighs more than six times one of average energy.


class _Side(NamedTuple):
    """Entities or words, with the row axis first, so that one gather serves every expert."""

    vectors: Float[Array, "rows K d"]
    biases: Float[Array, "rows K"]
    weights: Float[Array, "rows K"]


def _sides(experts: Expert, gate: Array, entity_weights: Array) -> tuple[_Side, _Side]:
    entities, words, entity_biases, word_biases = (field.swapaxes(0, 1) for field in experts)
    entity_weights = jnp.broadcast_to(entity_weights[:, None], entity_biases.shape)
    return _Side(entities, entity_biases, entity_weights), _Side(words, word_biases, gate.T)


def sweep(
    experts: Expert,
    gate: Float[Array, "K V"],
    entity_weights: Float[Array, " N"],
    batch: Batch,
    options: Options,
) -> tuple[Expert, Float[Array, ""]]:
    """Solves for the words, then for the entities.

    Also returns the gain: how far the entities' loss is below that of entities at zero.
    """
    entities, words = _sides(experts, gate, entity_weights)
    words, _ = _solve(words, entities, batch.by_word, across_devices, options)
    entities, gain = _solve(entities, words, batch.by_entity, lambda local: local, options)
    fields = (entities.vectors, words.vectors, entities.biases, words.biases)
    return Expert(*(field.swapaxes(0, 1) for field in fields)), across_devices(gain)


def _solve(
    own: _Side, fixed: _Side, cells: Rows, combine: Callable[[Array], Array], options: Options
) -> tuple[_Side, Float[Array, ""]]:
    """The best `own` given `fixed`, and its gain. `combine` totals over `fixed`'s rows."""
    alpha, dim = options.zero_weight, own.vectors.shape[-1]
    features, solution = fixed.vectors, own.vectors
    if options.biases:
        features, solution = _append(features, 1), _append(solution, own.biases)
    weighted = features * fixed.weights[..., None]
    ridge = options.regularization * jnp.eye(features.shape[-1], dtype=features.dtype)
    gram = combine(jnp.einsum("mkp,mkq->kpq", weighted, features))

    def shifted(target: Array, bias: Array) -> Array:
        return target - (1 - alpha) * bias if options.biases and alpha != 1 else target

    def right_term(target: Array, other: tuple[Array, Array], _: None) -> Array:
        return shifted(target, other[1])[..., None] * other[0]

    # Each sum over all cells is one that treats every cell as zero, corrected on the others.
    right = cells.total(right_term, (weighted, fixed.biases))
    right = combine(right - alpha * jnp.einsum("mkp,mk->kp", weighted, fixed.biases))

    if alpha == 1:  # All rows share one matrix.
        solution = _times(inverses(gram + ridge), right)
    else:

        def own_term(_: Array, other: tuple[Array, Array], vector: Array) -> Array:
            return other[0] * jnp.sum(other[1] * vector, axis=-1, keepdims=True)

        def apply(vectors: Array) -> Array:
            stored = combine(cells.total(own_term, (weighted, features), vectors))
            return _times(alpha * gram + ridge, vectors) + (1 - alpha) * stored

        solution = _conjugate_gradients(apply, inverses(gram + ridge), right, solution)
    biases = solution[..., dim] if options.biases else own.biases
    return _Side(solution[..., :dim], biases, own.weights), jnp.sum(solution * right)


def _conjugate_gradients(
    apply: Callable[[Array], Array], preconditioner: Array, right: Array, start: Array
) -> Array:
    """Solves every row's own system to float32's precision, without storing a matrix for each."""

    def dot(left: Array, other: Array) -> Array:
        return jnp.sum(left * other, axis=-1, keepdims=True)

    def ratio(above: Array, below: Array) -> Array:
        return jnp.where(below > 1e-30, above / below, 0)

    enough = _TOLERANCE**2 * dot(right, _times(preconditioner, right)) + 1e-20

    def unfinished(carry: tuple[Array, ...]) -> Array:
        *_, size, count = carry
        return jnp.any(size > enough) & (count < 4 * right.shape[-1])

    def improve(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        solution, residual, direction, size, count = carry
        image = apply(direction)
        length = jnp.where(size > enough, ratio(size, dot(direction, image)), 0)
        residual -= length * image
        descent = _times(preconditioner, residual)
        new_size = dot(residual, descent)
        turned = descent + jnp.where(size > enough, ratio(new_size, size), 0) * direction
        return solution + length * direction, residual, turned, new_size, count + 1

    residual = right - apply(start)
    descent = _times(preconditioner, residual)
    first: tuple[Array, ...] = (start, residual, descent, dot(residual, descent), jnp.int32(0))
    return jax.lax.while_loop(unfinished, improve, first)[0]


def word_errors(
    experts: Expert,
    batch: Batch,
    zero_weight: float | Array,
    cell_weight: Callable[[Array], Array | float] = lambda _: 1.0,
) -> Float[Array, "K V"]:
    """ε, in which a stored cell counts with `cell_weight(target)`, and a zero cell `zero_weight`.

    The zero cells' part comes from Gram matrices.
    """
    entities, words = _sides(experts, experts.word_biases, batch.described)
    # e·w + b + c is the dot product of (e, b, 1) and (w, 1, c).
    left = _append(_append(entities.vectors, entities.biases), 1) * entities.weights[..., None]
    right = _append(_append(words.vectors, 1), words.biases)

    def term(target: Array, entity: Array, word: Array) -> Array:
        prediction = jnp.sum(entity * word, axis=-1)
        return cell_weight(target) * (prediction - target) ** 2 - zero_weight * prediction**2

    everywhere = jnp.sum(right * _times(jnp.einsum("nkp,nkq->kpq", left, left), right), axis=-1)
    return across_devices(batch.by_word.total(term, left, right) + zero_weight * everywhere).T


def novelty_weights(single: Expert, described: Float[Array, " N"]) -> Float[Array, " N"]:
    """Weights u, of mean 1, that fall as a fit explains more of an entity.

    Without them a crowd of near-copies, such as earnings reports, takes most of the dimensions.
    """
    entities, words = single.entity_vectors[0], single.word_vectors[0]
    energy = described * jnp.sum(entities @ (words.T @ words) * entities, axis=1) + 1e-20
    mean = across_devices(energy.sum()) / across_devices(described.sum())
    weights = described / (energy / mean + _ENERGY_FLOOR)
    return weights * across_devices(described.sum()) / across_devices(weights.sum())


def inverses(matrices: Float[Array, "K p p"]) -> Float[Array, "K p p"]:
    # A batched LAPACK call waits for XLA's thread pool, and hangs if devices hold every thread.
    return jax.lax.map(jnp.linalg.inv, matrices)


def _times(matrices: Float[Array, "K p p"], vectors: Float[Array, "rows K p"]) -> Array:
    return jnp.einsum("rkp,kpq->rkq", vectors, matrices)


def _append(vectors: Array, last: Array | int) -> Array:
    column = jnp.broadcast_to(jnp.asarray(last, vectors.dtype), vectors.shape[:-1])
    return jnp.concatenate([vectors, column[..., None]], axis=-1)
