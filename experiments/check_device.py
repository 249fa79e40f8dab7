"""Texts with a structure to find, so that two fits can be compared by what they found."""

import argparse
import multiprocessing
import sys
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import facets
import mixtures
from embedcore.arrays import unit_rows
from embedcore.errors import require_at_least
from experiments import benchmark
from experiments.benchmark import timed
from experiments.runs.console import Table, short_errors, waiting
from experiments.runs.devices import start_jax
from facets.fast.sparse_matmul import block_shape
from mixtures.training.batches import ACCELERATOR_BATCH

_TOPICS, _PLACES, _OWN_WORDS, _COMMON_WORDS = 12, 8, 40, 500
_SHARED_WORDS = 4  # Of each topic, with the next one. They have two senses.
_LENGTH = 100


def planted_texts(count: int) -> list[str]:
    """Each has a topic and a place, and is half made of common words."""
    rng, shape = np.random.default_rng(0), (count, _LENGTH)
    topics, places = (rng.integers(size, size=(count, 1)) for size in (_TOPICS, _PLACES))
    own = rng.integers(_OWN_WORDS, size=shape)
    numbers = [
        rng.zipf(1.3, shape) % _COMMON_WORDS,
        topics * (_OWN_WORDS - _SHARED_WORDS) + own,
        places * _OWN_WORDS + own,
    ]
    kinds = rng.choice(3, shape, p=[0.5, 0.4, 0.1])
    names = np.array(["common", "topic", "place"])[kinds]
    return list(map(" ".join, np.char.add(names, np.choose(kinds, numbers).astype(str)).tolist()))


# MERGED from experiments/benchmark/agreement.py
# Whether this machine's devices train the models that its CPU does.


_TEXTS = 2000
_COMPARED_ROWS = 500
_BATCHES = (ACCELERATOR_BATCH, 512)  # Words a step: the usual ones of each kind of device.


class Fits(NamedTuple):
    facet_loss: float
    entity_cosines: np.ndarray  # [K, rows, rows]
    sense_losses: np.ndarray  # [batches]
    word_cosines: np.ndarray  # [batches, rows, rows]
    sense_counts: np.ndarray


class Check(NamedTuple):
    name: str
    found: float
    least: float

    @property
    def passed(self) -> bool:
        return self.found >= self.least


def fit_both(shrink: int = 1) -> Fits:
    key, texts = jax.random.key(0), planted_texts(max(_TEXTS // shrink, 100))
    data, options = facets.Data.from_texts(texts), facets.Options(experts=2, total_dim=24)
    *_, (state, last_epoch) = facets.train(facets.init(key, data, options), data, options)
    entities = facets.finish(state, data, options)

    corpus, losses, cosines = mixtures.Corpus.from_texts(texts), [], []
    for size in _BATCHES:
        recipe = mixtures.Options(dim=24, batch_words=max(size // shrink, 256))
        *_, (trained, last) = mixtures.train(mixtures.init(key, corpus, recipe), corpus, recipe)
        losses.append(last.loss)
        cosines.append(_cosines(np.asarray(trained.params.means)[:, 0]))
    words = mixtures.finish(trained, corpus, recipe)
    return Fits(
        last_epoch.loss,
        np.stack([_cosines(entities.facet(facet)) for facet in range(options.experts)]),
        np.array(losses),
        np.stack(cosines),
        np.array([len(words.senses(word)) for word in words.words]),
    )


def _cosines(vectors: np.ndarray) -> np.ndarray:
    points = unit_rows(vectors[:_COMPARED_ROWS])
    return points @ points.T


def fit_both_on_cpu(shrink: int = 1) -> Fits:
    """In a new process, because JAX chooses its platform once."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_on_one_cpu_device, shrink).result()


def _on_one_cpu_device(shrink: int) -> Fits:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return fit_both(shrink)


def compare(here: Fits, cpu: Fits) -> list[Check]:
    """Each figure is 1 for equal fits. Rounding alone stays above the limits."""

    def ratio(one: Any, other: Any) -> float:
        return float(np.min([one / other, other / one]))

    def correlation(one: np.ndarray, other: np.ndarray) -> float:
        return float(np.corrcoef(one.ravel(), other.ravel())[0, 1])

    by_facet = np.min([*map(correlation, here.entity_cosines, cpu.entity_cosines)])
    by_word = float(np.min([*map(correlation, here.word_cosines, cpu.word_cosines)]))
    split_alike = float(np.mean(here.sense_counts == cpu.sense_counts))
    return [
        Check("Facets: ratio of the last losses", ratio(here.facet_loss, cpu.facet_loss), 0.99),
        Check("Facets: correlation of entities' cosines, in the worst", float(by_facet), 0.98),
        Check("Senses: ratio of the last losses", ratio(here.sense_losses, cpu.sense_losses), 0.99),
        Check("Senses: correlation of words' cosines", by_word, 0.98),
        Check("Senses: share of words with as many senses", split_alike, 0.9),
    ]


# MERGED from experiments/check_device.py
# Checks a GPU or TPU in a few minutes, with no data: its results, its speed and its settings.
#
# python -m experiments.check_device


__all__ = ["main", "run"]

_NEARLY_FASTEST = 0.9
_SECONDS = 5  # Of training, for each batch.
_WORDS = 20_000


def run(shrink: int = 1) -> bool:
    """Prints the three tables, and returns whether the device's models agree with the CPU's.

    It works in this process, so a notebook that holds the device can call it.
    """
    require_at_least(1, shrink=shrink)
    print(benchmark.description(), flush=True)
    if is_cpu := jax.default_backend() == "cpu":
        print("JAX found no GPU or TPU, so this checks the CPU against itself.")
    with waiting("Training both models on the device"):
        here = fit_both(shrink)
    with waiting("Training both models on the CPU"):
        checks = compare(here, fit_both_on_cpu(shrink))
    rows = [[*check, "agrees" if check.passed else "DIFFERS"] for check in checks]
    print(f"\n{Table('Beside the CPU', ['', 'Found', 'At least', ''], rows)}\n", flush=True)

    batch = _time_senses(is_cpu, shrink)
    block = _time_facets(is_cpu, shrink)
    if not all(check.passed for check in checks):
        print("The device's models DIFFER from the CPU's. Don't trust a run on it.")
        return False
    print("The device's models agree with the CPU's. For large data, use:")
    print(f"  experiments.gmkl --config.train.batch_words={batch}")
    print(f"  experiments.moe --config.train.block_cells={block}")
    return True


def smallest_fast(rates: Mapping[int, float]) -> int:
    """The smallest size that is nearly the fastest: it learns better, or takes less memory."""
    least = _NEARLY_FASTEST * max(rates.values())
    return min(size for size, rate in rates.items() if rate >= least)


def _time_senses(is_cpu: bool, shrink: int) -> int:
    sizes = (256, 512, 2048) if is_cpu else (1024, 4096, ACCELERATOR_BATCH, 65_536)
    with tempfile.TemporaryDirectory() as folder, waiting("Timing senses") as at_stage:
        corpus = benchmark.generated_corpus(*_shrunk(shrink, 8_000_000, 100_000), Path(folder))
        found = {}
        for size in sizes:
            at_stage(f"{size:,} words a step", 0)
            options = mixtures.Options(batch_words=size)
            found[size] = benchmark.training_rate(corpus, options, _SECONDS)
        fed, recipe = benchmark.feeding_rate(corpus), mixtures.Options()
        state = mixtures.init(jax.random.key(0), corpus, recipe)
        finishing, _ = timed(lambda: mixtures.finish(state, corpus, recipe, at_stage=at_stage))
    rows = [[size, each["pairs/s"], each["compile s"]] for size, each in found.items()]
    title = f"Senses of {len(corpus.tokens):,} generated tokens"
    note = f"The host's sampler alone can feed {fed:,.0f} pairs a second."
    note += f" Finding the senses takes {finishing:,.0f} s, with compiling."
    print(f"{Table(title, ['batch_words', 'Pairs/s', 'Compile s'], rows, note)}\n", flush=True)
    # A larger batch is timed but never advised: its quality is unknown.
    return smallest_fast({size: rate for size, rate, _ in rows if size <= ACCELERATOR_BATCH})


def _time_facets(is_cpu: bool, shrink: int) -> int:
    chunks, length = block_shape(jax.default_backend())
    count, vocabulary = _shrunk(shrink, 10_000 if is_cpu else 100_000, _WORDS)
    with waiting("Timing facets") as at_stage:
        counts = benchmark.generated_counts(count, vocabulary, int(0.015 * count * vocabulary))
        data, rows = facets.Data.from_counts(counts), []
        for size in (chunks * length // 4, chunks * length, chunks * length * 4):
            at_stage(f"{size:,} cells a block", 0)
            found = benchmark.fit_twice(data, facets.Options(block_cells=size))
            rows.append([size, found["s"], found["compile s"]])
    title = f"Facets of {count:,} generated entities and {counts.nnz:,} cells"
    print(f"{Table(title, ['block_cells', 'Fit s', 'Compile s'], rows)}\n", flush=True)
    return smallest_fast({size: 1 / seconds for size, seconds, _ in rows})


def _shrunk(shrink: int, first: int, second: int) -> tuple[int, int]:
    return max(100, first // shrink), max(100, second // shrink)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments.check_device",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--shrink", type=int, default=1, help="divides the generated sizes")
    with short_errors():
        shrink = parser.parse_args(argv).shrink
        start_jax()
        jax.config.update("jax_enable_compilation_cache", False)  # So that compiling is timed.
        if not run(shrink):
            sys.exit(1)


if __name__ == "__main__":
    main()
