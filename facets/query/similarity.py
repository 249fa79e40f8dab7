"""Ranks entities by their cosines to a query: in one facet, in several, or in the full space.

An entity's score is Σ weight·cosine over the facets that the query weights, with two refinements:

- A positive weight is scaled by the query's `confidence` in the facet. So a query whose
  description says nothing about a facet has no close neighbours there.
- A negative weight counts only where the cosine is positive. It asks for anything but the query's
  kind, and the opposite kind is no better an answer than an unrelated one.

Begin with `Scorer`, which computes that score. `nearest_rows` applies it to every entity at once,
and `induction_query` makes a query from a few examples. Throughout, a vector has D numbers: its K
facets of d numbers, side by side.
"""

import dataclasses
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from embedcore.arrays import to_safe_float32, top_k, top_k_of_rows, unit_rows
from embedcore.cells import NameIndex
from embedcore.errors import require

Ranking = list[tuple[str, float]]  # Names with their scores, best first.

_LEAST_CONFIDENCE = 0.25  # In a facet that the query's description says nothing about.


class Query(NamedTuple):
    """What the entities are compared with."""

    vector: np.ndarray  # [D]
    presence: np.ndarray  # [K]: as `facets.query.explain` defines it.
    rows: Sequence[int] = ()  # The entities that it was made from, which no ranking includes.


class FacetWeight(NamedTuple):
    """One term of a score: a facet, or the full space, with its weight."""

    facet: int | None  # None is the full space.
    columns: slice  # Of a vector [D].
    weight: float

    def for_queries(self, presence: np.ndarray) -> np.ndarray:
        """Returns this weight for each of some queries [Q], from their presence [Q, K]."""
        if self.facet is None or self.weight < 0:
            return np.full(len(presence), self.weight, np.float32)
        return self.weight * confidence(presence[:, self.facet])


def confidence(presence: np.ndarray) -> np.ndarray:
    """Returns the factor, from 0.25 to 1, that scales a query's cosines in a facet."""
    return (_LEAST_CONFIDENCE + (1 - _LEAST_CONFIDENCE) * presence).astype(np.float32)


class Scorer:
    """Scores M candidates against queries, by the weighted sum of their facets' cosines."""

    def __init__(self, candidates: np.ndarray, weights: Sequence[FacetWeight]) -> None:
        self._positive = [term for term in weights if term.weight > 0]
        self._negative = [term for term in weights if term.weight < 0]
        # Side by side, all the facets with positive weights need only one matrix product.
        self._positive_facets = unit_facets(candidates, [term.columns for term in self._positive])
        self._negative_facets = [unit_rows(candidates[:, term.columns]) for term in self._negative]

    def __call__(self, queries: np.ndarray, presence: np.ndarray) -> np.ndarray:
        """Returns the scores [Q, M] for queries [Q, D] with their presence [Q, K]."""
        weighted_facets = []
        for term in self._positive:
            weights = term.for_queries(presence)[:, None]
            weighted_facets.append(weights * unit_rows(queries[:, term.columns]))
        scores = _side_by_side(weighted_facets, like=queries) @ self._positive_facets.T

        for term, candidates in zip(self._negative, self._negative_facets, strict=True):
            penalties = term.weight * unit_rows(queries[:, term.columns]) @ candidates.T
            scores += np.minimum(penalties, 0, out=penalties)
        return scores


def scores_in_one_space(
    vectors: np.ndarray, squared_lengths: np.ndarray, query: Query, space: FacetWeight
) -> np.ndarray:
    """Returns `Scorer`'s scores [N] for one query, in a single facet or in the full space.

    It is faster, because with the facets' `squared_lengths` [K, N] it reads `vectors` only once.
    """
    squares = squared_lengths.sum(axis=0) if space.facet is None else squared_lengths[space.facet]
    weight = space.for_queries(query.presence[None])
    products = vectors[:, space.columns] @ (weight * unit_rows(query.vector[space.columns]))
    return products / np.sqrt(np.maximum(squares, 1e-30))


def unit_facets(vectors: np.ndarray, facet_columns: Sequence[slice]) -> np.ndarray:
    """Returns some facets of `vectors` side by side, each scaled to length 1."""
    facets = [unit_rows(vectors[:, columns]) for columns in facet_columns]
    return _side_by_side(facets, like=vectors)


def _side_by_side(blocks: Sequence[np.ndarray], like: np.ndarray) -> np.ndarray:
    """Joins blocks of columns. With no blocks, the result has the rows of `like`, but no column."""
    return np.hstack([like[:, :0], *blocks])


def inner_product_query(query: Query, weights: Sequence[FacetWeight]) -> np.ndarray:
    """Returns the vector [D] whose inner product with `unit_facets` is Σ weight·cosine."""
    vector = np.zeros_like(query.vector)
    for term in weights:
        weight = term.for_queries(query.presence[None])
        vector[term.columns] += weight * unit_rows(query.vector[term.columns])
    return vector


def query_from_numbers(
    numbers: np.ndarray, columns: slice, total_dim: int, facet_count: int
) -> Query:
    """Checks a caller's own vector, and returns a query that has it in `columns`."""
    vector = np.zeros(total_dim, np.float32)
    require(
        numbers.size == vector[columns].size and np.isfinite(numbers).all() and numbers.any(),
        f"A query vector is {total_dim} finite numbers, or {total_dim // facet_count} for one "
        f"facet, and not all 0. This has the shape {numbers.shape}.",
    )
    vector[columns] = to_safe_float32(numbers.ravel())
    return Query(vector, presence=np.ones(facet_count))


# Every entity's neighbours at once

_BLOCK_CELLS = 2**24  # This many scores, 64 MB, are held at a time.
_POINT_BLOCK_CELLS = 2**20  # The same for `nearest_points`.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Neighbours(Mapping[str, Ranking]):
    """The answer of `Model.neighbours`: a mapping from each entity's name to its ranking.

    Attributes:
        entities: The entities' names.
        indices: [N, topn]: each entity's neighbours as rows of `entities`, best first. A shorter
            ranking is padded with −1.
        scores: [N, topn]: the neighbours' scores. A shorter ranking is padded with NaN.
    """

    entities: tuple[str, ...]
    indices: np.ndarray
    scores: np.ndarray

    def __getitem__(self, entity: str) -> Ranking:
        row = self._entity_rows[entity]
        pairs = zip(self.indices[row].tolist(), self.scores[row].tolist(), strict=True)
        return [(self.entities[neighbour], score) for neighbour, score in pairs if neighbour >= 0]

    def __iter__(self) -> Iterator[str]:
        return iter(self.entities)

    def __len__(self) -> int:
        return len(self.entities)

    def __repr__(self) -> str:
        return f"<facets.Neighbours: up to {self.indices.shape[1]} for {len(self):,} entities>"

    def columns(self) -> dict[str, np.ndarray]:
        """Returns a table with a row for each pair, in the form that `pandas.DataFrame` takes."""
        rows, ranks = np.nonzero(self.indices >= 0)
        names = np.array(self.entities, object)
        return {
            "entity": names[rows],
            "rank": ranks + 1,
            "neighbour": names[self.indices[rows, ranks]],
            "score": self.scores[rows, ranks],
        }

    @functools.cached_property
    def _entity_rows(self) -> NameIndex:
        return NameIndex(self.entities, "entity")


def nearest_rows(
    vectors: np.ndarray,
    presence: np.ndarray,
    weights: Sequence[FacetWeight],
    candidates: np.ndarray,
    topn: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each row's `topn` best other rows among `candidates`, and their scores.

    Both results are [N, topn], padded as in `Neighbours`. A row of zeros gets no neighbours.
    """
    topn = min(topn, len(candidates))
    neighbours = np.full((len(vectors), topn), -1)
    neighbour_scores = np.full((len(vectors), topn), np.nan, np.float32)
    if topn == 0:
        return neighbours, neighbour_scores

    scorer = Scorer(vectors[candidates], weights)
    query_rows = np.flatnonzero(vectors.any(axis=1))
    block_size = max(1, _BLOCK_CELLS // len(candidates))
    for rows in _in_blocks(query_rows, block_size):
        for row, scores in zip(rows, scorer(vectors[rows], presence[rows]), strict=True):
            # One extra is ranked, because a row is not its own neighbour.
            best = top_k(scores, topn + 1)
            best = best[candidates[best] != row][:topn]
            neighbours[row, : len(best)] = candidates[best]
            neighbour_scores[row, : len(best)] = scores[best]
    return neighbours, neighbour_scores


def nearest_points(queries: np.ndarray, points: np.ndarray, topn: int) -> np.ndarray:
    """Returns [Q, topn]: the rows of `points` nearest to each query by Euclidean distance."""
    # The nearest point p has the largest q·p − |p|²/2. With a last column of 1 for each query and
    # of −|p|²/2 for each point, that is a single matrix product.
    extended_queries = np.pad(queries, [(0, 0), (0, 1)], constant_values=1)
    extended_points = np.column_stack([points, -np.sum(points**2, axis=1) / 2])

    topn = min(topn, len(points))
    block_size = 1 + _POINT_BLOCK_CELLS // len(points)
    blocks = _in_blocks(extended_queries, block_size)
    return np.vstack([top_k_of_rows(block @ extended_points.T, topn) for block in blocks])


def _in_blocks(rows: np.ndarray, block_size: int) -> list[np.ndarray]:
    """Splits an array into consecutive blocks of at most `block_size` rows."""
    return np.split(rows, range(block_size, len(rows), block_size))


# Induction: from a few examples to the category that they share

# A facet in which the examples disagree still counts a little, and one example still gives a query.
_LEAST_AGREEMENT = 0.02


class Induction(NamedTuple):
    """The answer of `Model.induce`. Each list has its best first."""

    matches: Ranking  # The other entities.
    facets: Ranking  # Every facet's name, with its share of the decision. The shares sum to 1.
    words: Ranking  # The words that describe what the examples have in common.


def induction_query(examples: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a unit query [K, d] for the examples [n, K, d], and each facet's share of it [K].

    The query is the examples' mean, with each facet weighted by the square root of the examples'
    agreement in that facet. Their agreement is their mean dot product with one another, divided by
    their mean squared length.
    """
    total = examples.sum(axis=0)
    squared_lengths = np.sum(examples**2, axis=(0, 2))
    # |Σx|² − Σ|x|² is the sum of the dot products between different examples.
    cross_products = (np.sum(total**2, axis=1) - squared_lengths) / max(len(examples) - 1, 1)
    agreement = np.maximum(cross_products / np.maximum(squared_lengths, 1e-30), _LEAST_AGREEMENT)
    query = total * np.sqrt(agreement)[:, None]
    query /= max(np.linalg.norm(query), 1e-30)
    return query, np.sum(query**2, axis=1)
