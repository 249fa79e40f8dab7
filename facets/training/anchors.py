"""Anchors: the words from which each facet grows, and their first word vectors.

A facet's seeds are some of its values, such as red and blue. The words near them in the gate's
vectors belong to the facet too, and which seed a word is nearest says which value it stands for.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from facets.gate import unit
from facets.hints import AMPLE_CANDIDATES, Hints
from facets.solvers.projection import principal_axes

_REACH = 300  # How many words are near a facet's seeds.
_VALUE_SHARPNESS = 5.0  # Logits per unit of cosine, as a word chooses among a facet's seeds.
_FACET_SHARPNESS = 20.0  # Likewise, as it chooses among the facets.
_INFERRED = 0.7  # The trust in a vector that was inferred for a word with no pre-trained one.
_DETAIL = 1.0  # The weight of a word's own vector beside its seed, so that unseeded values differ.
_TAUGHT_DETAIL = 0.7  # The same, beside the evidence of labels.

_FAMILY = 25  # A candidate facet is a common word and so many of its nearest neighbours.
_DISCOVERED_SEEDS = 10
_WEAKEST_SEED = 0.02  # Beside the strongest. A weaker word tells nothing that is not known.
_TAKEN = 0.2  # A word so near to a named facet starts no other.
_MINOR = 0.05  # A direction with this share of a facet's main variance is half removed with it.

_UNUSED = 1e-10  # A mean mass below this is rounding.


class Anchors(NamedTuple):
    vectors: Float[Array, "K V d"]  # Zero for a word that is far from the facet's seeds.
    nearness: Float[Array, "K V"]  # 1 for a seed, and falling to 0.


def make_anchors(
    points: Float[Array, "V P"],
    is_inferred: Bool[Array, " V"],
    profiles: Float[Array, "V D"],
    mass: Float[Array, " V"],
    hints: Hints,
    shape: tuple[int, int],
    words: Int[Array, ""] | int,
) -> Anchors:
    """Anchors for the seeded and taught facets, and then for discovered ones.

    Args:
        points: The gate's word vectors, of length 1.
        is_inferred: Whether a word's point was inferred, among others that are pre-trained.
        profiles: The kind of entity that each word describes, in the starting fit.
        mass: Each word's squared targets, summed over the entities.
        shape: The number of facets, and the dimensions of each.
        words: How many are real. The rest are spare, and their points are zero.
    """
    count, dim = shape
    named, trust = len(hints.seeds), jnp.where(is_inferred, _INFERRED, 1)
    reach = jnp.minimum(jnp.minimum(_REACH, -(-words // count)), words - 1)
    around = functools.partial(_around_seeds, points=points, trust=trust, reach=reach, words=words)

    def detailed(nearness: Array, values: Array, weight: float) -> Array:
        extend = functools.partial(_with_detail, points=points, mass=mass, weight=weight)
        return jax.lax.map(lambda own: extend(*own), (nearness, values))

    anchors = Anchors(jnp.zeros((0, len(points), dim)), jnp.zeros((0, len(points))))
    if named:
        nearness, values = around(hints.seeds)
        vectors = detailed(nearness, values, _DETAIL)
        if hints.taught.size:
            strength = jnp.linalg.norm(hints.taught, axis=-1)
            strength /= strength.max(axis=1, keepdims=True) + 1e-30
            vectors = jnp.dstack([vectors, detailed(strength**2, hints.taught, _TAUGHT_DETAIL)])
            nearness = jnp.maximum(nearness, strength)
        anchors = Anchors(_reduced(vectors, mass, dim), nearness)
    if named == count:
        return anchors
    seeds = discover_seeds(points, profiles, hints.candidates, anchors.nearness, count - named)
    nearness, values = around(seeds[..., None])
    left = 1 - anchors.nearness.max(axis=0, initial=0)
    vectors = detailed(left * nearness, left[:, None] * values, _DETAIL)
    discovered = Anchors(_reduced(vectors, mass, dim), left * nearness)
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), anchors, discovered)


def discover_seeds(
    points: Float[Array, "V P"],
    profiles: Float[Array, "V D"],
    candidates: Int[Array, " M"],
    taken: Float[Array, "F V"],
    count: int,
) -> Int[Array, "count seeds"]:
    """Seeds for `count` facets: families of words that are alike, but describe unlike entities.

    "Ohio" and "Maine" are neighbours among the word vectors, and split the entities between them.
    "War" and "army" are neighbours too, but describe the same entities: they are one value, not a
    facet. Each choice is removed from the profiles, so that the next facet tells something new.

    Args:
        taken: Each word's nearness to the facets that the user named.

    Returns:
        The seeds' columns. -1 pads.
    """
    points, profiles, taken = points[candidates], profiles[candidates], taken[:, candidates]
    fair_share = max(len(candidates) // (count + len(taken)), 1)
    cosines, families = jax.lax.top_k(points @ points.T, min(_FAMILY, fair_share))
    membership = jnp.maximum(cosines, 0) ** 2

    def without(profiles: Array, explained: Float[Array, "words D"]) -> Array:
        squares, axes = principal_axes(explained.T @ explained)
        return profiles - (profiles @ axes * (squares / (squares + _MINOR * squares[0]))) @ axes.T

    def choose(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], Array]:
        profiles, is_free = carry
        members = profiles[families] * (membership * (is_free[families] + 1e-3))[..., None]
        squares = jnp.sum(members**2, axis=-1)
        in_common = jnp.einsum("cmp,cp->cm", members, unit(members.sum(axis=1))) ** 2
        best = jnp.argmax(jnp.where(is_free, jnp.sum(squares - in_common, axis=1), -1))
        seeds = families[best, jax.lax.top_k(squares[best], min(_DISCOVERED_SEEDS, fair_share))[1]]
        strengths = jnp.sum(profiles[seeds] ** 2, axis=1) * (is_free[seeds] + 1e-3)
        is_weak = strengths < _WEAKEST_SEED * strengths.max()
        closeness = jnp.max(points[seeds] @ points.T, axis=0)
        used = jax.lax.top_k(closeness, min(AMPLE_CANDIDATES, fair_share))[1]
        profiles = without(profiles, profiles[families[best]] * membership[best, :, None])
        return (profiles, is_free.at[used].set(False)), jnp.where(is_weak, -1, candidates[seeds])

    profiles, _ = jax.lax.scan(
        lambda left, near: (without(left, left * near[:, None]), None), profiles, taken
    )
    is_free = points.any(axis=1) & (taken.max(axis=0, initial=0) < _TAKEN)
    return jax.lax.scan(choose, (profiles, is_free), length=count)[1]


def _around_seeds(
    seeds: Int[Array, "F seeds words"],
    points: Float[Array, "V P"],
    trust: Float[Array, " V"],
    reach: Int[Array, ""],
    words: Int[Array, ""] | int,
) -> tuple[Float[Array, "F V"], Float[Array, "F V seeds"]]:
    """Each word's nearness to each facet, and its leaning to each seed, times that nearness."""
    is_real = seeds[..., 0] >= 0
    centres = unit(jnp.sum(points[seeds] * (seeds >= 0)[..., None], axis=2))
    cosines = jnp.einsum("vp,fsp->fvs", points, centres) * trust[:, None]
    # A seed, or the rarest word of a phrase, is as near as can be.
    columns = jnp.arange(len(points))[:, None]
    cosines = jnp.where(columns == seeds[:, None, :, 0], 1, cosines)
    cosines = jnp.where(is_real[:, None] & (columns < words), cosines, -1e4)
    closest = jnp.maximum(cosines.max(axis=-1), -1)
    edge = jax.lax.top_k(closest, min(_REACH + 1, len(points)))[0][:, reach, None]
    edge = jnp.minimum(edge, 0.99)
    nearness = jnp.maximum(closest - edge, 0) / (1 - edge)
    nearness *= jax.nn.softmax(_FACET_SHARPNESS * closest, axis=0)
    even = is_real / jnp.maximum(is_real.sum(axis=1, keepdims=True), 2)
    leanings = jax.nn.softmax(_VALUE_SHARPNESS * cosines, axis=-1) - even[:, None]
    return nearness, nearness[..., None] * leanings


def _with_detail(
    nearness: Float[Array, " V"],
    values: Float[Array, "V values"],
    points: Float[Array, "V P"],
    mass: Float[Array, " V"],
    weight: float,
) -> Float[Array, "V values+P"]:
    """`values` beside the points of the near words, taken about their centre."""
    shares = nearness * jnp.sqrt(mass)
    detail = nearness[:, None] * (points - shares @ points / (shares.sum() + 1e-30))
    return jnp.hstack([of_unit_mass(values, mass), weight * of_unit_mass(detail, mass)])


def _reduced(vectors: Float[Array, "F V wide"], mass: Float[Array, " V"], dim: int) -> Array:
    """Each facet's `dim` principal components."""

    def reduce(own: Float[Array, "V wide"]) -> Float[Array, "V d"]:
        own = jnp.pad(own, [(0, 0), (0, max(dim - own.shape[1], 0))])
        return of_unit_mass(own @ principal_axes(mass * own.T @ own)[1][:, :dim], mass)

    return jax.lax.map(reduce, vectors)


def of_unit_mass(vectors: Float[Array, "*K V d"], mass: Float[Array, " V"]) -> Array:
    """Word vectors scaled so that Σ_j mass[j]·|vector[j]|² is 1.

    If their words describe no entity, no scale does that, and they become zero.
    """
    squares = jnp.sum(vectors**2, axis=-1)
    total = squares @ mass
    is_used = total > _UNUSED * squares.sum(axis=-1)
    return vectors * (is_used * jax.lax.rsqrt(total + 1e-30))[..., None, None]
