"""A score as a record, with what a paired test needs to know about each test item.

A test *item* is an entity, a word or a pair of words. F1, Spearman's correlation and average
precision are not means over items. But to first order each metric moves by a fixed amount, the
item's *influence*, whenever an item is counted once more:

    the score on a resample ≈ value + Σ_i (times that item i was drawn − 1) · influence[i]

So one bootstrap serves every metric, and a mean of scores has the mean of their influences.
"""

import base64
import dataclasses
import hashlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
from scipy.stats import rankdata

from experiments.runs.run_files import SCORES_FORMAT_VERSION, read_score_batches

if TYPE_CHECKING:
    from experiments.runs.workdir import Workdir

THIS_MODEL = "This model"  # The method under which a run records its own model's scores.
RANDOM = "Random vectors"

_Key = TypeVar("_Key", bound=Hashable)


class Score(NamedTuple):
    """The value of a metric, and the influence of each test item on it, if that is known."""

    value: float
    items: np.ndarray = np.zeros(0, np.int64)  # From `item_ids`. An item may come several times.
    influence: np.ndarray = np.zeros(0)

    def times(self, factor: float) -> "Score":
        return Score(factor * self.value, self.items, factor * self.influence)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """One method's score on one metric of one task, with one seed."""

    method: str
    data: str  # The entities' data set. It is "" for words, whose tasks bring their own data.
    task: str  # The title of the table that the score belongs to.
    metric: str  # The score's column in that table.
    seed: int
    score: Score
    headline: str = ""  # The score's column in the summary of several runs, if it is shown there.
    note: str = ""  # A sentence to print under the table.
    known: str = ""  # How many of the task's items are in the vocabulary, as in "995/999".
    by_class: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def identity(self) -> Hashable:
        """What was scored. Two records with the same identity are repeats."""
        return self.method, self.data, self.task, self.metric, self.seed

    def to_json(self) -> dict[str, Any]:
        score = {
            "value": float(self.score.value),
            "items": _to_base64(self.score.items, "<i8"),
            "influence": _to_base64(self.score.influence, "<f4"),
        }
        return vars(self) | {"score": score}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Record":
        stored = fields["score"]
        score = Score(
            value=np.nan if stored["value"] is None else stored["value"],
            items=np.frombuffer(base64.b64decode(stored["items"]), "<i8"),
            influence=np.frombuffer(base64.b64decode(stored["influence"]), "<f4"),
        )
        fields = fields | {"score": score}
        return cls(**fields)


def _to_base64(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


# Selecting and averaging


def select(records: Iterable[Record], **fields: object) -> list[Record]:
    """Returns the records whose fields have the given values."""
    return [
        record
        for record in records
        if all(getattr(record, name) == value for name, value in fields.items())
    ]


def group_by(
    records: Iterable[Record], key_of: Callable[[Record], _Key]
) -> dict[_Key, list[Record]]:
    groups: dict[_Key, list[Record]] = {}
    for record in records:
        groups.setdefault(key_of(record), []).append(record)
    return groups


def methods_in(records: Iterable[Record]) -> list[str]:
    return list(dict.fromkeys(record.method for record in records))


def scores_of(records: Iterable[Record]) -> list[Score]:
    return [record.score for record in records]


def without_repeats(records: Iterable[Record]) -> list[Record]:
    """Keeps one record of each identity. Repeats arise when several runs score one baseline."""
    return list({record.identity: record for record in records}.values())


def average(scores: Sequence[Score]) -> Score:
    """Returns the mean of several scores, such as those of the classes, data sets or seeds."""
    value = float(np.mean([score.value for score in scores]))
    influences = [score.influence for score in scores]
    if all(score.items is scores[0].items for score in scores):
        return Score(value, scores[0].items, np.mean(influences, axis=0))
    items = np.concatenate([score.items for score in scores])
    return sum_by_item(Score(value, items, np.concatenate(influences) / len(scores)))


def average_over_tasks(records: Iterable[Record], **changes: Any) -> list[Record]:
    """Returns a record for each method, metric and seed, averaged over tasks and data sets.

    Its other fields are those of the first record that it averages, or else `changes`.
    """
    groups = group_by(records, lambda record: (record.method, record.metric, record.seed))
    return [
        dataclasses.replace(group[0], score=average(scores_of(group)), **changes)
        for group in groups.values()
    ]


def sum_by_item(score: Score) -> Score:
    """Returns the same score with each item listed once, with the sum of its influences."""
    items, item_index = np.unique(score.items, return_inverse=True)
    return Score(score.value, items, np.bincount(item_index, weights=score.influence))


# The metrics. Each takes the ids of the test items, and arrays with an entry for each item.


def item_ids(items: Iterable[Hashable]) -> np.ndarray:
    """Hashes each entity's name, word or pair of words to an id that is the same in every run."""
    hashes = (hashlib.blake2b(repr(item).encode(), digest_size=8).digest() for item in items)
    return np.frombuffer(b"".join(hashes), "<i8")


def mean_over_items(items: np.ndarray, values: np.ndarray) -> Score:
    if len(values) == 0:
        return Score(np.nan)
    value = np.mean(values)
    return Score(float(value), items, influence=(values - value) / len(values))


def f1(items: np.ndarray, is_predicted: np.ndarray, is_true: np.ndarray) -> Score:
    """Returns the F1 of one class: 2 · true positives / (predicted members + true members)."""
    numerator_terms = np.where(is_predicted & is_true, 2.0, 0.0)
    denominator_terms = is_predicted.astype(float) + is_true.astype(float)
    denominator = max(denominator_terms.sum(), 1)
    value = numerator_terms.sum() / denominator
    influence = (numerator_terms - value * denominator_terms) / denominator
    return Score(float(value), items, influence)


def spearman(items: np.ndarray, predictions: np.ndarray, gold: np.ndarray) -> Score:
    if len(gold) < 3 or np.ptp(predictions) == 0 or np.ptp(gold) == 0:
        return Score(np.nan)
    x = _standardised_ranks(predictions)
    y = _standardised_ranks(gold)
    value = np.mean(x * y)
    influence = (x * y - value * (x**2 + y**2) / 2) / len(gold)
    return Score(float(value), items, influence)


def _standardised_ranks(values: np.ndarray) -> np.ndarray:
    ranks = rankdata(values)
    return (ranks - ranks.mean()) / ranks.std()


def average_precision(items: np.ndarray, predictions: np.ndarray, is_true: np.ndarray) -> Score:
    """Returns the mean, over the true items, of the precision of the ranking down to each."""
    if not is_true.any():
        return Score(np.nan)
    # Items with equal predictions share a level. Level 0 has the highest prediction.
    _, level_of_item = np.unique(-predictions, return_inverse=True)
    true_counts = np.bincount(level_of_item, weights=is_true)  # [levels]
    retrieved = np.bincount(level_of_item).cumsum()  # [levels]: the items down to each level.
    precision = true_counts.cumsum() / retrieved
    value = true_counts @ precision / is_true.sum()

    def sum_from_item_down(by_level: np.ndarray) -> np.ndarray:
        return np.cumsum(by_level[::-1])[::-1][level_of_item]

    # Every item dilutes the precision at the true items below it. A true item also raises that
    # precision, and adds its own precision to the mean.
    dilution = sum_from_item_down(true_counts * precision / retrieved)
    gain = sum_from_item_down(true_counts / retrieved) + precision[level_of_item] - value
    influence = (is_true * gain - dilution) / is_true.sum()
    return Score(float(value), items, influence)


# A workdir's scores.json


class StoredScores:
    """Collects a run's records, and stores each batch as it comes, so that scoring can resume.

    A batch has a key, which names a method and all that its scores depend on. The key need not
    identify the run's model, because saving a model removes the file.

    Attributes:
        records: The records that have been added.
        keys: The keys of their batches. metrics.json lists them as `scored`.
    """

    def __init__(self, workdir: "Workdir") -> None:
        self._workdir = workdir
        self._batches = read_score_batches(workdir.path)
        self.records: list[Record] = []
        self.keys: list[str] = []

    def add(self, key: str, compute: Callable[[], list[Record]]) -> None:
        """Adds the batch that is stored under `key`, after computing and storing it if need be."""
        if key not in self._batches:
            self._batches[key] = [record.to_json() for record in compute()]
            contents = {"format_version": SCORES_FORMAT_VERSION, "done": self._batches}
            self._workdir.write_json("scores.json", contents)
        self.records += map(Record.from_json, self._batches[key])
        self.keys.append(key)


def read_records(workdir: Path, keys: Iterable[str]) -> list[Record]:
    """Returns the records that a run stored under `keys`, or none if any batch is missing."""
    batches = read_score_batches(workdir)
    records: list[Record] = []
    for key in keys:
        if key not in batches:
            return []
        records += map(Record.from_json, batches[key])
    return records
