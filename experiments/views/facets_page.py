"""What the script of the facets' page knows: vectors, words, labels, maps and texts."""

import collections
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from embedcore.arrays import parallel_map, unit_rows
from embedcore.io.entities import Classes, Entities
from embedcore.io.tables import column_key
from embedcore.plotting import (
    GREY,
    PALETTE,
    SIMILARITY_COLOURS,
    colour_distance,
    is_pale,
    named_colours,
)
from experiments.runs.console import Table
from experiments.views import page_data
from experiments.views.page_data import cost, packed
from facets import Model, maps
from facets.model import evidence_of, origins_of

_MOST_ATTRIBUTES = 20
_SHAPES, _FILLED_SHAPES = 10, 5  # As legend.js draws them. The rest are hollow.
_MOST_CLASSES = 200  # In a legend: each of the colours, in each shape.
_CLASS_COLOURS = (
    *PALETTE,
    *("#00666b", "#ffab91", "#b9a3f0", "#5d6b00", "#9c0060", "#8ec5ff", "#c9a26b", "#000000"),
)
_LEAST_DISTANCE = 50  # From a named colour, for another to be told from it.
_LEAST_TEXT, _MOST_EXCERPT = 150, 500  # Bytes.
_ID_DIGITS = 3
_MOST_UNDESCRIBED = 200


def given_of(model: Model, column: str) -> list[int]:
    """The facet that is this label column, if any is."""
    return [
        model.facet_index(name)
        for name, source in origins_of(model).given_sources.items()
        if column_key(source) == column_key(column)
    ]


def labels_of(model: Model, entities: Entities | None) -> dict[str, list[Classes]]:
    """The columns that the page shows, which include those that are facets."""
    columns = enumerate(entities.labels.items() if entities else ())
    return {
        name: own
        for place, (name, own) in columns
        if any(own) and (place < _MOST_ATTRIBUTES or given_of(model, name))
    }


def facet_data(model: Model, entities: Entities | None, examples: Sequence[str]) -> dict[str, Any]:
    """All entities that have a known word, or as large a random sample of them as fits."""
    attributes = [_attribute(model, *each) for each in labels_of(model, entities).items()]
    texts = entities.texts if entities else None
    coordinates = entities.coordinates if entities else None
    count, dim = len(model.facet_names), model.vectors.shape[1]
    is_described = np.asarray(model.vectors.any(axis=1))
    undescribed = [model.entities[row] for row in np.flatnonzero(~is_described)]
    evidence = evidence_of(model)
    columns = evidence.key_words.columns
    data: dict[str, Any] = {
        "facets": model.facet_names,
        "learned": count - len(origins_of(model).given),
        "words": [model.words[column] for column in columns],
        "wordFacets": model.gate[:, columns].argmax(axis=0).tolist(),
        "stopWords": sorted(model.tokenizer.stop_words),
        "undescribed": undescribed[:_MOST_UNDESCRIBED],
        "grey": GREY,
        "ramp": SIMILARITY_COLOURS,
    }
    room = page_data.MAX_BYTES - cost(data) - cost([each | {"of": []} for each in attributes])

    numbers = dim + (page_data.SCALE_DIGITS + 2) * count + 4 * (count + 3) + (len(columns) + 5) // 6
    least_text = 0 if texts is None else _LEAST_TEXT

    def cost_of(row: int) -> int:
        labels = sum(cost(each["of"][row]) for each in attributes)
        return numbers + cost(model.entities[row]) + labels + least_text

    asked = [model.entities.index(name) for name in examples if name in model.entities]
    asked = [row for row in asked if is_described[row]]
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_described)).tolist()
    order = list(dict.fromkeys([*asked, *shuffled]))
    costs = page_data.those_that_fit(map(cost_of, order), room)
    rows = sorted(order[: len(costs)])
    room -= sum(costs) - least_text * len(rows)
    digits = 2 if room > len(rows) * (dim + 3 * least_text) else 1
    room -= (digits - 1) * dim * len(rows)
    if texts is not None:
        most = min(_MOST_EXCERPT, 2 * room // max(3 * len(rows), 1))
        data["texts"] = [page_data.excerpt(texts[row], most) for row in rows]
        room -= cost(data["texts"])
    if entities and entities.counts is not None:
        # The page can search a text that it shows whole.
        is_cut = [text.endswith("…") for text in data["texts"]] if texts else [True] * len(rows)
        counts = sparse.diags_array(np.array(is_cut, "f")) @ entities.counts[rows]
        data["index"] = _index(counts, entities.words or (), room)

    blocks = model.vectors[rows].reshape(len(rows), count, dim // count)
    trust = evidence.confidence[rows]
    places = np.full((1, 2), np.nan) if coordinates is None else coordinates[rows]
    # Failing an example, the page opens on an entity of which every facet has something to say.
    evenness = unit_rows(np.linalg.norm(blocks, axis=2)).min(axis=1) + trust.sum(axis=1)
    first = [rows.index(row) for row in asked if row in rows] + np.argsort(-evenness)[:1].tolist()
    spaces = (vectors[rows] for _, vectors in maps.spaces(model))
    return data | {
        "names": [model.entities[row] for row in rows],
        "omitted": len(order) - len(rows),
        "first": first[0] if first else None,
        "vectors": page_data.packed_rows(blocks.reshape(-1, dim // count), digits),
        "trust": packed(trust, 2),
        "mentions": page_data.packed_bits(evidence.key_words.has_word(rows)),
        "texts": data.get("texts"),
        "index": data.get("index"),
        "layouts": [packed(layout, 2) for layout in parallel_map(maps.layout, spaces)],
        "coordinates": packed(places * 1.0, 2) if np.isfinite(places).all(axis=1).any() else None,
        "attributes": [each | {"of": [each["of"][row] for row in rows]} for each in attributes],
    }


def _attribute(model: Model, name: str, labels: Sequence[Classes]) -> dict[str, Any]:
    """The commonest classes, and each entity's: by its place among those, or else by its name."""
    sizes = collections.Counter(each for own in labels for each in own or ())
    kept = dict(sizes.most_common(_MOST_CLASSES))
    rank = {each: index for index, each in enumerate(kept)}
    given_facets = origins_of(model).given
    given = [(at, given_facets[model.facet_names[at]]) for at in given_of(model, name)]
    scales = [
        {"facet": at, "ends": c.table[0, [0, -1]].tolist()} for at, c in given if c.is_numeric
    ]
    return {
        "name": name,
        "classes": list(kept),
        "sizes": list(kept.values()),
        "marks": _marks(list(kept)),
        "omitted": len(sizes) - len(kept),
        "scale": scales[0] if scales else None,
        "of": [[rank.get(each, each) for each in own or ()] for own in labels],
    }


def _marks(classes: Sequence[str]) -> list[dict[str, Any]]:
    """A colour and a shape for each class. One that is named for a colour has that colour."""
    named = named_colours(classes)

    def room_around(colour: str) -> float:
        return min((colour_distance(colour, taken) for taken in named.values()), default=0)

    def are_confusable(first: str, second: str) -> bool:
        has_named = first in named.values() or second in named.values()
        return colour_distance(first, second) < _LEAST_DISTANCE if has_named else first == second

    # The other classes first get the colours that are furthest from those.
    spare = itertools.cycle(sorted(_CLASS_COLOURS, key=room_around, reverse=True))
    colours_by_shape: list[list[str]] = [[] for _ in range(_SHAPES)]
    marks = []
    for name in classes:
        colour = named.get(name) or next(spare)
        # Shapes tell apart what colours do not, as with maroon and burgundy.
        shapes = _FILLED_SHAPES if is_pale(colour) else _SHAPES
        clashes = [
            sum(are_confusable(colour, other) for other in others)
            for others in colours_by_shape[:shapes]
        ]
        shape = clashes.index(min(clashes))
        colours_by_shape[shape].append(colour)
        marks.append({"colour": colour, "shape": shape, "isPale": is_pale(colour)})
    return marks


def _index(counts: sparse.csr_array, words: Sequence[str], room: int) -> dict[str, Any]:
    """Each entity's words, for the search. If not all fit, those of the highest tf-idf stay."""
    sizes, ids = np.diff(counts.indptr), counts.indices
    rarity = np.log((1 + len(sizes)) / np.maximum(np.bincount(ids, minlength=len(words)), 1))
    order = np.argsort(-np.log1p(counts.data) * rarity[ids])
    # A word's spelling is paid for by its first cell.
    firsts, costs = np.zeros(len(words), int), np.full(len(ids), _ID_DIGITS)
    firsts[ids[order[::-1]]] = np.arange(len(ids))[::-1]
    used = np.unique(ids)
    costs[firsts[used]] += np.array([cost(words[word]) for word in used], int)
    count = np.cumsum(costs).searchsorted(room, side="right")
    count = np.sort(firsts[used])[64**_ID_DIGITS :].min(initial=count)
    cells = np.sort(order[:count])
    used, ids = np.unique(ids[cells], return_inverse=True)
    return {
        "words": [words[word] for word in used],
        "ids": packed(ids, _ID_DIGITS),
        "ends": packed(cells.searchsorted(counts.indptr[1:]), 4),
        "isWhole": bool(count == len(order)),
    }


# MERGED from experiments/views/following.py
# Which facet follows which label, by how often an entity's neighbours share its class.


_NEIGHBOURS = 10
_MOST_ENTITIES, _MOST_FOLLOWED_CLASSES, _LEAST_MEMBERS = 5000, 15, 5
_MOST_QUERIES = 200  # Of each class.
_NOTE = (
    f"Of a class member's {_NEIGHBOURS} nearest entities, the percentage in that class, averaged "
    f"over the {_MOST_FOLLOWED_CLASSES} largest classes. Higher is better, and Chance is what random "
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
    classes = [
        name for name, size in sizes.most_common(_MOST_FOLLOWED_CLASSES) if size >= _LEAST_MEMBERS
    ]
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
