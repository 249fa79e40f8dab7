"""Learns several small vector spaces for each entity from its description, one per facet.

python -m experiments.moe --config=configs/wiki.py
python -m experiments.moe --config.data.path=shop.csv --workdir=runs/mine
python -m experiments.moe --config=configs/wiki_pilot.py --sweep model.experts=2,4 --sweep seed=0,1
"""

from __future__ import annotations

import dataclasses
import functools
import importlib
from typing import Any, NamedTuple

from etils import epy
from ml_collections import ConfigDict

import facets
from configs.common.facet_settings import options_of
from embedcore.archive import PathLike
from experiments.runs import cli, devices, run_settings
from experiments.runs.console import waiting
from experiments.runs.sharing import shared
from experiments.runs.tables import Table
from experiments.runs.workdir import ReportWriter, Workdir
from facets.options import AnyOptions

# These load on first use, so that --help and a mistyped flag don't wait for JAX or scikit-learn.
# Only modules can be imported in this way, not the names in them.
with epy.lazy_imports():
    import jax

    from experiments.data import entities as entity_loader
    from experiments.data import facet_inputs, sources
    from experiments.runs import training
    from experiments.scoring import facet_run
    from experiments.views import report
    from facets import fitting

__all__ = ["main", "run"]

# The settings that --help lists, besides those that both commands have.
_SETTINGS_HELP = {
    "data.max_words": "Only the commonest words are kept; 0 keeps all",
    "data.stop_words": "Words to leave out: a language, a file, your own as in der,das, or ''",
    "data.language": "A language, such as german, for stop words, stems and case rules",
    "data.vectors": "The entities' own embeddings: a .npy file, or a column of the table",
    "start": "A run or a model.npz to warm-start from, keeping its facets' names and coordinates",
    "model.experts": "The number of facets",
    "model.total_dim": "Dimensions of all facets together",
    "model.seeds": "Named facets, as in 'place: japan brazil, topic: oil wheat', or in a file",
    "model.taught": "Label columns to learn a facet from, even if few rows are filled in",
    "model.taught_rows": "Labelled rows to train on, with the rest held out; 0 uses all",
    "model.given": "Columns of numbers, dates or classes to use directly as facets",
    "model.exclude": "Words to keep out of a facet, as in 'grape: oak'",
    "gate.vectors": "Word vectors: a file, a gmkl model.npz, or corpus; by default GloVe",
    "train.rounds": "EM rounds; raise it to continue a finished run",
    "evaluation.baselines": "Config files, or LSA, LSA blocks, GloVe, MoEGloVe, MDS, ...",
    "evaluation.classifiers": "Any of DT1, DT3, SVM, KNN and Gaussian",
    "evaluation.repeats": "How many seeds to score each method with",
    "evaluation.min_members": "Classes with fewer members are not scored",
    "evaluation.entities": "The entities whose neighbours to print",
}


def main() -> None:
    cli.main(run, "configs/wiki.py", _SETTINGS_HELP, run_in_sweep=run_in_sweep, check=_check_config)


def run(config: ConfigDict, workdir: PathLike) -> facets.Model:
    """Trains, scores and writes a model. If `workdir` has this run, it is resumed or returned.

    In a notebook, it uses the JAX that the notebook has started, and saves a checkpoint before it
    obeys the stop button. Bad input raises an InputError.
    """
    return run_in_sweep(config, workdir, with_report=True)


def run_in_sweep(config: ConfigDict, workdir: PathLike, with_report: bool = False) -> facets.Model:
    """Does what `run` does, but by default writes no report and prints no tables, as in a sweep."""
    with waiting("Loading the libraries"):
        importlib.import_module("experiments.scoring.facet_run")  # It imports all the slow ones.

    devices.limit_compiled_code()
    job = _load(config, workdir)
    with _open_workdir(job, workdir, with_report) as folder:
        if folder.is_finished:
            return folder.load_model(facets.Model)
        model = folder.load_model(facets.Model) if folder.is_trained else _fit(job, folder)
        tables, metrics = _score(model, job, folder)
        write_report = _report_writer(model, job, folder) if with_report else None
        folder.publish(tables, metrics, write_report)
    if with_report:
        print("", *tables, sep="\n\n")
    training.warn_if_stalled(folder.history, job.config)
    return model


# Load


class _Job(NamedTuple):
    """The settings and data of a run, read and checked before its workdir is touched."""

    config: ConfigDict  # With the settings that came from the workdir and from `start`.
    options: AnyOptions
    source: sources.Source
    entities: facets.Entities  # As they were read.
    held_out_entities: facets.Entities  # The same entities, with only their held-out labels.
    data: facets.Data
    initial_state: facets.State
    example_entities: list[str]  # Their neighbours are printed.
    trained_by: str  # "ALS" or "the plain equations", for metrics.json.


def _load(user_config: ConfigDict, workdir: PathLike) -> _Job:
    """Completes and checks the settings, and reads the data."""
    config, start = _complete_settings(user_config, workdir)
    facet_run.check_facet_config(config)  # A bad setting is refused before the data is read.
    if start is not None:
        start.provenance.require_user_functions(options_of(config))

    entities, source, word_data = _read_data(config, start)
    data, held_out_entities = facet_inputs.with_label_columns(word_data, entities, config)
    options = options_of(config).with_room_for(data.taught)
    example_entities = facet_run.entities_to_show(data, config.evaluation.entities)
    devices.require_memory(
        facets.estimate_memory(data, options), "Lower model.total_dim or data.max_words."
    )
    return _Job(
        config=config,
        options=options,
        source=source,
        entities=entities,
        held_out_entities=held_out_entities,
        data=data,
        initial_state=fitting.random_state(jax.random.key(config.seed), data, options),
        example_entities=example_entities,
        trained_by=facet_run.announce_training_path(options),
    )


def _read_data(
    config: ConfigDict, start: facets.Model | None
) -> tuple[facets.Entities, sources.Source, facets.Data]:
    """Reads the entities and counts their words. A sweep does so once, unless it warm-starts."""

    def read() -> tuple[facets.Entities, sources.Source, facets.Data]:
        entities, source = entity_loader.load_entities(config.data, config.data.default, start)
        return entities, source, facet_inputs.build_data(entities, source, config, start)

    if start is not None:
        return read()
    return shared("data", read, inputs=facet_inputs.settings_of_data(config))


def _complete_settings(
    user_config: ConfigDict, workdir: PathLike
) -> tuple[ConfigDict, facets.Model | None]:
    """Returns the config with what the user left unset filled in, and any model to start from."""
    config = run_settings.with_recorded_settings(user_config, workdir)
    start = run_settings.open_start(config, workdir, facets.Model) if config.get("start") else None
    facet_inputs.fill_stop_words(config)
    return facet_inputs.resolve_seeds_and_columns(config), start


def _check_config(config: ConfigDict) -> None:
    """Refuses the bad settings of a sweep's run, before any run trains."""
    if not config.get("start"):  # Otherwise some settings are still to come from that model.
        facet_run.check_facet_config(facet_inputs.resolve_seeds_and_columns(config))


def _open_workdir(job: _Job, workdir: PathLike, with_report: bool) -> Workdir:
    return Workdir(
        workdir,
        job.config,
        job.source,
        inputs=facet_inputs.input_digests(job.data, job.entities, job.config),
        stand_ins=facet_inputs.stand_in_inputs(job.data, job.config),
        may_grow="train.rounds",
        may_differ=["gate.vectors", "data.vectors"],  # `inputs` has these files' content.
        needs_report=with_report,
    )


# Fit


def _fit(job: _Job, folder: Workdir) -> facets.Model:
    """Does what `facets.fit` does, but with checkpoints, and saves the model."""
    state, history = training.train_resumably(
        folder,
        job.initial_state,
        train=functools.partial(fitting.padded_epochs, data=job.data, options=job.options),
        work_unit="cells",
        to_saved=functools.partial(fitting.unpadded, data=job.data, options=job.options),
    )
    with waiting("Finishing the model"):
        model = facets.finish(state, job.data, job.options)
    return folder.save_model(model, history)


# Score


def _score(model: facets.Model, job: _Job, folder: Workdir) -> tuple[list[Table], dict[str, Any]]:
    """Returns the tables of results, and the other entries of metrics.json."""
    # The user may have removed some entities from the model since it was trained.
    examples = [name for name in job.example_entities if name in model.entities]
    listings = [facet_run.words_table(model), facet_run.neighbours_table(model, examples)]
    run_data = facet_run.RunData(job.entities, job.source, job.data, job.held_out_entities)
    score_tables, metrics = facet_run.score_run(model, run_data, job.config, job.options, folder)
    metrics.update(coverage=job.data.coverage, converged=model.converged, trained_by=job.trained_by)
    return listings + score_tables, metrics


# Report


def _report_writer(model: facets.Model, job: _Job, folder: Workdir) -> ReportWriter:
    """Returns a function that writes report.html, whose search needs the entities' word counts."""
    as_trained = dataclasses.replace(job.entities, tokenizer=job.data.tokenizer)
    counts, words = entity_loader.cached_word_counts(as_trained, job.source)
    with_counts = dataclasses.replace(job.entities, counts=counts, words=tuple(words or ()))
    return functools.partial(report.write_report, folder.path, model, entities=with_counts)


if __name__ == "__main__":
    main()
