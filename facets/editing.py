"""Changes to a trained model's entities and names. Each gives a new Model."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import require
from embedcore.io import Entities
from embedcore.io.tables import column_key
from facets import reading
from facets.columns import from_table
from facets.data import by_row, checked_names, require_one_order
from facets.key_words import KeyWords
from facets.labels import check_facet_name


def add(
    model: Any,
    texts: reading.Texts | None,
    names: Iterable[str] | None,
    replace: bool,
    vectors: Any,
    given: Mapping[str, Mapping[Any, Any]],
) -> Any:
    require(not isinstance(names, str), "Give a list of names, not one string.")
    require_one_order(texts, names, vectors)
    counts, vectors = reading.inputs(model, texts, vectors)
    require(
        vectors is not None or not model._vector_size,
        "This model was trained with the entities' own vectors. Give them, or zeros for none.",
    )
    if names is None and isinstance(texts, Entities) and texts.naming.name_column:
        names = texts.names
    elif names is None:
        require(not replace, "To replace entities, give their names.")
        last = max((int(name) for name in model.entities if name.isdecimal()), default=0)
        own = texts.names if isinstance(texts, Entities) else range(1, counts.shape[0] + 1)
        names = [str(last + int(number)) for number in own]
    added = checked_names(list(names), counts.shape[0], "entities", "texts")
    taken = [name for name in added if name in model._entity_rows]
    require(
        replace or not taken,
        f"The model already has {len(taken):,} of the names, such as {taken[:1]}. "
        "Add only new entities, or ask to replace them.",
    )
    values = _values_in(texts, model) | by_row(given, added)
    new, size = reading.embed(model, counts, vectors, values), len(model.entities)
    for name in model._given_by_name.keys() - values.keys():
        earlier = model.facet(name)[[model._entity_rows[entity] for entity in taken]]
        new.vectors[[each in model._entity_rows for each in added], model._columns(name)] = earlier
    words = model._key_words
    longer = dataclasses.replace(
        model,
        entities=model.entities + added,
        vectors=np.vstack([model.vectors, new.vectors]),
        _presence=None if new.presence is None else np.vstack([model._presence, new.presence]),
        _key_words=words
        and words._replace(bits=np.vstack([words.bits, KeyWords.of(counts, words.columns).bits])),
        _given=tuple(new.given.values()),
    )
    rows = dict(model._entity_rows) | {name: size + row for row, name in enumerate(added)}
    fresh = [name for name in added if name not in model._entity_rows]
    return with_rows(longer, list(rows.values()), _edit(fresh, "added") + _edit(taken, "replaced"))


def remove(model: Any, names: Iterable[str]) -> Any:
    require(not isinstance(names, str), "Give a list of names, not one string.")
    gone = {model._entity_rows[str(name)] for name in names}
    require(len(gone) < len(model.entities), "That would remove every entity.")
    smaller = with_rows(model, [row for row in range(len(model.entities)) if row not in gone])
    # Not even the record of the edits keeps a removed name.
    endings = tuple(f", such as {model.entities[row]!r}" for row in gone)
    edits = [own.split(", such")[0] if own.endswith(endings) else own for own in model.edits]
    return dataclasses.replace(smaller, edits=(*edits, *[f"{len(gone):,} removed"] * bool(gone)))


def rename(model: Any, names: Mapping[Any, str]) -> Any:
    renamed = list(model.facet_names)
    for facet, name in names.items():
        check_facet_name(name)
        renamed[model.facet_index(facet)] = name
    require(len(set(renamed)) == len(renamed), f"Two facets would share a name: {renamed}.")
    pairs = zip(model.facet_names, renamed, strict=True)
    edits = (*model.edits, *(f"{old!r} renamed {new!r}" for old, new in pairs if old != new))
    return dataclasses.replace(model, facet_names=tuple(renamed), edits=edits)


def with_rows(model: Any, rows: Sequence[int], edits: Sequence[str] = ()) -> Any:
    words = model._key_words
    return dataclasses.replace(
        model,
        entities=tuple(model.entities[row] for row in rows),
        vectors=model.vectors[rows],
        _presence=None if model._presence is None else model._presence[rows],
        _key_words=words and words._replace(bits=words.bits[rows]),
        edits=(*model.edits, *edits),
    )


def _values_in(texts: Any, model: Any) -> dict[str, list[Any]]:
    """The columns of a table that are the model's given facets."""
    labels = {column_key(key): own for key, own in getattr(texts, "labels", {}).items()}
    return {
        name: from_table(labels[column_key(name)], column.is_numeric)
        for name, column in model._given_by_name.items()
        if column_key(name) in labels
    }


def _edit(names: Sequence[str], verb: str) -> list[str]:
    return [f"{len(names):,} {verb}, such as {name!r}" for name in names[:1]]
