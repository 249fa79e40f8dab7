"""Which runs are one method, and what a table calls it."""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

from configs import methods
from embedcore.functions import PREFIX, is_description
from experiments.data.cache import digest
from experiments.runs import recorded
from experiments.runs.flat import by_setting
from experiments.scoring.runs import Run

_PRESETS = {
    "facets": {"Default": "wiki.py", **methods.OF_FACETS, "MoEGloVe pilot": "wiki_pilot.py"},
    "senses": {"Default": "text8.py", **methods.OF_SENSES, "GM_KL pilot": "text8_pilot.py"},
}
# Besides those that shape the model, these settings change a score.
_ALSO_COMPARED = (
    *("gate.vectors", "data.vectors", "evaluation.split", "evaluation.classifiers"),
    *("evaluation.min_members", "evaluation.max_classes", "evaluation.max_train_rows"),
    "evaluation.unknown",
)
# These only locate the data, so they are named only if the runs differ in them.
_NOT_OF_THE_METHOD = ("gate.vectors", "data.vectors", "data.name_column", "data.text_columns")
_READ_FROM_FILES = ("start", "gate vectors", "entities' vectors", "finish.words")
_MOST_IN_A_NAME = 4  # With more differences, runs are named after the presets nearest to them.


def method_names(runs: Sequence[Run]) -> list[str]:
    """A name for each run. Two runs share one only if they differ in nothing but their seed.

    A model that has no workdir is named by its path.
    """
    configured = [run for run in runs if "model" in run.config]
    differing = _differing([_settings(run) for run in configured])
    names = {run.path: run.path for run in runs}
    alike = collections.defaultdict(list)
    for run in configured:
        alike[_by_settings(run, differing)].append(run)
    for name, group in alike.items():
        # Equal names may still hide other code or other files, which their digests then show.
        hidden = _differing([_digests(run) for run in group])
        for run in group:
            digests = _digests(run)
            shown = [f"{key} #{digests[key]}" for key in hidden if key in digests]
            names[run.path] = ", ".join([name, *shown])

    # A repeat of a seed is no further sample. If it scores otherwise, it is another method.
    first_scores: dict[tuple[str, int, str], dict[Any, str]] = {}
    for run in configured:
        scores = run.own_scores
        first = first_scores.setdefault((names[run.path], run.seed, run.data_name), scores)
        if any(first.get(key, value) != value for key, value in scores.items()):
            names[run.path] += f", in {run.path}"
    return [names[run.path] for run in runs]


def _settings(run: Run) -> dict[str, Any]:
    settings = _compared(run.config) | {"equations": run.metrics["inputs"][recorded.EQUATIONS]}
    if run.kind == "senses":  # For facets, each data set has its own columns instead.
        settings["data"] = run.data_name
    return settings


def _compared(config: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in by_setting(config).items()
        if key != "seed" and (recorded.affects_model(key) or key in _ALSO_COMPARED)
    }


def _digests(run: Run) -> dict[str, str]:
    """Of the run's data, of the files that its settings name, and of its own functions."""
    inputs = run.metrics["inputs"]
    contents = {key: inputs[key] for key in _READ_FROM_FILES if key in inputs}
    contents["texts"] = run.metrics["data"]["fingerprint"]
    contents = {f"{key} of {run.data_name}": value for key, value in contents.items()}
    contents |= {key: value for key, value in _settings(run).items() if is_description(value)}
    return {key: digest([value])[:6] for key, value in contents.items()}


def _differing(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys that have two values. One that a run lacks came with another release or method."""
    values = collections.defaultdict(list)
    for each in settings:
        for key, value in each.items():
            values[key].append(value)
    return [key for key, seen in values.items() if any(value != seen[0] for value in seen)]


def _by_settings(run: Run, differing: Sequence[str]) -> str:
    settings = _settings(run)
    if 0 < len(differing) <= _MOST_IN_A_NAME:
        return ", ".join(_shown(key, run) for key in differing if key in settings)
    preset, departures = _nearest_preset(run)
    keys = [
        key
        for key in departures
        if key in differing or not key.startswith((*_NOT_OF_THE_METHOD, "evaluation."))
    ]
    if "data" in differing:
        keys.append("data")
    return ", ".join([preset, *(_shown(key, run) for key in keys)])


def _nearest_preset(run: Run) -> tuple[str, list[str]]:
    """Its name, and the settings in which the run departs from it."""
    settings, departures = _settings(run), {}
    for name, file in _PRESETS[run.kind].items():
        preset = _compared(recorded.plain(methods.preset(file).to_dict()))
        # Of the two algorithms for facets, only the paper's has a solver.
        if ("train.solver" in preset) == ("train.solver" in settings):
            departures[name] = _differing([preset | {"equations": recorded.UNEDITED}, settings])
    nearest = min(departures, key=lambda name: len(departures[name]))
    return nearest, departures[nearest]


def _shown(key: str, run: Run) -> str:
    value = _settings(run)[key]
    if is_description(value):  # As in "<function hard_e_step, 3f2a1b>".
        value = value.removeprefix(PREFIX).rpartition(", ")[0]
        if argument := run.config.get("argument"):
            value += f"({argument})"
    elif isinstance(value, list):
        value = f"[{', '.join(map(str, value))}]"
    elif value == "":
        value = "built-in" if key.startswith(("train.", "gate.")) else "none"
    return f"{key}={value}"
