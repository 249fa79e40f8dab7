"""MoE-GloVe as its paper has it (Alshaikh et al., COLING 2020), or as its authors' notebook does.

A GloVe fit is cut into K experts. Each round then sets S = softmax(−ε), fits the gate to S, and
fits each expert to the words that the gate gives it. `facets.experts` has the equations.
"""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, UInt32

from embedcore.device_arrays import REPLICATED, to_devices
from embedcore.errors import require
from embedcore.fingerprints import describe_edits, edited_functions
from facets import moe_glove
from facets.anchored import principal_basis
from facets.counts import fingerprint, inverse_frequency, make_targets
from facets.data import Data
from facets.digests import OF_EXPERTS, OF_GLOVE
from facets.fast import als, minibatches
from facets.fast.sparse_matmul import Matrix
from facets.moe_glove import Cells, Expert, GateParams
from facets.options import PaperOptions
from facets.query.fold_in import FoldIn
from facets.training.finish import Fitted, joined
from facets.training.gate import gate_inputs, random_gate, train_gate

_BLOCK = 2**14  # Cells whose errors are computed at a time, which bounds the memory.


class State(NamedTuple):
    """Its field names are part of the checkpoint format."""

    epoch: Int[Array, ""]  # Epochs finished: those of the start, then those of every round.
    key: UInt32[Array, " 2"]
    start: Expert  # The GloVe fit, with a leading axis of 1.
    experts: Expert
    accumulators: tuple[Any, ...]  # The optimiser's states, for those two. ALS has none.
    errors: Float[Array, "K V"]  # ε
    gate: Float[Array, "K V"]  # g
    gate_params: GateParams
    gate_optimizer: Any
    gate_inputs: Float[Array, "V P"]
    change: Float[Array, ""]  # The share of the words that the last round moved.
    fingerprint: Float[Array, " 4"]  # Of the counts.


class Batch(NamedTuple):
    cells: Cells  # Padded to whole blocks, with a word beyond the last.
    pointers: Int[Array, " N+1"]  # Where each entity's cells begin.
    word_vectors: Float[Array, "V P"]
    logs: Matrix | None  # For ALS.

    @property
    def described(self) -> Float[Array, " N"]:
        return jnp.float32(jnp.diff(self.pointers) > 0)


def init(rng: np.random.Generator, data: Data, options: PaperOptions) -> State:
    require(data.vectors is None, "The paper's method reads only words. Leave out the vectors.")
    require(data.start is None, "The paper's method can't go on from a model. Leave out start.")
    require(
        options.cell_loss or (data.counts.data != 1).any(),
        "Every count is 1, whose log is 0, so the paper's method has nothing to fit.",
    )
    (entities, words), count, dim = data.counts.shape, options.experts, options.total_dim

    def blank(count: int) -> Expert:
        shapes = (entities, dim // count), (words, dim // count), (entities,), (words,)
        return Expert._make(np.zeros((count, *shape), np.float32) for shape in shapes)

    noise = (rng.standard_normal((1, rows, dim), np.float32) for rows in (entities, words))
    start = Expert._make([*(0.3 * dim**-0.5 * each for each in noise), *blank(1)[2:]])
    trained = (start, blank(count)) if options.solver == "adagrad" else ()
    inputs = data.word_vectors.shape[1] or dim
    fields: list[Any] = [
        *(np.int32(0), rng.integers(2**32, size=2, dtype=np.uint32), start, blank(count)),
        jax.device_get(tuple(minibatches.init_optimizer(each, options) for each in trained)),
        *(np.full((count, words), value, np.float32) for value in (0, 1 / count)),
        *random_gate(rng, inputs, options),
        *(np.zeros((words, inputs), np.float32), np.float32(1), fingerprint(data.counts)),
    ]
    return State(*fields)


def prepare(data: Data, options: PaperOptions, mesh: Mesh) -> Batch:
    spare, fills = -data.counts.nnz % min(_BLOCK, data.counts.nnz), (0, len(data.words), 1)
    cells = Cells(
        *(
            np.pad(field, (0, spare), constant_values=fill)  # type: ignore[arg-type]
            for field, fill in zip(data.cells(), fills, strict=True)
        )
    )
    arrays = to_devices((cells, data.counts.indptr, data.word_vectors), mesh, REPLICATED)
    logs = Matrix.of(make_targets(data.counts, "log"), mesh) if options.solver == "als" else None
    return Batch._make([*arrays, logs])


def objective(state: State, batch: Batch, options: PaperOptions) -> Float[Array, ""]:
    """Σ g·ε + Σ g·log g. A round lowers it, as far as the gate can learn S."""
    return moe_glove.free_energy(_errors(state.experts, batch, options), state.gate)


def start_epoch(state: State, batch: Batch, options: PaperOptions) -> tuple[State, Array]:
    """An epoch of GloVe, with all the dimensions."""

    def loss(rows: Expert, cells: Cells, _: Array) -> Array:
        single = jax.tree.map(lambda table: table[0], rows)
        return moe_glove.glove_loss(single, cells, cell_loss=options.cell_loss)

    if options.solver == "als":
        state = state._replace(start=_starting_sweep(state.start, batch, options))
    else:
        own, others = state.accumulators
        start, own = minibatches.epoch(_key(state), loss, state.start, own, *batch[:2], options)
        state = state._replace(start=start, accumulators=(own, others))
    return state, _errors(state.start, batch, options).sum() / batch.pointers[-1]


def begin(state: State, batch: Batch, options: PaperOptions) -> tuple[State, None]:
    """Deals the dimensions of the GloVe fit to the experts."""
    single = state.start
    basis = principal_basis(single.entity_vectors[0], single.word_vectors[0], batch.described)
    derived = basis.word_vectors * jnp.sqrt(basis.spectrum)
    inputs = gate_inputs(batch.word_vectors, derived, jnp.ones(len(derived), bool))
    if options.solver == "als":  # It leaves the axes arbitrary, and their scales too.
        vectors = single.entity_vectors @ basis.entity_map, basis.word_vectors[None]
        single = Expert(*vectors, *single[2:])
    experts = moe_glove.cut(single, options.experts)
    if options.independent_starts:
        noise = jax.random.normal(_key(state), experts.entity_vectors.shape)
        experts = jax.lax.fori_loop(
            0,
            options.expert_epochs,
            lambda _, experts: _starting_sweep(experts, batch, options),
            experts._replace(entity_vectors=noise),
        )
    errors = _errors(experts, batch, options)
    return state._replace(experts=experts, errors=errors, gate_inputs=inputs), None


def assign_words(state: State, batch: Batch, options: PaperOptions) -> tuple[State, None]:
    """The E-step, and the gate's M-step."""
    own = options.e_step
    shares = own(state.errors, state.gate) if own else moe_glove.e_step(state.errors)
    params, optimizer, gate = train_gate(
        state.gate_params, state.gate_optimizer, state.gate_inputs, shares, options, len(shares.T)
    )
    change = jnp.abs(gate - state.gate).sum(axis=0).mean() / 2
    state = state._replace(gate=gate, gate_params=params, gate_optimizer=optimizer, change=change)
    return state, None


def experts_epoch(state: State, batch: Batch, options: PaperOptions) -> tuple[State, Array]:
    """An epoch of the experts' M-step."""

    def loss(rows: Expert, cells: Cells, words: Array) -> Array:
        gate = state.gate[:, words]
        return moe_glove.expert_loss(rows, gate, cells, cell_loss=options.cell_loss).sum()

    if options.solver == "als":
        experts = _sweep(state.experts, state.gate, batch, options)
    else:
        others, own = state.accumulators
        experts, own = minibatches.epoch(_key(state), loss, state.experts, own, *batch[:2], options)
        state = state._replace(accumulators=(others, own))
    errors = _errors(experts, batch, options)
    loss_of_a_cell = jnp.sum(state.gate * errors) / batch.pointers[-1]
    return state._replace(experts=experts, errors=errors), loss_of_a_cell


PHASES = ((start_epoch,), (start_epoch, begin), (assign_words, experts_epoch), (experts_epoch,))


def phase(epoch: Any, options: PaperOptions) -> Any:
    since = epoch - options.start_epochs
    return (since == -1) * 1 + (since >= 0) * (2 + (since % options.expert_epochs > 0))


def finish(state: State, data: Data, options: PaperOptions) -> Fitted:
    experts, gate = state.experts, np.asarray(state.gate)
    require(experts.entity_vectors.any(), "This state has no experts yet. Train it further.")
    zero_weight = options.zero_weight
    if options.solver == "adagrad":  # The weight that sampling gives an average zero cell.
        zero_weight *= options.negatives * data.counts.nnz / np.prod(data.counts.shape)
    encoder = FoldIn(
        target="own loss" if options.cell_loss else "log",
        biases=True,
        zero_weight=float(zero_weight),
        regularization=options.regularization,
        normalize=options.normalize,
        idf=inverse_frequency(data.counts),
        word_vectors=np.asarray(experts.word_vectors),
        word_biases=np.asarray(experts.word_biases),
        word_weights=gate,
        entity_map=np.eye(options.total_dim, dtype=np.float32),
        edited_equations=describe_edits(OF_EXPERTS),
    )
    return Fitted(
        encoder,
        raw=joined(experts.entity_vectors),
        gate=gate,
        salience=np.full(len(data.words), 1 / len(data.words), np.float32),
        claims=np.float32(gate > 0.5),
        own_words=(joined(experts.word_vectors), np.asarray(state.errors)),
    )


def _errors(experts: Expert, batch: Batch, options: PaperOptions) -> Float[Array, "K V"]:
    """ε. The paper's leaves out the sampled zero cells, and the notebook's has every cell."""
    has_zeros = options.solver == "als"

    def weighted(prediction: Array, count: Array) -> Array:
        loss = (options.cell_loss or moe_glove.squared_residual)(prediction, count)
        return loss * moe_glove.glove_weight(count) if options.weighted_errors else loss

    def cell_loss(prediction: Array, count: Array) -> Array:
        return weighted(prediction, count) - (weighted(prediction, 0 * count) if has_zeros else 0)

    def add(errors: Array, cells: Cells) -> tuple[Array, None]:
        return errors + moe_glove.expert_errors(experts, cells, cell_loss=cell_loss), None

    errors = jnp.zeros_like(experts.word_biases)
    if has_zeros and why_not_als(options):
        errors = _errors_of_zeros(experts, batch.described, weighted)
    elif has_zeros:
        errors = weighted(*jnp.array([1.0, 0])) * als.errors_of_zeros(experts, batch.described)
    size = min(_BLOCK, len(batch.cells.counts))
    return jax.lax.scan(add, errors, Cells(*(each.reshape(-1, size) for each in batch.cells)))[0]


def _errors_of_zeros(
    experts: Expert, described: Float[Array, " N"], cell_loss: moe_glove.CellLoss
) -> Float[Array, "K V"]:
    """The plain form of `als.errors_of_zeros`, an entity at a time."""
    words = jnp.arange(experts.word_biases.shape[1])

    def add(errors: Array, entity: Array) -> tuple[Array, None]:
        cells = Cells(jnp.full_like(words, entity), words, jnp.zeros(len(words)))
        its_errors = moe_glove.expert_errors(experts, cells, cell_loss=cell_loss)
        return errors + described[entity] * its_errors, None

    return jax.lax.scan(add, jnp.zeros_like(experts.word_biases), jnp.arange(len(described)))[0]


def why_not_als(options: PaperOptions) -> str:
    """With solver="als": the reason that the plain equations train instead, or "" if ALS does."""
    if options.cell_loss:
        return "the cell_loss is your own"
    edited = describe_edits(OF_EXPERTS)
    return f"you have edited {edited}" if edited else ""


def _sweep(experts: Expert, gate: Array, batch: Batch, options: PaperOptions) -> Expert:
    ridge = options.regularization
    if why_not_als(options):
        loss = functools.partial(moe_glove.expert_loss, cell_loss=options.cell_loss)
        return als.plain_sweep(loss, experts, gate, batch.described, batch.cells, ridge)
    assert batch.logs is not None
    return als.sweep(experts, gate, batch.described, batch.logs, ridge)


def _starting_sweep(experts: Expert, batch: Batch, options: PaperOptions) -> Expert:
    """ALS can't weight a cell by f, so its GloVe is an expert that has every word.

    Once `glove_loss` or f has been edited, it is that loss which is minimised.
    """
    if set(edited_functions(OF_GLOVE)) <= set(edited_functions(OF_EXPERTS)):
        return _sweep(experts, jnp.ones(1), batch, options)

    def loss(experts: Expert, weights: Array, cells: Cells) -> Array:
        of_expert = functools.partial(moe_glove.glove_loss, cell_loss=options.cell_loss)
        return weights[:, 0] * jax.vmap(of_expert, (0, None))(experts, cells)

    ridge = options.regularization
    return als.plain_sweep(loss, experts, jnp.ones(1), batch.described, batch.cells, ridge)


def _key(state: State) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.epoch)
