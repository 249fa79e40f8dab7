"""Proposes candidate facets from families of words, for `facets.training.discovery` to judge.

A *family* is a cluster of words with similar vectors, such as colours, countries or years. It is
promising if most entities have one of its words, and if that word says something about the entity
that the main topics do not.

`find_families` lists the families on the host, and `propose` turns the best into anchors on the
devices.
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
from facets.anchored import Anchors, Vocabulary
from facets.counts import document_frequency
from facets.data import Data
from facets.fast.sparse_matmul import Matrix
from facets.options import Options
from facets.training import host_array
from facets.training.word_vectors import centred_directions

# Listing the families

_CANDIDATES = 3000  # Only this many of the commonest words are clustered, in quadratic memory.
_FAMILY_SIZE = 150  # The most words in a family: about the countries and their adjectives.
# The fewest words in a family, and the number of its seeds. A smaller cluster is mostly the forms
# and synonyms of one word. A tiny vocabulary has smaller families.
_SMALLEST_FAMILY = 6
_FAMILY_GROWTH = 1.3  # A cluster this much larger than a family within it is another family.
# The weight of the vectors from word order, beside the pre-trained ones. At twice this, the
# families of countries and of years are found less often.
WORD_ORDER_WEIGHT = 0.5


class Families(NamedTuple):
    members: Int[Array, "F size"]  # The columns of each family's words, padded with −1.
    # The effective share of the entities that use the family: 1 if each has as much of its words,
    # and 1/N if only one has any.
    evenness: Float[Array, " F"]
    cohesion: Float[Array, " F"]  # The length of the mean of its words' unit vectors.


def find_families(
    data: Data, targets: sparse.csr_array, word_order: np.ndarray, options: Options
) -> Families:
    """Clusters the commonest words by their pre-trained and `word_order` vectors, or by LSA's."""
    pretrained = centred_directions(data.word_vectors)
    word_vectors = np.hstack([pretrained, WORD_ORDER_WEIGHT * word_order])
    columns = _candidate_columns(data)
    targets_by_word = targets[:, columns].T.tocsr()  # [candidates, N]
    if word_vectors.size > 0:
        points = unit_rows(word_vectors[columns])
    else:
        left, singular_values, _ = truncated_svd(targets_by_word, options.total_dim, passes=2)
        points = unit_rows(left * singular_values)
    points = unit_rows(points - points.mean(axis=0))

    clusters = _nested_clusters(points, options.experts)
    # A fixed number of families is kept, so that other data needs no compiling.
    kept_count = _CANDIDATES // _SMALLEST_FAMILY
    family_count = max(len(clusters), kept_count)
    is_member = np.zeros((family_count, len(points)), np.float32)
    members = np.full((family_count, _FAMILY_SIZE), -1, np.int32)
    for family, cluster in enumerate(clusters):
        is_member[family, cluster] = 1
        members[family, : len(cluster)] = columns[cluster]

    uses = sparse.csr_array(is_member) @ targets_by_word  # [families, N]
    effective_entities = uses.sum(axis=1) ** 2 / (uses.power(2).sum(axis=1) + 1e-30)
    evenness = effective_entities / data.described.sum()
    cohesion = np.linalg.norm(is_member @ points, axis=1) / is_member.sum(axis=1).clip(1)
    evenest = top_k(evenness, kept_count)
    return Families(
        members=host_array(members[evenest], np.int32),
        evenness=host_array(evenness[evenest]),
        cohesion=host_array(cohesion[evenest]),
    )


def _candidate_columns(data: Data) -> np.ndarray:
    """Returns the columns of the commonest words that are familiar, or of any if none is."""
    frequency = document_frequency(data.counts)
    is_familiar = familiar_mask(data)
    if is_familiar.any():
        frequency = np.where(is_familiar, frequency, -np.inf)
    return top_k(frequency, _CANDIDATES)


def familiar_mask(data: Data) -> np.ndarray:
    """Returns [V]: whether a word is one that a reader would know, and that means something.

    Stop words are not, nor are scraps of under three bytes, like "s". If most of the text has
    pre-trained vectors, a word that has none is taken for a code or a misprint.
    """
    frequency = document_frequency(data.counts)
    stop_words = guess_stop_words(dict(zip(data.words, frequency.tolist(), strict=True)))
    is_familiar = np.array(
        [len(word.encode()) >= 3 and word.lower() not in stop_words for word in data.words]
    )
    has_vector = data.word_vectors.any(axis=1)
    if frequency[has_vector].sum() > frequency[~has_vector].sum():
        is_familiar &= has_vector
    return is_familiar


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


# Proposing the most promising families

_EVENNESS_POWER = 2.0  # For a family's promise. At 1, part of a family can beat the whole family.


class _Taken(NamedTuple):
    """What the named facets and the earlier proposals leave to the next proposal."""

    nearness: Float[Array, " V"]  # Each word's highest nearness to any of them.
    overlaps: Bool[Array, " F"]  # Whether a family shares a word with one that was proposed.


def propose(
    families: Families,
    count: int,
    named: Anchors,
    words: Vocabulary,
    targets: Matrix,
    context: Float[Array, "N D"],
    word_totals: Float[Array, " V"],
    options: Options,
) -> Anchors:
    """Returns the anchors of the `count` most promising families that have no word in common.

    Each member of a family has a *value*, its direction from the family's centre, and a *profile*,
    the sum of the contexts of the entities that contain it. A family is informative if different
    values have different profiles. Its promise is that, times its evenness and its cohesion. The
    members with the longest profiles become its seeds.
    """
    dim = options.total_dim // options.experts
    members = families.members
    is_member = members >= 0

    # The leading axes are left out. They are the main topics, which a clustering finds better. The
    # others are whitened, so that each counts alike.
    variances, axes = principal_axes(context.T @ context)
    whitening = axes * jax.lax.rsqrt(variances + 1e-4 * variances[0])
    topic_dims = min(dim, options.total_dim // 2)
    word_profiles = targets.transposed_times(context @ whitening.at[:, :topic_dims].set(0))
    profiles = word_profiles[members] * is_member[..., None]  # [F, size, D]
    strengths = jnp.where(is_member, jnp.sum(profiles**2, axis=-1), -1)

    values = _member_values(members, words, word_totals)
    covariances = jnp.einsum("fmd,fmp->fdp", profiles, values)
    # Dividing by a family's mass keeps mere frequency from winning.
    family_mass = jnp.sum(words.mass[members] * is_member, axis=1)
    informativeness = jnp.sum(covariances**2, axis=(1, 2)) / (family_mass + 1e-9)
    promise = informativeness * families.evenness**_EVENNESS_POWER * families.cohesion

    def propose_one(taken: _Taken, _unused: None) -> tuple[_Taken, Anchors]:
        best = jnp.argmax(jnp.where(taken.overlaps, -1, promise))
        _, strongest = jax.lax.top_k(strengths[best], _SMALLEST_FAMILY)
        cosines = anchored.seed_cosines(members[best, strongest, None], words)
        anchors = anchored.anchors_from_seeds(cosines, 1 - taken.nearness, words, options)

        # The extra entry takes the padding, whose column is −1.
        is_in_best = jnp.zeros(len(words.mass) + 1, bool).at[members[best]].set(True)
        taken = _Taken(
            nearness=jnp.maximum(taken.nearness, anchors.nearness),
            overlaps=taken.overlaps | jnp.any(is_in_best[members] & is_member, axis=1),
        )
        return taken, anchored.reduce_dimensions(anchors, words.mass, dim)

    taken = _Taken(
        nearness=named.nearness.max(axis=0, initial=0), overlaps=jnp.zeros(len(members), bool)
    )
    _, proposals = jax.lax.scan(propose_one, taken, length=count)
    return proposals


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
