"""Every sense of a model as a row of one table, and the rows that best answer a query."""

import functools
from collections.abc import Sequence

import jax
import numpy as np
from numpy.typing import ArrayLike

from embedcore.errors import require
from embedcore.search import moderated, top_k, unit_rows
from mixtures.bounds import Mixture
from mixtures.gaussians import Gaussian, gaussian_kl
from mixtures.inventory import first_rows, in_use

Match = tuple[str, int, float]  # A word, one of its senses, and a score.

_SAME_SENSE = 0.75  # Trained components whose means have this cosine or more are one sense.


def component_weights(params: Mixture) -> np.ndarray:
    """[words, C]: the softmax of the logits, in NumPy."""
    logits = np.asarray(params.logits)
    return np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))


class SenseTable:
    """`sizes` says how many components of each word are senses. None means all that differ."""

    def __init__(self, words: Sequence[str], params: Mixture, sizes: np.ndarray | None) -> None:
        self.words, self.params, self.is_split = words, params, sizes is not None
        count, components = params.logits.shape
        self.sizes = np.full(count, components) if sizes is None else sizes
        self.first = first_rows(self.sizes)
        self.cells = np.nonzero(in_use(self.sizes, components))  # Each row's word and component.
        self.weights = component_weights(params)

    @functools.cached_property
    def gaussians(self) -> Gaussian:
        return Gaussian(self.params.means[self.cells], self.params.log_variances[self.cells])

    @functools.cached_property
    def directions(self) -> np.ndarray:
        return unit_rows(self.params.means[self.cells])

    @functools.cached_property
    def vectors(self) -> np.ndarray:
        """[words, D]: the direction of each mixture's mean."""
        return unit_rows((self.weights[:, None] @ self.params.means)[:, 0])

    def senses(self, row: int) -> dict[int, float]:
        weights = self.weights[row, : self.sizes[row]]
        if self.is_split:
            return dict(enumerate(weights.tolist()))
        senses: dict[int, float] = {}
        for component in np.argsort(-weights, kind="stable").tolist():
            sense = int(self.sense_of[row, component])
            senses[sense] = senses.get(sense, 0) + float(weights[component])
        return senses

    @functools.cached_property
    def sense_of(self) -> np.ndarray:
        """[words, C]: for each trained component, the heaviest sense that it coincides with."""
        order = np.argsort(-self.weights, axis=1, kind="stable")
        directions = unit_rows(self.params.means)
        are_twins = directions @ directions.swapaxes(1, 2) >= _SAME_SENSE
        rows, result = np.arange(len(order)), np.tile(np.arange(order.shape[1]), (len(order), 1))
        for rank, component in enumerate(order.T):
            for heavier in order.T[:rank][::-1]:
                joins = are_twins[rows, component, heavier] & (result[rows, heavier] == heavier)
                result[rows[joins], component[joins]] = heavier[joins]
        return result

    def at(self, numbers: ArrayLike) -> Mixture:
        """One Gaussian in the direction of `vector`, with a typical length and variance."""
        vector, dim = np.asarray(numbers), self.params.means.shape[-1]
        require(
            vector.shape == (dim,) and vector.dtype.kind in "fiu",
            f"Give a word, or a vector of {dim} numbers, not the shape {vector.shape}.",
        )
        require(np.isfinite(vector).all() and vector.any(), "The vector is zero or not finite.")
        length, log_variance = self._typical
        mean = length * unit_rows(moderated(vector.astype(float)))
        return Mixture(np.zeros(1, np.float32), mean[None], log_variance[None])

    def cosines(self, query: Mixture) -> np.ndarray:
        """[the query's senses, rows]"""
        return unit_rows(query.means) @ self.directions.T

    def minus_kls(self, query: Mixture, is_reversed: bool = False) -> np.ndarray:
        """−KL(query ‖ row), or −KL(row ‖ query), as [the query's senses, rows]."""
        pair = Gaussian(query.means[:, None], query.log_variances[:, None]), self._on_device
        return -np.asarray(_kls(*(pair[::-1] if is_reversed else pair)))

    def best(self, scores: np.ndarray, topn: int, excluded: Sequence[int] = ()) -> list[Match]:
        """The words whose best row scores highest."""
        return self._matches(np.maximum.reduceat(scores, self.first), scores, topn, excluded)

    def best_whole(self, vector: np.ndarray, topn: int, excluded: Sequence[int]) -> list[Match]:
        """The words whose whole mixture is nearest to `vector`, each in its nearest sense."""
        vector = unit_rows(vector)
        return self._matches(self.vectors @ vector, self.directions @ vector, topn, excluded)

    def _matches(
        self, by_word: np.ndarray, by_row: np.ndarray, topn: int, excluded: Sequence[int]
    ) -> list[Match]:
        by_word[list(excluded)] = -np.inf

        def sense(row: int) -> int:
            return int(by_row[self.first[row] :][: self.sizes[row]].argmax())

        return [(self.words[row], sense(row), float(by_word[row])) for row in top_k(by_word, topn)]

    @functools.cached_property
    def _typical(self) -> tuple[np.ndarray, np.ndarray]:
        means, log_variances = self.gaussians
        return np.median(np.linalg.norm(means, axis=1)), np.median(log_variances, axis=0)

    @functools.cached_property
    def _on_device(self) -> Gaussian:
        return jax.device_put(self.gaussians)


_kls = jax.jit(gaussian_kl)
