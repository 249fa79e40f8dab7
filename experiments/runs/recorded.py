"""What a workdir records of its run: the settings, the data, the other inputs and the history."""

import copy
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from configs.tracking import fill_unset
from embedcore import functions
from embedcore.archive import PathLike
from embedcore.errors import require
from experiments.runs import checkpoints
from experiments.runs.flat import flatten
from experiments.runs.migrations import migrated
from experiments.runs.models import load_model, model_file
from experiments.runs.ownership import require_no_strangers

Record = dict[str, Any]  # Of "config", "data", "inputs" and perhaps "history".

# Settings that change no result. The data is known by its fingerprint, wherever it is kept.
_IGNORED = (
    *("overwrite", "checkpoint_seconds", "tensorboard"),
    *("data.default", "data.name", "data.path", "data.encoding"),
    *("data.vectors_encoding", "data.pairs_encoding"),
)
# Settings that change the scores or the report, but not the model.
SCORING = (
    *("evaluate", "evaluation", "study", "report_text", "data.labels", "data.labels_encoding"),
    *("data.label_columns", "data.label_separators", "data.coordinate_columns"),
)
# Choices that keep text out of the results. They last until the user says otherwise.
_PRIVATE = {"report_text": False, "finish.examples": 0}


def plain(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no NaN, so that becomes null."""
    if callable(value):
        return functions.describe(value)
    if dataclasses.is_dataclass(value):
        return plain(vars(value))
    if isinstance(value, Mapping):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if hasattr(value, "dtype"):
        return plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def is_under(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def affects_model(key: str) -> bool:
    """Whether a setting shapes the model, as opposed to locating the data or scoring it."""
    return not is_under(key, (*_IGNORED, *SCORING, "gate.vectors", "data.vectors"))


def of_model(workdir: Path) -> Record | None:
    """The run that wrote the model. It has a history once it has been scored too."""
    config, metrics = (_read(workdir / name) for name in ("config.json", "metrics.json"))
    try:
        keys = ["data", "inputs", "history"] if "history" in metrics else []
        record = {key: metrics[key] for key in keys} | config.pop("trained_on", {})
        version = config.pop("format_version")
        return migrated({"config": config, "data": record["data"], **record}, version)
    except KeyError:
        return None


def of_checkpoint(workdir: Path) -> Record | None:
    return next((record for _, record in checkpoints.records(workdir / "checkpoints")), None)


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}


def changes(then: Record, now: Record) -> dict[str, tuple[Any, Any]]:
    """Each setting or input that differs, with both values.

    An input with the name of a setting, such as `start`, is what that setting's file holds.
    """
    shared = then["inputs"].keys() & now["inputs"].keys()
    old, new = (
        flatten(run["config"]) | {key: run["inputs"][key] for key in shared} for run in (then, now)
    )
    # A setting that only one side has came or went with an upgrade, and is not the user's.
    keys = (key for key in new if key in old and not is_under(key, _IGNORED))
    return {key: (old[key], new[key]) for key in keys if old[key] != new[key]}


def _settings(workdir: Path) -> dict[str, Any]:
    made, saved = of_model(workdir), of_checkpoint(workdir)
    # Finishing and scoring can be redone with other settings, which no checkpoint records.
    is_current = made and (not saved or made.get("history", saved["history"]) == saved["history"])
    latest = made if is_current else saved
    return flatten(latest["config"]) if latest else {}


def private_settings(workdir: Path) -> dict[str, Any]:
    settings = _settings(workdir)
    return {key: value for key, value in _PRIVATE.items() if settings.get(key) == value}


def with_recorded_settings(config: ConfigDict, workdir: PathLike) -> ConfigDict:
    """A copy of `config` whose unset settings are those of the run in `workdir`, if it has one."""
    config, folder = copy.deepcopy(config), Path(workdir).expanduser()
    require_no_strangers(folder)  # Now, because reading the data may take hours.
    recorded = {} if config.overwrite else _settings(folder)
    shaping = {key: value for key, value in recorded.items() if affects_model(key)}
    if kept := fill_unset(config, shaping | private_settings(folder)):
        print(f"Keeping the settings that {workdir} began with: {', '.join(kept)}.")
    return config


def open_start(config: ConfigDict, workdir: PathLike) -> Any:
    """The model at `config.start`. Its way of reading and its privacy fill the unset settings."""
    folder, start = model_file(config.start).resolve().parent, load_model(config.start)
    require(
        folder != Path(workdir).expanduser().resolve(),
        f"start is the model in {workdir}, which this run would replace. Choose another --workdir.",
    )
    reading = {"tokenizer": start.tokenizer.name, "strip_markup": start.tokenizer.strip_markup}
    fill_unset(
        config, {f"data.{key}": own for key, own in reading.items()} | private_settings(folder)
    )
    return start
