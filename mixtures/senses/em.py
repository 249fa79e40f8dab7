"""Clusters one word's use vectors into senses, by EM on a spherical Gaussian mixture.

This is our method, and is not in the paper. Begin with `fit_senses`. It starts with more clusters
than a word may have senses, and merges the two most alike, with more EM after each merge, until

    likeness(c, d) < sense_likeness,   for every two clusters c and d.

The clusters share one variance, and their means share one length, so that a vague sense does not
attract every unusual use. Use vectors have length 1.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import l2_normalize
from mixtures.options import Options

NO_PASSAGE = -1  # The passage of a use that is only padding.

_EXTRA_CLUSTERS = 3  # EM starts with this many more than `options.components`.
_CANDIDATES = 64  # The first clusters grow around some of this many uses.
# From that start, more rounds of EM take time and gain nothing.
_FIRST_ROUNDS = 2
_ROUNDS_PER_MERGE = 1
# A function word is among the 200 or so commonest. Its topicality is about 0.002, where "state" has
# 0.007, and "bank" 0.018.
_FUNCTION_WORD_FREQUENCY = 5e-4
_FUNCTION_WORD_TOPICALITY = 0.006
_TINY = 1e-30  # This keeps the division by an empty cluster's share finite.


class Clusters(NamedTuple):
    """What the M-step finds for each cluster of a word's uses."""

    shares: Float[Array, " C"]  # The mixture's weights. A cluster that was merged away has 0.
    averages: Float[Array, "C F"]  # The weighted average of the cluster's uses.
    # The part of |average|² that comes from each use's product with itself. It is sampling noise.
    self_products: Float[Array, " C"]

    @property
    def means(self) -> Float[Array, "C F"]:
        """The means of greatest likelihood, given that all must have one length."""
        length = self.shares @ jnp.linalg.norm(self.averages, axis=1)
        return length * l2_normalize(self.averages)


def fit_senses(
    uses: Float[Array, "n F"],
    weights: Float[Array, " n"],
    options: Options,
    spread: float | Array = 1.0,
) -> Float[Array, "components n"]:
    """Returns each use's posterior over the senses, the commonest sense first.

    `uses` must be in random order, and `weights` come from `use_weights`. `spread` scales the
    cosine distance that keeps two senses apart, and the prior. It is below 1 for an encoder that
    sees the word itself, and so puts all of the word's uses close together.
    """
    cluster_count = options.components + _EXTRA_CLUSTERS

    def run_em(clusters: Clusters, rounds: int) -> Clusters:
        def one_round(_: Array, clusters: Clusters) -> Clusters:
            return m_step(uses, weights, e_step(uses, clusters))

        return jax.lax.fori_loop(0, rounds, one_round, clusters)

    def needs_a_merge(clusters: Clusters) -> Array:
        least_distance = 1 - likeness(clusters, options, spread).max()
        are_too_alike = least_distance <= spread * (1 - options.sense_likeness)
        are_too_many = jnp.sum(clusters.shares > 0) > options.components
        return are_too_alike | are_too_many

    def merge_and_refit(clusters: Clusters) -> Clusters:
        return run_em(_merge_most_alike(clusters, options, spread), _ROUNDS_PER_MERGE)

    with jax.default_matmul_precision("highest"):
        clusters = m_step(uses, weights, first_clusters(uses, weights, cluster_count))
        clusters = run_em(clusters, _FIRST_ROUNDS)
        clusters = jax.lax.while_loop(needs_a_merge, merge_and_refit, clusters)
        posteriors = e_step(uses, clusters)
    commonest_first = jnp.argsort(-posteriors @ weights)
    return posteriors[commonest_first[: options.components]]


def first_clusters(
    uses: Float[Array, "n F"], weights: Float[Array, " n"], count: int
) -> Float[Array, "count n"]:
    """Returns each use's first cluster, as one-hot columns.

    One use is mostly noise, and from random clusters EM finds a sense only by luck. So each
    candidate is the average of one use's nearest neighbours. Candidates are then chosen one by one,
    each to fit best the uses that the earlier ones fit worst.
    """
    first_uses = uses[:_CANDIDATES]
    is_other_use = 1 - jnp.eye(len(first_uses), len(uses))
    closeness = is_other_use * jax.nn.relu(first_uses @ uses.T) ** 3
    cosines = l2_normalize((closeness * weights) @ uses) @ uses.T  # [candidates, n]
    fits = is_other_use * jax.nn.relu(cosines) ** 2

    def choose_next(best_fits: Array, _: None) -> tuple[Array, Array]:
        chosen = jnp.argmax(jnp.maximum(fits, best_fits) @ weights)
        return jnp.maximum(best_fits, fits[chosen]), chosen

    _, chosen = jax.lax.scan(choose_next, jnp.zeros_like(fits[0]), length=count)
    return jax.nn.one_hot(cosines[chosen].argmax(axis=0), count, axis=0)


def e_step(uses: Float[Array, "n F"], clusters: Clusters) -> Float[Array, "C n"]:
    """Returns each use's posterior over the clusters, at the variance of greatest likelihood.

        p(c | x) ∝ share_c·N(x; μ_c, σ²) ∝ share_c·exp(μ_c·x / σ²)

    The second form holds because all means have one length.
    """
    means = clusters.means
    mean_squared_residual = 1 - clusters.shares @ jnp.sum(means**2, axis=1)
    variance = jnp.maximum(mean_squared_residual, 1e-4) / uses.shape[1]
    return jax.nn.softmax(means @ uses.T / variance + jnp.log(clusters.shares)[:, None], axis=0)


def m_step(
    uses: Float[Array, "n F"], weights: Float[Array, " n"], posteriors: Float[Array, "C n"]
) -> Clusters:
    """Returns each cluster's share of the weight, and the weighted average of its uses."""
    masses = posteriors * weights
    shares = masses.sum(axis=1)
    weights_in_cluster = masses / (shares[:, None] + _TINY)
    return Clusters(
        shares=shares,
        averages=weights_in_cluster @ uses,
        self_products=jnp.sum(weights_in_cluster**2, axis=1),
    )


def likeness(
    clusters: Clusters, options: Options, spread: float | Array = 1.0
) -> Float[Array, "C C"]:
    """Returns the cosine of every two clusters, under a prior that they are one sense.

    Let m be the word's average use. The prior shrinks each cluster towards m, as if it also had the
    share `sense_prior` of uses at m, so a rare sense must differ more to stand apart. It also adds
    vagueness⁴/|m|² to every inner product. A word like "the" occurs anywhere and has a short m, so
    all of its clusters are alike.

    Only the pairs above the diagonal count. The others, and empty clusters, get −inf.
    """
    shares = clusters.shares
    # Without the self-products, two small samples of one sense do not look different.
    products = clusters.averages @ clusters.averages.T - jnp.diag(clusters.self_products)

    # Row c of `shrinkage` writes the shrunk cluster c as a weighted sum of all the averages.
    kept_fraction = shares / (shares + spread * options.sense_prior + _TINY)
    shrinkage = jnp.diag(kept_fraction) + jnp.outer(1 - kept_fraction, shares)
    squared_length_of_m = jnp.maximum(shares @ products @ shares, 1e-4)
    vagueness_term = options.vagueness**4 / squared_length_of_m
    shrunk_products = shrinkage @ products @ shrinkage.T + vagueness_term

    lengths = jnp.sqrt(jnp.maximum(jnp.diag(shrunk_products), 1e-6))
    cosines = shrunk_products / lengths / lengths[:, None]
    is_pair = jnp.triu((shares[:, None] > 0) & (shares > 0), k=1)
    return jnp.where(is_pair, cosines, -jnp.inf)


def _merge_most_alike(clusters: Clusters, options: Options, spread: float | Array) -> Clusters:
    """Moves the uses of one cluster into the cluster most like it, and leaves the first empty."""
    count = len(clusters.shares)
    kept, emptied = jnp.divmod(likeness(clusters, options, spread).argmax(), count)
    # [new, old] is 1 where an old cluster goes into a new one.
    membership = jnp.eye(count).at[kept, emptied].set(1).at[emptied, emptied].set(0)
    masses = membership * clusters.shares
    shares = masses.sum(axis=1)
    averages = masses @ clusters.averages / (shares[:, None] + _TINY)
    return clusters._replace(shares=shares, averages=averages)


def is_function_word(
    topics: Float[Array, "n D"], weights: Float[Array, " n"], frequency: Float[Array, ""]
) -> Array:
    """Returns whether a word is frequent and yet belongs to no topic, as "it" and "to" are.

    Its uses differ in grammar, not in meaning. `topics` are the first halves of its use vectors,
    and its *topicality* is the squared length of their mean.
    """
    sampling_noise = weights**2 @ jnp.sum(topics**2, axis=1)
    topicality = jnp.sum((weights @ topics) ** 2) - sampling_noise
    return (frequency > _FUNCTION_WORD_FREQUENCY) & (topicality < _FUNCTION_WORD_TOPICALITY)


def use_weights(passages: Int[Array, " n"]) -> Float[Array, " n"]:
    """Returns weights that sum to 1, and count each passage once, however many uses it has.

    The uses in one passage are far from independent.
    """
    uses_in_same_passage = jnp.sum(passages[:, None] == passages, axis=1)
    weights = jnp.where(passages == NO_PASSAGE, 0, 1 / uses_in_same_passage)
    return weights / (weights.sum() + _TINY)
