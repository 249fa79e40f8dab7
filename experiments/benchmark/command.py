"""Measures speed and memory beside gensim's skip-gram and implicit's ALS. Use an idle machine.

python -m experiments.benchmark
python -m experiments.benchmark waits --table reviews.jsonl --label_columns product sentiment
python -m experiments.benchmark scale --shrink 100
"""

import argparse
import dataclasses
import importlib.util
import json
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from embedcore.errors import require, require_choice
from embedcore.io.files import existing
from experiments.benchmark import entities, machine, phases, waits, words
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
        f"GM_KL, {name}": measure(words.gm_kl_rate, arguments.corpus, options)
        for name, options in words.RECIPES.items()
    }
    peer = rows["skip-gram"] = measure(words.skip_gram_rate, arguments.corpus)
    for row in rows.values():
        row["× skip-gram"] = row["pairs/s"] / peer["pairs/s"]
        if "flops" in row:
            row["% of arithmetic"] = 100 * row["flops"] / ceilings["flops"]
    columns = ["pairs/s", "× skip-gram", "words/s", "compile s", *_MEMORY, "% of arithmetic"]
    note = (
        "The default recipe scores 16 negatives a pair, which a run of 32 words shares, the "
        "paper's preset scores 1, and skip-gram draws 5. Words are those that subsampling keeps, "
        "which are fewer in the paper's preset. Masked pairs don't count, and only matrix "
        "products count as arithmetic."
    )
    return [_table(f"Training words on {arguments.corpus}", rows, columns, note)]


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


def _beside_peer(title: str, seconds: dict[str, float], note: str = "") -> Table:
    """The first is the peer."""
    peer = next(iter(seconds.values()))
    rows = [[name, own, own / peer] for name, own in seconds.items()]
    return Table(title, ["", "s", "× the peer's time"], rows, note)


def _waits(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    with tempfile.TemporaryDirectory() as folder:
        table, label_columns = arguments.table, arguments.label_columns
        if table is None:
            table = Path(folder, "table.jsonl")
            label_columns = waits.write_table(arguments.entities[0], table)
        commands = waits.moe_commands(table, label_columns)
        fits = measure(waits.fits_from_texts, table)
    calls = {
        "TfidfVectorizer and TruncatedSVD": fits["peer"],
        "facets.fit, after one of another size": fits["ours"],
        "A first facets.fit, on a third of the rows": fits["first"],
    }
    name = arguments.table.name if arguments.table else arguments.entities[0]
    note = f"Medians of {waits.ROUNDS} runs, after moe's first."
    return [
        _beside_peer(f"Whole commands on {name}", commands, note),
        _beside_peer(f"From the texts of {name}, in Python", calls),
    ]


def _senses(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    title = f"From the text of {arguments.corpus} to a saved model"
    return [_beside_peer(title, waits.text_to_model(arguments.corpus), "With empty caches.")]


def _phases(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    rows = measure(phases.of_senses, arguments.corpus)["phases"]
    note = "The main thread's time is the host's own work, with tracing and some of the compiling."
    return [_table(f"From the ids of {arguments.corpus} to senses", rows, [*rows["All"]], note)]


def _feeding(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    found = measure(waits.tokenising_seconds, arguments.entities[0])
    seconds = {"A token at a time": found["plain"], "Corpus.from_texts": found["ours"]}
    rows = {"sampler": measure(words.sampler_rate, arguments.corpus)}
    return [
        _beside_peer(f"Tokenising {found['tokens']:,} tokens", seconds),
        _table(f"Sampling batches of {arguments.corpus}, with no training", rows, ["pairs/s"]),
    ]


_PARTS = {
    "words": _words,
    "facets": _facets,
    "waits": _waits,
    "senses": _senses,
    "phases": _phases,
    "feeding": _feeding,
    "tagging": _tagging,
    "scale": _scale,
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
    add("--table", type=Path, help="for waits: JSON lines with name and text (default: entities)")
    add("--label_columns", nargs="+", default=(), help="for waits: the table's columns to score")
    add("--shrink", type=int, default=1, help="divides the generated sizes")
    add("--json", type=Path, help="also write the tables to this file")
    with short_errors():
        arguments = parser.parse_args(argv)
        parts = list(_PARTS) if "all" in arguments.parts else arguments.parts or ["words", "facets"]
        for part in parts:
            require_choice("A part", part, _PARTS)
        require(arguments.shrink > 0, "--shrink must be 1 or more.")
        require(arguments.table or not arguments.label_columns, "--label_columns needs --table.")
        if arguments.table:
            arguments.table = existing(arguments.table)
            is_json = ".jsonl" in arguments.table.suffixes
            require(is_json, "--table must be a .jsonl file, which the LSA script can read.")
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
