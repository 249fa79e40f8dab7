"""A run's folder: who may write to it, what it may resume, and its results."""

import contextlib
import dataclasses
import json
import re
import shutil
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import jax
import numpy as np
from ml_collections import ConfigDict

from configs.common.tracking import by_setting
from embedcore import archive, fingerprints
from embedcore.archive import PathLike, atomic_write, require_intact, write_json
from embedcore.errors import InputError, require, require_at_least
from embedcore.lock import Lock
from experiments.data.cache import digest
from experiments.data.sources import Source
from experiments.runs import checkpoints, recorded
from experiments.runs.console import Table, waiting
from experiments.runs.contents import edits_of, remove_leftovers, require_no_strangers, run_of
from experiments.runs.devices import gather, on_first_process
from experiments.runs.recorded import (
    FORMAT_VERSION,
    Record,
    affects_model,
    is_unchecked,
    is_under,
    plain,
)

if TYPE_CHECKING:
    import facets
    import mixtures

_Model = TypeVar("_Model", "facets.Model", "mixtures.Model")

History = list[dict[str, Any]]

_WAYS_OUT = "Choose another --workdir, or replace that run with --config.overwrite."


class Workdir:
    """Holds the folder for one run, and refuses it if it has another run's work in it.

    Args:
        grows: The setting that may be raised to continue a run, such as "train.epochs".
        free: Settings or sections that training doesn't depend on.
        inputs: The content of what the run reads besides its data, as digests.
        stand_ins: The inputs that stand in for a download, as there is no network.
        needs_report: Whether a run that has none, such as a sweep's, is unfinished.

    Attributes:
        is_finished: Whether there is nothing to do.
        history: That of the model in the folder, if it is this run's. It is then only scored.
    """

    def __init__(
        self,
        path: PathLike,
        config: ConfigDict,
        source: Source,
        grows: str = "",
        free: Sequence[str] = (),
        inputs: Mapping[str, str] | None = None,
        stand_ins: Sequence[str] = (),
        needs_report: bool = False,
    ) -> None:
        require_at_least(0, checkpoint_seconds=config.checkpoint_seconds)
        require("://" not in str(path), f"The workdir {path} is an address. Mount it as a folder.")
        self.path = Path(path).expanduser()
        self.checkpoint_seconds: float = config.checkpoint_seconds
        self.curves = self.path / "tensorboard" if config.get("tensorboard") else None
        self.is_finished = False
        self.history: History | None = None
        self._given = {"config": config.to_dict(), "data": source, "inputs": inputs or {}}
        self._run = plain(self._given)
        self._grows, self._free = grows, (*recorded.SCORING, *free)
        self._overwrite, self._stand_ins = config.overwrite, stand_ins
        self._needs_report = needs_report
        self._checkpoints, self._lock = self.path / "checkpoints", Lock(self.path)
        self._model = self.path / "model.npz"
        self._resumable: list[tuple[Path, Record]] = []  # This run's checkpoints, the best first.
        self._last_good: Path | None = None
        self._of_model: Path | None = None  # The checkpoint that the folder's model came from.
        self._replaced: Record | None = None  # The run that `overwrite` is to replace.
        self._modes: dict[str, int] = {}

    def __enter__(self) -> "Workdir":
        try:
            on_first_process(self._claim)
            self._inspect()
        except BaseException:
            self.__exit__()
            raise
        for key in self._functions_where(is_unchecked):
            print(f"{key} uses a value that can't be read, such as a lock: this run can't resume.")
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
        """Decides between starting, resuming, scoring, leaving the run alone, and refusing."""
        self._require_hosts_alike()
        made, saved = recorded.of_model(self.path), list(checkpoints.records(self._checkpoints))
        self._of_model, history = _checkpoint_of(made, saved)
        matching = [(path, record) for path, record in saved if not self._conflicts(record)]
        if self._overwrite:
            for earlier in filter(None, [made, *(record for _, record in saved)]):
                self._require_no_stand_in_for(earlier)
            # The same command resumes an overwrite that was interrupted, but not the old run.
            self._resumable = [
                (path, record)
                for path, record in matching
                if not history or record["history"][: len(history)] != history
            ]
            self._replaced = made
            return

        # The folder belongs to its finished run, whatever was begun and abandoned there later.
        if owner := made or next((record for _, record in saved), None):
            conflicts = "; ".join(self._conflicts(owner))
            require(not conflicts, f"{self.path} holds another run: {conflicts}.\n{_WAYS_OUT}")
            self._say_what_was_not_checked(owner)
        self._resumable = sorted(matching, key=lambda found: -len(found[1]["history"]))
        has_model = self._has_model()
        if made and has_model and self._holds_the_model_of(made):
            changed = self._changes(made)
            if history is not None and not any(map(affects_model, changed)):
                self.history = history
                is_scored = made.get("scored_edits") == edits_of(self._model)
                lacks_report = self._needs_report and not (self.path / "report.html").exists()
                self.is_finished = is_scored and not changed and not lacks_report
                return
        self._require_nothing_lost(made, has_model)

    def _holds_the_model_of(self, made: Record) -> bool:
        """It may instead be this run's own, if a kill came before config.json was written."""
        run = run_of(self._model)
        require(
            run in (made["run"], self._digest),
            f"{self._model} was not trained by the run in {self.path}. Move it away, and the run "
            f"writes its own again.\n{_WAYS_OUT}",
        )
        return run == made["run"]

    def _require_nothing_lost(self, made: Record | None, has_model: bool) -> None:
        """Before the model is written again from a checkpoint, or trained further."""
        if has_model:
            edits = edits_of(self._model)
            require(
                not edits,
                f"This would replace the model in {self.path}, and lose what was changed in it: "
                f"{'; '.join(edits)}.\n{_WAYS_OUT}",
            )
        elif made:
            require(
                not made["edits"],
                f"{self._model} is damaged or gone, and its checkpoint lacks what was changed in "
                f"it: {'; '.join(made['edits'])}.\nRestore a copy, or train it again without those "
                "changes, with --config.overwrite.",
            )
        results = [name for name in ["model.npz", "config.json"] if (self.path / name).exists()]
        require(
            self._resumable or not results,
            f"{self.path} has {' and '.join(results)}, but no checkpoint to resume.\n{_WAYS_OUT}",
        )

    def _say_what_was_not_checked(self, earlier: Record) -> None:
        if earlier["format_version"] < 3:
            for key in self._functions_where(fingerprints.is_description):
                print(
                    f"That run is of facetmix 0.2 or earlier, which recorded the code of {key}, "
                    "but not values such as an optimiser's rate. If you have changed one, add "
                    "--config.overwrite."
                )

    def _functions_where(self, holds: Callable[[Any], bool]) -> list[str]:
        return [key for key, value in by_setting(self._run["config"]).items() if holds(value)]

    @property
    def _shaping(self) -> list[tuple[str, Any]]:
        settings = by_setting(self._run["config"]) | self._run["inputs"]
        return [(key, value) for key, value in sorted(settings.items()) if affects_model(key)]

    @property
    def _digest(self) -> str:
        """Of all that the model depends on."""
        return digest([self._shaping, self._run["data"]["fingerprint"]])

    def _changes(self, earlier: Record) -> dict[str, tuple[Any, Any]]:
        is_older = earlier["format_version"] < FORMAT_VERSION
        now = plain(self._given, earlier["format_version"]) if is_older else self._run
        return recorded.changes(earlier, now)

    def _require_hosts_alike(self) -> None:
        parts = self._run["data"]["fingerprint"], self._shaping
        own = [int(digest([part])[:7], 16) for part in parts]
        sees_claim, data, others = gather(any(self.path.glob(".lock-*")), *own).T
        require(
            sees_claim.all(),
            f"Every host must see the same {self.path}. Put the workdir on a shared drive.",
        )
        for what, digests in [("data", data), ("settings or other inputs", others)]:
            require(
                len(set(digests)) == 1,
                f"The {what} of process {(digests != digests[0]).argmax()} and of process 0 "
                "differ. Give every host the same command, and copies of the same files.",
            )

    def _require_no_stand_in_for(self, earlier: Record) -> None:
        lost = [key for key in self._stand_ins if key in self._changes(earlier)]
        if self._run["data"]["is_stand_in"] and not earlier["data"]["is_stand_in"]:
            lost.append("data")
        require(
            not lost,
            f"{self.path} was trained with other {' and '.join(lost)}, for which only a stand-in "
            "can be had without a network. Connect, or choose another --workdir.",
        )

    def _has_model(self) -> bool:
        """A model that was lost or damaged is written again, from the last checkpoint."""
        with contextlib.suppress(InputError):
            require_intact(self._model)
            return True
        return False

    def _conflicts(self, earlier: Record) -> list[str]:
        conflicts = [
            f"{key} can't be compared"
            if is_unchecked(now)
            else f"{key} was {then!r} and is now {now!r}"
            for key, (then, now) in self._changes(earlier).items()
            if not is_under(key, self._free) and not (key == self._grows and now > then)
        ]
        then, now = earlier["data"], self._run["data"]
        if then["fingerprint"] != now["fingerprint"]:
            is_alike = then["description"] == now["description"]
            change = "has other content now" if is_alike else f"is now {now['description']}"
            conflicts.insert(0, f"its data was {then['description']}, and {change}")
        return conflicts

    def restore(self, like: Any) -> tuple[Any, History] | None:
        """The newest whole state of this run, and its history. None if the run is new."""
        if not self._resumable:
            return None
        for path, record in self._resumable:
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
        """Adds a checkpoint. Until the final one, the one before it is kept as a spare.

        That of the folder's model stays until there is a new model.
        """

        def save() -> None:
            saved = checkpoints.save(self._checkpoints, state, {**self._run, "history": history})
            spare, self._last_good = None if is_final else self._last_good, saved
            self._keep_only(saved, spare, self._of_model)

        self._writing(save)

    def _keep_only(self, *kept: Path | None) -> None:
        for path in set(checkpoints.newest_first(self._checkpoints)).difference(kept):
            checkpoints.remove(path)

    def keeper(self, history: History) -> Callable[[str, Callable[[], Any]], list[Any]]:
        """Stores the stages of finishing after that training, until the model is saved."""
        losses = [step["loss"] for step in history]
        run = [self._shaping, self._run["data"]["fingerprint"], losses, jax.device_count()]
        return keeper(self._checkpoints, digest(run))

    def save_model(self, model: _Model, history: History) -> _Model:
        """Writes a new model at once, and returns it as written. The run has yet to `publish`."""
        provenance = dataclasses.replace(model.provenance, run=self._digest)
        model = dataclasses.replace(model, provenance=provenance)

        def save() -> None:
            require_no_strangers(self.path)  # One may have appeared during training.
            self._note_modes("metrics.json", "report.html")
            model.save(self._model)  # This removes the last model's report and scores.
            self._keep_only(self._last_good)
            self._forget_replaced_run()
            self._write_config()
            forget(self._checkpoints)

        self._writing(save)
        self.history = history
        print(f"Model saved to {self._model}.", flush=True)
        return model

    def _forget_replaced_run(self) -> None:
        (self.path / "report.html").unlink(missing_ok=True)
        (self.path / "scores.json").unlink(missing_ok=True)
        # With curves of its own, this run has hidden the earlier ones.
        if self._replaced and self._replaced["config"].get("tensorboard") and not self.curves:
            for path in self.path.glob("tensorboard/events.out.tfevents.*"):
                path.unlink()

    def _note_modes(self, *names: str) -> None:
        for path in filter(Path.exists, map(self.path.joinpath, names)):
            self._modes[path.name] = path.stat().st_mode

    def _write_config(self) -> None:
        trained_on = {key: self._run[key] for key in ("data", "inputs")}
        of_model = {
            "trained_on": trained_on | {"run": run_of(self._model)},
            "edits": edits_of(self._model),
        }
        with atomic_write(self.path / "config.json") as scratch:
            scratch.write_text(json.dumps(self._config | of_model, indent=1) + "\n")
            # It would mark the new settings as finished.
            self._note_modes("metrics.json")
            (self.path / "metrics.json").unlink(missing_ok=True)

    @property
    def _config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._run["config"]}

    def publish(
        self,
        model: _Model,
        tables: Sequence[Table] = (),
        report: Callable[[Path, _Model, dict[str, Any], dict[str, Any]], object] | None = None,
        **more_metrics: Any,
    ) -> None:
        """Writes the scores. `report` is called with the path, model, config and metrics."""
        stamp = {"data": self._run["data"], "inputs": self._run["inputs"]}
        results = plain({"history": self.history, "tables": list(tables), **more_metrics})
        edits = edits_of(self._model)
        metrics = {"format_version": FORMAT_VERSION, **stamp, **results, "edits": edits}

        def publish() -> None:
            require_no_strangers(self.path)
            self._write_config()
            if report:
                with waiting("Writing the report"):
                    report(self.path, model, self._config, metrics)
            else:  # It would show other scores.
                (self.path / "report.html").unlink(missing_ok=True)
            write_json(self.path / "metrics.json", metrics)
            for name, mode in self._modes.items():
                with contextlib.suppress(OSError):
                    (self.path / name).chmod(mode)

        self._writing(publish)
        self.is_finished = True
        print(f"Wrote {self.path}, trained on {self._run['data']['description']}.")

    def write_json(self, name: str, content: Any) -> None:
        self._writing(lambda: write_json(self.path / name, plain(content)))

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


def _checkpoint_of(
    made: Record | None, saved: Sequence[tuple[Path, Record]]
) -> tuple[Path | None, History | None]:
    """The checkpoint that a folder's model came from, and its history. It is the oldest there."""
    if made is None:
        return None, None
    for path, record in reversed(saved):
        history = record["history"]
        is_complete = history[-1]["done"] == history[-1]["total"]
        if is_complete and history == made.get("history", history):
            return path, history
    return None, made.get("history")


# MERGED from experiments/runs/stages.py
# The results of finishing's stages, kept so that a stopped run repeats none of them.


_FOLDER = re.compile(r"\.finishing-[0-9a-f]{12}")


def keeper(checkpoints: Path, run: str) -> Callable[[str, Callable[[], Any]], list[Any]]:
    """A `keep` for `mixtures.finish`. `run` is a digest of all that the results depend on."""
    folder = checkpoints / f".finishing-{run[:12]}"

    def keep(name: str, compute: Callable[[], Any]) -> list[Any]:
        path, arrays = folder / f"{name}.npz", None
        with contextlib.suppress(InputError):
            arrays = list(archive.read(path, "stage", 1)[1].values())
        if not gather(arrays is not None).all():  # The hosts compute together, or not at all.
            arrays = list(map(np.asarray, compute()))
            if jax.process_index() == 0:
                folder.mkdir(parents=True, exist_ok=True)
                archive.write(path, "stage", 1, {}, {str(n): x for n, x in enumerate(arrays)})
        assert arrays is not None
        return arrays

    return keep


def forget(checkpoints: Path) -> None:
    for path in checkpoints.glob(".finishing-*"):
        if _FOLDER.fullmatch(path.name):
            shutil.rmtree(path)
