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

from embedcore.linalg import principal_axes, unit
from embedcore.search import top_k, unit_rows
from facets import anchors
from facets.anchors import Anchor, Vocabulary
from facets.data import Data
from facets.encoder import EXPERT_SOFTNESS
from facets.homogeneity import Predictor, centred, positions
from facets.options import Options
from facets.solvers.ragged import Matrix
from facets.targets import document_frequency

_FAMILIES = 640  # The evenest are kept. A fixed number needs no compiling for other data.
_SMALLEST = 6  # Words in a family, where the vocabulary allows.
_GROWTH = (
    1.3  # A cluster is another family if it has so many times the words of the last within it.
)


class Families(NamedTuple):
    members: Int[Array, "F size"]  # Columns, padded with −1.
    evenness: Float[Array, " F"]  # 1 if all entities use it alike, and 1/N if only one does.
    tightness: Float[Array, " F"]  # The length of the mean of its words' unit vectors.


def find_families(
    data: Data, targets: sparse.csr_array, points: np.ndarray, options: Options
) -> Families:
    """The nodes of an average-linkage tree over the commonest words' `points` [V, P or 0]."""
    from scipy.cluster.hierarchy import linkage

    # Initials, scraps of contractions and words with no vector start no facet, if others can.
    suitable = np.array([len(word.encode()) > 2 for word in data.words])
    suitable &= points.any(axis=1) | (not points.size)
    suitable |= suitable.mean() < 0.2
    columns = top_k(
        np.where(suitable, document_frequency(data.counts), -np.inf), options.candidates
    )
    cells = targets[:, columns].T.tocsr()
    points = points[columns] if points.size else _from_counts(cells)
    points = points - points.mean(axis=0)
    # Half whitened, or the few strongest directions would sort the words by frequency and style.
    variances, axes = np.linalg.eigh(points.T @ points)
    points = unit_rows(points @ axes * np.maximum(variances, 1e-3 * variances[-1] + 1e-12) ** -0.25)

    fair_share = max(len(columns) // options.experts, 2)
    sizes = range(
        min(_SMALLEST, max(fair_share // 2, 2)), min(options.family_size, 2 * fair_share) + 1
    )
    distances = 1 - (points @ points.T)[np.triu(np.ones((len(points),) * 2, bool), 1)]
    clusters, last_kept, found = [[row] for row in range(len(points))], [0] * len(points), []
    for one, other, *_ in (
        linkage(distances.clip(0), "average").astype(int) if len(distances) else ()
    ):
        clusters.append(cluster := clusters[one] + clusters[other])
        last_kept.append(max(last_kept[one], last_kept[other]))
        if len(cluster) in sizes and _GROWTH * last_kept[-1] < len(cluster) < len(points):
            found.append(cluster)
            last_kept[-1] = len(cluster)

    membership = np.zeros((max(len(found), _FAMILIES), len(points)), np.float32)
    members = np.full((len(membership), options.family_size), -1, np.int32)
    for row, cluster in enumerate(found):
        membership[row, cluster], members[row, : len(cluster)] = 1, columns[cluster]
    uses = sparse.csr_array(membership) @ cells
    evenness = uses.sum(axis=1) ** 2 / (uses.power(2).sum(axis=1) + 1e-30) / data.described.sum()
    tightness = np.linalg.norm(membership @ points, axis=1) / membership.sum(axis=1).clip(1)
    kept = top_k(evenness, _FAMILIES)
    fields: list[Any] = [members[kept], *np.float32([evenness[kept], tightness[kept]])]
    return Families(*fields)


def _from_counts(cells: sparse.csr_array) -> np.ndarray:
    from sklearn.utils.extmath import randomized_svd

    left, spectrum, _ = randomized_svd(cells, 50, n_iter=2, random_state=0)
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
    values = unit(points - centres[:, None]) * is_member[..., None]
    mass = jnp.sum(words.mass[members] * is_member, axis=1)
    merit = families.evenness * families.tightness / (mass + 1e-9)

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
        entities = unit(rest @ (directions * strengths / strengths[0])[:, :dim])
        means = targets.transposed_times(entities) / sizes[:, None]
        lengths = jnp.linalg.norm(means, axis=1)
        lengths /= lengths.max() + 1e-30
        vectors = anchors.of_unit_mass(means * lengths[:, None] ** 2, words.mass)
        return Anchor(vectors * jnp.sqrt(words.mass @ lengths**2) / 2, lengths)

    def choose(carry: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], Anchor]:
        rest, taken, is_free, has_topic = carry
        profiles = targets.transposed_times(rest @ whitening)[members] * is_free[..., None]
        told = jnp.sum(jnp.einsum("fmd,fmp->fdp", profiles, values) ** 2, axis=(1, 2))
        best = jnp.argmax(told * merit)
        strengths = jnp.where(is_member[best], jnp.sum(profiles[best] ** 2, axis=-1), -1)
        order = jax.lax.top_k(strengths, min(options.discovered_seeds, options.family_size))[1]
        cosines = anchors.seed_cosines(members[best, order, None], words, options)
        family = anchors.around_seeds(cosines, 1 - taken, words, options)
        family = anchors.reduced(family, words.mass, dim)

        is_topic = ~has_topic & (families.evenness[best] < options.complete)
        anchor = jax.lax.cond(is_topic, topic, lambda _: family, rest)
        taken = jnp.maximum(taken, family.nearness * ~is_topic)
        is_used = jnp.zeros(len(taken) + 1, bool).at[members[best]].set(~is_topic)
        carry = beyond(rest, anchor), taken, is_free & ~is_used[members], has_topic | is_topic
        return carry, anchor

    rest = jax.lax.scan(lambda rest, anchor: (beyond(rest, anchor), None), context, named)[0]
    first = rest, named.nearness.max(axis=0, initial=0), is_member, jnp.bool(False)
    return jax.lax.scan(choose, first, length=options.experts - len(named.nearness))[1]
