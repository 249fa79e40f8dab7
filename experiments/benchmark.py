"""Measures our speed and memory beside other libraries'. Run it on an idle machine.

python -m experiments.benchmark
python -m experiments.benchmark waits --table reviews.jsonl --label_columns product sentiment
python -m experiments.benchmark scale --shrink 100

Each part prints one or two tables:

  words   the rate of training words, beside gensim's skip-gram
  facets  the time to fit facets, beside implicit's ALS, and by the paper's preset
  waits   whole jobs of facets, from a table to a report or in a sweep, beside a script for LSA
  senses  the whole job of senses, from text to a saved model, beside gensim's skip-gram
  scale   time and memory on large generated data

Each measurement has a process of its own, so that none inherits memory or compiled code.
"""

import argparse
import contextlib
import dataclasses
import importlib.util
import json
import multiprocessing
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple, TypeVar

import jax
import joblib
import numpy as np
import pandas as pd
from ml_collections import ConfigDict
from scipy import sparse
from threadpoolctl import threadpool_limits

import facets
import mixtures
from configs import text8, wiki, wiki_paper
from configs.common.facet_settings import options_of
from embedcore.errors import require, require_choice
from embedcore.io.files import existing_path
from experiments import lsa_script
from experiments.data.corpora import load_corpus
from experiments.data.entities import load_entities
from experiments.data.facet_inputs import build_data
from experiments.data.sources import locate_data
from experiments.runs.console import short_errors
from experiments.runs.devices import start_jax
from experiments.runs.tables import Table
from facets.options import AnyOptions, PaperOptions
from mixtures import baselines
from mixtures.training.batches import subsampling_threshold, words_per_epoch

__all__ = ["main"]

_Row = dict[str, float]  # A row of a table: each figure, under its column's heading.
_Result = TypeVar("_Result")


def main(argv: Sequence[str] | None = None) -> None:
    with short_errors():
        flags = _parse_flags(argv)
        # This process must not start JAX, or it would keep the accelerator from the measurements.
        machine = in_new_process(_describe_started_machine)
        print(machine, flush=True)
        tables = []
        for part in flags.parts:
            for table in _PARTS[part](flags):
                print(f"\n{table}\n", flush=True)
                tables.append(dataclasses.asdict(table))
            if flags.json:
                results = {"format_version": 1, "machine": machine, "tables": tables}
                flags.json.write_text(json.dumps(results, indent=1) + "\n")


def _parse_flags(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m experiments.benchmark",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("parts", nargs="*", default=["words", "facets"], help="or all (default: words facets)")
    add("--corpus", help="a data set's name or a path (default: wikispeedia, or else sample)")
    add("--entities", nargs="+", help="one or more data sets of entities, by name or path")
    add(
        "--table",
        type=Path,
        help="for the waits benchmark: a .jsonl file with name and text (default: --entities)",
    )
    add(
        "--label_columns",
        nargs="+",
        default=(),
        help="for the waits benchmark: the table's columns to score",
    )
    add(
        "--shrink",
        type=int,
        default=1,
        help="for the scale benchmark: make the generated data this many times smaller",
    )
    add("--json", type=Path, help="also write the tables to this file")
    flags = parser.parse_args(argv)

    if "all" in flags.parts:
        flags.parts = list(_PARTS)
    for part in flags.parts:
        require_choice("A part", part, _PARTS)
    require(flags.shrink > 0, "--shrink must be 1 or more.")
    require(flags.table or not flags.label_columns, "--label_columns needs --table.")
    if flags.table:
        flags.table = existing_path(flags.table)
        is_json = ".jsonl" in flags.table.suffixes
        require(is_json, "--table must be a .jsonl file, which the LSA script can read.")
    if flags.parts != ["scale"] and not (flags.corpus and flags.entities):
        default = locate_data(text8.get_config().data, "wikispeedia", ["wikispeedia"]).data_set
        flags.corpus = flags.corpus or default
        flags.entities = flags.entities or [default]
    return flags


# --- words


def _user_energy(word: mixtures.Mixture, context: mixtures.Mixture) -> jax.Array:
    """Returns GM_KL's energy. Given as a function, it trains by the plain equations."""
    return -mixtures.kl_approx(word, context)


_GM_KL_VARIANTS = {
    "spherical": mixtures.Options(),
    "diagonal": mixtures.Options(covariance="diagonal"),
    "the paper's preset": mixtures.PAPER,
    "spherical, by the plain equations": mixtures.Options(energy=_user_energy),
    "the paper's preset, by the plain equations": mixtures.Options.paper(energy=_user_energy),
}


def _words_tables(flags: argparse.Namespace) -> list[Table]:
    """Measures GM_KL's training speed beside skip-gram's."""
    rows = {}
    for name, options in _GM_KL_VARIANTS.items():
        rows[f"GM_KL, {name}"] = _measure(_gm_kl_rate, flags.corpus, options)
    rows["skip-gram"] = _measure(_skip_gram_rate, flags.corpus)
    for row in rows.values():
        row["× skip-gram"] = row["pairs/s"] / rows["skip-gram"]["pairs/s"]
    note = (
        "The default method scores 16 negatives per pair, shared by 32 consecutive words. The "
        "paper's preset scores 1, and skip-gram draws 5. Words are those that subsampling keeps, "
        "which are fewer in the paper's preset. Masked pairs don't count."
    )
    return [_table(f"Training words on {flags.corpus}", rows, note)]


def _gm_kl_rate(name_or_path: str, options: mixtures.Options) -> _Row:
    return training_rate(_load_corpus(name_or_path), options)


def training_rate(corpus: mixtures.Corpus, options: mixtures.Options, seconds: float = 20) -> _Row:
    """Trains for about `seconds`, and returns the pairs and the words trained in each second."""
    training = mixtures.train(mixtures.init(jax.random.key(0), corpus, options), corpus, options)
    next(training)  # The first chunk waits for compiling, so it is not timed.
    started = time.perf_counter()
    pairs_by_chunk = []
    for _, progress in training:
        pairs_by_chunk.append(progress.work)
        elapsed = time.perf_counter() - started
        if elapsed > seconds and len(pairs_by_chunk) >= 2:
            break
    epochs = options.epochs * len(pairs_by_chunk) / progress.total
    words = epochs * words_per_epoch(corpus, options)
    return {"pairs/s": sum(pairs_by_chunk) / elapsed, "words/s": words / elapsed}


def _skip_gram_rate(name_or_path: str) -> _Row:
    """Trains gensim's skip-gram for one epoch, subsampled as our default is."""
    corpus = _load_corpus(name_or_path)
    ours = mixtures.Options()
    subsample = subsampling_threshold(corpus.counts, ours.subsample, ours.least_kept)
    model = baselines.untrained_skip_gram(corpus, subsample, workers=joblib.cpu_count())
    with baselines.as_file(corpus) as path:
        seconds, words = _timed(lambda: baselines.train_skip_gram(model, corpus, path, epochs=1))
    # A window that is drawn from 1 to W, on either side, holds W + 1 words on average.
    return {"pairs/s": words * (baselines.WINDOW + 1) / seconds, "words/s": words / seconds}


# --- facets


def _facets_tables(flags: argparse.Namespace) -> list[Table]:
    """Times a fit of facets beside implicit's ALS, if that is installed."""
    has_implicit = importlib.util.find_spec("implicit") is not None
    rows = {}
    for name_or_path in flags.entities:
        name = Path(name_or_path).name
        ours = _measure(_facets_fit, name_or_path)
        rows[f"{name}, MoE"] = ours
        if has_implicit:
            peer = _measure(_implicit_fit, name_or_path)
            rows[f"{name}, implicit"] = peer
            ours["× implicit's time"] = ours["s"] / peer["s"]
        rows[f"{name}, the paper's preset"] = _measure(_papers_fit, name_or_path)
    note = "The paper's preset reads the default's words. Its time is projected from two epochs."
    if not has_implicit:
        note += " To compare with implicit's ALS, install facetmix[benchmark]."
    return [_table("Fitting facets", rows, note)]


def _facets_fit(name_or_path: str) -> _Row:
    return fit_twice(_load_counts(name_or_path), facets.Options())


def fit_twice(data: facets.Data, options: facets.Options) -> _Row:
    """Times a first fit, which compiles, and a second, which does not."""
    first, _ = _timed(lambda: facets.fit(jax.random.key(0), data, options))
    second, _ = _timed(lambda: facets.fit(jax.random.key(0), data, options))
    return {"cells": data.counts.nnz, "s": second, "compile s": max(0.0, first - second)}


def _papers_fit(name_or_path: str) -> _Row:
    return projected_fit(_load_counts(name_or_path), options_of(wiki_paper.get_config()))


def projected_fit(data: facets.Data, options: AnyOptions) -> _Row:
    """Times a compiled epoch of GloVe and one of the experts, and adds up all of a fit's epochs."""
    assert isinstance(options, PaperOptions)
    short = dataclasses.replace(options, start_epochs=3)
    epochs = facets.train(facets.init(jax.random.key(0), data, short), data, short)
    # The first epoch compiles, the third makes the experts, and the fourth trains the gate.
    _, glove, _, _, experts = [_timed(lambda: next(epochs))[0] for _ in range(5)]
    seconds = options.start_epochs * glove + options.rounds * options.expert_epochs * experts
    return {"cells": data.counts.nnz, "s": seconds}


def _implicit_fit(name_or_path: str) -> _Row:
    from implicit.cpu.als import AlternatingLeastSquares  # It may not be installed.

    counts = sparse.csr_matrix(_load_counts(name_or_path).counts)
    with threadpool_limits(1, "blas"):  # implicit's manual advises one thread on each core.
        als = AlternatingLeastSquares(factors=100, iterations=15, num_threads=joblib.cpu_count())
        seconds, _ = _timed(lambda: als.fit(counts, show_progress=False))
    return {"cells": counts.nnz, "s": seconds}


# --- waits

_ROUNDS = 3  # Our job and the peer's take turns, and each figure is a median.


def _waits_tables(flags: argparse.Namespace) -> list[Table]:
    """Times how long a user waits for facets, by command and in Python, beside LSA."""
    with tempfile.TemporaryDirectory() as folder:
        if flags.table:
            name = flags.table.name
            table = flags.table
            label_columns = flags.label_columns
        else:
            name = flags.entities[0]
            table = Path(folder, "table.jsonl")
            label_columns = _write_table(name, table)
        commands = _time_facet_commands(table, label_columns, Path(folder))
        calls = _measure(_time_facet_calls, table)
    in_python = {
        "TfidfVectorizer and TruncatedSVD": calls["LSA s"],
        "facets.fit, after one of another size": calls["facets s"],
    }
    note = f"Medians of {_ROUNDS} runs, after moe's first."
    return [
        _table(f"Whole commands on {name}", _beside_peer(commands), note),
        _table(f"From the texts of {name}, in Python", _beside_peer(in_python)),
    ]


def _write_table(name_or_path: str, path: Path) -> list[str]:
    """Writes a data set's names, texts and labels as JSON lines, and returns the label columns."""
    settings = _with_data(wiki.get_config(), name_or_path).data
    entities, _ = load_entities(settings, settings.default)
    table = pd.DataFrame({"name": entities.names, "text": entities.texts, **entities.labels})
    table.to_json(path, orient="records", lines=True)
    return list(entities.labels)


def _time_facet_commands(table: Path, label_columns: Sequence[str], scratch: Path) -> _Row:
    """Returns the seconds of the LSA script, and then those of `experiments.moe`.

    A first run, on a third of the rows, compiles the code. Every later run finds that code, and
    nothing else, in its cache, as when a user brings new data.
    """

    def run_moe(path: Path, *more_flags: str) -> _RunTimes:
        flags = [f"--config.data.path={path}", "--config.gate.vectors=corpus", *more_flags]
        workdir = Path(tempfile.mkdtemp(dir=scratch), "run")
        return _time_run("experiments.moe", flags, workdir, compiled_code=scratch / "compiled")

    third = scratch / "third.jsonl"
    pd.read_json(table, lines=True)[::3].to_json(third, orient="records", lines=True)
    first_run = run_moe(third)

    lsa_seconds = []
    runs = []
    scored_runs = []
    for _ in range(_ROUNDS):
        lsa_seconds.append(_time_python([lsa_script.__file__, str(table), str(scratch / "lsa")]))
        runs.append(run_moe(table))
        if label_columns:
            labels = f"--config.data.label_columns={','.join(label_columns)}"
            scored_runs.append(run_moe(table, labels))

    seconds = {
        "The LSA script": median(lsa_seconds),
        "moe, to the saved model": median(run.to_model for run in runs),
        "moe, to the report": median(run.to_exit for run in runs),
    }
    if scored_runs:
        seconds["moe, with labels scored"] = median(run.to_exit for run in scored_runs)
    seconds["moe's first run, on a third of the rows"] = first_run.to_exit
    seconds["Each later seed of a sweep"] = _time_sweep_cell(table, scratch)
    return seconds


def _time_sweep_cell(table: Path, scratch: Path) -> float:
    """Sweeps over seeds, and returns the median time from one saved model to the next."""
    seeds = range(1 + _ROUNDS)
    folder = scratch / "sweep"
    flags = [f"--config.data.path={table}", "--config.gate.vectors=corpus"]
    flags.append(f"--sweep=seed={','.join(map(str, seeds))}")
    _time_python(
        ["-m", "experiments.moe", f"--workdir={folder}", *flags],
        FACETMIX_CACHE=str(scratch / "sweep-cache"),
        JAX_COMPILATION_CACHE_DIR=str(scratch / "compiled"),
    )
    saved_at = [(folder / f"seed={seed}" / "model.npz").stat().st_mtime for seed in seeds]
    return float(np.median(np.diff(saved_at)))


def _time_facet_calls(table: Path) -> _Row:
    """Times the way from texts in memory to vectors, for facets and for LSA."""
    texts = pd.read_json(table, lines=True).text

    def time_fit(subset: pd.Series) -> float:
        return _timed(lambda: facets.fit(jax.random.key(0), facets.Data.from_texts(subset)))[0]

    time_fit(texts[::3])  # This compiles.
    facets_seconds = []
    lsa_seconds = []
    for skipped in range(_ROUNDS):
        facets_seconds.append(time_fit(texts[skipped:]))  # Every fit is of a new size.
        lsa_seconds.append(_timed(lambda: lsa_script.lsa(texts))[0])
    return {"facets s": median(facets_seconds), "LSA s": median(lsa_seconds)}


# --- senses

_TAGGED_TOKENS = 1_000_000
_TOKENS_IN_TAGGED_TEXT = 100


def _senses_tables(flags: argparse.Namespace) -> list[Table]:
    """Times gmkl from text to a saved model beside skip-gram, and then times tagging."""
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        peer_seconds, _ = _timed(lambda: in_new_process(_save_skip_gram, flags.corpus, scratch))

        workdir = scratch / "gmkl" / "run"
        data_flag = f"--config.data.{_data_key(flags.corpus)}={flags.corpus}"
        run = _time_run("experiments.gmkl", [data_flag, "--config.evaluate=False"], workdir)
        history = json.loads((workdir / "metrics.json").read_text())["history"]
        tagging = _measure(_tagging_rate, flags.corpus, workdir / "model.npz")

    rows = _beside_peer({"skip-gram": peer_seconds, "gmkl": run.to_model})
    rows["gmkl's training alone"] = {"s": sum(chunk["seconds"] for chunk in history)}
    rows["tag_all, with that model"] = {"tokens/s": tagging["tokens/s"]}
    note = "Both start with empty caches, and read the text with our tokeniser."
    return [_table(f"From the text of {flags.corpus} to a saved model", rows, note)]


def _save_skip_gram(name_or_path: str, scratch: Path) -> None:
    os.environ["FACETMIX_CACHE"] = str(scratch / "cache")
    with contextlib.redirect_stdout(sys.stderr):
        corpus = _load_corpus(name_or_path)
    baselines.fit_skip_gram(corpus, workers=joblib.cpu_count()).save(scratch / "skip-gram.npz")


def _tagging_rate(name_or_path: str, model_file: Path) -> _Row:
    """Times `tag_all` on the start of the corpus, with its tokenising."""
    corpus = _load_corpus(name_or_path)
    tokens = np.array(corpus.words, object)[corpus.tokens[:_TAGGED_TOKENS]]
    text_count = 1 + len(tokens) // _TOKENS_IN_TAGGED_TEXT
    texts = [" ".join(text) for text in np.array_split(tokens, text_count)]
    model = mixtures.load(model_file)
    model.tag(texts[0])  # This prepares the tagger.
    seconds, _ = _timed(lambda: sum(len(tags) for tags in model.tag_all(texts)))
    return {"tokens/s": len(tokens) / seconds}


# --- scale

# Entities, words and non-zero cells: a tenth of the paper's Wikipedia, all of it, and Locations.
_COUNTS_SIZES = (
    (10_000, 20_000, 3_000_000),
    (100_000, 20_000, 30_000_000),
    (209_121, 20_000, 30_000_000),
)
# Tokens and words.
_CORPUS_SIZES = ((15_000_000, 100_000), (150_000_000, 100_000))
_LARGE_VOCABULARY_SIZE = (10_000_000, 1_000_000)


def _scale_tables(flags: argparse.Namespace) -> list[Table]:
    """Measures the time and memory of both models on large generated data."""
    rows = {}
    for full_entities, full_words, full_cells in _COUNTS_SIZES:
        entities, words = shrunk(flags.shrink, full_entities, full_words)
        cells = full_cells * entities * words // (full_entities * full_words)  # The same density.
        name = f"{entities:,} entities, {words:,} words, {cells:,} cells"
        rows[name] = _measure(_generated_facets, entities, words, cells)
    for size in _CORPUS_SIZES:
        tokens, words = shrunk(flags.shrink, *size)
        name = f"An epoch of {tokens:,} tokens, {words:,} words"
        rows[name] = _measure(_generated_senses, tokens, words)
    tokens, words = shrunk(flags.shrink, *_LARGE_VOCABULARY_SIZE)
    rate = {f"{tokens:,} tokens, {words:,} words": _measure(_generated_rate, tokens, words)}
    return [_table("Generated data", rows, "With compiling."), _table("A large vocabulary", rate)]


def shrunk(factor: int, *sizes: int) -> list[int]:
    """Divides each size by `factor`, but leaves none under 100."""
    return [max(100, size // factor) for size in sizes]


def _generated_facets(entities: int, words: int, cells: int) -> _Row:
    data = facets.Data.from_counts(generated_counts(entities, words, cells))
    seconds, model = _timed(lambda: facets.fit(jax.random.key(0), data))
    return {"s": seconds, "query ms": _best_milliseconds(lambda: model.most_similar("0", facet=0))}


def _generated_senses(tokens: int, words: int) -> _Row:
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated_corpus(tokens, words, Path(folder))
        options = mixtures.Options(epochs=1)
        seconds, model = _timed(lambda: mixtures.fit(jax.random.key(0), corpus, options))
    return {"s": seconds, "query ms": _best_milliseconds(lambda: model.most_similar("w1", sense=0))}


def _generated_rate(tokens: int, words: int) -> _Row:
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated_corpus(tokens, words, Path(folder))
        return training_rate(corpus, mixtures.Options(epochs=3))


_PARTS = {
    "words": _words_tables,
    "facets": _facets_tables,
    "waits": _waits_tables,
    "senses": _senses_tables,
    "scale": _scale_tables,
}


# --- Real and generated data

_DRAWS_AT_ONCE = 2**22
_DOCUMENT_TOKENS = 1000


def _data_key(name_or_path: str) -> str:
    return "path" if Path(name_or_path).exists() else "name"


def _with_data(config: ConfigDict, name_or_path: str) -> ConfigDict:
    config.data[_data_key(name_or_path)] = name_or_path
    return config


def _load_corpus(name_or_path: str) -> mixtures.Corpus:
    settings = _with_data(text8.get_config(), name_or_path).data
    corpus, _ = load_corpus(settings, settings.default)
    return corpus


def _load_counts(name_or_path: str) -> facets.Data:
    config = _with_data(wiki.get_config(), name_or_path)
    entities, source = load_entities(config.data, config.data.default)
    return build_data(entities, source, config)


def generated_corpus(tokens: int, words: int, folder: Path) -> mixtures.Corpus:
    """Returns random Zipf text, whose ids are in a file in `folder`, like a cached corpus's."""
    rng = np.random.default_rng(0)
    path = folder / "tokens.int32"
    counts = np.zeros(words, np.int64)
    with path.open("wb") as file:
        for start in range(0, tokens, _DRAWS_AT_ONCE):
            ids = _zipf_ids(rng, words, min(_DRAWS_AT_ONCE, tokens - start))
            counts += np.bincount(ids, minlength=words)
            ids.tofile(file)
    return mixtures.Corpus(
        words=tuple(f"w{row}" for row in range(words)),
        counts=np.maximum(counts, 1),
        tokens=np.memmap(path, np.int32, "r"),
        ends=np.append(np.arange(_DOCUMENT_TOKENS, tokens, _DOCUMENT_TOKENS), tokens),
    )


def generated_counts(entities: int, words: int, cells: int) -> sparse.csr_array:
    """Returns Zipf counts with `cells` non-zeros, or a few more, in rows of log-normal length."""
    rng = np.random.default_rng(0)
    row_weights = rng.lognormal(0, 0.8, entities)
    counts = sparse.csr_array((entities, words), dtype=np.float32)
    while counts.nnz < cells:
        # Some draws land in filled cells. Drawing a few extra keeps the last rounds from dragging.
        draws = min(_DRAWS_AT_ONCE, cells - counts.nnz + cells // 1000)
        row_lengths = rng.multinomial(draws, row_weights / row_weights.sum())
        row_starts = np.cumsum([0, *row_lengths], dtype=np.int32)
        columns = _zipf_ids(rng, words, draws)
        drawn = sparse.csr_array((np.ones(draws, np.float32), columns, row_starts), counts.shape)
        drawn.sum_duplicates()
        counts += drawn
    return counts


def _zipf_ids(rng: np.random.Generator, words: int, size: int) -> np.ndarray:
    """Draws `size` ids under `words`, with probabilities roughly proportional to 1 / (id + 1.5)."""
    return np.minimum((words + 1) ** rng.random(size) - 1, words - 1).astype(np.int32)


# --- Processes, clocks and tables


def in_new_process(function: Callable[..., _Result], *arguments: object) -> _Result:
    """Calls `function` in a fresh Python, and returns its result or raises its error."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def describe_machine() -> str:
    devices = f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"
    return f"{devices}, {joblib.cpu_count()} {platform.machine()} cores, jax {jax.__version__}"


def _describe_started_machine() -> str:
    start_jax()
    return describe_machine()


def _measure(measurement: Callable[..., _Row], *arguments: object) -> _Row:
    """Takes a measurement in a new process, and adds that process's peak memory to its row."""
    name = measurement.__name__.replace("_", " ").strip()
    print(f"Measuring {name}...", file=sys.stderr, flush=True)
    return in_new_process(_with_peak_memory, measurement, *arguments)


def _with_peak_memory(measurement: Callable[..., _Row], *arguments: object) -> _Row:
    """Runs a measurement with no compilation cache, and adds the peak memory to its row."""
    import resource  # Windows lacks it, and `check_device` imports this module.

    start_jax()
    jax.config.update("jax_enable_compilation_cache", False)
    with contextlib.redirect_stdout(sys.stderr):  # Only the tables go to stdout.
        row = measurement(*arguments)
    bytes_in_unit = 1 if sys.platform == "darwin" else 1024
    row["GB"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_in_unit / 1e9
    device_memory = jax.local_devices()[0].memory_stats() or {}  # A CPU has none.
    if "peak_bytes_in_use" in device_memory:
        row["device GB"] = device_memory["peak_bytes_in_use"] / 1e9
    return row


class _RunTimes(NamedTuple):
    """The seconds from a training command's launch until it saved its model, and until it ended."""

    to_model: float
    to_exit: float


def _time_run(
    module: str, flags: Sequence[str], workdir: Path, compiled_code: Path | None = None
) -> _RunTimes:
    """Runs a training command, with a new cache beside `workdir`."""
    environment = {"FACETMIX_CACHE": str(workdir.with_name("cache"))}
    if compiled_code:
        environment["JAX_COMPILATION_CACHE_DIR"] = str(compiled_code)
    launched_at = time.time()
    to_exit = _time_python(["-m", module, f"--workdir={workdir}", *flags], **environment)
    saved_at = (workdir / "model.npz").stat().st_mtime
    return _RunTimes(to_model=saved_at - launched_at, to_exit=to_exit)


def _time_python(arguments: Sequence[str], **environment: str) -> float:
    """Returns the seconds that `python arguments` takes. A command that fails is an error."""
    started = time.perf_counter()
    process = subprocess.run(
        [sys.executable, *arguments], capture_output=True, env=os.environ | environment
    )
    seconds = time.perf_counter() - started
    last_output = process.stderr[-2000:].decode(errors="replace")
    require(process.returncode == 0, f"python {' '.join(arguments)} failed: {last_output}")
    return seconds


def _timed(action: Callable[[], _Result]) -> tuple[float, _Result]:
    """Returns the seconds that `action` takes, with any work on a device, and its result."""
    started = time.perf_counter()
    result = jax.block_until_ready(action())
    return time.perf_counter() - started, result


def _best_milliseconds(action: Callable[[], object]) -> float:
    return 1000 * min(_timed(action)[0] for _ in range(5))


def _beside_peer(seconds_by_job: Mapping[str, float]) -> dict[str, _Row]:
    """Returns a row for each job, with its time as a multiple of the first job's."""
    peer_seconds = next(iter(seconds_by_job.values()))
    return {
        job: {"s": seconds, "× the peer's time": seconds / peer_seconds}
        for job, seconds in seconds_by_job.items()
    }


def _table(title: str, rows: Mapping[str, _Row], note: str = "") -> Table:
    """Lays out named rows, with a column for each figure that any of them has."""
    headings = list(dict.fromkeys(heading for row in rows.values() for heading in row))
    cells = [[name, *map(row.get, headings)] for name, row in rows.items()]
    return Table(title, ["", *headings], cells, note)


if __name__ == "__main__":
    main()
