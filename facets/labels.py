"""An entity's label under one attribute, in the forms that callers give it."""

from collections.abc import Collection, Hashable

Label = Collection[Hashable] | Hashable | None


def classes_of(label: Label) -> list[str] | None:
    """The sorted classes of a label, or None if the label is None or NaN."""
    if isinstance(label, Collection) and not isinstance(label, str):
        return sorted(set(map(str, label)))
    return None if label is None or label != label else [str(label)]
