"""The window kernel. It stands for `objective.run_loss`, summed over a batch of runs.

Spherical words are scored against every token and negative of their run, as one matrix, in which
the weights mask what lies outside a window. Diagonal ones cost far more a pair, so they are scored
only along the band of their windows. The words stay on the last axis, along which XLA vectorises.
"""

import functools
from collections.abc import Iterable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, softmax
from jaxtyping import Array, Float

from mixtures.fast import band
from mixtures.gaussians import LOG_2PI, Gaussian, Mixture
from mixtures.gm_kl import product_term, variational_term
from mixtures.options import Options


def summed_loss(
    words: Mixture, others: Mixture, weights: Float[Array, "runs tokens words"], options: Options
) -> Array:
    """`weights` must be 0 outside a word's window, and at the word itself."""
    (_, tokens, size), energy = weights.shape, str(options.energy)
    is_hinge = options.loss == "max_margin"
    if words.log_variances.shape[-1] == 1:
        true, false = jnp.split(log_energies(words, others, energy), [tokens], 1)
    else:
        shifts = tuple(shift for shift in range(2 * options.window + 1) if shift != options.window)
        weights = weights[:, np.add.outer(shifts, range(size)), np.arange(size)]
        contexts, negatives = zip(*(jnp.split(field, [tokens], 1) for field in others), strict=True)
        true = log_energies(words, Mixture(*contexts), energy, shifts, is_hinge)
        false = log_energies(
            words, Mixture(*negatives), energy, shifts if is_hinge else (), is_hinge
        )
    if is_hinge:
        return jnp.sum(weights * jax.nn.relu(options.margin - true + false))
    gap = jax.nn.logsumexp(false, axis=1, keepdims=True) - true
    # The softplus, with one exp that its gradient reuses.
    losses = jnp.where(gap > 0, gap, 0) + jnp.log(1 + jnp.exp(jnp.where(gap > 0, -gap, gap)))
    return jnp.sum(weights * losses, axis=1).sum()


# MERGED from mixtures/kernel/energies.py
# log E between the words of many runs and their contexts or negatives.


Blocks = Iterable[Sequence[Array]]  # [i][j]: of component i of one mixture, and j of the other.


def log_energies(
    words: Mixture, others: Mixture, energy: str, shifts: band.Shifts = (), is_sparse: bool = False
) -> Float[Array, "runs others_or_shifts words"]:
    """For "gm_kl" it lacks the terms in the word alone, which cancel in the named losses."""
    x, y = (Gaussian(m.means, m.log_variances) for m in (words, others))
    word_first = energy != "gm_kl_reverse"
    if x.log_variance.shape[-1] == 1:
        log_el, kl = _spherical(x, y, word_first)
    else:
        both = band.log_el_and_kl(x, y, shifts, word_first, is_sparse)
        log_el, kl = ([jnp.unstack(r, axis=-1) for r in jnp.unstack(m, axis=-2)] for m in both)
    facing = functools.partial(band.facing, shifts=shifts, words=words.logits.shape[1])
    minus_kl = [[-each for each in row] for row in kl]
    log_p = jnp.unstack(log_softmax(words.logits)[:, None], axis=-1)
    log_q = [facing(each) for each in jnp.unstack(log_softmax(others.logits), axis=-1)]

    if energy == "w2g_kl":
        return minus_kl[0][0]
    if energy in ("w2g", "w2gm"):
        return _mixed(log_p, [_mixed(log_q, row) for row in log_el])
    if energy == "gm_kl":
        return _cross_term(log_p, log_q, log_el, minus_kl)
    turned = zip(*log_el, strict=True), zip(*minus_kl, strict=True)
    return _cross_term(log_q, log_p, *turned) - facing(_own_term(others))


def _spherical(x: Gaussian, y: Gaussian, x_first: bool) -> Iterable[Blocks]:
    """log EL, and KL(x ‖ y) or KL(y ‖ x), for every pair of a run, from one matrix product."""
    (*_, rows, dim), columns = x.mean.shape, y.mean.shape[2]
    x, y = (Gaussian(*(jax.lax.collapse(f.swapaxes(1, 2), 1, 3) for f in g)) for g in (x, y))
    # The maximum keeps XLA from fusing these sums into the product, which then takes twice as long.
    x_squares, y_squares = (jnp.maximum(jnp.sum(g.mean**2, -1), 0) for g in (x, y))
    # An expanded square cancels, which the default TF32 or bfloat16 product would not survive.
    dots = jnp.einsum("ryd,rxd->ryx", y.mean, -2 * x.mean, precision="highest")
    distances, logs = dots + y_squares[..., None] + x_squares[:, None], (x[1].mT, y[1])
    total, (a, b) = jnp.exp(logs[0]) + jnp.exp(logs[1]), logs if x_first else logs[::-1]
    log_el = -0.5 * (dim * (LOG_2PI + jnp.log(total)) + distances / total)
    kl = 0.5 * ((dim * jnp.exp(a) + distances) * jnp.exp(-b) + dim * b - dim * (1 + a))
    return ([jnp.split(row, columns, 1) for row in jnp.split(m, rows, 2)] for m in (log_el, kl))


def _cross_term(
    log_p: Sequence[Array], log_q: Sequence[Array], log_el: Blocks, minus_kl: Blocks
) -> Array:
    """½ Σ_i p_i·(A_i(g) + B_i(g)), so that −approx KL(f ‖ g) is this less `_own_term(f)`."""
    terms = [
        jnp.exp(log_p_i) * (_mixed(log_q, a) + _mixed(log_q, b))
        for log_p_i, a, b in zip(log_p, log_el, minus_kl, strict=True)
    ]
    return 0.5 * functools.reduce(jnp.add, terms)


def _own_term(f: Mixture) -> Array:
    return 0.5 * jnp.sum(softmax(f.logits) * (product_term(f, f) + variational_term(f, f)), -1)


def _mixed(log_weights: Sequence[Array], log_values: Sequence[Array]) -> Array:
    """log Σ weight·value, as elementwise operations that fuse, whose gradient reuses the exps."""
    if len(log_values) == 1:
        return log_values[0]
    terms = [w + v for w, v in zip(log_weights, log_values, strict=True)]
    peak = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    return peak + jnp.log(functools.reduce(jnp.add, [jnp.exp(term - peak) for term in terms]))
