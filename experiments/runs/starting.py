"""`start`: a run that goes on from a model takes all that the model knew, unless told otherwise."""

import dataclasses
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from configs import common, facet_settings, sense_settings
from configs.tracking import fill_unset
from embedcore.archive import PathLike
from embedcore.errors import require
from experiments.runs import recorded
from experiments.runs.models import load_model, model_file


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

    of_its_run = recorded.settings_in(file.parent) if file.name == "model.npz" else {}
    inherited = _of_older_run(of_its_run) if not start.provenance.run else {}
    inherited |= _reading(start)
    if is_of_facets:
        inherited |= _of_facets(start, of_its_run)
        if of_its_run.get("model.taught") and not start.provenance.teachers:
            start = _taught_by_all(start)
    else:
        from mixtures.training.start import settings_of

        inherited |= sense_settings.keys_of(settings_of(start))
    if taken := fill_unset(config, inherited | recorded.private_settings(file.parent)):
        shown = [setting for setting in taken if not setting.startswith("data.stop_words")]
        print(f"Taking from start: {', '.join([*shown, 'its way of reading text'])}.")
    return start


def _reading(start: Any) -> dict[str, Any]:
    reading = {**start.provenance.read_with, **start.tokenizer.to_json()}
    reading["tokenizer"] = reading.pop("name")
    del reading["phrases"]  # The model's own are always joined. The setting is for finding more.
    return {f"data.{name}": value for name, value in reading.items()}


def _of_facets(start: Any, of_its_run: dict[str, Any]) -> dict[str, Any]:
    from facets.inheritance import settings_of

    read_with = start.provenance.read_with
    # A model has the name of its file of word vectors, and only its workdir has the path.
    word_vectors = read_with.get("word_vectors", "" if start._thesaurus else "corpus")
    return {
        **facet_settings.keys_of(settings_of(start)),
        "model.given": list(start._given_columns.values()),
        "gate.vectors": of_its_run.get("gate.vectors", word_vectors),
        "gate.drop_uncovered": read_with.get("drop_uncovered", False),
    }


def _of_older_run(settings: dict[str, Any]) -> dict[str, Any]:
    """Before format 4, only a model's workdir recorded how its data was read."""
    data = {
        key.removeprefix("data."): own for key, own in settings.items() if key.startswith("data.")
    }
    return {f"data.{name}": value for name, value in common.read_with(data).items()}


def _taught_by_all(start: Any) -> Any:
    """Before format 4, a model did not record which of its entities taught it."""
    from facets.provenance import name_marks

    teachers = tuple(name_marks(start.entities).tolist())
    return dataclasses.replace(
        start, provenance=dataclasses.replace(start.provenance, teachers=teachers)
    )
