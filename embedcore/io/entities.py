"""Entities with their descriptions and labels, as every reader returns them."""

import array
import collections
import dataclasses
import itertools
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.sparse

from embedcore.cells import MISSING, NameIndex, Place, numbers_in, spelled_alike
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import File, existing
from embedcore.io.tables import Columns, Reading, Row, column_key, open_table
from embedcore.tokenizer import Tokenizer

# An entity's classes under one attribute. None is no value, and () is known to be in no class.
Classes = tuple[str, ...] | None


@dataclasses.dataclass(frozen=True, eq=False)
class Entities:
    """Named entities, described by `texts`, by `counts` of `words`, or by both."""

    names: tuple[str, ...]
    texts: Sequence[str] | None = None
    counts: scipy.sparse.csr_array | None = None  # float32 [entities, words]
    words: tuple[str, ...] | None = None
    labels: dict[str, list[Classes]] = dataclasses.field(default_factory=dict)
    fixed_classes: bool = False  # Whether the data set itself says which classes to evaluate.
    coordinates: np.ndarray | None = None  # [entities, 2], x then y; NaN where unknown
    tokenizer: Tokenizer = Tokenizer()  # What splits `texts`, or spelt `words`.
    # The keywords of `read_entities` that take more entities from other files in the same way.
    read_with: Mapping[str, Any] = dataclasses.field(default_factory=dict, repr=False)
    vectors: np.ndarray | None = None  # [entities, F]: their own embeddings
    reading: Reading = dataclasses.field(default_factory=Reading, repr=False)
    label_places: Mapping[str, Place] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def from_bags(
        cls, names: Iterable[str], bags: Iterable[Iterable[tuple[str, float]]]
    ) -> "Entities":
        """From one bag of (word, count) pairs each. `with_tokenizer` then spells the words."""
        column: dict[str, int] = collections.defaultdict(itertools.count().__next__)
        columns, counts, ends = array.array("i"), array.array("f"), [0]
        for bag in bags:
            for word, count in bag:
                columns.append(column[word])
                counts.append(count)
            ends.append(len(counts))
        matrix = scipy.sparse.csr_array((counts, columns, ends), (len(ends) - 1, len(column)))
        return cls(tuple(names), counts=matrix, words=tuple(column))

    def with_tokenizer(self, tokenizer: Tokenizer) -> "Entities":
        """Texts become what `tokenizer` reads of them. Words that it spells alike are added up."""
        if self.counts is None:
            texts = map(tokenizer.visible, self.texts or ())
            texts = map(" ".join, map(tokenizer, texts)) if tokenizer.first_words else texts
            return dataclasses.replace(self, texts=list(texts), tokenizer=tokenizer)
        spelt = np.array([tokenizer.normalize(word) for word in self.words or ()], object)
        distinct, column = np.unique(spelt, return_inverse=True)
        counts = scipy.sparse.csr_array(self.counts, dtype=np.float32, copy=True)
        merged = scipy.sparse.csr_array(
            (counts.data, column.astype(np.int32)[counts.indices], counts.indptr),
            (counts.shape[0], len(distinct)),
        )
        merged.sum_duplicates()
        merged.eliminate_zeros()
        return dataclasses.replace(self, counts=merged, words=tuple(distinct), tokenizer=tokenizer)

    def labelled(
        self, labels: Mapping[str, Mapping[str, Iterable[str]]], fixed_classes: bool = False
    ) -> "Entities":
        """With more attributes, each given as the classes of those names that have a value."""
        aligned: dict[str, list[Classes]] = {
            attribute: [
                tuple(sorted(set(classes[name]))) if name in classes else None
                for name in self.names
            ]
            for attribute, classes in labels.items()
        }
        return dataclasses.replace(self, labels=self.labels | aligned, fixed_classes=fixed_classes)


# MERGED from embedcore/io/labels.py
# Labels and coordinates from the columns of a table.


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
    for row in tables.read_rows(shards, wanted, Reading()):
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


# MERGED from embedcore/io/embeddings.py
# Entities' own embeddings, from a .npy file or from a table's column of lists.


def is_file(vectors: str) -> bool:
    return vectors.lower().endswith(".npy")


def with_vector_file(entities: Entities, path: str) -> Entities:
    """The file has a row for each entity, in their order."""
    if not path or entities.vectors is not None:
        return entities
    require(is_file(path), f"vectors is a .npy file, or a column of a table, not {path!r}.")
    try:
        vectors = np.load(existing(path), allow_pickle=False).astype(np.float32)
    except (ValueError, EOFError, AttributeError) as error:
        existing(path)
        raise InputError(f"{path} is not a matrix of numbers from numpy.save.") from error
    require(
        vectors.ndim == 2 and len(vectors) == len(entities.names),
        f"{path} has the shape {vectors.shape}, for {len(entities.names):,} entities. It needs a "
        "row for each, in their order.",
    )
    return dataclasses.replace(entities, vectors=vectors)


def column_of_vectors(rows: Sequence[Row], column: str) -> np.ndarray:
    """An empty cell gives zeros. In a CSV a vector is written as in [0.5, 1]."""
    vectors: list[np.ndarray] = []
    for row in rows:
        cell = row.cell(column)
        try:
            numbers = cell if isinstance(cell, list) else _numbers_in(row.description(column))
            vectors.append(np.array(numbers, np.float32).reshape(len(numbers)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{row}: {column!r} is not a list of numbers.") from error
    size = next(filter(None, map(len, vectors)), 0)
    require(size, f"{rows[0].table.file} has no vector in its column {column!r}.")
    for row, vector in zip(rows, vectors, strict=True):
        is_whole = len(vector) in (0, size) and np.isfinite(vector).all()
        require(is_whole, f"{row}: {column!r} should be {size} finite numbers, or empty.")
    return np.stack([each if len(each) else np.zeros(size, np.float32) for each in vectors])


def _numbers_in(text: str) -> list[str]:
    return text.strip("[]").replace(",", " ").split()
