"""Checks a GPU or TPU in a few minutes, with no data: its results, its speed and its settings.

python -m experiments.check_device
"""

import argparse
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import jax

import facets
import mixtures
from embedcore.errors import require_at_least
from experiments.benchmark import agreement, entities, generated, machine, words
from experiments.benchmark.isolation import timed
from experiments.runs.devices import start_jax
from experiments.runs.failures import short_errors
from experiments.runs.tables import Table
from experiments.runs.waiting import waiting
from facets.solvers.ragged import block_shape
from mixtures.training.sampling import ACCELERATOR_BATCH

__all__ = ["main", "run"]

_NEARLY_FASTEST = 0.9
_SECONDS = 5  # Of training, for each batch.
_WORDS = 20_000


def run(shrink: int = 1) -> bool:
    """Prints the three tables, and returns whether the device's models agree with the CPU's.

    It works in this process, so a notebook that holds the device can call it.
    """
    require_at_least(1, shrink=shrink)
    print(machine.description(), flush=True)
    if is_cpu := jax.default_backend() == "cpu":
        print("JAX found no GPU or TPU, so this checks the CPU against itself.")
    with waiting("Training both models on the device"):
        here = agreement.fit_both(shrink)
    with waiting("Training both models on the CPU"):
        checks = agreement.compare(here, agreement.fit_both_on_cpu(shrink))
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
        corpus = generated.corpus(*_shrunk(shrink, 8_000_000, 100_000), Path(folder))
        found = {}
        for size in sizes:
            at_stage(f"{size:,} words a step", 0)
            options = mixtures.Options(batch_words=size)
            found[size] = words.training_rate(corpus, options, _SECONDS)
        fed, recipe = words.feeding_rate(corpus), mixtures.Options()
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
        counts = generated.counts(count, vocabulary, int(0.015 * count * vocabulary))
        data, rows = facets.Data.from_counts(counts), []
        for size in (chunks * length // 4, chunks * length, chunks * length * 4):
            at_stage(f"{size:,} cells a block", 0)
            found = entities.fit_twice(data, facets.Options(block_cells=size))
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
