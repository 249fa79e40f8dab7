"""What a workdir records of its run: the settings, the data, the other inputs and the history."""

import copy
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from ml_collections import ConfigDict

from configs import common
from configs.common import facet_settings, sense_settings
from configs.common.tracking import by_setting, fill_unset
from embedcore import fingerprints, legacy
from embedcore.archive import PathLike
from embedcore.errors import require
from experiments.legacy import EQUATIONS, UNEDITED, migrated
from experiments.runs import checkpoints
from experiments.runs.contents import load_model, model_file, require_no_strangers

if TYPE_CHECKING:
    import facets

FORMAT_VERSION = 3  # Of config.json and metrics.json.

Record = dict[str, Any]  # Of "format_version", "config", "data", "inputs" and perhaps "history".

# Settings that change no result. The data is known by its fingerprint, wherever it is kept.
_IGNORED = (
    *("overwrite", "checkpoint_seconds", "tensorboard", "argument"),
    *("data.default", "data.name", "data.path", "data.encoding"),
    *("data.vectors_encoding", "data.pairs_encoding"),
)
# Settings that change the scores or the report, but not the model.
SCORING = (
    *("evaluate", "evaluation", "study", "report_text", "data.labels", "data.labels_encoding"),
    *("data.label_columns", "data.label_separators", "data.coordinate_columns"),
)
# These shape a model only through inputs that are compared by their content, so they may differ.
_OF_READING = ("gate.vectors", "data.vectors", "data.label_separators")
# Choices that keep text out of the results. They last until the user says otherwise.
_PRIVATE = {"report_text": False, "finish.examples": 0}


def plain(value: Any, version: int = FORMAT_VERSION) -> Any:
    """`value` in JSON's own types, as a workdir of that format has it. NaN becomes null."""
    if version < 3 and callable(value):
        return legacy.describe(value)
    if version >= 3 and fingerprints.is_function(value):
        return fingerprints.describe(value)
    if dataclasses.is_dataclass(value):
        return plain(vars(value), version)
    if isinstance(value, Mapping):
        return {str(key): plain(each, version) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each, version) for each in value]
    if hasattr(value, "dtype"):
        return plain(np.asarray(value).tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def equations_input(edits: str) -> dict[str, str]:
    """A run's input, by which an edit to an equation makes another run."""
    return {EQUATIONS: f"edited {edits}" if edits else UNEDITED}


def is_under(key: str, sections: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{section}.") for section in sections)


def affects_model(key: str) -> bool:
    """Whether a setting shapes the model, as opposed to locating the data or scoring it."""
    return not is_under(key, (*_IGNORED, *SCORING, "gate.vectors", "data.vectors"))


def of_model(workdir: Path) -> Record | None:
    """The run that wrote the model, with the model's `edits` as they were last saved.

    Once it has been scored, it has a history, and `scored_edits` are those of the model then.
    """
    config, metrics = (_read(workdir / name) for name in ("config.json", "metrics.json"))
    record: Record = {"edits": config.pop("edits", metrics.get("edits", [])), "run": ""}
    try:
        if "history" in metrics:
            record |= {key: metrics[key] for key in ("data", "inputs", "history")}
            record["scored_edits"] = (
                metrics.get("edits", []) if metrics.get("is_scored", True) else None
            )
        record |= config.pop("trained_on", {})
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
        by_setting(run["config"]) | {key: run["inputs"][key] for key in shared}
        for run in (then, now)
    )
    # A setting that only one side has came or went with an upgrade, and is not the user's.
    keys = (key for key in new if key in old and not is_under(key, _IGNORED))
    return {
        key: (old[key], new[key]) for key in keys if old[key] != new[key] or is_unchecked(new[key])
    }


def is_unchecked(value: Any) -> bool:
    """Whether a setting is a function that could not be read, and so may have changed."""
    return fingerprints.UNCHECKED_SUFFIX in str(value)


def settings_in(workdir: Path) -> dict[str, Any]:
    """Those of the folder's run. Where it has a model, an unfinished run beside that has no say."""
    record = of_model(workdir) or of_checkpoint(workdir)
    return by_setting(record["config"]) if record else {}


def private_settings(workdir: Path) -> dict[str, Any]:
    """The choices of the folder's run, and of any unfinished one that came after it."""
    made, saved = of_model(workdir), of_checkpoint(workdir)
    if made and saved and made.get("history", saved["history"]) == saved["history"]:
        saved = None  # It is the model's own, and the choices may have been changed since.
    choices = [by_setting(record["config"]) for record in (made, saved) if record]
    return {
        key: value
        for key, value in _PRIVATE.items()
        if any(settings.get(key) == value for settings in choices)
    }


def with_recorded_settings(config: ConfigDict, workdir: PathLike) -> ConfigDict:
    """A copy of `config` whose unset settings are those of the run in `workdir`, if it has one."""
    config, folder = copy.deepcopy(config), Path(workdir).expanduser()
    require_no_strangers(folder)  # Now, because reading the data may take hours.
    recorded = {} if config.overwrite else settings_in(folder)
    shaping = {
        key: value for key, value in recorded.items() if affects_model(key) or key in _OF_READING
    }
    if kept := fill_unset(config, shaping | private_settings(folder)):
        print(f"Keeping the settings that {workdir} began with: {', '.join(kept)}.")
    return config


# MERGED from experiments/runs/starting.py
# `start`: a run that goes on from a model takes all that the model knew, unless told otherwise.


def open_start(config: ConfigDict, workdir: PathLike) -> Any:
    """The model at `config.start`, whose provenance fills the settings that are unset."""
    file, start = model_file(config.start).resolve(), load_model(config.start)
    require(
        file.parent != Path(workdir).expanduser().resolve(),
        f"start is the model in {workdir}, which this run would replace. Choose another --workdir.",
    )
    is_of_facets = hasattr(start, "facet_names")
    kinds = ("facets", "senses") if is_of_facets else ("senses", "facets")
    require(
        is_of_facets == ("gate" in config),
        f"{config.start} is a model of {kinds[0]}, not of {kinds[1]}.",
    )

    of_its_run = settings_in(file.parent) if file.name == "model.npz" else {}
    inherited = _of_older_run(of_its_run) if not start.provenance.run else {}
    inherited |= _reading(start)
    if is_of_facets:
        inherited |= _of_facets(start, of_its_run)
        if of_its_run.get("model.taught") and not start.provenance.teachers:
            start = _taught_by_all(start)
    else:
        from mixtures.training.warm_start import settings_of

        inherited |= sense_settings.keys_of(settings_of(start))
    if taken := fill_unset(config, inherited | private_settings(file.parent)):
        shown = [setting for setting in taken if not setting.startswith("data.stop_words")]
        print(f"Taking from start: {', '.join([*shown, 'its way of reading text'])}.")
    return start


def _reading(start: Any) -> dict[str, Any]:
    reading = {**start.provenance.read_with, **start.tokenizer.to_json()}
    reading["tokenizer"] = reading.pop("name")
    del reading["phrases"]  # The model's own are always joined. The setting is for finding more.
    return {f"data.{name}": value for name, value in reading.items()}


def _of_facets(start: "facets.Model", of_its_run: dict[str, Any]) -> dict[str, Any]:
    from facets.model import origins_of, warm_start_of
    from facets.training.warm_start import settings_of

    read_with = start.provenance.read_with
    # A model has the name of its file of word vectors, and only its workdir has the path.
    had_pretrained_vectors = warm_start_of(start).thesaurus is not None
    word_vectors = read_with.get("word_vectors", "" if had_pretrained_vectors else "corpus")
    return {
        **facet_settings.keys_of(settings_of(start)),
        "model.given": list(origins_of(start).given_sources.values()),
        "gate.vectors": of_its_run.get("gate.vectors", word_vectors),
        "gate.drop_uncovered": read_with.get("drop_uncovered", False),
    }


def _of_older_run(settings: dict[str, Any]) -> dict[str, Any]:
    """Before format 4, only a model's workdir recorded how its data was read."""
    data = {
        key.removeprefix("data."): own for key, own in settings.items() if key.startswith("data.")
    }
    return {f"data.{name}": value for name, value in common.read_with(data).items()}


def _taught_by_all(start: "facets.Model") -> "facets.Model":
    """Before format 4, a model did not record which of its entities taught it."""
    from facets.labels import name_marks

    teachers = tuple(name_marks(start.entities).tolist())
    return dataclasses.replace(
        start, provenance=dataclasses.replace(start.provenance, teachers=teachers)
    )
