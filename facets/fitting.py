"""From data to a model, by the algorithm that the options are for. `fit` is the rest in order."""

import dataclasses
import functools
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import jax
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
from embedcore.errors import DivergenceError, InputError, require
from embedcore.fingerprints import describe_edits
from embedcore.progress import STALLED_WARNING, Progress, has_stalled
from facets import legacy
from facets.counts import fingerprint, inverse_frequency, make_targets
from facets.data import Data
from facets.fast.sparse_matmul import Room, resized, room_for
from facets.labels import Label
from facets.model import Model, warm_start_of
from facets.options import AnyOptions, Options, PaperOptions
from facets.training import anchored, paper
from facets.training.finish import build_model, given_columns
from facets.training.gate import gate_inputs
from facets.training.supervision import explain_unknown, is_excluded, unknown_seeds
from facets.training.warm_start import settings_of

State = anchored.State | paper.State
Batch = anchored.Batch | paper.Batch

_DIVERGED = 1e9
_THREAD_POOLS = ThreadpoolController()


class Info(NamedTuple):
    loss: Float[Array, ""]  # The starting fit's error, and then the rounds' objective or error.


def algorithm_of(options: AnyOptions) -> Any:
    return anchored if isinstance(options, Options) else paper


def fit(
    key: jax.Array,
    data: Data,
    options: AnyOptions | None = None,
    *,
    taught: Mapping[str, Mapping[Any, Label]] | None = None,
    given: Mapping[str, Mapping[Any, Any]] | None = None,
    start: Model | None = None,
) -> Model:
    """Trains a mixture of experts by EM (Alshaikh et al., COLING 2020).

    Args:
        key: A JAX random key.
        data: N entities in V words.
        options: By default `Options()`, or those that trained `start`.
        taught: Facets to learn from a few labels, as in {"colour": {"sku-1": "red", ...}}. They
            come after the seeded facets. A facet may be both.
        given: Facets that are a column of numbers or classes, as in {"price": {"sku-1": 9.5}}.
            They come last, beside the K that are learned.
        start: A model whose facets keep their names, their order, their coordinates and their
            exclusions. The texts are counted as its own were, where `data` did not say how.

    Returns:
        A model whose `vectors` are [N, total_dim], and d more for each given facet.

    Example:
        >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
        >>> fit(jax.random.key(0), data, Options(experts=2, total_dim=4)).vectors.shape
        (4, 4)
    """
    data = data if start is None else data.with_start(start)
    data = data.with_taught(taught or {}).with_given(given or {})
    options = options or (Options() if data.start is None else Options(**settings_of(data.start)))
    state, losses = random_state(key, data, options), []
    for latest, progress in padded_epochs(state, data, options):
        state = latest
        losses.append(progress.loss)
    if isinstance(options, PaperOptions) and options.solver == "adagrad" and has_stalled(losses):
        warnings.warn(STALLED_WARNING, stacklevel=2)
    return finish(unpadded(state, data, options), data, options)


def init(key: Array, data: Data, options: AnyOptions) -> State:
    """A random state, of NumPy arrays. It warns of seeds that the vocabulary lacks.

    Its `gate_inputs` [V, P] are the words' centred vectors: the pre-trained ones where `data` has
    them, and otherwise ones derived from the counts.

    >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
    >>> init(jax.random.key(0), data, Options(experts=2, total_dim=6)).gate.shape  # [K, V]
    (2, 4)
    """
    state, options = random_state(key, data, options), options.with_room_for(data.taught)
    # Until the starting fit gives better ones, LSA's word vectors stand in where none is given.
    targets = make_targets(data.counts, "tfidf", inverse_frequency(data.counts))
    _, spectrum, axes = truncated_svd(targets, options.total_dim, 2, 0)
    derived = np.pad(axes.T * spectrum, [(0, 0), (0, options.total_dim - len(spectrum))])
    sources: list[Any] = [data.word_vectors, derived, np.ones(len(derived), bool)]
    if isinstance(options, Options):
        sources.append(anchored.word_order(data))
    inputs = gate_inputs(*sources)
    return state._replace(gate_inputs=jax.device_get(inputs))


def random_state(key: Array, data: Data, options: AnyOptions) -> State:
    """`init`, with zeros for `gate_inputs`. Training sets them after the starting fit."""
    options = options.with_room_for(data.taught)
    _check(data, options)
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    return algorithm_of(options).init(rng, data, options)


def prepare(data: Data, options: AnyOptions, *, mesh: Mesh | None = None) -> Batch:
    """The `batch` that `step` and `objective` take: all of the data, on the devices of `mesh`."""
    options = options.with_room_for(data.taught)
    return algorithm_of(options).prepare(data, options, mesh or _mesh(options))


def objective(state: State, batch: Batch, options: AnyOptions) -> Float[Array, ""]:
    """The scalar that this algorithm's rounds lower, for a state that is past its starting fit."""
    with jax.default_matmul_precision("highest"):
        return algorithm_of(options).objective(state, batch, _sized(options, state))


def step(state: State, batch: Batch, options: AnyOptions) -> tuple[State, Info]:
    """One epoch, of the starting fit and then of EM. It is pure: jit it with `options` static.

    Args:
        state: From `init`, or from the last step.
        batch: `prepare(data, options)`.
    """
    algorithm, options = algorithm_of(options), _sized(options, state)

    def epoch(parts: tuple[Callable, ...], state: State) -> tuple[State, Info]:
        losses = []
        for part in parts:
            state, loss = apply(part, state, batch, options)
            losses += [] if loss is None else [loss]
        return state, Info(*losses)

    branches = [functools.partial(epoch, parts) for parts in algorithm.PHASES]
    state, info = jax.lax.switch(algorithm.phase(state.epoch, options), branches, state)
    return state._replace(epoch=state.epoch + 1), info


def _apply(part: Callable, state: State, batch: Batch, options: AnyOptions) -> tuple[State, Any]:
    """A part of an epoch, as `train` compiles it."""
    with jax.default_matmul_precision("highest"):
        return part(state, batch, options)


_jit = functools.partial(jax.jit, static_argnums=(0, 3), donate_argnums=1)
apply = _jit(_apply)
_apply_carefully = _jit(_apply, compiler_options=SAFE_COMPILER_OPTIONS)


def train(
    state: State, data: Data, options: AnyOptions, *, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """Yields a state of NumPy arrays after each of the remaining epochs."""
    for padded, progress in padded_epochs(state, data, options, mesh):
        yield unpadded(padded, data, options), progress


def padded_epochs(
    state: State, data: Data, options: AnyOptions, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """`train`, but faster: the states stay on the devices, and each is reused by the next."""
    options = options.with_room_for(data.taught)
    algorithm, mesh = algorithm_of(options), mesh or _mesh(options)
    _require_match(state := to_host(state), data, options)
    is_edited = describe_edits(
        options.equations
    )  # This also drops what was compiled before an edit.
    has_own_function = any(map(callable, vars(options).values()))
    compiled = _apply_carefully if is_edited or has_own_function else apply
    with _one_blas_thread():
        state, batch = on_devices(state, data, options, mesh)
    for epoch in range(int(state.epoch), options.epochs):
        for part in algorithm.PHASES[algorithm.phase(epoch, options)]:
            with _one_blas_thread():
                state, own = jax.block_until_ready(
                    compiled(part, state, *_read_by(part, batch, options))
                )
            if own is not None:
                loss = float(own)
        if not abs(loss) < _DIVERGED:
            remedy = "Lower learning_rate" if algorithm is paper else "Raise regularization"
            if not np.isfinite(state.gate).all():
                remedy = "Lower gate_learning_rate"
                if is_edited or has_own_function:
                    remedy = "The gate is not finite. Check your own functions for NaN or overflow"
            raise DivergenceError(f"Training diverged in epoch {epoch + 1}. {remedy}.")
        state = state._replace(epoch=to_devices(np.int32(epoch + 1), mesh, REPLICATED))
        log = _gate_log(state, len(data.words)) if epoch >= options.start_epochs else {}
        yield state, Progress(epoch + 1, options.epochs, loss, data.counts.nnz, log)


def _gate_log(state: State, words: int) -> dict[str, list[float]]:
    """The gate's mean entropy in nats, and the mean probability that it gives each expert."""
    gate = np.asarray(state.gate)[:, :words]
    log = {"gate entropy": [float(entr(gate).sum(axis=0).mean())]}
    for expert, load in enumerate(gate.mean(axis=1).tolist()):
        log[f"load of expert {expert}"] = [load]
    return log


def _read_by(part: Callable, batch: Any, options: AnyOptions) -> tuple[Batch, AnyOptions]:
    """Without what `part` never reads, so that other seeds or more rounds compile less."""
    if isinstance(options, Options):
        options = dataclasses.replace(options, seeds={}, exclude={})
        batch = batch if part is anchored.begin else batch._replace(supervision=None, families=None)
    return batch, dataclasses.replace(options, rounds=1)


def on_devices(state: Any, data: Data, options: AnyOptions, mesh: Mesh) -> tuple[State, Batch]:
    """Padded to one of a few sizes, unless a function of the user's would see the padding."""
    if not isinstance(options, Options) or options.gate or options.e_step:
        return to_devices(state, mesh, REPLICATED), prepare(data, options, mesh=mesh)
    room = room_for(data.counts)
    state = to_devices(_resized(state, data, options, room), mesh, REPLICATED)
    return state, anchored.prepare(data, options, mesh, room)


def unpadded(state: State, data: Data, options: AnyOptions) -> State:
    """A state from `padded_epochs`, on the host and in the shapes that `init` gave it."""
    state, options = to_host(state), options.with_room_for(data.taught)
    if isinstance(options, Options):
        return _resized(state, data, options, Room(*data.counts.shape))
    return state


def finish(state: State, data: Data, options: AnyOptions) -> Model:
    """The model that a trained state holds.

    Args:
        state: The last one that `train` yielded, or one of your own making.
        data: What it was trained on. Other data is refused.
        options: Those that it was trained with.
    """
    options, state = options.with_room_for(data.taught), jax.device_get(state)
    _require_match(state, data, options)
    with _one_blas_thread():
        fitted = algorithm_of(options).finish(state, data, options)
        return build_model(fitted, data, options, float(state.change))


def estimate_memory(data: Data, options: AnyOptions) -> int:
    """About how many bytes a fit needs on each device."""
    options = options.with_room_for(data.taught)
    cells, rows = 5 * data.counts.nnz / _mesh(options).size, sum(data.counts.shape)
    gate = len(data.words) * (options.gate_hidden + 4 * data.word_vectors.shape[1])
    return int(4 * (cells + gate + (14 * rows + 2**16 + 8 * options.total_dim) * options.total_dim))


def _one_blas_thread() -> Any:
    """After each small decomposition, BLAS's idle threads would spin on the devices' cores."""
    return _THREAD_POOLS.limit(limits=1, user_api="blas")


def _mesh(options: AnyOptions) -> Mesh:
    """The paper's steps are too small to share, so each host takes them on one device."""
    if isinstance(options, Options):
        return device_mesh()
    return Mesh(np.array(jax.local_devices()[:1]), (AXIS,), axis_types=(AxisType.Auto,))


def _resized(state: Any, data: Data, options: Options, room: Room) -> State:
    gate = {"gate_params": state.gate_params, "gate_optimizer": state.gate_optimizer}
    return resized(state, anchored.blank(data, options, room)._replace(**gate))


def _sized(options: AnyOptions, state: State) -> AnyOptions:
    """With the experts that taught facets added."""
    count, dim = len(state.gate), options.total_dim // options.experts
    return dataclasses.replace(options, experts=count, total_dim=count * dim)


def _require_match(state: State, data: Data, options: AnyOptions) -> None:
    sizes = len(state.gate), state.start.word_vectors.shape[-1]
    require(
        isinstance(state, algorithm_of(options).State)
        and sizes == (options.experts, options.total_dim),
        "This state was made with other options. Give those that init was given.",
    )
    require(
        (state.start.entity_vectors.shape[-2], state.gate.shape[1]) == data.counts.shape
        and np.allclose(state.fingerprint, fingerprint(data.counts), 1e-4, 1e-3),
        "This state was made for other data. Give the data that init was given.",
    )


def _check(data: Data, options: AnyOptions) -> None:
    """Refuses now what would fail during training, or after it."""
    if data.start is not None and isinstance(options, Options):
        data.start.provenance.require_user_functions(options)
        earlier = warm_start_of(data.start)
        experts = earlier.experts
        total_dim = earlier.fold_in.total_dim
        require(
            (options.experts, options.total_dim) == (experts, total_dim),
            f"start has experts={experts} and total_dim={total_dim}, and so must this fit.",
        )
        legacy.warn_of_removed_options(data.start.provenance.settings)
    given_columns(data, options)
    learned = data.start.facet_names[: options.experts] if data.start else ()
    for name in set(data.given_values).intersection([*options.named_facets(data.taught), *learned]):
        raise InputError(f"The facet {name!r} is given, so it can't be seeded or taught too.")
    if not isinstance(options, Options):
        _warn_of_departures(data, options)
        return
    is_excluded(data, options)
    for name, unknown in unknown_seeds(data, options.seeds).items():
        message = f"The facet {name!r}: {explain_unknown(data, unknown)}"
        require(len(unknown) < len(options.seeds[name]) or name in data.taught, message)
        warnings.warn(f"{message} The facet grows from its other seeds.", stacklevel=3)
    for name, unknown in unknown_seeds(data, options.exclude).items():
        warnings.warn(f"exclude, for {name!r}: {explain_unknown(data, unknown)}", stacklevel=3)


def _warn_of_departures(data: Data, options: PaperOptions) -> None:
    if options.experts > 1 and not data.coverage:
        warnings.warn(
            "This departs from the paper, whose gate reads pre-trained GloVe vectors. With no "
            "word_vectors (gate.vectors in a config), it reads vectors derived from the counts.",
            stacklevel=4,
        )
    if options.solver == "als" and not options.cell_loss and (reason := paper.why_not_als(options)):
        warnings.warn(
            f"The experts train by the plain equations, which are slower than ALS: {reason}.",
            stacklevel=4,
        )
