"""What a report may show of the user's text and files. The templates filter nothing further.

A report is made to be passed on. It quotes only the text that its model holds today, only from
this run's data, and only unless `report_text` is off. It names files without their folders.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any

import numpy as np
from scipy import sparse

import facets
from embedcore.io.described import Entities

# Settings that hold the user's own words. A slash in any other is taken for a path's.
_OF_WORDS = (
    *("_column", "_columns", "_separators", "model.seeds", "model.exclude", "model.taught"),
    *("model.given", "evaluation.entities", "evaluation.words"),
)


def quotable_entities(
    model: facets.Model, entities: Entities | None, settings: Mapping[str, Any]
) -> Entities | None:
    """`entities` in the model's order, less the outdated texts of any that `add` has replaced."""
    if entities is None:
        return None
    if not settings.get("report_text", True):
        entities = dataclasses.replace(entities, texts=None, counts=None, words=None)
    changed = set(model.provenance.changed)
    row_of = {name: row for row, name in enumerate(entities.names) if name not in changed}
    rows = [row_of.get(name) for name in model.entities]
    if rows == list(range(len(entities.names))):
        return entities

    def in_order(values: Sequence[Any], absent: Any) -> list[Any]:
        return [absent if row is None else values[row] for row in rows]

    fields: dict[str, Any] = {"names": model.entities, "vectors": None}
    fields["labels"] = {name: in_order(labels, None) for name, labels in entities.labels.items()}
    if entities.texts is not None:
        fields["texts"] = in_order(entities.texts, "")
    if entities.coordinates is not None:
        fields["coordinates"] = np.array(in_order(entities.coordinates.tolist(), [np.nan] * 2))
    if entities.counts is not None:
        size, words = entities.counts.shape
        padded = sparse.vstack([entities.counts, sparse.csr_array((1, words))], "csr", np.float32)
        fields["counts"] = padded[in_order(range(size), size)]
    return dataclasses.replace(entities, **fields)


def quotable_senses(model: Any, settings: Mapping[str, Any]) -> Any:
    """The model, without its examples if they may not be shown."""
    # Only a model of version 0.2 or earlier has no `read_with`, and its `start` brought examples
    # from another corpus.
    may_be_foreign = settings.get("start") and not model.provenance.read_with
    if model.inventory is None or (settings.get("report_text", True) and not may_be_foreign):
        return model
    inventory = model.inventory._replace(examples=model.inventory.examples[:, :0])
    return dataclasses.replace(model, inventory=inventory)


def without_folders(value: Any, settings: Mapping[str, Any]) -> Any:
    """`value`, with the file's name in place of each path among the settings."""
    paths = [
        item
        for key, setting in settings.items()
        if not key.endswith(_OF_WORDS)
        for item in (setting if isinstance(setting, list | tuple) else [setting])
        if isinstance(item, str)
    ]
    # A Windows path is cut at either kind of slash. The longest go first, as one may hold another.
    names = {path: PureWindowsPath(path).name for path in sorted(paths, key=len, reverse=True)}
    return _replaced(value, {path: name for path, name in names.items() if name not in ("", path)})


def _replaced(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replaced(item, names) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replaced(item, names) for item in value]
    if isinstance(value, str):
        for path, name in names.items():
            value = value.replace(path, name)
    return value
