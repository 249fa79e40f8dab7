"""A finished run as a comparison reads it: its settings, its history and its scores."""

import collections
import dataclasses
import json
import math
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from configs.common import loading
from configs.common.tracking import by_setting
from embedcore.archive import RUN_JSON_PREFIX, read_first_bytes, write_json
from embedcore.errors import require
from embedcore.fingerprints import DESCRIPTION_PREFIX, is_description
from embedcore.progress import STALLED_WARNING, has_stalled
from experiments.data.cache import digest
from experiments.runs import recorded
from experiments.runs.console import Table
from experiments.scoring import records as stored
from experiments.scoring.pivots import pivot
from experiments.scoring.records import THIS_MODEL, Record, Score, once_each, rounded, select

_ORDER = "sweep.json"  # A sweep's runs, as they were given. Verdicts are against the first.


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
        return rounded(select(self.records, method=THIS_MODEL))


def workdirs_in(path: str) -> list[str]:
    """`path` itself, or if it is a sweep's folder, its runs in the order that they were given."""
    folder = Path(path).expanduser()
    if (folder / "model.npz").exists() or (folder / "checkpoints").exists():
        return [path]
    begun = {
        each.parent for name in ("model.npz", "checkpoints") for each in folder.glob(f"*/{name}")
    }
    finished = []
    for run in dict.fromkeys([*(folder / name for name in _order_in(folder)), *sorted(begun)]):
        if (run / "model.npz").exists():
            finished.append(str(run))
        else:
            print(f"{run} has diverged or not yet finished, so it is not in the tables.")
    return finished or [path]


def _order_in(folder: Path) -> list[str]:
    """The runs that the sweeps there were asked for. Empty if the file is not a sweep's."""
    if not read_first_bytes(folder / _ORDER).startswith(RUN_JSON_PREFIX):
        return []
    return json.loads((folder / _ORDER).read_bytes())["cells"]


def note_order(folder: Path, names: list[str]) -> None:
    require(
        _order_in(folder) or not (folder / _ORDER).exists(),
        f"{folder} has a {_ORDER} that no sweep wrote. Choose another --workdir, or move it away.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_json(
        folder / _ORDER,
        {"format_version": 1, "cells": [*dict.fromkeys([*_order_in(folder), *names])]},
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
        warnings.warn(STALLED_WARNING, stacklevel=2)


# MERGED from experiments/scoring/naming.py
# Which runs are one method, and what a table calls it.


_PRESETS = {
    "facets": {"Default": "wiki.py", **loading.OF_FACETS, "MoEGloVe pilot": "wiki_pilot.py"},
    "senses": {"Default": "text8.py", **loading.OF_SENSES, "GM_KL pilot": "text8_pilot.py"},
}
# Besides those that shape the model, these settings change a score.
_ALSO_COMPARED = (
    *("gate.vectors", "data.vectors", "evaluation.split", "evaluation.classifiers"),
    *("evaluation.min_members", "evaluation.max_classes", "evaluation.max_train_rows"),
    "evaluation.unknown",
)
# These only locate the data, so they are named only if the runs differ in them.
_NOT_OF_THE_METHOD = ("gate.vectors", "data.vectors", "data.name_column", "data.text_columns")
_READ_FROM_FILES = ("start", "gate vectors", "entities' vectors", "finish.words")
_MOST_IN_A_NAME = 4  # With more differences, runs are named after the presets nearest to them.


def method_names(runs: Sequence[Run]) -> list[str]:
    """A name for each run. Two runs share one only if they differ in nothing but their seed.

    A model that has no workdir is named by its path.
    """
    configured = [run for run in runs if "model" in run.config]
    differing = _differing([_settings(run) for run in configured])
    names = {run.path: run.path for run in runs}
    alike = collections.defaultdict(list)
    for run in configured:
        alike[_by_settings(run, differing)].append(run)
    for name, group in alike.items():
        # Equal names may still hide other code or other files, which their digests then show.
        hidden = _differing([_digests(run) for run in group])
        for run in group:
            digests = _digests(run)
            shown = [f"{key} #{digests[key]}" for key in hidden if key in digests]
            names[run.path] = ", ".join([name, *shown])

    # A repeat of a seed is no further sample. If it scores otherwise, it is another method.
    first_scores: dict[tuple[str, int, str], dict[Any, str]] = {}
    for run in configured:
        scores = run.own_scores
        first = first_scores.setdefault((names[run.path], run.seed, run.data_name), scores)
        if any(first.get(key, value) != value for key, value in scores.items()):
            names[run.path] += f", in {run.path}"
    return [names[run.path] for run in runs]


def _settings(run: Run) -> dict[str, Any]:
    settings = _compared(run.config) | {"equations": run.metrics["inputs"][recorded.EQUATIONS]}
    if run.kind == "senses":  # For facets, each data set has its own columns instead.
        settings["data"] = run.data_name
    return settings


def _compared(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in by_setting(config).items()
        if key != "seed" and (recorded.affects_model(key) or key in _ALSO_COMPARED)
    }


def _digests(run: Run) -> dict[str, str]:
    """Of the run's data, of the files that its settings name, and of its own functions."""
    inputs = run.metrics["inputs"]
    contents = {key: inputs[key] for key in _READ_FROM_FILES if key in inputs}
    contents["texts"] = run.metrics["data"]["fingerprint"]
    contents = {f"{key} of {run.data_name}": value for key, value in contents.items()}
    contents |= {key: value for key, value in _settings(run).items() if is_description(value)}
    return {key: digest([value])[:6] for key, value in contents.items()}


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that have two values. One that a run lacks came with another release or method."""
    values = collections.defaultdict(list)
    for each in settings:
        for key, value in each.items():
            values[key].append(value)
    return [key for key, seen in values.items() if any(value != seen[0] for value in seen)]


def _by_settings(run: Run, differing: Sequence[str]) -> str:
    settings = _settings(run)
    if 0 < len(differing) <= _MOST_IN_A_NAME:
        return ", ".join(_shown(key, run) for key in differing if key in settings)
    preset, departures = _nearest_preset(run)
    keys = [
        key
        for key in departures
        if key in differing or not key.startswith((*_NOT_OF_THE_METHOD, "evaluation."))
    ]
    if "data" in differing:
        keys.append("data")
    return ", ".join([preset, *(_shown(key, run) for key in keys)])


def _nearest_preset(run: Run) -> tuple[str, list[str]]:
    """Its name, and the settings in which the run departs from it."""
    settings, departures = _settings(run), {}
    for name, file in _PRESETS[run.kind].items():
        preset = _compared(recorded.plain(loading.preset(file).to_dict()))
        # Of the two algorithms for facets, only the paper's has a solver.
        if ("train.solver" in preset) == ("train.solver" in settings):
            departures[name] = _differing([preset | {"equations": recorded.UNEDITED}, settings])
    nearest = min(departures, key=lambda name: len(departures[name]))
    return nearest, departures[nearest]


def _shown(key: str, run: Run) -> str:
    value = _settings(run)[key]
    if is_description(value):  # As in "<function hard_e_step, 3f2a1b>".
        value = value.removeprefix(DESCRIPTION_PREFIX).rpartition(", ")[0]
        if argument := run.config.get("argument"):
            value += f"({argument})"
    elif isinstance(value, list):
        value = f"[{', '.join(map(str, value))}]"
    elif value == "":
        value = "built-in" if key.startswith(("train.", "gate.")) else "none"
    return f"{key}={value}"


# MERGED from experiments/scoring/side_by_side.py
# Several runs in one table. Those that differ only in their seed are one method.


def named_records(runs: Sequence[Run]) -> list[Record]:
    """Each run's records under its method's name, and then the baselines that the runs scored."""
    names = method_names(runs)
    models = [
        dataclasses.replace(record, method=name)
        for run, name in zip(runs, names, strict=True)
        for record in run.records
        if record.method == THIS_MODEL
    ]
    models = once_each(models)  # Two runs of a method may both have scored a seed.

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


def _baseline_rows(
    baseline: str, beside: Mapping[str, Sequence[Record]], is_taken: bool
) -> list[Record]:
    """One row, unless the methods' runs disagree on it, as they do if they differ in dimensions.

    `is_taken` says that one of the methods has the baseline's name.
    """
    rows: dict[str, list[Record]] = {}  # By the first method that each stands beside.
    for method, records in beside.items():
        scores = rounded(records)
        agreeing = (
            first
            for first, row in rows.items()
            if all(scores.get(place, value) == value for place, value in rounded(row).items())
        )
        rows.setdefault(next(agreeing, method), []).extend(records)
    if len(rows) == 1 and not is_taken:
        return once_each(*rows.values())
    return [
        dataclasses.replace(record, method=f"{baseline}, beside {method}")
        for method, row in rows.items()
        for record in once_each(row)
    ]


def summary(runs: Sequence[Run], records: Sequence[Record]) -> Table:
    """The headline scores, with a verdict for each method against the first."""
    names = method_names(runs)
    headlines = [record for record in records if record.headline]
    headlines = [record for record in headlines if not math.isnan(record.score.value)]
    has_several_sets = len({record.data for record in headlines}) > 1
    headlines = [dataclasses.replace(record, note="", known="") for record in headlines]
    if not headlines:
        headlines = [
            _final_loss(run, name)
            for run, name in zip(runs, names, strict=True)
            if run.metrics.get("history")
        ]
        headlines = once_each(headlines)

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
