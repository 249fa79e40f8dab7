"""Switch accuracy: whether two facets each follow their own attribute and ignore the other."""

import collections
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embedcore.errors import require
from embedcore.search import unit_rows
from facets.labels import Label, classes_of

_COMMONEST = 12  # Values of each attribute.
_SMALLEST_CELL = 5


class Triples(NamedTuple):
    """Rows of entities. Each anchor has one partner for each of two attributes."""

    anchors: np.ndarray
    same_first: np.ndarray  # The anchor's value of the first attribute, but not of the second.
    same_second: np.ndarray  # The reverse.


def make_triples(
    first: Sequence[Label], second: Sequence[Label], draws: int = 5000, seed: int = 0
) -> Triples:
    """Draws the triples on which `switch_accuracy` is measured.

    Only entities with exactly one value of each attribute, among its 12 commonest, take part. A
    cell is a pair of values with five or more entities. Cells are drawn evenly, so that a common
    pair counts no more than a rare one.

    Args:
        first: For each entity its class, its classes, or None.
        second: The same, for another attribute.
    """
    members = collections.defaultdict(list)
    for row, cell in enumerate(zip(_single_values(first), _single_values(second), strict=True)):
        if None not in cell:
            members[cell].append(row)
    cells = [cell for cell, rows in members.items() if len(rows) >= _SMALLEST_CELL]
    partners = {
        cell: [
            [other for other in cells if other != cell and other[side] == cell[side]]
            for side in (0, 1)
        ]
        for cell in cells
    }
    usable = [cell for cell in cells if all(partners[cell])]
    require(
        usable,
        "The two attributes do not vary independently: no pair of values with "
        f"{_SMALLEST_CELL} entities shares each of its values with another such pair.",
    )
    rng = np.random.default_rng(seed)

    def pick(choices: Sequence) -> tuple:
        return choices[int(rng.integers(len(choices)))]

    anchors = [pick(usable) for _ in range(draws)]
    drawn = [anchors, *([pick(partners[cell][side]) for cell in anchors] for side in (0, 1))]
    return Triples(*(np.array([pick(members[cell]) for cell in each]) for each in drawn))


def preference(vectors: np.ndarray, triples: Triples) -> float:
    """How often the cosine in `vectors` [N, d] prefers the partner with the same first attribute.

    1 means that the space follows the first attribute, and 0 the second. A tie counts as a half.
    """
    return float(preferences(vectors, triples).mean())


def preferences(vectors: np.ndarray, triples: Triples) -> np.ndarray:
    """`preference`, for each triple."""
    anchors, same_first, same_second = (unit_rows(vectors[rows]) for rows in triples)
    margins = np.sum(anchors * same_first, axis=1) - np.sum(anchors * same_second, axis=1)
    return (1 + np.sign(margins, dtype=np.float64)) / 2


def switch_accuracy(first: np.ndarray, second: np.ndarray, triples: Triples) -> float:
    """How often each of two facets, [N, d] each, prefers the partner with its own attribute.

    Any single space, given as both facets, scores 0.5.

    >>> colour, kind = np.repeat([0, 1], 10), np.tile([0, 1], 10)
    >>> switch_accuracy(np.eye(2)[colour], np.eye(2)[kind], make_triples(colour, kind, draws=50))
    1.0
    """
    return (preference(first, triples) + 1 - preference(second, triples)) / 2


def best_pair(facets: Sequence[np.ndarray], triples: Triples) -> tuple[int, int]:
    """The indices of the facets that best follow the first attribute and the second."""
    leanings = [preference(vectors, triples) for vectors in facets]
    pairs = itertools.permutations(range(len(facets)), 2)
    return max(pairs, key=lambda pair: leanings[pair[0]] - leanings[pair[1]], default=(0, 0))  # type: ignore[return-value]


def _single_values(labels: Sequence[Label]) -> list[str | None]:
    values = [own[0] if own and len(own) == 1 else None for own in classes_of(labels)]
    sizes = collections.Counter(value for value in values if value is not None)
    common = dict(sizes.most_common(_COMMONEST))
    return [value if value in common else None for value in values]
