"""Scoring a model that has no scores of its own, or on other data than its run used."""

import argparse
import dataclasses
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

import facets
import mixtures
from configs.common import corpus_config, loading
from configs.common.tracking import by_setting, fill_unset
from embedcore.errors import require
from embedcore.io.vectors import is_stored_model
from experiments.data.benchmarks import load_benchmarks
from experiments.data.corpora import load_corpus
from experiments.data.vectors import load_word_vectors
from experiments.runs import cli
from experiments.runs.console import Table, short_errors
from experiments.runs.contents import keep_to_the_cpu, load_model
from experiments.runs.recorded import plain
from experiments.scoring import pivots, sense_scores
from experiments.scoring.pivots import pivot, task_namer, task_tables
from experiments.scoring.records import THIS_MODEL, Record
from experiments.scoring.runs import Run, named_records, summary, workdirs_in
from experiments.scoring.sense_scores import UNKNOWN_WORDS
from mixtures.baselines import as_model
from mixtures.evaluation import unknown_targets


class Request(NamedTuple):
    """What to score on. `flags` is for facets, and the rest is for words."""

    pairs: Sequence[str] = ()
    unknown: str = ""
    encoding: str = "utf-8"
    senses: Sequence[str] = ()
    corpus: str = ""
    topics: Sequence[str] = ()
    flags: Sequence[str] = ()

    @property
    def is_of_words(self) -> bool:
        return any([self.pairs, self.unknown, self.senses, self.corpus, self.topics])


def scored(runs: Sequence[Run], request: Request) -> list[Run]:
    """A run keeps the scores that it has, unless the request is for others."""
    is_asked_anew = request.is_of_words or request.flags
    models = {
        run.path: _open(run.path, request.encoding)
        for run in runs
        if is_asked_anew or not run.records
    }
    kinds = {"facets" if isinstance(each, facets.Model) else "senses" for each in models.values()}
    kinds |= {run.kind for run in runs if run.config}
    require(len(kinds) == 1, "Some are models of facets, and some of words. Score each apart.")
    if "facets" in kinds:
        require(
            not request.is_of_words,
            "--pairs, --senses, --corpus, --topics and --unknown are for models of words. For "
            "facets, give --config.data.path=TABLE --config.data.label_columns=A,B.",
        )
        return [
            _of_facets(run, models[run.path], runs, request) if run.path in models else run
            for run in runs
        ]
    require(not request.flags, "--config flags are for models of facets. See --help.")
    return _of_words(runs, models, request) if models else list(runs)


def _open(path: str, encoding: str) -> Any:
    file = Path(path).expanduser()
    if file.is_dir() or file.suffix == ".npz" or is_stored_model(file):
        return load_model(file)
    return as_model(*load_word_vectors(file, encoding))


def _of_words(
    runs: Sequence[Run], models: dict[str, mixtures.Model], request: Request
) -> list[Run]:
    """Every model gets the files that were asked for, and those that any of the runs used."""
    evaluations = [run.config.get("evaluation", {}) for run in runs]

    def files(asked: Sequence[str], setting: str) -> list[str]:
        used = [file for each in evaluations for file in each.get(setting, ())]
        return list(dict.fromkeys([*asked, *(file for file in used if Path(file).exists())]))

    pairs, senses = files(request.pairs, "files"), files(request.senses, "senses")
    benchmarks = load_benchmarks(pairs, request.encoding, senses)
    for path in senses:
        for model in models.values():
            unknown_targets(benchmarks.senses[path], model)
    unknown = request.unknown or next((each["unknown"] for each in evaluations if each), "drop")
    corpus = _corpus(request.corpus, request.encoding) if request.corpus else None

    rescored = []
    for run in runs:
        if run.path in models:
            model = models[run.path]
            scorer = sense_scores.Scorer(THIS_MODEL, run.seed, benchmarks, unknown)
            records = scorer.of_model(model) + scorer.of_chance(model)
            if corpus:
                records += scorer.of_wide_window(model, corpus)
            if request.topics:
                path, text_column, label_column = request.topics
                records += scorer.of_topics(
                    model, path, text_column, label_column, request.encoding
                )
            config = dict(run.config)
            if "evaluation" in config:
                config["evaluation"] = config["evaluation"] | {"unknown": unknown}
            run = dataclasses.replace(run, records=records, config=config)
        rescored.append(run)
    return rescored


def _corpus(name: str, encoding: str) -> mixtures.Corpus:
    data = corpus_config("text8").data
    data["path" if Path(name).expanduser().exists() else "name"], data.encoding = name, encoding
    return load_corpus(data, data.default)[0]


def _of_facets(run: Run, model: facets.Model, runs: Sequence[Run], request: Request) -> Run:
    """On the labels that the flags name, or else on its own run's, or else on the first run's."""
    from experiments.data.entities import load_entities
    from experiments.data.facet_inputs import without_rows
    from experiments.scoring import facet_scores
    from facets.model import origins_of, select_entities

    earlier = run.config or next((each.config for each in runs if each.config), {})
    config = _facets_config(run, earlier, request.flags)
    facet_scores.check_settings(config.evaluation)
    entities, source = load_entities(config.data, config.data.default)
    require(
        entities.labels or run.config,
        f"{source.name} has no labels. Name them with --config.data.label_columns.",
    )
    model = _named_as(model, entities.names, run.path)
    entities = without_rows(entities, _teachers(model, entities, source))
    usable = set(model.entities).difference(model.provenance.changed)
    rows = [row for row, name in enumerate(entities.names) if name in usable]
    require(
        rows,
        f"{run.path} has none of the entities of {source.name}, such as {entities.names[0]!r}.",
    )
    origins = origins_of(model)
    labels = {
        column: [classes[row] for row in rows]
        for column, classes in entities.labels.items()
        if origins.facet_for(column) not in origins.given
    }
    names = tuple(entities.names[row] for row in rows)
    labelled = facets.Entities(names, labels=labels, fixed_classes=entities.fixed_classes)
    model = select_entities(model, names)
    scorer = facet_scores.Scorer(labelled, source.name, config.evaluation)
    records = scorer.of_models(THIS_MODEL, run.seed, [model]) + scorer.of_chance(run.seed)
    scored_with = {"evaluation": config.evaluation.to_dict()} if run.config else {}
    return dataclasses.replace(run, records=records, config={**run.config, **plain(scored_with)})


def _facets_config(run: Run, earlier: Any, flags: Sequence[str]) -> ConfigDict:
    for flag in flags:
        require(
            flag.startswith(("--config=", "--config.data.", "--config.evaluation.")),
            f"Nothing is trained, so {flag.partition('=')[0]} would change nothing.",
        )
    config, _ = cli.parse(["score", *flags], str(loading.path_of("wiki.py")))
    names_its_data = bool(config.data.path or config.data.name)
    require(
        earlier or names_its_data,
        f"{run.path} has no labels to be scored on. List a run beside it, or give "
        "--config.data.name=SET, or --config.data.path=TABLE --config.data.label_columns=A,B.",
    )
    sections = ("evaluation.",) if names_its_data else ("evaluation.", "data.")
    fill_unset(
        config,
        {key: value for key, value in by_setting(earlier).items() if key.startswith(sections)},
    )
    return config


def _named_as(model: facets.Model, names: tuple[str, ...], path: str) -> facets.Model:
    """Texts that Python was given without names are numbered from 0, in the table's order."""
    is_unnamed = model.entities == tuple(map(str, range(len(model.entities))))
    if not is_unnamed or model.entities == names:
        return model
    require(
        len(model.entities) == len(names),
        f"{path} has {len(model.entities):,} entities with no names, and the labels are for "
        f"{len(names):,}. Train it with the table's names.",
    )
    print(f"{path} has no names, so its entities are taken to be in the order of the labels.")
    return dataclasses.replace(model, entities=names)


def _teachers(model: facets.Model, entities: facets.Entities, source: Any) -> np.ndarray:
    """[N]: whether each entity's labels taught the model."""
    from experiments.data.entities import cached_word_counts

    if not model.provenance.teachers:
        return np.zeros(len(entities.names), bool)
    counts, words = cached_word_counts(
        dataclasses.replace(entities, tokenizer=model.tokenizer), source
    )
    data = facets.Data.from_counts(counts, entities.names, words, tokenizer=model.tokenizer)
    return dataclasses.replace(data, start=model).taught_before


# MERGED from experiments/score.py
# Puts runs, sweeps, saved models and files of word vectors side by side, without training.
#
# python -m experiments.score runs/wiki_paper-sweep runs/my_idea-sweep --format=latex --curves=c.png
# python -m experiments.score runs/text8 vectors.bin --pairs my_ratings.csv
# python -m experiments.score mine.npz --config.data.name=buildings


__all__ = ["main", "score"]

_FORMATS: dict[str, Callable[[Table], str]] = {
    "text": str,
    "markdown": Table.to_markdown,
    "latex": Table.to_latex,
    "csv": Table.to_csv,
}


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
    """A summary with verdicts against the first method, and then a table for each task.

    Args:
        models: Workdirs, sweeps' folders, model.npz files or files of vectors.
        pairs: Your own files of word pairs.
        unknown: What becomes of unknown words: "drop", "unk" or "guess". By default, as in the run.
        encoding: Of your files.
        senses: Your own tables of labelled uses.
        corpus: A data set's name or a path, on which the baseline for senses is fitted.
        topics: A table's path, its column of texts and its column of labels.
    """
    request = Request(pairs, unknown, encoding, senses, corpus, topics)
    return _tables(_scored_runs(models, request))


def _scored_runs(models: Sequence[str], request: Request) -> list[Run]:
    paths = dict.fromkeys(path for model in models for path in workdirs_in(model))
    return scored([Run.open(path) for path in paths], request)


def _tables(runs: Sequence[Run]) -> list[Table]:
    records = named_records(runs)
    return [summary(runs, records), *task_tables(records + pivots.beside(records))]


def _one_table(runs: Sequence[Run]) -> Table:
    """Every score, since a CSV file holds one table."""
    records = named_records(runs)
    task_of = task_namer(records)

    def column_of(record: Record) -> str:
        return f"{task_of(record)}, {record.metric}"

    if not records:
        return summary(runs, records)
    return pivot(records, "Scores", column_of, with_verdicts=True, may_turn=False)


def _parser(settings: Sequence[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="For facets, --config.data.KEY and --config.evaluation.KEY say what to score on.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("models", nargs="+", help="workdirs, sweeps, model.npz files, or files of word vectors")
    add("--format", choices=_FORMATS, default="text", help="of the tables")
    add("--json", action="store_true", help="print JSON instead")
    add("--curves", metavar="FILE", help="draw the runs' training curves in a .png, .pdf or .svg")
    add("--pairs", nargs="+", action="extend", default=[], help="your own files of word pairs")
    add("--senses", nargs="+", action="extend", default=[], help="your own labelled uses")
    add("--corpus", default="", help="a data set or a path, for the baseline of the senses")
    add("--topics", nargs=3, default=(), metavar=("TABLE", "TEXT", "LABEL"), help="scores encode")
    add("--unknown", choices=UNKNOWN_WORDS, default="", help="what becomes of unknown words")
    add("--encoding", default="utf-8", help="of your files")
    for flag in settings:
        add(flag, dest=flag, help=argparse.SUPPRESS)
    return parser


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:
        keep_to_the_cpu()
        argv = sys.argv[1:]
    settings = {flag.partition("=")[0] for flag in argv if flag.startswith("--config")}
    with short_errors():
        arguments = _parser(sorted(settings)).parse_args(argv)
        require(
            not arguments.json or arguments.format == "text", "Give --json or --format, not both."
        )
        request = Request(
            pairs=arguments.pairs,
            unknown=arguments.unknown,
            encoding=arguments.encoding,
            senses=arguments.senses,
            corpus=arguments.corpus,
            topics=arguments.topics,
            flags=[f"{flag}={vars(arguments)[flag]}" for flag in settings],
        )
        with redirect_stdout(sys.stderr):  # Notices are not part of the result.
            if arguments.curves:
                from experiments.views.plots import require_picture, save_curves

                require_picture(arguments.curves)
            runs = _scored_runs(arguments.models, request)
            if arguments.curves:
                save_curves(runs, arguments.curves)
        tables = [_one_table(runs)] if arguments.format == "csv" else _tables(runs)
        if arguments.json:
            print(json.dumps(plain(tables), indent=1))
        else:
            print(*map(_FORMATS[arguments.format], tables), sep="\n\n")


if __name__ == "__main__":
    main()
