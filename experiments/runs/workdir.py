"""A run's folder: who may write to it, what it may resume, and its results."""

import contextlib
import json
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import jax
from ml_collections import ConfigDict

from embedcore import functions
from embedcore.archive import PathLike, replacing, require_whole
from embedcore.claims import Claim
from embedcore.errors import InputError, require, require_at_least
from experiments.data.cache import digest
from experiments.data.sources import Source
from experiments.runs import checkpoints, recorded, stages
from experiments.runs.devices import gather, on_first_process
from experiments.runs.flat import flatten
from experiments.runs.models import edits_of
from experiments.runs.ownership import remove_leftovers, require_no_strangers
from experiments.runs.recorded import Record, affects_model, changes, is_under, plain
from experiments.runs.tables import Table
from experiments.runs.waiting import waiting

FORMAT_VERSION = 2

History = list[dict[str, Any]]

_WAYS_OUT = "Choose another --workdir, or replace that run with --config.overwrite."


class Workdir:
    """Holds the folder for one run, and refuses it if it has another run's work in it.

    Args:
        grows: The setting that may be raised to continue a run, such as "train.epochs".
        free: Settings or sections that training doesn't depend on.
        inputs: The content of what the run reads besides its data, as digests.
        stand_ins: The inputs that stand in for a download, as there is no network.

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
    ) -> None:
        require_at_least(0, checkpoint_seconds=config.checkpoint_seconds)
        require("://" not in str(path), f"The workdir {path} is an address. Mount it as a folder.")
        self.path = Path(path).expanduser()
        self.checkpoint_seconds: float = config.checkpoint_seconds
        self.curves = self.path / "tensorboard" if config.get("tensorboard") else None
        self.is_finished = False
        self.history: History | None = None
        self._run = plain({"config": config.to_dict(), "data": source, "inputs": inputs or {}})
        self._grows, self._free = grows, (*recorded.SCORING, *free)
        self._overwrite, self._stand_ins = config.overwrite, stand_ins
        self._checkpoints, self._lock = self.path / "checkpoints", Claim(self.path)
        self._resumes = False
        self._last_good: Path | None = None
        self._modes: dict[str, int] = {}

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
        """Decides between starting, resuming, scoring, leaving the run alone, and refusing."""
        self._require_hosts_alike()
        made, saved = recorded.of_model(self.path), recorded.of_checkpoint(self.path)
        conflicts = self._conflicts(earlier) if (earlier := saved or made) else []
        if self._overwrite:
            for record in filter(None, [made, saved]):
                self._require_no_stand_in_for(record)
            # The same command resumes an overwrite that was interrupted.
            is_of_finished_run = saved and made and saved["history"] == made.get("history")
            self._resumes = bool(saved and not conflicts and not is_of_finished_run)
            return
        require(
            not conflicts, f"{self.path} holds another run: {'; '.join(conflicts)}.\n{_WAYS_OUT}"
        )
        has_model, self._resumes = self._has_model(), bool(saved)
        if made and has_model and not self._conflicts(made):
            changed = changes(made, self._run)
            if not any(map(affects_model, changed)):
                self.history = (
                    (saved or {}).get("history") if "history" not in made else made["history"]
                )
                self.is_finished = "history" in made and not changed
        if self.history is not None:
            return
        edits = edits_of(self.path / "model.npz") if has_model else ()
        require(
            not edits,
            f"This would replace the model in {self.path}, and lose what was changed in it: "
            f"{'; '.join(edits)}.\n{_WAYS_OUT}",
        )
        results = [name for name in ["model.npz", "config.json"] if (self.path / name).exists()]
        require(
            saved or not results,
            f"{self.path} has {' and '.join(results)}, but no checkpoint to resume.\n{_WAYS_OUT}",
        )

    def _require_hosts_alike(self) -> None:
        settings = flatten(self._run["config"]) | self._run["inputs"]
        shaping = {key: value for key, value in settings.items() if affects_model(key)}
        own = [int(digest([each])[:7], 16) for each in (self._run["data"]["fingerprint"], shaping)]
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
        lost = [key for key in self._stand_ins if key in changes(earlier, self._run)]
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
            require_whole(self.path / "model.npz")
            return True
        return False

    def _conflicts(self, earlier: Record) -> list[str]:
        conflicts = [
            f"{key} was {then!r} and is now {now!r}"
            for key, (then, now) in changes(earlier, self._run).items()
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

    def keeper(self, history: History) -> Callable[[str, Callable[[], Any]], list[Any]]:
        """Stores the stages of finishing after that training, until the model is saved."""
        settings = flatten(self._run["config"]) | self._run["inputs"]
        shaping = [(key, value) for key, value in sorted(settings.items()) if affects_model(key)]
        losses = [step["loss"] for step in history]
        run = [shaping, self._run["data"]["fingerprint"], losses, jax.device_count()]
        return stages.keeper(self._checkpoints, digest(run))

    def save_model(self, model: Any, history: History) -> None:
        """Writes a new model at once. The run has yet to score it, and to `publish`."""

        def save() -> None:
            require_no_strangers(self.path)  # One may have appeared during training.
            model.save(self.path / "model.npz")
            self._remove("metrics.json", "report.html")  # Neither may describe another model.
            self._write_config()
            stages.forget(self._checkpoints)

        self._writing(save)
        self.history = history
        print(f"Model saved to {self.path / 'model.npz'}.", flush=True)

    def _remove(self, *names: str) -> None:
        for path in filter(Path.exists, map(self.path.joinpath, names)):
            self._modes[path.name] = path.stat().st_mode
            path.unlink()

    def _write_config(self) -> None:
        stamp = {key: self._run[key] for key in ("data", "inputs")}
        with replacing(self.path / "config.json") as scratch:
            scratch.write_text(json.dumps(self._config | {"trained_on": stamp}, indent=1) + "\n")
            self._remove("metrics.json")  # It marks the settings in config.json as finished.

    @property
    def _config(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION, **self._run["config"]}

    def publish(
        self,
        model: Any,
        tables: Sequence[Table] = (),
        report: Callable[[Path, Any, dict[str, Any], dict[str, Any]], object] | None = None,
        **more_metrics: Any,
    ) -> None:
        """Writes the scores. `report` is called with the path, model, config and metrics."""
        stamp = {"data": self._run["data"], "inputs": self._run["inputs"]}
        results = plain({"history": self.history, "tables": list(tables), **more_metrics})
        metrics = {"format_version": FORMAT_VERSION, **stamp, **results}

        def publish() -> None:
            require_no_strangers(self.path)
            self._write_config()
            if report:
                with waiting("Writing the report"):
                    report(self.path, model, self._config, metrics)
            self._write_json("metrics.json", metrics)
            for name, mode in self._modes.items():
                with contextlib.suppress(OSError):
                    (self.path / name).chmod(mode)

        self._writing(publish)
        self.is_finished = True
        print(f"Wrote {self.path}, trained on {self._run['data']['description']}.")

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

    def _write_json(self, name: str, content: Any) -> None:
        with replacing(self.path / name) as scratch:
            scratch.write_text(json.dumps(plain(content), indent=1) + "\n")
