"""The default recipe of version 0.1: each expert is a subspace of the starting fit.

The M-step is exact: it keeps as much of the gate's words as a subspace can. The balanced E-step
evens the experts' loads, and minimises nothing, so a round has no one objective.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float

from facets.batch import Batch
from facets.options import Options
from facets.solvers.als import across_devices
from facets.solvers.projection import Basis, denoised, project
from facets.training import balancing, separate, start
from facets.training.state import State

e_step = separate.e_step


def begin(state: State, batch: Batch, options: Options) -> State:
    basis = _basis(state, batch, options)
    if options.e_step or not options.balanced:  # The first E-step needs errors.
        return separate.begin_from(basis, state, batch, options)
    state = start.with_gate_inputs(state, basis, batch)
    return state._replace(word_weights=balancing.word_weights(basis))


def m_step(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, ""]]:
    """Projects the starting fit onto the subspace that best keeps each expert's words."""
    basis = _basis(state, batch, options)
    weights = start.entity_weights(state, batch, options)
    mass = across_devices(batch.by_word.total(lambda t, u, _: u * t**2, weights))
    experts, axes, errors = project(state.start, basis, state.gate, mass)
    kept = balancing.relative(errors, mass) if options.balanced else errors
    state = state._replace(experts=experts, entity_map=basis.entity_map, axes=axes, errors=kept)
    return state, jnp.sum(state.gate * errors)


def _basis(state: State, batch: Batch, options: Options) -> Basis:
    noisy = start.basis(state, batch, options)
    row_mass = batch.word_mass.sum() / across_devices(batch.described.sum())
    return denoised(noisy, row_mass) if options.denoise else noisy
