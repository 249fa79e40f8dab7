"""Entities from a user's own table, folder or matrix."""

import collections
import os
from pathlib import Path

from ml_collections import ConfigDict

from embedcore.errors import InputError, require
from experiments.data import counts, labels, records
from experiments.data.described import Entities
from experiments.data.files import File, files_in


def read_own_entities(path: Path, data: ConfigDict) -> Entities:
    if path.suffix.lower() == ".npz":
        return _distinct(counts.read_matrix(path, data.encoding), path, "Rename one of them.")
    with files_in(path) as files:
        if len(files) == 1:
            return _read_file(files[0], data)
        for file in files:
            require(
                file.suffix not in records.TABLE_SUFFIXES,
                f"{path} is read as one text file for each entity, but {file.name} is a table. "
                "Give the table's own path, or move it out of the folder.",
            )
        return _distinct(_read_folder(files, data), path, "Rename one of the files.")


def _distinct(entities: Entities, path: Path, remedy: str) -> Entities:
    for name, times in collections.Counter(entities.names).most_common(1):
        require(times == 1, f"{path} has {times} entities named {name!r}. {remedy}")
    return entities


def _read_folder(files: list[File], data: ConfigDict) -> Entities:
    """A file is an entity, and the subfolder that it is in is its class."""
    # An archive usually wraps everything in one folder.
    root = os.path.commonpath([file.name.parent for file in files])
    paths = [file.plain_name.relative_to(root) for file in files]
    # In "St. Paul" or "sci.1037", what follows the dot is not an extension.
    stems = [path.with_suffix("") if path.suffix[1:].isalpha() else path for path in paths]
    names = tuple(records.as_name(str(stem)) for stem in stems)
    if counts.holds_counts(files, data.encoding):
        bags = (counts.read_bag(file, data.encoding) for file in files)
        entities = Entities.from_bags(names, bags)
    else:
        entities = Entities(names, [file.read_text(data.encoding) for file in files])
    folders = {name: name.split("/")[:1] for name in names if "/" in name}
    return entities.labelled({"folder": folders}) if folders else entities


def _read_file(file: File, data: ConfigDict) -> Entities:
    count_columns = [data.name_column, "entity", "word", "count"]
    found = records.columns_of(file, data.encoding, [*data.text_columns, *count_columns])
    has_text = any(records.column_key(column) in found for column in data.text_columns)
    if not has_text and len({"entity", "word", "count"}.intersection(found)) >= 2:
        return counts.read_count_rows(file, data.encoding, labels.name_column_among(found, data))
    if has_text or file.suffix in records.TABLE_SUFFIXES or _has_fields(file, data.encoding):
        return _read_table(file, data)
    texts = [line for _, line in file.lines(data.encoding)]
    return Entities(tuple(str(number + 1) for number in range(len(texts))), texts)


def _has_fields(file: File, encoding: str) -> bool:
    _, first_line = next(file.lines(encoding), (0, ""))
    return "\t" in first_line or records.is_json(file, encoding)


def _read_table(file: File, data: ConfigDict) -> Entities:
    # With a separate table of labels, the label and coordinate columns are in that one.
    extras = [] if data.labels else [*data.label_columns, *data.coordinate_columns]
    columns = [*filter(None, [data.name_column]), *data.text_columns, *extras]
    # All rows come first, so that a missing column is reported before a missing name.
    all_rows = list(records.read_rows(file, data.encoding, columns))
    rows: dict[str, list[records.Row]] = {}
    for row in all_rows:
        name = row.name(data.name_column) if data.name_column else len(rows) + 1
        if not name and not row.text(*data.text_columns):
            continue
        if not name or name in rows:
            fault = f"{name!r} is also the name in {rows[name][0].place}" if name else "no name"
            raise InputError(
                f"{file}, {row.place}: {fault}. Name the entities by another column, with "
                "--config.data.name_column=COLUMN, or by row number, with ...name_column=''."
            )
        rows[str(name)] = [row]
    entities = Entities(tuple(rows), [row.text(*data.text_columns) for (row,) in rows.values()])
    if data.labels:
        return entities
    return labels.with_columns(entities, file, rows, data.label_columns, data)
