"""Trains a model of facets. Begin with `fit`, which runs `init`, `train` and `finish` in turn.

This file has what both algorithms share: the checks, the loop over epochs, and the compiling. The
class of the options chooses the algorithm, and `facets.training` describes what an algorithm is.
"""

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX will call, so that it can be limited)
from jax.sharding import AxisType, Mesh
from jaxtyping import Array, Float
from scipy.special import entr
from threadpoolctl import ThreadpoolController

from embedcore.arrays import truncated_svd
from embedcore.device_arrays import (
    AXIS,
    REPLICATED,
    SAFE_COMPILER_OPTIONS,
    device_mesh,
    to_devices,
    to_host,
)
from embedcore.errors import DivergenceError, require
from embedcore.fingerprints import describe_edits
from embedcore.legacy import warn_of_removed_options
from embedcore.progress import STALLED_WARNING, Progress, has_stalled
from facets import legacy
from facets.counts import fingerprint, inverse_frequency, make_targets
from facets.data import Data
from facets.labels import Label
from facets.model import Model, warm_start_of
from facets.options import AnyOptions, Options, PaperOptions
from facets.training import Algorithm, Stage, anchored_loop, paper_loop, supervision, warm_start
from facets.training.finish import build_model, given_columns
from facets.training.word_vectors import gate_inputs, word_order_inputs

State = anchored_loop.State | paper_loop.State
Batch = anchored_loop.Batch | paper_loop.Batch

_DIVERGED_LOSS = 1e9
_THREAD_POOLS = ThreadpoolController()


def fit(
    key: jax.Array,
    data: Data,
    options: AnyOptions | None = None,
    *,
    taught: Mapping[str, Mapping[Any, Label]] | None = None,
    given: Mapping[str, Mapping[Any, Any]] | None = None,
    start: Model | None = None,
) -> Model:
    """Trains a mixture of experts by EM, after Alshaikh et al. (COLING 2020).

    A warm start needs no seeds or labels again, but it does need the values of any given facet. Its
    initial fit is held near the earlier one, so train afresh if the entities have changed in kind.

    Args:
        key: A JAX random key.
        data: N entities in V words.
        options: By default `Options()`, or the options that trained `start`.
        taught: Facets to learn from a few labels, as in {"colour": {"sku-1": "red", ...}}. They
            come after the seeded facets. A facet may be both seeded and taught.
        given: Facets that are a column of numbers or classes, as in {"price": {"sku-1": 9.5}}.
            They come after the K learned facets.
        start: A model for a warm start. Its facets keep their names, order, coordinates and
            exclusions. The texts are counted with its settings, where `data` did not set its own.

    Returns:
        A model whose `vectors` are [N, total_dim], with d more columns for each given facet.

    Example:
        >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
        >>> fit(jax.random.key(0), data, Options(experts=2, total_dim=4)).vectors.shape
        (4, 4)
    """
    if start is not None:
        data = data.with_start(start)
    data = data.with_taught(taught or {}).with_given(given or {})
    if options is None:
        options = (
            Options()
            if data.start is None
            else Options(**warm_start.inherited_settings(data.start))
        )

    state = random_state(key, data, options)
    losses = []
    for latest_state, progress in padded_epochs(state, data, options):
        state = latest_state
        losses.append(progress.loss)
    if isinstance(options, PaperOptions) and options.solver == "adagrad" and has_stalled(losses):
        warnings.warn(STALLED_WARNING, stacklevel=2)
    return finish(unpadded(state, data, options), data, options)


def init(key: Array, data: Data, options: AnyOptions) -> State:
    """Returns a random state of NumPy arrays, and warns of seeds that the vocabulary lacks.

    The state's `gate_inputs` [V, P] are the words' centred vectors. They are the pre-trained
    vectors where `data` has them, and are otherwise derived from the counts.

    >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
    >>> init(jax.random.key(0), data, Options(experts=2, total_dim=6)).gate.shape  # [K, V]
    (2, 4)
    """
    state = random_state(key, data, options)

    # Training derives word vectors from the initial fit. Until then, LSA's stand in for those.
    total_dim = options.with_room_for(data.taught).total_dim
    targets = make_targets(data.counts, "tfidf", inverse_frequency(data.counts))
    _, singular_values, axes = truncated_svd(targets, total_dim, passes=2)
    lsa_vectors = np.pad(axes.T * singular_values, [(0, 0), (0, total_dim - len(singular_values))])
    inputs = gate_inputs(
        pretrained=data.word_vectors,
        derived=lsa_vectors,
        word_order=word_order_inputs(data) if isinstance(options, Options) else None,
    )
    return state._replace(gate_inputs=jax.device_get(inputs))


def random_state(key: Array, data: Data, options: AnyOptions) -> State:
    """Does what `init` does, but leaves `gate_inputs` at zero, since training overwrites them."""
    options = options.with_room_for(data.taught)
    if data.start is not None and isinstance(options, Options):
        _check_warm_start(data.start, options)
    _check_given_facets(data, options)
    if isinstance(options, Options):
        _check_seeds_and_exclusions(data, options)
        _warn_of_idle_options(data, options)
    else:
        _warn_of_departures(data, options)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return _algorithm(options).init(rng, data, options)


def train(
    state: State, data: Data, options: AnyOptions, *, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """Yields a state of NumPy arrays after each of the remaining epochs."""
    for padded_state, progress in padded_epochs(state, data, options, mesh):
        yield unpadded(padded_state, data, options), progress


def finish(state: State, data: Data, options: AnyOptions) -> Model:
    """Returns the model that a trained state holds.

    Args:
        state: The last state that `train` yielded, or a state of your own making.
        data: The data that the state was trained on. Other data is refused.
        options: The options that the state was trained with.
    """
    options = options.with_room_for(data.taught)
    state = jax.device_get(state)
    _require_matching_state(state, data, options)
    with _one_blas_thread():
        fitted = _algorithm(options).finish(state, data, options)
        return build_model(fitted, data, options, last_change=float(state.change))


def estimate_memory(data: Data, options: AnyOptions) -> int:
    """Returns about how many bytes a fit needs on each device."""
    options = options.with_room_for(data.taught)
    dim = options.total_dim
    # Each term is a rough count of 4-byte numbers.
    sparse_matrix = 5 * data.counts.nnz / _default_mesh(options).size
    gate = len(data.words) * (options.gate_hidden + 4 * data.word_vectors.shape[1])
    tables = 14 * (len(data.entities) + len(data.words)) * dim
    scratch = (2**16 + 8 * dim) * dim
    return int(4 * (sparse_matrix + gate + tables + scratch))


def _algorithm(options: AnyOptions) -> Algorithm:
    if isinstance(options, Options):
        return anchored_loop
    return paper_loop


# For a training loop of the user's own


class Info(NamedTuple):
    """What `step` reports about its epoch."""

    loss: Float[Array, ""]  # The initial fit's error, and later EM's objective or error.


def prepare(data: Data, options: AnyOptions, *, mesh: Mesh | None = None) -> Batch:
    """Returns the `batch` for `step` and `objective`: all of the data, on the devices of `mesh`."""
    options = options.with_room_for(data.taught)
    return _algorithm(options).prepare(data, options, mesh or _default_mesh(options))


def step(state: State, batch: Batch, options: AnyOptions) -> tuple[State, Info]:
    """Runs one epoch, of the initial fit or of EM. It is pure: jit it with `options` static.

    Args:
        state: From `init`, or from the last step.
        batch: From `prepare`.
        options: The options that `init` was given.
    """
    options = _with_experts_of(state, options)
    phases = _algorithm(options).phases(state.epoch, options)
    branches = [
        functools.partial(_run_epoch, _run_stage, phase.stages, batch=batch, options=options)
        for phase in phases
    ]
    first_due = jnp.argmax(jnp.array([phase.is_due for phase in phases]))
    state, loss = jax.lax.switch(first_due, branches, state)
    return state._replace(epoch=state.epoch + 1), Info(loss=loss)


def objective(state: State, batch: Batch, options: AnyOptions) -> Float[Array, ""]:
    """Returns the number that the algorithm's EM lowers, for a state past its initial fit."""
    with jax.default_matmul_precision("highest"):
        return _algorithm(options).objective(state, batch, _with_experts_of(state, options))


def _with_experts_of(state: State, options: AnyOptions) -> AnyOptions:
    """Returns the options with the state's number of experts, which taught facets may raise."""
    experts = len(state.gate)
    facet_dim = options.total_dim // options.experts
    return dataclasses.replace(options, experts=experts, total_dim=experts * facet_dim)


# The loop over epochs


def padded_epochs(
    state: State, data: Data, options: AnyOptions, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """Does the work of `train`, but yields states that are still padded and on the devices.

    Each epoch reuses the memory of the previous state. To keep a state, copy it with `unpadded`.
    """
    options = options.with_room_for(data.taught)
    mesh = mesh or _default_mesh(options)
    state = to_host(state)
    _require_matching_state(state, data, options)

    edits = describe_edits(options.equations)  # This also drops what was compiled before an edit.
    has_own_function = any(callable(value) for value in vars(options).values())
    runs_user_code = bool(edits) or has_own_function
    run_stage = _run_stage_safely if runs_user_code else _run_stage

    with _one_blas_thread():
        state, batch = _place_on_devices(state, data, options, mesh)
    for epoch in range(int(state.epoch), options.epochs):
        phase = next(phase for phase in _algorithm(options).phases(epoch, options) if phase.is_due)
        with _one_blas_thread():
            state, loss = _run_epoch(run_stage, phase.stages, state, batch, options)
        epochs_done = epoch + 1
        if not np.isfinite(float(loss)) or abs(float(loss)) >= _DIVERGED_LOSS:
            remedy = _remedy_for_divergence(state, options, runs_user_code)
            raise DivergenceError(f"Training diverged in epoch {epochs_done}. {remedy}.")

        state = state._replace(epoch=to_devices(np.int32(epochs_done), mesh, REPLICATED))
        progress = Progress(
            done=epochs_done,
            total=options.epochs,
            loss=float(loss),
            work=data.counts.nnz,
            log=_gate_log(state, len(data.words)) if epoch >= options.start_epochs else {},
        )
        yield state, progress


def unpadded(state: State, data: Data, options: AnyOptions) -> State:
    """Copies a state from `padded_epochs` to the host, in the shapes that `init` gave it."""
    state = to_host(state)
    if isinstance(state, anchored_loop.State) and isinstance(options, Options):
        return anchored_loop.unpad(state, data, options.with_room_for(data.taught))
    return state


def _place_on_devices(
    state: State, data: Data, options: AnyOptions, mesh: Mesh
) -> tuple[State, Batch]:
    """Returns the state and the batch on the devices. Only the default method pads them."""
    if isinstance(state, anchored_loop.State) and isinstance(options, Options):
        return anchored_loop.pad_onto_devices(state, data, options, mesh)
    return to_devices(state, mesh, REPLICATED), prepare(data, options, mesh=mesh)


def _run_epoch(
    run_stage: Callable, stages: Sequence[Stage], state: State, batch: Batch, options: AnyOptions
) -> tuple[State, Float[Array, ""]]:
    """Runs an epoch's stages in turn, and returns the loss that one of them reports."""
    # A stage gets only what it reads, so that other seeds or more rounds need less compiling.
    options = dataclasses.replace(options, rounds=1)
    if isinstance(options, Options):
        options = dataclasses.replace(options, seeds={}, exclude={})

    for stage in stages:
        stage_batch = batch
        if isinstance(batch, anchored_loop.Batch) and stage is not anchored_loop.begin_em:
            stage_batch = batch._replace(supervision=None, families=None)
        state, stage_loss = jax.block_until_ready(run_stage(stage, state, stage_batch, options))
        if stage_loss is not None:
            loss = stage_loss
    return state, loss


def _call_stage(
    stage: Stage, state: State, batch: Batch, options: AnyOptions
) -> tuple[State, Array | None]:
    with jax.default_matmul_precision("highest"):
        return stage(state, batch, options)


# Without `keep_unused`, a table that a stage overwrites without reading would not be donated.
_jit_stage = functools.partial(jax.jit, static_argnums=(0, 3), donate_argnums=1, keep_unused=True)
_run_stage = _jit_stage(_call_stage)
_run_stage_safely = _jit_stage(_call_stage, compiler_options=SAFE_COMPILER_OPTIONS)


def _remedy_for_divergence(state: State, options: AnyOptions, runs_user_code: bool) -> str:
    if np.isfinite(state.gate).all():
        return "Raise regularization" if isinstance(options, Options) else "Lower learning_rate"
    if runs_user_code:
        return "The gate is not finite. Check your own functions for NaN or overflow"
    return "Lower gate_learning_rate"


def _gate_log(state: State, word_count: int) -> dict[str, list[float]]:
    """Returns the gate's mean entropy in nats, and the mean probability of each expert."""
    gate = np.asarray(state.gate)[:, :word_count]
    log = {"gate entropy": [float(entr(gate).sum(axis=0).mean())]}
    for expert, load in enumerate(gate.mean(axis=1).tolist()):
        log[f"load of expert {expert}"] = [load]
    return log


def _one_blas_thread() -> contextlib.AbstractContextManager:
    """Limits BLAS to one thread. After a small decomposition, its idle threads would spin."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")


def _default_mesh(options: AnyOptions) -> Mesh:
    if isinstance(options, Options):
        return device_mesh()
    # The paper's steps are too small to share, so each host takes them on one device.
    return Mesh(np.array(jax.local_devices()[:1]), (AXIS,), axis_types=(AxisType.Auto,))


# Checks, which refuse at the start what would otherwise fail during training or after it


def _check_warm_start(start: Model, options: Options) -> None:
    start.provenance.require_user_functions(options)
    earlier = warm_start_of(start)
    total_dim = earlier.fold_in.total_dim
    require(
        options.experts == earlier.experts and options.total_dim == total_dim,
        f"start has experts={earlier.experts} and total_dim={total_dim}, and this fit must use "
        "the same.",
    )
    warn_of_removed_options(start.provenance.settings, legacy.REMOVED_OPTIONS)


def _check_given_facets(data: Data, options: AnyOptions) -> None:
    given_columns(data, options)  # This raises if a column can't become a facet.
    learned_names = options.named_facets(data.taught)
    if data.start is not None:
        learned_names += data.start.facet_names[: options.experts]
    for name in data.given_values:
        require(
            name not in learned_names,
            f"The facet {name!r} is a given column, so it can't be seeded or taught too.",
        )


def _check_seeds_and_exclusions(data: Data, options: Options) -> None:
    supervision.exclusions(data, options)  # This raises if a facet's name is unknown.
    for name, unknown in supervision.unknown_words(data, options.seeds).items():
        message = f"The facet {name!r}: {supervision.explain_unknown(data, unknown)}"
        has_known_seed = len(unknown) < len(options.seeds[name])
        require(has_known_seed or name in data.taught, message)
        warnings.warn(f"{message} The facet grows from its other seeds.", stacklevel=4)
    for name, unknown in supervision.unknown_words(data, options.exclude).items():
        explanation = supervision.explain_unknown(data, unknown)
        warnings.warn(f"exclude, for {name!r}: {explanation}", stacklevel=4)


def _warn_of_idle_options(data: Data, options: Options) -> None:
    """Warns of each option that was changed, but has nothing to act on in this fit."""
    if data.start is not None:  # The options may be the earlier model's.
        return
    named_count = len(options.named_facets(data.taught))
    what_is_missing = {
        "named_focus": "no facet is seeded or taught" if named_count == 0 else "",
        "discovered_focus": "no facet is discovered" if named_count >= options.experts else "",
        "vector_weight": "the entities have no vectors" if data.vectors is None else "",
    }
    for name, reason in what_is_missing.items():
        if reason and getattr(options, name) != getattr(Options, name):
            warnings.warn(f"{name} has no effect, since {reason}.", stacklevel=4)


def _warn_of_departures(data: Data, options: PaperOptions) -> None:
    """Warns if the paper's method will train without pre-trained vectors, or without its ALS."""
    if options.experts > 1 and data.coverage == 0:
        warnings.warn(
            "This departs from the paper, whose gate reads pre-trained GloVe vectors. With no "
            "word_vectors (gate.vectors in a config), it reads vectors derived from the counts.",
            stacklevel=4,
        )
    if options.solver == "als" and options.cell_loss is None:
        reason = paper_loop.why_not_als(options)
        if reason:
            warnings.warn(
                f"The experts train by the plain equations, which are slower than ALS: {reason}.",
                stacklevel=4,
            )


def _require_matching_state(state: State, data: Data, options: AnyOptions) -> None:
    state_class = anchored_loop.State if isinstance(options, Options) else paper_loop.State
    require(
        isinstance(state, state_class)
        and len(state.gate) == options.experts
        and state.start.word_vectors.shape[-1] == options.total_dim,
        "This state was made with other options. Give those that init was given.",
    )
    shape = (state.start.entity_vectors.shape[-2], state.gate.shape[1])
    require(
        shape == data.counts.shape
        and np.allclose(state.fingerprint, fingerprint(data.counts), rtol=1e-4, atol=1e-3),
        "This state was made for other data. Give the data that init was given.",
    )
