"""Entities' labels and facets' names, in the forms that callers give them."""

import collections
import re
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from embedcore.errors import require

_FEW_CLASSES = 20  # So many may be anything. Beyond it, classes must recur and not be amounts.

Label = Collection[Hashable] | Hashable | None


def classes_of(label: Label) -> list[str] | None:
    """The sorted classes of a label, or None if the label is None or NaN."""
    if isinstance(label, Collection) and not isinstance(label, str):
        return sorted(set(map(str, label)))
    # pandas' NA refuses to be compared, even with itself.
    is_missing = label is None or type(label).__name__ == "NAType" or label != label
    return None if is_missing else [str(label)]


def check_facet_name(name: object) -> None:
    bare = name.removeprefix("facet ") if isinstance(name, str) else ""
    require(
        bare and not bare.isdecimal(),
        f"The name {name!r} would read as a facet's index. Choose another.",
    )


def by_name(values: Any, entities: Sequence[str], what: str) -> Mapping[str, Any]:
    """A dict or a pandas Series, by the names of the entities that its values belong to."""
    labels = [str(label) for label, _ in values.items()]
    found = [value for _, value in values.items()]
    if not isinstance(values, Mapping):
        index, names = values.index, set(entities)
        # Entities that were given no names are numbered by position, whatever the index says.
        is_numbered = all(name == str(row) for row, name in enumerate(entities))
        is_by_name = not is_numbered and names.issuperset(labels)
        is_by_row = len(index) == len(entities) and index.dtype.kind in "iu"
        is_by_row = is_by_row and index.is_monotonic_increasing and index.name is None
        require(
            is_by_name != is_by_row or (is_by_name and labels == list(entities)),
            f"The index of {what} does not show which entity each value belongs to. Give a dict "
            "from names to values, as from dict(zip(names, series)).",
        )
        labels = labels if is_by_name else list(entities)
    require(len(set(labels)) == len(labels), f"{what} names an entity more than once.")
    return dict(zip(labels, found, strict=True))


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


def chosen_rows(among: Any, rows: Mapping[str, int]) -> np.ndarray:
    """[N]: a mask, from names, from flags by name or from flags in order."""
    require(not isinstance(among, str), "among is a list of names, not one string.")
    listed = as_array(among.values() if isinstance(among, Mapping) else among)
    if listed.dtype == bool and hasattr(among, "items"):
        flags = by_name(among, list(rows), "among")
        listed = as_array(name for name in flags if flags[name])
    elif isinstance(among, Mapping):
        listed = as_array(among)
    if listed.dtype == bool:
        require(
            listed.shape == (len(rows),),
            f"among has {len(listed):,} flags, for {len(rows):,} entities.",
        )
        return listed
    chosen = np.zeros(len(rows), bool)
    chosen[[rows[str(name)] for name in listed.tolist()]] = True
    return chosen


def as_array(items: Any) -> np.ndarray:
    """Names stay objects, because NumPy would pad each to the longest."""
    if hasattr(items, "dtype"):
        return np.asarray(items)
    items = list(items)
    return np.array(items, object if any(isinstance(item, str) for item in items) else None)
