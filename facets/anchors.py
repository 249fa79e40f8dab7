"""Anchors: the fixed word vectors from which a facet grows.

A facet's seeds are some of its values, such as red and blue. The words near them in the gate's
vectors belong to the facet too, and which seed a word is nearest says which value it stands for.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from embedcore.linalg import principal_axes, unit
from facets.options import Options

_UNUSED = 1e-10  # A mean mass below this is rounding.


class Anchor(NamedTuple):
    """Of one facet, or with a leading axis of several."""

    vectors: Float[Array, "*K V d"]  # Zero for a word that is far from the facet.
    nearness: Float[Array, "*K V"]  # 1 for a seed, and falling to 0.


class Vocabulary(NamedTuple):
    points: Float[Array, "V P"]  # The gate's word vectors, of length 1.
    is_inferred: Bool[Array, " V"]  # Whether a point was inferred, among pre-trained ones.
    mass: Float[Array, " V"]  # Σ_i t[i,j]². It is 0 for a word that only pads.


def seed_cosines(
    seeds: Int[Array, "seeds words"], words: Vocabulary, options: Options
) -> Float[Array, "V seeds"]:
    """Each seed is its words' columns, the rarest first, padded with −1. Padding is far away."""
    centres = unit(jnp.sum(words.points[seeds] * (seeds >= 0)[..., None], axis=1))
    trust = jnp.where(words.is_inferred, options.inferred_trust, 1)[:, None]
    is_seed = jnp.arange(len(words.points))[:, None] == seeds[:, 0]
    cosines = jnp.where(is_seed, 1, words.points @ centres.T * trust)
    return jnp.where((seeds[:, 0] >= 0) & (words.mass > 0)[:, None], cosines, -1e4)


def around_seeds(
    cosines: Float[Array, "V seeds"], share: Float[Array, " V"], words: Vocabulary, options: Options
) -> Anchor:
    """`share` is how much of each word is left to this facet."""
    count, closest = jnp.sum(words.mass > 0), jnp.maximum(cosines.max(axis=-1), -1)
    reach = jnp.minimum(jnp.minimum(options.reach, -(-count // options.experts)), count - 1)
    edge = jax.lax.top_k(closest, min(options.reach + 1, len(closest)))[0][reach]
    edge = jnp.minimum(edge, 0.99)
    nearness = share * jnp.maximum(closest - edge, 0) / (1 - edge)
    is_real = cosines.max(axis=0) > 0
    even = is_real / jnp.maximum(is_real.sum(), 2)
    leanings = jax.nn.softmax(options.value_sharpness * cosines, axis=-1) - even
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
