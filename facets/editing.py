"""Changes to a trained model's entities and names. Each gives a new Model."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.cells import name_key
from embedcore.errors import require
from embedcore.io import Entities
from embedcore.io.tables import column_key
from facets import reading
from facets.data import checked_entities, columns_by_row, places_of, require_one_order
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
    added = _names_of(model, texts, names, counts.shape[0], replace)
    # The rows of those that are replaced: among the new entities, and in the model.
    replaced = {
        row: model._entity_rows[n] for row, n in enumerate(added) if n in model._entity_rows
    }
    taken = [added[row] for row in replaced]
    require(
        replace or not taken,
        f"The model already has {len(taken):,} of the names, such as {taken[:1]}. "
        "Add only new entities, or ask to replace them.",
    )
    places = places_of(added, {})
    if isinstance(texts, Entities):
        places = places_of(texts.names, texts.label_places)
    values = reading.given_values(
        model, _cells_in(texts, model) | columns_by_row(given, added), places
    )
    new = reading.embed(model, counts, vectors, values)
    for row, old_row in replaced.items():
        require(
            new.vectors[row].any() or not model.vectors[old_row].any(),
            f"{places[row]}: the new text of {added[row]!r} has no word that the model knows, so "
            "the entity would lose its vector. Give its whole text, or remove the entity.",
        )
        for facet in model._given_by_name:
            columns = model._columns(facet)
            if not new.vectors[row, columns].any():
                new.vectors[row, columns] = model.vectors[old_row, columns]

    words = model._key_words
    if words is not None:
        words = words._replace(
            bits=np.vstack([words.bits, KeyWords.of(counts, words.columns).bits])
        )
    changed = tuple(dict.fromkeys([*model.provenance.changed, *added]))
    longer = dataclasses.replace(
        model,
        entities=model.entities + added,
        vectors=np.vstack([model.vectors, new.vectors]),
        provenance=dataclasses.replace(model.provenance, changed=changed),
        _presence=None if new.presence is None else np.vstack([model._presence, new.presence]),
        _key_words=words,
        _given=tuple(new.given.values()),
    )
    size = len(model.entities)
    rows = dict(model._entity_rows) | {name: size + row for row, name in enumerate(added)}
    fresh = [name for name in added if name not in model._entity_rows]
    return with_rows(longer, list(rows.values()), _edit(fresh, "added") + _edit(taken, "replaced"))


def _names_of(model: Any, texts: Any, names: Any, count: int, replace: bool) -> tuple[str, ...]:
    """Those of the new entities. One that the model has is spelt as it is there."""
    is_read = isinstance(texts, Entities)
    if names is None and is_read and texts.read_with.get("name_column") != "":
        names = texts.names
    elif names is None:
        require(not replace, "To replace entities, give their names.")
        numbers = map(int, texts.names) if is_read else range(1, count + 1)
        last = _last_number(model)
        names = [last + number for number in numbers]
    names = checked_entities(names, count, "texts")
    rows = map(model._entity_rows.find, names)
    spelt = [
        name if row is None else model.entities[row] for name, row in zip(names, rows, strict=True)
    ]
    require(len(set(spelt)) == count, "Two of the names are ways to write one entity's. Keep one.")
    return tuple(spelt)


def _last_number(model: Any) -> int:
    numbers = (int(key) for key in map(name_key, model.entities) if key.isdecimal())
    return max([model.provenance.last_number, *numbers])


def remove(model: Any, names: Iterable[str]) -> Any:
    require(not isinstance(names, str), "Give a list of names, not one string.")
    gone = {model.entities[model._entity_rows[name]] for name in names}
    require(len(gone) < len(model.entities), "That would remove every entity.")
    if not gone:
        return model
    # Not even the record of the edits keeps a removed name.
    endings = tuple(f", such as {name!r}" for name in gone)
    edits = [own.split(", such")[0] if own.endswith(endings) else own for own in model.edits]
    provenance = dataclasses.replace(
        model.provenance,
        changed=tuple(name for name in model.provenance.changed if name not in gone),
        last_number=_last_number(model),
    )
    smaller = with_rows(model, [row for row, n in enumerate(model.entities) if n not in gone])
    return dataclasses.replace(
        smaller, edits=(*edits, f"{len(gone):,} removed"), provenance=provenance
    )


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


def _cells_in(texts: Any, model: Any) -> dict[str, list[Any]]:
    """The columns of a table that are the model's given facets."""
    labels = {column_key(key): own for key, own in getattr(texts, "labels", {}).items()}
    return {
        facet: labels[column_key(column)]
        for facet, column in model._given_columns.items()
        if column_key(column) in labels
    }


def _edit(names: Sequence[str], verb: str) -> list[str]:
    return [f"{len(names):,} {verb}, such as {name!r}" for name in names[:1]]
