"""Entities' labels and facets' names, in the forms that callers give them."""

from collections.abc import Collection, Hashable

from embedcore.errors import require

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
