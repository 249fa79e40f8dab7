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
from jaxtyping import Array, Bool, Float, Int

from embedcore.device_arrays import l2_normalize, principal_axes, ridge_inverse
from facets import moe_glove
from facets.fast.sparse_matmul import Matrix
from facets.options import Options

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
    return (e_step or moe_glove.e_step)(errors, gate) * in_any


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


# MERGED from facets/starting_fit.py
# The starting fit: one space for all words, T ≈ E·Wᵀ over every cell, by least squares.
#
# Its entity vectors are each entity's context: what the whole of its text is about.


# An entity weighs 1 / (this + its relative fitted energy), so no entity's weight is unbounded.
_WEIGHT_FLOOR = 0.2
# The squared singular value that noise alone would give, in units of a row's squared length.
_NOISE_LEVEL = 2.0
_LEAST_KEPT = 0.02  # Of the last squared singular value, so that `denoise` loses no dimension.


class Factors(NamedTuple):
    entity_vectors: Float[Array, "N D"]
    word_vectors: Float[Array, "V D"]


class Basis(NamedTuple):
    """A fit U·diag(spectrum)·Vᵀ, with the root of the spectrum on each side."""

    entity_map: Float[Array, "D D"]  # Takes the fit's entity vectors to U·√spectrum.
    word_vectors: Float[Array, "V D"]  # V·√spectrum
    spectrum: Float[Array, " D"]


def epoch(
    fit: Factors, targets: Matrix, has_words: Array, options: Options, inertia: Array | float = 0
) -> tuple[Factors, Float[Array, ""]]:
    """Solves for the words, then for the entities. Also gives the squared error that they save."""
    weighted = fit.entity_vectors * entity_weights(fit, has_words, options)[:, None]
    inverse = ridge_inverse(weighted.T @ fit.entity_vectors, options.regularization)
    words = targets.transposed_times(weighted) @ inverse
    words += inertia * fit.word_vectors.any() * (fit.word_vectors - words)
    sums = targets.times(words)
    entities = sums @ ridge_inverse(words.T @ words, options.regularization)
    return Factors(entities, words), jnp.sum(entities * sums)


def entity_weights(fit: Factors, has_words: Float[Array, " N"], options: Options) -> Array:
    """Weights of mean 1, which fall as the fit explains more of an entity."""
    if not options.reweight_entities:
        return has_words
    entities, words = fit
    energy = has_words * jnp.sum(entities @ (words.T @ words) * entities, axis=1) + 1e-20
    weights = has_words / (energy * has_words.sum() / energy.sum() + _WEIGHT_FLOOR)
    return weights * has_words.sum() / weights.sum()


def principal_basis(entities: Array, words: Array, weights: Float[Array, " N"]) -> Basis:
    """The singular value decomposition of entities·wordsᵀ, with weights on its rows."""
    word_squares, word_axes = principal_axes(words.T @ words)
    stretch = word_axes * jnp.sqrt(word_squares)
    squares, axes = principal_axes(stretch.T @ (entities.T * weights @ entities) @ stretch)
    roots = squares**0.25
    word_map = word_axes / jnp.sqrt(word_squares) @ axes * roots
    return Basis(stretch @ axes / roots, words @ word_map, roots**2)


def signal_shares(
    spectrum: Float[Array, " D"], mass: Array, rows: Array, options: Options
) -> Float[Array, " D"]:
    """How much of each singular value is left, once noise is taken off its square.

    `mass` is the sum of the squared targets. A fit that explains nearly all of it has no noise.
    """
    noise = (
        options.denoise * _NOISE_LEVEL * jnp.clip(4 * (mass - jnp.sum(spectrum**2)), 0, mass) / rows
    )
    of_last = jnp.minimum(noise / spectrum[-1] ** 2, 1 - _LEAST_KEPT)
    return jnp.sqrt(1 - of_last * (spectrum[-1] / spectrum) ** 2)


# MERGED from facets/anchors.py
# Anchors: the fixed word vectors from which a facet grows.
#
# A facet's seeds are some of its values, such as red and blue. The words near them in the gate's
# vectors belong to the facet too, and which seed a word is nearest says which value it stands for.


_REACH = 400  # At most this many words count as near a facet's seeds. The rounds add others.
# In logits per unit of cosine: how firmly a word chooses the seed whose value it stands for.
_VALUE_SHARPNESS = 10.0
# Scales the cosines of a word that has no pre-trained vector, since its inferred one is less sure.
_INFERRED_TRUST = 0.7
_UNUSED = 1e-10  # A mean mass below this is rounding.


class Anchor(NamedTuple):
    """Of one facet, or with a leading axis of several."""

    vectors: Float[Array, "*K V d"]  # Zero for a word that is far from the facet.
    nearness: Float[Array, "*K V"]  # 1 for a seed, and falling to 0.


class Vocabulary(NamedTuple):
    points: Float[Array, "V P"]  # The gate's word vectors, of length 1.
    is_inferred: Bool[Array, " V"]  # Whether a point was inferred, among pre-trained ones.
    mass: Float[Array, " V"]  # Σ_i t[i,j]². It is 0 for a word that only pads.


def seed_cosines(seeds: Int[Array, "seeds words"], words: Vocabulary) -> Float[Array, "V seeds"]:
    """Each seed is its words' columns, the rarest first, padded with −1. Padding is far away."""
    centres = l2_normalize(jnp.sum(words.points[seeds] * (seeds >= 0)[..., None], axis=1))
    trust = jnp.where(words.is_inferred, _INFERRED_TRUST, 1)[:, None]
    is_seed = jnp.arange(len(words.points))[:, None] == seeds[:, 0]
    cosines = jnp.where(is_seed, 1, words.points @ centres.T * trust)
    return jnp.where((seeds[:, 0] >= 0) & (words.mass > 0)[:, None], cosines, -1e4)


def around_seeds(
    cosines: Float[Array, "V seeds"], share: Float[Array, " V"], words: Vocabulary, options: Options
) -> Anchor:
    """`share` is how much of each word is left to this facet."""
    count, closest = jnp.sum(words.mass > 0), jnp.maximum(cosines.max(axis=-1), -1)
    reach = jnp.minimum(jnp.minimum(_REACH, -(-count // options.experts)), count - 1)
    edge = jax.lax.top_k(closest, min(_REACH + 1, len(closest)))[0][reach]
    edge = jnp.minimum(edge, 0.99)
    nearness = share * jnp.maximum(closest - edge, 0) / (1 - edge)
    is_real = cosines.max(axis=0) > 0
    even = is_real / jnp.maximum(is_real.sum(), 2)
    leanings = jax.nn.softmax(_VALUE_SHARPNESS * cosines, axis=-1) - even
    return Anchor(_with_detail(nearness[:, None] * leanings, nearness, words), nearness)


def from_labels(evidence: Float[Array, "V classes"], words: Vocabulary) -> Anchor:
    strength = jnp.linalg.norm(evidence, axis=-1)
    strength /= strength.max() + 1e-30
    return Anchor(_with_detail(evidence, strength**2, words), strength)


def reduced(anchor: Anchor, mass: Float[Array, " V"], dim: int) -> Anchor:
    """Its `dim` principal components, with vectors about as long as their words are near."""
    wide = jnp.pad(anchor.vectors, [(0, 0), (0, max(dim - anchor.vectors.shape[1], 0))])
    vectors = of_unit_mass(wide @ principal_axes(mass * wide.T @ wide)[1][:, :dim], mass)
    return Anchor(vectors * jnp.sqrt(mass @ anchor.nearness**2), anchor.nearness)


def _with_detail(values: Array, nearness: Float[Array, " V"], words: Vocabulary) -> Array:
    """`values` beside the near words' own points, so that values which no seed names differ."""
    shares = nearness * jnp.sqrt(words.mass)
    detail = nearness[:, None] * (words.points - shares @ words.points / (shares.sum() + 1e-30))
    return jnp.hstack([of_unit_mass(values, words.mass), of_unit_mass(detail, words.mass)])


def of_unit_mass(vectors: Float[Array, "V d"], mass: Float[Array, " V"]) -> Array:
    """Scaled so that Σ_j mass[j]·|vector[j]|² is 1, or zero if their words describe no entity."""
    squares = jnp.sum(vectors**2, axis=-1)
    total = squares @ mass
    return vectors * (total > _UNUSED * squares.sum()) * jax.lax.rsqrt(total + 1e-30)
