"""Reads what earlier releases left in a workdir, in today's terms.

A workdir's JSON files and checkpoints are of format 1 (facetmix 0.1), 2 (facetmix 0.2) or 3. A
model.npz has a format of its own, which `facets.legacy` and `mixtures.legacy` describe.
`runs/run_settings.py` defines a run's *record*. Begin with `upgrade_record`.
"""

import copy
import dataclasses
import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from etils import epy

import embedcore.legacy
import facets.legacy
import mixtures.legacy
from embedcore import fingerprints
from embedcore.errors import require
from embedcore.languages import is_stop_list_name
from facets.labels import name_marks
from mixtures.options import OF_SPLIT

with epy.lazy_imports():  # A query of a model needs no config, and should start at once.
    import ml_collections

    from configs import common

# The input of a run that says whether its equations were edited, and its value if they were not.
EQUATIONS = "the equations' source"
UNEDITED = "unedited"


# Records


def upgrade_record(stored: Mapping[str, Any], version: int) -> dict[str, Any]:
    """Returns a record of format `version`, with the settings that say today what it did then."""
    record = copy.deepcopy(dict(stored))
    record["format_version"] = version
    record.setdefault("inputs", {}).setdefault(EQUATIONS, UNEDITED)
    config = record["config"]
    is_of_facets = "gate" in config
    is_of_senses = "finish" in config
    if not (is_of_facets or is_of_senses):
        return record

    if version < 2:
        config["data"].setdefault("tokenizer", "words_v1")  # The first release had neither.
        config["data"].setdefault("strip_markup", False)
        if is_of_facets:
            _upgrade_facets_format_1(config, record["inputs"])
        else:
            _upgrade_senses_format_1(config)
    if version < 3:
        _upgrade_format_2(config)
    return record


# The two functions below add the settings that format 1 lacked. A setting that only one of two runs
# has is never compared, so the user could otherwise change these unnoticed.


def _upgrade_facets_format_1(config: dict[str, Any], inputs: dict[str, str]) -> None:
    model = config["model"]
    if config["data"]["stop_words"] == ["english"]:
        config["data"]["stop_words"] = ["scikit-learn"]
    is_papers_method = (
        model["target"] == "log" and not model["shared"] and not config["train"]["balanced"]
    )
    inputs["the algorithm"] = "the paper's" if is_papers_method else "the default"
    config["data"].update(language="", vectors="")
    for name in ("given", "exclude", "taught"):
        model.setdefault(name, [])
    config["start"] = ""


def _upgrade_senses_format_1(config: dict[str, Any]) -> None:
    train = config["train"]
    finish = config["finish"]
    train["max_repeats"] = 0
    finish.pop("sense_likeness", None)  # It had another meaning.
    # Today's options refuse a setting that has no effect, so that is dropped.
    train.pop("negatives" if train["loss"] == "max_margin" else "margin", None)
    if config["model"].setdefault("split", False):
        finish.update(encoder="", words="")


def _upgrade_format_2(config: dict[str, Any]) -> None:
    """Rewrites a stored config of format 2 in place, so that its settings keep their meaning."""
    evaluation = config.get("evaluation", {})
    if not any("MoEGloVe" in name for name in evaluation.get("baselines", ())):
        evaluation.pop("paper_experts", None)  # It had no effect, and its default has changed.
    if "finish" in config and not config["model"]["split"]:
        for name in OF_SPLIT:  # These had no effect either, and some have new defaults.
            config["finish"].pop(name, None)
    data = config["data"]
    if data.get("tokenizer") == "words":
        data["tokenizer"] = "words_v2"
    if "stop_words" in data:
        # A language's name stood for a list that had content words too.
        data["stop_words"] = [
            f"{entry}_v1" if is_stop_list_name(f"{entry}_v1".lower()) else entry
            for entry in data["stop_words"]
        ]


def keys_with_older_names(recorded: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """Lists the settings for which a run recorded an older version of the name that the user gave.

    For example, "words_v2" is what "words" once meant. If the user gives such a name again, it must
    mean what it meant to that run or model. Both arguments have dotted keys.
    """
    keys = []
    for key in ("data.tokenizer", "data.stop_words"):
        old_names = _as_list(recorded.get(key, ()))
        new_names = _as_list(settings.get(key, ()))
        if len(old_names) != len(new_names):
            continue
        changes = [(old, new) for old, new in zip(old_names, new_names, strict=True) if old != new]
        if changes and all(_is_older_version(old, new) for old, new in changes):
            keys.append(key)
    return keys


def _as_list(value: object) -> list[object]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _is_older_version(old_name: object, new_name: object) -> bool:
    return bool(re.fullmatch(rf"{re.escape(str(new_name))}_v\d+", str(old_name)))


# A user's functions. Formats 1 and 2 hashed their code, but not the values that they use.


def with_function_hashes_of(record: Mapping[str, Any], value: Any) -> Any:
    """Returns `value` with any functions in it hashed as an old `record` has them.

    For a record of today's format, `value` is returned as it is.
    """
    if record["format_version"] >= 3:
        return value
    if callable(value):
        return embedcore.legacy.describe(value)
    if dataclasses.is_dataclass(value):
        return with_function_hashes_of(record, vars(value))
    if isinstance(value, Mapping):
        return {key: with_function_hashes_of(record, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [with_function_hashes_of(record, item) for item in value]
    return value


def note_partly_checked_functions(record: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    """Tells the user of each function in `settings` that an old `record` can't fully vouch for."""
    if record["format_version"] >= 3:
        return
    for key, value in settings.items():
        if fingerprints.is_description(value):
            print(
                f"That run was made by facetmix 0.2 or earlier, which recorded the code of {key}, "
                "but not values such as an optimiser's rate. If you have changed one, add "
                "--config.overwrite."
            )


# Options that were removed

# Each of these options had an effect only if all of the listed settings were on. Earlier releases
# refused to change most other options where they had no effect.
_PREREQUISITES = {
    "train.evening": ["model.normalize"],
    "train.inertia": ["start"],
    "train.taught_ridge": ["model.taught"],
    "train.taught_vector_weight": ["model.taught"],
    "finish.context_share": ["model.split", "model.separate_contexts"],
    "finish.nearness_power": ["model.split"],
}


def refuse_removed_options(
    config: "ml_collections.ConfigDict", flags: Collection[str] = ()
) -> None:
    """Refuses a removed option that `config` has, or that one of the named `flags` would set."""
    section, fixed_values = _removed_options(config)
    removed_rules = facets.legacy.REMOVED_RULES if section == "train" else ()
    for name in [*fixed_values, *removed_rules]:
        key = f"{section}.{name}"
        is_set = name in config.get(section, {}) or f"config.{key}" in flags
        require(not is_set, f"The option {key} was removed. Leave it out, and see CHANGELOG.md.")


def note_removed_options(run: Mapping[str, Any], recorded: Mapping[str, Any]) -> None:
    """Prints a line for each removed option whose value changes as an old run continues.

    `run` is the record of the continuing run. `recorded` has the old settings, by dotted keys.
    """
    section, fixed_values = _removed_options(run["config"])
    starts_from_model = run["inputs"].get("start", "").startswith("a model")
    for name, fixed_value in fixed_values.items():
        key = f"{section}.{name}"
        if recorded.get(key, fixed_value) == fixed_value:
            continue
        was_skipped = starts_from_model and name in mixtures.legacy.REMOVED_STEPS
        had_prerequisites = all(recorded.get(setting) for setting in _PREREQUISITES.get(key, ()))
        if had_prerequisites and not was_skipped:
            print(
                f"That run had {key}={recorded[key]}, which is no longer an option. It continues "
                f"with {key}={fixed_value}."
            )


def _removed_options(config: Mapping[str, Any]) -> tuple[str, dict[str, float]]:
    """Returns the section of `config` that had the removed options, and their values today."""
    if "gate" not in config:  # Only facets have a gate.
        return "finish", mixtures.legacy.REMOVED_OPTIONS | mixtures.legacy.REMOVED_STEPS
    if "solver" in config["train"]:  # Only the paper's method has a solver.
        return "train", facets.legacy.REMOVED_PAPER_OPTIONS
    return "train", facets.legacy.REMOVED_OPTIONS


# Checkpoints


def upgrade_checkpoint(
    stored: dict[str, np.ndarray], fresh: Mapping[str, np.ndarray], record: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Returns a checkpoint's arrays as today's state has them. `fresh` is that of a new run.

    From format 1, only the arrays whose names and shapes still fit are kept. The default facets
    keep their initial fit, and take today's rounds from there.
    """
    if record["format_version"] > 1:
        return stored
    print(
        "That run was made by facetmix 0.1. It resumes from its parameters, with the current "
        "algorithm."
    )
    arrays = dict(fresh)
    for name, array in fresh.items():
        if name in stored and stored[name].squeeze().shape == array.squeeze().shape:
            arrays[name] = stored[name].reshape(array.shape)

    start_epochs = record["config"]["train"].get("start_epochs")
    if start_epochs is None:  # Only facets have an initial fit.
        return arrays
    is_default_method = "experts.word_vectors" not in fresh
    if is_default_method:
        arrays.update({name: array for name, array in fresh.items() if name.startswith("gate")})
    if is_default_method or arrays["epoch"] == start_epochs:
        # Today the last epoch of the initial fit also sets up the rounds, so it is taken again.
        arrays["epoch"] = np.minimum(arrays["epoch"], start_epochs - 1)
    return arrays


# Models, whose earlier formats left some of their history to their workdir


def upgrade_model(
    model: "facets.Model | mixtures.Model",
    version: int,
    file: Path,
    read_json: Callable[[Path], dict[str, Any] | None],
) -> "facets.Model | mixtures.Model":
    """Completes a model of format 1 or 2, whose workdir has its way of reading and its edits.

    `read_json` returns the content of a run's JSON file, or None if there is no such file.
    """
    if version >= 3:
        return model
    workdir = file.resolve().parent
    config = read_json(workdir / "config.json")
    if config is None:
        return model
    data = config["data"]
    tokenizer = dataclasses.replace(
        model.tokenizer,
        strip_markup=data.get("strip_markup", False),
        first_words=data.get("first_words", 0),
    )
    if not isinstance(model, facets.Model):
        return dataclasses.replace(model, tokenizer=tokenizer)

    read_with = {key: data[key] for key in ("name_column", "text_columns", "encoding")}
    read_with["folders"] = _folder_depth(model, source=Path(data["path"] or file).expanduser())
    return dataclasses.replace(
        model,
        tokenizer=tokenizer,
        provenance=dataclasses.replace(model.provenance, read_with=read_with),
        edits=_inferred_edits(model, metrics=read_json(workdir / "metrics.json")),
    )


def _folder_depth(model: "facets.Model", source: Path) -> int | None:
    """Returns how many folders the entities' names include, or None if they are not files."""
    if not (source.is_dir() and any(source.rglob("*.txt"))):
        return None
    return min((name.count("/") for name in model.entities if "/" in name), default=0)


def _inferred_edits(model: "facets.Model", metrics: dict[str, Any] | None) -> tuple[str, ...]:
    """Lists how a model differs from the one that its workdir's metrics.json describes."""
    if not metrics or not metrics["tables"]:
        return ()
    edits = list(metrics.get("edits", []))
    if f": {len(model.entities):,} entities" not in metrics["data"]["description"]:
        edits.append(f"entities added, such as {model.entities[-1]!r}")
    trained_names = [row[0] for row in metrics["tables"][0]["rows"]]
    for name in model.facet_names:
        if name not in trained_names:
            edits.append(f"a facet renamed {name!r}")
    return tuple(dict.fromkeys(edits))


def reading_settings_of_run(
    start: "facets.Model | mixtures.Model", run_settings: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns the settings for reading data that, before format 4, only a model's workdir had."""
    if start.provenance.run:
        return {}
    data = {}
    for key, value in run_settings.items():
        if key.startswith("data."):
            data[key.removeprefix("data.")] = value
    return {f"data.{name}": value for name, value in common.reading_settings(data).items()}


def with_teachers(start: "facets.Model", run_settings: Mapping[str, Any]) -> "facets.Model":
    """Counts all entities as teachers of a taught model that, before format 4, recorded none."""
    if not run_settings.get("model.taught") or start.provenance.teachers:
        return start
    teachers = tuple(name_marks(start.entities).tolist())
    provenance = dataclasses.replace(start.provenance, teachers=teachers)
    return dataclasses.replace(start, provenance=provenance)
