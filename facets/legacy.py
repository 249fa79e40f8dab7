"""Models of formats 1 to 3, in the terms of today's."""

import ast
import re
from typing import Any

import numpy as np

from embedcore.languages import stop_list
from embedcore.legacy import stored_tokenizer
from facets.data import Provenance, name_marks

_NAMING = ("name_column", "text_columns", "encoding", "folders", "vectors")  # A list, in format 3.


def in_format_4(parts: dict[str, Any]) -> dict[str, Any]:
    """`parts` is a stored model's header and arrays."""
    if parts["format_version"] >= 4:
        return parts
    tokenizer, seeds = stored_tokenizer(parts), parts.get("seeds", ())
    if parts["format_version"] < 3:  # They dropped these by default, and did not store a list.
        dropped = set(stop_list("scikit-learn")).difference(map(str.lower, parts["words"]))
        tokenizer = tokenizer.with_stop_words(dropped)
    parts = {"seeds": seeds, "edits": (), "named": sum(map(bool, seeds)), **parts}
    return parts | {"tokenizer": tokenizer.to_json(), "provenance": _provenance(parts).to_json()}


def _provenance(parts: dict[str, Any]) -> Provenance:
    """As much as the model shows. Where it can't show which entities, all of them count."""
    names, entities, edits = parts["facet_names"], parts["entities"], parts["edits"]
    seeded = sum(map(bool, parts["seeds"]))
    is_taught = parts["named"] > seeded
    has_column = [
        seeded <= facet < parts["named"] or facet >= len(names) - _count_given(parts)
        for facet in range(len(names))
    ]
    first_names = (_before_renaming(name, edits) for name in names)
    was_replaced = any(re.match(r"[\d,]+ replaced", edit) for edit in edits)
    return Provenance(
        read_with=dict(zip(_NAMING, parts.get("naming", ()), strict=False)),
        columns=tuple(n if own else "" for n, own in zip(first_names, has_column, strict=True)),
        excluded=_excluded(parts),
        teachers=tuple(name_marks(entities).tolist()) if is_taught else (),
        changed=tuple(entities) if was_replaced else (),
    )


def _count_given(parts: dict[str, Any]) -> int:
    return sum(bool(re.fullmatch(r"given\d+\.table", key)) for key in parts)


def _before_renaming(name: str, edits: list[str]) -> str:
    for edit in reversed(edits):
        if edit.endswith(ending := f" renamed {name!r}") and edit[0] in "'\"":
            name = ast.literal_eval(edit.removesuffix(ending))
    return name


def _excluded(parts: dict[str, Any]) -> tuple[tuple[str, ...], ...]:
    """In format 3, only an excluded word has a probability of exactly 0 in an anchored facet."""
    if parts.get("anchors") is None or len(parts["words"]) == 1:
        return ()
    learned = parts["gate"][: len(parts["anchors"])]
    return tuple(tuple(parts["words"][at] for at in np.flatnonzero(row == 0)) for row in learned)
