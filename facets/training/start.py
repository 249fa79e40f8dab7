"""The starting fit: one expert with all the dimensions, from which every recipe begins."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facets.batch import Batch
from facets.experts import Expert, glove_weight
from facets.gate import gate_inputs
from facets.options import Options
from facets.solvers import adagrad, als
from facets.solvers.projection import Basis, principal_basis
from facets.training.state import State


def epoch(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, ""]]:
    """One pass over the cells, and the squared error that it leaves."""
    if options.solver == "adagrad":
        single, sums = adagrad.epoch(
            epoch_key(state), state.start, state.accumulators[0], None, batch.by_entity, options
        )
        state = state._replace(start=single, accumulators=(sums, state.accumulators[1]))
        return state, word_errors(single, batch, options).sum()
    weights = entity_weights(state, batch, options)
    single, gain = als.sweep(state.start, jnp.ones_like(state.gate[:1]), weights, batch, options)
    if options.biases:
        return state._replace(start=single), word_errors(single, batch, options).sum()
    return state._replace(start=single), batch.word_mass.sum() - gain


def entity_weights(state: State, batch: Batch, options: Options) -> Float[Array, " N"]:
    if options.reweight_entities and options.solver == "als":
        return als.novelty_weights(state.start, batch.described)
    return batch.described


def basis(state: State, batch: Batch, options: Options) -> Basis:
    """The principal axes of the starting fit, for the recipes whose experts share it."""
    return principal_basis(state.start, entity_weights(state, batch, options))


def with_gate_inputs(state: State, basis: Basis, batch: Batch) -> State:
    """Gives the gate its word vectors. Those that are not pre-trained come from `basis`."""
    derived = basis.word_vectors * jnp.sqrt(basis.spectrum)
    inputs = gate_inputs(batch.word_vectors, derived, batch.hints.contexts, batch.is_word)
    return state._replace(gate_inputs=inputs, word_mass=batch.word_mass)


def word_errors(experts: Expert, batch: Batch, options: Options) -> Float[Array, "K V"]:
    if options.weighted_errors:  # A zero cell weighs as a count of 1 does.
        zero_weight = options.zero_weight * glove_weight(jnp.ones(()))
        return als.word_errors(experts, batch, zero_weight, lambda log: glove_weight(jnp.exp(log)))
    # The paper's ε leaves out the sampled zero cells.
    return als.word_errors(experts, batch, options.zero_weight if options.solver == "als" else 0)


def epoch_key(state: State) -> Array:
    return jax.random.fold_in(jax.random.wrap_key_data(state.key, impl="threefry2x32"), state.epoch)
