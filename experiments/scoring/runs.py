"""Several runs side by side. Those that differ only in their seed are one method."""

import collections
import dataclasses
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from configs import methods
from embedcore.functions import is_description
from embedcore.progress import STALLED, has_stalled
from experiments.runs import recorded, sweeps
from experiments.runs.flat import by_setting
from experiments.runs.tables import Table
from experiments.scoring import stored
from experiments.scoring.pivots import pivot
from experiments.scoring.records import THIS_MODEL, Record, Score

_PRESETS = {
    "facets": {"Default": "wiki.py", **methods.OF_FACETS},
    "senses": {"Default": "text8.py", **methods.OF_SENSES},
}
# Besides those that shape the model, these settings change a score.
_ALSO_COMPARED = (
    *("gate.vectors", "data.vectors", "evaluation.split", "evaluation.classifiers"),
    *("evaluation.min_members", "evaluation.max_classes", "evaluation.max_train_rows"),
    "evaluation.unknown",
)
_READ_FROM_FILES = ("start", "gate vectors", "entities' vectors", "finish.words")
_MOST_IN_A_NAME = 4  # With more differences, runs are named after the presets nearest to them.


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
    def settings(self) -> dict[str, Any]:
        """What makes its method, with what it says of its equations and its corpus."""
        settings = _compared(self.config)
        settings["equations"] = self.metrics["inputs"]["the equations"]
        if self.kind == "senses":  # For facets, each data set has its own columns instead.
            settings["data"] = self.metrics["data"]["name"]
        return settings

    @property
    def contents(self) -> dict[str, str]:
        """Digests of the files that its settings name."""
        inputs, data = self.metrics["inputs"], self.metrics["data"]
        contents = {key: inputs[key] for key in _READ_FROM_FILES if key in inputs}
        contents = {f"{key} of {data['name']}": value for key, value in contents.items()}
        return contents | {data["name"]: data["fingerprint"][:6]}


def _compared(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in by_setting(config).items()
        if key != "seed" and (recorded.affects_model(key) or key in _ALSO_COMPARED)
    }


def workdirs_in(path: str) -> list[str]:
    """`path` itself, or if it is a sweep's folder, its cells."""
    folder = Path(path).expanduser()
    if (folder / "model.npz").exists() or (folder / "checkpoints").exists():
        return [path]
    finished = {file.parent for file in folder.glob("*/model.npz")}
    for cell in sorted({each.parent for each in folder.glob("*/checkpoints")} - finished):
        print(f"{cell} has not finished, and is left out. Its sweep's command resumes it.")
    cells = dict.fromkeys([*(folder / name for name in sweeps.order_in(folder)), *sorted(finished)])
    return [str(cell) for cell in cells if cell in finished] or [path]


def method_names(runs: Sequence[Run]) -> list[str]:
    """For each run: the settings in which the runs differ, or for a bare model its path."""
    names = {run.path: run.path for run in runs}
    configured = [run for run in runs if "model" in run.config]
    differing = _differing([run.settings for run in configured])
    for run in configured:
        if 0 < len(differing) <= _MOST_IN_A_NAME:
            shown = [_shown(key, run, configured) for key in differing if key in run.settings]
        else:
            preset, changed = _nearest_preset(run)
            # How the data was read and scored is worth naming only where it differs.
            keys = [key for key in changed if key in differing or _is_of_the_method(key)]
            keys += [key for key in differing if key == "data" or key.startswith("evaluation.")]
            shown = [preset, *(_shown(key, run, configured) for key in dict.fromkeys(keys))]
        names[run.path] = ", ".join(shown)

    for name in set(names.values()):
        alike = [run for run in configured if names[run.path] == name]
        changed_files = _differing([run.contents for run in alike])
        for run in alike:
            names[run.path] += "".join(
                f", {key}={run.contents[key]}" for key in changed_files if key in run.contents
            )
    # Two runs of one method with one seed are not two samples of it.
    cells = collections.Counter(
        (names[run.path], run.seed, run.metrics["data"]["name"]) for run in configured
    )
    for run in configured:
        if cells[names[run.path], run.seed, run.metrics["data"]["name"]] > 1:
            names[run.path] = run.path
    return [names[run.path] for run in runs]


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    values = collections.defaultdict(list)
    for each in settings:
        for key, value in each.items():
            values[key].append(value)
    return [key for key, seen in values.items() if any(value != seen[0] for value in seen)]


def _is_of_the_method(key: str) -> bool:
    return not key.startswith(("data.", "evaluation.")) and key not in ("gate.vectors", "data")


def _nearest_preset(run: Run) -> tuple[str, list[str]]:
    """Its name, and the settings in which the run differs from it."""
    differences = {}
    for name, file in _PRESETS[run.kind].items():
        preset = _compared(recorded.plain(methods.preset(file).to_dict())) | {
            "equations": recorded.UNEDITED
        }
        if ("train.solver" in preset) == ("train.solver" in run.settings):
            differences[name] = _differing([preset, run.settings])
    nearest = min(differences, key=lambda name: len(differences[name]))
    return nearest, differences[nearest]


def _shown(key: str, run: Run, runs: Sequence[Run]) -> str:
    value = run.settings[key]
    if is_description(value):  # As "<function hard_e_step, 3f2a1b>".
        name, digest = value.removeprefix("<function ").removesuffix(">").rsplit(", ", 1)
        namesakes = {
            str(each.settings.get(key))
            for each in runs
            if f" {name}," in str(each.settings.get(key))
        }
        detail = run.config.get("argument") or (digest[:6] if len(namesakes) > 1 else "")
        value = f"{name}({detail})" if detail else name
    elif isinstance(value, list):
        value = f"[{', '.join(map(str, value))}]"
    return f"{key}={'default' if value == '' else value}"


def named_records(runs: Sequence[Run]) -> list[Record]:
    """Each run's records under its method's name, and then the baselines that the runs scored."""
    names = method_names(runs)
    models = [
        dataclasses.replace(record, method=name)
        for run, name in zip(runs, names, strict=True)
        for record in run.records
        if record.method == THIS_MODEL
    ]
    # With `evaluation.repeats`, two runs of a method may both have scored a seed.
    models = list({_cell_of(record): record for record in models}.values())

    baselines = collections.defaultdict(list)
    for run, name in zip(runs, names, strict=True):
        for record in run.records:
            if record.method != THIS_MODEL:
                baselines[record.method].append((name, record))
    return models + [each for scored in baselines.values() for each in _once_each(scored, names)]


def _cell_of(record: Record) -> tuple[Any, ...]:
    return record.method, record.data, record.task, record.metric, record.seed


def _once_each(scored: Sequence[tuple[str, Record]], names: Sequence[str]) -> list[Record]:
    """A baseline is one row if all runs that scored it agree. Otherwise it has one for each."""
    values = collections.defaultdict(set)
    for _, record in scored:
        values[_cell_of(record)].add(f"{record.score.value:.4f}")
    is_shared = all(len(seen) == 1 for seen in values.values()) and scored[0][1].method not in names
    records = (
        record
        if is_shared
        else dataclasses.replace(record, method=f"{record.method}, beside {name}")
        for name, record in scored
    )
    return list({_cell_of(record): record for record in records}.values())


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
    descends = "epochs" in train or train.get("solver") == "adagrad"
    return descends and not config.get("start") and has_stalled(logged_losses(history))


def logged_losses(history: Sequence[Mapping[str, Any]]) -> list[float]:
    """As finely as the run logged them."""
    return [loss for step in history for loss in step.get("log", {}).get("loss", [step["loss"]])]


def warn_if_stalled(history: Sequence[Mapping[str, Any]], config: Mapping[str, Any]) -> None:
    if is_stalled(history, config):
        warnings.warn(STALLED, stacklevel=2)
