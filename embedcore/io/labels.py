"""Labels and coordinates from the columns of a table."""

import ast
import collections
import contextlib
import dataclasses
import math
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import InputError, require
from embedcore.io import records
from embedcore.io.described import Entities
from embedcore.io.files import File
from embedcore.io.records import MISSING, Columns, Reading, Row, as_name, as_text, loosely
from embedcore.io.tables import column_key, open_table
from embedcore.markup import unescaped

_LIST = re.compile(r"\[(.*)\]|\{(.*)\}|(?:c|array)?\((\s*[\[\"'].*)\)|set\(\)", re.DOTALL)
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")


def classes_in(cell: Any, separators: str) -> list[str]:
    if not isinstance(cell, str):
        parts = cell if isinstance(cell, list) else [cell]
    elif listed := _LIST.fullmatch(cell := unescaped(cell).strip()):
        parts = _items("".join(filter(None, listed.groups())), separators)
    else:
        parts = re.split(f"[{re.escape(separators)}]", cell) if separators else [cell]
    names = (as_name(unescaped(as_text(part))) for part in parts)
    return [name for name in names if not MISSING.fullmatch(name)]


def _items(inside: str, separators: str) -> list[Any]:
    """The items of a list as Python, NumPy, R or SQL writes it into a cell."""
    failures = ValueError, SyntaxError, TypeError, RecursionError, MemoryError
    with contextlib.suppress(*failures), warnings.catch_warnings(action="ignore"):
        # NumPy puts no commas between strings, which Python would then run together.
        bare = _QUOTED.sub("", inside)
        if re.fullmatch(r"([\s,()\[\]]|np\.str_|dtype=\w*|nan|None)*", bare):
            return [ast.literal_eval(item) for item in _QUOTED.findall(inside.split("dtype=")[0])]
        return ast.literal_eval(f"[{inside}]") if "," in bare else _bare_items(inside, separators)
    return _bare_items(inside, separators)


def _bare_items(inside: str, separators: str) -> list[str]:
    is_numbers = re.fullmatch(r"[-\d.\s]*", inside)
    items = inside.split() if is_numbers else re.split(f"[,{re.escape(separators)}]", inside)
    return [item.strip().strip("\"'") for item in items]


def _spelled_alike(by_name: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Food, food and FOOD are one class, under its commonest spelling."""
    uses = collections.Counter(label for own in by_name.values() for label in own)
    usual: dict[str, str] = {}
    spelling = {label: usual.setdefault(loosely(label), label) for label, _ in uses.most_common()}
    return {name: [spelling[label] for label in own] for name, own in by_name.items()}


def _labels_in(column: str, rows: Mapping[str, Sequence[Row]], separators: str) -> dict[str, Any]:
    by_name = {
        name: [each for row in own for each in classes_in(row.cell(column), separators)]
        for name, own in rows.items()
    }
    # Where cells have no types, these two are no value, unless NA is among codes such as EU and AS.
    absent = set[str]()
    if any(own[0].table.delimiter for own in rows.values()):
        others = {label for own in by_name.values() for label in own} - {"NA", "None"}
        are_codes = others and all(re.fullmatch("[A-Z]{2}", label) for label in others)
        absent = {"None"} if are_codes else {"NA", "None"}
    present = {name: [each for each in own if each not in absent] for name, own in by_name.items()}
    return _spelled_alike({name: own for name, own in present.items() if own})


def _coordinate(row: Row, column: str) -> float:
    text = row.text(column)
    if MISSING.fullmatch(text) or text.lower() in ("na", "none"):
        return math.nan
    if (value := row.value(column)) is None or math.isinf(value):
        raise InputError(
            f"{row}: {text[:40]!r} in column {column!r} is not a number. "
            "Write it as in -3.18, or leave the cell empty."
        )
    return value


def with_columns(
    entities: Entities,
    rows: Mapping[str, Sequence[Row]],
    label_columns: Sequence[str],
    data: Columns,
) -> Entities:
    """Adds the labels and coordinates in `rows`, which holds each entity's rows by its name."""
    if labels := {each: _labels_in(each, rows, data.label_separators) for each in label_columns}:
        entities = entities.labelled(labels)
    if not data.coordinate_columns:
        return entities
    coordinates = np.full((len(entities.names), 2), np.nan)
    for index, name in enumerate(entities.names):
        for row in rows.get(name, ())[:1]:
            coordinates[index] = [_coordinate(row, axis) for axis in data.coordinate_columns]
    return dataclasses.replace(entities, coordinates=coordinates)


def with_label_table(entities: Entities, files: Sequence[File], data: Columns) -> Entities:
    """Joins a table to `entities` by name. A name may have several rows, one for each class."""
    hoped_for = [data.name_column, "entity", *data.label_columns, *data.coordinate_columns]
    shards = [open_table(file, data.encoding, hoped_for) for file in files]
    file, found = files[0], shards[0].columns
    name_column = name_column_among(found, data)
    not_labels = {"", "index", *map(column_key, (name_column, *data.coordinate_columns))}
    label_columns = [column for column in data.label_columns if column not in entities.labels] or [
        column for column in found if column not in not_labels
    ]
    rows: dict[str, list[Row]] = {}
    wanted = [name_column, *label_columns, *data.coordinate_columns]
    for row in records.read_rows(shards, wanted, Reading()):
        rows.setdefault(row.name(name_column), []).append(row)
    require(any(rows), f"{file} has no names in its column {name_column!r}.")
    names = set(entities.names)
    unmatched = [name for name in rows if name and name not in names]
    if names.isdisjoint(rows):
        raise InputError(
            f"No name in {file}, such as {unmatched[0]!r}, is the name of an entity, such as "
            f"{entities.names[0]!r}. Spell them alike, or set --config.data.labels_encoding."
        )
    entities.reading.files.extend(map(str, files))
    for name in unmatched[:1]:
        entities.reading.drop(f"labelled names that no entity has, as {name!r}", len(unmatched))
    return with_columns(entities, rows, label_columns, data)


def name_column_among(found: Sequence[str], data: Columns) -> str:
    """The name column of a table of counts or labels, where `entity` is as usual as `name`."""
    if column_key(data.name_column) not in found and "entity" in found:
        return "entity"
    return data.name_column or "name"
