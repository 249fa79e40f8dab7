"""Speed and memory, of our trainers and of their peers, on whatever devices there are."""

import argparse
import collections
import contextlib
import dataclasses
import functools
import importlib.util
import json
import multiprocessing
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import joblib
import numpy as np
from ml_collections import ConfigDict
from scipy import sparse
from threadpoolctl import threadpool_limits

import facets
import mixtures
from configs import text8, wiki
from embedcore.device_arrays import SPLIT_BY_ROWS, device_mesh, to_devices
from embedcore.errors import require, require_choice
from embedcore.io.files import existing_path
from experiments.data.corpora import load_corpus
from experiments.data.entities import load_entities
from experiments.data.facet_inputs import build_data
from experiments.data.sources import locate_data
from experiments.runs.cli import short_errors
from experiments.runs.console import Table
from experiments.runs.devices import start_jax
from mixtures import Corpus, baselines
from mixtures.training.batches import (
    ACCELERATOR_BATCH,
    RUN,
    Sampler,
    subsampling_threshold,
    words_per_epoch,
)
from mixtures.training.loss import window_weights
from mixtures.training.step import feed

__all__ = ["main"]


# MERGED from experiments/benchmark/isolation.py
# Each measurement has a process of its own, so that none inherits memory or compiled code.


Figures = dict[str, Any]
_Result = TypeVar("_Result")


def measure(probe: Callable[..., Figures], *arguments: object) -> Figures:
    """The probe's figures, with its peak memory as "GB" and, off the CPU, "device GB"."""
    print(f"Measuring {probe.__name__.replace('_', ' ')}...", file=sys.stderr, flush=True)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_in_child, probe, *arguments).result()


def _in_child(probe: Callable[..., Figures], *arguments: object) -> Figures:
    import resource

    start_jax()
    jax.config.update("jax_enable_compilation_cache", False)
    with contextlib.redirect_stdout(sys.stderr):
        figures = probe(*arguments)
    unit = 1 if sys.platform == "darwin" else 1024
    on_device = (jax.local_devices()[0].memory_stats() or {}).get("peak_bytes_in_use")
    return figures | {
        "GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9,
        "device GB": on_device and on_device / 1e9,
    }


def timed(action: Callable[[], _Result]) -> tuple[float, _Result]:
    start = time.perf_counter()
    result = jax.block_until_ready(action())
    return time.perf_counter() - start, result


def best_of(repeats: int, action: Callable[[], object]) -> float:
    return min(timed(action)[0] for _ in range(repeats))


# MERGED from experiments/benchmark/generated.py
# Data of any size whose words follow Zipf's law. It means nothing, and serves only for timing.


_PIECE = 2**22
_DOCUMENT = 1000


def _zipf(rng: np.random.Generator, words: int, size: int) -> np.ndarray:
    """Ids under `words`, each about as likely as 1 / (id + 1.5)."""
    return np.minimum((words + 1) ** rng.random(size) - 1, words - 1).astype(np.int32)


def generated_corpus(tokens: int, words: int, folder: Path) -> Corpus:
    """Its ids are in a file in `folder`, like those of a cached corpus."""
    rng, path = np.random.default_rng(0), folder / "tokens.int32"
    counts = np.zeros(words, np.int64)
    with path.open("wb") as file:
        for start in range(0, tokens, _PIECE):
            ids = _zipf(rng, words, min(_PIECE, tokens - start))
            counts += np.bincount(ids, minlength=words)
            ids.tofile(file)
    ends = np.append(np.arange(_DOCUMENT, tokens, _DOCUMENT), tokens)
    names = tuple(f"w{row}" for row in range(words))
    return Corpus(names, np.maximum(counts, 1), np.memmap(path, np.int32, "r"), ends)


def generated_counts(entities: int, words: int, cells: int) -> sparse.csr_array:
    """At least `cells` non-zeros, and few more, in rows of log-normal length."""
    rng = np.random.default_rng(0)
    shares = rng.lognormal(0, 0.8, entities)
    matrix = sparse.csr_array((entities, words), dtype=np.float32)
    while matrix.nnz < cells:
        draws = min(_PIECE, cells - matrix.nnz + cells // 1000)
        ends = np.cumsum([0, *rng.multinomial(draws, shares / shares.sum())], dtype=np.int32)
        more = np.ones(draws, np.float32), _zipf(rng, words, draws), ends
        drawn = sparse.csr_array(more, matrix.shape)
        drawn.sum_duplicates()
        matrix += drawn
    return matrix


# MERGED from experiments/benchmark/machine.py
# What the machine can do at best: the ceilings that the trainers' rates are shares of.


def description() -> str:
    devices = f"{jax.device_count()} × {jax.local_devices()[0].device_kind}"
    return f"{devices}, {joblib.cpu_count()} {platform.machine()} cores, jax {jax.__version__}"


def machine_ceilings() -> Figures:
    """A large float32 product at full precision, and a large copy, on all devices at once."""
    mesh, device = device_mesh(), jax.local_devices()[0]
    side, length = (1024, 2**25) if device.platform == "cpu" else (8192, 2**28)
    squares = to_devices(np.ones((mesh.size, side, side), np.float32), mesh, SPLIT_BY_ROWS)
    product = jax.jit(lambda x: jnp.matmul(x, x, precision="highest"))
    # Donated, or the time would be that of mapping fresh memory.
    stream = [to_devices(np.ones((mesh.size, length), np.float32), mesh, SPLIT_BY_ROWS)]
    increment = jax.jit(lambda x: x + 1, donate_argnums=0)

    def sweep() -> jax.Array:
        stream[0] = increment(stream[0])
        return stream[0]

    return {
        "hardware": description(),
        "flops": mesh.size * 2 * side**3 / best_of(10, lambda: product(squares)),
        "bytes": mesh.size * 8 * length / best_of(10, sweep),
    }


# MERGED from experiments/benchmark/words.py
# Measurements of the mixtures trainer and of gensim's skip-gram.


def _own_energy(word: mixtures.Mixture, context: mixtures.Mixture) -> jax.Array:
    """GM_KL's energy as a user would give it, so that it trains by the plain equations."""
    return -mixtures.kl_approx(word, context)


RECIPES = {
    "spherical": mixtures.Options(),
    "diagonal": mixtures.Options(covariance="diagonal"),
    "the paper's preset": mixtures.PAPER,
    "spherical, by the plain equations": mixtures.Options(energy=_own_energy),
    "the paper's preset, by the plain equations": mixtures.Options.paper(energy=_own_energy),
}
_TAGGED_TOKENS = 1_000_000
_FED_CHUNKS = 40


def data_setting(data: str) -> str:
    return "path" if Path(data).exists() else "name"


def default_data() -> str:
    """wikispeedia, or `sample` if that can't be had."""
    return str(locate_data(text8.get_config().data, "wikispeedia", ["wikispeedia"]).data_set)


def load(data: str) -> mixtures.Corpus:
    config = text8.get_config().data
    config[data_setting(data)] = data
    return load_corpus(config, config.default)[0]


def training_rate(corpus: mixtures.Corpus, options: mixtures.Options, limit: float = 20) -> Figures:
    """Over about `limit` seconds, after the first chunk."""
    state = mixtures.init(jax.random.key(0), corpus, options)
    times, pairs = [time.perf_counter()], []
    for _, progress in mixtures.train(state, corpus, options):
        times.append(time.perf_counter())
        pairs.append(progress.work)
        if len(pairs) > 2 and times[-1] - times[1] > limit:
            break
    seconds = times[-1] - times[1]
    rate = sum(pairs[1:]) / seconds
    chunks_in_epoch = progress.total / options.epochs
    words = words_per_epoch(corpus, options) * (len(pairs) - 1) / chunks_in_epoch / seconds
    figures = {
        "pairs/s": rate,
        "words/s": words,
        "compile s": max(0, times[1] - times[0] - pairs[0] / rate),
    }
    if options.covariance == "spherical":  # Its matrix product, and the two of its gradient.
        cells = options.trained_components * (RUN + 2 * options.window + options.negatives)
        figures["flops"] = words * 3 * 2 * cells * options.dim
    return figures


def gm_kl_rate(data: str, options: mixtures.Options) -> Figures:
    return training_rate(load(data), options)


def skip_gram_rate(data: str) -> Figures:
    corpus = load(data)
    ours = mixtures.Options()
    subsample = subsampling_threshold(corpus.counts, ours.subsample, ours.least_kept)
    model = baselines.untrained_skip_gram(corpus, subsample, joblib.cpu_count())
    with baselines.as_file(corpus) as path:
        seconds, kept = timed(lambda: baselines.train_skip_gram(model, corpus, path, epochs=1))
    # A window drawn from 1 to 10 on either side holds 11 words on average.
    return {"pairs/s": kept * (baselines.WINDOW + 1) / seconds, "words/s": kept / seconds}


def tagging_rate(data: str) -> Figures:
    """From texts to tags, with a model of one epoch: the rate depends little on its quality."""
    corpus = load(data)
    model = mixtures.fit(jax.random.key(0), corpus, mixtures.Options(epochs=1))
    words, tokens = np.array(corpus.words, object), corpus.tokens[:_TAGGED_TOKENS]
    texts = [" ".join(words[part]) for part in np.array_split(tokens, 1 + len(tokens) // 100)]
    model.tag(texts[0])
    seconds, _ = timed(lambda: collections.deque(model.tag_all(texts), maxlen=0))
    return {"tokens/s": len(tokens) / seconds}


def generated_epoch(tokens: int, words: int) -> Figures:
    """One epoch to a finished model, compilation included, and a query of that model."""
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated_corpus(tokens, words, Path(folder))
        fit = functools.partial(mixtures.fit, jax.random.key(0), corpus, mixtures.Options(epochs=1))
        seconds, model = timed(fit)
    return {"s": seconds, "query s": best_of(5, lambda: model.most_similar("w1", 0))}


def generated_rate(tokens: int, words: int) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        corpus = generated_corpus(tokens, words, Path(folder))
        return training_rate(corpus, mixtures.Options(epochs=3))


def feeding_rate(corpus: mixtures.Corpus) -> float:
    """The pairs a second that the host samples and hands to the devices, with no training."""
    options = mixtures.Options(batch_words=ACCELERATOR_BATCH)
    sampler = Sampler(np.zeros(2, np.uint32), corpus, options)
    weigh = jax.vmap(jax.vmap(functools.partial(window_weights, options=options)))
    first = sampler.chunk(0)
    pairs = int(np.count_nonzero(jax.jit(weigh)(first.documents, first.reach)))
    chunks = map(jax.block_until_ready, feed(sampler, range(_FED_CHUNKS), device_mesh()))
    return pairs * _FED_CHUNKS / timed(lambda: collections.deque(chunks, maxlen=0))[0]


def sampler_rate(data: str) -> Figures:
    return {"pairs/s": feeding_rate(load(data))}


# MERGED from experiments/benchmark/entities.py
# Measurements of the facets trainer and of implicit's ALS.


def _config(data: str) -> ConfigDict:
    config = wiki.get_config()
    config.data[data_setting(data)] = data
    return config


def read(data: str) -> facets.Entities:
    settings = _config(data).data
    return load_entities(settings, settings.default)[0]


def _load(data: str) -> facets.Data:
    config = _config(data)
    return build_data(*load_entities(config.data, config.data.default), config)


def fit_twice(data: facets.Data, options: facets.Options) -> Figures:
    first, _ = timed(lambda: facets.fit(jax.random.key(0), data, options))
    seconds, model = timed(lambda: facets.fit(jax.random.key(0), data, options))
    # At the least, each epoch reads a word's row and an entity's row for each cell.
    traffic = options.epochs * data.counts.nnz * 2 * 4 * options.total_dim
    return {
        "cells": data.counts.nnz,
        "s": seconds,
        "compile s": max(0, first - seconds),
        "bytes": traffic / seconds,
        "query s": best_of(5, lambda: model.most_similar(model.entities[0], 0)),
    }


def moe_fit(data: str) -> Figures:
    return fit_twice(_load(data), facets.Options())


def implicit_fit(data: str) -> Figures:
    """100 factors and 15 iterations on the CPU, on one thread a core as its manual advises."""
    from implicit.cpu.als import AlternatingLeastSquares
    from threadpoolctl import threadpool_limits

    counts = sparse.csr_matrix(_load(data).counts)

    def fit() -> None:
        als = AlternatingLeastSquares(100, iterations=15, num_threads=joblib.cpu_count())
        als.fit(counts, show_progress=False)

    with threadpool_limits(1, "blas"):
        return {"cells": counts.nnz, "s": timed(fit)[0]}


def generated_fit(entities: int, words: int, cells: int) -> Figures:
    """One fit, compilation included, and a query of its model."""
    data = facets.Data.from_counts(generated_counts(entities, words, cells))
    seconds, model = timed(lambda: facets.fit(jax.random.key(0), data))
    return {"s": seconds, "query s": best_of(5, lambda: model.most_similar("0", 0))}


# MERGED from experiments/benchmark/phases.py
# Where a run of senses spends its time, and how much of that no device could take over.


def of_senses(data: str) -> Figures:
    """Each phase's seconds, those of compiling, and the main thread's own.

    Threads that sample ahead of the device are not counted, as nothing waits for them.
    """
    corpus, options = load(data), mixtures.Options()
    spent: dict[str, Any] = collections.defaultdict(lambda: np.zeros(3))
    phase, compiling, before = "training", 0.0, np.zeros(3)

    def note_compiling(event: str, duration_secs: float, **_: Any) -> None:
        nonlocal compiling
        compiling += duration_secs * event.startswith("/jax/core/compile/backend_compile")

    def enter(name: str, _: float = 0) -> None:
        nonlocal phase, before
        now = np.array([time.perf_counter(), compiling, time.thread_time()])
        spent[phase] += now - before
        phase, before = name, now

    jax.monitoring.register_event_duration_secs_listener(note_compiling)
    with threadpool_limits(1, "blas"):  # Or else other threads would do some of NumPy's work.
        before = np.array([time.perf_counter(), 0, time.thread_time()])
        state = mixtures.init(jax.random.key(0), corpus, options)
        *_, (state, _) = mixtures.train(state, corpus, options)
        mixtures.finish(state, corpus, options, at_stage=enter)
        enter("")
    spent["All"] = sum(spent.values())
    columns = ("s", "compile s", "main thread s")
    return {"phases": {name: dict(zip(columns, own, strict=True)) for name, own in spent.items()}}


# MERGED from experiments/benchmark/waits.py
# What a user waits for: whole commands and calls, with their imports and their compiling.


ROUNDS = 3  # Ours and the peer take turns, and each figure is a median.
_OTHER_DATA = 3  # The earlier run is on one row in so many.


def seconds_until(mark: str, arguments: Sequence[str], **environment: str) -> float:
    """From the launch of `python arguments` until it prints `mark`, or with "" until it ends."""
    start, printed = time.perf_counter(), b""
    with subprocess.Popen(
        [sys.executable, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, **environment},
    ) as process:
        assert process.stdout
        while more := os.read(process.stdout.fileno(), 4096):
            printed += more
            if mark and mark.encode() in printed:
                process.kill()
                return time.perf_counter() - start
    said = printed[-2000:].decode(errors="replace")
    require(not (mark or process.returncode), f"python {' '.join(arguments)} failed: {said}")
    return time.perf_counter() - start


def write_table(data: str, path: Path) -> list[str]:
    """Writes a data set's names, texts and labels as JSON lines, and returns the label columns."""
    import pandas as pd

    entities = read(data)
    table = pd.DataFrame({"name": entities.names, "text": entities.texts, **entities.labels})
    table.to_json(path, orient="records", lines=True)
    return list(entities.labels)


def moe_commands(table: Path, label_columns: Sequence[str]) -> dict[str, float]:
    """Seconds, by what is run. Each run finds only the code that one on other data compiled."""
    import pandas as pd

    with tempfile.TemporaryDirectory() as scratch:
        other, compiled = Path(scratch, "other.jsonl"), Path(scratch, "compiled")
        pd.read_json(table, lines=True)[::_OTHER_DATA].to_json(other, orient="records", lines=True)

        def moe(mark: str, path: Path, *flags: str) -> float:
            own = tempfile.mkdtemp(dir=scratch)
            cache = {"FACETMIX_CACHE": own, "JAX_COMPILATION_CACHE_DIR": str(compiled)}
            settings = [f"--config.data.path={path}", "--config.gate.vectors=corpus", *flags]
            arguments = ["-m", "experiments.moe", f"--workdir={own}/run", *settings]
            return seconds_until(mark, arguments, **cache)

        script = [str(Path(__file__).with_name("lsa_script.py")), str(table), f"{scratch}/lsa"]
        labels = f"--config.data.label_columns={','.join(label_columns)}"
        runs = {
            "The LSA script": lambda: seconds_until("", script),
            "moe, to the saved model": lambda: moe("Model saved", table),
            "moe, to the report": lambda: moe("", table),
            **(
                {"moe, with labels scored": lambda: moe("", table, labels)} if label_columns else {}
            ),
            "moe --help": lambda: moe("", table, "--help"),
            "moe, refusing a missing file": lambda: moe("Error", Path(scratch, "missing.csv")),
        }
        first = moe("", other)
        rounds = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    medians = {name: statistics.median(each[name] for each in rounds) for name in runs}
    return medians | {"moe's first run, on a third of the rows": first}


def fits_from_texts(table: Path) -> Figures:
    """Each round has one text fewer, so that every fit is of a size that is new."""
    import pandas as pd

    from experiments.lsa_script import lsa

    texts, key = pd.read_json(table, lines=True).text, jax.random.key(0)

    def fit(own: pd.Series) -> float:
        return timed(lambda: facets.fit(key, facets.Data.from_texts(own)))[0]

    first = fit(texts[::_OTHER_DATA])
    rounds = [(fit(texts[fewer:]), timed(lambda: lsa(texts))[0]) for fewer in range(ROUNDS)]
    ours, peer = map(statistics.median, zip(*rounds, strict=True))
    return {"first": first, "ours": ours, "peer": peer}


def text_to_model(data: str) -> dict[str, float]:
    """Seconds. Both start with empty caches, and read the text with our tokeniser."""
    peer = f"from {__name__} import save_skip_gram; import sys; save_skip_gram(*sys.argv[1:])"
    with tempfile.TemporaryDirectory() as ours, tempfile.TemporaryDirectory() as theirs:
        flag = f"--config.data.{data_setting(data)}={data}"
        gmkl = ["-m", "experiments.gmkl", f"--workdir={ours}/run", flag]
        skip_gram = ["-c", peer, data, f"{theirs}/model.npz"]
        return {
            "skip-gram": seconds_until("", skip_gram, FACETMIX_CACHE=theirs),
            "gmkl": seconds_until("Model saved", gmkl, FACETMIX_CACHE=ours),
        }


def save_skip_gram(data: str, path: str) -> None:
    baselines.fit_skip_gram(load(data), joblib.cpu_count()).save(path)


def tokenising_seconds(data: str) -> Figures:
    """From texts in memory to a Corpus. Texts that come as lists of tokens take the plain loop."""
    texts, tokenizer = read(data).texts or (), mixtures.Tokenizer()
    require(texts, f"{data} has no texts to tokenise.")
    plain, corpus = timed(lambda: mixtures.Corpus.from_texts(map(tokenizer, texts)))
    ours = best_of(2, lambda: mixtures.Corpus.from_texts(texts))
    return {"tokens": len(corpus.tokens), "ours": ours, "plain": plain}


# MERGED from experiments/benchmark/command.py
# Measures speed and memory beside gensim's skip-gram and implicit's ALS. Use an idle machine.
#
# python -m experiments.benchmark
# python -m experiments.benchmark waits --table reviews.jsonl --label_columns product sentiment
# python -m experiments.benchmark scale --shrink 100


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
        f"GM_KL, {name}": measure(gm_kl_rate, arguments.corpus, options)
        for name, options in RECIPES.items()
    }
    peer = rows["skip-gram"] = measure(skip_gram_rate, arguments.corpus)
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
    rows = {"tag_all": measure(tagging_rate, arguments.corpus)}
    return [_table(f"Tagging senses in {arguments.corpus}", rows, ["tokens/s"], "With tokenising.")]


def _facets(arguments: argparse.Namespace, ceilings: Figures) -> list[Table]:
    rows, has_peer = {}, importlib.util.find_spec("implicit") is not None
    for data in arguments.entities:
        ours = rows[f"{Path(data).name}, MoE"] = measure(moe_fit, data)
        ours["% of memory speed"] = 100 * ours["bytes"] / ceilings["bytes"]
        if has_peer:
            peer = rows[f"{Path(data).name}, implicit"] = measure(implicit_fit, data)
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
    fits = rows(generated_fit, _ENTITY_SHAPES, "{:,} entities, {:,} words, {:,} cells")
    fits |= rows(generated_epoch, _CORPUS_SHAPES, f"An epoch of {corpus}")
    rates = rows(generated_rate, _VOCABULARY_SHAPES, corpus)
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
            label_columns = write_table(arguments.entities[0], table)
        commands = moe_commands(table, label_columns)
        fits = measure(fits_from_texts, table)
    calls = {
        "TfidfVectorizer and TruncatedSVD": fits["peer"],
        "facets.fit, after one of another size": fits["ours"],
        "A first facets.fit, on a third of the rows": fits["first"],
    }
    name = arguments.table.name if arguments.table else arguments.entities[0]
    note = f"Medians of {ROUNDS} runs, after moe's first."
    return [
        _beside_peer(f"Whole commands on {name}", commands, note),
        _beside_peer(f"From the texts of {name}, in Python", calls),
    ]


def _senses(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    title = f"From the text of {arguments.corpus} to a saved model"
    return [_beside_peer(title, text_to_model(arguments.corpus), "With empty caches.")]


def _phases(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    rows = measure(of_senses, arguments.corpus)["phases"]
    note = "The main thread's time is the host's own work, with tracing and some of the compiling."
    return [_table(f"From the ids of {arguments.corpus} to senses", rows, [*rows["All"]], note)]


def _feeding(arguments: argparse.Namespace, _: Figures) -> list[Table]:
    found = measure(tokenising_seconds, arguments.entities[0])
    seconds = {"A token at a time": found["plain"], "Corpus.from_texts": found["ours"]}
    rows = {"sampler": measure(sampler_rate, arguments.corpus)}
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
            arguments.table = existing_path(arguments.table)
            is_json = ".jsonl" in arguments.table.suffixes
            require(is_json, "--table must be a .jsonl file, which the LSA script can read.")
        if parts != ["scale"] and not (arguments.corpus and arguments.entities):
            default = default_data()
            arguments.corpus = arguments.corpus or default
            arguments.entities = arguments.entities or [default]

        ceilings = measure(machine_ceilings)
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


# MERGED from experiments/benchmark/__main__.py


if __name__ == "__main__":
    main()
