"""A finished run as a comparison reads it: its settings, its history and its scores."""

import dataclasses
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from embedcore.errors import require
from embedcore.progress import STALLED, has_stalled
from embedcore.workdirs import RESULT_START, start_of, write_json
from experiments.runs import recorded
from experiments.scoring import stored
from experiments.scoring.records import THIS_MODEL, Record, rounded, select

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
    if not start_of(folder / _ORDER).startswith(RESULT_START):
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
        warnings.warn(STALLED, stacklevel=2)
