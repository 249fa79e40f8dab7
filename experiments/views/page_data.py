"""The data that a report carries: what it may reveal, and how it is written into the page.

A report is made to be passed on. So it quotes only the text that its model holds today, only from
this run's data, and nothing at all if `report_text` is off. It names files without their folders.
The first section enforces these rules, and the templates filter nothing further.
"""

import dataclasses
import json
import string
from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import facets
from embedcore.io.entities import Entities

if TYPE_CHECKING:
    import mixtures

# What a page may reveal


def quotable_entities(
    model: facets.Model, entities: Entities | None, settings: Mapping[str, Any]
) -> Entities | None:
    """Returns what may be shown of `entities`, with one row for each entity of the model.

    An entity that `Model.add` has added or replaced gets an empty row, since the run's data does
    not describe it.
    """
    if entities is None:
        return None
    if not settings.get("report_text", True):
        entities = dataclasses.replace(entities, texts=None, counts=None, words=None)
    changed = set(model.provenance.changed)
    row_of = {name: row for row, name in enumerate(entities.names) if name not in changed}
    empty_row = len(entities.names)
    rows = [row_of.get(name, empty_row) for name in model.entities]
    if rows == list(range(len(entities.names))):
        return entities

    def select(values: Sequence[Any], empty: Any) -> list[Any]:
        return [empty if row == empty_row else values[row] for row in rows]

    fields: dict[str, Any] = {"names": model.entities, "vectors": None}
    fields["labels"] = {name: select(labels, None) for name, labels in entities.labels.items()}
    if entities.texts is not None:
        fields["texts"] = select(entities.texts, "")
    if entities.coordinates is not None:
        fields["coordinates"] = np.array(select(entities.coordinates.tolist(), [np.nan, np.nan]))
    if entities.counts is not None:
        no_counts = sparse.csr_array((1, entities.counts.shape[1]))
        fields["counts"] = sparse.vstack([entities.counts, no_counts], "csr", np.float32)[rows]
    return dataclasses.replace(entities, **fields)


def quotable_senses(model: "mixtures.Model", settings: Mapping[str, Any]) -> "mixtures.Model":
    """Returns the model, without its senses' examples if those may not be shown."""
    # Only a model of version 0.2 or earlier has no `read_with`, and its `start` brought examples
    # from another corpus.
    may_quote_other_corpus = settings.get("start") and not model.provenance.read_with
    may_quote = settings.get("report_text", True) and not may_quote_other_corpus
    if may_quote or model.inventory is None:
        return model
    inventory = model.inventory._replace(examples=model.inventory.examples[:, :0])
    return dataclasses.replace(model, inventory=inventory)


# The settings whose keys end like this hold the user's own words, such as "AC/DC". Any other
# setting that has a slash is taken to be a path.
_WORD_SETTINGS = (
    "_column", "_columns", "_separators", "model.seeds", "model.exclude", "model.taught",
    "model.given", "evaluation.entities", "evaluation.words",
)  # fmt: skip


def without_folders(value: Any, settings: Mapping[str, Any]) -> Any:
    """Returns the JSON `value`, with each path that `settings` mention cut to its file's name."""
    paths = []
    for key, setting in settings.items():
        if not key.endswith(_WORD_SETTINGS):
            items = setting if isinstance(setting, list | tuple) else [setting]
            paths += [item for item in items if isinstance(item, str)]

    file_names = {}
    for path in sorted(paths, key=len, reverse=True):  # A long path may contain a shorter one.
        file_name = PureWindowsPath(path).name  # This class splits at either kind of slash.
        if file_name not in ("", path):
            file_names[path] = file_name
    return _replace_in_strings(value, file_names)


def _replace_in_strings(value: Any, replacements: Mapping[str, str]) -> Any:
    if isinstance(value, Mapping):
        return {key: _replace_in_strings(item, replacements) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_in_strings(item, replacements) for item in value]
    if isinstance(value, str):
        for old, new in replacements.items():
            value = value.replace(old, new)
    return value


# How data is written into a page

# A report is under 10 MB. This cap on its data leaves 0.5 MB for the scripts and the tables.
MOST_BYTES = 9_500_000

_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"))


def to_json(value: Any) -> str:
    """Returns JSON that is safe inside a <script> element, which only a "<" could end."""
    return _JSON.encode(value).replace("<", "\\u003c")


def page_bytes(value: Any) -> int:
    """Returns the number of bytes that `value` takes in a page."""
    return len(to_json(value).encode(errors="replace"))


# An array is "packed" as text, in base-64 digits of 6 bits and one byte. `data.js` unpacks it.
Packed = dict[str, Any]
SCALE_DIGITS = 3
_ALPHABET = np.frombuffer(f"{string.ascii_letters}{string.digits}+/".encode(), np.uint8)


def pack(array: ArrayLike, digits: int) -> Packed:
    """Writes each number as a code of `digits` digits, which stands for low + step·code.

    Integers are their own codes. Floats are rounded to even steps, and the highest code is NaN.
    """
    values = np.ravel(array)
    codes = values
    low = 0.0
    step = 1.0
    nan_code = -1
    if values.dtype.kind == "f":
        nan_code = 64**digits - 1
        is_finite = np.isfinite(values)
        if is_finite.any():
            low = float(values[is_finite].min())
            high = float(values[is_finite].max())
            if high > low:
                step = (high - low) / (nan_code - 1)
        codes = np.where(is_finite, np.rint((values - low) / step), nan_code)

    shifts = 6 * np.arange(digits, dtype=np.int32)
    code_digits = (codes.astype(np.int32)[:, None] >> shifts) & 63  # [values, digits], lowest first
    text = _ALPHABET[code_digits].tobytes().decode()
    return {"text": text, "digits": digits, "low": low, "step": step, "nanCode": nan_code}


def pack_rows(matrix: ArrayLike, digits: int) -> Packed:
    """Packs a matrix with a scale for each row, so that a short row is as exact as a long one."""
    rows = np.asarray(matrix)
    scales = np.abs(rows).max(axis=1, initial=0)
    scaled_rows = rows / np.where(scales > 0, scales, 1)[:, None]
    return pack(scaled_rows, digits) | {"scales": pack(scales, SCALE_DIGITS)}


def pack_bits(bits: np.ndarray) -> Packed:
    """Packs a matrix of bits, six to a digit. Each row starts a new digit."""
    padded = np.pad(bits, ((0, 0), (0, -bits.shape[1] % 6)))
    return pack(np.packbits(padded.reshape(-1, 6), axis=1, bitorder="little"), digits=1)
