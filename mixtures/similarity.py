"""How alike two words are, and whether one entails the other. Higher is more so."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float
from numpy.typing import ArrayLike

from embedcore.arrays import moderated, top_k, unit_rows
from embedcore.device_arrays import unit
from embedcore.errors import require
from mixtures.gaussians import Gaussian, Mixture, Scalar, gaussian_kl
from mixtures.gm_kl import component_kls, kl_approx, kl_variational
from mixtures.senses.inventory import first_rows, in_use

_BATCH = 512  # Lists of any length are scored in batches of one size, which compiles once.


def component_cosines(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    return jnp.matmul(unit(f.means), unit(g.means).T, precision="highest")


def mean_cosine(f: Mixture, g: Mixture) -> Scalar:
    """The cosine between Σ_i p_i·μ_i and Σ_j q_j·μ_j."""
    first, second = (jnp.sum(jax.nn.softmax(m.logits)[:, None] * m.means, 0) for m in (f, g))
    return jnp.sum(unit(first) * unit(second))


SIMILARITIES: dict[str, Callable[[Mixture, Mixture], Scalar]] = {
    "max_cos": lambda f, g: component_cosines(f, g).max(),
    "avg_cos": lambda f, g: component_cosines(f, g).mean(),
    "kl_approx": lambda f, g: -kl_approx(f, g),
    "kl_comp": lambda f, g: -component_kls(f, g).min(),
    "kl_variational": lambda f, g: -kl_variational(f, g),
    "mean_cos": mean_cosine,
}


def containment(a: Gaussian, b: Gaussian) -> Scalar:
    """(KL(b ‖ a) − KL(a ‖ b)) / (KL(b ‖ a) + KL(a ‖ b)): above 0 if `a` lies within `b`."""
    inside, outside = gaussian_kl(a, b), gaussian_kl(b, a)
    return (outside - inside) / (outside + inside + 1e-6)


def closest_containment(f: Mixture, g: Mixture) -> Scalar:
    """Of the two senses whose means are closest."""
    i, j = jnp.divmod(component_cosines(f, g).argmax(), len(g.logits))
    return containment(*(Gaussian(m.means[at], m.log_variances[at]) for m, at in ((f, i), (g, j))))


def in_pairs(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Any:
    """A float for two mixtures, or an array if either has a leading axis."""
    sizes = [len(m.logits) for m in (f, g) if m.logits.ndim > 1]
    require(len(set(sizes)) < 2, f"The lists to pair have {' and '.join(map(str, sizes))} words.")
    size = sizes[0] if sizes else 1

    def filled(m: Mixture) -> Mixture:
        skipped, count = m.logits.ndim - 1, 1 if size == 1 else -(-size // _BATCH) * _BATCH
        return Mixture(*(np.resize(field, (count, *field.shape[skipped:])) for field in m))

    both = filled(f), filled(g)
    parts = (
        jax.tree.map(lambda x, at=at: x[at : at + _BATCH], both) for at in range(0, size, _BATCH)
    )
    result = np.concatenate(
        [np.zeros(0, np.float32), *(_each_pair(score, *each) for each in parts)]
    )
    result = result[:size]
    return result if sizes else float(result[0])


@functools.partial(jax.jit, static_argnums=0)
def _each_pair(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Array:
    return jax.vmap(score)(f, g)


# MERGED from mixtures/neighbours.py
# Every sense of a model as a row of one table, and the rows that best answer a query.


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


# MERGED from mixtures/kinds.py
# What a sense is a kind of, and what its kinds are.


_ALIKE = 0.5  # A word at this cosine or more lends its phrases: what holds for tin may for zinc.
_UNATTESTED = 0.1  # The evidence for a pair that no phrase names.


def relatives(
    table: SenseTable, kinds: np.ndarray | None, query: Mixture, broader: bool
) -> np.ndarray:
    """A score for each row of `table`, and −inf for those on the wrong side of the query.

    A row must be wider than the query by KL, or narrower. It scores its cosine, times the evidence
    of phrases such as "metals such as tin" about the query and the words most like it.
    """
    cosines = table.cosines(query)
    is_wider = table.minus_kls(query) > table.minus_kls(query, is_reversed=True)
    scores = np.maximum(cosines, 0) ** 2
    if kinds is not None:
        own, other = kinds[:2] if broader else kinds[1::-1]
        likeness = np.maximum.reduceat(cosines, table.first, axis=1)[:, own]
        say = np.log1p(kinds[2]) * np.maximum(0, (likeness - _ALIKE) / (1 - _ALIKE)) ** 2
        evidence = np.stack([np.bincount(other, each, len(table.words)) for each in say])
        scores = scores * np.sqrt(_UNATTESTED + evidence[:, table.cells[0]])
    return np.where(is_wider == broader, scores, -np.inf).max(axis=0)
