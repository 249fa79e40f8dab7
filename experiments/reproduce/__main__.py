"""Trains what one of the manual's tables needs, and prints it. Each is a target of make."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from pathlib import Path

from experiments.reproduce import papers, results
from experiments.reproduce.cells import SEEDS, Lab
from experiments.runs import devices
from experiments.runs.failures import short_errors

TABLES = {
    "papers-buildings": papers.buildings,
    "papers-trees": papers.trees,
    "papers-words": papers.words,
    "results-switching": results.switching,
    "results-classifying": results.classifying,
    "results-ablation": results.ablation,
    "results-senses": results.senses,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--workdir", type=Path, default=Path("runs/tables"))
    parser.add_argument("--gate_vectors", default="", help="a file, in place of GloVe's download")
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args(argv)
    with short_errors():
        devices.start_jax("", 0, -1)
        with contextlib.redirect_stdout(sys.stderr):  # The runs' own output is not the result.
            tables = TABLES[arguments.table](
                Lab(arguments.workdir, arguments.gate_vectors, arguments.seeds)
            )
        markdown = "\n\n".join(table.to_markdown() for table in tables)
        (arguments.workdir / f"{arguments.table}.md").write_text(f"{markdown}\n", encoding="utf-8")
        print(markdown)


if __name__ == "__main__":
    main()
