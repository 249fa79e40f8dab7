"""How alike words are: measures between two mixtures, and a table to search for neighbours.

`SIMILARITIES` names the measures, for all of which higher means more alike, and `score_pairs`
applies one to lists of words. `SenseTable` holds every sense of a model, and finds those nearest to
a query.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from embedcore.arrays import to_safe_float32, top_k, unit_rows
from embedcore.device_arrays import l2_normalize
from embedcore.errors import require, require_choice
from mixtures.gaussians import Gaussian, Mixture, Scalar, gaussian_kl
from mixtures.gm_kl import component_kls, kl_approx, kl_variational
from mixtures.senses.inventory import first_rows, sense_mask

Measure = Callable[[Mixture, Mixture], Scalar]
Match = tuple[str, int, float]  # A word, one of its senses, and a score.


# Measures between two mixtures, f = Σ_i p_i·f_i and g = Σ_j q_j·g_j


def component_cosines(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    """Returns the cosine between the mean of each f_i and the mean of each g_j."""
    return jnp.matmul(l2_normalize(f.means), l2_normalize(g.means).T, precision="highest")


def _mean_cosine(f: Mixture, g: Mixture) -> Scalar:
    """Returns the cosine between the two mixtures' means, Σ_i p_i·μ_i and Σ_j q_j·μ_j."""
    f_mean = jnp.sum(jax.nn.softmax(f.logits)[:, None] * f.means, axis=0)
    g_mean = jnp.sum(jax.nn.softmax(g.logits)[:, None] * g.means, axis=0)
    return jnp.sum(l2_normalize(f_mean) * l2_normalize(g_mean))


# The first four are the paper's MaxCos, AvgCos, KL_approx and KL_comp.
SIMILARITIES: dict[str, Measure] = {
    "max_cos": lambda f, g: component_cosines(f, g).max(),
    "avg_cos": lambda f, g: component_cosines(f, g).mean(),
    "kl_approx": lambda f, g: -kl_approx(f, g),
    "kl_comp": lambda f, g: -component_kls(f, g).min(),
    "kl_variational": lambda f, g: -kl_variational(f, g),
    "mean_cos": _mean_cosine,
}


def measure_named(metric: str) -> Measure:
    """Looks a measure up in `SIMILARITIES`, ignoring case and underscores, so "AvgCos" works."""
    names = {name.replace("_", ""): name for name in SIMILARITIES}
    name = names.get(metric.lower().replace("_", ""), metric)
    require_choice("metric", name, SIMILARITIES)
    return SIMILARITIES[name]


_PAIRS_AT_ONCE = 512  # Lists of any length are scored in batches of one size, which compiles once.


def score_pairs(measure: Measure, f: Mixture, g: Mixture) -> Any:
    """Applies `measure` to two words, giving a float, or to lists of words, giving an array.

    A list is a Mixture with a leading axis. Two lists are paired in order, and a single word is
    paired with every word of a list.
    """
    lengths = [len(side.logits) for side in (f, g) if _is_list(side)]
    require(
        len(set(lengths)) < 2,
        f"The lists must be equally long, but have {' and '.join(map(str, lengths))} words.",
    )
    count = lengths[0] if lengths else 1
    padded_count = 1 if count == 1 else math.ceil(count / _PAIRS_AT_ONCE) * _PAIRS_AT_ONCE
    padded_f = _repeat_words(f, padded_count)
    padded_g = _repeat_words(g, padded_count)

    batch_scores = [np.zeros(0, np.float32)]
    for start in range(0, count, _PAIRS_AT_ONCE):
        batch = slice(start, start + _PAIRS_AT_ONCE)
        f_batch = select_rows(padded_f, batch)
        g_batch = select_rows(padded_g, batch)
        batch_scores.append(_score_batch(measure, f_batch, g_batch))
    scores = np.concatenate(batch_scores)[:count]
    return scores if lengths else float(scores[0])


def _is_list(f: Mixture) -> bool:
    return f.logits.ndim > 1


def _repeat_words(f: Mixture, count: int) -> Mixture:
    """Repeats a word, or cycles through a list of words, to make a list of `count`."""
    list_axes = f.logits.ndim - 1
    return Mixture(*(np.resize(field, (count, *field.shape[list_axes:])) for field in f))


@functools.partial(jax.jit, static_argnums=0)
def _score_batch(measure: Measure, f: Mixture, g: Mixture) -> Array:
    return jax.vmap(measure)(f, g)


def select_rows(table: Mixture, rows: int | slice | np.ndarray) -> Mixture:
    """Indexes the leading axis of each of a Mixture's fields."""
    return Mixture(table.logits[rows], table.means[rows], table.log_variances[rows])


def component_weights(params: Mixture) -> np.ndarray:
    """Returns the softmax of the logits, [words, C], computed in NumPy."""
    logits = np.asarray(params.logits)
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


# Searching all of a model's senses

_SAME_SENSE_COSINE = 0.75  # Trained components whose means have this cosine or more are one sense.

_jitted_kl = jax.jit(gaussian_kl)


class SenseTable:
    """Every sense of a model as an *entry* of one flat table, word after word.

    In a split model, a word has an entry for each of its senses. If the components were trained
    from the start, it has an entry for every component, and `sense_of` says which of them coincide.

    Attributes:
        words: The vocabulary.
        params: The words' mixtures, as NumPy arrays [words, C, ...].
        is_split: Whether the senses came from splitting.
        sizes: [words]: each word's number of entries.
        weights: [words, C]: the components' weights.
        first_entries: [words]: the entry at which each word starts.
        entry_rows: [entries]: the row of each entry's word.
    """

    def __init__(self, words: Sequence[str], params: Mixture, sizes: np.ndarray | None) -> None:
        """`sizes` is a split model's number of senses for each word, or else None."""
        word_count, components = params.logits.shape
        self.words = words
        self.params = params
        self.is_split = sizes is not None
        self.sizes = np.full(word_count, components) if sizes is None else sizes
        self.weights = component_weights(params)
        self.first_entries = first_rows(self.sizes)
        self.entry_rows, self._entry_components = np.nonzero(sense_mask(self.sizes, components))

    @functools.cached_property
    def directions(self) -> np.ndarray:
        """[entries, D]: the direction of each entry's mean."""
        return unit_rows(self.params.means[self.entry_rows, self._entry_components])

    @functools.cached_property
    def vectors(self) -> np.ndarray:
        """[words, D]: the direction of each whole mixture's mean."""
        weighted_means = self.weights[:, None] @ self.params.means  # [words, 1, D]
        return unit_rows(weighted_means[:, 0])

    # A word's senses

    def senses(self, row: int) -> dict[int, float]:
        """Returns a word's senses and their shares of its uses, the commonest first."""
        weights = self.weights[row, : self.sizes[row]]
        if self.is_split:
            return dict(enumerate(weights.tolist()))
        shares: dict[int, float] = {}
        for component in np.argsort(-weights, kind="stable").tolist():
            sense = int(self.sense_of[row, component])
            shares[sense] = shares.get(sense, 0) + float(weights[component])
        return shares

    @functools.cached_property
    def sense_of(self) -> np.ndarray:
        """[words, C]: the sense of each trained component.

        That is the heaviest component which is a sense and coincides with it, or else itself.
        """
        word_count, components = self.weights.shape
        rows = np.arange(word_count)
        directions = unit_rows(self.params.means)
        coincide = directions @ directions.swapaxes(1, 2) >= _SAME_SENSE_COSINE  # [words, C, C]
        by_weight = np.argsort(-self.weights, axis=1, kind="stable")

        sense_of = np.tile(np.arange(components), (word_count, 1))
        for rank in range(components):
            component = by_weight[:, rank]  # [words]
            for heavier_rank in reversed(range(rank)):  # The heaviest comes last, and so wins.
                heavier = by_weight[:, heavier_rank]
                is_a_sense = sense_of[rows, heavier] == heavier
                joins = is_a_sense & coincide[rows, component, heavier]
                sense_of[rows[joins], component[joins]] = heavier[joins]
        return sense_of

    @functools.cached_property
    def ambiguous_sizes(self) -> dict[str, int]:
        """The words that have several senses, each with its number of entries."""
        if self.is_split:
            is_ambiguous = self.sizes > 1
        else:
            is_ambiguous = np.any(self.sense_of != self.sense_of[:, :1], axis=1)
        rows = np.flatnonzero(is_ambiguous).tolist()
        return {self.words[row]: int(self.sizes[row]) for row in rows}

    def ambiguity(self, rows: np.ndarray, specificity: np.ndarray | None) -> np.ndarray:
        """Returns, for each of `rows`, the expected cosine distance between two of its components.

        Each distance is scaled by the squared `specificity` of the vaguer of the two, relative to
        the mean over `rows`.
        """
        weights = self.weights[rows]
        directions = unit_rows(self.params.means[rows])
        squares = np.ones_like(weights) if specificity is None else specificity[rows] ** 2
        lower_squares = np.minimum(squares[:, None, :], squares[:, :, None])  # [rows, C, C]
        distances = 1 - directions @ directions.swapaxes(1, 2)
        distances *= lower_squares / (squares.mean() + 1e-30)
        return np.einsum("wi,wij,wj->w", weights, distances, weights)

    # Scoring every entry against a query

    def mixture_at(self, vector: ArrayLike) -> Mixture:
        """Returns one Gaussian in the direction of `vector`, of typical length and variance."""
        numbers = np.asarray(vector)
        dim = self.params.means.shape[-1]
        require(
            numbers.shape == (dim,) and numbers.dtype.kind in "fiu",
            f"Give a word, or a vector of {dim} numbers, not the shape {numbers.shape}.",
        )
        require(np.isfinite(numbers).all() and numbers.any(), "The vector is zero or not finite.")
        mean = self._median_length * unit_rows(to_safe_float32(numbers.astype(float)))
        return Mixture(np.zeros(1, np.float32), mean[None], self._median_log_variance[None])

    def cosines(self, query: Mixture) -> np.ndarray:
        """Returns the cosines between the means, [the query's components, entries]."""
        return unit_rows(query.means) @ self.directions.T

    def kls_from(self, query: Mixture) -> np.ndarray:
        """Returns KL(query ‖ entry), as [the query's components, entries]."""
        return np.asarray(_jitted_kl(_as_column(query), self._gaussians_on_device))

    def kls_to(self, query: Mixture) -> np.ndarray:
        """Returns KL(entry ‖ query), as [the query's components, entries]."""
        return np.asarray(_jitted_kl(self._gaussians_on_device, _as_column(query)))

    def max_by_word(self, entry_scores: np.ndarray) -> np.ndarray:
        """Reduces [..., entries] to [..., words], by taking each word's highest score."""
        return np.maximum.reduceat(entry_scores, self.first_entries, axis=-1)

    # Choosing the answers

    def best_matches(
        self, entry_scores: np.ndarray, topn: int, excluded_rows: Sequence[int]
    ) -> list[Match]:
        """Returns the words whose best entry scores highest, each with that entry's sense."""
        return self._matches(self.max_by_word(entry_scores), entry_scores, topn, excluded_rows)

    def nearest_whole_words(
        self, vector: np.ndarray, topn: int, excluded_rows: Sequence[int]
    ) -> list[Match]:
        """Returns the words whose whole mean is nearest to `vector`, each in its nearest sense."""
        direction = unit_rows(vector)
        word_scores = self.vectors @ direction
        return self._matches(word_scores, self.directions @ direction, topn, excluded_rows)

    def _matches(
        self,
        word_scores: np.ndarray,
        entry_scores: np.ndarray,
        topn: int,
        excluded_rows: Sequence[int],
    ) -> list[Match]:
        """Ranks the words by `word_scores`, and chooses each one's sense by `entry_scores`."""
        word_scores[list(excluded_rows)] = -np.inf
        matches = []
        for row in top_k(word_scores, topn):
            first = self.first_entries[row]
            sense = entry_scores[first : first + self.sizes[row]].argmax()
            matches.append((self.words[row], int(sense), float(word_scores[row])))
        return matches

    @functools.cached_property
    def _gaussians(self) -> Gaussian:
        entries = (self.entry_rows, self._entry_components)
        return Gaussian(self.params.means[entries], self.params.log_variances[entries])

    @functools.cached_property
    def _gaussians_on_device(self) -> Gaussian:
        return jax.device_put(self._gaussians)

    @functools.cached_property
    def _median_length(self) -> np.floating:
        return np.median(np.linalg.norm(self._gaussians.mean, axis=1))

    @functools.cached_property
    def _median_log_variance(self) -> np.ndarray:
        return np.median(self._gaussians.log_variance, axis=0)


def _as_column(query: Mixture) -> Gaussian:
    """Returns the query's components as [C, 1, D], which broadcasts against a table's entries."""
    return Gaussian(query.means[:, None], query.log_variances[:, None])
