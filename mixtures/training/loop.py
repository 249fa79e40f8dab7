"""Steps over a whole corpus, on every device there is."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from embedcore.adagrad import take_rows
from embedcore.compiling import CAREFUL_COMPILING
from embedcore.corpus import Corpus
from embedcore.equations import edits
from embedcore.errors import DivergenceError
from embedcore.mesh import AXIS, REPLICATED, device_mesh, place
from embedcore.progress import Progress
from embedcore.repeats import without_repeats
from embedcore.threads import ahead
from mixtures.options import Options
from mixtures.training.objective import why_not_the_kernel
from mixtures.training.sampling import (
    NO_DOCUMENT,
    RUN,
    Batch,
    Sampler,
    batch_words,
    chunks_per_epoch,
    negatives_per_run,
)
from mixtures.training.steps import Info, State, step

_BY_RUN = PartitionSpec(None, AXIS)  # Of a chunk, whose axes are steps, runs and positions.
_LOGS_A_CHUNK = 8


def _scan_chunk(
    state: State, chunk: Batch, total: int | Array, options: Options, mesh: Mesh
) -> tuple[State, tuple[Info, Array]]:
    """Scans `step` over a chunk, one of `total`. Gives each step's Info and component distance."""

    def on_each_device(state: State, chunk: Batch, total: int | Array) -> tuple[State, Any]:
        steps = jnp.shape(chunk.tokens)[0]
        elapsed = (state.chunks + jnp.arange(steps, dtype=jnp.float32) / steps) / total
        scales = 1 - elapsed if options.decay and not options.optimizer else jnp.ones_like(elapsed)
        axis = AXIS if mesh.size > 1 else None

        def batch_at(index: Array | int) -> Batch:
            return jax.tree.map(lambda field: field[jnp.minimum(index, steps - 1)], chunk)

        # Carrying the next batch keeps its slicing out of the kernel's loops, which then vectorise.
        def advance(carry: tuple[State, Batch], index: Array) -> tuple[tuple[State, Batch], Any]:
            state, info = step(*carry, options, rate_scale=scales[index], axis_name=axis)
            distance = _component_distance(state.params.means, carry[1])
            return (state, batch_at(index + 1)), (info, distance)

        (state, _), logged = jax.lax.scan(advance, (state, batch_at(0)), jnp.arange(steps))
        return state._replace(chunks=state.chunks + 1), jax.lax.psum(logged, AXIS)

    return jax.shard_map(
        on_each_device,
        mesh=mesh,
        in_specs=(REPLICATED, _BY_RUN, REPLICATED),
        out_specs=REPLICATED,
        check_vma=False,
    )(state, chunk, total)


_jit = functools.partial(jax.jit, static_argnames=("options", "mesh"), donate_argnames="state")
train_chunk = _jit(_scan_chunk)
train_plain_chunk = _jit(_scan_chunk, compiler_options=CAREFUL_COMPILING)


def _component_distance(means: Array, batch: Batch) -> Array:
    """The distance between two means of one word: its sum over one word a run, and their number."""
    components, middle = means.shape[1], batch.tokens.shape[1] // 2
    if components == 1:
        return jnp.zeros(2)
    rows, is_word = (
        take_rows(means, batch.tokens[:, middle]),
        batch.documents[:, middle] != NO_DOCUMENT,
    )
    distances = jnp.linalg.norm(rows[:, :, None] - rows[:, None], axis=-1)
    by_word = distances.sum(axis=(1, 2)) / (components * (components - 1))
    return jnp.stack([jnp.sum(by_word, where=is_word), is_word.sum()])


def train(state: State, data: Corpus, options: Options) -> Iterator[tuple[State, Progress]]:
    """Trains from where `state` stopped, and yields after each chunk of the corpus.

    A yielded state is donated when the loop goes on: copy it in order to keep it.

    Args:
        state: From `init`, or one that was yielded earlier.
        data: The corpus. A chunk is about a million of its tokens.
        options: `epochs` is the total, with those that `state` has had.

    Example:
        >>> from mixtures import init
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> options = Options(dim=2, epochs=1)
        >>> state = init(jax.random.key(0), corpus, options)
        >>> [(progress.done, progress.total) for _, progress in train(state, corpus, options)]
        [(1, 1)]
    """
    edits(options.equations)  # This drops whatever was compiled before an edit.
    advance = train_plain_chunk if why_not_the_kernel(options) else train_chunk
    data = without_repeats(data, options.max_repeats)
    mesh, total = device_mesh(), options.epochs * chunks_per_epoch(data)
    state = place(state, mesh, REPLICATED)
    sampler, first = Sampler(np.asarray(state.key), data, options), int(state.chunks)
    for number, chunk in enumerate(feed(sampler, range(first, total), mesh), first):
        state, (info, distances) = advance(state, chunk, total, options, mesh)
        # Totalled on the host, where float64 keeps counting.
        loss, weight, pairs = (np.asarray(x).sum(dtype=np.float64) for x in info)
        if not np.isfinite(loss):
            raise DivergenceError(
                f"The loss is not finite. Lower learning_rate from {options.learning_rate}."
            )
        log = {"loss": _means_by_stretch(info.loss, info.weight)}
        if options.trained_components > 1:
            log["distance between components"] = _means_by_stretch(*np.asarray(distances).T)
        yield state, Progress(number + 1, total, float(loss / max(weight, 1)), int(pairs), log)


def _means_by_stretch(sums: Any, weights: Any) -> list[float]:
    """From each step's sum and weight, the mean over each of a few stretches of steps."""
    steps = np.column_stack([sums, weights]).astype(np.float64)
    totals = (stretch.sum(axis=0) for stretch in np.array_split(steps, _LOGS_A_CHUNK))
    return [float(total / weight) for total, weight in totals if weight > 0]


def feed(sampler: Sampler, numbers: range, mesh: Mesh) -> Iterator[Batch]:
    """Those chunks, on the devices. Host threads make them a few ahead."""

    def on_devices(number: int) -> Batch:
        spare = ((0, 0), (0, -sampler.runs % mesh.size), (0, 0))
        fills = Batch(tokens=0, documents=NO_DOCUMENT, reach=0, negatives=0)
        chunk = jax.tree.map(
            lambda field, fill: np.pad(field, spare, constant_values=fill),
            sampler.chunk(number),
            fills,
        )
        return place(chunk, mesh, _BY_RUN)

    return ahead(on_devices, numbers)


def estimate_memory(data: Corpus, options: Options) -> int:
    """Bytes on each device: the tables, their accumulators, a checkpoint's copy, and a step."""
    row = options.dim * (2 if options.covariance == "diagonal" else 1) + 2
    tables = len(data.words) * (options.trained_components + options.separate_contexts) * row
    others = RUN + 2 * options.window + negatives_per_run(options)
    per_cell = 20 + (2 * options.dim if options.covariance == "diagonal" else 0)
    cells = batch_words(data, options) * others * options.trained_components**2
    model = 2 * len(data.words) * (options.components * row + 2 * options.examples * 21)
    return 4 * (max(4 * tables, 2 * tables + model) + cells * per_cell)
