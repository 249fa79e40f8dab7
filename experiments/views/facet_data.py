"""What the script of the facets' page knows: vectors, words, labels, maps and texts."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

from embedcore.colours import GREY, PALETTE, SIMILARITY_COLOURS
from embedcore.io.described import Classes, Entities
from embedcore.search import unit_rows
from embedcore.threads import on_every_core
from experiments.views import packing
from experiments.views.packing import cost, packed
from facets import Model, maps

MOST_ATTRIBUTES = 20

_MOST_CLASSES = 200
_CLASS_COLOURS = (
    *PALETTE,
    *("#00666b", "#ffab91", "#b9a3f0", "#5d6b00", "#9c0060", "#8ec5ff", "#c9a26b", "#5f6672"),
)
_LEAST_EXCERPT, _MOST_EXCERPT = 100, 500  # Bytes.
_MOST_UNDESCRIBED = 200


def facet_data(
    model: Model, entities: Entities | None, examples: Sequence[str], quotes: bool
) -> dict[str, Any]:
    labels = dict(list(entities.labels.items())[:MOST_ATTRIBUTES]) if entities else {}
    attributes = [_attribute(name, own) for name, own in labels.items() if any(own)]
    texts = entities.texts if entities and quotes else None
    coordinates = entities.coordinates if entities else None
    count, dim = len(model.facet_names), model.vectors.shape[1]
    is_described = np.asarray(model.vectors.any(axis=1))
    undescribed = [model.entities[row] for row in np.flatnonzero(~is_described)]
    columns = np.zeros(0, int) if model._key_words is None else model._key_words.columns
    owners = model.gate[:, columns].argmax(axis=0)
    word_vectors = model.word_vectors.reshape(len(model.words), count, -1)[columns, owners]
    data: dict[str, Any] = {
        "facets": model.facet_names,
        "words": [model.words[column] for column in columns],
        "wordFacets": owners.tolist(),
        "wordDirections": packing.packed_rows(unit_rows(word_vectors), 2),
        "undescribed": undescribed[:_MOST_UNDESCRIBED],
        "colours": _CLASS_COLOURS,
        "grey": GREY,
        "ramp": SIMILARITY_COLOURS,
    }
    room = packing.MAX_BYTES - cost(data)
    room -= sum(cost([each["classes"], each["sizes"]]) for each in attributes)

    numbers = dim + packing.SCALE_DIGITS * count + 4 * (count + 2) + (len(columns) + 5) // 6
    least_text = 0 if texts is None else _LEAST_EXCERPT

    def cost_of(row: int) -> int:
        return numbers + cost(model.entities[row]) + sum(cost(a["of"][row]) for a in attributes)

    asked = [model.entities.index(name) for name in examples if name in model.entities]
    asked = [row for row in asked if is_described[row]]
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(is_described)).tolist()
    order = list(dict.fromkeys([*asked, *shuffled]))
    fitting = packing.count_that_fit((cost_of(row) + least_text for row in order), room)
    rows = sorted(order[:fitting])
    spare = (room - sum(map(cost_of, rows))) // max(len(rows), 1)
    digits = 2 if spare - dim >= 3 * least_text else 1
    text_room = min(_MOST_EXCERPT, spare - (digits - 1) * dim)

    blocks = model.vectors[rows].reshape(len(rows), count, dim // count)
    places = np.full((1, 2), np.nan) if coordinates is None else coordinates[rows]
    # Failing an example, the page opens on an entity of which every facet has something to say.
    evenest = np.argsort(-unit_rows(np.linalg.norm(blocks, axis=2)).min(axis=1))[:1].tolist()
    first = [rows.index(row) for row in asked if row in rows] + evenest
    spaces = (vectors[rows] for _, vectors in maps.spaces(model))
    return data | {
        "names": [model.entities[row] for row in rows],
        "omitted": len(order) - len(rows),
        "first": first[0] if first else None,
        "vectors": packing.packed_rows(blocks.reshape(-1, dim // count), digits),
        "mentions": packing.packed_bits(_mentions(model, rows)),
        "texts": None if texts is None else [packing.excerpt(texts[r], text_room) for r in rows],
        "layouts": [packed(layout, 2) for layout in on_every_core(maps.layout, spaces)],
        "coordinates": packed(places * 1.0, 2) if np.isfinite(places).all(axis=1).any() else None,
        "attributes": [each | {"of": [each["of"][row] for row in rows]} for each in attributes],
    }


def _attribute(name: str, labels: Sequence[Classes]) -> dict[str, Any]:
    """The classes, commonest first, and all of those that each entity is in."""
    sizes = collections.Counter(each for own in labels for each in own or ())
    kept = dict(sizes.most_common(_MOST_CLASSES))
    rank = {each: index for index, each in enumerate(kept)}
    return {
        "name": name,
        "classes": list(kept),
        "sizes": list(kept.values()),
        "omitted": len(sizes) - len(kept),
        "of": [sorted(rank[each] for each in own or () if each in rank) for own in labels],
    }


def _mentions(model: Model, rows: Sequence[int]) -> np.ndarray:
    """Which entity has which of the words that `Model.explain` can give as reasons."""
    if model._key_words is None:
        return np.zeros((len(rows), 0), np.uint8)
    return np.unpackbits(model._key_words.bits[rows], axis=1, count=len(model._key_words.columns))
