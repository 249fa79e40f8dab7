"""The training state, the `step` that trains it on one batch, and the loop `train`.

A *table* is a Mixture with a row for every word of the vocabulary. A step gathers the rows that its
batch needs, and differentiates only those, so that its cost does not grow with the vocabulary.
`batches.py` defines runs, batches and chunks.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, PartitionSpec
from jaxtyping import Array, Int, PyTree

from embedcore.arrays import prefetch_map
from embedcore.corpus import Corpus, without_repeats
from embedcore.device_arrays import AXIS, REPLICATED, SAFE_COMPILER_OPTIONS, device_mesh, to_devices
from embedcore.errors import DivergenceError, require
from embedcore.fingerprints import describe_edits
from embedcore.progress import Progress
from embedcore.sparse_adagrad import sum_by_id, take_rows, update_rows
from mixtures.gaussians import Mixture
from mixtures.options import Options
from mixtures.senses.inventory import EXAMPLE_REACH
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
    """All that training needs in order to resume. The fields' paths are a checkpoint's keys."""

    params: Mixture  # The words' table.
    contexts: Mixture | None  # The contexts' table, or None if the words' table serves for both.
    # Adagrad's accumulators, as the tuple (params, contexts, energy_params); or optax's state.
    accumulators: PyTree
    key: Array  # Raw key data, which determines every batch.
    chunks: Array  # The number of chunks trained on so far, which is the position in the data.
    energy_params: PyTree = None


class Info(NamedTuple):
    """What one step reports of its batch."""

    loss: Array  # The weighted sum over the pairs.
    weight: Array  # The pairs' total weight, so that loss / weight is the mean loss.
    pairs: Array  # The number of pairs.


def random_state(key: Array, data: Corpus, options: Options) -> State:
    """Returns a state with equal weights, equal variances, and means U(±initial_scale·√(3/D))."""
    require(len(data.words) > 1, "The vocabulary has one word. Give more text or lower min_count.")
    document_lengths = np.diff(data.ends, prepend=0)
    require(
        np.count_nonzero(document_lengths == 1) < len(data.tokens) / 2,
        "Most words are alone in their document, and have no context. Is the text one word a line?",
    )

    def random_table(table_key: Array, components: int) -> Mixture:
        shape = (len(data.words), components)
        limit = options.initial_scale * math.sqrt(3 / options.dim)
        variance_count = options.dim if options.covariance == "diagonal" else 1
        log_variance = math.log(options.initial_variance)
        return Mixture(
            logits=jnp.zeros(shape, jnp.float32),
            means=jax.random.uniform(table_key, (*shape, options.dim), jnp.float32, -limit, limit),
            log_variances=jnp.full((*shape, variance_count), log_variance, jnp.float32),
        )

    words_key, contexts_key, data_key = jax.random.split(key, 3)
    params = random_table(words_key, options.trained_components)
    contexts = random_table(contexts_key, components=1) if options.separate_contexts else None
    energy_params = jax.tree.map(lambda leaf: jnp.array(leaf, jnp.float32), options.energy_params)

    trainable = (params, contexts, energy_params)
    if options.optimizer is None:
        first_value = options.initial_accumulator
        accumulators = jax.tree.map(lambda leaf: jnp.full_like(leaf, first_value), trainable)
    else:
        accumulators = options.optimizer.init(trainable)
    return State(
        params=params,
        contexts=contexts,
        accumulators=accumulators,
        key=jax.random.key_data(data_key),
        chunks=jnp.zeros((), jnp.int32),
        energy_params=energy_params,
    )


# One step


class _Rows(NamedTuple):
    """Rows of one table, or their gradients. An id may repeat."""

    ids: Int[Array, "..."]
    values: Mixture


class _Gradients(NamedTuple):
    """The gradients of a batch's summed loss."""

    words: _Rows
    contexts: _Rows | None
    energy_params: PyTree


def step(
    state: State,
    batch: Batch,
    options: Options,
    *,
    rate_scale: float | Array = 1.0,
    axis_name: str | None = None,
) -> tuple[State, Info]:
    """Takes one Adagrad step on the rows that `batch` touches. Jit it, and donate `state`.

        G += g²,   θ −= learning_rate · rate_scale · g / √G

    g is the gradient of the batch's summed loss, and G the accumulator (Duchi et al. 2011). If
    `options.optimizer` is set, that optimiser takes a step on the mean loss instead.

    With an energy or a loss of your own, or an edited equation, also give `jax.jit` the
    `compiler_options` {"xla_disable_hlo_passes": "dot-library-rewriter"}, as `train` does.
    Otherwise jaxlib 0.10.2 can silently compute some sums wrongly on a CPU.

    Args:
        state: From `init`, or from the last step.
        batch: From `batches`.
        options: Static under `jit`.
        rate_scale: A factor on the learning rate, for a schedule of your own.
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
    weights = _pair_weights(batch, options)
    word_ids, context_ids = _row_ids(batch, options, has_context_table=state.contexts is not None)
    word_rows = _gather(state.params, word_ids)
    context_rows = _gather(state.contexts, context_ids)

    loss_and_gradients = jax.value_and_grad(_loss_of_rows, argnums=(0, 1, 2))
    loss, (word_gradients, context_gradients, energy_gradients) = loss_and_gradients(
        word_rows, context_rows, state.energy_params, weights, options
    )
    info = Info(loss=loss, weight=weights.sum(), pairs=jnp.count_nonzero(weights))

    context_table_gradients = None
    if context_gradients is not None:
        context_table_gradients = _join_runs(_Rows(context_ids, context_gradients), axis_name)
    gradients = _Gradients(
        words=_join_runs(_Rows(word_ids, word_gradients), axis_name),
        contexts=context_table_gradients,
        energy_params=_sum_over_devices(energy_gradients, axis_name),
    )

    if options.optimizer is None:
        return _adagrad_step(state, gradients, options.learning_rate * rate_scale, options), info
    total_weight = _sum_over_devices(info.weight, axis_name)
    return _optax_step(state, gradients, total_weight, rate_scale, options), info


def batch_loss(
    params: Mixture,
    contexts: Mixture | None,
    batch: Batch,
    options: Options,
    energy_params: PyTree = None,
) -> Array:
    """Returns the mean loss of a batch's pairs, for `jax.grad` and any optax optimiser.

        L = Σ weight(w, c) · loss(w, c) / Σ weight(w, c),   over each word w and its contexts c

    Its gradient is as large as the tables, whereas `step` touches only the batch's rows.

    Args:
        params: The words' mixtures, with a leading word axis, as in a `State`.
        contexts: The contexts' mixtures, or None if words serve as their own contexts.
        batch: From `batches`.
        options: Its energy, loss and window apply. Static under `jit`.
        energy_params: The parameters of an energy that has any. By default, those in `options`.

    Example:
        >>> from mixtures import batches, init
        >>> corpus, key = Corpus.from_texts(["red wine and blue cheese"] * 9), jax.random.key(0)
        >>> options = Options(dim=2, subsample=0.0)
        >>> state, batch = init(key, corpus, options), next(batches(key, corpus, options))
        >>> gradient = jax.jit(jax.grad(batch_loss), static_argnums=3)
        >>> gradient(state.params, state.contexts, batch, options).means.shape
        (5, 1, 2)
    """
    if energy_params is None:
        energy_params = options.energy_params
    weights = _pair_weights(batch, options)
    word_ids, context_ids = _row_ids(batch, options, has_context_table=contexts is not None)
    word_rows = _gather(params, word_ids)
    context_rows = _gather(contexts, context_ids)
    loss = _loss_of_rows(word_rows, context_rows, energy_params, weights, options)
    return loss / jnp.maximum(weights.sum(), 1)


def _pair_weights(batch: Batch, options: Options) -> Array:
    run_weights = functools.partial(window_weights, options=options)
    return jax.vmap(run_weights)(batch.documents, batch.reach)


def _row_ids(batch: Batch, options: Options, has_context_table: bool) -> tuple[Array, Array]:
    """Returns the ids of the rows that a batch needs from the words' table and the contexts'."""
    candidate_ids = jnp.hstack([batch.tokens, batch.negatives])
    if has_context_table:
        return _trained_words(candidate_ids, options), candidate_ids
    return candidate_ids, candidate_ids


def _trained_words(runs: Array, options: Options) -> Array:
    """Cuts [runs, candidates, ...] down to the positions of the words that each run trains."""
    return runs[:, options.window : options.window + RUN]


def _gather(table: PyTree, ids: Array) -> PyTree:
    """Returns a table's rows, or None if the table is None."""
    return jax.tree.map(lambda field: take_rows(jnp.asarray(field), ids), table)


def _loss_of_rows(
    word_rows: Mixture,
    context_rows: Mixture | None,
    energy_params: PyTree,
    weights: Array,
    options: Options,
) -> Array:
    """Returns the batch's summed loss, as a function of the rows that were gathered."""
    if context_rows is None:  # The one table has supplied every candidate, the words among them.
        words = jax.tree.map(lambda field: _trained_words(field, options), word_rows)
        candidates = word_rows
    else:
        words = word_rows
        candidates = context_rows
    if energy_params is not None and callable(options.energy):
        bound_energy = functools.partial(options.energy, energy_params)
        options = dataclasses.replace(options, energy=bound_energy, energy_params=None)
    return summed_loss(words, candidates, weights, options)


def _join_runs(rows: _Rows, axis_name: str | None) -> _Rows:
    """Flattens [runs, positions, ...] into one list of rows, which has those of every device."""
    flat_rows = jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), rows)
    if axis_name is None:
        return flat_rows
    return jax.lax.all_gather(flat_rows, axis_name, tiled=True)


def _sum_over_devices(tree: PyTree, axis_name: str | None) -> PyTree:
    return tree if axis_name is None else jax.lax.psum(tree, axis_name)


def _adagrad_step(
    state: State, gradients: _Gradients, rate: float | Array, options: Options
) -> State:
    """Applies Adagrad to the batch's rows of the tables, and to any parameters of the energy."""
    word_sums, context_sums, energy_sums = state.accumulators
    params, word_sums = _adagrad_rows(state.params, word_sums, gradients.words, rate, options)

    contexts = state.contexts
    if contexts is not None and gradients.contexts is not None:
        contexts, context_sums = _adagrad_rows(
            contexts, context_sums, gradients.contexts, rate, options
        )

    energy_sums = jax.tree.map(
        lambda sums, gradient: sums + gradient**2, energy_sums, gradients.energy_params
    )
    energy_params = jax.tree.map(
        lambda value, gradient, sums: value - rate * gradient / jnp.sqrt(sums),
        state.energy_params,
        gradients.energy_params,
        energy_sums,
    )
    return state._replace(
        params=params,
        contexts=contexts,
        energy_params=energy_params,
        accumulators=(word_sums, context_sums, energy_sums),
    )


def _adagrad_rows(
    table: Mixture, sums: Mixture, gradients: _Rows, rate: float | Array, options: Options
) -> tuple[Mixture, Mixture]:
    """Updates some rows of one table, and returns the table and its sums of squared gradients."""
    ids, values = gradients
    # A lone component's weight has no gradient, unless a user's energy gives it one.
    if table.logits.shape[1] > 1 or callable(options.energy):
        logits, logit_sums = update_rows(table.logits, sums.logits, ids, values.logits, rate)
    else:
        logits = table.logits
        logit_sums = sums.logits
    means, mean_sums = update_rows(table.means, sums.means, ids, values.means, rate)
    log_variances, variance_sums = update_rows(
        table.log_variances,
        sums.log_variances,
        ids,
        values.log_variances,
        rate=rate * options.variance_rate,
        limits=_log_variance_limits(options),
    )
    return Mixture(logits, means, log_variances), Mixture(logit_sums, mean_sums, variance_sums)


def _optax_step(
    state: State,
    gradients: _Gradients,
    total_weight: Array,
    rate_scale: float | Array,
    options: Options,
) -> State:
    """Takes a step of the user's optimiser on the mean loss, which updates the whole tables."""
    trainable = (state.params, state.contexts, state.energy_params)
    dense_gradients = (
        _dense_gradient(state.params, gradients.words),
        _dense_gradient(state.contexts, gradients.contexts),
        gradients.energy_params,
    )
    mean_gradients = jax.tree.map(lambda leaf: leaf / jnp.maximum(total_weight, 1), dense_gradients)
    updates, accumulators = options.optimizer.update(mean_gradients, state.accumulators, trainable)
    params, contexts, energy_params = jax.tree.map(
        lambda value, update: value + rate_scale * update, trainable, updates
    )

    def clip_variances(table: Mixture) -> Mixture:
        lowest, highest = _log_variance_limits(options)
        return table._replace(log_variances=jnp.clip(table.log_variances, lowest, highest))

    return state._replace(
        params=clip_variances(params),
        contexts=None if contexts is None else clip_variances(contexts),
        energy_params=energy_params,
        accumulators=accumulators,
    )


def _dense_gradient(table: Mixture | None, gradients: _Rows | None) -> Mixture | None:
    """Scatters the gradients of some rows into a gradient of the whole table."""
    if gradients is None:
        return None

    def scatter(field: Array, row_gradients: Array) -> Array:
        distinct_ids, summed = sum_by_id(gradients.ids, row_gradients, padding=len(field))
        return jnp.zeros_like(field).at[distinct_ids].set(summed, mode="drop")

    return jax.tree.map(scatter, table, gradients.values)


def _log_variance_limits(options: Options) -> tuple[float, float]:
    return math.log(options.min_variance), math.log(options.max_variance)


# The loop over a corpus, on every device

_SPLIT_BY_RUNS = PartitionSpec(None, AXIS)  # A chunk's axes are steps, runs and positions.
_LOGS_PER_CHUNK = 8


class _StepLog(NamedTuple):
    """What `train` records of each step."""

    info: Info
    summed_distance: Array  # The distance between a word's components, summed over some words.
    measured_words: Array  # The number of those words.


def train(state: State, data: Corpus, options: Options) -> Iterator[tuple[State, Progress]]:
    """Trains from where `state` stopped, and yields after each chunk of the corpus.

    A yielded state is donated when the loop continues, so copy it in order to keep it.

    Args:
        state: From `init`, or one that was yielded earlier.
        data: The corpus. A chunk is about a million of its tokens.
        options: `epochs` is the total, which includes those that `state` has had.

    Example:
        >>> from mixtures import init
        >>> corpus = Corpus.from_texts(["red wine and blue cheese"] * 9)
        >>> options = Options(dim=2, epochs=1)
        >>> state = init(jax.random.key(0), corpus, options)
        >>> [(progress.done, progress.total) for _, progress in train(state, corpus, options)]
        [(1, 1)]
    """
    describe_edits(options.equations)  # This drops whatever was compiled before an edit.
    train_chunk = _train_plain_chunk if why_not_the_kernel(options) else _train_kernel_chunk
    corpus = without_repeats(data, options.max_repeats)
    total_chunks = options.epochs * chunks_per_epoch(corpus)
    mesh = device_mesh()
    state = to_devices(state, mesh, REPLICATED)
    sampler = Sampler(np.asarray(state.key), corpus, options)
    numbers = range(int(state.chunks), total_chunks)
    for number, chunk in zip(numbers, prefetch_chunks(sampler, numbers, mesh), strict=True):
        state, step_logs = train_chunk(state, chunk, total_chunks, options, mesh)
        yield state, _summarise_chunk(step_logs, number + 1, total_chunks, options)


def prefetch_chunks(sampler: Sampler, numbers: range, mesh: Mesh) -> Iterator[Batch]:
    """Yields the numbered chunks on the devices. Host threads prepare the next few meanwhile."""
    empty_runs = -sampler.runs % mesh.size  # With these, every device gets equally many runs.
    padding = ((0, 0), (0, empty_runs), (0, 0))

    def chunk_on_devices(number: int) -> Batch:
        chunk = sampler.chunk(number)
        padded = Batch(
            tokens=np.pad(chunk.tokens, padding),
            documents=np.pad(chunk.documents, padding, constant_values=NO_DOCUMENT),
            reach=np.pad(chunk.reach, padding),
            negatives=np.pad(chunk.negatives, padding),
        )
        return to_devices(padded, mesh, _SPLIT_BY_RUNS)

    return prefetch_map(chunk_on_devices, numbers)


def _scan_chunk(
    state: State, chunk: Batch, total_chunks: Array, options: Options, mesh: Mesh
) -> tuple[State, _StepLog]:
    """Takes a `step` on each batch of a chunk. Each device has the whole state, and some runs."""
    steps = jnp.shape(chunk.tokens)[0]
    axis_name = AXIS if mesh.size > 1 else None

    def scan_on_device(state: State, chunk: Batch, total_chunks: Array) -> tuple[State, _StepLog]:
        """Takes a chunk's steps on one device, and sums their logs over all devices."""
        share_done = (state.chunks + jnp.arange(steps, dtype=jnp.float32) / steps) / total_chunks
        decays = options.decay and options.optimizer is None
        rate_scales = 1 - share_done if decays else jnp.ones_like(share_done)

        def batch_at(index: Array | int) -> Batch:
            return jax.tree.map(lambda field: field[jnp.minimum(index, steps - 1)], chunk)

        # Carrying the next batch keeps its slicing out of the kernel's loops, which then vectorise.
        def take_step(
            carry: tuple[State, Batch], index: Array
        ) -> tuple[tuple[State, Batch], _StepLog]:
            state, batch = carry
            scale = rate_scales[index]
            state, info = step(state, batch, options, rate_scale=scale, axis_name=axis_name)
            summed_distance, measured_words = _component_distance(state.params.means, batch)
            return (state, batch_at(index + 1)), _StepLog(info, summed_distance, measured_words)

        (state, _), step_logs = jax.lax.scan(take_step, (state, batch_at(0)), jnp.arange(steps))
        return state._replace(chunks=state.chunks + 1), jax.lax.psum(step_logs, AXIS)

    scan_on_all_devices = jax.shard_map(
        scan_on_device,
        mesh=mesh,
        in_specs=(REPLICATED, _SPLIT_BY_RUNS, REPLICATED),
        out_specs=REPLICATED,
        check_vma=False,
    )
    return scan_on_all_devices(state, chunk, total_chunks)


_train_kernel_chunk = jax.jit(
    _scan_chunk, static_argnames=("options", "mesh"), donate_argnames="state"
)
_train_plain_chunk = jax.jit(
    _scan_chunk,
    static_argnames=("options", "mesh"),
    donate_argnames="state",
    compiler_options=SAFE_COMPILER_OPTIONS,
)


def _component_distance(means: Array, batch: Batch) -> tuple[Array, Array]:
    """Measures the mean distance between a word's components, for the middle word of each run.

    It returns the sum over those words, and their number.
    """
    components = means.shape[1]
    if components == 1:
        return jnp.zeros(()), jnp.zeros(())
    middle = batch.tokens.shape[1] // 2
    word_means = take_rows(means, batch.tokens[:, middle])  # [runs, C, D]
    is_word = batch.documents[:, middle] != NO_DOCUMENT
    distances = jnp.linalg.norm(word_means[:, :, None] - word_means[:, None], axis=-1)
    mean_distances = distances.sum(axis=(1, 2)) / (components * (components - 1))
    return jnp.sum(mean_distances, where=is_word), is_word.sum()


def _summarise_chunk(step_logs: _StepLog, done: int, total: int, options: Options) -> Progress:
    """Totals a chunk's steps, and raises a DivergenceError if the loss is not finite."""
    # A large float32 total stops growing, so the totals are taken on the host, in float64.
    logs = jax.tree.map(lambda values: np.asarray(values, np.float64), step_logs)
    loss = logs.info.loss.sum()
    if not np.isfinite(loss):
        raise DivergenceError(
            f"The loss is not finite. Lower learning_rate from {options.learning_rate}."
        )
    curves = {"loss": _interval_means(logs.info.loss, logs.info.weight)}
    if options.trained_components > 1:
        distances = _interval_means(logs.summed_distance, logs.measured_words)
        curves["distance between components"] = distances
    return Progress(
        done=done,
        total=total,
        loss=float(loss / max(logs.info.weight.sum(), 1)),
        work=int(logs.info.pairs.sum()),
        log=curves,
    )


def _interval_means(sums: np.ndarray, weights: np.ndarray) -> list[float]:
    """Cuts a chunk's steps into a few intervals, and returns Σ sums / Σ weights for each."""
    means = []
    for steps in np.array_split(np.arange(len(sums)), _LOGS_PER_CHUNK):
        weight = weights[steps].sum()
        if weight > 0:
            means.append(float(sums[steps].sum() / weight))
    return means


# Memory

_BYTES_PER_NUMBER = 4
_NUMBERS_PER_PAIR = 20  # A step holds about this many for each pair of spherical components.


def estimate_memory(data: Corpus, options: Options) -> int:
    """Returns roughly the most bytes that training and finishing need on each device."""
    word_count = len(data.words)
    component_size = options.dim + 2  # A mean, a logit and a variance.
    pair_size = _NUMBERS_PER_PAIR
    if options.covariance == "diagonal":
        component_size += options.dim
        pair_size += 2 * options.dim

    context_components = 1 if options.separate_contexts else 0
    tables_size = word_count * (options.trained_components + context_components) * component_size
    state_size = 2 * tables_size  # The accumulators are as large as the tables.
    examples_size = 2 * options.examples * (2 * EXAMPLE_REACH + 1)  # Room for two senses a word.
    model_size = word_count * (options.components * component_size + examples_size)
    # Beside the state, there is either a checkpoint's copy of it, or two copies of the model.
    held_size = state_size + max(state_size, 2 * model_size)

    candidates = RUN + 2 * options.window + negatives_per_run(options)
    component_pairs = batch_words(data, options) * candidates * options.trained_components**2
    return _BYTES_PER_NUMBER * (held_size + component_pairs * pair_size)
