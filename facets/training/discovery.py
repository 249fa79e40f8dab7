"""Discovers the facets that are neither seeded nor taught, by a search that one objective judges.

Begin with `discover`. It has three steps.

1. *Propose* candidates of two kinds. A clustering of the entities finds an attribute that many weak
   words mark, such as a web page's role. A family of words, from `facets.training.families`, finds
   one that single words name, such as a colour.
2. *Choose* facets one by one, each time taking the candidate that adds most to the objective.
3. *Widen* each chosen clustering, from its few clusters to all of a facet's dimensions.

A candidate is a table of *sums*, the u of `facets.anchored`. They give the entities' positions,
less what the earlier facets predict. A word's centroid m is the mean position of its entities. Its
*tightness* is |m|², which is near 1 if those entities lie close together. The objective is

    Σ_k Σ_j df[j]·max(0, |m[k,j]|² − cost − Σ_l<k |m[l,j]|²)

where df[j] entities contain word j. As in EM, a word counts for a facet if its tightness there is
above the cost. Here it also pays for its tightness in the earlier facets. So a candidate that only
cuts an earlier facet more finely gains little, and one that is independent of it gains much.
"""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import l2_normalize, principal_axes
from facets import anchored
from facets.anchored import Anchors, EntityMask, Predictor, Vocabulary
from facets.fast.sparse_matmul import Matrix
from facets.options import Options
from facets.query.fold_in import EXPERT_SOFTNESS
from facets.training import families

# A clustering is coarse, because one with more clusters would take in two attributes at once.
_CLUSTERS = 3
_K_MEANS_STEPS = 10  # They need not converge, since EM goes on from there.
_GROWTH_ROUNDS = 2  # Rounds of EM for each clustering, before it is judged.
_RESTARTS = 4  # k-means has many local optima, and some of them mix two attributes.
# The search scales each axis of the context by this power of its variance. Otherwise the many weak
# axes, which are mostly noise, would outweigh the few strong ones.
_STRONG_AXES_POWER = 0.25


class _Facets(NamedTuple):
    """Some facets, as the objective sees them. A facet of zeros keeps the slot of a later one."""

    positions: Float[Array, "N K width"]
    tightness: Float[Array, "K V"]

    def with_facet(self, index: int | Array, source: "_Facets", row: int | Array) -> "_Facets":
        """Returns these facets with the one at `index` replaced by the one at `row` of `source`."""
        return _Facets(
            positions=self.positions.at[:, index].set(source.positions[:, row]),
            tightness=self.tightness.at[index].set(source.tightness[row]),
        )


@dataclasses.dataclass(frozen=True)
class Search:
    """The data on which candidates are grown and judged."""

    targets: Matrix
    context: Float[Array, "N D"]
    described: EntityMask
    words: Vocabulary
    word_totals: Float[Array, " V"]  # n
    frequency: Float[Array, " V"]  # df
    options: Options

    def gains(self, candidates: _Facets, earlier: _Facets) -> Float[Array, " C"]:
        """Returns what each candidate would add to the objective, after the `earlier` facets."""
        costs = self.options.word_cost + earlier.tightness.sum(axis=0)
        return jnp.maximum(candidates.tightness - costs, 0) @ self.frequency

    def locate(
        self, sums: Float[Array, "N C width"], rivals: Predictor
    ) -> tuple[_Facets, Float[Array, "V C width"]]:
        """Returns the facets that the candidates' sums give, and their words' centroids."""
        residuals = anchored.without_rivals(anchored.subtract_mean(sums, self.described), rivals)
        mean_squares = jnp.sum(residuals**2, axis=(0, 2)) / self.described.sum()
        positions = anchored.positions(residuals, EXPERT_SOFTNESS * mean_squares + 1e-12)
        positions = anchored.subtract_mean(positions, self.described)
        centroids = self.targets.transposed_times(positions) / self.word_totals[:, None, None]
        return _Facets(positions, tightness=jnp.sum(centroids**2, axis=-1).T), centroids

    def as_rivals(self, positions: Float[Array, "N K width"]) -> Predictor:
        """Returns the predictor of a table from these facets' positions."""
        features = positions.reshape(len(positions), -1)
        is_used = features.any(axis=0, keepdims=True)
        return Predictor.of(features, self.options.rival_ridge, is_used)

    def unexplained_context(self, rivals: Predictor) -> Float[Array, "N D"]:
        return anchored.without_rivals(self.context[:, None], rivals)[:, 0]


def discover(named: Anchors, word_families: families.Families, search: Search) -> Anchors:
    """Returns the anchors of the facets that follow the `named` ones, the seeded and taught."""
    options = search.options
    named_count = len(named.nearness)
    count = options.experts - named_count
    earlier = _named_facets(named, search)
    variances, axes = principal_axes(search.context.T @ search.context)
    scaling = axes * (variances / variances[0]) ** _STRONG_AXES_POWER
    search = dataclasses.replace(search, context=search.context @ scaling)

    # Clusterings are proposed for only half of the slots. Later ones mostly cut the same topics.
    clustering_sums = _best_clusterings(earlier, named_count, math.ceil(count / 2), search)
    family_anchors = families.propose(
        families=word_families,
        count=count,
        named=named,
        words=search.words,
        targets=search.targets,
        context=search.unexplained_context(search.as_rivals(earlier.positions)),
        word_totals=search.word_totals,
        options=options,
    )
    family_sums = search.targets.times(family_anchors.vectors.swapaxes(0, 1))
    sums = jnp.hstack([_padded(family_sums, options), _padded(clustering_sums, options)])

    facets, chosen = _choose(sums, earlier, named_count, search)

    def anchors_of(slot_and_candidate: tuple[Array, Array]) -> Anchors:
        slot, candidate = slot_and_candidate
        is_family = candidate < count  # The families come first in `sums`.
        return jax.lax.cond(
            is_family,
            lambda: jax.tree.map(lambda table: table[candidate], family_anchors),
            lambda: _widen(facets, slot, search),
        )

    return jax.lax.map(anchors_of, (jnp.arange(named_count, options.experts), chosen))


def _named_facets(named: Anchors, search: Search) -> _Facets:
    """Returns K facets: the named ones as their anchors give them, and then zeros."""
    options = search.options
    entity_count = len(search.context)
    no_facets = _Facets(
        positions=_padded(jnp.zeros((entity_count, options.experts, 0)), options),
        tightness=jnp.zeros((options.experts, len(search.frequency))),
    )
    # Without this, XLA spends seconds on computing with these zeros while it compiles.
    no_facets = jax.lax.optimization_barrier(no_facets)
    if len(named.nearness) == 0:
        return no_facets
    named_sums = _padded(search.targets.times(named.vectors.swapaxes(0, 1)), options)
    sums = no_facets.positions.at[:, : len(named.nearness)].set(named_sums)
    facets, _ = search.locate(sums, search.as_rivals(no_facets.positions))
    return facets


def _padded(table: Float[Array, "N C ..."], options: Options) -> Float[Array, "N C width"]:
    """Pads vectors with zeros to a width that holds either a facet or a clustering."""
    width = max(options.total_dim // options.experts, _CLUSTERS)
    return jnp.pad(table, [(0, 0), (0, 0), (0, width - table.shape[-1])])


# 1. Proposing clusterings


class _Clustering(NamedTuple):
    sums: Float[Array, "N clusters"]
    gain: Float[Array, ""]  # What it adds to the objective.


def _best_clusterings(
    earlier: _Facets, first_slot: int, count: int, search: Search
) -> Float[Array, "N count clusters"]:
    """Returns the sums of `count` clusterings, each of what those before it leave unexplained.

    The objective judges the clusterings of each restart together. Alone, a first clustering can
    look best because it mixes two attributes, and then it spoils the second.
    """

    def add_clustering(facets: _Facets, inputs: tuple[Array, Array]) -> tuple[_Facets, _Clustering]:
        slot, centres = inputs
        rivals = search.as_rivals(facets.positions)
        memberships = _k_means(search.unexplained_context(rivals), centres)
        sums, clustering = _grow(memberships[:, None], rivals, search)
        gain = search.gains(clustering, facets)[0]
        clustering = clustering._replace(positions=_padded(clustering.positions, search.options))
        return facets.with_facet(slot, clustering, row=0), _Clustering(sums[:, 0], gain)

    def restart(centres: Float[Array, "count clusters D"]) -> tuple[Array, Array]:
        slots = first_slot + jnp.arange(count)
        _, clusterings = jax.lax.scan(add_clustering, earlier, (slots, centres))
        return clusterings.sums.swapaxes(0, 1), clusterings.gain.sum()

    # A fixed key will do, because the user's key has already varied the context.
    shape = (_RESTARTS, count, _CLUSTERS, search.options.total_dim)
    sums, objectives = jax.lax.map(restart, jax.random.normal(jax.random.key(0), shape))
    return sums[jnp.argmax(objectives)]


def _k_means(
    vectors: Float[Array, "N D"], centres: Float[Array, "clusters D"]
) -> Float[Array, "N clusters"]:
    """Clusters `vectors` by cosine, starting from `centres`, and returns one-hot memberships."""
    points = l2_normalize(vectors)

    def memberships(centres: Array) -> Array:
        return jax.nn.one_hot(jnp.argmax(points @ centres.T, axis=1), len(centres))

    def move(_: Array, centres: Array) -> Array:
        return l2_normalize(memberships(centres).T @ points)

    return memberships(jax.lax.fori_loop(0, _K_MEANS_STEPS, move, centres))


def _grow(
    sums: Float[Array, "N 1 width"], rivals: Predictor, search: Search
) -> tuple[Float[Array, "N 1 width"], _Facets]:
    """Runs EM on one candidate, which has no anchors and competes only with the background."""
    options = search.options

    def em_round(_round: Array, sums: Array) -> Array:
        _, centroids = search.locate(sums, rivals)
        errors = anchored.expert_errors(centroids, jnp.array(options.word_cost), options.sharpness)
        responsibilities = anchored.e_step(errors, gate=jnp.ones_like(errors))
        return search.targets.times(responsibilities.T[..., None] * centroids)

    sums = jax.lax.fori_loop(0, _GROWTH_ROUNDS, em_round, sums)
    facet, _ = search.locate(sums, rivals)
    return sums, facet


# 2. Choosing


def _choose(
    sums: Float[Array, "N C width"], earlier: _Facets, first_slot: int, search: Search
) -> tuple[_Facets, Int[Array, " chosen"]]:
    """Fills the slots after the named facets. Returns all K facets, and the candidates chosen."""

    def fill_slot(carry: tuple[_Facets, Array], slot: Array) -> tuple[tuple[_Facets, Array], Array]:
        facets, is_chosen = carry
        candidates, _ = search.locate(sums, search.as_rivals(facets.positions))
        best = jnp.argmax(jnp.where(is_chosen, -1, search.gains(candidates, facets)))
        return (facets.with_facet(slot, candidates, best), is_chosen.at[best].set(True)), best

    none_chosen = jnp.zeros(sums.shape[1], bool)
    slots = jnp.arange(first_slot, search.options.experts)
    (facets, _), chosen = jax.lax.scan(fill_slot, (earlier, none_chosen), slots)
    return facets, chosen


# 3. Widening


def _widen(facets: _Facets, slot: Array, search: Search) -> Anchors:
    """Returns d-dimensional anchors for the clustering at `slot`: its words' centroids in context.

    So three clusters of garments become a space of all their kinds. This has to wait until every
    facet is chosen, so that it can leave out the other facets' words and what those facets predict.
    """
    options = search.options
    others = search.as_rivals(facets.positions.at[:, slot].set(0))
    points = l2_normalize(search.unexplained_context(others))
    centroids = search.targets.transposed_times(points) / search.word_totals[:, None]

    shares = facets.tightness[slot] / (facets.tightness.sum(axis=0) + options.word_cost + 1e-12)
    centroids = centroids * shares[:, None]
    lengths = jnp.linalg.norm(centroids, axis=1)
    relative_lengths = lengths / (lengths.max() + 1e-30)
    # A long centroid is lengthened further, because a short one is mostly noise.
    anchors = Anchors(vectors=centroids * relative_lengths[:, None], nearness=relative_lengths**2)
    dim = options.total_dim // options.experts
    return anchored.reduce_dimensions(anchors, search.words.mass, dim)
