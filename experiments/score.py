"""Puts runs, sweeps, saved models and files of word vectors side by side, without training.

python -m experiments.score runs/wiki_paper-sweep runs/my_idea-sweep --format=latex --curves=c.png
python -m experiments.score runs/text8 vectors.bin --pairs my_ratings.csv
python -m experiments.score mine.npz --config.data.name=buildings
"""

import argparse
import contextlib
import dataclasses
import json
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

import facets
import mixtures
from configs.common import corpus_config, loading
from configs.common.tracking import fill_unset, flatten_sections
from embedcore.errors import require
from embedcore.io.vectors import is_stored_model
from experiments.data.benchmarks import load_benchmarks
from experiments.data.corpora import load_corpus
from experiments.data.entities import cached_word_counts, load_entities
from experiments.data.sources import Source
from experiments.data.vectors import load_word_vectors
from experiments.runs import cli
from experiments.runs.console import short_errors
from experiments.runs.run_files import keep_to_the_cpu, load_model
from experiments.runs.run_settings import to_json_types
from experiments.runs.tables import Table
from experiments.scoring.compare_runs import (
    Run,
    named_records,
    summary_table,
    with_method_names,
    workdirs_in,
)
from experiments.scoring.pivots import pivot, prefix_data_sets, task_tables
from experiments.scoring.records import THIS_MODEL
from experiments.scoring.sense_scores import UNKNOWN_WORD_NOTES, SenseScorer
from mixtures.baselines import as_model
from mixtures.evaluation import require_a_known_target

__all__ = ["main", "score"]

_FORMATS: dict[str, Callable[[Table], str]] = {
    "text": str,
    "markdown": Table.to_markdown,
    "latex": Table.to_latex,
    "csv": Table.to_csv,
}


class _Request(NamedTuple):
    """What to score on. `config_flags` is for facets, and `score` describes the other fields."""

    pairs: Sequence[str]
    unknown: str
    encoding: str
    senses: Sequence[str]
    corpus: str
    topics: Sequence[str]
    config_flags: Sequence[str] = ()

    @property
    def is_for_words(self) -> bool:
        return any([self.pairs, self.unknown, self.senses, self.corpus, self.topics])


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:
        keep_to_the_cpu()
        argv = sys.argv[1:]
    with short_errors():
        arguments, request = _parse_arguments(argv)
        with contextlib.redirect_stdout(sys.stderr):  # Notices are not part of the result.
            if arguments.curves:
                from experiments.views import plots  # Only curves need to wait for matplotlib.

                plots.require_picture(arguments.curves)
            runs = _open_and_score(arguments.models, request)
            if arguments.curves:
                plots.save_curves(runs, arguments.curves)
        tables = [_single_table(runs)] if arguments.format == "csv" else _tables(runs)
        if arguments.json:
            print(json.dumps(to_json_types(tables), indent=1))
        else:
            format_table = _FORMATS[arguments.format]
            print("\n\n".join(format_table(table) for table in tables))


def score(
    models: Sequence[str],
    pairs: Sequence[str] = (),
    unknown: str = "",
    encoding: str = "utf-8",
    *,
    senses: Sequence[str] = (),
    corpus: str = "",
    topics: Sequence[str] = (),
) -> list[Table]:
    """Returns a summary with verdicts against the first method, and then a table for each task.

    Args:
        models: Workdirs, sweeps' folders, model.npz files or files of word vectors.
        pairs: Your own files of word pairs.
        unknown: What becomes of unknown words: "drop", "unk" or "guess". By default, as in the run.
        encoding: The encoding of your files.
        senses: Your own tables of labelled uses.
        corpus: A data set's name or a path, on which the baseline for senses is fitted.
        topics: A table's path, its column of texts and its column of labels.
    """
    request = _Request(
        pairs=pairs, unknown=unknown, encoding=encoding, senses=senses, corpus=corpus, topics=topics
    )
    return _tables(_open_and_score(models, request))


def _parse_arguments(argv: Sequence[str]) -> tuple[argparse.Namespace, _Request]:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="For facets, --config.data.KEY and --config.evaluation.KEY say what to score on.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", help="workdirs, sweeps, model.npz files, or files of word vectors")
    add("--format", choices=_FORMATS, default="text", help="the format of the tables")
    add("--json", action="store_true", help="print JSON instead")
    add("--curves", metavar="FILE", help="draw the runs' training curves in a .png, .pdf or .svg")
    add("--pairs", nargs="+", action="extend", default=[], help="your own files of word pairs")
    add(
        "--senses",
        nargs="+",
        action="extend",
        default=[],
        help="your own tables of word uses, labelled with senses",
    )
    add("--corpus", default="", help="a data set or a path, to fit the baseline for sense scores")
    add(
        "--topics",
        nargs=3,
        default=(),
        metavar=("TABLE", "TEXT", "LABEL"),
        help="score how well the vectors of the TEXT column predict the LABEL column",
    )
    add(
        "--unknown",
        choices=UNKNOWN_WORD_NOTES,
        default="",
        help="how to score pairs with an unknown word",
    )
    add("--encoding", default="utf-8", help="the encoding of your files")
    # argparse only collects the values of the --config flags. `_facet_config` parses them.
    config_flags = sorted({word.partition("=")[0] for word in argv if word.startswith("--config")})
    for flag in config_flags:
        add(flag, dest=flag, help=argparse.SUPPRESS)

    arguments = parser.parse_args(argv)
    require(not arguments.json or arguments.format == "text", "Give --json or --format, not both.")
    return arguments, _Request(
        pairs=arguments.pairs,
        unknown=arguments.unknown,
        encoding=arguments.encoding,
        senses=arguments.senses,
        corpus=arguments.corpus,
        topics=arguments.topics,
        config_flags=[f"{flag}={getattr(arguments, flag)}" for flag in config_flags],
    )


def _open_and_score(paths: Sequence[str], request: _Request) -> list[Run]:
    """Returns a scored and named run for each model. Stored scores serve unless flags ask anew."""
    workdirs = []
    for path in paths:
        workdirs += workdirs_in(path)
    runs = [Run.open(workdir) for workdir in dict.fromkeys(workdirs)]

    kinds = {run.kind for run in runs if run.config}
    facet_models = {}  # These two hold the models that must be scored now, by their paths.
    word_models = {}
    for run in runs:
        if request.is_for_words or request.config_flags or not run.records:
            model = _load_model_or_vectors(run.path, request.encoding)
            if isinstance(model, facets.Model):
                kinds.add("facets")
                facet_models[run.path] = model
            else:
                kinds.add("senses")
                word_models[run.path] = model
    require(
        len(kinds) == 1,
        "Some are models of facets, and some of words. Score the two kinds separately.",
    )

    if "facets" in kinds:
        require(
            not request.is_for_words,
            "--pairs, --senses, --corpus, --topics and --unknown are for models of words. For "
            "facets, give --config.data.path=TABLE --config.data.label_columns=A,B.",
        )
        rescored = _score_facet_models(facet_models, runs, request.config_flags)
    else:
        require(not request.config_flags, "--config flags are for models of facets. See --help.")
        rescored = _score_word_models(word_models, runs, request) if word_models else {}
    return with_method_names([rescored.get(run.path, run) for run in runs])


def _load_model_or_vectors(path: str, encoding: str) -> "facets.Model | mixtures.Model":
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix == ".npz" or is_stored_model(file):
        return load_model(file)
    words, vectors = load_word_vectors(file, encoding)
    return as_model(words, vectors)


def _tables(runs: Sequence[Run]) -> list[Table]:
    records = named_records(runs)
    return [summary_table(runs, records), *task_tables(records)]


def _single_table(runs: Sequence[Run]) -> Table:
    """Returns every score in one table, since a CSV file can hold only one."""
    records = named_records(runs)
    if not records:
        return summary_table(runs, records)
    return pivot(
        prefix_data_sets(records),
        "Scores",
        column_of=lambda record: f"{record.task}, {record.metric}",
        with_verdicts=True,
        may_transpose=False,
    )


# Scoring models of words


def _score_word_models(
    models: dict[str, mixtures.Model], runs: Sequence[Run], request: _Request
) -> dict[str, Run]:
    """Scores every model on the requested files, and on the files that any of the runs used."""
    evaluations = [run.config["evaluation"] for run in runs if run.config.get("evaluation")]
    pair_files = _with_files_of_runs(request.pairs, evaluations, "files")
    sense_files = _with_files_of_runs(request.senses, evaluations, "senses")
    benchmarks = load_benchmarks(pair_files, request.encoding, sense_files)
    for file in sense_files:
        for model in models.values():
            require_a_known_target(benchmarks.senses[file], model)
    unknown = request.unknown or (evaluations[0]["unknown"] if evaluations else "drop")
    corpus = _load_corpus(request.corpus, request.encoding) if request.corpus else None

    rescored = {}
    for run in runs:
        if run.path not in models:
            continue
        model = models[run.path]
        scorer = SenseScorer(THIS_MODEL, run.seed, benchmarks, unknown)
        records = scorer.score_model(model) + scorer.score_chance(model)
        if corpus:
            records += scorer.score_wide_window(model, corpus)
        if request.topics:
            table, text_column, label_column = request.topics
            records += scorer.score_topics(
                model, table, text_column, label_column, request.encoding
            )
        config = dict(run.config)
        if "evaluation" in config:  # A method's name must show how it was scored now.
            config["evaluation"] = config["evaluation"] | {"unknown": unknown}
        rescored[run.path] = dataclasses.replace(run, records=records, config=config)
    return rescored


def _with_files_of_runs(
    requested: Sequence[str], evaluations: Iterable[dict[str, Any]], setting: str
) -> list[str]:
    """Returns the requested files, and those that the runs name in `setting` and that remain."""
    files = list(requested)
    for evaluation in evaluations:
        files += [file for file in evaluation.get(setting, ()) if Path(file).exists()]
    return list(dict.fromkeys(files))


def _load_corpus(name_or_path: str, encoding: str) -> mixtures.Corpus:
    settings = corpus_config("text8").data
    settings.encoding = encoding
    if Path(name_or_path).expanduser().exists():
        settings.path = name_or_path
    else:
        settings.name = name_or_path
    corpus, _ = load_corpus(settings, settings.default)
    return corpus


# Scoring models of facets


def _score_facet_models(
    models: dict[str, facets.Model], runs: Sequence[Run], config_flags: Sequence[str]
) -> dict[str, Run]:
    """Scores each model on the labels that the flags name, or its run's, or the first run's."""
    first_config = next((run.config for run in runs if run.config), {})
    rescored = {}
    for run in runs:
        if run.path in models:
            config = _facet_config(run.path, config_flags, run.config or first_config)
            rescored[run.path] = _score_facet_model(models[run.path], run, config)
    return rescored


def _facet_config(path: str, flags: Sequence[str], run_config: Mapping[str, Any]) -> ConfigDict:
    """Returns the settings to score with: those in `flags`, and otherwise those in `run_config`."""
    for flag in flags:
        require(
            flag.startswith(("--config=", "--config.data.", "--config.evaluation.")),
            f"Nothing is trained, so {flag.partition('=')[0]} would change nothing.",
        )
    config, _ = cli.parse(["score", *flags], str(loading.preset_path("wiki.py")))
    flags_name_data = bool(config.data.path or config.data.name)
    require(
        run_config or flags_name_data,
        f"{path} has no labels to be scored on. List a run beside it, or give "
        "--config.data.name=SET, or --config.data.path=TABLE --config.data.label_columns=A,B.",
    )
    sections = ("evaluation.",) if flags_name_data else ("evaluation.", "data.")
    settings = flatten_sections(run_config)
    fill_unset(config, {key: settings[key] for key in settings if key.startswith(sections)})
    return config


def _score_facet_model(model: facets.Model, run: Run, config: ConfigDict) -> Run:
    """Scores a stored model on the labels that `config` names, except those that trained it."""
    # These load the classifiers and the training code, for which stored scores need not wait.
    from experiments.data.facet_inputs import without_labels_of_rows
    from experiments.scoring import facet_scores
    from facets.model import origins_of

    facet_scores.check_evaluation(config.evaluation)
    entities, source = load_entities(config.data, config.data.default)
    require(
        entities.labels or run.config,
        f"{source.name} has no labels. Name them with --config.data.label_columns.",
    )
    model = _name_entities_if_numbered(model, entities.names, run.path)

    # Labels that taught the model are not held out, and nor are columns that are its facets.
    entities = without_labels_of_rows(entities, _taught_the_model(model, entities, source))
    origins = origins_of(model)
    held_out_labels = {
        column: labels
        for column, labels in entities.labels.items()
        if origins.facet_for(column) not in origins.given
    }
    entities = dataclasses.replace(entities, labels=held_out_labels)
    rows = facet_scores.scorable_rows(model, entities.names)
    require(
        rows,
        f"{run.path} has none of the entities of {source.name}, such as {entities.names[0]!r}.",
    )
    model, entities = facet_scores.select_rows(model, entities, rows)

    scorer = facet_scores.FacetScorer(entities, source.name, config.evaluation)
    records = scorer.score_models(THIS_MODEL, run.seed, [model]) + scorer.score_chance(run.seed)
    run_config = dict(run.config)
    if run_config:  # A method's name must show how it was scored now.
        run_config["evaluation"] = to_json_types(config.evaluation.to_dict())
    return dataclasses.replace(run, records=records, config=run_config)


def _name_entities_if_numbered(
    model: facets.Model, names: tuple[str, ...], path: str
) -> facets.Model:
    """Gives `names`, in order, to a model that was fitted to texts without names."""
    row_numbers = tuple(str(row) for row in range(len(model.entities)))
    if model.entities != row_numbers or model.entities == names:
        return model
    require(
        len(model.entities) == len(names),
        f"{path} has {len(model.entities):,} entities with no names, and the labels are for "
        f"{len(names):,}. Train it with the table's names.",
    )
    print(f"{path} has no names, so its entities are taken to be in the order of the labels.")
    return dataclasses.replace(model, entities=names)


def _taught_the_model(model: facets.Model, entities: facets.Entities, source: Source) -> np.ndarray:
    """Returns, for each entity, whether its labels taught the model."""
    if not model.provenance.teachers:
        return np.zeros(len(entities.names), bool)
    entities = dataclasses.replace(entities, tokenizer=model.tokenizer)
    counts, words = cached_word_counts(entities, source)
    data = facets.Data.from_counts(counts, entities.names, words, tokenizer=model.tokenizer)
    return dataclasses.replace(data, start=model).taught_before


if __name__ == "__main__":
    main()
