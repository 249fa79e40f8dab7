"""Reads finished runs, and puts them side by side.

Runs that differ only in their seed are one *method*, and one row of a table. `Run.open` reads a
run, `with_method_names` decides which runs are one method and what to call it, `named_records`
gathers the runs' records under those names, and `summary_table` makes the table of headline scores.
"""

import collections
import dataclasses
import functools
import json
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from configs.common import loading
from configs.common.tracking import flatten_sections
from embedcore.archive import RUN_JSON_PREFIX, read_first_bytes, write_json
from embedcore.errors import require
from embedcore.fingerprints import DESCRIPTION_PREFIX, is_description
from experiments.data.cache import digest
from experiments.runs import run_settings
from experiments.runs.tables import Table
from experiments.runs.training import is_stalled
from experiments.scoring.pivots import pivot, prefix_data_sets
from experiments.scoring.records import (
    THIS_MODEL,
    Record,
    Score,
    read_records,
    select,
    without_repeats,
)


@dataclasses.dataclass(frozen=True)
class Run:
    """A finished workdir. A lone model or file of vectors is a Run with no config or metrics."""

    path: str
    records: Sequence[Record]
    config: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # As in config.json.
    metrics: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # As in metrics.json.
    method: str = ""  # Set by `with_method_names`, since it depends on the runs beside this one.

    @classmethod
    def open(cls, path: str) -> "Run":
        """Reads a workdir's config and scores. A path outside any workdir gives neither."""
        folder = Path(path).expanduser()
        if folder.name == "model.npz":
            folder = folder.parent
        description = run_settings.read_model_record(folder) if folder.is_dir() else None
        if description is None:
            return cls(path, records=[])
        metrics_file = folder / "metrics.json"
        metrics = json.loads(metrics_file.read_bytes()) if metrics_file.exists() else {}
        return cls(
            path,
            records=read_records(folder, metrics.get("scored", ())),
            config=description["config"],
            metrics=metrics | {"data": description["data"], "inputs": description["inputs"]},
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


# A sweep's folder

# This file lists a sweep's runs in the order that they were given. Verdicts are against the first.
_ORDER_FILE = "sweep.json"


def workdirs_in(path: str) -> list[str]:
    """Returns the finished runs of a sweep's folder, in order, or else `path` alone."""
    folder = Path(path).expanduser()
    if (folder / "model.npz").exists() or (folder / "checkpoints").exists():
        return [path]
    listed = [folder / name for name in _read_order(folder)]
    begun = {file.parent for file in [*folder.glob("*/model.npz"), *folder.glob("*/checkpoints")]}
    finished = []
    for workdir in dict.fromkeys(listed + sorted(begun)):
        if (workdir / "model.npz").exists():
            finished.append(str(workdir))
        else:
            print(f"{workdir} is not in the tables, since it has not finished or has diverged.")
    return finished or [path]


def record_sweep_order(folder: Path, names: list[str]) -> None:
    """Appends the names of a sweep's new runs to its folder's list of runs."""
    earlier_names = _read_order(folder)
    require(
        earlier_names or not (folder / _ORDER_FILE).exists(),
        f"{folder} has a {_ORDER_FILE} that no sweep wrote. Choose another --workdir, or move it "
        "away.",
    )
    folder.mkdir(parents=True, exist_ok=True)
    all_names = list(dict.fromkeys(earlier_names + names))
    write_json(folder / _ORDER_FILE, {"format_version": 1, "cells": all_names})


def _read_order(folder: Path) -> list[str]:
    """Returns a folder's list of runs. It is empty if the file is missing, or is not a sweep's."""
    if not read_first_bytes(folder / _ORDER_FILE).startswith(RUN_JSON_PREFIX):
        return []
    return json.loads((folder / _ORDER_FILE).read_bytes())["cells"]


# Several runs in one table


def summary_table(runs: Sequence[Run], records: Sequence[Record]) -> Table:
    """Returns the table of headline scores, with a verdict for each method against the first.

    `records` are the runs' `named_records`. If none is a headline, the table shows final losses.
    """
    runs = with_method_names(runs)
    headlines = [
        dataclasses.replace(record, note="", known="")
        for record in records
        if record.headline and not math.isnan(record.score.value)
    ]
    if not headlines:
        headlines = without_repeats(_final_loss(run) for run in runs if run.metrics.get("history"))
    table = pivot(
        prefix_data_sets(headlines),
        "Summary",
        column_of=lambda record: record.headline,
        with_verdicts=True,
        may_transpose=False,
    )
    stalled = [run.method for run in runs if is_stalled(run.metrics.get("history", ()), run.config)]
    notes = [table.note]
    notes += [
        f"The loss of {method} barely changed during training." for method in dict.fromkeys(stalled)
    ]
    return dataclasses.replace(table, note=" ".join(filter(None, notes)))


def _final_loss(run: Run) -> Record:
    return Record(
        method=run.method,
        data="",
        task="Training",
        metric="Final loss",
        seed=run.seed,
        score=Score(run.metrics["history"][-1]["loss"]),
        headline="Final loss",
        note="There is nothing to score on, such as data.label_columns or a benchmark. Losses are "
        "comparable only between runs with the same objective.",
    )


def named_records(runs: Sequence[Run]) -> list[Record]:
    """Returns the records of each run's model under its method's name, and then the baselines'."""
    runs = with_method_names(runs)
    model_records = []
    # By baseline, and then by the method whose runs scored that baseline.
    baseline_records: dict[str, dict[str, list[Record]]] = collections.defaultdict(dict)
    for run in runs:
        for record in run.records:
            if record.method == THIS_MODEL:
                model_records.append(dataclasses.replace(record, method=run.method))
            else:
                baseline_records[record.method].setdefault(run.method, []).append(record)

    records = without_repeats(model_records)  # Two runs of a method may both have scored a seed.
    methods = {run.method for run in runs}
    for baseline, by_method in baseline_records.items():
        rows = _baseline_rows(by_method)
        needs_qualifier = len(rows) > 1 or baseline in methods
        for method, row in rows.items():
            name = f"{baseline}, beside {method}" if needs_qualifier else baseline
            records += [dataclasses.replace(record, method=name) for record in without_repeats(row)]
    return records


def _baseline_rows(by_method: Mapping[str, Sequence[Record]]) -> dict[str, list[Record]]:
    """Merges one baseline's records, from several methods' runs, into as few rows as agree.

    The runs disagree if they differ in their dimensions, for example. Each row's key is the first
    method whose runs scored it.
    """
    rows: dict[str, list[Record]] = {}
    for method, records in by_method.items():
        for row in rows.values():
            if _scores_agree(row, records):
                row.extend(records)
                break
        else:
            rows[method] = list(records)
    return rows


def _scores_agree(first: Iterable[Record], second: Iterable[Record]) -> bool:
    """Returns whether every score that is in both lists is the same, to four decimals."""

    def rounded(records: Iterable[Record]) -> dict[Hashable, str]:
        return {record.identity: f"{record.score.value:.4f}" for record in records}

    return not _differing_keys([rounded(first), rounded(second)])


# Naming the methods

_PRESETS = {
    "facets": {"Default": "wiki.py", **loading.FACET_METHODS, "MoEGloVe pilot": "wiki_pilot.py"},
    "senses": {"Default": "text8.py", **loading.SENSE_METHODS, "GM_KL pilot": "text8_pilot.py"},
}
_MAX_SETTINGS_IN_NAME = 4  # If more settings differ, each run is named after its nearest preset.
# Besides the settings that shape the model, these change a score.
_ALSO_COMPARED = (
    "gate.vectors",
    "data.vectors",
    "evaluation.split",
    "evaluation.classifiers",
    "evaluation.min_members",
    "evaluation.max_classes",
    "evaluation.max_train_rows",
    "evaluation.unknown",
)
# Settings that begin like this only locate or score the data. A name has them if the runs differ
# in them, but not merely because they depart from a preset.
_NOT_OF_THE_METHOD = (
    "gate.vectors",
    "data.vectors",
    "data.name_column",
    "data.text_columns",
    "evaluation.",
)
_INPUTS_FROM_FILES = ("start", "gate vectors", "entities' vectors", "finish.words")


def with_method_names(runs: Sequence[Run]) -> list[Run]:
    """Returns the runs with `method` set, so that several tables need to name them only once."""
    names = method_names(runs)
    return [dataclasses.replace(run, method=name) for run, name in zip(runs, names, strict=True)]


def method_names(runs: Sequence[Run]) -> list[str]:
    """Returns a name for each run. Two runs share a name only if they differ just in their seed.

    A model that has no workdir is named by its path. Runs that are named already keep their names.
    """
    if all(run.method for run in runs):
        return [run.method for run in runs]
    workdirs = [run for run in runs if "model" in run.config]
    differing = _differing_keys([_run_settings(run) for run in workdirs])
    runs_by_name = collections.defaultdict(list)
    for run in workdirs:
        runs_by_name[_name_by_settings(run, differing)].append(run)

    # Equal settings may still stand for different code or files, whose digests then join the name.
    name_by_path = {}
    for name, namesakes in runs_by_name.items():
        all_digests = [_content_digests(run) for run in namesakes]
        differing_contents = _differing_keys(all_digests)
        for run, digests in zip(namesakes, all_digests, strict=True):
            suffixes = [f"{key} #{digests[key]}" for key in differing_contents if key in digests]
            name_by_path[run.path] = ", ".join([name, *suffixes])

    # A repeat of a seed is no further sample. If its scores differ, it counts as another method.
    first_records: dict[tuple[str, int, str], list[Record]] = {}
    for run in workdirs:
        records = select(run.records, method=THIS_MODEL)
        first = first_records.setdefault((name_by_path[run.path], run.seed, run.data_name), records)
        if not _scores_agree(first, records):
            name_by_path[run.path] += f", in {run.path}"
    return [name_by_path.get(run.path, run.path) for run in runs]


def _name_by_settings(run: Run, differing: Sequence[str]) -> str:
    """Names a run by its values of the `differing` settings, or else by its nearest preset."""
    settings = _run_settings(run)
    if differing and len(differing) <= _MAX_SETTINGS_IN_NAME:
        parts = []
        keys = [key for key in differing if key in settings]
    else:
        preset, departures = _nearest_preset(settings, run.kind)
        parts = [preset]
        keys = [
            key for key in departures if key in differing or not key.startswith(_NOT_OF_THE_METHOD)
        ]
        if "data" in differing:
            keys.append("data")
    for key in keys:
        parts.append(f"{key}={_format_setting(key, settings[key], run.config.get('argument'))}")
    return ", ".join(parts)


def _nearest_preset(settings: Mapping[str, Any], kind: str) -> tuple[str, list[str]]:
    """Returns the name of the preset that is most like `settings`, and the keys that differ."""
    departures = {}
    for name, file in _PRESETS[kind].items():
        preset = _preset_settings(file)
        # Of the two algorithms for facets, only the paper's has a solver.
        is_same_algorithm = ("train.solver" in preset) == ("train.solver" in settings)
        if is_same_algorithm:
            departures[name] = _differing_keys([preset, settings])
    nearest = min(departures, key=lambda name: len(departures[name]))
    return nearest, departures[nearest]


def _format_setting(key: str, value: object, config_argument: str | None) -> str:
    if is_description(value):  # A user's function, as in "<function hard_e_step, 3f2a1b>".
        function, _, _ = str(value).removeprefix(DESCRIPTION_PREFIX).rpartition(", ")
        return f"{function}({config_argument})" if config_argument else function
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    if value == "":
        return "built-in" if key.startswith(("train.", "gate.")) else "none"
    return str(value)


def _run_settings(run: Run) -> dict[str, Any]:
    settings = _compared_settings(run.config, run.metrics["inputs"][run_settings.EQUATIONS])
    if run.kind == "senses":  # For facets, each data set has its own columns instead.
        settings["data"] = run.data_name
    return settings


@functools.cache
def _preset_settings(file: str) -> Mapping[str, Any]:
    return _compared_settings(
        run_settings.to_json_types(loading.load_preset(file).to_dict()), run_settings.UNEDITED
    )


def _compared_settings(config: Mapping[str, Any], equation_edits: str) -> dict[str, Any]:
    """Returns the settings that tell methods apart. An edit to the equations counts as one."""
    settings = {
        key: value
        for key, value in flatten_sections(config).items()
        if key != "seed" and (run_settings.affects_model(key) or key in _ALSO_COMPARED)
    }
    settings["equations"] = equation_edits
    return settings


def _content_digests(run: Run) -> dict[str, str]:
    """Returns short digests of a run's data, of the files that it read and of users' functions."""
    inputs = run.metrics["inputs"]
    contents = {
        f"{key} of {run.data_name}": inputs[key] for key in _INPUTS_FROM_FILES if key in inputs
    }
    contents[f"texts of {run.data_name}"] = run.metrics["data"]["fingerprint"]
    contents |= {key: value for key, value in _run_settings(run).items() if is_description(value)}
    return {key: digest([value])[:6] for key, value in contents.items()}


def _differing_keys(mappings: Sequence[Mapping[Any, Any]]) -> list[Any]:
    """Returns the keys that have more than one value among the mappings.

    A missing key is no difference: a setting that a run lacks belongs to another release or method.
    """
    values_by_key = collections.defaultdict(list)
    for mapping in mappings:
        for key, value in mapping.items():
            values_by_key[key].append(value)
    return [
        key for key, values in values_by_key.items() if any(value != values[0] for value in values)
    ]
