"""A run's folder: who may write to it, what it may resume, and its results."""

import contextlib
import dataclasses
import json
import math
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict

from embedcore import functions
from embedcore.archive import PathLike, replacing, require_whole
from embedcore.errors import InputError, require, require_at_least
from experiments.data.sources import Source
from experiments.runs import checkpoints
from experiments.runs.devices import gather, on_first_process
from experiments.runs.flat import flatten
from experiments.runs.lock import Lock
from experiments.runs.ownership import remove_leftovers, require_no_strangers
from experiments.runs.tables import Table
from experiments.runs.waiting import waiting

__all__ = ["Workdir"]

FORMAT_VERSION = 1

History = list[dict[str, Any]]

# Settings that change no result. The data is known by its fingerprint, wherever it is kept.
_IGNORED = (
    *("format_version", "overwrite", "checkpoint_seconds", "tensorboard"),
    *("data.default", "data.name", "data.path", "data.encoding"),
    *("data.vectors_encoding", "data.pairs_encoding"),
)
# Settings that change the evaluation, but not the training.
_FREE = (
    *("evaluate", "data.labels", "data.labels_encoding", "data.label_columns"),
    *("data.label_separators", "data.coordinate_columns", "report_text"),
)
_WAYS_OUT = "Choose another --workdir, or replace that run with --config.overwrite."


def _plain(value: Any) -> Any:
    """`value` in JSON's own types. JSON has no NaN, so that becomes null."""
    if callable(value):
        return functions.describe(value)
    if dataclasses.is_dataclass(value):
        return _plain(vars(value))
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    if hasattr(value, "dtype"):
        return _plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_under(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def affects_model(key: str) -> bool:
    """Whether a setting shapes the model, as opposed to locating the data or scoring it."""
    return not _is_under(key, (*_IGNORED, *_FREE, "evaluation", "study", "gate.vectors"))


def recorded_config(path: Path) -> dict[str, Any] | None:
    """The settings of the run in the workdir `path`, finished or not."""
    finished = _finished_run(path)
    _, saved = next(checkpoints.records(path / "checkpoints"), (None, None))
    # Finishing can be redone with other settings, which the checkpoint does not record.
    is_current = finished and not (saved and saved["history"] != finished["history"])
    latest = finished if is_current else saved
    return latest["config"] if latest else None


def _finished_run(path: Path) -> dict[str, Any] | None:
    try:
        metrics, config = (
            json.loads((path / name).read_bytes()) for name in ["metrics.json", "config.json"]
        )
        return {"config": config} | {key: metrics[key] for key in ["data", "inputs", "history"]}
    except (FileNotFoundError, NotADirectoryError, ValueError, KeyError, TypeError):
        return None


class Workdir:
    """Holds the folder for one run, and refuses it if it has another run's work in it.

    Args:
        grows: The setting that may be raised to continue a run, such as "train.epochs".
        free: Settings or sections that training doesn't depend on.
        inputs: Facts outside the config that training does depend on.
        before: The values of settings that an earlier release did not record.
    """

    def __init__(
        self,
        path: PathLike,
        config: ConfigDict,
        source: Source,
        grows: str = "",
        free: Sequence[str] = (),
        inputs: Mapping[str, str] | None = None,
        before: Mapping[str, Any] | None = None,
    ) -> None:
        require_at_least(0, checkpoint_seconds=config.checkpoint_seconds)
        require("://" not in str(path), f"The workdir {path} is an address. Mount it as a folder.")
        self.path = Path(path).expanduser()
        self.checkpoint_seconds: float = config.checkpoint_seconds
        self.curves = self.path / "tensorboard" if config.get("tensorboard") else None
        self.is_finished = False
        self._run = _plain({"config": config.to_dict(), "data": source, "inputs": inputs or {}})
        self._grows, self._free, self._overwrite = grows, (*_FREE, *free), config.overwrite
        self._checkpoints, self._lock = self.path / "checkpoints", Lock(self.path)
        self._before = _plain(before or {})
        self._resumes = False
        self._last_good: Path | None = None
        self._saved_model: Any = None

    def __enter__(self) -> "Workdir":
        try:
            on_first_process(self._claim)
            self._inspect()
        except BaseException:
            self.__exit__()
            raise
        for key, value in flatten(self._run["config"]).items():
            if self._resumes and str(value).endswith(functions.UNCHECKED):
                print(f"Can't tell if the function given as {key} has changed. Assuming not.")
        if self.is_finished:
            print(
                f"{self.path} already holds this run, finished. "
                + (f"Raise --config.{self._grows} to continue it. " if self._grows else "")
                + "To train it again, add --config.overwrite."
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self.path.is_dir():
            self._lock.release()

    def _claim(self) -> None:
        require(not self.path.is_file(), f"The workdir {self.path} is a file. Give a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        require_no_strangers(self.path)
        remove_leftovers(self.path)

    def _inspect(self) -> None:
        """Decides between starting, resuming, leaving a finished run alone, and refusing."""
        require(
            gather(any(self.path.glob(".lock-*"))).all(),
            f"Every host must see the same {self.path}. Put the workdir on a shared drive.",
        )
        finished = _finished_run(self.path)
        _, saved = next(checkpoints.records(self._checkpoints), (None, None))
        conflicts = self._conflicts(earlier) if (earlier := saved or finished) else []
        is_done = (
            finished is not None
            and self._has_model()
            and not (conflicts or self._conflicts(finished) or self._changes(finished))
        )
        if self._overwrite:
            # The same command resumes an overwrite that was interrupted.
            is_of_finished_run = saved and finished and saved["history"] == finished["history"]
            self._resumes = bool(saved and not conflicts and not is_of_finished_run)
            return
        require(
            not conflicts, f"{self.path} holds another run: {'; '.join(conflicts)}.\n{_WAYS_OUT}"
        )
        results = [name for name in ["model.npz", "config.json"] if (self.path / name).exists()]
        require(
            is_done or saved or not results,
            f"{self.path} has {' and '.join(results)}, but no checkpoint to resume.\n{_WAYS_OUT}",
        )
        self.is_finished, self._resumes = is_done, bool(saved)

    def _has_model(self) -> bool:
        """A model that was lost or damaged is written again, from the last checkpoint."""
        with contextlib.suppress(InputError):
            require_whole(self.path / "model.npz")
            return True
        return False

    def _changes(self, earlier: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
        """Each setting that differs, with its value then and now."""
        then, now = (flatten(run["config"]) | run["inputs"] for run in (earlier, self._run))
        then = self._before | then
        # A setting that only one side has came or went with an upgrade, and is not the user's.
        shared = (key for key in now if key in then and not _is_under(key, _IGNORED))
        return {key: (then[key], now[key]) for key in shared if then[key] != now[key]}

    def _conflicts(self, earlier: Mapping[str, Any]) -> list[str]:
        conflicts = [
            f"{key} was {then!r} and is now {now!r}"
            for key, (then, now) in self._changes(earlier).items()
            if not _is_under(key, self._free) and not (key == self._grows and now > then)
        ]
        then, now = earlier["data"], self._run["data"]
        if then["fingerprint"] != now["fingerprint"]:
            is_alike = then["description"] == now["description"]
            change = "has other content now" if is_alike else f"is now {now['description']}"
            conflicts.insert(0, f"its data was {then['description']}, and {change}")
        return conflicts

    def restore(self, like: Any) -> tuple[Any, History] | None:
        """The newest whole state of this run, and its history. None if the run is new."""
        if not self._resumes:
            return None
        for path, record in checkpoints.records(self._checkpoints):
            if self._conflicts(record):
                break
            try:
                state = checkpoints.restore(path, record, like)
            except checkpoints.Damaged as error:
                print(f"{error} Trying the one before it.", file=sys.stderr)
                continue
            self._last_good = path
            return state, record["history"]
        require(self._overwrite, f"No checkpoint in {self._checkpoints} is whole.\n{_WAYS_OUT}")
        return None

    def save(self, state: Any, history: History, is_final: bool) -> None:
        """Adds a checkpoint. Until the final one, the one before it is kept as a spare."""

        def save() -> None:
            saved = checkpoints.save(self._checkpoints, state, {**self._run, "history": history})
            kept = {saved} if is_final else {saved, self._last_good}
            self._last_good = saved
            for path in set(checkpoints.newest_first(self._checkpoints)) - kept:
                checkpoints.remove(path)

        self._writing(save)

    def save_model(self, model: Any, history: History) -> None:
        """Writes the model at once, for a run that has yet to score it and to `publish`."""

        def save() -> None:
            require_no_strangers(self.path)  # One may have appeared during training.
            is_scored_again = self._has_results_of(history)
            model.save(self.path / "model.npz")
            if not is_scored_again:
                # metrics.json marks a run as finished. Neither may describe another model.
                for name in ("metrics.json", "report.html"):
                    (self.path / name).unlink(missing_ok=True)
                self._write_json("config.json", self._config)

        self._writing(save)
        self._saved_model = model
        print(f"Model saved to {self.path / 'model.npz'}.", flush=True)

    def _has_results_of(self, history: History) -> bool:
        """Whether the finished run here differs from this one only in how it is scored."""
        finished = _finished_run(self.path)
        if finished is None or finished["history"] != _plain(history) or self._conflicts(finished):
            return False
        return not any(map(affects_model, self._changes(finished)))

    @property
    def _config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._run["config"]}

    def publish(
        self,
        model: Any,
        history: History,
        tables: Sequence[Table] = (),
        report: Callable[[Path, Any, dict[str, Any], dict[str, Any]], object] | None = None,
        **more_metrics: Any,
    ) -> None:
        """Writes the results. `report` is called with the path, model, config and metrics."""
        if model is not self._saved_model:
            self.save_model(model, history)
        stamp = {"data": self._run["data"], "inputs": self._run["inputs"]}
        results = _plain({"history": history, "tables": list(tables), **more_metrics})
        metrics = {"format_version": FORMAT_VERSION, **stamp, **results}

        def publish() -> None:
            require_no_strangers(self.path)
            # The old mark of a finished run goes first, and the new one last.
            (self.path / "metrics.json").unlink(missing_ok=True)
            self._write_json("config.json", self._config)
            if report:
                with waiting("Writing the report"):
                    report(self.path, model, self._config, metrics)
            self._write_json("metrics.json", metrics)

        self._writing(publish)
        self.is_finished = True
        print(f"Wrote {self.path}, trained on {self._run['data']['description']}.")

    def read_metrics(self) -> dict[str, Any]:
        return self._read_json("metrics.json")

    def write_json(self, name: str, content: Any) -> None:
        self._writing(lambda: self._write_json(name, content))

    def _writing(self, write: Callable[[], None]) -> None:
        def checked() -> None:
            self._lock.require_held()
            try:
                write()
            except OSError as error:
                raise InputError(
                    f"Could not write to {self.path}: {error.strerror or error}. What was saved "
                    "before is intact: mend that, and run the same command again."
                ) from error

        on_first_process(checked)

    def _read_json(self, name: str) -> Any:
        return json.loads((self.path / name).read_bytes())

    def _write_json(self, name: str, content: Any) -> None:
        with replacing(self.path / name) as scratch:
            scratch.write_text(json.dumps(_plain(content), indent=1) + "\n")
