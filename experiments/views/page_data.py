"""What a report may show of the user's text and files. The templates filter nothing further.

A report is made to be passed on. It quotes only the text that its model holds today, only from
this run's data, and only unless `report_text` is off. It names files without their folders.
"""

import dataclasses
import json
import re
import string
from collections.abc import Iterable, Mapping, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

import facets
from embedcore.io.entities import Entities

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


# MERGED from experiments/views/packing.py
# Numbers and text as a page carries them, and what they cost. `unpack.js` reads the numbers.


MAX_BYTES = 9_700_000  # Of a page's data, which keeps the file under 10 MB.
JSON_STYLE: dict[str, Any] = {"ensure_ascii": False, "separators": (",", ":")}
_ENCODER = json.JSONEncoder(**JSON_STYLE)
SCALE_DIGITS = 3

Packed = dict[str, Any]

_ALPHABET = np.frombuffer(f"{string.ascii_letters}{string.digits}+/".encode(), np.uint8)
_PARAGRAPH = re.compile(r"\S.*?(?=\n\s*\n|\Z)", re.DOTALL)
_SEARCHED, _LEAST_PROSE = 6000, 25  # Characters, and words.


def packed(array: ArrayLike, digits: int) -> Packed:
    """Each number as so many base-64 digits. Floats are rounded to even steps, and may be NaN."""
    values = np.ravel(array)
    if values.dtype.kind in "iub":
        codes, low, step, missing = values, 0.0, 1.0, -1
    else:
        is_known, missing = np.isfinite(values), 64**digits - 1
        known = values[is_known]
        low, high = (float(known.min()), float(known.max())) if known.size else (0, 0)
        step = (high - low) / (missing - 1) or 1
        codes = np.where(is_known, np.rint((values - low) / step), missing)
    places = (codes.astype(np.int32)[:, None] >> 6 * np.arange(digits, dtype=np.int32)) & 63
    text = _ALPHABET[places].tobytes().decode()
    return {"text": text, "digits": digits, "low": low, "step": step, "missing": missing}


def packed_rows(matrix: ArrayLike, digits: int) -> Packed:
    """Each row has a scale of its own, so that a short one is as exact as a long one."""
    rows = np.asarray(matrix)
    scales = np.abs(rows).max(axis=1, initial=0)
    scaled = rows / np.where(scales > 0, scales, 1)[:, None]
    return packed(scaled, digits) | {"scales": packed(scales, SCALE_DIGITS)}


def packed_bits(flags: np.ndarray) -> Packed:
    """Rows of flags, six to a digit."""
    padded = np.pad(flags, ((0, 0), (0, -flags.shape[1] % 6)))
    return packed(np.packbits(padded.reshape(-1, 6), axis=1, bitorder="little"), 1)


def cost(value: Any) -> int:
    """The bytes that `value` takes in the page, with a comma after it."""
    text = _ENCODER.encode(value)
    escapes = 5 * sum(map(text.count, "<>&'"))  # Each of these is written as six characters.
    return len(text.encode(errors="replace")) + escapes + 1


def those_that_fit(costs: Iterable[int], room: float) -> list[int]:
    """The first of `costs`, up to a sum of `room`. It reads no further."""
    fitting = []
    for each in costs:
        if (room := room - each) < 0:
            break
        fitting.append(each)
    return fitting


def excerpt(text: str, room: int) -> str:
    """`text` or else the start of its prose, in at most `room` bytes of the page."""
    start = shown = " ".join(text[: 4 * room].split())
    if len(text) > 4 * room or cost(shown) > room:
        # An article may open with captions and a box of facts.
        prose = next(filter(_is_prose, _PARAGRAPH.finditer(text, 0, _SEARCHED)), None)
        skipped = prose.start() if prose else 0
        start = "… " * bool(text[:skipped].strip()) + " ".join(text[skipped:][: 4 * room].split())
        shown = f"{start} …"
    while start and cost(shown) > room:
        start = start[: max(0, len(start) * room // cost(shown) - 2)]
        start = start.rpartition(" ")[0] or start
        shown = f"{start} …"
    return shown if start else ""


def _is_prose(paragraph: re.Match[str]) -> bool:
    words, lines = paragraph[0].split(), paragraph[0].count("\n") + 1
    return len(words) >= max(_LEAST_PROSE, 8 * lines) and words[-1].endswith(".")


# MERGED from experiments/views/phases.py
# A run's history in the units that its settings use: epochs, and rounds of EM.


class Phase(NamedTuple):
    """A stretch of training with one loss. Different phases' losses are not comparable."""

    title: str
    unit: str
    times: list[float]  # In that unit, from the start of the phase.
    losses: list[float]
    logs: Sequence[Mapping[str, list[float]]] = ()  # For each time, as in a Progress.


def phases(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> list[Phase]:
    """`history` is from a workdir's metrics.json, and `config` is its config.json."""
    train = config.get("train", {})

    def phase(title: str, unit: str, after: int, until: float, steps_a_unit: float) -> Phase:
        steps = [s for s in history if after < s["done"] <= until and s["loss"] is not None]
        times = [(step["done"] - after) / steps_a_unit for step in steps]
        losses, logs = [step["loss"] for step in steps], [step.get("log", {}) for step in steps]
        return Phase(title, unit, times, losses, logs)

    end = max((step["total"] for step in history), default=1)
    if "start_epochs" in train:
        start = train["start_epochs"]
        found = [
            phase("One space for all words", "epoch", 0, start, 1),
            phase("Dividing it into facets", "round", start, end, train.get("expert_epochs", 1)),
        ]
    elif "epochs" in train:
        found = [phase("Learning the words", "epoch", 0, end, end / train["epochs"])]
    else:
        found = [phase("Training", "step", 0, end, 1)]
    return [each for each in found if each.times]
