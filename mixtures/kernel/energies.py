"""log E between every word and every context of a run, as one matrix."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, softmax
from jaxtyping import Array, Float

from mixtures.bounds import Mixture, product_term, variational_term
from mixtures.gaussians import Gaussian
from mixtures.kernel.pairwise import log_el_and_kl


def log_energies(words: Mixture, contexts: Mixture, energy: str) -> Float[Array, "contexts words"]:
    """For "gm_kl" it lacks the terms in the word alone, which cancel in the named losses."""
    x, y = (
        Gaussian(by_component(m.means), by_component(m.log_variances)) for m in (contexts, words)
    )
    # Lists over the components, here and below, of what broadcasts to [contexts, words].
    log_q = [column[:, None] for column in log_softmax(contexts.logits).T]
    log_p = list(log_softmax(words.logits).T)

    def by_pair(matrix: Array) -> list[list[Array]]:
        """The [j][i] blocks, for component j of the context and component i of the word."""
        return [jnp.split(rows, len(log_p), axis=1) for rows in jnp.split(matrix, len(log_q))]

    log_el_matrix, kl_matrix = log_el_and_kl(x, y, y_first=energy != "gm_kl_reverse")
    log_el, minus_kl = by_pair(log_el_matrix), by_pair(-kl_matrix)
    if energy == "w2g_kl":
        return -kl_matrix
    if energy in ("w2g", "w2gm"):
        return _mixed(log_q, [_mixed(log_p, row) for row in log_el])
    if energy == "gm_kl":
        by_word_component = zip(*log_el, strict=True), zip(*minus_kl, strict=True)
        return _cross_term(log_p, log_q, *(list(blocks) for blocks in by_word_component))
    return _cross_term(log_q, log_p, log_el, minus_kl) - jax.vmap(_own_term)(contexts)[:, None]


def _cross_term(
    log_p: Sequence[Array],
    log_q: Sequence[Array],
    log_el: Sequence[Sequence[Array]],
    minus_kl: Sequence[Sequence[Array]],
) -> Array:
    """½ Σ_i p_i·(A_i(g) + B_i(g)), so that −approx KL(f ‖ g) is this less `_own_term(f)`."""
    terms = [
        jnp.exp(log_p_i) * (_mixed(log_q, a) + _mixed(log_q, b))
        for log_p_i, a, b in zip(log_p, log_el, minus_kl, strict=True)
    ]
    return 0.5 * functools.reduce(jnp.add, terms)


def _own_term(f: Mixture) -> Array:
    return 0.5 * jnp.sum(softmax(f.logits) * (product_term(f, f) + variational_term(f, f)))


def _mixed(log_weights: Sequence[Array], log_values: Sequence[Array]) -> Array:
    return log_sum_exp([w + v for w, v in zip(log_weights, log_values, strict=True)])


def log_sum_exp(terms: Sequence[Array]) -> Array:
    """Over a short list, as elementwise operations that fuse and whose gradient reuses the exps."""
    if len(terms) == 1:
        return terms[0]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    return peak + jnp.log(functools.reduce(jnp.add, [jnp.exp(term - peak) for term in terms]))


def by_component(field: Array) -> Array:
    """[n, C, ...] to [C·n, ...]: all first components, then all second ones."""
    return field.swapaxes(0, 1).reshape(-1, *field.shape[2:])
