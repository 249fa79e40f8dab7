"""What the script of the facets' page knows: vectors, words, labels, maps and texts."""

import collections
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from embedcore.colours import GREY, PALETTE, SIMILARITY_COLOURS, distance, is_pale, named_colours
from embedcore.io.described import Classes, Entities
from embedcore.io.tables import column_key
from embedcore.search import unit_rows
from embedcore.threads import on_every_core
from experiments.views import packing
from experiments.views.packing import cost, packed
from facets import Model, maps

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
        for name, source in model._given_columns.items()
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
    columns = np.zeros(0, int) if model._key_words is None else model._key_words.columns
    data: dict[str, Any] = {
        "facets": model.facet_names,
        "learned": count - len(model._given),
        "words": [model.words[column] for column in columns],
        "wordFacets": model.gate[:, columns].argmax(axis=0).tolist(),
        "stopWords": sorted(model.tokenizer.stop_words),
        "undescribed": undescribed[:_MOST_UNDESCRIBED],
        "grey": GREY,
        "ramp": SIMILARITY_COLOURS,
    }
    room = packing.MAX_BYTES - cost(data) - cost([each | {"of": []} for each in attributes])

    numbers = dim + (packing.SCALE_DIGITS + 2) * count + 4 * (count + 3) + (len(columns) + 5) // 6
    least_text = 0 if texts is None else _LEAST_TEXT

    def cost_of(row: int) -> int:
        labels = sum(cost(each["of"][row]) for each in attributes)
        return numbers + cost(model.entities[row]) + labels + least_text

    asked = [model.entities.index(name) for name in examples if name in model.entities]
    asked = [row for row in asked if is_described[row]]
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_described)).tolist()
    order = list(dict.fromkeys([*asked, *shuffled]))
    costs = packing.those_that_fit(map(cost_of, order), room)
    rows = sorted(order[: len(costs)])
    room -= sum(costs) - least_text * len(rows)
    digits = 2 if room > len(rows) * (dim + 3 * least_text) else 1
    room -= (digits - 1) * dim * len(rows)
    if texts is not None:
        most = min(_MOST_EXCERPT, 2 * room // max(3 * len(rows), 1))
        data["texts"] = [packing.excerpt(texts[row], most) for row in rows]
        room -= cost(data["texts"])
    if entities and entities.counts is not None:
        # The page can search a text that it shows whole.
        is_cut = [text.endswith("…") for text in data["texts"]] if texts else [True] * len(rows)
        counts = sparse.diags_array(np.array(is_cut, "f")) @ entities.counts[rows]
        data["index"] = _index(counts, entities.words or (), room)

    blocks = model.vectors[rows].reshape(len(rows), count, dim // count)
    trust = model._trust(model._says[rows], dict.fromkeys(model.facet_names, 1))
    places = np.full((1, 2), np.nan) if coordinates is None else coordinates[rows]
    # Failing an example, the page opens on an entity of which every facet has something to say.
    evenness = unit_rows(np.linalg.norm(blocks, axis=2)).min(axis=1) + trust.sum(axis=1)
    first = [rows.index(row) for row in asked if row in rows] + np.argsort(-evenness)[:1].tolist()
    spaces = (vectors[rows] for _, vectors in maps.spaces(model))
    return data | {
        "names": [model.entities[row] for row in rows],
        "omitted": len(order) - len(rows),
        "first": first[0] if first else None,
        "vectors": packing.packed_rows(blocks.reshape(-1, dim // count), digits),
        "trust": packed(trust, 2),
        "mentions": packing.packed_bits(_mentions(model, rows)),
        "texts": data.get("texts"),
        "index": data.get("index"),
        "layouts": [packed(layout, 2) for layout in on_every_core(maps.layout, spaces)],
        "coordinates": packed(places * 1.0, 2) if np.isfinite(places).all(axis=1).any() else None,
        "attributes": [each | {"of": [each["of"][row] for row in rows]} for each in attributes],
    }


def _attribute(model: Model, name: str, labels: Sequence[Classes]) -> dict[str, Any]:
    """The commonest classes, and each entity's: by its place among those, or else by its name."""
    sizes = collections.Counter(each for own in labels for each in own or ())
    kept = dict(sizes.most_common(_MOST_CLASSES))
    rank = {each: index for index, each in enumerate(kept)}
    given = [(at, model._given_by_name[model.facet_names[at]]) for at in given_of(model, name)]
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
        return min((distance(colour, taken) for taken in named.values()), default=0)

    def are_confusable(first: str, second: str) -> bool:
        has_named = first in named.values() or second in named.values()
        return distance(first, second) < _LEAST_DISTANCE if has_named else first == second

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


def _mentions(model: Model, rows: Sequence[int]) -> np.ndarray:
    """Which entity has which of the words that `Model.explain` can give as reasons."""
    if model._key_words is None:
        return np.zeros((len(rows), 0), np.uint8)
    return np.unpackbits(model._key_words.bits[rows], axis=1, count=len(model._key_words.columns))
