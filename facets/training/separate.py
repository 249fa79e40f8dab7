"""The paper's recipe: each expert is a fit of its own, to the words that the gate gives it.

A round lowers `facets.free_energy`, Σ g·ε + Σ g·log g. The E-step's softmax(−ε) is the g that
minimises it, and the experts' M-step lowers its first term. That holds as far as the gate can
learn its targets, and not with `balanced=True`, whose E-step minimises nothing.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from embedcore.mesh import AXIS
from facets.batch import Batch
from facets.experts import Expert, cut
from facets.experts import e_step as papers_e_step
from facets.options import Options
from facets.solvers import adagrad, als
from facets.solvers.projection import Basis, principal_basis
from facets.training import balancing, start
from facets.training.state import State


def begin(state: State, batch: Batch, options: Options) -> State:
    """Deals the dimensions of the starting fit to the experts."""
    return begin_from(principal_basis(state.start, batch.described), state, batch, options)


def begin_from(basis: Basis, state: State, batch: Batch, options: Options) -> State:
    state, single = start.with_gate_inputs(state, basis, batch), state.start
    if options.balanced:
        state = state._replace(word_weights=balancing.word_weights(basis))
    if options.solver == "als":  # It leaves the axes arbitrary, and their scales too.
        vectors = single.entity_vectors @ basis.entity_map, basis.word_vectors[None]
        single = Expert(*vectors, *single[2:])
    experts = cut(single, len(state.gate))
    if options.independent_starts:
        experts = _fitted_alone(experts, state, batch, options)
    return state._replace(experts=experts, errors=start.word_errors(experts, batch, options))


def _fitted_alone(like: Expert, state: State, batch: Batch, options: Options) -> Expert:
    """Experts that each fit all the words, from random vectors of their own."""
    key = jax.random.fold_in(start.epoch_key(state), jax.lax.axis_index(AXIS))
    noise = jax.random.normal(key, like.entity_vectors.shape) * batch.described[:, None]
    everything = jnp.ones_like(state.gate)
    return jax.lax.fori_loop(
        0,
        options.expert_epochs,
        lambda _, experts: als.sweep(experts, everything, batch.described, batch, options)[0],
        like._replace(entity_vectors=noise),
    )


def e_step(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, "K V"]]:
    """S = softmax(−ε), unless the options replace it."""
    if options.e_step:
        return state, options.e_step(state.errors, state.gate)
    if options.balanced:
        return state, balancing.e_step(state, batch, options)
    return state, papers_e_step(state.errors)


def m_step(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, ""]]:
    """An epoch in which expert k lowers Σ_j g[k,j]·ε[k,j]."""
    if options.solver == "als":
        experts, _ = als.sweep(state.experts, state.gate, batch.described, batch, options)
    else:
        unchanged, sums = state.accumulators
        experts, sums = adagrad.epoch(
            start.epoch_key(state), state.experts, sums, state.gate, batch.by_entity, options
        )
        state = state._replace(accumulators=(unchanged, sums))
    errors = start.word_errors(experts, batch, options)
    kept = balancing.relative(errors, batch.word_mass) if options.balanced else errors
    return state._replace(experts=experts, errors=kept), jnp.sum(state.gate * errors)
