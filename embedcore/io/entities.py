"""`Entities`, which every reader of entities returns, and adding labels and embeddings to them.

An entity is a named thing that a text or a bag of words describes, such as a film or a product.
An attribute is a way to classify entities, such as genre. An entity's label under an attribute is
the tuple of its classes, such as ("comedy", "drama"). `entity_files.py` has the readers themselves.
"""

import array
import collections
import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from embedcore.cells import (
    MISSING_VALUE,
    CellLocation,
    NameIndex,
    parse_number_column,
    unify_class_spellings,
)
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import File, existing_path
from embedcore.io.tables import UNTYPED_MISSING, ReadingSummary, Row, column_key
from embedcore.tokenizer import Tokenizer

# An entity's classes under one attribute. None is no value, and () is known to be in no class.
Classes = tuple[str, ...] | None

RowsByName = Mapping[str, Sequence[Row]]  # A table's rows, by the name of their entity.


@dataclasses.dataclass(frozen=True, eq=False)
class Entities:
    """Named entities, described by `texts`, by `counts` of `words`, or by both.

    Attributes:
        names: The name of each entity.
        texts: The description of each entity.
        counts: How often each entity has each word, as float32 [entities, words].
        words: The word of each column of `counts`.
        labels: For each attribute, the classes of each entity, or None where it has no value.
        fixed_classes: Whether the data set itself says which classes to evaluate.
        coordinates: x and y, as [entities, 2], with NaN where they are unknown.
        tokenizer: The tokeniser that splits `texts`, or whose spelling `words` have.
        read_with: The keywords with which `read_entities` would read other files in the same way.
        vectors: Embeddings that came with the entities, as [entities, F].
        reading: The files and columns that were read, and what was dropped.
        label_places: For each name, where its labels stand in their table, for error messages.
    """

    names: tuple[str, ...]
    texts: Sequence[str] | None = None
    counts: scipy.sparse.csr_array | None = None
    words: tuple[str, ...] | None = None
    labels: dict[str, list[Classes]] = dataclasses.field(default_factory=dict)
    fixed_classes: bool = False
    coordinates: np.ndarray | None = None
    tokenizer: Tokenizer = Tokenizer()
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    vectors: np.ndarray | None = None
    reading: ReadingSummary = dataclasses.field(default_factory=ReadingSummary, repr=False)
    label_places: Mapping[str, CellLocation] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def from_bags(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """Builds entities from a bag of (word, count) pairs for each name.

        The words stay as they were written, until `with_tokenizer` normalises them.
        """
        column_of: dict[str, int] = {}
        # The three arrays of a CSR matrix. An array takes far less memory than a list.
        counts = array.array("f")
        columns = array.array("i")
        row_starts = [0]
        for bag in bags:
            for word, count in bag:
                columns.append(column_of.setdefault(word, len(column_of)))
                counts.append(count)
            row_starts.append(len(counts))
        shape = (len(row_starts) - 1, len(column_of))
        matrix = scipy.sparse.csr_array((counts, columns, row_starts), shape=shape)
        return cls(tuple(names), counts=matrix, words=tuple(column_of))

    def with_tokenizer(self, tokenizer: Tokenizer) -> "Entities":
        """Returns the entities as `tokenizer` reads them.

        Texts lose their markup, and are cut to the tokeniser's `first_words`. Counted words are
        normalised, and the counts of words that become the same are added up.
        """
        if self.counts is None:
            texts = []
            for text in self.texts or ():
                visible = tokenizer.visible(text)
                texts.append(" ".join(tokenizer(visible)) if tokenizer.first_words else visible)
            return dataclasses.replace(self, texts=texts, tokenizer=tokenizer)

        normalised = np.array([tokenizer.normalize(word) for word in self.words or ()], object)
        words, new_column = np.unique(normalised, return_inverse=True)
        counts = scipy.sparse.csr_array(self.counts, dtype=np.float32, copy=True)
        merged = scipy.sparse.csr_array(
            (counts.data, new_column.astype(np.int32)[counts.indices], counts.indptr),
            shape=(counts.shape[0], len(words)),
        )
        merged.sum_duplicates()
        merged.eliminate_zeros()
        return dataclasses.replace(self, counts=merged, words=tuple(words), tokenizer=tokenizer)

    def labelled(
        self, labels: Mapping[str, Mapping[str, Iterable[str]]], fixed_classes: bool = False
    ) -> "Entities":
        """Returns the entities with more attributes.

        `labels[attribute][name]` holds an entity's classes. An entity whose name is absent has no
        value for that attribute.
        """
        all_labels = dict(self.labels)
        for attribute, classes_of in labels.items():
            all_labels[attribute] = [
                tuple(sorted(set(classes_of[name]))) if name in classes_of else None
                for name in self.names
            ]
        return dataclasses.replace(self, labels=all_labels, fixed_classes=fixed_classes)


class TableSettings(NamedTuple):
    """What to read from a table of entities or labels. `read_entities` describes the fields."""

    name_column: str
    text_columns: Sequence[str]
    label_columns: Sequence[str]
    label_separators: str
    coordinate_columns: Sequence[str]
    encoding: str
    vectors: str = ""
    reads_lists: bool = True  # As `Tokenizer.reads_lists`.


# Labels and coordinates, from the columns of a table


def with_label_table(
    entities: Entities, files: Sequence[File], settings: TableSettings
) -> Entities:
    """Joins a separate table of labels and coordinates to `entities`, by name.

    A name may have several rows, one for each class. If `settings` names no label column that
    the entities lack, every column of classes in the table becomes an attribute.
    """
    expected_columns = [
        settings.name_column,
        "entity",
        *settings.label_columns,
        *settings.coordinate_columns,
    ]
    shards = [tables.open_table(file, settings.encoding, expected_columns) for file in files]
    name_column = find_name_column(shards[0], settings)
    requested = [column for column in settings.label_columns if column not in entities.labels]
    label_columns = requested or _unused_columns(shards[0], name_column, settings)

    columns = [name_column, *label_columns, *settings.coordinate_columns]
    rows = tables.read_rows(shards, columns, ReadingSummary())
    rows_by_name, unknown_names = _match_rows(rows, name_column, entities.names)
    require(
        rows_by_name or unknown_names, f"{files[0]} has no names in its column {name_column!r}."
    )
    if not rows_by_name:
        raise InputError(
            f"No name in {files[0]}, such as {unknown_names[0]!r}, is the name of an entity, such "
            f"as {entities.names[0]!r}. Spell them alike, or set --config.data.labels_encoding."
        )
    entities.reading.files.extend(str(file) for file in files)
    if unknown_names:
        reason = f"labelled names that no entity has, as {unknown_names[0]!r}"
        entities.reading.drop(reason, len(unknown_names))

    entities = with_label_columns(entities, rows_by_name, label_columns, settings)
    if requested:
        return entities
    labels = dict(entities.labels)
    for column in label_columns:
        if not _look_like_classes(labels[column]):
            del labels[column]
            entities.reading.drop(f"column of texts or ids, which are not labels: {column}")
    return dataclasses.replace(entities, labels=labels)


def find_name_column(table: tables.Table, settings: TableSettings) -> str:
    """Returns the name column of a table of counts or labels, which is often called "entity"."""
    if column_key(settings.name_column) not in table.columns and "entity" in table.columns:
        return "entity"
    return settings.name_column or "name"


def _unused_columns(table: tables.Table, name_column: str, settings: TableSettings) -> list[str]:
    """Lists the columns that hold no names, texts, vectors or coordinates."""
    used_columns = [
        name_column,
        settings.vectors,
        *settings.coordinate_columns,
        *settings.text_columns,
    ]
    used_keys = {column_key(column) for column in used_columns}
    used_keys |= {"", "index"}  # pandas' index has one of these names.
    return [key for key in table.columns if key not in used_keys]


def _match_rows(
    rows: Iterable[Row], name_column: str, names: Sequence[str]
) -> tuple[RowsByName, list[str]]:
    """Groups `rows` by their entity's name, and lists the distinct names that are no entity's."""
    index = NameIndex(names, "entity")
    rows_by_name: dict[str, list[Row]] = {}
    unknown_names: dict[str, None] = {}  # A set that keeps its order.
    for row in rows:
        name = row.name(name_column)
        entity = index.find(name)
        if entity is not None:
            rows_by_name.setdefault(names[entity], []).append(row)
        elif name:
            unknown_names[name] = None
    return rows_by_name, list(unknown_names)


# A value of this many words is free text if only one entity has it.
_WORDS_IN_A_PHRASE = 4
# A value of this many words is free text, however many entities have it.
_WORDS_IN_A_SENTENCE = 9
_MAX_FREE_TEXT_SHARE = 0.25
# A column holds ids if it has more values than this, and nearly every value occurs only once.
_MAX_VALUES_NEVER_IDS = 20
_MAX_UNIQUE_SHARE = 0.9


def _look_like_classes(labels: Sequence[Classes]) -> bool:
    """Whether a column holds classes, rather than free text or an id or address for each entity."""
    class_sizes = count_classes(labels)
    free_texts = 0
    unique_values = 0
    for value, size in class_sizes.items():
        if size == 1:
            unique_values += 1
        words_in_free_text = _WORDS_IN_A_PHRASE if size == 1 else _WORDS_IN_A_SENTENCE
        if len(value.split()) >= words_in_free_text:
            free_texts += 1
    are_texts = free_texts >= _MAX_FREE_TEXT_SHARE * max(len(class_sizes), 1)
    are_ids = (
        len(class_sizes) > _MAX_VALUES_NEVER_IDS
        and unique_values > _MAX_UNIQUE_SHARE * class_sizes.total()
    )
    return not are_texts and not are_ids


def count_classes(labels: Iterable[Classes]) -> collections.Counter[str]:
    """Counts the entities in each class of one attribute."""
    class_sizes: collections.Counter[str] = collections.Counter()
    for classes in labels:
        class_sizes.update(classes or ())
    return class_sizes


def with_label_columns(
    entities: Entities,
    rows_by_name: RowsByName,
    label_columns: Sequence[str],
    settings: TableSettings,
) -> Entities:
    """Gives `entities` the labels in `label_columns`, and any coordinates, from their rows."""
    if label_columns:
        labels = {
            column: _read_labels(rows_by_name, column, settings.label_separators)
            for column in label_columns
        }
        places = {name: rows[0].place for name, rows in rows_by_name.items()}
        entities = dataclasses.replace(entities.labelled(labels), label_places=places)
    if settings.coordinate_columns:
        coordinates = _read_coordinates(entities.names, rows_by_name, settings.coordinate_columns)
        entities = dataclasses.replace(entities, coordinates=coordinates)
    return entities


def _read_labels(rows_by_name: RowsByName, column: str, separators: str) -> dict[str, list[str]]:
    """Returns the classes in `column` of each entity that has any, gathered from all its rows."""
    labels = []
    for rows in rows_by_name.values():
        classes = []
        for row in rows:
            classes += row.classes(column, separators)
        labels.append(classes)

    is_untyped = any(rows[0].table.delimiter for rows in rows_by_name.values())
    missing_values = _untyped_missing_values(labels) if is_untyped else set()
    present: list[list[str] | None] = []
    for classes in labels:
        present.append([name for name in classes if name not in missing_values])

    named_labels = zip(rows_by_name, unify_class_spellings(present), strict=True)
    return {name: classes for name, classes in named_labels if classes}


def _untyped_missing_values(labels: Sequence[list[str]]) -> set[str]:
    """Returns the words that mean no value in a column of a CSV or a TSV.

    They are "NA" and "None", but among two-letter codes such as EU and AS, "NA" is a class.
    """
    missing_values = set(UNTYPED_MISSING)
    other_classes = set().union(*labels) - missing_values
    if other_classes and all(re.fullmatch("[A-Z]{2}", name) for name in other_classes):
        missing_values.remove("NA")
    return missing_values


def _read_coordinates(
    names: Sequence[str], rows_by_name: RowsByName, columns: Sequence[str]
) -> np.ndarray:
    """Returns each entity's first value in the two `columns`, or NaN, as [entities, 2]."""
    texts: dict[tuple[int, int], str] = {}  # By entity and axis.
    first_seen: dict[str, tuple[Row, str]] = {}  # The row and column of each distinct text.
    for entity, name in enumerate(names):
        for row in rows_by_name.get(name, ()):
            for axis, column in enumerate(columns):
                text = row.text(column)
                if not MISSING_VALUE.fullmatch(text) and text.lower() not in ("na", "none"):
                    texts.setdefault((entity, axis), text)
                    first_seen.setdefault(text, (row, column))

    # The texts are parsed together, because one may show which decimal mark another has.
    numbers = parse_number_column({text: row.place for text, (row, _) in first_seen.items()})
    for text, (row, column) in first_seen.items():
        require(
            text in numbers and math.isfinite(numbers[text]),
            f"{row}: {text[:40]!r} in column {column!r} is not a number. "
            "Write it as in -3.18, or leave the cell empty.",
        )
    coordinates = np.full((len(names), 2), np.nan)
    for (entity, axis), text in texts.items():
        coordinates[entity, axis] = numbers[text]
    return coordinates


# Embeddings that come with the entities, from a .npy file or from a table's column of lists


def is_vector_file(vectors: str) -> bool:
    """Whether the setting `vectors` names a file, rather than a column."""
    return vectors.lower().endswith(".npy")


def with_vector_file(entities: Entities, path: str) -> Entities:
    """Gives `entities` the vectors in a .npy file, which has a row for each entity, in order.

    Nothing changes if `path` is empty, or if the entities got their vectors from a column.
    """
    if not path or entities.vectors is not None:
        return entities
    require(is_vector_file(path), f"vectors is a .npy file, or a column of a table, not {path!r}.")
    file = existing_path(path)
    try:
        vectors = np.load(file, allow_pickle=False).astype(np.float32)
    except (ValueError, EOFError, AttributeError) as error:
        raise InputError(f"{path} is not a matrix of numbers from numpy.save.") from error
    require(
        vectors.ndim == 2 and len(vectors) == len(entities.names),
        f"{path} has the shape {vectors.shape}, for {len(entities.names):,} entities. It needs a "
        "row for each, in their order.",
    )
    return dataclasses.replace(entities, vectors=vectors)


def read_vector_column(rows: Sequence[Row], column: str) -> np.ndarray:
    """Stacks the vectors in a column, as float32 [rows, F]. An empty cell gives zeros."""
    vectors = [_read_vector(row, column) for row in rows]
    dim = next((len(vector) for vector in vectors if len(vector)), 0)
    require(dim, f"{rows[0].table.file} has no vector in its column {column!r}.")
    matrix = np.zeros((len(rows), dim), np.float32)
    for index, (row, vector) in enumerate(zip(rows, vectors, strict=True)):
        if len(vector) == 0:
            continue
        require(
            len(vector) == dim and np.isfinite(vector).all(),
            f"{row}: {column!r} should be {dim} finite numbers, or empty.",
        )
        matrix[index] = vector
    return matrix


def _read_vector(row: Row, column: str) -> np.ndarray:
    """Reads a cell that holds a list of numbers, or such a list as text, as in "[0.5, 1]"."""
    numbers = row.cell(column)
    try:
        if not isinstance(numbers, list):
            numbers = row.description(column).strip("[]").replace(",", " ").split()
        return np.array(numbers, np.float32).reshape(len(numbers))  # Fails for a nested list.
    except (TypeError, ValueError) as error:
        raise InputError(f"{row}: {column!r} is not a list of numbers.") from error
