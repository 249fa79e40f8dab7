"""The training state, and one Adagrad step on a batch of runs."""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array

from embedcore.arrays import prefetch_map
from embedcore.corpus import Corpus, without_repeats
from embedcore.device_arrays import AXIS, REPLICATED, SAFE_COMPILER_OPTIONS, device_mesh, to_devices
from embedcore.errors import DivergenceError, require
from embedcore.fingerprints import describe_edits
from embedcore.progress import Progress
from embedcore.sparse_adagrad import sum_by_id, take_rows, update_rows
from mixtures.gaussians import Mixture
from mixtures.options import ENERGY_NAMES, Options
from mixtures.training.batches import (
    NO_DOCUMENT,
    RUN,
    Batch,
    Sampler,
    batch_words,
    chunks_per_epoch,
    negatives_per_run,
)
from mixtures.training.loss import summed_loss, why_not_the_kernel, window_weights


class State(NamedTuple):
    params: Mixture  # With a leading word axis.
    contexts: Mixture | None  # None if words serve as their own contexts.
    accumulators: Any  # Adagrad's, for those two and `energy_params`; or the optimiser's state.
    key: Array  # Raw key data, from which every batch follows.
    chunks: Array  # How many have been trained on: the position in the data.
    energy_params: Any = None


class Info(NamedTuple):
    loss: Array  # Summed over the batch.
    weight: Array  # The total weight of its pairs: loss / weight is the mean.
    pairs: Array


def random_state(key: Array, data: Corpus, options: Options) -> State:
    """Equal weights, equal variances, and means from U(±initial_scale·√(3/D))."""
    require(len(data.words) > 1, "The vocabulary has one word. Give more text or lower min_count.")
    require(
        np.sum(np.diff(data.ends, prepend=0) == 1) < len(data.tokens) / 2,
        "Most words are alone in their document, and have no context. Is the text one word a line?",
    )
    words_key, contexts_key, data_key = jax.random.split(key, 3)
    limit = options.initial_scale * math.sqrt(3 / options.dim)
    variances = options.dim if options.covariance == "diagonal" else 1

    def table(key: Array, components: int) -> Mixture:
        shape = (len(data.words), components)
        return Mixture(
            jnp.zeros(shape, jnp.float32),
            jax.random.uniform(key, (*shape, options.dim), jnp.float32, -limit, limit),
            jnp.full((*shape, variances), math.log(options.initial_variance), jnp.float32),
        )

    params = table(words_key, options.trained_components)
    contexts = table(contexts_key, 1) if options.separate_contexts else None
    own = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.float32), options.energy_params)
    if options.optimizer is None:
        fill = functools.partial(jnp.full_like, fill_value=options.initial_accumulator)
        accumulators = jax.tree.map(fill, (params, contexts, own))
    else:
        accumulators = options.optimizer.init((params, contexts, own))
    key_data = jax.random.key_data(data_key)
    return State(params, contexts, accumulators, key_data, jnp.zeros((), jnp.int32), own)


def step(
    state: State,
    batch: Batch,
    options: Options,
    *,
    rate_scale: float | Array = 1.0,
    axis_name: str | None = None,
) -> tuple[State, Info]:
    """One Adagrad step on the rows that `batch` touches. Jit it, and donate `state`.

        G += g²,   θ −= learning_rate · rate_scale · g / √G

    g is the gradient of the batch's summed loss, and G the accumulator (Duchi et al. 2011). With
    `options.optimizer`, that steps on the mean loss instead.

    Args:
        state: From `init`, or from the last step.
        batch: From `batches`.
        options: Static under `jit`.
        rate_scale: For a schedule of your own.
        axis_name: Under `shard_map`, the axis that splits the runs. Each device then applies
            every device's row gradients to its own copy of the tables.

    Example:
        >>> from mixtures import batches, init
        >>> corpus, key = Corpus.from_texts(["red wine and blue cheese"] * 9), jax.random.key(0)
        >>> options = Options(dim=2, subsample=0.0)
        >>> state, batch = init(key, corpus, options), next(batches(key, corpus, options))
        >>> state, info = jax.jit(step, static_argnums=2)(state, batch, options)
        >>> int(info.pairs)
        180
    """
    tables, weights = (state.params, state.contexts), _weights(batch, options)
    ids = _ids(batch, options, is_tied=state.contexts is None)
    rows = tuple(map(_gather, tables, ids))
    differentiate = jax.value_and_grad(_summed_loss, (0, 1))
    loss, (gradients, of_energy) = differentiate(rows, state.energy_params, weights, options)
    ids, gradients = jax.tree.map(lambda x: jax.lax.collapse(x, 0, 2), (ids, gradients))
    info, total = Info(loss, weights.sum(), jnp.count_nonzero(weights)), weights.sum()
    if axis_name is not None:
        ids, gradients = jax.lax.all_gather((ids, gradients), axis_name, tiled=True)
        of_energy, total = jax.lax.psum((of_energy, total), axis_name)
    if options.optimizer is not None:
        whole = (*map(_scattered, tables, ids, gradients), of_energy)
        mean = jax.tree.map(lambda gradient: gradient / jnp.maximum(total, 1), whole)
        return _optimizer_step(state, mean, rate_scale, options), info

    rate, (*of_tables, sums) = options.learning_rate * rate_scale, state.accumulators
    update = functools.partial(_update, rate=rate, options=options)
    (params, contexts), of_tables = zip(
        *map(update, tables, of_tables, ids, gradients), strict=True
    )
    sums = jax.tree.map(lambda total, gradient: total + gradient**2, sums, of_energy)
    own = jax.tree.map(
        lambda p, g, s: p - rate * g / jnp.sqrt(s), state.energy_params, of_energy, sums
    )
    return State(params, contexts, (*of_tables, sums), state.key, state.chunks, own), info


def batch_loss(
    params: Mixture,
    contexts: Mixture | None,
    batch: Batch,
    options: Options,
    energy_params: Any = None,
) -> Array:
    """The mean loss of a batch's pairs, for `jax.grad` and any optax optimiser.

        L = Σ weight(w, c) · loss(w, c) / Σ weight(w, c),   over each word w and its contexts c

    Its gradient is as large as the tables, where `step` touches only the batch's rows.

    Args:
        params: The words' mixtures, with a leading word axis, as in a `State`.
        contexts: The contexts' mixtures, or None if words serve as their own contexts.
        batch: From `batches`.
        options: Its energy, loss and window apply. Static under `jit`.
        energy_params: For an energy that has them.

    Example:
        >>> from mixtures import batches, init
        >>> corpus, key = Corpus.from_texts(["red wine and blue cheese"] * 9), jax.random.key(0)
        >>> options = Options(dim=2, subsample=0.0)
        >>> state, batch = init(key, corpus, options), next(batches(key, corpus, options))
        >>> gradient = jax.jit(jax.grad(batch_loss), static_argnums=3)
        >>> gradient(state.params, state.contexts, batch, options).means.shape
        (5, 1, 2)
    """
    weights = _weights(batch, options)
    rows = tuple(map(_gather, (params, contexts), _ids(batch, options, contexts is None)))
    own = options.energy_params if energy_params is None else energy_params
    return _summed_loss(rows, own, weights, options) / jnp.maximum(weights.sum(), 1)


def _weights(batch: Batch, options: Options) -> Array:
    weigh = functools.partial(window_weights, options=options)
    return jax.vmap(weigh)(batch.documents, batch.reach)


def _trained(runs: Array, options: Options) -> Array:
    return runs[:, options.window : options.window + RUN]


def _ids(batch: Batch, options: Options, is_tied: bool) -> tuple[Any, Any]:
    """The rows that a batch needs of the words' table, and of the contexts'."""
    ids = jnp.hstack([batch.tokens, batch.negatives])
    return (ids, None) if is_tied else (_trained(ids, options), ids)


def _summed_loss(
    rows: tuple[Any, ...], energy_params: Any, weights: Array, options: Options
) -> Array:
    words, others = rows
    if others is None:
        words, others = jax.tree.map(lambda field: _trained(field, options), words), words
    if energy_params is not None and callable(options.energy):
        energy = functools.partial(options.energy, energy_params)
        options = dataclasses.replace(options, energy=energy, energy_params=None)
    return summed_loss(words, others, weights, options)


def _scattered(table: Mixture | None, ids: Array, gradients: Mixture) -> Mixture | None:
    def scatter(field: Array, rows: Array) -> Array:
        distinct, summed = sum_by_id(ids, rows, len(field))
        return jnp.zeros_like(field).at[distinct].set(summed, mode="drop")

    return jax.tree.map(scatter, table, gradients)


def _optimizer_step(state: State, gradients: Any, scale: float | Array, options: Options) -> State:
    trained = state.params, state.contexts, state.energy_params
    updates, accumulators = options.optimizer.update(gradients, state.accumulators, trained)
    *tables, own = jax.tree.map(lambda leaf, update: leaf + scale * update, trained, updates)
    limits = math.log(options.min_variance), math.log(options.max_variance)
    params, contexts = (
        each and each._replace(log_variances=jnp.clip(each.log_variances, *limits))
        for each in tables
    )
    return State(params, contexts, accumulators, state.key, state.chunks, own)


def _gather(table: Mixture | None, ids: Array) -> Mixture | None:
    return jax.tree.map(lambda field: take_rows(jnp.asarray(field), ids), table)


def _update(
    table: Mixture | None,
    accumulators: Mixture,
    ids: Array,
    gradients: Mixture,
    rate: float | Array,
    options: Options,
) -> tuple[Mixture | None, Mixture | None]:
    if table is None:
        return None, None
    rates = Mixture(logits=rate, means=rate, log_variances=rate * options.variance_rate)
    limits = None, None, (math.log(options.min_variance), math.log(options.max_variance))
    fields = zip(table, accumulators, gradients, rates, limits, strict=True)
    updated = [update_rows(field, sums, ids, g, r, limit) for field, sums, g, r, limit in fields]
    # A lone component's weight has no gradient, unless an energy of the user's gives it one.
    if table.logits.shape[1] == 1 and options.energy in ENERGY_NAMES:
        updated[0] = table.logits, accumulators.logits
    table, accumulators = (Mixture(*each) for each in zip(*updated, strict=True))
    return table, accumulators


# MERGED from mixtures/training/loop.py
# Steps over a whole corpus, on every device there is.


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
train_plain_chunk = _jit(_scan_chunk, compiler_options=SAFE_COMPILER_OPTIONS)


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
    describe_edits(options.equations)  # This drops whatever was compiled before an edit.
    advance = train_plain_chunk if why_not_the_kernel(options) else train_chunk
    data = without_repeats(data, options.max_repeats)
    mesh, total = device_mesh(), options.epochs * chunks_per_epoch(data)
    state = to_devices(state, mesh, REPLICATED)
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
        return to_devices(chunk, mesh, _BY_RUN)

    return prefetch_map(on_devices, numbers)


def estimate_memory(data: Corpus, options: Options) -> int:
    """Bytes on each device: the tables, their accumulators, a checkpoint's copy, and a step."""
    row = options.dim * (2 if options.covariance == "diagonal" else 1) + 2
    tables = len(data.words) * (options.trained_components + options.separate_contexts) * row
    others = RUN + 2 * options.window + negatives_per_run(options)
    per_cell = 20 + (2 * options.dim if options.covariance == "diagonal" else 0)
    cells = batch_words(data, options) * others * options.trained_components**2
    model = 2 * len(data.words) * (options.components * row + 2 * options.examples * 21)
    return 4 * (max(4 * tables, 2 * tables + model) + cells * per_cell)
