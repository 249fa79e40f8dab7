"""Puts runs, sweeps, saved models and files of word vectors side by side, without training.

python -m experiments.score runs/wiki_paper-sweep runs/my_idea-sweep --format=latex --curves=c.png
python -m experiments.score runs/text8 vectors.bin --pairs my_ratings.csv
python -m experiments.score mine.npz --config.data.name=buildings
"""

import argparse
import json
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout

from embedcore.errors import require
from experiments.runs.failures import short_errors
from experiments.runs.models import keep_to_the_cpu
from experiments.runs.recorded import plain
from experiments.runs.tables import Table
from experiments.scoring import published, rescoring
from experiments.scoring.pivots import pivot, task_namer, task_tables
from experiments.scoring.records import Record
from experiments.scoring.runs import Run, workdirs_in
from experiments.scoring.sense_scores import UNKNOWN_WORDS
from experiments.scoring.side_by_side import named_records, summary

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
    request = rescoring.Request(pairs, unknown, encoding, senses, corpus, topics)
    return _tables(_scored_runs(models, request))


def _scored_runs(models: Sequence[str], request: rescoring.Request) -> list[Run]:
    paths = dict.fromkeys(path for model in models for path in workdirs_in(model))
    return rescoring.scored([Run.open(path) for path in paths], request)


def _tables(runs: Sequence[Run]) -> list[Table]:
    records = named_records(runs)
    return [summary(runs, records), *task_tables(records + published.beside(records))]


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
        request = rescoring.Request(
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
                from experiments.views.curves import require_picture, save_curves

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
