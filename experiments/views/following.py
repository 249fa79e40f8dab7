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


def following_tables(model: Model, labels: Mapping[str, Sequence[Classes]]) -> list[Table]:
    """A table for each label column that has two classes of some size."""
    tables = (_table(model, name, own) for name, own in labels.items())
    return [table for table in tables if table]


def _table(model: Model, attribute: str, labels: Sequence[Classes]) -> Table | None:
    is_usable = model.vectors.any(axis=1) & np.array([own is not None for own in labels])
    rows = np.random.default_rng(0).permutation(np.flatnonzero(is_usable))[:_MOST_ENTITIES]
    sizes = collections.Counter(name for row in rows for name in labels[row] or ())
    classes = [name for name, size in sizes.most_common(_MOST_CLASSES) if size >= _LEAST_MEMBERS]
    if len(classes) < 2:
        return None
    members = np.array([[name in (labels[row] or ()) for row in rows] for name in classes])
    spaces = [unit_rows(vectors[rows]) for _, vectors in maps.spaces(model)]
    shares = np.array([[_agreement(space, own) for space in spaces] for own in members])
    chances = (members.sum(axis=1) - 1) / (len(rows) - 1)

    def line(name: str, own: np.ndarray, chance: float, queries: int) -> list[Any]:
        by_facet = own[1:]
        noise = 2 * np.sqrt(by_facet.max() * (1 - by_facet.max()) / queries)
        leaders = np.flatnonzero(by_facet >= by_facet.max() - noise)
        best = ", ".join(model.facet_names[facet] for facet in leaders)
        if by_facet.max() - noise <= chance:
            best = "none"
        elif len(leaders) == len(by_facet) > 1:
            best = "all tie"
        return [name, best, *(100 * by_facet).tolist(), 100 * float(own[0]), 100 * float(chance)]

    queries = np.minimum(members.sum(axis=1), _MOST_QUERIES)
    lines = [line("mean of the classes", shares.mean(axis=0), chances.mean(), queries.sum())]
    lines += map(line, classes, shares, chances, queries)
    columns = ["Class", "Best facet", *model.facet_names, "All facets", "Chance"]
    note = (
        f"Of a member's {_NEIGHBOURS} nearest entities, the percentage in the same class. Higher "
        "is better, and Chance is what random neighbours would give. Facets within two standard "
        f"errors of the best share its place. It covers the {len(classes)} largest classes, among "
        f"{len(rows):,} labelled entities, any that taught a facet included."
    )
    return Table(attribute, columns, lines, note)


def _agreement(directions: np.ndarray, is_member: np.ndarray) -> float:
    queries = np.flatnonzero(is_member)[:_MOST_QUERIES]
    distances = -directions[queries] @ directions.T
    distances[np.arange(len(queries)), queries] = np.inf
    count = min(_NEIGHBOURS, len(directions) - 1)
    return float(is_member[np.argpartition(distances, count - 1, axis=1)[:, :count]].mean())
