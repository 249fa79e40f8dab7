"""Expectation-maximisation, an epoch at a time: a pure `init` and `step`."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float, Int, UInt32

from embedcore.mesh import AXIS, REPLICATED
from facets.data import Data
from facets.experts import Expert, cut, e_step
from facets.gate import (
    GateParams,
    gate_inputs,
    gate_logits,
    gate_probabilities,
    init_gate,
    train_gate,
)
from facets.options import Options
from facets.solvers import adagrad, als
from facets.solvers.batch import Batch, batch_specs, seed_mask
from facets.solvers.projection import Basis, denoised, principal_basis, project
from facets.training import balancing


class State(NamedTuple):
    epoch: Int[Array, ""]  # Epochs finished: those of the start, then those of every round.
    key: UInt32[Array, " 2"]
    start: Expert  # The single-expert fit, with a leading axis of 1.
    experts: Expert
    accumulators: tuple[Expert, ...]  # Adagrad's, for `start` and `experts`; none under ALS.
    entity_map: Float[Array, "D D"]  # From `start` to its principal basis.
    axes: Float[Array, "K D d"]  # Each shared expert's subspace of that basis.
    errors: Float[Array, "K V"]  # ε; if balanced, as a share of each word's squared targets.
    gate: Float[Array, "K V"]
    gate_params: GateParams
    gate_optimizer: Any
    gate_inputs: Float[Array, "V P"]
    word_weights: Float[Array, " V"]  # Each word's share of the start; it sums to 1.
    word_mass: Float[Array, " V"]  # The batch's, for `finish`.


class Info(NamedTuple):
    loss: Float[Array, ""]  # Gate-weighted squared error, over that of predicting nothing.
    confidence: Float[Array, ""]  # The gate's top probability, averaged by `word_weights`.


def init(key: Array, data: Data, options: Options) -> State:
    """A random state, of NumPy arrays."""
    seed_mask(data, options)  # Refuses an unknown seed word before any long work.
    key_data = np.asarray(jax.random.key_data(key))
    rng = np.random.default_rng(key_data)
    (entities, words), count, dim = data.counts.shape, options.experts, options.total_dim

    def filled(count: int, value: float) -> Expert:
        shapes = (entities, dim // count), (words, dim // count), (entities,), (words,)
        tables: list[Any] = [np.full((count, *shape), value, np.float32) for shape in shapes]
        return Expert(*tables)

    def noise(rows: int, scale: float) -> Any:
        return rng.standard_normal((1, rows, dim), np.float32) * scale

    if options.solver == "als":
        start = filled(1, 0)._replace(entity_vectors=noise(entities, entities**-0.5))
        accumulators: tuple[Expert, ...] = ()
    else:
        scale = 0.3 * dim**-0.5
        start = Expert(noise(entities, scale), noise(words, scale), *filled(1, 0)[2:])
        accumulators = tuple(filled(size, adagrad.INITIAL_ACCUMULATOR) for size in (1, count))
    inputs = data.word_vectors.shape[1] or dim
    fields: list[Any] = [
        np.zeros((), np.int32),
        rng.integers(2**32, size=2, dtype=np.uint32),
        start,
        filled(count, 0),
        accumulators,
        np.zeros((dim, dim), np.float32),
        np.zeros((count, dim, dim // count), np.float32),
        np.zeros((count, words), np.float32),
        np.full((count, words), 1 / count, np.float32),
        *init_gate(rng, inputs, options),
        np.zeros((words, inputs), np.float32),
        np.full(words, 1 / words, np.float32),
        np.zeros(words, np.float32),
    ]
    return State(*fields)


def step(state: State, batch: Batch, options: Options) -> tuple[State, Info]:
    """One epoch over `batch = prepare(data, options)`. Pure; jit it with `options` static.

    The first `start_epochs` fit a single expert. After them come the rounds, each of which opens
    with the E-step and the gate's M-step. Entity tables come back padded to fill the devices.
    """

    def on_each_device(state: State, batch: Batch) -> tuple[State, Info]:
        state, error = jax.lax.cond(
            state.epoch < options.start_epochs,
            lambda: _start_epoch(state, batch, options),
            lambda: _round_epoch(state, batch, options),
        )
        loss = error / jnp.maximum(batch.word_mass.sum(), 1)
        info = Info(loss, state.gate.max(axis=0) @ state.word_weights)
        return state._replace(epoch=state.epoch + 1), info

    specs = state_specs(state)
    with jax.default_matmul_precision("highest"):
        return jax.shard_map(
            on_each_device,
            mesh=batch.mesh,
            in_specs=(specs, batch_specs(batch.mesh)),
            out_specs=(specs, REPLICATED),
            check_vma=False,
        )(resize_entities(state, len(batch.described)), batch)


def _start_epoch(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    if options.solver == "adagrad":
        start, sums = adagrad.epoch(
            _epoch_key(state), state.start, state.accumulators[0], None, batch.by_entity, options
        )
        state = state._replace(start=start, accumulators=(sums, state.accumulators[1]))
        return state, _errors(start, batch, options).sum()
    weights = _entity_weights(state, batch, options)
    start, gain = als.sweep(state.start, jnp.ones_like(state.gate[:1]), weights, batch, options)
    error = _errors(start, batch, options).sum() if options.biases else batch.word_mass.sum() - gain
    return state._replace(start=start), error


def _entity_weights(state: State, batch: Batch, options: Options) -> Float[Array, " N"]:
    if options.reweight_entities and options.solver == "als":
        return als.novelty_weights(state.start, batch.described)
    return batch.described


def _round_epoch(state: State, batch: Batch, options: Options) -> tuple[State, Array]:
    since_start = state.epoch - options.start_epochs
    weights = _entity_weights(state, batch, options) if options.shared else batch.described
    basis = principal_basis(state.start, weights)
    if options.shared and options.denoise:
        basis = denoised(basis, batch.word_mass.sum() / als.across_devices(batch.described.sum()))
    state = jax.lax.cond(
        since_start == 0, lambda: _leave_start(state, basis, batch, options), lambda: state
    )
    state = jax.lax.cond(
        since_start % options.expert_epochs == 0,
        lambda: _update_gate(state, batch, options),
        lambda: state,
    )
    mass = als.across_devices(batch.by_word.total(lambda t, u, _: u * t**2, weights))
    if options.shared:
        experts, axes, errors = project(state.start, basis, state.gate, mass)
        state = state._replace(
            experts=experts, entity_map=basis.entity_map, axes=axes, errors=errors
        )
    else:
        state = _update_experts(state, batch, options)
    error = jnp.sum(state.gate * state.errors)
    if options.balanced:
        state = state._replace(errors=(state.errors + 1e-6) / (mass + 1e-6))
    return state, error


def _leave_start(state: State, basis: Basis, batch: Batch, options: Options) -> State:
    """Derives from the starting fit what EM begins with."""
    derived = basis.word_vectors * jnp.sqrt(basis.spectrum)
    inputs = gate_inputs(batch.word_vectors, derived)
    state = state._replace(gate_inputs=inputs, word_mass=batch.word_mass)
    if options.balanced:
        lengths = jnp.sum(basis.word_vectors**2, axis=1) + 1e-20
        state = state._replace(word_weights=lengths / lengths.sum())
    if options.shared and options.balanced:
        return state  # The first E-step is k-means, and projection needs no starting point.
    start = state.start
    if options.solver == "als":  # It leaves the axes arbitrary, and their scales too.
        start = Expert(
            start.entity_vectors @ basis.entity_map, basis.word_vectors[None], *start[2:]
        )
    experts = cut(start, options.experts)
    return state._replace(experts=experts, errors=_errors(experts, batch, options))


def _update_gate(state: State, batch: Batch, options: Options) -> State:
    """The E-step, and the gate's M-step."""
    vectors = state.gate_inputs
    if options.balanced:
        context = (vectors, state.word_weights, batch.seeds)
        logits = jax.lax.cond(
            state.epoch == options.start_epochs,
            lambda: balancing.cluster_logits(gate_logits(state.gate_params, vectors), *context),
            lambda: balancing.error_logits(state.errors),
        )
        seed_count = sum(map(len, options.seeds.values()))
        responsibilities = balancing.balanced_responsibilities(logits, *context, seed_count)
        responsibilities *= len(vectors)
    else:
        responsibilities = e_step(state.errors)
    params, optimizer = train_gate(
        state.gate_params, state.gate_optimizer, vectors, responsibilities, options
    )
    gate = gate_probabilities(params, vectors)
    return state._replace(gate=gate, gate_params=params, gate_optimizer=optimizer)


def _update_experts(state: State, batch: Batch, options: Options) -> State:
    """An epoch of separate experts' M-step, and the errors that it leaves."""
    if options.solver == "als":
        experts, _ = als.sweep(state.experts, state.gate, batch.described, batch, options)
    else:
        unchanged, sums = state.accumulators
        experts, sums = adagrad.epoch(
            _epoch_key(state), state.experts, sums, state.gate, batch.by_entity, options
        )
        state = state._replace(accumulators=(unchanged, sums))
    return state._replace(experts=experts, errors=_errors(experts, batch, options))


def _errors(experts: Expert, batch: Batch, options: Options) -> Float[Array, "K V"]:
    # The paper's ε leaves out the sampled zero cells.
    return als.word_errors(experts, batch, options.zero_weight if options.solver == "als" else 0)


def _epoch_key(state: State) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.epoch)


def state_specs(state: State) -> State:
    """How a state lies on the mesh: entity tables are split, and the rest is replicated."""
    split = PartitionSpec(None, AXIS)
    specs: list[Any] = [split, REPLICATED, split, REPLICATED]
    return _map_experts(lambda _: Expert(*specs), jax.tree.map(lambda _: REPLICATED, state))


def resize_entities(state: State, size: int) -> State:
    """Cuts the entity tables to `size` rows, or pads them with zeros."""

    def resize(table: Any) -> Any:
        if table.shape[1] >= size:
            return table[:, :size] if table.shape[1] > size else table
        widths = [(0, 0), (0, size - table.shape[1]), (0, 0)][: table.ndim]
        return (np if isinstance(table, np.ndarray) else jnp).pad(table, widths)

    return _map_experts(
        lambda experts: experts._replace(
            entity_vectors=resize(experts.entity_vectors),
            entity_biases=resize(experts.entity_biases),
        ),
        state,
    )


def _map_experts(change: Any, state: State) -> State:
    accumulators = tuple(map(change, state.accumulators))
    return state._replace(
        start=change(state.start), experts=change(state.experts), accumulators=accumulators
    )
