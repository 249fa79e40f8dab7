"""A run's folder: whether the run may use it, what is left to do there, and how it is written.

Entering a `Workdir` locks the folder, and compares this run's record (see `run_settings.py`) with
those that are stored there. Begin with `Workdir._decide`. docs/runs.md lists the guarantees.
"""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
from ml_collections import ConfigDict

from configs.common.tracking import flatten_sections
from embedcore.archive import PathLike, atomic_write, require_intact, write_json
from embedcore.errors import InputError, require, require_at_least
from embedcore.lock import Lock
from experiments import legacy
from experiments.data.cache import digest
from experiments.runs import checkpoints, run_files, run_settings
from experiments.runs.checkpoints import Checkpoint
from experiments.runs.console import waiting
from experiments.runs.devices import gather, on_first_process
from experiments.runs.run_settings import FORMAT_VERSION, AnyModel, Record
from experiments.runs.tables import Table

if TYPE_CHECKING:  # The readers are slow to import.
    from experiments.data.sources import Source

History = list[dict[str, Any]]  # An entry for each step of training.
# Writes report.html, given the contents of config.json and of metrics.json.
ReportWriter = Callable[[dict[str, Any], dict[str, Any]], object]

_State = TypeVar("_State")

_WAYS_OUT = "Choose another --workdir, or replace that run with --config.overwrite."


class Workdir:
    """A context manager that holds a folder for one run, or refuses it if it has another's work.

    Args:
        source: The data that the run trains on.
        inputs: A digest of each other thing that the run reads.
        stand_ins: The keys of the `inputs` that replace a download, because there is no network.
        may_grow: The setting that may be raised to continue a run, such as "train.epochs".
        may_differ: The settings or sections that a checkpoint does not depend on.
        needs_report: Whether the run is unfinished until it has a report, unlike a sweep's run.

    Attributes:
        is_finished: Whether the folder has this run's model and results, so nothing is left to do.
        history: The history of the folder's model if that is this run's, and otherwise empty.
    """

    def __init__(
        self,
        path: PathLike,
        config: ConfigDict,
        source: "Source",
        *,
        inputs: Mapping[str, str] | None = None,
        stand_ins: Sequence[str] = (),
        may_grow: str = "",
        may_differ: Sequence[str] = (),
        needs_report: bool = False,
    ) -> None:
        require_at_least(0, checkpoint_seconds=config.checkpoint_seconds)
        require("://" not in str(path), f"The workdir {path} is an address. Mount it as a folder.")
        self.path = Path(path).expanduser()
        self.checkpoint_seconds: float = config.checkpoint_seconds
        self.tensorboard_folder = self.path / "tensorboard" if config.get("tensorboard") else None
        self.is_finished = False
        self.history: History = []

        self._config = config.to_dict()  # Unlike the record, it has the user's functions.
        self._record = run_settings.to_json_types(
            {"config": self._config, "data": source, "inputs": inputs or {}}
        )
        self._settings = flatten_sections(self._record["config"])
        self._overwrite: bool = config.overwrite
        self._stand_ins = stand_ins
        self._may_grow = may_grow
        self._may_differ = (*run_settings.SCORING, *may_differ)
        self._needs_report = needs_report

        self._model_file = self.path / "model.npz"
        self._checkpoint_folder = self.path / "checkpoints"
        self._lock = Lock(self.path)
        self._model_record: Record | None = None  # The run whose model was here on entering.
        self._model_checkpoint: Path | None = None  # The checkpoint that that model came from.
        self._resumable: list[Checkpoint] = []  # This run's checkpoints, the best first.
        self._last_checkpoint: Path | None = None  # The last that this run restored or saved.
        self._file_modes: dict[Path, int] = {}  # For results that are removed and written again.

    @property
    def is_trained(self) -> bool:
        """Whether the folder has this run's model, which may still need scoring."""
        return bool(self.history)

    def __enter__(self) -> Self:
        """Locks the folder, and decides whether its run is new, to be resumed, or finished."""
        try:
            on_first_process(self._lock_and_tidy)
            self._require_hosts_alike()
            self._decide()
        except BaseException:
            self.__exit__()
            raise
        for key, value in self._settings.items():
            if run_settings.is_unchecked(value):
                print(
                    f"{key} uses a value that can't be read, such as a lock: this run can't resume."
                )
        if self.is_finished:
            how_to_continue = f"Raise --config.{self._may_grow} to continue it. "
            print(
                f"{self.path} already holds this run, finished. "
                f"{how_to_continue if self._may_grow else ''}"
                "To train it again, add --config.overwrite."
            )
        return self

    def __exit__(self, *_: object) -> None:
        if self.path.is_dir():
            self._lock.release()

    def _lock_and_tidy(self) -> None:
        require(not self.path.is_file(), f"The workdir {self.path} is a file. Give a folder.")
        self.path.mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        run_files.require_no_foreign_files(self.path)
        run_files.remove_partial_files(self.path)

    def _require_hosts_alike(self) -> None:
        """Raises an error unless all hosts see this folder, and have equal data and settings."""
        sees_lock, data_hashes, settings_hashes = gather(
            any(self.path.glob(".lock-*")),
            _int32_hash(self._record["data"]["fingerprint"]),
            _int32_hash(self._model_settings()),
        ).T
        require(
            sees_lock.all(),
            f"Every host must see the same {self.path}. Put the workdir on a shared drive.",
        )
        for subject, hashes in [
            ("data", data_hashes),
            ("settings or other inputs", settings_hashes),
        ]:
            differing = np.flatnonzero(hashes != hashes[0])
            if differing.size:
                raise InputError(
                    f"The {subject} of process {differing[0]} and of process 0 differ. "
                    "Give every host the same command, and copies of the same files."
                )

    # Deciding what is left to do

    def _decide(self) -> None:
        """Chooses between starting, resuming, only scoring, doing nothing, and refusing."""
        model_record = run_settings.read_model_record(self.path)
        saved = list(checkpoints.readable(self._checkpoint_folder))
        matching = [checkpoint for checkpoint in saved if not self._conflicts(checkpoint.record)]
        self._model_record = model_record
        self._model_checkpoint, model_history = _checkpoint_of_model(model_record, saved)
        earlier_records = [checkpoint.record for checkpoint in saved]
        if model_record:
            earlier_records.insert(0, model_record)

        if self._overwrite:
            for record in earlier_records:
                self._require_no_stand_in_for(record)
            # The same command resumes an overwrite that was interrupted, but not the old run.
            self._resumable = [
                checkpoint for checkpoint in matching if not _continues(checkpoint, model_history)
            ]
            return

        if earlier_records:
            # The folder belongs to its finished run, whatever was begun and abandoned there later.
            owner = earlier_records[0]
            conflicts = "; ".join(self._conflicts(owner))
            require(not conflicts, f"{self.path} holds another run: {conflicts}.\n{_WAYS_OUT}")
            legacy.note_partly_checked_functions(owner, self._settings)
        self._resumable = sorted(
            matching, key=lambda checkpoint: len(checkpoint.record["history"]), reverse=True
        )

        has_model = self._has_intact_model()
        if model_record and has_model and self._model_matches(model_record):
            changed_keys = self._differences(model_record)
            if model_history and not any(run_settings.affects_model(key) for key in changed_keys):
                self.history = model_history
                self.is_finished = not changed_keys and self._has_results(model_record)
                return
        self._require_nothing_lost(has_model)

    def _differences(self, earlier: Record) -> dict[str, tuple[Any, Any]]:
        config = run_settings.to_json_types(legacy.with_function_hashes_of(earlier, self._config))
        return run_settings.differences(earlier, dict(self._record, config=config))

    def _conflicts(self, earlier: Record) -> list[str]:
        """Describes each difference that keeps this run from continuing an earlier one."""
        conflicts = []
        old_data = earlier["data"]
        new_data = self._record["data"]
        if old_data["fingerprint"] != new_data["fingerprint"]:
            looks_alike = old_data["description"] == new_data["description"]
            change = "has other content now" if looks_alike else f"is now {new_data['description']}"
            conflicts.append(f"its data was {old_data['description']}, and {change}")
        for key, (old, new) in self._differences(earlier).items():
            has_grown = key == self._may_grow and new > old
            if has_grown or run_settings.is_under(key, self._may_differ):
                continue
            if run_settings.is_unchecked(new):
                conflicts.append(f"{key} can't be compared")
            else:
                conflicts.append(f"{key} was {old!r} and is now {new!r}")
        return conflicts

    def _require_no_stand_in_for(self, earlier: Record) -> None:
        """Keeps a run that had its downloads from being overwritten by one that is offline."""
        lost = [key for key in self._stand_ins if key in self._differences(earlier)]
        if self._record["data"]["is_stand_in"] and not earlier["data"]["is_stand_in"]:
            lost.append("data")
        require(
            not lost,
            f"{self.path} was trained with other {' and '.join(lost)}, which can't be downloaded "
            "without a network. Connect, or choose another --workdir.",
        )

    def _has_intact_model(self) -> bool:
        try:
            require_intact(self._model_file)
        except InputError:
            return False
        return True

    def _model_matches(self, model_record: Record) -> bool:
        """Returns whether model.npz is the model that config.json describes.

        It may instead be this run's own, if a kill came between writing the two. Any other model
        is refused.
        """
        run_digest = run_files.model_run_digest(self._model_file)
        require(
            run_digest in (model_record["run"], self._run_digest()),
            f"{self._model_file} was not trained by the run in {self.path}. Move it away, and the "
            f"run writes its own again.\n{_WAYS_OUT}",
        )
        return run_digest == model_record["run"]

    def _has_results(self, model_record: Record) -> bool:
        """Returns whether the model was scored since its last edit, and no result is missing."""
        is_scored = model_record.get("scored_edits") == run_files.model_edits(self._model_file)
        stored_scores = run_files.read_score_batches(self.path)
        lacks_scores = any(key not in stored_scores for key in model_record.get("score_keys", ()))
        lacks_report = self._needs_report and not (self.path / "report.html").exists()
        return is_scored and not lacks_scores and not lacks_report

    def _require_nothing_lost(self, has_model: bool) -> None:
        """Refuses to write a new model if that would lose the user's edits, or earlier training."""
        if has_model:
            edits = run_files.model_edits(self._model_file)
            require(
                not edits,
                f"This would replace the model in {self.path}, and lose what was changed in it: "
                f"{'; '.join(edits)}.\n{_WAYS_OUT}",
            )
        elif self._model_record:
            edits = self._model_record["edits"]
            require(
                not edits,
                f"{self._model_file} is damaged or gone, and its checkpoint lacks what was changed "
                f"in it: {'; '.join(edits)}.\nRestore a copy, or train it again without those "
                "changes, with --config.overwrite.",
            )
        results = [name for name in ("model.npz", "config.json") if (self.path / name).exists()]
        require(
            self._resumable or not results,
            f"{self.path} has {' and '.join(results)}, but no checkpoint to resume.\n{_WAYS_OUT}",
        )

    def _model_settings(self) -> list[tuple[str, Any]]:
        """Lists the settings and inputs that shape this run's model, sorted by key."""
        values = self._settings | self._record["inputs"]
        return [(key, values[key]) for key in sorted(values) if run_settings.affects_model(key)]

    def _run_digest(self) -> str:
        """Returns a digest of all that this run's model depends on."""
        return digest([self._model_settings(), self._record["data"]["fingerprint"]])

    # Checkpoints

    def restore(self, like: _State) -> tuple[_State, History] | None:
        """Returns this run's latest undamaged state and its history, or None if the run is new."""
        for checkpoint in self._resumable:
            try:
                state = checkpoints.restore(checkpoint, like)
            except checkpoints.Damaged as error:
                print(f"{error} Trying the one before it.", file=sys.stderr)
                continue
            self._last_checkpoint = checkpoint.path
            old_settings = flatten_sections(checkpoint.record["config"])
            if self._model_record and not self._overwrite:
                # The model may have been finished again since the checkpoint, with other settings.
                old_settings.update(flatten_sections(self._model_record["config"]))
            legacy.note_removed_options(self._record, old_settings)
            return state, list(checkpoint.record["history"])
        require(
            not self._resumable or self._overwrite,
            f"No checkpoint in {self._checkpoint_folder} is whole.\n{_WAYS_OUT}",
        )
        return None

    def save_checkpoint(self, state: object, history: History, is_final: bool) -> None:
        """Adds a checkpoint. Until the final one, the one before it is kept as a spare.

        The checkpoint of the folder's model stays until there is a new model.
        """

        def write() -> None:
            spare = None if is_final else self._last_checkpoint
            record = dict(self._record, history=history)
            self._last_checkpoint = checkpoints.save(self._checkpoint_folder, state, record)
            checkpoints.keep_only(
                self._checkpoint_folder, self._last_checkpoint, spare, self._model_checkpoint
            )

        self._write_once(write)

    def stage_keeper(self, history: History) -> checkpoints.StageKeeper:
        """Returns a `keep` for `mixtures.finish`, whose results last until the model is saved."""
        losses = [entry["loss"] for entry in history]
        dependencies = [self._model_settings(), self._record["data"]["fingerprint"], losses]
        return checkpoints.stage_keeper(self._checkpoint_folder, dependencies)

    # The model and the results

    def load_model(self, model_class: type[AnyModel]) -> AnyModel:
        model = run_files.load_model(self.path)
        assert isinstance(model, model_class)  # Another command's run was refused on entering.
        return model

    def save_model(self, model: AnyModel, history: History) -> AnyModel:
        """Writes a new model, and returns it with this run's digest. `publish` is still to come."""
        provenance = dataclasses.replace(model.provenance, run=self._run_digest())
        stamped_model = dataclasses.replace(model, provenance=provenance)

        def write() -> None:
            run_files.require_no_foreign_files(self.path)  # One may have appeared during training.
            self._note_file_mode("metrics.json")
            self._note_file_mode("report.html")
            stamped_model.save(self._model_file)  # This removes the last model's report and scores.
            checkpoints.keep_only(self._checkpoint_folder, self._last_checkpoint)
            self._remove_earlier_results()
            self._write_config()
            checkpoints.remove_stages(self._checkpoint_folder)

        self._write_once(write)
        self.history = history
        print(f"Model saved to {self._model_file}.", flush=True)
        return stamped_model

    def publish(
        self,
        tables: Sequence[Table],
        metrics: Mapping[str, Any],
        write_report: ReportWriter | None = None,
    ) -> None:
        """Writes the report, and then metrics.json, which marks the run as finished."""
        all_metrics = {
            "format_version": FORMAT_VERSION,
            "data": self._record["data"],
            "inputs": self._record["inputs"],
            "history": run_settings.to_json_types(self.history),
            "tables": run_settings.to_json_types(list(tables)),
            **run_settings.to_json_types(metrics),
            "edits": run_files.model_edits(self._model_file),
        }

        def write() -> None:
            run_files.require_no_foreign_files(self.path)
            self._write_config()
            if write_report:
                with waiting("Writing the report"):
                    write_report(self._versioned_config(), all_metrics)
            else:  # An earlier report would show other scores.
                (self.path / "report.html").unlink(missing_ok=True)
            write_json(self.path / "metrics.json", all_metrics)
            for file, mode in self._file_modes.items():
                with contextlib.suppress(OSError):
                    file.chmod(mode)

        self._write_once(write)
        self.is_finished = True
        print(f"Wrote {self.path}, trained on {self._record['data']['description']}.")

    def write_json(self, name: str, content: Any) -> None:
        self._write_once(lambda: write_json(self.path / name, run_settings.to_json_types(content)))

    def _write_config(self) -> None:
        """Writes config.json, and removes metrics.json, which would mark its run as finished."""
        config = self._versioned_config()
        config["trained_on"] = {
            "data": self._record["data"],
            "inputs": self._record["inputs"],
            "run": run_files.model_run_digest(self._model_file),
        }
        config["edits"] = run_files.model_edits(self._model_file)
        with atomic_write(self.path / "config.json") as scratch:
            scratch.write_text(json.dumps(config, indent=1) + "\n")
            self._note_file_mode("metrics.json")
            (self.path / "metrics.json").unlink(missing_ok=True)

    def _versioned_config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._record["config"]}

    def _remove_earlier_results(self) -> None:
        (self.path / "report.html").unlink(missing_ok=True)
        (self.path / "scores.json").unlink(missing_ok=True)
        replaced = self._model_record if self._overwrite else None
        # If this run has curves of its own, it has already hidden the earlier ones.
        if replaced and replaced["config"].get("tensorboard") and not self.tensorboard_folder:
            for file in self.path.glob("tensorboard/events.out.tfevents.*"):
                file.unlink()

    def _note_file_mode(self, name: str) -> None:
        """Notes the permissions of a file that is about to be removed, for `publish` to restore."""
        file = self.path / name
        if file.exists():
            self._file_modes[file] = file.stat().st_mode

    def _write_once(self, write: Callable[[], None]) -> None:
        """Calls `write` on process 0 alone, if this run still holds the lock."""

        def checked_write() -> None:
            self._lock.require_held()
            try:
                write()
            except OSError as error:
                raise InputError(
                    f"Could not write to {self.path}: {error.strerror or error}. What was saved "
                    "before is intact: fix the problem, and run the same command again."
                ) from error

        on_first_process(checked_write)


def _checkpoint_of_model(
    model_record: Record | None, newest_first: Sequence[Checkpoint]
) -> tuple[Path | None, History]:
    """Returns the checkpoint that a folder's model came from, if it is there, and its history.

    That is the oldest final checkpoint, whose history is the model's if the record has one.
    """
    if model_record is None:
        return None, []
    for checkpoint in reversed(newest_first):
        history = checkpoint.record["history"]
        is_final = history[-1]["done"] == history[-1]["total"]
        if is_final and history == model_record.get("history", history):
            return checkpoint.path, history
    return None, model_record.get("history", [])


def _continues(checkpoint: Checkpoint, history: History) -> bool:
    """Returns whether a checkpoint's history begins with `history`, which must not be empty."""
    return bool(history) and checkpoint.record["history"][: len(history)] == history


def _int32_hash(value: object) -> int:
    return int(digest([value])[:7], base=16)  # Seven hexadecimal digits fit in an int32.
