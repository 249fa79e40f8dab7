"""Reads the names, labels and other values that callers attach to entities.

A caller may give these as lists, dicts or pandas objects. The functions here check them, and match
each value to its entity's row. They come in four groups: names, values by entity, the labels that
teach a facet, and marks. A mark is a hash of an entity, by which a model records which entities
taught it.
"""

import collections
import re
import zlib
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from embedcore.cells import (
    CellLocation,
    NameIndex,
    as_name,
    name_key,
    parse_label,
    unify_class_spellings,
)
from embedcore.errors import InputError, require

# One entity's class, a collection of its classes, or None if it has no label.
Label = Collection[Hashable] | Hashable | None

# Names of entities, words and facets


def checked_entities(names: Iterable[object] | None, size: int, axis: str) -> tuple[str, ...]:
    """Returns distinct names for `size` entities, which by default are their numbers.

    A name is read as a table's cell is, so 5800.0 becomes "5800" and accents are composed. `axis`
    says in messages what the names are for, such as "rows".
    """
    entities = tuple(as_name(name) for name in names_in_order(names, size, "entities", axis))
    if "" in entities:
        raise InputError(f"Entity {entities.index('')} has no name. Give each one, or none.")
    _require_distinct(entities, "entities")
    return entities


def checked_words(names: Iterable[object] | None, size: int) -> tuple[str, ...]:
    """Returns distinct words for `size` columns of counts, which by default are their numbers."""
    words = tuple(str(word) for word in names_in_order(names, size, "words", "columns"))
    _require_distinct(words, "words")
    return words


def names_in_order(names: Iterable[object] | None, size: int, noun: str, axis: str) -> list[object]:
    """Returns the names of a matrix's rows or columns, in order.

    Args:
        names: A list, a dict from names to positions or the reverse, or None for the positions.
        size: The number of rows or columns.
        noun: For messages: "entities" or "words".
        axis: For messages: such as "rows" or "columns".
    """
    if names is None:
        return list(range(size))
    is_ordered = not isinstance(names, str | set | frozenset)
    require(is_ordered, f"Give the {noun} as a list, in order, not as a {type(names).__name__}.")
    listed = list(names)
    require(len(listed) == size, f"There are {len(listed)} names of {noun} for {size} {axis}.")
    if not isinstance(names, Mapping):
        return listed

    positions = set(range(size))
    name_by_position = names
    if all(isinstance(value, Hashable) and value in positions for value in names.values()):
        name_by_position = {position: name for name, position in names.items()}
    require(
        set(name_by_position) == positions,
        f"A dict of {noun} must pair each with one of the {axis}, from 0 to {size - 1}. "
        "Or give a list, in their order.",
    )
    return [name_by_position[position] for position in range(size)]


def _require_distinct(names: Iterable[str], noun: str) -> None:
    for name, times in collections.Counter(names).most_common(1):
        require(times == 1, f"{times} {noun} are named {name!r}. Give unique names, or none.")


def spelled_as_known(
    names: Sequence[str], entities: Sequence[str], entity_rows: NameIndex
) -> tuple[str, ...]:
    """Returns `names`, with each name that stands for one of `entities` spelled as it is there."""
    spellings = []
    for name in names:
        row = entity_rows.find(name)
        spellings.append(name if row is None else entities[row])
    require(
        len(set(spellings)) == len(names),
        "Two of the names are spellings of the same entity's name. Keep one.",
    )
    return tuple(spellings)


def check_facet_name(name: object) -> None:
    """Refuses a name such as "2" or "facet 2", which a query would take for a facet's index."""
    bare_name = name.removeprefix("facet ") if isinstance(name, str) else ""
    require(
        bare_name and not bare_name.isdecimal(),
        f"The name {name!r} would read as a facet's index. Choose another.",
    )


# Values by entity


def require_one_order(*columns: Any) -> None:
    """Refuses pandas objects whose indices differ, because their rows would not line up."""
    indices = [column.index for column in columns if hasattr(column, "iloc")]
    require(
        all(index.equals(indices[0]) for index in indices),
        "The texts, names or vectors have different indices. Take them from one table.",
    )


def columns_by_row(
    given: Mapping[str, Mapping[Any, Any]], entities: Sequence[str]
) -> dict[str, list[Any]]:
    """Returns each given facet's values as a list, with None for an entity that has no value."""
    entity_rows = NameIndex(entities, "entity")
    columns = {}
    for facet, values in given.items():
        check_facet_name(facet)
        require(
            hasattr(values, "items"), f"Give {facet!r} as a dict from entities' names to values."
        )
        value_by_row = _by_row(values, entity_rows, repr(facet))
        columns[facet] = [value_by_row.get(row) for row in range(len(entities))]
    return columns


def places_of(
    entities: Sequence[str], places_in_files: Mapping[str, CellLocation]
) -> list[CellLocation]:
    """Returns where each entity's values came from, for messages: a file's row, or its name."""
    return [places_in_files.get(name) or CellLocation(f"Entity {name!r}") for name in entities]


def entity_mask(among: Iterable[Any], entity_rows: NameIndex) -> np.ndarray:
    """Returns the mask [N] for a query's `among`: names, flags by name, or flags in order."""
    require(not isinstance(among, str), "among is a list of names, not one string.")
    values = as_array(among.values() if isinstance(among, Mapping) else among)
    mask = np.zeros(len(entity_rows), bool)

    if values.dtype != bool:
        names = among if isinstance(among, Mapping) else values.tolist()
        mask[[entity_rows[name] for name in names]] = True
        return mask

    if hasattr(among, "items"):
        flag_by_row = _by_row(among, entity_rows, "among")
        mask[[row for row, flag in flag_by_row.items() if flag]] = True
        return mask

    require(
        values.shape == mask.shape,
        f"among has {len(values):,} booleans, for {len(entity_rows):,} entities.",
    )
    return values


def as_array(items: Iterable[Any]) -> np.ndarray:
    """Returns `items` as an array. Strings stay objects, as NumPy would pad each to the longest."""
    if hasattr(items, "dtype"):
        return np.asarray(items)
    listed = list(items)
    has_strings = any(isinstance(item, str) for item in listed)
    return np.array(listed, object if has_strings else None)


def _by_row(values: Any, entity_rows: NameIndex, description: str) -> dict[int, Any]:
    """Returns the values of a dict or a pandas Series, keyed by their entities' rows."""
    pairs = list(values.items())
    if isinstance(values, Mapping) or _is_indexed_by_name(values.index, entity_rows, description):
        rows = [entity_rows[name] for name, _ in pairs]
    else:
        rows = list(range(len(entity_rows)))
    require(len(set(rows)) == len(rows), f"{description} names an entity more than once.")
    return {row: value for row, (_, value) in zip(rows, pairs, strict=True)}


def _is_indexed_by_name(index: Any, entity_rows: NameIndex, description: str) -> bool:
    """Returns whether a Series' index holds entities' names, or else their positions.

    An index that can be read in neither way is refused. So is an index that can be read in both
    ways, unless the two readings agree.
    """
    rows_by_name = [entity_rows.find(key) for key in index]
    # Entities that were given no names are numbered by position, whatever the index says.
    has_no_names = all(name == str(row) for name, row in entity_rows.items())
    could_be_names = not has_no_names and None not in rows_by_name
    could_be_positions = (
        len(index) == len(entity_rows)
        and index.dtype.kind in "iu"
        and index.is_monotonic_increasing
        and index.name is None
    )
    if could_be_names and could_be_positions:
        is_clear = rows_by_name == list(range(len(entity_rows)))
    else:
        is_clear = could_be_names or could_be_positions
    require(
        is_clear,
        f"The index of {description} does not show which entity each value belongs to. Give a "
        "dict from names to values, as from dict(zip(names, series)).",
    )
    return could_be_names


# Labels

# Up to this many different values are accepted as classes, whatever they look like.
FEW_CLASSES = 20
_DECIMAL_AMOUNT = re.compile(r"\W*\d[\d,]*[.,]\d*[1-9]0*\W*")  # Such as "$9.99", but not "3.0".


def classes_of(labels: Iterable[Label]) -> list[list[str] | None]:
    """Returns each label's sorted classes, read as a table's column is. None means no label."""
    return unify_class_spellings([parse_label(label) for label in labels])


def classes_by_row(
    facet: str, labels: Mapping[Any, Label], entity_rows: NameIndex
) -> dict[int, list[str]]:
    """Checks the labels that teach a facet, and returns the classes of each labelled row."""
    check_facet_name(facet)
    require(
        hasattr(labels, "items"),
        f"Teach {facet!r} with a dict from entities' names to their classes.",
    )
    label_by_row = _by_row(labels, entity_rows, f"the labels of {facet!r}")
    rows = sorted(label_by_row)
    all_classes = classes_of(label_by_row[row] for row in rows)
    labelled = {row: classes for row, classes in zip(rows, all_classes, strict=True) if classes}
    _require_classes(facet, labelled.values())
    return labelled


def _require_classes(facet: str, labels: Collection[Sequence[str]]) -> None:
    """Refuses prices, dates and ids as labels: as a class, 9.99 is no nearer to 10 than to 500."""
    distinct_labels = {tuple(classes) for classes in labels}
    require(
        len(distinct_labels) > 1,
        f"The facet {facet!r} needs labelled entities of two classes or more.",
    )
    class_sizes: collections.Counter[str] = collections.Counter()
    for classes in labels:
        class_sizes.update(classes)
    if len(class_sizes) <= FEW_CLASSES:
        return

    # Many different values are classes only if they recur, and most are not amounts.
    loners = [classes for classes in labels if all(class_sizes[name] == 1 for name in classes)]
    amounts = [name for name in class_sizes if _DECIMAL_AMOUNT.fullmatch(name)]
    require(
        len(loners) < len(labels) / 4 and len(amounts) < len(class_sizes) / 2,
        f"The facet {facet!r} has {len(class_sizes):,} different values in {len(labels):,} labels, "
        f"such as {next(iter(class_sizes))!r}. Those are not classes: make it a given facet, or "
        "group them.",
    )


# Marks. Models store them, so none of these hashes may change.


def name_marks(names: Sequence[str]) -> np.ndarray:
    """Returns a hash of each entity's name, which is the same for every way to write the name."""
    return _hashes([name_key(name) for name in names])


def content_marks(counts: sparse.csr_array, words: Sequence[str]) -> np.ndarray:
    """Returns a hash of each entity's set of words.

    It identifies entities that are only numbered, whose numbers change when a file is sorted again.
    """
    ones = np.ones(counts.nnz, np.int64)
    has_word = sparse.csr_array((ones, counts.indices, counts.indptr), counts.shape)
    return has_word @ _hashes(words)


def vector_marks(vectors: np.ndarray) -> np.ndarray:
    """Returns a hash of each entity's own embedding, for numbered entities that have no words."""
    return np.array([zlib.crc32(vector.tobytes()) for vector in vectors], np.int64)


def _hashes(texts: Sequence[str]) -> np.ndarray:
    return np.array([zlib.crc32(text.encode(errors="replace")) for text in texts], np.int64)
