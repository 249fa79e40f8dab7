"""Labels and coordinates from the columns of a table."""

import ast
import collections
import contextlib
import dataclasses
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import File
from embedcore.io.records import Columns, Row, as_name, as_text, column_key, columns_of, read_rows


def _classes(cell: Any, separators: str) -> list[str]:
    if isinstance(cell, str):
        parts = re.split(f"[{re.escape(separators)}]", cell) if separators else [cell]
        if re.fullmatch(r"\[.*\]", cell.strip()):  # How pandas writes a list to a CSV.
            with contextlib.suppress(ValueError, SyntaxError):
                parts = list(ast.literal_eval(cell.strip()))
    else:
        parts = cell if isinstance(cell, list) else [cell]
    return [name for part in parts if (name := as_name(as_text(part)))]


def _spelled_alike(by_name: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Food, food and FOOD are one class, under its commonest spelling."""
    uses = collections.Counter(label for own in by_name.values() for label in own)
    usual: dict[str, str] = {}
    spelling = {
        label: usual.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        for label, _ in uses.most_common()
    }
    return {name: [spelling[label] for label in own] for name, own in by_name.items()}


def _coordinate(file: File, row: Row, column: str) -> float:
    text = row.text(column)
    if text.lower() in ("", "na", "n/a", "null"):
        return math.nan
    number = text.replace("\N{MINUS SIGN}", "-").replace(row.decimal_mark, ".")
    with contextlib.suppress(ValueError):
        if not math.isinf(value := float(number)):
            return value
    raise InputError(
        f"{file}, {row.place}: {text!r} in column {column!r} is not a number. "
        "Write it as in -3.18, or leave the cell empty."
    )


def with_columns(
    entities: Entities,
    file: File,
    rows: Mapping[str, Sequence[Row]],
    label_columns: Sequence[str],
    data: Columns,
) -> Entities:
    """Adds the labels and coordinates in `rows`, which holds each entity's rows by its name."""
    labels: dict[str, dict[str, list[str]]] = {column: {} for column in label_columns}
    for column, by_name in labels.items():
        for name, own_rows in rows.items():
            cells = (row.cell(column) for row in own_rows)
            if found := [each for cell in cells for each in _classes(cell, data.label_separators)]:
                by_name[name] = found
    if labels:
        entities = entities.labelled({key: _spelled_alike(each) for key, each in labels.items()})
    if not data.coordinate_columns:
        return entities
    coordinates = np.full((len(entities.names), 2), np.nan)
    for index, name in enumerate(entities.names):
        for row in rows.get(name, ())[:1]:
            coordinates[index] = [_coordinate(file, row, axis) for axis in data.coordinate_columns]
    return dataclasses.replace(entities, coordinates=coordinates)


def with_label_table(entities: Entities, file: File, data: Columns) -> Entities:
    """Joins a table to `entities` by name. A name may have several rows, one for each class."""
    found = columns_of(file, data.encoding, [data.name_column, "entity", *data.label_columns])
    name_column = name_column_among(found, data)
    not_labels = {"", *map(column_key, (name_column, *data.coordinate_columns))}
    label_columns = [column for column in data.label_columns if column not in entities.labels] or [
        column for column in found if column not in not_labels
    ]
    rows: dict[str, list[Row]] = {}
    wanted = [name_column, *label_columns, *data.coordinate_columns]
    for row in read_rows(file, data.encoding, wanted):
        rows.setdefault(row.name(name_column), []).append(row)
    require(any(rows), f"{file} has no names in its column {name_column!r}.")
    require(
        not rows.keys().isdisjoint(entities.names),
        f"No name in {file}, such as {next(filter(None, rows))!r}, is the name of an entity, "
        f"such as {entities.names[0]!r}. Spell them alike.",
    )
    return with_columns(entities, file, rows, label_columns, data)


def name_column_among(found: Sequence[str], data: Columns) -> str:
    """The name column of a table of counts or labels, where `entity` is as usual as `name`."""
    if column_key(data.name_column) not in found and "entity" in found:
        return "entity"
    return data.name_column or "name"
