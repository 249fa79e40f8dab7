"""Which facet follows which label, by how often an entity's neighbours share its class."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.io.described import Classes
from embedcore.search import unit_rows
from experiments.runs.tables import Table
from facets import Model, maps

_NEIGHBOURS = 10
_MOST_ENTITIES, _MOST_CLASSES, _LEAST_MEMBERS = 5000, 15, 5
_MOST_QUERIES = 200  # Of each class.
_NOTE = (
    f"Of a class member's {_NEIGHBOURS} nearest entities, the percentage in that class, averaged "
    f"over the {_MOST_CLASSES} largest classes. Higher is better, and Chance is what random "
    "neighbours would give. Facets within two standard errors of the best tie with it. Up to "
    f"{_MOST_ENTITIES:,} labelled entities take part, including any that taught a facet."
)


def following_tables(model: Model, labels: Mapping[str, Sequence[Classes]]) -> list[Table]:
    """An overview, then a table for each label column that has two classes of some size."""
    found = {name: lines for name, own in labels.items() if (lines := _lines(model, name, own))}
    columns = ["Best facet", *model.facet_names, "All facets", "Chance"]
    overview = [lines[0] for lines in found.values()]
    tables = [Table("% of neighbours in the same class", ["Label", *columns], overview, _NOTE)]
    tables += [Table(name, ["Class", *columns], lines[1:]) for name, lines in found.items()]
    return tables if found else []


def _lines(model: Model, attribute: str, labels: Sequence[Classes]) -> list[list[Any]]:
    """The mean over the classes, then each class."""
    is_usable = model.vectors.any(axis=1) & np.array([own is not None for own in labels])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_usable))[:_MOST_ENTITIES]
    sizes = collections.Counter(name for row in rows for name in labels[row] or ())
    classes = [name for name, size in sizes.most_common(_MOST_CLASSES) if size >= _LEAST_MEMBERS]
    if len(classes) < 2:
        return []
    members = np.array([[name in (labels[row] or ()) for row in rows] for name in classes])
    spaces = [unit_rows(vectors[rows]) for _, vectors in maps.spaces(model)]
    shares = np.array([[_agreement(space, own) for space in spaces] for own in members])
    chances = (members.sum(axis=1) - 1) / (len(rows) - 1)

    def line(name: str, own: np.ndarray, chance: float, queries: int) -> list[Any]:
        by_facet = own[1:]
        noise = 2 * np.sqrt(by_facet.max() * (1 - by_facet.max()) / queries)
        leaders = np.flatnonzero(by_facet >= by_facet.max() - noise)
        best = f"a tie of {len(leaders)}" if len(leaders) > 1 else model.facet_names[leaders[0]]
        if by_facet.max() - noise <= chance:
            best = "none"
        return [name, best, *(100 * by_facet).tolist(), 100 * float(own[0]), 100 * float(chance)]

    queries = np.minimum(members.sum(axis=1), _MOST_QUERIES)
    lines = [line(attribute, shares.mean(axis=0), chances.mean(), queries.sum())]
    return [*lines, *map(line, classes, shares, chances, queries)]


def _agreement(directions: np.ndarray, is_member: np.ndarray) -> float:
    queries = np.flatnonzero(is_member)[:_MOST_QUERIES]
    distances = -directions[queries] @ directions.T
    distances[np.arange(len(queries)), queries] = np.inf
    count = min(_NEIGHBOURS, len(directions) - 1)
    return float(is_member[np.argpartition(distances, count - 1, axis=1)[:, :count]].mean())
