"""Alternating least squares over all N·V cells, at a cost that follows the non-zero ones.

`sweep` stands for `experts.m_step` run to its end on one side at a time: it minimises `expert_loss`
plus a ridge penalty. Every row has every cell, so all rows share one matrix. If that loss has been
edited, `plain.sweep` runs instead.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from embedcore.linalg import ridge_inverse
from facets.experts import Expert
from facets.solvers.ragged import Matrix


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
