"""Runs MoE-GloVe as its paper has it (Alshaikh et al., COLING 2020), or as the authors' notebook.

The equations are in `facets.moe_glove`. Begin with `phases`. The initial fit is one GloVe model,
which `begin_em` splits into K experts. Each round of EM then takes the E-step and trains the gate,
in `assign_words`, and trains the experts for some epochs.

The paper's preset trains by Adagrad on sampled cells. The notebook's preset fits every cell, by
alternating least squares (ALS).
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int, UInt32

from embedcore.device_arrays import REPLICATED, to_devices
from embedcore.errors import require
from embedcore.fingerprints import describe_edits, edited_functions
from facets import moe_glove
from facets.anchored import weighted_svd
from facets.counts import fingerprint, inverse_frequency, make_targets
from facets.data import Data
from facets.digests import OF_EXPERTS, OF_GLOVE
from facets.fast import als, minibatches
from facets.fast.sparse_matmul import Matrix
from facets.moe_glove import Cells, Expert, GateParams, init_gate_optimizer, train_gate
from facets.options import PaperOptions
from facets.query.fold_in import FoldIn
from facets.training import Phase, host_array, host_zeros
from facets.training.finish import Fitted
from facets.training.word_vectors import gate_inputs

_BLOCK_CELLS = 2**14  # The errors of this many cells are computed at a time, to bound the memory.


class State(NamedTuple):
    """All that the paper's method learns. The field names are keys of stored checkpoints."""

    epoch: Int[Array, ""]  # The finished epochs: GloVe's, plus those of every round.
    key: UInt32[Array, " 2"]  # The data of a random key, from which each epoch derives its own.
    start: Expert  # The initial fit (not a warm start): GloVe, with a leading axis of 1.
    experts: Expert
    accumulators: tuple[optax.OptState, ...]  # For `start` and for `experts`. ALS has neither.
    errors: Float[Array, "K V"]  # ε
    gate: Float[Array, "K V"]  # g
    gate_params: GateParams
    gate_optimizer: optax.OptState
    gate_inputs: Float[Array, "V P"]  # The word vectors that the gate reads.
    change: Float[Array, ""]  # The share of the words that the last round reassigned.
    fingerprint: Float[Array, " 4"]  # Identifies the counts, so that other data is refused.


class Batch(NamedTuple):
    """The data, on the devices."""

    cells: Cells  # The non-zero cells.
    row_starts: Int[Array, " N+1"]  # Where each entity's cells begin.
    pretrained: Float[Array, "V P"]  # P is 0 if no word has a pre-trained vector.
    log_counts: Matrix | None  # log x, which only ALS reads.

    @property
    def has_words(self) -> Float[Array, " N"]:
        return jnp.float32(jnp.diff(self.row_starts) > 0)

    @property
    def cell_count(self) -> int:
        return len(self.cells.counts)


def phases(epoch: int | Array, options: PaperOptions) -> list[Phase]:
    """Lists the kinds of epoch. The first that is due after `epoch` finished epochs runs next."""
    last_glove_epoch = options.start_epochs - 1
    epoch_in_round = (epoch - options.start_epochs) % options.expert_epochs
    return [
        Phase(is_due=epoch < last_glove_epoch, stages=(glove_epoch,)),
        Phase(is_due=epoch == last_glove_epoch, stages=(glove_epoch, begin_em)),
        Phase(is_due=epoch_in_round == 0, stages=(assign_words, experts_epoch)),
        Phase(is_due=epoch_in_round > 0, stages=(experts_epoch,)),
    ]


def glove_epoch(state: State, batch: Batch, options: PaperOptions) -> tuple[State, Array]:
    """Runs an epoch of GloVe with all D dimensions. The loss is the error per non-zero cell."""

    def loss(rows: Expert, cells: Cells, words: Array) -> Array:
        only_expert = jax.tree.map(lambda table: table[0], rows)
        return moe_glove.glove_loss(only_expert, cells, cell_loss=options.cell_loss)

    if options.solver == "als":
        state = state._replace(start=_glove_sweep(state.start, batch, options))
    else:
        for_glove, for_experts = state.accumulators
        glove, for_glove = _sampled_epoch(state, loss, state.start, for_glove, batch, options)
        state = state._replace(start=glove, accumulators=(for_glove, for_experts))
    return state, _errors(state.start, batch, options).sum() / batch.cell_count


def begin_em(state: State, batch: Batch, options: PaperOptions) -> tuple[State, None]:
    """Makes the K experts from the GloVe fit, and the gate's inputs."""
    glove = state.start
    svd = weighted_svd(glove.entity_vectors[0], glove.word_vectors[0], batch.has_words)
    inputs = gate_inputs(batch.pretrained, derived=svd.word_vectors * jnp.sqrt(svd.singular_values))
    if options.solver == "als":  # ALS leaves the axes and their scales arbitrary.
        glove = glove._replace(
            entity_vectors=glove.entity_vectors @ svd.entity_map,
            word_vectors=svd.word_vectors[None],
        )
    experts = moe_glove.split_into_experts(glove, options.experts)

    if options.independent_starts:  # The notebook trains K small GloVe models from random vectors.
        noise = jax.random.normal(_epoch_key(state), experts.entity_vectors.shape)
        experts = jax.lax.fori_loop(
            0,
            options.expert_epochs,
            lambda _, experts: _glove_sweep(experts, batch, options),
            experts._replace(entity_vectors=noise),
        )
    errors = _errors(experts, batch, options)
    return state._replace(experts=experts, errors=errors, gate_inputs=inputs), None


def assign_words(state: State, batch: Batch, options: PaperOptions) -> tuple[State, None]:
    """Takes the E-step, and then the gate's M-step."""
    if options.e_step is None:
        responsibilities = moe_glove.e_step(state.errors)
    else:
        responsibilities = options.e_step(state.errors, state.gate)
    params, optimizer_state, gate = train_gate(
        params=state.gate_params,
        optimizer_state=state.gate_optimizer,
        vectors=state.gate_inputs,
        responsibilities=responsibilities,
        word_count=responsibilities.shape[1],
        options=options,
    )
    distances = jnp.abs(gate - state.gate).sum(axis=0)
    state = state._replace(
        gate=gate,
        gate_params=params,
        gate_optimizer=optimizer_state,
        change=distances.mean() / 2,  # A word that changes experts has a distance of 2.
    )
    return state, None


def experts_epoch(state: State, batch: Batch, options: PaperOptions) -> tuple[State, Array]:
    """Runs an epoch of the experts' M-step. The loss is Σ g·ε per non-zero cell."""

    def loss(rows: Expert, cells: Cells, words: Array) -> Array:
        gate = state.gate[:, words]
        return moe_glove.expert_loss(rows, gate, cells, cell_loss=options.cell_loss).sum()

    if options.solver == "als":
        experts = _experts_sweep(state.experts, state.gate, batch, options)
    else:
        for_glove, for_experts = state.accumulators
        experts, for_experts = _sampled_epoch(
            state, loss, state.experts, for_experts, batch, options
        )
        state = state._replace(accumulators=(for_glove, for_experts))
    errors = _errors(experts, batch, options)
    loss_per_cell = jnp.sum(state.gate * errors) / batch.cell_count
    return state._replace(experts=experts, errors=errors), loss_per_cell


def objective(state: State, batch: Batch, options: PaperOptions) -> Float[Array, ""]:
    """Returns the free energy. A round lowers it, as far as the gate can learn S."""
    return moe_glove.free_energy(_errors(state.experts, batch, options), state.gate)


def _epoch_key(state: State) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.epoch)


# The errors ε


def _errors(experts: Expert, batch: Batch, options: PaperOptions) -> Float[Array, "K V"]:
    """Returns ε. The paper sums it over the non-zero cells, and the notebook over every cell."""

    def cell_error(prediction: Array, count: Array) -> Array:
        error = (options.cell_loss or moe_glove.squared_residual)(prediction, count)
        return error * moe_glove.glove_weight(count) if options.weighted_errors else error

    if options.solver != "als":
        return _add_errors(jnp.zeros_like(experts.word_biases), experts, batch.cells, cell_error)

    # Take the errors as if every cell were zero, and then correct them for the non-zero cells.
    def correction(prediction: Array, count: Array) -> Array:
        return cell_error(prediction, count) - cell_error(prediction, 0 * count)

    if why_not_als(options):  # Your own or an edited loss has no closed form over the zero cells.
        errors = als.plain_errors_of_zeros(experts, batch.has_words, cell_error)
    else:
        weight_of_zero_cell = cell_error(prediction=jnp.ones(()), count=jnp.zeros(()))  # r² is 1.
        errors = weight_of_zero_cell * als.errors_of_zeros(experts, batch.has_words)
    return _add_errors(errors, experts, batch.cells, correction)


def _add_errors(
    errors: Float[Array, "K V"], experts: Expert, cells: Cells, cell_loss: moe_glove.CellLoss
) -> Float[Array, "K V"]:
    """Adds the `expert_errors` of `cells` to `errors`, a block of cells at a time."""

    def add_block(total: Array, start: Array | int, size: int) -> Array:
        block = jax.tree.map(lambda field: jax.lax.dynamic_slice_in_dim(field, start, size), cells)
        return total + moe_glove.expert_errors(experts, block, cell_loss=cell_loss)

    def add_whole_block(number: Array, total: Array) -> Array:
        return add_block(total, number * block_size, block_size)

    block_size = min(_BLOCK_CELLS, len(cells.counts))
    whole_blocks, rest = divmod(len(cells.counts), block_size)
    total = jax.lax.fori_loop(0, whole_blocks, add_whole_block, errors)
    return add_block(total, whole_blocks * block_size, rest) if rest else total


# The paper's solver: descent on sampled cells, by a kernel until a loss has been edited


def why_not_the_kernel() -> str:
    """Returns why the plain equations give a minibatch's gradients, or "" if the kernel does."""
    edits = describe_edits((*OF_GLOVE, *OF_EXPERTS))
    return f"you have edited {edits}" if edits else ""


def _sampled_epoch(
    state: State,
    loss: minibatches.Loss,
    experts: Expert,
    optimizer_state: optax.OptState,
    batch: Batch,
    options: PaperOptions,
) -> tuple[Expert, optax.OptState]:
    return minibatches.epoch(
        _epoch_key(state),
        loss,
        experts,
        optimizer_state,
        batch.cells,
        batch.row_starts,
        options,
        use_kernel=not why_not_the_kernel(),
    )


# The notebook's solver: ALS, or its plain form once a loss has been replaced or edited


def why_not_als(options: PaperOptions) -> str:
    """Returns why the plain equations train in spite of solver="als", or "" if ALS trains."""
    if options.cell_loss is not None:
        return "the cell_loss is your own"
    edits = describe_edits(OF_EXPERTS)
    return f"you have edited {edits}" if edits else ""


def _experts_sweep(experts: Expert, gate: Array, batch: Batch, options: PaperOptions) -> Expert:
    """Lowers `expert_loss` over every cell, by one step for the words and one for the entities."""
    ridge = options.regularization
    if why_not_als(options):
        loss = functools.partial(moe_glove.expert_loss, cell_loss=options.cell_loss)
        return als.plain_sweep(loss, experts, gate, batch.has_words, batch.cells, ridge)
    assert batch.log_counts is not None
    return als.sweep(experts, gate, batch.has_words, batch.log_counts, ridge)


def _glove_sweep(experts: Expert, batch: Batch, options: PaperOptions) -> Expert:
    """Takes a sweep of GloVe for each expert.

    ALS can't weight a cell by f, so its GloVe is an expert that has every word. But if the user has
    edited `glove_loss` or f, the plain form minimises `glove_loss` itself.
    """
    every_word = jnp.ones(1)
    edits_to_glove_alone = set(edited_functions(OF_GLOVE)) - set(edited_functions(OF_EXPERTS))
    if not edits_to_glove_alone:
        return _experts_sweep(experts, every_word, batch, options)

    def loss(experts: Expert, weights: Float[Array, "K 1"], cells: Cells) -> Float[Array, " K"]:
        glove_loss = functools.partial(moe_glove.glove_loss, cell_loss=options.cell_loss)
        return weights[:, 0] * jax.vmap(glove_loss, in_axes=(0, None))(experts, cells)

    ridge = options.regularization
    return als.plain_sweep(loss, experts, every_word, batch.has_words, batch.cells, ridge)


# Before and after training


def init(rng: np.random.Generator, data: Data, options: PaperOptions) -> State:
    """Returns the state before training: a random GloVe model and gate, and experts of zeros."""
    require(data.vectors is None, "The paper's method reads only words. Leave out the vectors.")
    require(data.start is None, "The paper's method does not support warm starts. Leave out start.")
    require(
        options.cell_loss is not None or (data.counts.data != 1).any(),
        "Every count is 1, whose log is 0, so the paper's method has nothing to fit.",
    )
    entity_count, word_count = data.counts.shape
    total_dim = options.total_dim

    def zero_experts(count: int) -> Expert:
        return Expert(
            entity_vectors=host_zeros(count, entity_count, total_dim // count),
            word_vectors=host_zeros(count, word_count, total_dim // count),
            entity_biases=host_zeros(count, entity_count),
            word_biases=host_zeros(count, word_count),
        )

    def random_vectors(rows: int) -> Array:
        scale = moe_glove.INITIAL_LENGTH * total_dim**-0.5
        return host_array(scale * rng.standard_normal((1, rows, total_dim), np.float32))

    glove = zero_experts(1)._replace(
        entity_vectors=random_vectors(entity_count), word_vectors=random_vectors(word_count)
    )
    experts = zero_experts(options.experts)
    accumulators: tuple[optax.OptState, ...] = ()
    if options.solver == "adagrad":
        accumulators = (
            minibatches.init_optimizer(glove, options),
            minibatches.init_optimizer(experts, options),
        )
    key = rng.integers(2**32, size=2, dtype=np.uint32)
    input_dim = data.word_vectors.shape[1] or total_dim
    gate_params = moe_glove.random_gate_params(rng, input_dim, options)
    return State(
        epoch=host_array(0, np.int32),
        key=host_array(key, np.uint32),
        start=glove,
        experts=experts,
        accumulators=jax.device_get(accumulators),
        errors=host_zeros(options.experts, word_count),
        gate=host_array(np.full((options.experts, word_count), 1 / options.experts)),
        gate_params=gate_params,
        gate_optimizer=init_gate_optimizer(gate_params, options),
        gate_inputs=host_zeros(word_count, input_dim),
        change=host_array(1),
        fingerprint=host_array(fingerprint(data.counts)),
    )


def prepare(data: Data, options: PaperOptions, mesh: Mesh) -> Batch:
    """Puts the non-zero cells and the pre-trained word vectors on the devices."""
    cells = data.cells()
    log_counts = None
    if options.solver == "als":
        log_counts = Matrix.of(make_targets(data.counts, "log"), mesh)
    return Batch(
        cells=to_devices(cells, mesh, REPLICATED),
        row_starts=to_devices(data.counts.indptr, mesh, REPLICATED),
        pretrained=to_devices(data.word_vectors, mesh, REPLICATED),
        log_counts=log_counts,
    )


def finish(state: State, data: Data, options: PaperOptions) -> Fitted:
    """Makes each expert a facet, just as it is."""
    experts = state.experts
    require(experts.entity_vectors.any(), "This state has no experts yet. Train it further.")
    gate = np.asarray(state.gate)
    zero_weight = options.zero_weight
    if options.solver == "adagrad":  # This is the weight that sampling gives an average zero cell.
        zero_weight *= options.negatives * data.counts.nnz / np.prod(data.counts.shape)
    fold_in = FoldIn(
        target="log" if options.cell_loss is None else "own loss",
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
        fold_in=fold_in,
        raw_vectors=np.hstack(list(experts.entity_vectors)),
        gate=gate,
        salience=np.full(len(data.words), 1 / len(data.words), np.float32),
        claims=(gate > 0.5).astype(np.float32),
        word_vectors=np.hstack(list(experts.word_vectors)),
        errors=np.asarray(state.errors),
    )
