"""The search for the anchors of facets that nobody named.

The candidates are the topic, and families of words with similar vectors. A family makes a good
facet if nearly every entity has one of its words, and if which one it has says something that the
earlier facets do not. The topic comes early, or else every family would only find it again.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse

from embedcore.arrays import top_k, truncated_svd, unit_rows
from embedcore.device_arrays import l2_normalize, principal_axes
from embedcore.languages import guess_stop_words
from facets import anchored
from facets.anchored import Anchor, Predictor, Vocabulary, centred, positions
from facets.counts import document_frequency
from facets.data import Data
from facets.fast.sparse_matmul import Matrix
from facets.options import Options
from facets.query.fold_in import EXPERT_SOFTNESS

_CANDIDATES = 3000  # Only this many of the commonest words are clustered, in quadratic memory.
_FAMILY_SIZE = 150  # The most words in a family: about the countries and their adjectives.
_SMALLEST_FAMILY = 6  # A smaller cluster is mostly the forms and synonyms of one word.
_FAMILY_GROWTH = 1.3  # A cluster this much larger than a family within it is another family.
_DISCOVERED_SEEDS = 10  # This many of a chosen family's most informative words become its seeds.
_EVENNESS_POWER = 2.0  # In a family's merit. At 1, part of a family can beat the whole family.
_TOPIC_WEIGHT = 0.5  # The length of the topic facet's anchors, relative to a family's.
_TOPIC_YIELD = 0.7  # How far the topic facet's anchors shrink for words near the other facets.
_FAMILIES = 640  # The evenest are kept. A fixed number needs no compiling for other data.


class Families(NamedTuple):
    members: Int[Array, "F size"]  # Columns, padded with −1.
    evenness: Float[Array, " F"]  # 1 if all entities use it alike, and 1/N if only one does.
    tightness: Float[Array, " F"]  # The length of the mean of its words' unit vectors.


def is_filler(data: Data) -> np.ndarray:
    """[V]: initials, scraps of contractions, and words on the long stop list that fits the data."""
    frequency = dict(zip(data.words, document_frequency(data.counts).tolist(), strict=True))
    listed = guess_stop_words(frequency)
    return np.array([len(word.encode()) < 3 or word.lower() in listed for word in data.words])


def find_families(
    data: Data, targets: sparse.csr_array, points: np.ndarray, options: Options
) -> Families:
    """The nodes of an average-linkage tree over the commonest words' `points` [V, P or 0]."""
    from scipy.cluster.hierarchy import linkage

    # Filler and words with no vector start no facet, if others can.
    suitable = ~is_filler(data) & (points.any(axis=1) | (not points.size))
    frequency = np.where(
        suitable | (suitable.mean() < 0.2), document_frequency(data.counts), -np.inf
    )
    columns = top_k(frequency, _CANDIDATES)
    cells = targets[:, columns].T.tocsr()
    points = points[columns] if points.size else _from_counts(cells)
    points = unit_rows(points - points.mean(axis=0))

    fair_share = max(len(columns) // options.experts, 2)
    fewest = min(_SMALLEST_FAMILY, max(fair_share // 2, 2))
    most = min(_FAMILY_SIZE, 2 * fair_share, len(columns) - 1)
    distances = 1 - (points @ points.T)[np.triu(np.ones((len(points),) * 2, bool), 1)]
    clusters, last_kept, found = [[row] for row in range(len(points))], [0] * len(points), []
    for one, other, *_ in (
        linkage(distances.clip(0), "average").astype(int) if len(distances) else ()
    ):
        clusters.append(cluster := clusters[one] + clusters[other])
        last_kept.append(max(last_kept[one], last_kept[other]))
        if fewest <= len(cluster) <= most and len(cluster) > _FAMILY_GROWTH * last_kept[-1]:
            found.append(cluster)
            last_kept[-1] = len(cluster)

    membership = np.zeros((max(len(found), _FAMILIES), len(points)), np.float32)
    members = np.full((len(membership), _FAMILY_SIZE), -1, np.int32)
    for row, cluster in enumerate(found):
        membership[row, cluster], members[row, : len(cluster)] = 1, columns[cluster]
    uses = sparse.csr_array(membership) @ cells
    evenness = uses.sum(axis=1) ** 2 / (uses.power(2).sum(axis=1) + 1e-30) / data.described.sum()
    tightness = np.linalg.norm(membership @ points, axis=1) / membership.sum(axis=1).clip(1)
    kept = top_k(evenness, _FAMILIES)
    return Families._make([members[kept], *np.stack([evenness, tightness], dtype="f")[:, kept]])


def _from_counts(cells: sparse.csr_array) -> np.ndarray:
    left, spectrum, _ = truncated_svd(cells, 50, passes=2)
    return unit_rows(left * spectrum)


def discover(
    named: Anchor,
    families: Families,
    words: Vocabulary,
    targets: Matrix,
    context: Float[Array, "N D"],
    sizes: Float[Array, " V"],
    options: Options,
) -> Anchor:
    """Anchors for the facets after the `named` ones, each chosen given all before it."""
    dim, described = options.total_dim // options.experts, jnp.float32(context.any(axis=1))
    variances, axes = principal_axes(context.T @ context)
    whitening = axes * jax.lax.rsqrt(variances + 1e-4 * variances[0])
    members, is_member = families.members, families.members >= 0
    points, weights = words.points[members], sizes[members] * is_member
    centres = jnp.einsum("fm,fmp->fp", weights, points) / (weights.sum(1, keepdims=True) + 1e-30)
    values = l2_normalize(points - centres[:, None]) * is_member[..., None]
    mass = jnp.sum(words.mass[members] * is_member, axis=1)
    merit = families.evenness**_EVENNESS_POWER * families.tightness / (mass + 1e-9)

    def beyond(rest: Float[Array, "N D"], anchor: Anchor) -> Float[Array, "N D"]:
        """What is left of the context, once this facet has predicted what it can."""
        sums = centred(targets.times(anchor.vectors), described)
        softness = EXPERT_SOFTNESS * jnp.sum(sums**2) / described.sum() + 1e-20
        entities = centred(positions(sums, softness), described)
        predictor = Predictor.of(entities, jnp.ones((1, dim), bool), options.rival_ridge)
        return rest - predictor(rest[:, None])[:, 0]

    def topic(rest: Float[Array, "N D"]) -> Anchor:
        """Its strongest directions, anchored by the words that go most with them."""
        strengths, directions = principal_axes(rest.T @ rest)
        entities = l2_normalize(rest @ (directions * strengths / strengths[0])[:, :dim])
        means = targets.transposed_times(entities) / sizes[:, None]
        lengths = jnp.linalg.norm(means, axis=1)
        lengths /= lengths.max() + 1e-30
        vectors = anchored.of_unit_mass(means * lengths[:, None] ** 2, words.mass)
        return Anchor(vectors * jnp.sqrt(words.mass @ lengths**2) * _TOPIC_WEIGHT, lengths)

    def choose(carry: Any, _: None) -> tuple[Any, tuple[Anchor, Array]]:
        rest, taken, is_free, has_topic = carry
        profiles = targets.transposed_times(rest @ whitening)[members] * is_free[..., None]
        told = jnp.sum(jnp.einsum("fmd,fmp->fdp", profiles, values) ** 2, axis=(1, 2))
        best = jnp.argmax(told * merit)
        strengths = jnp.where(is_member[best], jnp.sum(profiles[best] ** 2, axis=-1), -1)
        order = jax.lax.top_k(strengths, _DISCOVERED_SEEDS)[1]
        cosines = anchored.seed_cosines(members[best, order, None], words)
        family = anchored.around_seeds(cosines, 1 - taken, words, options)
        family = anchored.reduced(family, words.mass, dim)

        is_topic = ~has_topic & (families.evenness[best] < options.complete)
        anchor = jax.lax.cond(is_topic, topic, lambda _: family, rest)
        taken = jnp.maximum(taken, family.nearness * ~is_topic)
        is_used = jnp.zeros(len(taken) + 1, bool).at[members[best]].set(~is_topic)
        carry = beyond(rest, anchor), taken, is_free & ~is_used[members], has_topic | is_topic
        return carry, (anchor, is_topic)

    rest = jax.lax.scan(lambda rest, anchor: (beyond(rest, anchor), None), context, named)[0]
    first = rest, named.nearness.max(axis=0, initial=0), is_member, jnp.bool(False)
    count = options.experts - len(named.nearness)
    (_, taken, *_), (found, is_topic) = jax.lax.scan(choose, first, length=count)
    left = (1 - _TOPIC_YIELD * is_topic[:, None] * jnp.sqrt(taken)).clip(0)
    return Anchor(found.vectors * left[..., None] ** 2, found.nearness * left)
