"""The kernel: `training.loss.run_loss` for a whole batch, with all of its pairs scored together.

`training/loss.py` defines a *run*, its words and its *candidates*. C is the number of components.

Every named energy is built from two numbers for each pair of components, log EL_ij and KL_ij (see
`gm_kl.py`). So `summed_loss` takes three steps:

1. Compute log EL_ij and KL_ij between each run's words and its candidates.
2. Combine them over the components i and j into log E.
3. Apply the loss, and sum it with the pairs' weights.

Step 1 depends on the covariance. For spherical Gaussians, both numbers follow from the squared
distance, so one matrix product scores every word against every candidate, and the weights mask the
pairs outside a window. Diagonal Gaussians cost far more for each pair, so `band.py` scores only the
pairs inside a window.

    words         [runs, words, C, ...]
    candidates    [runs, tokens + negatives, C, ...]
    scores        [runs, partners, words]

A word's *partners* are the candidates that it is scored against: all of them, or those of its
window. The words stay on the last axis, along which XLA vectorises. The few components index Python
lists and not axes, so that sums over them unroll into elementwise operations, which XLA fuses.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.nn import log_softmax, softmax
from jaxtyping import Array, Float

from mixtures.fast import band
from mixtures.gaussians import LOG_2PI, Gaussian, Mixture
from mixtures.gm_kl import product_term, variational_term
from mixtures.options import Options

_Scores = Float[Array, "runs partners words"]
_ByComponents = Sequence[Sequence[_Scores]]  # [i][j]: for the word's component i, the partner's j.


def summed_loss(
    words: Mixture,
    candidates: Mixture,
    weights: Float[Array, "runs tokens words"],
    options: Options,
) -> Array:
    """Returns a batch's summed loss. `weights` must be 0 at each word and outside its window."""
    _, token_count, word_count = weights.shape
    energy = str(options.energy)
    is_hinge = options.loss == "max_margin"

    if _is_spherical(words):
        with_candidates = _log_energies(words, candidates, energy)
        with_contexts, with_negatives = jnp.split(with_candidates, [token_count], axis=1)
    else:
        # Word w is token w + window, so its contexts are the tokens w + shift for these shifts.
        shifts = tuple(shift for shift in range(2 * options.window + 1) if shift != options.window)
        word_numbers = np.arange(word_count)
        context_positions = np.array(shifts)[:, None] + word_numbers
        weights = weights[:, context_positions, word_numbers]  # [runs, shifts, words]
        contexts, negatives = _split_candidates(candidates, token_count)
        # Under the hinge, each context's position has one negative. Otherwise all are shared.
        negative_shifts = shifts if is_hinge else band.ALL_POSITIONS
        with_contexts = _log_energies(words, contexts, energy, shifts)
        with_negatives = _log_energies(words, negatives, energy, negative_shifts)

    if is_hinge:
        return jnp.sum(weights * jax.nn.relu(options.margin - with_contexts + with_negatives))
    log_odds_against = jax.nn.logsumexp(with_negatives, axis=1, keepdims=True) - with_contexts
    losses = jax.nn.softplus(log_odds_against)
    return jnp.sum(weights * losses, axis=1).sum()


def _is_spherical(mixture: Mixture) -> bool:
    return mixture.log_variances.shape[-1] == 1


def _split_candidates(candidates: Mixture, token_count: int) -> tuple[Mixture, Mixture]:
    halves = [jnp.split(field, [token_count], axis=1) for field in candidates]
    contexts = Mixture(*(first for first, _ in halves))
    negatives = Mixture(*(second for _, second in halves))
    return contexts, negatives


# From the components' log EL and KL to log E


def _log_energies(
    words: Mixture, partners: Mixture, energy: str, shifts: band.Shifts = band.ALL_POSITIONS
) -> _Scores:
    """Returns log E(word, partner). `band.py` explains `shifts`.

    For "gm_kl" it leaves out the terms in the word alone, which cancel in both named losses.
    """
    x = Gaussian(words.means, words.log_variances)
    y = Gaussian(partners.means, partners.log_variances)
    is_kl_from_word = energy != "gm_kl_reverse"
    if _is_spherical(words):
        log_el, kl = _spherical_log_el_and_kl(x, y, is_kl_from_word)
    else:
        stacked_log_el, stacked_kl = band.log_el_and_kl(x, y, shifts, is_kl_from_word)
        log_el = _unstack_components(stacked_log_el)
        kl = _unstack_components(stacked_kl)
    minus_kl = [[-kl_ij for kl_ij in kl_i] for kl_i in kl]

    def align(values: Array) -> Array:
        return band.align_with_words(values, shifts, word_count=words.logits.shape[1])

    # The log weights of the word's components, and of the partner's. Each broadcasts as a score.
    log_p = jnp.unstack(log_softmax(words.logits)[:, None], axis=-1)
    log_q = [align(log_q_j) for log_q_j in jnp.unstack(log_softmax(partners.logits), axis=-1)]

    if energy == "w2g_kl":
        return minus_kl[0][0]
    if energy in ("w2g", "w2gm"):
        product_terms = [_log_weighted_sum(log_q, log_el_i) for log_el_i in log_el]
        return _log_weighted_sum(log_p, product_terms)
    if energy == "gm_kl":
        return _cross_term(log_p, log_q, log_el, minus_kl)
    # In "gm_kl_reverse" the partner is f and the word is g, so i and j change places.
    cross_term = _cross_term(log_q, log_p, _transpose(log_el), _transpose(minus_kl))
    return cross_term - align(_self_term(partners))


def _cross_term(
    log_p: Sequence[Array], log_q: Sequence[Array], log_el: _ByComponents, minus_kl: _ByComponents
) -> _Scores:
    """Returns ½ Σ_i p_i·(A_i(g) + B_i(g)).

    The entropies cancel in the mean of the two bounds, which leaves
    −approx KL(f ‖ g) = cross term − `_self_term(f)`.
    """
    terms = []
    for log_p_i, log_el_i, minus_kl_i in zip(log_p, log_el, minus_kl, strict=True):
        p_i = jnp.exp(log_p_i)
        a_i = _log_weighted_sum(log_q, log_el_i)
        b_i = _log_weighted_sum(log_q, minus_kl_i)
        terms.append(p_i * (a_i + b_i))
    return 0.5 * functools.reduce(jnp.add, terms)


def _self_term(f: Mixture) -> Array:
    """Returns ½ Σ_i p_i·(A_i(f) + B_i(f)), the part of approx KL(f ‖ g) that is in f alone."""
    return 0.5 * jnp.sum(softmax(f.logits) * (product_term(f, f) + variational_term(f, f)), axis=-1)


def _log_weighted_sum(log_weights: Sequence[Array], log_values: Sequence[Array]) -> Array:
    """Returns log Σ weight·value, by elementwise operations whose gradient reuses the exps."""
    if len(log_values) == 1:  # A lone weight is 1.
        return log_values[0]
    terms = [weight + value for weight, value in zip(log_weights, log_values, strict=True)]
    largest = jax.lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    scaled_terms = [jnp.exp(term - largest) for term in terms]
    return largest + jnp.log(functools.reduce(jnp.add, scaled_terms))


def _unstack_components(scores: Float[Array, "runs partners words i j"]) -> _ByComponents:
    return [jnp.unstack(scores_i, axis=-1) for scores_i in jnp.unstack(scores, axis=-2)]


def _transpose(scores: _ByComponents) -> _ByComponents:
    return list(zip(*scores, strict=True))


# log EL and KL for spherical Gaussians


def _spherical_log_el_and_kl(
    x: Gaussian, y: Gaussian, is_kl_from_x: bool
) -> tuple[_ByComponents, _ByComponents]:
    """Returns log EL, and KL(x ‖ y) or KL(y ‖ x), for every x and y of a run.

    With d² = |μ_x − μ_y|², which one matrix product gives for all pairs:

        log EL    = −½·(D·log 2π(σ²_x + σ²_y) + d² / (σ²_x + σ²_y))
        KL(a ‖ b) = ½·((D·σ²_a + d²) / σ²_b + D·log σ²_b − D·(1 + log σ²_a))
    """
    _, _, x_components, dim = x.mean.shape
    y_components = y.mean.shape[2]

    def flatten(field: Array) -> Array:
        """Turns [runs, positions, C, ...] into [runs, C·positions, ...], component by component."""
        return jax.lax.collapse(field.swapaxes(1, 2), 1, 3)

    x = jax.tree.map(flatten, x)
    y = jax.tree.map(flatten, y)

    x_squares = jnp.sum(x.mean**2, axis=-1)
    y_squares = jnp.sum(y.mean**2, axis=-1)
    # An expanded square cancels, which the default TF32 or bfloat16 product would not survive.
    cross_products = jnp.einsum("ryd,rxd->ryx", y.mean, -2 * x.mean, precision="highest")
    squared_distances = cross_products + y_squares[..., None] + x_squares[:, None]  # [runs, y, x]

    log_variance_x = x.log_variance.mT  # [runs, 1, x]
    log_variance_y = y.log_variance  # [runs, y, 1]
    summed_variance = jnp.exp(log_variance_x) + jnp.exp(log_variance_y)
    log_normaliser = dim * (LOG_2PI + jnp.log(summed_variance))
    log_el = -0.5 * (log_normaliser + squared_distances / summed_variance)

    log_variance_a = log_variance_x if is_kl_from_x else log_variance_y
    log_variance_b = log_variance_y if is_kl_from_x else log_variance_x
    spread = (dim * jnp.exp(log_variance_a) + squared_distances) * jnp.exp(-log_variance_b)
    kl = 0.5 * (spread + dim * log_variance_b - dim * (1 + log_variance_a))

    def split_components(scores: Array) -> _ByComponents:
        by_x_component = jnp.split(scores, x_components, axis=2)
        return [jnp.split(scores_i, y_components, axis=1) for scores_i in by_x_component]

    return split_components(log_el), split_components(kl)
