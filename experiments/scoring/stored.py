"""A workdir's scores.json. Each method's records are kept as they come, so that scoring resumes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.scoring.records import Record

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
