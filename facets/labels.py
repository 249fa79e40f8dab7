"""Entities' labels and facets' names, in the forms that callers give them."""

import collections
import re
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.cells import NameIndex, classes_in, spelled_alike
from embedcore.errors import require

_FEW_CLASSES = 20  # So many may be anything. Beyond it, classes must recur and not be amounts.

Label = Collection[Hashable] | Hashable | None


def classes_of(labels: Iterable[Label]) -> list[list[str] | None]:
    """Each label's sorted classes, read as a table's column is. None is no value."""
    return spelled_alike([classes_in(label) for label in labels])


def check_facet_name(name: object) -> None:
    bare = name.removeprefix("facet ") if isinstance(name, str) else ""
    require(
        bare and not bare.isdecimal(),
        f"The name {name!r} would read as a facet's index. Choose another.",
    )


def by_row(values: Any, rows: NameIndex, what: str) -> dict[int, Any]:
    """A dict or a pandas Series, by the rows of the entities that its values belong to."""
    keys = [key for key, _ in values.items()]
    if isinstance(values, Mapping) or _is_indexed_by_name(values.index, rows, what):
        found = [rows[key] for key in keys]
    else:
        found = list(range(len(rows)))
    require(len(set(found)) == len(found), f"{what} names an entity more than once.")
    return {row: value for row, (_, value) in zip(found, values.items(), strict=True)}


def _is_indexed_by_name(index: Any, rows: NameIndex, what: str) -> bool:
    """Whether a Series' index holds names, as opposed to standing for the entities in order."""
    found = [rows.find(key) for key in index]
    # Entities that were given no names are numbered by position, whatever the index says.
    is_numbered = all(name == str(row) for name, row in rows.items())
    is_by_name = not is_numbered and None not in found
    is_by_position = (
        len(index) == len(rows)
        and index.dtype.kind in "iu"
        and index.is_monotonic_increasing
        and index.name is None
    )
    require(
        is_by_name != is_by_position or (is_by_name and found == list(range(len(rows)))),
        f"The index of {what} does not show which entity each value belongs to. Give a dict "
        "from names to values, as from dict(zip(names, series)).",
    )
    return is_by_name


def require_classes(facet: str, labels: Collection[Sequence[str]]) -> None:
    """Refuses prices, dates and ids: as classes, 9.99 is no nearer to 10 than to 500."""
    sizes = collections.Counter(each for own in labels for each in own)
    require(
        len(set(map(tuple, labels))) > 1,
        f"The facet {facet!r} needs labelled entities of two classes or more.",
    )
    alone = sum(all(sizes[each] == 1 for each in own) for own in labels)
    amounts = sum(bool(re.fullmatch(r"\W*\d[\d,]*[.,]\d*[1-9]0*\W*", each)) for each in sizes)
    require(
        len(sizes) <= _FEW_CLASSES or (alone < len(labels) / 4 and amounts < len(sizes) / 2),
        f"The facet {facet!r} has {len(sizes):,} different values in {len(labels):,} labels, such "
        f"as {next(iter(sizes))!r}. Those are not classes: make it a given facet, or group them.",
    )


def chosen_rows(among: Any, rows: NameIndex) -> np.ndarray:
    """[N]: a mask, from names, from flags by name or from flags in order."""
    require(not isinstance(among, str), "among is a list of names, not one string.")
    listed = as_array(among.values() if isinstance(among, Mapping) else among)
    chosen = np.zeros(len(rows), bool)
    if listed.dtype != bool:
        names = among if isinstance(among, Mapping) else listed.tolist()
        chosen[[rows[name] for name in names]] = True
    elif hasattr(among, "items"):
        chosen[[row for row, flag in by_row(among, rows, "among").items() if flag]] = True
    else:
        require(
            listed.shape == (len(rows),),
            f"among has {len(listed):,} flags, for {len(rows):,} entities.",
        )
        chosen = listed
    return chosen


def as_array(items: Any) -> np.ndarray:
    """Names stay objects, because NumPy would pad each to the longest."""
    if hasattr(items, "dtype"):
        return np.asarray(items)
    items = list(items)
    return np.array(items, object if any(isinstance(item, str) for item in items) else None)
