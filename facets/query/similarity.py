"""Similarity by weighted facets, for one query or for every entity at once. In NumPy."""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from embedcore.arrays import unit_rows
from embedcore.cells import NameIndex

Ranking = list[tuple[str, float]]
Weights = Sequence[tuple[slice, float]]  # The columns of each facet that counts, and its weight.

_BLOCK_CELLS = 2**24  # Scores held at a time: 64 MB.
_GROUP = 64


class Scorer:
    """Σ weight·cosine over facets, to each of some candidates [M, D].

    A facet with a negative weight counts only where its cosine is positive. It asks for anything
    but the query's kind, and the opposite kind is no better an answer than an unrelated one.
    """

    def __init__(self, candidates: np.ndarray, weights: Weights) -> None:
        self._is_wanted = np.array([weight > 0 for _, weight in weights])
        self._wanted = [(columns, weight) for columns, weight in weights if weight > 0]
        self._unwanted = [(columns, weight) for columns, weight in weights if weight < 0]
        self._towards = directions(candidates, [(own, 1.0) for own, _ in self._wanted])
        self._away = [unit_rows(candidates[:, columns]) for columns, _ in self._unwanted]

    def __call__(self, queries: np.ndarray, trust: np.ndarray) -> np.ndarray:
        """[Q, M] for queries [Q, D]. `trust` [Q, weights] scales each query's positive weights."""
        scales = trust[:, self._is_wanted].T[..., None]
        own = [(at, weight * each) for (at, weight), each in zip(self._wanted, scales, strict=True)]
        scores = directions(queries, own) @ self._towards.T
        for (columns, weight), away in zip(self._unwanted, self._away, strict=True):
            penalties = weight * unit_rows(queries[:, columns]) @ away.T
            scores += np.minimum(penalties, 0, out=penalties)
        return scores


def directions(vectors: np.ndarray, weights: Weights) -> np.ndarray:
    parts = (weight * unit_rows(vectors[:, columns]) for columns, weight in weights)
    return np.hstack([vectors[:, :0], *parts])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Neighbours(Mapping[str, Ranking]):
    """The answer of `Model.neighbours`: a mapping from each entity's name to its ranking.

    Attributes:
        indices: [N, topn]: each entity's neighbours as rows of `entities`, best first. -1 pads.
        scores: [N, topn]: their scores. NaN pads.
    """

    entities: tuple[str, ...]
    indices: np.ndarray
    scores: np.ndarray

    def __getitem__(self, entity: str) -> Ranking:
        row = self._rows[entity]
        found = zip(self.indices[row].tolist(), self.scores[row].tolist(), strict=True)
        return [(self.entities[other], score) for other, score in found if other >= 0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entities)

    def __len__(self) -> int:
        return len(self.entities)

    def __repr__(self) -> str:
        return f"<facets.Neighbours: up to {self.indices.shape[1]} for {len(self):,} entities>"

    def columns(self) -> dict[str, np.ndarray]:
        """A table with a row for each pair, as `pandas.DataFrame` takes it."""
        rows, ranks = np.nonzero(self.indices >= 0)
        names = np.array(self.entities, object)
        return {
            "entity": names[rows],
            "rank": ranks + 1,
            "neighbour": names[self.indices[rows, ranks]],
            "score": self.scores[rows, ranks],
        }

    @functools.cached_property
    def _rows(self) -> NameIndex:
        return NameIndex(self.entities, "entity")


def nearest_rows(
    vectors: np.ndarray, weights: Weights, trust: np.ndarray, candidates: np.ndarray, topn: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's `topn` best among the other rows in `candidates`, and their scores."""
    topn = min(topn, len(candidates))
    indices = np.full((len(vectors), topn), -1)
    best = np.full((len(vectors), topn), np.nan, np.float32)
    if not topn:
        return indices, best
    padded = np.pad(candidates, (0, -len(candidates) % _GROUP))
    place = np.full(len(vectors), -1)
    place[candidates] = np.arange(len(candidates))
    score, queries = Scorer(vectors[padded], weights), np.flatnonzero(vectors.any(axis=1))
    size = max(1, _BLOCK_CELLS // len(padded))
    for rows in np.split(queries, range(size, len(queries), size)):
        scores = score(vectors[rows], trust[rows])
        scores[:, len(candidates) :] = -np.inf
        is_candidate = place[rows] >= 0
        scores[is_candidate, place[rows][is_candidate]] = -np.inf
        columns = _best_columns(scores, topn)
        found = np.take_along_axis(scores, columns, axis=1)
        indices[rows] = np.where(found > -np.inf, padded[columns], -1)
        best[rows] = np.where(found > -np.inf, found, np.nan)
    return indices, best


def nearest_points(queries: np.ndarray, points: np.ndarray, topn: int) -> np.ndarray:
    """[Q, topn]: the rows of `points` at the least Euclidean distance, the nearest first."""
    table = np.pad(points, [(0, -len(points) % _GROUP), (0, 1)])
    table[:, -1] = -1e30
    table[: len(points), -1] = -np.sum(points**2, axis=1) / 2
    queries, size = np.pad(queries, [(0, 0), (0, 1)], constant_values=1), 1 + 2**20 // len(table)
    blocks = np.split(queries, range(size, len(queries), size))
    return np.vstack([_best_columns(each @ table.T, min(topn, len(points))) for each in blocks])


def _best_columns(scores: np.ndarray, topn: int) -> np.ndarray:
    """The best columns lie in the `topn` groups with the best maxima, which are quick to find."""
    groups = scores.shape[1] // _GROUP
    maxima = scores.reshape(len(scores), _GROUP, groups).max(axis=1)
    chosen = np.argpartition(-maxima, min(topn, groups) - 1, axis=1)[:, :topn]
    columns = (chosen[:, None] + groups * np.arange(_GROUP)[:, None]).reshape(len(scores), -1)
    columns = np.take_along_axis(
        columns, np.argpartition(-np.take_along_axis(scores, columns, 1), topn - 1)[:, :topn], 1
    )
    order = np.lexsort((columns, -np.take_along_axis(scores, columns, axis=1)))
    return np.take_along_axis(columns, order, axis=1)


# MERGED from facets/induction.py
# From a few examples to the category that they share.


_LEAST_AGREEMENT = 0.02


def induction_query(examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit query [K, d] for examples [n, K, d], and each facet's share of it [K].

    The query is the examples' mean, with each facet weighted by the root of their agreement in
    it: their mean dot product with one another, over their mean squared length.
    """
    total, squares = examples.sum(axis=0), np.sum(examples**2, axis=(0, 2))
    between = (np.sum(total**2, axis=1) - squares) / max(len(examples) - 1, 1)
    agreement = np.maximum(between / np.maximum(squares, 1e-30), _LEAST_AGREEMENT)
    query = total * np.sqrt(agreement)[:, None]
    query /= max(np.linalg.norm(query), 1e-30)
    return query, np.sum(query**2, axis=1)
