"""Searches for the anchors of the discovered facets, those that are neither seeded nor taught.

The candidates are the topic, and "families": clusters of words with similar vectors, such as
colours or years. A family makes a good facet if nearly every entity has one of its words, and if
that word predicts a part of the context that the earlier facets do not. The *topic* is the leading
principal axes of that unexplained context. It takes the place of the first winning family whose
evenness is under `options.complete`, or else every family would only find the topic again.

A word's *nearness* to a facet is 1 for a seed, and falls to 0 for a distant word. A word is
*claimed* as far as it is near a facet that is already chosen, and later facets get less of it.

`find_families` lists the candidates on the host, and `discover` chooses among them on the devices.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int
from scipy import sparse

from embedcore.arrays import top_k, truncated_svd, unit_rows
from embedcore.device_arrays import l2_normalize, principal_axes
from embedcore.languages import guess_stop_words
from facets import anchored
from facets.anchored import Anchors, Predictor, Vocabulary
from facets.counts import document_frequency
from facets.data import Data
from facets.fast.sparse_matmul import Matrix
from facets.options import Options
from facets.query.fold_in import EXPERT_SOFTNESS
from facets.training import host_array

# Listing the families

_CANDIDATES = 3000  # Only this many of the commonest words are clustered, in quadratic memory.
_FAMILY_SIZE = 150  # The most words in a family: about the countries and their adjectives.
_SMALLEST_FAMILY = 6  # A smaller cluster is mostly the forms and synonyms of one word.
_FAMILY_GROWTH = 1.3  # A cluster this much larger than a family within it is another family.
_FAMILY_COUNT = 640  # The evenest are kept. A fixed number needs no compiling for other data.
_LEAST_SUITABLE = 0.2  # If a smaller share of the words is suitable, every word is a candidate.
_LSA_DIM = 50  # Words that have no vectors are clustered by this many dimensions of LSA.


class Families(NamedTuple):
    members: Int[Array, "F size"]  # The columns of each family's words, padded with −1.
    evenness: Float[Array, " F"]  # 1 if all entities use the family alike; 1/N if only one does.
    tightness: Float[Array, " F"]  # The length of the mean of its words' unit vectors.


def find_families(
    data: Data, targets: sparse.csr_array, word_vectors: np.ndarray, options: Options
) -> Families:
    """Clusters the commonest words by `word_vectors` [V, P], or by their counts if P is 0."""
    columns = _candidate_columns(data, word_vectors)
    targets_by_word = targets[:, columns].T.tocsr()  # [candidates, N]
    if word_vectors.size > 0:
        points = word_vectors[columns]
    else:
        left, singular_values, _ = truncated_svd(targets_by_word, _LSA_DIM, passes=2)
        points = unit_rows(left * singular_values)
    points = unit_rows(points - points.mean(axis=0))

    clusters = _nested_clusters(points, options.experts)
    family_count = max(len(clusters), _FAMILY_COUNT)
    is_member = np.zeros((family_count, len(points)), np.float32)
    members = np.full((family_count, _FAMILY_SIZE), -1, np.int32)
    for family, cluster in enumerate(clusters):
        is_member[family, cluster] = 1
        members[family, : len(cluster)] = columns[cluster]

    uses = sparse.csr_array(is_member) @ targets_by_word  # [families, N]
    effective_entities = uses.sum(axis=1) ** 2 / (uses.power(2).sum(axis=1) + 1e-30)
    evenness = effective_entities / data.described.sum()
    tightness = np.linalg.norm(is_member @ points, axis=1) / is_member.sum(axis=1).clip(1)
    evenest = top_k(evenness, _FAMILY_COUNT)
    return Families(
        members=host_array(members[evenest], np.int32),
        evenness=host_array(evenness[evenest]),
        tightness=host_array(tightness[evenest]),
    )


def _candidate_columns(data: Data, word_vectors: np.ndarray) -> np.ndarray:
    """Returns the commonest words' columns, if possible without filler or words with no vector."""
    is_suitable = ~filler_mask(data)
    if word_vectors.size > 0:
        is_suitable &= word_vectors.any(axis=1)
    if is_suitable.mean() < _LEAST_SUITABLE:
        is_suitable[:] = True
    return top_k(np.where(is_suitable, document_frequency(data.counts), -np.inf), _CANDIDATES)


def filler_mask(data: Data) -> np.ndarray:
    """Returns [V]: whether a word is a stop word or is under three bytes, like "s" or "uk"."""
    frequency = dict(zip(data.words, document_frequency(data.counts).tolist(), strict=True))
    stop_words = guess_stop_words(frequency)
    return np.array([len(word.encode()) < 3 or word.lower() in stop_words for word in data.words])


def _nested_clusters(points: np.ndarray, facet_count: int) -> list[list[int]]:
    """Returns the nodes of an average-linkage tree over `points` that have a family's size."""
    from scipy.cluster.hierarchy import linkage  # It is slow to import, and often not needed.

    if len(points) < 2:
        return []
    words_per_facet = max(len(points) // facet_count, 2)
    smallest = min(_SMALLEST_FAMILY, max(words_per_facet // 2, 2))
    largest = min(_FAMILY_SIZE, 2 * words_per_facet, len(points) - 1)
    is_above_diagonal = np.triu(np.ones((len(points), len(points)), bool), 1)
    distances = 1 - (points @ points.T)[is_above_diagonal]
    merges = linkage(distances.clip(0), "average")[:, :2].astype(int)

    nodes = [[row] for row in range(len(points))]  # Each merge appends a node.
    family_size_within = [0] * len(points)  # The size of the largest family within each node.
    families = []
    for left, right in merges:
        node = nodes[left] + nodes[right]
        size_within = max(family_size_within[left], family_size_within[right])
        if smallest <= len(node) <= largest and len(node) > _FAMILY_GROWTH * size_within:
            families.append(node)
            size_within = len(node)
        nodes.append(node)
        family_size_within.append(size_within)
    return families


# Choosing among the families and the topic

_DISCOVERED_SEEDS = 10  # This many of a chosen family's most informative words become its seeds.
_EVENNESS_POWER = 2.0  # For a family's merit. At 1, part of a family can beat the whole family.
# The length of the topic facet's anchors, relative to a family's. It is under 1, so the words that
# EM adds count for more in the topic.
_TOPIC_WEIGHT = 0.5
# How far the topic facet's anchors shrink for words that are near the other facets, so that the
# topic does not repeat those facets.
_TOPIC_YIELD = 0.7


class _Search(NamedTuple):
    """What the facets so far leave to the next facet."""

    residual: Float[Array, "N D"]  # The context, less what they predict of it.
    claimed: Float[Array, " V"]  # Each word's highest nearness to any of them but the topic.
    is_free: Bool[Array, "F size"]  # Whether a family's member is in no chosen family.
    has_topic: Bool[Array, ""]


def discover(
    named: Anchors,
    families: Families,
    words: Vocabulary,
    targets: Matrix,
    context: Float[Array, "N D"],
    word_totals: Float[Array, " V"],
    options: Options,
) -> Anchors:
    """Returns anchors for the facets after the `named` ones, chosen greedily, one by one."""
    dim = options.total_dim // options.experts
    described = jnp.float32(context.any(axis=1))
    variances, axes = principal_axes(context.T @ context)
    whitening = axes * jax.lax.rsqrt(variances + 1e-4 * variances[0])

    members = families.members
    is_member = members >= 0
    member_values = _member_values(members, words, word_totals)
    family_mass = jnp.sum(words.mass[members] * is_member, axis=1)
    # A family's merit is fixed. It is high if entities use the family evenly and its words are
    # alike, and is divided by its mass so that mere frequency does not win.
    merit = families.evenness**_EVENNESS_POWER * families.tightness / (family_mass + 1e-9)

    def subtract_facet(residual: Float[Array, "N D"], anchors: Anchors) -> Float[Array, "N D"]:
        """Subtracts what the entities' positions in a facet predict of the residual context."""
        sums = anchored.subtract_mean(targets.times(anchors.vectors), described)
        softness = EXPERT_SOFTNESS * jnp.sum(sums**2) / described.sum() + 1e-20
        positions = anchored.subtract_mean(anchored.positions(sums, softness), described)
        predictor = Predictor.of(positions, options.rival_ridge)
        return residual - predictor.predict(residual[:, None])[:, 0]

    def choose_facet(search: _Search, _: None) -> tuple[_Search, tuple[Anchors, Array]]:
        """Makes the next facet from the best family, or from the topic, and updates the search.

        A word's *profile* is the sum of the whitened residuals of the entities that contain it. A
        family's score is its merit times the squared covariance between its members' profiles and
        their values, from `_member_values`. The members with the longest profiles become the seeds.
        """
        word_profiles = targets.transposed_times(search.residual @ whitening)
        profiles = word_profiles[members] * search.is_free[..., None]  # [F, size, D]
        covariances = jnp.einsum("fmd,fmp->fdp", profiles, member_values)
        best = jnp.argmax(jnp.sum(covariances**2, axis=(1, 2)) * merit)

        strengths = jnp.where(is_member[best], jnp.sum(profiles[best] ** 2, axis=-1), -1)
        strongest = jax.lax.top_k(strengths, _DISCOVERED_SEEDS)[1]
        cosines = anchored.seed_cosines(members[best, strongest, None], words)
        family = anchored.anchors_from_seeds(cosines, 1 - search.claimed, words, options)
        family = anchored.reduce_dimensions(family, words.mass, dim)

        # The topic takes the place of the first family that misses too many entities.
        is_topic = ~search.has_topic & (families.evenness[best] < options.complete)
        anchors = jax.lax.cond(
            is_topic,
            lambda: _topic_anchors(search.residual, words, targets, word_totals, dim),
            lambda: family,
        )
        # The extra entry takes the padding, whose column is −1.
        is_chosen = jnp.zeros(len(words.mass) + 1, bool).at[members[best]].set(~is_topic)
        search = _Search(
            residual=subtract_facet(search.residual, anchors),
            claimed=jnp.maximum(search.claimed, jnp.where(is_topic, 0, family.nearness)),
            is_free=search.is_free & ~is_chosen[members],
            has_topic=search.has_topic | is_topic,
        )
        return search, (anchors, is_topic)

    residual, _ = jax.lax.scan(
        lambda residual, anchors: (subtract_facet(residual, anchors), None), context, named
    )
    search = _Search(
        residual=residual,
        claimed=named.nearness.max(axis=0, initial=0),
        is_free=is_member,
        has_topic=jnp.bool(False),
    )
    count = options.experts - len(named.nearness)
    search, (discovered, is_topic) = jax.lax.scan(choose_facet, search, length=count)

    left_to_topic = (1 - _TOPIC_YIELD * jnp.sqrt(search.claimed)).clip(0)
    scales = jnp.where(is_topic[:, None], left_to_topic, 1)  # [discovered facets, V]
    return Anchors(
        vectors=discovered.vectors * scales[..., None] ** 2, nearness=discovered.nearness * scales
    )


def _member_values(
    members: Int[Array, "F size"], words: Vocabulary, word_totals: Float[Array, " V"]
) -> Float[Array, "F size P"]:
    """Returns each member's value within its family: its direction from the family's centre."""
    is_member = members >= 0
    directions = words.directions[members]
    weights = word_totals[members] * is_member
    sums = jnp.einsum("fm,fmp->fp", weights, directions)
    centres = sums / (weights.sum(axis=1, keepdims=True) + 1e-30)
    return l2_normalize(directions - centres[:, None]) * is_member[..., None]


def _topic_anchors(
    residual: Float[Array, "N D"],
    words: Vocabulary,
    targets: Matrix,
    word_totals: Float[Array, " V"],
    dim: int,
) -> Anchors:
    """Returns the words' centroids in the residual's principal axes, favouring the long ones."""
    variances, axes = principal_axes(residual.T @ residual)
    positions = l2_normalize(residual @ (axes * variances / variances[0])[:, :dim])
    centroids = targets.transposed_times(positions) / word_totals[:, None]
    lengths = jnp.linalg.norm(centroids, axis=1)
    nearness = lengths / (lengths.max() + 1e-30)
    vectors = anchored.to_unit_mass(centroids * nearness[:, None] ** 2, words.mass)
    vectors = vectors * jnp.sqrt(words.mass @ nearness**2) * _TOPIC_WEIGHT
    return Anchors(vectors=vectors, nearness=nearness)
