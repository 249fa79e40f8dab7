"""The starting fit: one space for all words, T ≈ E·Wᵀ over every cell, by least squares.

Its entity vectors are each entity's context: what the whole of its text is about.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from embedcore.linalg import principal_axes, ridge_inverse
from facets.options import Options
from facets.solvers.ragged import Matrix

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
    weights = has_words / (energy * has_words.sum() / energy.sum() + options.weight_floor)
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
        options.denoise
        * options.noise_level
        * jnp.clip(4 * (mass - jnp.sum(spectrum**2)), 0, mass)
        / rows
    )
    of_last = jnp.minimum(noise / spectrum[-1] ** 2, 1 - _LEAST_KEPT)
    return jnp.sqrt(1 - of_last * (spectrum[-1] / spectrum) ** 2)
