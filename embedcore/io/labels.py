"""Labels and coordinates from the columns of a table."""

import collections
import dataclasses
import math
import re
from collections.abc import Mapping, Sequence

import numpy as np

from embedcore.cells import MISSING, numbers_in, spelled_alike
from embedcore.errors import InputError, require
from embedcore.io import records
from embedcore.io.described import Classes, Entities
from embedcore.io.files import File
from embedcore.io.records import Columns, Reading, Row
from embedcore.io.tables import column_key, open_table
from embedcore.names import NameIndex

RowsByName = Mapping[str, Sequence[Row]]

_PHRASE_WORDS, _SENTENCE_WORDS = 4, 9  # A class of so many words must recur; and is none at all.
_FEW_CLASSES = 20


def _labels_in(column: str, rows: RowsByName, separators: str) -> dict[str, list[str]]:
    labels = [
        [name for row in group for name in row.classes(column, separators)]
        for group in rows.values()
    ]
    # Where cells have no types, these two are no value, unless NA is among codes such as EU and AS.
    absent = set[str]()
    if any(group[0].table.delimiter for group in rows.values()):
        others = {name for classes in labels for name in classes} - {"NA", "None"}
        are_codes = others and all(re.fullmatch("[A-Z]{2}", name) for name in others)
        absent = {"None"} if are_codes else {"NA", "None"}
    present = spelled_alike([[n for n in classes if n not in absent] for classes in labels])
    return {entity: classes for entity, classes in zip(rows, present, strict=True) if classes}


def _are_classes(labels: Sequence[Classes]) -> bool:
    """False for free text, and for ids or addresses, of which each entity has its own."""
    sizes = collections.Counter(name for classes in labels for name in classes or ())
    texts = sum(
        len(name.split()) >= (_PHRASE_WORDS if size == 1 else _SENTENCE_WORDS)
        for name, size in sizes.items()
    )
    alone = sum(size == 1 for size in sizes.values())
    are_ids = len(sizes) > _FEW_CLASSES and alone > 0.9 * sizes.total()
    return not are_ids and 4 * texts < max(len(sizes), 1)


def _coordinates(names: Sequence[str], rows: RowsByName, columns: Sequence[str]) -> np.ndarray:
    """Each entity's first value in each column, or NaN."""
    texts: dict[tuple[int, int], str] = {}
    places: dict[str, tuple[Row, str]] = {}
    for index, name in enumerate(names):
        for row in rows.get(name, ()):
            for axis, column in enumerate(columns):
                text = row.text(column)
                if not MISSING.fullmatch(text) and text.lower() not in ("na", "none"):
                    texts.setdefault((index, axis), text)
                    places.setdefault(text, (row, column))
    numbers = numbers_in({text: row.place for text, (row, _) in places.items()})
    for text, (row, column) in places.items():
        require(
            math.isfinite(numbers.get(text, math.nan)),
            f"{row}: {text[:40]!r} in column {column!r} is not a number. "
            "Write it as in -3.18, or leave the cell empty.",
        )
    coordinates = np.full((len(names), 2), np.nan)
    for cell, text in texts.items():
        coordinates[cell] = numbers[text]
    return coordinates


def with_columns(
    entities: Entities,
    rows: RowsByName,
    label_columns: Sequence[str],
    data: Columns,
) -> Entities:
    """Adds the labels and coordinates in `rows`, which holds each entity's rows by its name."""
    if labels := {each: _labels_in(each, rows, data.label_separators) for each in label_columns}:
        places = {name: group[0].place for name, group in rows.items()}
        entities = dataclasses.replace(entities.labelled(labels), label_places=places)
    if not data.coordinate_columns:
        return entities
    coordinates = _coordinates(entities.names, rows, data.coordinate_columns)
    return dataclasses.replace(entities, coordinates=coordinates)


def with_label_table(entities: Entities, files: Sequence[File], data: Columns) -> Entities:
    """Joins a table to `entities` by name. A name may have several rows, one for each class."""
    hoped_for = [data.name_column, "entity", *data.label_columns, *data.coordinate_columns]
    shards = [open_table(file, data.encoding, hoped_for) for file in files]
    file, found = files[0], shards[0].columns
    name_column = name_column_among(found, data)
    asked = [column for column in data.label_columns if column not in entities.labels]
    in_other_use = ("", "index", name_column, data.vectors, *data.coordinate_columns)
    not_labels = set(map(column_key, (*in_other_use, *data.text_columns)))
    columns = asked or [column for column in found if column not in not_labels]

    index = NameIndex(entities.names, "entity")
    rows: dict[str, list[Row]] = {}
    unmatched: dict[str, None] = {}
    wanted = [name_column, *columns, *data.coordinate_columns]
    for row in records.read_rows(shards, wanted, Reading()):
        name = row.name(name_column)
        if (number := index.find(name)) is not None:
            rows.setdefault(entities.names[number], []).append(row)
        elif name:
            unmatched[name] = None
    require(rows or unmatched, f"{file} has no names in its column {name_column!r}.")
    stranger = next(iter(unmatched), "")
    if not rows:
        raise InputError(
            f"No name in {file}, such as {stranger!r}, is the name of an entity, such as "
            f"{entities.names[0]!r}. Spell them alike, or set --config.data.labels_encoding."
        )
    entities.reading.files.extend(map(str, files))
    entities.reading.drop(f"labelled names that no entity has, as {stranger!r}", len(unmatched))

    entities = with_columns(entities, rows, columns, data)
    for column in () if asked else columns:
        if not _are_classes(entities.labels[column]):
            del entities.labels[column]
            entities.reading.drop(f"column of texts or ids, which are not labels: {column}")
    return entities


def name_column_among(found: Sequence[str], data: Columns) -> str:
    """The name column of a table of counts or labels, where `entity` is as usual as `name`."""
    if column_key(data.name_column) not in found and "entity" in found:
        return "entity"
    return data.name_column or "name"
