"""The part of a model that a report's script searches and draws, packed to a bounded size."""

import base64
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import facets
import mixtures
from embedcore.colours import GREY, SIMILARITY_COLOURS
from embedcore.io.described import Entities
from embedcore.search import unit_rows
from facets import maps
from mixtures.ellipses import DEVIATIONS, NEIGHBOURS

__all__ = ["JSON_STYLE", "of_facets", "of_senses"]

MAX_BYTES = 9_500_000
JSON_STYLE: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}

_MAX_ATTRIBUTES = 20
_LEAST_EXAMPLE_COUNT = 40  # A rarer word's neighbours are noise.


def of_facets(
    model: facets.Model, entities: Entities | None, examples: Sequence[str] = ()
) -> dict[str, Any]:
    """All entities that have a known word, or as large a random sample of them as fits."""
    labels = dict(list(entities.labels.items())[:_MAX_ATTRIBUTES]) if entities else {}
    coordinates = entities.coordinates if entities else None
    count = len(model.facet_names)
    numbers = model.vectors.shape[1] + 2 * count + 4 * (count + 2) + len(labels)
    described = np.flatnonzero(model.vectors.any(axis=1))
    shuffled = np.random.default_rng(0).permutation(described)
    rows = np.sort(_those_that_fit(shuffled, model.entities, numbers))

    blocks = model.vectors[rows].reshape(len(rows), count, model.vectors.shape[1] // count)
    places = np.full((1, 2), np.nan) if coordinates is None else coordinates[rows]
    is_placed = np.isfinite(places).all(axis=1)
    lengths = np.linalg.norm(blocks, axis=2)
    names = [model.entities[row] for row in rows]
    # Failing an example, the page opens on an entity of which every facet has something to say.
    evenest = np.argsort(-unit_rows(lengths).min(axis=1))[:1].tolist()
    first = [names.index(name) for name in examples if name in names] + evenest
    colourings = {name: maps.colouring(classes) for name, classes in labels.items()}
    return {
        "names": names,
        "omitted": len(described) - len(rows),
        "directions": _packed(unit_rows(blocks)),
        "lengths": _packed(lengths, bytes_each=2),
        "first": first[0] if first else None,
        "spaces": [
            {"name": name, "positions": _packed(maps.layout(vectors[rows]), bytes_each=2)}
            for name, vectors in maps.spaces(model)
        ],
        "coordinates": _packed(places, bytes_each=2) if is_placed.any() else None,
        "attributes": [
            {"name": name, "classes": classes, "codes": _packed(codes[rows])}
            for name, (classes, codes) in colourings.items()
            if classes
        ],
        "grey": GREY,
        "ramp": SIMILARITY_COLOURS,
    }


def of_senses(model: mixtures.Model, examples: Sequence[str]) -> dict[str, Any]:
    """As many of the commonest words as fit. The page opens on the first sound example."""
    means, log_variances = np.asarray(model.params.means), np.asarray(model.params.log_variances)
    _, components, dim = means.shape
    numbers = components * (dim + log_variances.shape[2] + 2)
    rows = _those_that_fit(np.argsort(-model.counts, kind="stable"), model.words, numbers)
    words = [model.words[row] for row in rows]
    # A component that coincides with a heavier one has no weight of its own.
    weights = np.full((len(words), components), np.nan)
    for word, own in zip(words, weights, strict=True):
        for sense, weight in model.senses(word).items():
            own[sense] = weight
    common = words[: np.count_nonzero(model.counts >= _LEAST_EXAMPLE_COUNT)]
    sound = [word for word in examples if word in common] or words[:1]
    return {
        "names": words,
        "omitted": len(model.words) - len(words),
        "directions": _packed(unit_rows(means[rows])),
        "lengths": _packed(np.linalg.norm(means[rows], axis=2)),
        "logVariances": _packed(log_variances[rows]),
        "weights": _packed(weights),
        "deviations": DEVIATIONS,
        "neighbours": NEIGHBOURS,
        "first": words.index(max(sound, key=lambda word: len(model.senses(word)) > 1)),
    }


def _those_that_fit(rows: np.ndarray, names: Sequence[str], packed_bytes: int) -> np.ndarray:
    """The first of `rows` whose names and packed numbers come to MAX_BYTES."""

    def cost(name: str) -> float:
        # In the page, each of these takes a six-character escape.
        escapes = 5 * sum(map(name.count, "<>&'"))
        text = json.dumps(name, **JSON_STYLE).encode(errors="replace")
        return len(text) + 1 + escapes + packed_bytes * 4 / 3

    rows = rows[: MAX_BYTES // packed_bytes]
    return rows[np.cumsum([cost(names[row]) for row in rows]) <= MAX_BYTES]


def _packed(array: ArrayLike, bytes_each: int = 1) -> dict[str, Any]:
    """Numbers rounded to even steps, in base64. The highest code is NaN. `unpack` reads it."""
    values = np.asarray(array)
    missing = 256**bytes_each - 1
    known = values[np.isfinite(values)]
    low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
    step = 1 if values.dtype == np.uint8 else (high - low) / (missing - 1) or 1
    codes = np.where(np.isfinite(values), np.rint((values - low) / step), missing)
    text = base64.b64encode(codes.astype(f"<u{bytes_each}").tobytes()).decode()
    return {"codes": text, "bytes": bytes_each, "low": low, "step": step}
