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
from experiments.data.vectors import load_word_vectors
from experiments.runs.cli import short_errors
from experiments.runs.tables import Table
from experiments.sense_study.catalog import load_benchmarks
from experiments.sense_study.tables import UNKNOWN_WORDS, score_tables
from mixtures.baselines import as_model

__all__ = ["main", "score"]


def score(
    models: Sequence[str],
    pairs: Sequence[str] = (),
    unknown: str = "drop",
    encoding: str = "utf-8",
) -> list[Table]:
    """`models` are workdirs, model.npz files or files of vectors; `pairs` are extra benchmarks."""
    opened = {name: _open(Path(name).expanduser(), encoding) for name in models}
    return score_tables(opened, load_benchmarks(pairs, encoding), unknown)


def _open(path: Path, encoding: str) -> mixtures.Model:
    if path.is_dir() or path.suffix == ".npz":
        return mixtures.load(path / "model.npz" if path.is_dir() else path)
    return as_model(*load_word_vectors(path, encoding))


def _as_json(table: Table) -> dict[str, object]:
    rows = [
        [None if isinstance(cell, float) and math.isnan(cell) else cell for cell in row]
        for row in table.rows
    ]
    return {**dataclasses.asdict(table), "rows": rows}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("models", nargs="+", help="workdirs, model.npz files, or files of word vectors")
    add("--pairs", nargs="+", action="extend", default=[], help="your own files of word pairs")
    add("--unknown", choices=UNKNOWN_WORDS, default="drop", help="drop their pairs, or share a row")
    add("--encoding", default="utf-8", help="of your files")
    add("--json", action="store_true", help="print JSON")
    with short_errors():
        arguments = parser.parse_args(argv)
        with redirect_stdout(sys.stderr):  # Notices are not part of the result.
            tables = score(arguments.models, arguments.pairs, arguments.unknown, arguments.encoding)
        if arguments.json:
            print(json.dumps([*map(_as_json, tables)], indent=1))
        else:
            print(*tables, sep="\n\n")


if __name__ == "__main__":
    main()
