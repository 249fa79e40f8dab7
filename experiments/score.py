"""Scores saved word models, or any word2vec or GloVe files, side by side and without training.

python -m experiments.score runs/text8 vectors.bin --pairs my_ratings.csv
"""

import argparse
import dataclasses
import json
import math
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path

import mixtures
from configs.common import corpus_config
from experiments.data.corpora import load_corpus
from experiments.runs.cli import short_errors
from experiments.runs.models import keep_to_the_cpu
from experiments.runs.tables import Table
from experiments.runs.verdicts import tables_among
from experiments.sense_study.catalog import load_benchmarks
from experiments.sense_study.opening import open_model
from experiments.sense_study.sense_tables import sense_tables, topic_table
from experiments.sense_study.tables import UNKNOWN_WORDS, score_tables
from mixtures.baselines import as_model
from mixtures.evaluation.senses import unknown_targets

__all__ = ["main", "score"]


def score(
    models: Sequence[str],
    pairs: Sequence[str] = (),
    unknown: str = "drop",
    encoding: str = "utf-8",
    *,
    senses: Sequence[str] = (),
    corpus: str = "",
    topics: Sequence[str] = (),
) -> list[Table]:
    """The tables of scores.

    Args:
        models: Workdirs, model.npz files or files of vectors.
        pairs: Your own files of word pairs.
        unknown: What becomes of unknown words: "drop", "unk" or "guess".
        encoding: Of your files.
        senses: Your own tables of labelled uses.
        corpus: A data set's name or a path, on which the baseline for senses is fitted.
        topics: A table's path, its column of texts and its column of labels.
    """
    opened = {name: _open(name, encoding) for name in models}
    benchmarks = load_benchmarks(pairs, encoding, senses)
    for path in senses:
        for model in opened.values():
            unknown_targets(benchmarks.senses[path], model)
    tables = tables_among(score_tables(opened, benchmarks, unknown))
    text = _corpus(corpus, encoding) if corpus else None
    tables += tables_among(sense_tables(opened, benchmarks, text))
    if topics:
        path, text_column, label_column = topics
        tables.append(topic_table(opened, path, text_column, label_column, encoding))
    return tables


def _open(path: str, encoding: str) -> mixtures.Model:
    opened = open_model(path, encoding)
    return opened if isinstance(opened, mixtures.Model) else as_model(*opened)


def _corpus(name: str, encoding: str) -> mixtures.Corpus:
    data = corpus_config("text8").data
    data["path" if Path(name).expanduser().exists() else "name"], data.encoding = name, encoding
    return load_corpus(data, data.default)[0]


def _as_json(table: Table) -> dict[str, object]:
    rows = [
        [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]
        for row in table.rows
    ]
    return {**dataclasses.asdict(table), "rows": rows}


def main(argv: Sequence[str] | None = None) -> None:
    if argv is None:
        keep_to_the_cpu()
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="+", help="workdirs, model.npz files, or files of word vectors")
    add("--pairs", nargs="+", action="extend", default=[], help="your own files of word pairs")
    add("--senses", nargs="+", action="extend", default=[], help="your own labelled uses")
    add("--corpus", default="", help="a data set or a path, for the baseline of the senses")
    add("--topics", nargs=3, default=(), metavar=("TABLE", "TEXT", "LABEL"), help="scores encode")
    add("--unknown", choices=UNKNOWN_WORDS, default="drop", help="what becomes of unknown words")
    add("--encoding", default="utf-8", help="of your files")
    add("--json", action="store_true", help="print JSON")
    with short_errors():
        arguments = vars(parser.parse_args(argv))
        wants_json = arguments.pop("json")
        with redirect_stdout(sys.stderr):  # Notices are not part of the result.
            tables = score(**arguments)
        if wants_json:
            print(json.dumps([*map(_as_json, tables)], indent=1))
        else:
            print(*tables, sep="\n\n")


if __name__ == "__main__":
    main()
