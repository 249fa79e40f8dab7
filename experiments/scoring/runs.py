"""Several runs side by side. Those that differ only in their seed are one method."""

import collections
import dataclasses
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from embedcore.progress import STALLED, has_stalled
from experiments.runs import recorded, sweeps
from experiments.runs.tables import Table
from experiments.scoring import stored
from experiments.scoring.naming import method_names
from experiments.scoring.pivots import pivot
from experiments.scoring.records import THIS_MODEL, Record, Score, select


@dataclasses.dataclass(frozen=True)
class Run:
    """A workdir, or a model or a file of vectors that has none."""

    path: str
    records: Sequence[Record]
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # As in config.json.
    metrics: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # As in metrics.json.

    @classmethod
    def open(cls, path: str) -> "Run":
        folder = Path(path).expanduser()
        folder = folder.parent if folder.name == "model.npz" else folder
        made = recorded.of_model(folder) if folder.is_dir() else None
        if made is None:
            return cls(path, [])
        file = folder / "metrics.json"
        metrics = json.loads(file.read_bytes()) if file.exists() else {}
        records = stored.records_of(folder, metrics)
        return cls(
            path,
            records,
            made["config"],
            metrics | {"data": made["data"], "inputs": made["inputs"]},
        )

    @property
    def kind(self) -> str:
        return "facets" if "gate" in self.config else "senses"

    @property
    def seed(self) -> int:
        return self.config.get("seed", 0)

    @property
    def data_name(self) -> str:
        return self.metrics["data"]["name"]

    @property
    def own_scores(self) -> dict[Any, str]:
        return _rounded(select(self.records, method=THIS_MODEL))


def workdirs_in(path: str) -> list[str]:
    """`path` itself, or if it is a sweep's folder, its runs in the order that they were given."""
    folder = Path(path).expanduser()
    if (folder / "model.npz").exists() or (folder / "checkpoints").exists():
        return [path]
    begun = {
        each.parent for name in ("model.npz", "checkpoints") for each in folder.glob(f"*/{name}")
    }
    finished = []
    for run in dict.fromkeys(
        [*(folder / name for name in sweeps.order_in(folder)), *sorted(begun)]
    ):
        if (run / "model.npz").exists():
            finished.append(str(run))
        else:
            print(f"{run} has diverged or not yet finished, so it is not in the tables.")
    return finished or [path]


def named_records(runs: Sequence[Run]) -> list[Record]:
    """Each run's records under its method's name, and then the baselines that the runs scored."""
    names = method_names(runs)
    models = [
        dataclasses.replace(record, method=name)
        for run, name in zip(runs, names, strict=True)
        for record in run.records
        if record.method == THIS_MODEL
    ]
    models = _once_each(models)  # Two runs of a method may both have scored a seed.

    # By baseline, and then by the method beside which it was scored.
    baselines: dict[str, dict[str, list[Record]]] = collections.defaultdict(dict)
    for run, name in zip(runs, names, strict=True):
        for record in run.records:
            if record.method != THIS_MODEL:
                baselines[record.method].setdefault(name, []).append(record)
    return models + [
        record
        for baseline, beside in baselines.items()
        for record in _baseline_rows(baseline, beside, is_taken=baseline in names)
    ]


def _place(record: Record) -> tuple[Any, ...]:
    return record.method, record.data, record.task, record.metric, record.seed


def _once_each(records: Sequence[Record]) -> list[Record]:
    return list({_place(record): record for record in records}.values())


def _rounded(records: Sequence[Record]) -> dict[Any, str]:
    return {_place(record): f"{record.score.value:.4f}" for record in records}


def _baseline_rows(
    baseline: str, beside: Mapping[str, Sequence[Record]], is_taken: bool
) -> list[Record]:
    """One row, unless the methods' runs disagree on it, as they do if they differ in dimensions.

    `is_taken` says that one of the methods has the baseline's name.
    """
    rows: dict[str, list[Record]] = {}  # By the first method that each stands beside.
    for method, records in beside.items():
        scores = _rounded(records)
        agreeing = (
            first
            for first, row in rows.items()
            if all(scores.get(place, value) == value for place, value in _rounded(row).items())
        )
        rows.setdefault(next(agreeing, method), []).extend(records)
    if len(rows) == 1 and not is_taken:
        return _once_each(*rows.values())
    return [
        dataclasses.replace(record, method=f"{baseline}, beside {method}")
        for method, row in rows.items()
        for record in _once_each(row)
    ]


def summary(runs: Sequence[Run], records: Sequence[Record]) -> Table:
    """The headline scores, with a verdict for each method against the first."""
    names = method_names(runs)
    headlines = [record for record in records if record.headline]
    has_several_sets = len({record.data for record in headlines}) > 1
    headlines = [dataclasses.replace(record, note="", known="") for record in headlines]
    if not headlines:
        headlines = [
            _final_loss(run, name)
            for run, name in zip(runs, names, strict=True)
            if run.metrics.get("history")
        ]
        headlines = _once_each(headlines)

    def column_of(record: Record) -> str:
        return f"{record.data}, {record.headline}" if has_several_sets else record.headline

    table = pivot(headlines, "Summary", column_of, with_verdicts=True, may_turn=False)
    stalled = dict.fromkeys(
        name
        for run, name in zip(runs, names, strict=True)
        if is_stalled(run.metrics.get("history", ()), run.config)
    )
    notes = [table.note, *(f"The loss of {name} hardly left its start." for name in stalled)]
    return dataclasses.replace(table, note=" ".join(filter(None, notes)))


def _final_loss(run: Run, name: str) -> Record:
    return Record(
        method=name,
        data="",
        task="Training",
        metric="Final loss",
        seed=run.seed,
        score=Score(run.metrics["history"][-1]["loss"]),
        headline="Final loss",
        note="There is nothing to score on. Losses compare only under one objective.",
    )


def is_stalled(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> bool:
    """Only gradient descent from a random start can fail to move."""
    train = config.get("train", {})
    is_of_senses = "epochs" in train
    descends = is_of_senses or train.get("solver") == "adagrad"
    return descends and not config.get("start") and has_stalled(logged_losses(history))


def logged_losses(history: Sequence[Mapping[str, Any]]) -> list[float]:
    """As finely as the run logged them."""
    return [loss for step in history for loss in step.get("log", {}).get("loss", [step["loss"]])]


def warn_if_stalled(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> None:
    if is_stalled(history, config):
        warnings.warn(STALLED, stacklevel=2)
