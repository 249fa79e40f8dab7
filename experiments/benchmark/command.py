"""Measures speed and memory beside gensim's skip-gram and implicit's ALS. Use an idle machine.

python -m experiments.benchmark
python -m experiments.benchmark scale --shrink 100
"""

import argparse
import dataclasses
import importlib.util
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from embedcore.errors import require, require_choice
from experiments.benchmark import entities, machine, words
from experiments.benchmark.isolation import Figures, measure
from experiments.runs.cli import short_errors
from experiments.runs.tables import Table

_MEMORY = ("GB", "device GB")
# Entities, words and cells: the paper's Wikipedia, a tenth of it, and its Locations.
_ENTITY_SHAPES = (
    (10_000, 20_000, 3_000_000),
    (100_000, 20_000, 30_000_000),
    (209_121, 20_000, 30_000_000),
)
_CORPUS_SHAPES = ((15_000_000, 100_000), (150_000_000, 100_000))  # Tokens and words.
_VOCABULARY_SHAPES = ((10_000_000, 10_000), (10_000_000, 1_000_000))


def _table(title: str, rows: dict[str, Figures], columns: Sequence[str], note: str = "") -> Table:
    """Columns that no row has a figure for are left out."""
    shown = [c for c in columns if any(row.get(c) is not None for row in rows.values())]
    cells = [[name, *map(row.get, shown)] for name, row in rows.items()]
    return Table(title, ["", *shown], cells, note)


def _words(arguments: argparse.Namespace, ceilings: Figures) -> list[Table]:
    rows = {
        f"GM_KL, {covariance}": measure(words.gm_kl_rate, arguments.corpus, covariance)
        for covariance in ("spherical", "diagonal")
    }
    peer = rows["skip-gram"] = measure(words.skip_gram_rate, arguments.corpus)
    for row in rows.values():
        row["× skip-gram"] = row["pairs/s"] / peer["pairs/s"]
        if "flops" in row:
            row["% of arithmetic"] = 100 * row["flops"] / ceilings["flops"]
    columns = ["pairs/s", "× skip-gram", "words/s", "compile s", *_MEMORY, "% of arithmetic"]
    note = (
        "The default recipe scores 16 negatives a pair, which a run of 32 words shares, and "
        "skip-gram draws 5. Words are those that subsampling keeps, alike for both. Masked pairs "
        "don't count, and only matrix products count as arithmetic."
    )
    return [_table(f"Training words on {arguments.corpus}", rows, columns, note)]


def _quality(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    rows = {
        "GM_KL": measure(words.gm_kl_time_to_goal, arguments.corpus),
        "skip-gram": measure(words.skip_gram_time_to_goal, arguments.corpus),
    }
    title = f"The fewest epochs that reach {words.MEN_GOAL} on MEN, on {arguments.corpus}"
    note = "It needs MEN in the data folder, and gives up after 10 epochs."
    return [_table(title, rows, ["epochs", "s", "MEN", *_MEMORY], note)]


def _tagging(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    rows = {"tag_all": measure(words.tagging_rate, arguments.corpus)}
    return [_table(f"Tagging senses in {arguments.corpus}", rows, ["tokens/s"], "With tokenising.")]


def _facets(arguments: argparse.Namespace, ceilings: Figures) -> list[Table]:
    rows, has_peer = {}, importlib.util.find_spec("implicit") is not None
    for data in arguments.entities:
        ours = rows[f"{Path(data).name}, MoE"] = measure(entities.moe_fit, data)
        ours["% of memory speed"] = 100 * ours["bytes"] / ceilings["bytes"]
        if has_peer:
            peer = rows[f"{Path(data).name}, implicit"] = measure(entities.implicit_fit, data)
            ours["× implicit's time"] = ours["s"] / peer["s"]
    columns = ["cells", "s", "× implicit's time", "compile s", *_MEMORY, "% of memory speed"]
    note = "" if has_peer else "To compare with implicit's ALS, install facetmix[benchmark]."
    return [_table("Fitting facets", rows, columns, note)]


def _scale(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    def rows(
        probe: Callable[..., Figures], shapes: Sequence[Sequence[int]], name: str
    ) -> dict[str, Figures]:
        found = {}
        for first, second, *rest in shapes:
            # Cells shrink with both of their axes.
            shape = [max(100, size // arguments.shrink) for size in (first, second)]
            shape += [max(1, cells * shape[0] * shape[1] // (first * second)) for cells in rest]
            row = found[name.format(*shape)] = measure(probe, *shape)
            row["query ms"] = 1000 * row["query s"] if "query s" in row else None
        return found

    corpus = "{:,} tokens, {:,} words"
    fits = rows(entities.generated_fit, _ENTITY_SHAPES, "{:,} entities, {:,} words, {:,} cells")
    fits |= rows(words.generated_epoch, _CORPUS_SHAPES, f"An epoch of {corpus}")
    rates = rows(words.generated_rate, _VOCABULARY_SHAPES, corpus)
    return [
        _table("Generated data", fits, ["s", *_MEMORY, "query ms"], "With compilation."),
        _table("The vocabulary's size", rates, ["pairs/s", *_MEMORY]),
    ]


def _launch(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    rows = {
        command: {run: words.launch_seconds(command, data) for run in ("first s", "again s")}
        for command, data in [("gmkl", arguments.corpus), ("moe", arguments.entities[0])]
    }
    note = "The first launch fills the caches of tokens and compiled code, unless they are full."
    return [_table("From launch to the progress bar", rows, ["first s", "again s"], note)]


_PARTS = {
    "words": _words,
    "facets": _facets,
    "quality": _quality,
    "tagging": _tagging,
    "scale": _scale,
    "launch": _launch,
}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", help=f"any of {', '.join(_PARTS)}, or all (default: words facets)")
    add("--corpus", help="a data set's name or a path (default: wikispeedia, or else sample)")
    add("--entities", nargs="+", help="likewise, one or more")
    add("--shrink", type=int, default=1, help="divides the generated sizes")
    add("--json", type=Path, help="also write the tables to this file")
    with short_errors():
        arguments = parser.parse_args(argv)
        parts = list(_PARTS) if "all" in arguments.parts else arguments.parts or ["words", "facets"]
        for part in parts:
            require_choice("A part", part, _PARTS)
        require(arguments.shrink > 0, "--shrink must be 1 or more.")
        if parts != ["scale"] and not (arguments.corpus and arguments.entities):
            default = words.default_data()
            arguments.corpus = arguments.corpus or default
            arguments.entities = arguments.entities or [default]

        ceilings = measure(machine.ceilings)
        summary = (
            f"{ceilings['hardware']}: {ceilings['flops'] / 1e9:,.0f} GFLOP/s in float32, "
            f"and {ceilings['bytes'] / 1e9:,.0f} GB/s to memory."
        )
        print(summary, flush=True)
        tables = []
        for part in parts:
            for table in _PARTS[part](arguments, ceilings):
                print(f"\n{table}\n", flush=True)
                tables.append(dataclasses.asdict(table))
            if arguments.json:
                results = {"format_version": 1, "machine": summary, "tables": tables}
                arguments.json.write_text(json.dumps(results, indent=1) + "\n")
