"""Reads the settings that a run recorded, passes them on to a later run, and compares two runs.

A *record* describes a run, in JSON's types. Each checkpoint has one, and config.json and
metrics.json together have the model's. Its keys are:

    config          Every setting.
    data            The data's name, description and fingerprint.
    inputs          A digest of each other thing that the run read, such as word vectors.
    history         The loss and time of each step, once there are any.
    format_version  The format in which the record was stored.

A setting is named by a dotted key, such as "train.epochs". Begin with `with_recorded_settings`.
"""

import copy
import dataclasses
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from ml_collections import ConfigDict

import facets
import mixtures
from configs.common import facet_settings, sense_settings
from configs.common.tracking import fill_unset, flatten_sections
from embedcore import fingerprints
from embedcore.archive import PathLike
from embedcore.errors import InputError, require
from embedcore.io.vectors import is_stored_model
from experiments import legacy
from experiments.legacy import EQUATIONS, UNEDITED
from experiments.runs import checkpoints
from experiments.runs.run_files import load_model, model_file, require_no_foreign_files

FORMAT_VERSION = 3  # The format of config.json and metrics.json.

Record = dict[str, Any]
AnyModel = TypeVar("AnyModel", "facets.Model", "mixtures.Model")

# These settings change no result. The data is known by its fingerprint, wherever it is kept.
_IGNORED = (
    "overwrite",
    "checkpoint_seconds",
    "tensorboard",
    "argument",
    "data.default",
    "data.name",
    "data.path",
    "data.encoding",
    "data.vectors_encoding",
    "data.pairs_encoding",
)
# These settings and sections change the scores or the report, but not the model.
SCORING = (
    "evaluate",
    "evaluation",
    "study",
    "report_text",
    "data.labels",
    "data.labels_encoding",
    "data.label_columns",
    "data.label_separators",
    "data.coordinate_columns",
)
# These settings locate vectors, which are compared by their content and not by their path.
_VECTOR_FILES = ("gate.vectors", "data.vectors")
# These choices keep the user's text out of the results. They last until the user reverses them.
_PRIVATE_CHOICES = {"report_text": False, "finish.examples": 0}


# Settings that the user left unset come from the workdir, and then from the warm start


def with_recorded_settings(config: ConfigDict, workdir: PathLike) -> ConfigDict:
    """Returns a copy of `config` whose unset settings are those of the run in `workdir`, if any."""
    folder = Path(workdir).expanduser()
    require_no_foreign_files(folder)  # Now, because reading the data may take hours.
    inherited = {}
    if not config.overwrite:
        for key, value in _run_settings(folder).items():
            # The last two shape the model too, but through inputs that are compared by content.
            if affects_model(key) or key in _VECTOR_FILES or key == "data.label_separators":
                inherited[key] = value
    inherited.update(_private_choices(folder))

    completed = copy.deepcopy(config)
    if changes := _inherit(completed, inherited):
        print(f"Keeping the settings that {workdir} began with: {', '.join(changes)}.")
    return completed


def names_a_model(start: str) -> bool:
    """Returns whether a senses run's `start` is meant as a model, and not as word vectors."""
    path = Path(start).expanduser()
    return is_stored_model(path) or path.is_dir() or path.suffix == ".npz"


def open_start(config: ConfigDict, workdir: PathLike, model_class: type[AnyModel]) -> AnyModel:
    """Loads the model at `config.start`, and gives its settings to those unset in `config`."""
    file = model_file(config.start).resolve()
    start = load_model(config.start)
    require(
        file.parent != Path(workdir).expanduser().resolve(),
        f"start is the model in {workdir}, which this run would replace. Choose another --workdir.",
    )
    if not isinstance(start, model_class):
        actual, needed = ("senses", "facets") if "gate" in config else ("facets", "senses")
        raise InputError(f"{config.start} is a model of {actual}, not of {needed}.")

    run_settings = _run_settings(file.parent) if file.name == "model.npz" else {}
    inherited = legacy.reading_settings_of_run(start, run_settings)
    inherited.update(_reading_settings(start))
    if isinstance(start, facets.Model):
        inherited.update(_facet_settings(start, run_settings))
        start = legacy.with_teachers(start, run_settings)
    else:
        inherited.update(_sense_settings(start))
    inherited.update(_private_choices(file.parent))

    if changes := _inherit(config, inherited):
        _print_inherited(changes)
    return start


def _print_inherited(changes: Iterable[str]) -> None:
    # The stop words may be hundreds, so the last phrase stands for them.
    listed = [change for change in changes if not change.startswith("data.stop_words")]
    print(f"Taking from start: {', '.join([*listed, 'its way of reading text'])}.")


def _inherit(config: ConfigDict, settings: Mapping[str, Any]) -> list[str]:
    """Gives `settings` to those that are unset in `config`, and describes each that changed."""
    older_names = legacy.keys_with_older_names(settings, flatten_sections(config.to_dict()))
    return fill_unset(config, settings, even_if_set=older_names)


def _run_settings(workdir: Path) -> dict[str, Any]:
    """Returns the settings of the run that wrote a workdir's model, or else of its checkpoint."""
    record = read_model_record(workdir) or _of_newest_checkpoint(workdir)
    return flatten_sections(record["config"]) if record else {}


def _private_choices(workdir: Path) -> dict[str, Any]:
    """Returns the private choices of a workdir's run, and of any unfinished run begun after it."""
    model_record = read_model_record(workdir)
    checkpoint_record = _of_newest_checkpoint(workdir)
    if model_record and checkpoint_record:
        history = checkpoint_record["history"]
        if model_record.get("history", history) == history:
            checkpoint_record = None  # It is the model's own, whose choices may have changed since.

    choices = {}
    for key, private_value in _PRIVATE_CHOICES.items():
        for record in (model_record, checkpoint_record):
            if record and flatten_sections(record["config"]).get(key) == private_value:
                choices[key] = private_value
    return choices


def _reading_settings(start: "facets.Model | mixtures.Model") -> dict[str, Any]:
    """Returns the settings with which a model's data was read and tokenised."""
    reading = {**start.provenance.read_with, **start.tokenizer.to_json()}
    reading["tokenizer"] = reading.pop("name")
    del reading["phrases"]  # The model's own are always joined. The setting is for finding more.
    return {f"data.{name}": value for name, value in reading.items()}


def _facet_settings(start: "facets.Model", run_settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the config values that a warm start inherits from a model of facets."""
    # These are imported here, so that --help does not wait for them.
    from facets.model import origins_of, warm_start_of
    from facets.training.warm_start import inherited_settings

    read_with = start.provenance.read_with
    had_pretrained_vectors = warm_start_of(start).thesaurus is not None
    vectors_name = read_with.get("word_vectors", "" if had_pretrained_vectors else "corpus")
    return {
        **facet_settings.keys_of(inherited_settings(start)),
        "model.given": list(origins_of(start).given_sources.values()),
        # A model has the name of its file of word vectors, and only its workdir has the path.
        "gate.vectors": run_settings.get("gate.vectors", vectors_name),
        "gate.drop_uncovered": read_with.get("drop_uncovered", False),
    }


def _sense_settings(start: "mixtures.Model") -> dict[str, Any]:
    from mixtures.training.warm_start import inherited_settings  # It loads JAX, which is slow.

    return sense_settings.keys_of(inherited_settings(start))


# Reading and writing records


def read_model_record(workdir: Path) -> Record | None:
    """Returns the record of the run that wrote a workdir's model, or None if there is none.

    It has a history only once metrics.json is written. It also has these keys:

        run           The digest that the run stamped on its model.
        edits         The user's edits to the model, as of its last saving.
        scored_edits  With a history: the edits as of its scoring, or None if a save undid that.
        score_keys    With a history: the keys of its batches in scores.json.
    """
    config = _read_json(workdir / "config.json")
    metrics = _read_json(workdir / "metrics.json")
    scored_edits = metrics.get("edits", [])
    record: Record = {"edits": config.pop("edits", scored_edits), "run": ""}
    try:
        if "history" in metrics:
            record.update({key: metrics[key] for key in ("data", "inputs", "history")})
            record["scored_edits"] = scored_edits if metrics.get("is_scored", True) else None
            record["score_keys"] = metrics.get("scored", [])
        record.update(config.pop("trained_on", {}))  # It has "data", "inputs" and "run".
        if "data" not in record:
            return None
        version = config.pop("format_version")
        return legacy.upgrade_record(dict(record, config=config), version)
    except KeyError:  # A file is missing or damaged.
        return None


def _of_newest_checkpoint(workdir: Path) -> Record | None:
    newest = next(checkpoints.readable(workdir / "checkpoints"), None)
    return newest.record if newest else None


def _read_json(path: Path) -> dict[str, Any]:
    """Returns the object in a JSON file, or an empty one if the file is missing or damaged."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (FileNotFoundError, NotADirectoryError, ValueError, TypeError):
        return {}


def to_json_types(value: Any) -> Any:
    """Converts `value` to JSON's types. A function becomes its name and hash, and NaN is None."""
    if fingerprints.is_function(value):
        return fingerprints.describe(value)
    if dataclasses.is_dataclass(value):
        return to_json_types(vars(value))
    if isinstance(value, Mapping):
        return {str(key): to_json_types(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json_types(item) for item in value]
    if hasattr(value, "dtype"):
        return to_json_types(np.asarray(value).tolist())
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value


def equations_input(edits: str) -> dict[str, str]:
    """Returns the entry of a record's inputs by which an edited equation makes another run."""
    return {EQUATIONS: f"edited {edits}" if edits else UNEDITED}


# Comparing records


def differences(earlier: Record, current: Record) -> dict[str, tuple[Any, Any]]:
    """Returns the earlier and the current value of each setting or input that differs.

    An input that has a setting's name, such as `start`, is the content of that setting's file, and
    is compared in its place. A key that only one record has came or went with an upgrade of
    facetmix, so it is no difference.
    """
    old_values = flatten_sections(earlier["config"])
    new_values = flatten_sections(current["config"])
    for key in current["inputs"]:
        if key in earlier["inputs"]:
            old_values[key] = earlier["inputs"][key]
            new_values[key] = current["inputs"][key]

    changed = {}
    for key, new in new_values.items():
        is_compared = key in old_values and not is_under(key, _IGNORED)
        if is_compared and (old_values[key] != new or is_unchecked(new)):
            changed[key] = (old_values[key], new)
    return changed


def affects_model(key: str) -> bool:
    """Returns whether a setting shapes the model, as opposed to locating files or scoring."""
    return not is_under(key, (*_IGNORED, *SCORING, *_VECTOR_FILES))


def is_under(key: str, sections: Iterable[str]) -> bool:
    """Returns whether a dotted key is one of `sections`, or lies within one."""
    return any(key == section or key.startswith(f"{section}.") for section in sections)


def is_unchecked(value: object) -> bool:
    """Returns whether a recorded value is a function that could not be hashed, so may differ."""
    return fingerprints.UNCHECKED_SUFFIX in str(value)
