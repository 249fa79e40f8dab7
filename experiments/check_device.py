"""Checks a GPU or TPU in a few minutes, with no data.

python -m experiments.check_device

It trains both models on generated texts, on the device and on the CPU, and compares the results.
Then it times a few batch sizes, and recommends one for each model. If the device's models differ
from the CPU's, the exit status is 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np

import facets
import mixtures
from embedcore.arrays import unit_rows
from embedcore.errors import require_at_least
from experiments import benchmark
from experiments.runs.console import short_errors, waiting
from experiments.runs.devices import start_jax
from experiments.runs.tables import Table
from facets.fast.sparse_matmul import block_shape
from mixtures.training.batches import ACCELERATOR_BATCH

__all__ = ["main", "run"]


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m experiments.check_device",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument(
        "--shrink", type=int, default=1, help="make the generated data this many times smaller"
    )
    with short_errors():
        shrink = parser.parse_args(argv).shrink
        start_jax()
        if not run(shrink):
            sys.exit(1)


def run(shrink: int = 1) -> bool:
    """Prints the comparison and the timings, and returns whether the device agrees with the CPU.

    It uses the device from this process, so a notebook that holds the device can call it.

    Args:
        shrink: Divides the sizes of the generated data.
    """
    require_at_least(1, shrink=shrink)
    print(benchmark.describe_machine(), flush=True)
    if jax.default_backend() == "cpu":
        print("JAX found no GPU or TPU, so this checks the CPU against itself.")
    with waiting("Training both models on the device"):
        on_device = _train_both(shrink)
    with waiting("Training both models on the CPU"):
        # This needs a new process, because JAX chooses its platform once.
        on_cpu = benchmark.in_new_process(_train_both_on_cpu, shrink)
    checks = _compare(on_device, on_cpu)
    rows = [[*check, "agrees" if check.passed else "DIFFERS"] for check in checks]
    print(f"\n{Table('Beside the CPU', ['', 'Found', 'At least', ''], rows)}\n", flush=True)

    batch_words = _choose_batch_words(shrink)
    block_cells = _choose_block_cells(shrink)
    if not all(check.passed for check in checks):
        print("The device's models DIFFER from the CPU's. Don't trust a run on it.")
        return False
    print("The device's models agree with the CPU's. For large data, use:")
    print(f"  experiments.gmkl --config.train.batch_words={batch_words}")
    print(f"  experiments.moe --config.train.block_cells={block_cells}")
    return True


# --- Agreement with the CPU

_TEXTS = 2000
_COMPARED_ROWS = 500
_COMPARED_BATCHES = (ACCELERATOR_BATCH, 512)  # An accelerator's usual `batch_words`, and a CPU's.


class _Results(NamedTuple):
    """What is compared between two devices. The senses train once for each compared batch size."""

    facet_loss: float
    entity_cosines: np.ndarray  # [facets, rows, rows]
    sense_losses: np.ndarray  # [batch sizes]
    word_cosines: np.ndarray  # [batch sizes, rows, rows]
    sense_counts: np.ndarray  # [words]


class _Check(NamedTuple):
    name: str
    agreement: float  # 1 for equal models.
    minimum: float  # Models that differ only by rounding stay above this.

    @property
    def passed(self) -> bool:
        return self.agreement >= self.minimum


def _train_both(shrink: int) -> _Results:
    """Trains a model of facets and a model of senses on generated texts."""
    key = jax.random.key(0)
    texts = _planted_texts(max(_TEXTS // shrink, 100))

    data = facets.Data.from_texts(texts)
    facet_options = facets.Options(experts=2, total_dim=24)
    epochs = facets.train(facets.init(key, data, facet_options), data, facet_options)
    facet_state, last_epoch = list(epochs)[-1]
    facet_model = facets.finish(facet_state, data, facet_options)
    entity_cosines = [_cosines(facet_model.facet(facet)) for facet in range(facet_options.experts)]

    corpus = mixtures.Corpus.from_texts(texts)
    sense_losses = []
    word_cosines = []
    for batch_words in _COMPARED_BATCHES:
        options = mixtures.Options(dim=24, batch_words=max(batch_words // shrink, 256))
        chunks = mixtures.train(mixtures.init(key, corpus, options), corpus, options)
        state, last_chunk = list(chunks)[-1]
        sense_losses.append(last_chunk.loss)
        word_cosines.append(_cosines(np.asarray(state.params.means)[:, 0]))
    sense_model = mixtures.finish(state, corpus, options)

    return _Results(
        facet_loss=last_epoch.loss,
        entity_cosines=np.stack(entity_cosines),
        sense_losses=np.array(sense_losses),
        word_cosines=np.stack(word_cosines),
        sense_counts=np.array([len(sense_model.senses(word)) for word in sense_model.words]),
    )


def _train_both_on_cpu(shrink: int) -> _Results:
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 1)
    return _train_both(shrink)


def _planted_texts(count: int) -> list[str]:
    """Returns random texts with a structure for both models to find.

    Each text has one of 12 topics and one of 8 places, each of which has 40 words. Half of a text
    is common words. A topic shares 4 words with the next topic, so those words have two senses.
    """
    rng = np.random.default_rng(0)
    shape = (count, 100)  # [texts, tokens]
    topics = rng.integers(12, size=(count, 1))
    places = rng.integers(8, size=(count, 1))
    word_in_group = rng.integers(40, size=shape)
    common_words = np.char.mod("common%d", rng.zipf(1.3, shape) % 500)
    topic_words = np.char.mod("topic%d", topics * (40 - 4) + word_in_group)
    place_words = np.char.mod("place%d", places * 40 + word_in_group)
    sources = rng.choice(3, shape, p=[0.5, 0.4, 0.1])
    tokens = np.choose(sources, [common_words, topic_words, place_words])
    return [" ".join(text) for text in tokens.tolist()]


def _cosines(vectors: np.ndarray) -> np.ndarray:
    directions = unit_rows(vectors[:_COMPARED_ROWS])
    return directions @ directions.T


def _compare(device: _Results, cpu: _Results) -> list[_Check]:
    """Returns each measure of agreement between the two devices, with its least allowed value."""
    facet_losses = _worst_ratio(device.facet_loss, cpu.facet_loss)
    entity_cosines = _worst_correlation(device.entity_cosines, cpu.entity_cosines)
    sense_losses = _worst_ratio(device.sense_losses, cpu.sense_losses)
    word_cosines = _worst_correlation(device.word_cosines, cpu.word_cosines)
    sense_counts = float(np.mean(device.sense_counts == cpu.sense_counts))
    return [
        _Check("Facets: ratio of the last losses", facet_losses, 0.99),
        _Check("Facets: correlation of entities' cosines, in the worst", entity_cosines, 0.98),
        _Check("Senses: ratio of the last losses", sense_losses, 0.99),
        _Check("Senses: correlation of words' cosines", word_cosines, 0.98),
        _Check("Senses: share of words with as many senses", sense_counts, 0.9),
    ]


def _worst_ratio(first: float | np.ndarray, second: float | np.ndarray) -> float:
    """Returns the lowest ratio of the smaller value to the larger. 1 means that they are equal."""
    # Unlike `min`, `np.min` keeps a NaN, which then fails its check.
    return float(np.min([first / second, second / first]))


def _worst_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Correlates each matrix of one stack with that of the other, and returns the lowest value."""
    pairs = zip(first, second, strict=True)
    return float(np.min([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs]))


# --- Batch sizes

_CPU_BATCHES = (256, 512, 2048)
_ACCELERATOR_BATCHES = (1024, 4096, ACCELERATOR_BATCH, 65_536)
_TRAINING_SECONDS = 5  # For each batch size.
_DENSITY = 0.015  # The fraction of the counts that are not zero, as in the paper's Wikipedia.
_NEARLY_FASTEST = 0.9


def _choose_batch_words(shrink: int) -> int:
    """Times the training of senses with several batch sizes, and returns the one to recommend."""
    sizes = _CPU_BATCHES if jax.default_backend() == "cpu" else _ACCELERATOR_BATCHES
    tokens, words = benchmark.shrunk(shrink, 8_000_000, 100_000)
    rates = {}
    with tempfile.TemporaryDirectory() as folder, waiting("Timing senses") as show_stage:
        corpus = benchmark.generated_corpus(tokens, words, Path(folder))
        for size in sizes:
            show_stage(f"{size:,} words a step", 0)
            options = mixtures.Options(batch_words=size)
            rates[size] = benchmark.training_rate(corpus, options, _TRAINING_SECONDS)["pairs/s"]
    title = f"Senses of {tokens:,} generated tokens"
    print(f"{Table(title, ['batch_words', 'Pairs/s'], list(rates.items()))}\n", flush=True)
    # A larger batch is timed but never recommended, because its models have not been scored.
    return _smallest_fast({size: rates[size] for size in sizes if size <= ACCELERATOR_BATCH})


def _choose_block_cells(shrink: int) -> int:
    """Times a fit of facets with several block sizes, and returns the one to recommend."""
    chunks, cells_in_chunk = block_shape(jax.default_backend())
    default_size = chunks * cells_in_chunk
    full_entities = 10_000 if jax.default_backend() == "cpu" else 100_000
    entities, words = benchmark.shrunk(shrink, full_entities, 20_000)
    seconds = {}
    with waiting("Timing facets") as show_stage:
        counts = benchmark.generated_counts(entities, words, int(_DENSITY * entities * words))
        data = facets.Data.from_counts(counts)
        for size in (default_size // 4, default_size, default_size * 4):
            show_stage(f"{size:,} cells a block", 0)
            seconds[size] = benchmark.fit_twice(data, facets.Options(block_cells=size))["s"]
    title = f"Facets of {entities:,} generated entities and {counts.nnz:,} cells"
    print(f"{Table(title, ['block_cells', 'Fit s'], list(seconds.items()))}\n", flush=True)
    return _smallest_fast({size: 1 / seconds[size] for size in seconds})


def _smallest_fast(rates: Mapping[int, float]) -> int:
    """Returns the smallest size that is nearly the fastest. It learns better, or saves memory."""
    fast_enough = _NEARLY_FASTEST * max(rates.values())
    return min(size for size, rate in rates.items() if rate >= fast_enough)


if __name__ == "__main__":
    main()
