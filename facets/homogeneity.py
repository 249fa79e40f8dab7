"""The equations of the default facets: a mixture of homogeneity analyses.

A word belongs to the facet in which its entities agree. t[i,j] is word j's tf-idf in entity i. In
facet k, word j has a fixed anchor a[j], a centroid m[j] and a responsibility S[j].

    u[i] = Σ_j t[i,j]·(a[j] + S[j]·m[j])     centred, plus what the context predicts of it
    r[i] = u[i], less what the rival facets predict of it
    e[i] = r[i] / √(|r[i]|² + s)             where the entity lies, within the unit ball

    J = Σ_k [Σ_j n[j]·S[j]·(|m[j]|² + cost) − 2·Σ_i √(|r[i]|² + s)] + Σ_j n[j]·KL(S[j] ‖ g[j])/β

n[j] is Σ_i t[i,j] plus a pseudo-count. Since √(|r|² + s) ≥ e·r + √s·√(1 − |e|²), with equality at
the e above, J is at most Σ_j S[j]·(Σ_i t[i,j]·|e[i] − m[j]|² + ...) for any fixed e: the paper's
expert loss, for another ε. `centroids`, `responsibilities` and the gate each lower that bound.

Tables have the facet on their second axis, and S, ε and g on their first, as in the paper.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Bool, Float

from embedcore.linalg import ridge_inverse
from facets import experts
from facets.solvers.ragged import Matrix

EntityTable = Float[Array, "N K d"]
WordTable = Float[Array, "V K d"]


class Predictor(NamedTuple):
    """A ridge regression on fixed, centred features. As a map of entities' rows it is symmetric."""

    features: Float[Array, "N F"]
    inverses: Float[Array, "K F F"]  # Zero for the features that a facet does not see.

    @classmethod
    def of(cls, features: Array, is_seen: Bool[Array, "K F"], ridge: float) -> "Predictor":
        gram = features.T @ features

        def inverse(seen: Array) -> Array:
            mask = seen[:, None] & seen
            mean_variance = jnp.trace(gram * mask) / jnp.maximum(seen.sum(), 1)
            return ridge_inverse(gram * mask, ridge * mean_variance + 1e-6) * mask

        return cls(features, jax.lax.map(inverse, is_seen))

    def __call__(self, table: EntityTable) -> EntityTable:
        products = jnp.einsum("nf,nkd->kfd", self.features, table)
        return jnp.einsum("nf,kfd->nkd", self.features, self.inverses @ products)


def centred(table: EntityTable, described: Float[Array, " N"]) -> EntityTable:
    """About the mean of the entities that are described. The others are zero."""
    mask = described.reshape(-1, *[1] * (table.ndim - 1))
    return (table - jnp.sum(table * mask, axis=0) / described.sum()) * mask


def with_context(table: EntityTable, context: Predictor, described: Array) -> EntityTable:
    return centred(table, described) + context(table)


def positions(residuals: EntityTable, softness: Float[Array, " K"]) -> EntityTable:
    """e. An entity that says little of a facet stays near its centre."""
    return residuals / _lengths(residuals, softness)[..., None]


def centroids(
    entities: EntityTable,
    targets: Matrix,
    sizes: Float[Array, " V"],
    context: Predictor,
    rivals: Predictor,
    described: Float[Array, " N"],
    has_words: Float[Array, " N"],
) -> WordTable:
    """The experts' M-step: m[j] is the mean of word j's entities, beyond what rivals predict.

    Most jeans are blue, but the kind facet predicts that, so "jeans" stays out of the colour facet.
    """
    beyond = with_context(entities - rivals(entities), context, described)
    return targets.transposed_times(centred(beyond, has_words)) / sizes[:, None, None]


def errors(centroids: WordTable, costs: Float[Array, "K V"], beta: float) -> Float[Array, "K V"]:
    """ε = β·(cost − |m|²), beside the 0 of a background that takes the words of no facet."""
    return beta * (costs - jnp.sum(centroids**2, axis=-1).T)


def responsibilities(
    errors: Float[Array, "K V"], gate: Float[Array, "K V"], e_step: Callable | None = None
) -> Float[Array, "K V"]:
    """The E-step: S ∝ g·exp(−ε). What a word's S leaves of 1 is the background's."""
    in_any = jax.nn.sigmoid(jax.nn.logsumexp(jnp.log(gate + 1e-30) - errors, axis=0))
    return (e_step or experts.e_step)(errors, gate) * in_any


def objective(
    residuals: EntityTable,
    softness: Float[Array, " K"],
    described: Float[Array, " N"],
    centroids: WordTable,
    shares: Float[Array, "K V"],
    gate: Float[Array, "K V"],
    costs: Float[Array, "K V"],
    sizes: Float[Array, " V"],
    beta: float,
) -> Float[Array, ""]:
    """J, over Σ_j n[j]."""
    background = jnp.maximum(1 - shares.sum(axis=0), 0)
    surprise = xlogy(shares, shares) - shares * jnp.log(gate + 1e-30)
    by_word = shares * (jnp.sum(centroids**2, axis=-1).T + costs) + surprise / beta
    of_words = sizes @ (by_word.sum(axis=0) + xlogy(background, background) / beta)
    return (of_words - 2 * jnp.sum(described @ _lengths(residuals, softness))) / sizes.sum()


def _lengths(residuals: EntityTable, softness: Float[Array, " K"]) -> Float[Array, "N K"]:
    return jnp.sqrt(jnp.sum(residuals**2, axis=-1) + softness)
