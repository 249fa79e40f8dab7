"""The equations of our default method, in the order in which they run.

This file has only the mathematics, as functions of arrays. `training/anchored_loop.py` holds the
state of a fit, and calls these functions in turn.

MoE-GloVe gives a word to the expert that best predicts its counts, which groups words by topic. We
give a word to the facet in which the entities that contain it lie close together, as homogeneity
analysis does. The targets t[i,j] are the tf-idf of word j in entity i.

1. The *initial fit* factorises all of t. An entity's vector in it is the entity's *context*.
2. *Anchors* a[j] are fixed vectors for the words that are near a facet's seeds, or that predict its
   labels. They define the facet.
3. EM learns, in each facet, a centroid m[j] and a responsibility S[j] for every word. A facet's
   *rivals* are the earlier facets and the other seeded or taught ones.

    sum        u[i] = Σ_j t[i,j]·(a[j] + S[j]·m[j]), centred, plus its prediction from the context
    residual   r[i] = u[i], less its prediction from the rivals
    position   e[i] = r[i] / √(|r[i]|² + s)
    M-step     m[j] = the mean e of word j's entities, through the same two predictions
    errors     ε[k,j] = β·(cost − |m[k,j]|²), and 0 for a background class of words in no facet
    E-step     S[:,j] ∝ g[:,j]·exp(−ε[:,j]), with the gate g of `facets.moe_glove`
    gate       g learns S + ν from the words' vectors, where ν is a word's nearness to the facet

Shapes: N entities; V words, with vectors of P numbers for the gate; K facets of d dimensions, D in
all. Tables of vectors have the facet on their second axis. S, ε and g have it on their first, as in
the paper.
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
EntityMask = Float[Array, " N"]  # 1 for each entity that takes part, and 0 for the others.

# 1. The initial fit: t ≈ E·Wᵀ over every cell, by alternating least squares

# An entity weighs 1 / (this + its relative fitted energy), so no entity's weight is unbounded.
_WEIGHT_FLOOR = 0.2
# The squared singular value that noise alone would give, in units of a row's squared length.
_NOISE_LEVEL = 2.0
# If the fit leaves less than this share of t unexplained, it has proportionally less noise.
_NOISY_SHARE = 0.25
# Denoising keeps this share of the last squared singular value, so that no dimension is lost.
_LEAST_KEPT = 0.02


class InitialFit(NamedTuple):
    """The two factors of the initial fit. The field names are keys of stored checkpoints."""

    entity_vectors: Float[Array, "N D"]
    word_vectors: Float[Array, "V D"]


def initial_fit_epoch(
    fit: InitialFit,
    targets: Matrix,
    has_words: EntityMask,
    options: Options,
    inertia: Array | float = 0,
) -> tuple[InitialFit, Float[Array, ""]]:
    """Solves for the words and then for the entities. Also returns how much of Σ t² is explained.

    The new word vectors keep the share `inertia` of the old ones.
    """
    weighted_entities = fit.entity_vectors * entity_weights(fit, has_words, options)[:, None]
    inverse = ridge_inverse(weighted_entities.T @ fit.entity_vectors, options.regularization)
    words = targets.transposed_times(weighted_entities) @ inverse
    has_old_words = fit.word_vectors.any()  # They are zero before the first epoch.
    words += jnp.where(has_old_words, inertia, 0) * (fit.word_vectors - words)

    word_sums = targets.times(words)  # [N, D]
    entities = word_sums @ ridge_inverse(words.T @ words, options.regularization)
    explained = jnp.sum(entities * word_sums)
    return InitialFit(entity_vectors=entities, word_vectors=words), explained


def entity_weights(fit: InitialFit, has_words: EntityMask, options: Options) -> Float[Array, " N"]:
    """Returns the entities' weights, of mean 1. A better fitted entity weighs less."""
    if not options.reweight_entities:
        return has_words
    entities = fit.entity_vectors
    word_gram = fit.word_vectors.T @ fit.word_vectors
    # An entity's energy is the squared length of its row of E·Wᵀ.
    energy = has_words * jnp.sum(entities @ word_gram * entities, axis=1) + 1e-20
    relative_energy = energy * has_words.sum() / energy.sum()
    weights = has_words / (relative_energy + _WEIGHT_FLOOR)
    return weights * has_words.sum() / weights.sum()


class Svd(NamedTuple):
    """A factorisation rewritten as (U·√Σ)·(V·√Σ)ᵀ, where U·Σ·Vᵀ is its SVD."""

    entity_map: Float[Array, "D D"]  # Takes the factorisation's entity vectors to U·√Σ.
    word_vectors: Float[Array, "V D"]  # V·√Σ
    singular_values: Float[Array, " D"]  # Σ, largest first.


def weighted_svd(
    entities: Float[Array, "N D"], words: Float[Array, "V D"], weights: Float[Array, " N"]
) -> Svd:
    """Returns the SVD of entities·wordsᵀ, with `weights` on its rows, from D × D matrices alone."""
    # Change coordinates so that the columns of `words` are orthonormal.
    word_squares, word_axes = principal_axes(words.T @ words)
    to_entity_coordinates = word_axes * jnp.sqrt(word_squares)
    to_word_coordinates = word_axes / jnp.sqrt(word_squares)
    # The principal axes of the entities in those coordinates are then the singular vectors.
    entity_gram = entities.T * weights @ entities
    squares, axes = principal_axes(to_entity_coordinates.T @ entity_gram @ to_entity_coordinates)
    roots = squares**0.25  # √Σ
    return Svd(
        entity_map=to_entity_coordinates @ axes / roots,
        word_vectors=words @ (to_word_coordinates @ axes * roots),
        singular_values=roots**2,
    )


def signal_shares(
    singular_values: Float[Array, " D"], total_mass: Array, entity_count: Array, options: Options
) -> Float[Array, " D"]:
    """Returns the share of each singular value that is left once noise is taken off its square.

    `total_mass` is Σ t². A fit that explains nearly all of it has no noise.
    """
    if not options.denoise:
        return jnp.ones_like(singular_values)
    unexplained = total_mass - jnp.sum(singular_values**2)
    noise = _NOISE_LEVEL * jnp.clip(unexplained / _NOISY_SHARE, 0, total_mass) / entity_count
    smallest = singular_values[-1]
    noise_share_of_smallest = jnp.minimum(noise / smallest**2, 1 - _LEAST_KEPT)
    return jnp.sqrt(1 - noise_share_of_smallest * (smallest / singular_values) ** 2)


# 2. The anchors
#
# A facet's seeds are some of its values, such as red and blue. The words whose vectors are near
# theirs belong to the facet too, and a word stands for the value of the seed that it is nearest.

_REACH = 400  # At most this many words count as near a facet's seeds. EM adds others.
# In logits per unit of cosine: how firmly a word is assigned to the value of its nearest seed.
_VALUE_SHARPNESS = 10.0
# Scales the cosines of a word that has no pre-trained vector, since its inferred one is less sure.
_INFERRED_TRUST = 0.7
_HIGHEST_EDGE = 0.99  # A word above this cosine is always near, so the seeds themselves always are.
_PADDING_COSINE = -1e4  # This is so low that a softmax gives it nothing.
_ROUNDING_MASS = 1e-10  # A mean mass below this is only rounding error.


class Anchors(NamedTuple):
    """The anchors of one facet, or of K. The field names are keys of stored checkpoints."""

    vectors: Float[Array, "*K V d"]  # a. It is zero for a word that is far from the facet.
    nearness: Float[Array, "*K V"]  # It is 1 for a seed, and falls to 0 for a distant word.


class Vocabulary(NamedTuple):
    """What the anchors need to know about each word."""

    directions: Float[Array, "V P"]  # Its pre-trained and word-order vectors, of length 1.
    is_inferred: Bool[Array, " V"]  # True if other words have pre-trained vectors, but not this.
    mass: Float[Array, " V"]  # Σ_i t[i,j]². It is 0 for a word that is only padding.


def seed_cosines(seeds: Int[Array, "seeds words"], words: Vocabulary) -> Float[Array, "V seeds"]:
    """Returns the cosine of each word to each of a facet's seeds.

    A seed may be a phrase, so a row of `seeds` has the columns of its words, the rarest first. The
    rarest word gets a cosine of 1. Both axes of `seeds` are padded with −1.
    """
    is_in_seed = seeds >= 0
    seed_directions = l2_normalize(jnp.sum(words.directions[seeds] * is_in_seed[..., None], axis=1))
    trust = jnp.where(words.is_inferred, _INFERRED_TRUST, 1)
    cosines = words.directions @ seed_directions.T * trust[:, None]

    is_the_seed_itself = jnp.arange(len(words.directions))[:, None] == seeds[:, 0]
    cosines = jnp.where(is_the_seed_itself, 1, cosines)
    is_real_pair = is_in_seed[:, 0] & (words.mass > 0)[:, None]
    return jnp.where(is_real_pair, cosines, _PADDING_COSINE)


def anchors_from_seeds(
    cosines: Float[Array, "V seeds"],
    available: Float[Array, " V"],
    words: Vocabulary,
    options: Options,
) -> Anchors:
    """Returns a facet's anchors from its `seed_cosines`, with seeds + P dimensions.

    `available` is the share of each word, from 0 to 1, that the other facets leave to this one.
    """
    # Nearness falls from 1 at a seed to 0 at the edge: the cosine of the first word out of reach.
    word_count = jnp.sum(words.mass > 0)
    words_per_facet = (word_count + options.experts - 1) // options.experts
    reach = jnp.minimum(jnp.minimum(_REACH, words_per_facet), word_count - 1)
    best_cosines = jnp.maximum(cosines.max(axis=-1), -1)
    descending, _ = jax.lax.top_k(best_cosines, min(_REACH + 1, len(best_cosines)))
    edge = jnp.minimum(descending[reach], _HIGHEST_EDGE)
    nearness = available * jnp.maximum(best_cosines - edge, 0) / (1 - edge)

    # A word's value is its distribution over the seeds, less the uniform distribution. A lone seed
    # counts as one of two, or else nothing would be left.
    is_real_seed = cosines.max(axis=0) > 0
    uniform = is_real_seed / jnp.maximum(is_real_seed.sum(), 2)
    values = jax.nn.softmax(_VALUE_SHARPNESS * cosines, axis=-1) - uniform
    vectors = _append_directions(nearness[:, None] * values, nearness, words)
    return Anchors(vectors=vectors, nearness=nearness)


def anchors_from_labels(class_weights: Float[Array, "V classes"], words: Vocabulary) -> Anchors:
    """Returns a taught facet's anchors, from the words' weights in a regression on its labels."""
    lengths = jnp.linalg.norm(class_weights, axis=-1)
    nearness = lengths / (lengths.max() + 1e-30)
    return Anchors(vectors=_append_directions(class_weights, nearness**2, words), nearness=nearness)


def _append_directions(
    values: Float[Array, "V C"], nearness: Float[Array, " V"], words: Vocabulary
) -> Float[Array, "V C+P"]:
    """Appends the near words' centred directions, so that values which no seed names differ too."""
    weights = nearness * jnp.sqrt(words.mass)
    centre = weights @ words.directions / (weights.sum() + 1e-30)
    directions = nearness[:, None] * (words.directions - centre)
    return jnp.hstack([to_unit_mass(values, words.mass), to_unit_mass(directions, words.mass)])


def reduce_dimensions(anchors: Anchors, mass: Float[Array, " V"], dim: int) -> Anchors:
    """Keeps the anchors' `dim` principal components, scaled so that length is about nearness."""
    missing_dims = max(dim - anchors.vectors.shape[1], 0)
    wide = jnp.pad(anchors.vectors, [(0, 0), (0, missing_dims)])
    _, axes = principal_axes(mass * wide.T @ wide)
    components = to_unit_mass(wide @ axes[:, :dim], mass)
    return anchors._replace(vectors=components * jnp.sqrt(mass @ anchors.nearness**2))


def to_unit_mass(vectors: Float[Array, "V d"], mass: Float[Array, " V"]) -> Float[Array, "V d"]:
    """Scales `vectors` so that Σ_j mass[j]·|vectors[j]|² is 1, or to 0 if no entity uses them."""
    squared_lengths = jnp.sum(vectors**2, axis=-1)
    total = squared_lengths @ mass
    is_used = total > _ROUNDING_MASS * squared_lengths.sum()
    return vectors * is_used * jax.lax.rsqrt(total + 1e-30)


# 3. EM


class Predictor(NamedTuple):
    """Ridge regression of each facet on fixed, centred features: the context, or the rivals.

    As a linear map of the entities it is symmetric, so the M-step needs no transpose of it. The
    field names are keys of stored checkpoints.
    """

    features: Float[Array, "N F"]
    # Each facet's (XᵀX + ridge·I)⁻¹, with zeros for the features that the facet does not use.
    inverses: Float[Array, "K F F"]

    @classmethod
    def of(
        cls, features: Float[Array, "N F"], ridge: float, is_used: Bool[Array, "K F"] | None = None
    ) -> "Predictor":
        """Builds the predictor. `ridge` is relative to the mean variance of the features in use.

        Without `is_used`, one inverse serves every facet.
        """
        if is_used is None:
            is_used = jnp.ones((1, features.shape[1]), bool)
        gram = features.T @ features

        def inverse_for_one_facet(is_used: Bool[Array, " F"]) -> Float[Array, "F F"]:
            mask = is_used[:, None] & is_used
            mean_variance = jnp.trace(gram * mask) / jnp.maximum(is_used.sum(), 1)
            return ridge_inverse(gram * mask, ridge * mean_variance + 1e-6) * mask

        return cls(features=features, inverses=jax.lax.map(inverse_for_one_facet, is_used))

    def predict(self, table: EntityTable) -> EntityTable:
        """Regresses `table` on the features, and returns the fitted values."""
        products = jnp.einsum("nf,nkd->kfd", self.features, table)
        return jnp.einsum("nf,kfd->nkd", self.features, self.inverses @ products)


def expert_words(
    anchors: Anchors, centroids: WordTable, responsibilities: Float[Array, "K V"]
) -> WordTable:
    """Returns a[j] + S[j]·m[j], the vector that word j adds to an entity's sum in each facet."""
    return anchors.vectors.swapaxes(0, 1) + responsibilities.T[..., None] * centroids


def entity_sums(
    word_vectors: WordTable,
    targets: Matrix,
    estimates: EntityTable,
    context: Predictor,
    has_words: EntityMask,
    described: EntityMask,
) -> EntityTable:
    """Returns u, each entity's sum of its `expert_words`, plus what its context predicts of that.

    `estimates` is what the entities' own embeddings add, and has no rows if they add nothing. An
    entity is `described` if it has words or an embedding.
    """
    # Centring over the entities that have words puts the others at the centre.
    sums = subtract_mean(targets.times(word_vectors), has_words)
    if len(estimates) > 0:
        sums += estimates
    return _with_context(sums, context, described)


def _with_context(table: EntityTable, context: Predictor, described: EntityMask) -> EntityTable:
    return subtract_mean(table, described) + context.predict(table)


def subtract_mean(table: Float[Array, "N ..."], included: EntityMask) -> Float[Array, "N ..."]:
    """Centres the included entities' rows on their mean, and sets the other rows to zero."""
    mask = jnp.expand_dims(included, tuple(range(1, table.ndim)))
    mean = jnp.sum(table * mask, axis=0) / included.sum()
    return (table - mean) * mask


def without_rivals(table: EntityTable, rivals: Predictor) -> EntityTable:
    """Subtracts from each facet what its rivals predict of it. This turns u into the residual r."""
    return table - rivals.predict(table)


def positions(residuals: EntityTable, softness: Float[Array, " K"]) -> EntityTable:
    """Returns e = r / √(|r|² + s). An entity with few words of a facet stays near its centre."""
    return residuals / _soft_lengths(residuals, softness)[..., None]


def _soft_lengths(residuals: EntityTable, softness: Float[Array, " K"]) -> Float[Array, "N K"]:
    return jnp.sqrt(jnp.sum(residuals**2, axis=-1) + softness)


def m_step(
    entity_positions: EntityTable,
    targets: Matrix,
    word_totals: Float[Array, " V"],
    context: Predictor,
    rivals: Predictor,
    has_words: EntityMask,
    described: EntityMask,
) -> WordTable:
    """Takes the experts' M-step: the centroid m[j] is the mean position of word j's entities.

    The positions pass through the maps from u to r in reverse. So "jeans" stays out of the colour
    facet: most jeans are blue, but the rival facet of kinds predicts that.

    `word_totals` is n[j], which is Σ_i t[i,j] plus a pseudo-count.
    """
    adjusted = _with_context(without_rivals(entity_positions, rivals), context, described)
    sums = targets.transposed_times(subtract_mean(adjusted, has_words))
    return sums / word_totals[:, None, None]


def expert_errors(
    centroids: WordTable, costs: Float[Array, "K V"], beta: float
) -> Float[Array, "K V"]:
    """Returns ε = β·(cost − |m|²). A centroid is long if the word's entities lie close together."""
    return beta * (costs - jnp.sum(centroids**2, axis=-1).T)


def e_step(
    errors: Float[Array, "K V"],
    gate: Float[Array, "K V"],
    among_facets: Callable[[Array, Array], Array] | None = None,
) -> Float[Array, "K V"]:
    """Takes the E-step, S ∝ g·exp(−ε), in which a background class with ε = 0 competes too.

    So a word's S sums to less than 1. The paper's E-step divides that sum among the facets, unless
    `among_facets` replaces it.
    """
    log_odds_against_background = jax.nn.logsumexp(jnp.log(gate + 1e-30) - errors, axis=0)
    in_some_facet = jax.nn.sigmoid(log_odds_against_background)
    return (among_facets or moe_glove.e_step)(errors, gate) * in_some_facet


def gate_targets(responsibilities: Float[Array, "K V"], anchors: Anchors) -> Float[Array, "K V"]:
    """Returns S + ν, the weights of −log g in the gate's M-step.

    S alone is too even to teach the gate much. The nearness ν gives it sure examples of each facet.
    From those it learns to place other words with similar vectors, however rare they are.
    """
    return responsibilities + anchors.nearness


def objective(
    residuals: EntityTable,
    softness: Float[Array, " K"],
    described: EntityMask,
    centroids: WordTable,
    responsibilities: Float[Array, "K V"],
    gate: Float[Array, "K V"],
    anchors: Anchors,
    costs: Float[Array, "K V"],
    word_totals: Float[Array, " V"],
    beta: float,
) -> Float[Array, ""]:
    """Returns the objective J, divided by Σ_j n[j]. No round of EM raises it.

    J = Σ_k [Σ_j n[j]·S[j]·(|m[j]|² + cost) − 2·Σ_i √(|r[i]|² + s)]
        + Σ_j n[j]·(KL(S[:,j] ‖ g[:,j]) − ν[:,j]·log g[:,j]) / β

    For any e in the unit ball, √(|r|² + s) ≥ e·r + √s·√(1 − |e|²), with equality at `positions`. So
    J is at most Σ_j S[j]·(Σ_i t[i,j]·|e[i] − m[j]|² + ...), which is the paper's expert loss for
    another ε. The M-step, the E-step and the gate's training each lower that bound.
    """
    gate_loss = -gate_targets(responsibilities, anchors) * jnp.log(gate + 1e-30)
    kl_terms = xlogy(responsibilities, responsibilities) + gate_loss
    squared_lengths = jnp.sum(centroids**2, axis=-1).T
    facet_terms = responsibilities * (squared_lengths + costs) + kl_terms / beta  # [K, V]
    background = jnp.maximum(1 - responsibilities.sum(axis=0), 0)
    word_term = word_totals @ (facet_terms.sum(axis=0) + xlogy(background, background) / beta)
    entity_term = 2 * jnp.sum(described @ _soft_lengths(residuals, softness))
    return (word_term - entity_term) / word_totals.sum()
