"""A score as a record, with what a paired test needs to know of each test item.

F1, Spearman's correlation and average precision are not means over items. But to first order each
moves by a fixed amount, the item's influence, whenever an item is counted once more:

    the score on a resample ≈ value + Σ_i (times that item i was drawn − 1) · influence[i]

So one bootstrap serves every metric, and a mean of scores has the mean of their influences.
"""

import base64
import dataclasses
import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

THIS_MODEL = "This model"
RANDOM = "Random vectors"


class Score(NamedTuple):
    value: float
    items: np.ndarray = np.zeros(0, np.int64)  # From `item_ids`. An item may come several times.
    influence: np.ndarray = np.zeros(0)

    def times(self, factor: float) -> "Score":
        return Score(factor * self.value, self.items, factor * self.influence)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    method: str
    data: str  # The entities' data set. It is "" for words, whose tasks bring their own.
    task: str  # The table that it belongs to.
    metric: str  # Its column there.
    seed: int
    score: Score
    headline: str = ""  # Its column in the summary of several runs, if it is shown there.
    note: str = ""
    known: str = ""  # How many of the task's items the model could be asked, as in "995/999".
    by_class: Mapping[str, float] = dataclasses.field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        value, items, influence = self.score
        packed = {"items": _packed(items, "<i8"), "influence": _packed(influence, "<f4")}
        return {**vars(self), "score": {"value": float(value), **packed}}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Record":
        score = stored["score"]
        value = np.nan if score["value"] is None else score["value"]
        arrays = _unpacked(score["items"], "<i8"), _unpacked(score["influence"], "<f4")
        return cls(**{**stored, "score": Score(value, *arrays)})


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _unpacked(text: str, dtype: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text), dtype)


def item_ids(items: Iterable[Hashable]) -> np.ndarray:
    """A number for each entity's name, word or pair of words, which is the same in every run."""
    hashes = (hashlib.blake2b(repr(item).encode(), digest_size=8).digest() for item in items)
    return np.frombuffer(b"".join(hashes), "<i8")


def select(records: Iterable[Record], **fields: Any) -> list[Record]:
    return [
        record
        for record in records
        if all(getattr(record, name) == value for name, value in fields.items())
    ]


def _place(record: Record) -> tuple[Any, ...]:
    return record.method, record.data, record.task, record.metric, record.seed


def once_each(records: Iterable[Record]) -> list[Record]:
    """Without the repeats of a method's score, as when several runs scored one baseline."""
    return list({_place(record): record for record in records}.values())


def rounded(records: Iterable[Record]) -> dict[Any, str]:
    """The values, in a form that tells whether two runs agree."""
    return {_place(record): f"{record.score.value:.4f}" for record in records}


def average(scores: Sequence[Score]) -> Score:
    """The mean of several scores, such as those of the classes, the sets or the seeds."""
    value = float(np.mean([each.value for each in scores]))
    if all(each.items is scores[0].items for each in scores):
        return Score(value, scores[0].items, np.mean([each.influence for each in scores], axis=0))
    items = np.concatenate([each.items for each in scores])
    influence = np.concatenate([each.influence for each in scores]) / len(scores)
    return by_item(Score(value, items, influence))


def by_item(score: Score) -> Score:
    """With each item once, and the sum of its influences."""
    items, places = np.unique(score.items, return_inverse=True)
    return Score(score.value, items, np.bincount(places, score.influence))


def mean(items: np.ndarray, values: np.ndarray) -> Score:
    if not len(values):
        return Score(np.nan)
    return Score(float(np.mean(values)), items, (values - np.mean(values)) / len(values))


def f1(items: np.ndarray, chosen: np.ndarray, actual: np.ndarray) -> Score:
    """2·hits / (chosen + actual), for one class."""
    hits, sizes = 2.0 * (chosen & actual), chosen.astype(float) + actual
    total = max(sizes.sum(), 1)
    value = hits.sum() / total
    return Score(float(value), items, (hits - value * sizes) / total)


def spearman(items: np.ndarray, scores: np.ndarray, gold: np.ndarray) -> Score:
    if len(gold) < 3 or np.ptp(scores) == 0 or np.ptp(gold) == 0:
        return Score(np.nan)
    x, y = ((ranks - ranks.mean()) / ranks.std() for ranks in (rankdata(scores), rankdata(gold)))
    value = np.mean(x * y)
    return Score(float(value), items, (x * y - value * (x**2 + y**2) / 2) / len(gold))


def average_precision(items: np.ndarray, scores: np.ndarray, is_true: np.ndarray) -> Score:
    """The mean, over the true items, of the precision down to each. Ties share their place."""
    if not is_true.any():
        return Score(np.nan)
    _, place = np.unique(-scores, return_inverse=True)
    true_here, ranks = np.bincount(place, is_true), np.bincount(place).cumsum()
    precision = true_here.cumsum() / ranks
    value = true_here @ precision / is_true.sum()

    def from_here_down(terms: np.ndarray) -> np.ndarray:
        return np.cumsum(terms[::-1])[::-1][place]

    # An item changes the precision at each true item below it, and a true one adds its own.
    dilution = from_here_down(true_here * precision / ranks)
    gain = from_here_down(true_here / ranks) + precision[place] - value
    return Score(float(value), items, (is_true * gain - dilution) / is_true.sum())


# MERGED from experiments/scoring/stored.py
# A workdir's scores.json. Each method's records are kept as they come, so that scoring resumes.


if TYPE_CHECKING:
    from experiments.runs.workdir import Workdir

_FILE, _FORMAT_VERSION = "scores.json", 2  # Version 1 had no items, so it is scored again.


class StoredScores:
    """Saving a model removes the file, so a key need not say which model was scored.

    Attributes:
        keys: Of the records that this run has asked for. metrics.json lists them as `scored`.
    """

    def __init__(self, folder: "Workdir") -> None:
        self._folder, self._done = folder, _read(folder.path)
        self.keys: list[str] = []

    def get(self, key: str, score: Callable[[], list[Record]]) -> list[Record]:
        if key not in self._done:
            self._done[key] = [record.to_json() for record in score()]
            self._folder.write_json(_FILE, {"format_version": _FORMAT_VERSION, "done": self._done})
        self.keys.append(key)
        return list(map(Record.from_json, self._done[key]))


def records_of(workdir: Path, metrics: dict[str, Any]) -> list[Record]:
    """Those of a finished run. There are none if it was not scored, or by an earlier release."""
    keys, done = metrics.get("scored", ()), _read(workdir)
    if not done.keys() >= set(keys):
        return []
    return [Record.from_json(stored) for key in keys for stored in done[key]]


def _read(workdir: Path) -> dict[str, list[dict[str, Any]]]:
    try:
        stored = json.loads((workdir / _FILE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return stored["done"] if stored["format_version"] == _FORMAT_VERSION else {}
