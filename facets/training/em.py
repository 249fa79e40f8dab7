"""Expectation-maximisation, an epoch at a time. A recipe supplies the three steps."""

from typing import NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from embedcore.mesh import REPLICATED
from facets.batch import Batch, batch_specs
from facets.gate import gate_probabilities, train_gate
from facets.options import Options
from facets.training import anchored, projected, separate, start
from facets.training.state import State, resize_entities, state_specs


class Recipe(Protocol):
    """Its functions run inside `shard_map`: they see one device's entities, and all the words."""

    def begin(self, state: State, batch: Batch, options: Options) -> State:
        """Derives the first experts and their errors from the starting fit."""

    def e_step(self, state: State, batch: Batch, options: Options) -> tuple[State, Array]:
        """Also returns the gate's targets [K, V]: responsibilities, times the words' weights."""

    def m_step(self, state: State, batch: Batch, options: Options) -> tuple[State, Array]:
        """An epoch of the experts. Also returns their squared error."""


RECIPES: dict[str, Recipe] = {"anchored": anchored, "projected": projected, "separate": separate}


class Info(NamedTuple):
    loss: Float[Array, ""]  # Gate-weighted squared error, over that of predicting nothing.
    confidence: Float[Array, ""]  # The gate's top probability, averaged by `word_weights`.


def step(state: State, batch: Batch, options: Options) -> tuple[State, Info]:
    """One epoch. It is pure: jit it with `options` static.

    The first `start_epochs` fit a single expert. Each round after them is an E-step, the gate's
    M-step, and `expert_epochs` of the experts' M-step.

    Args:
        state: From `init`, or from the last step.
        batch: `prepare(data, options)`.

    Returns:
        The next state, whose entity tables are padded to fill the devices, and the epoch's `Info`.
    """
    recipe = RECIPES[options.recipe]

    def on_each_device(state: State, batch: Batch) -> tuple[State, Info]:
        in_rounds = state.epoch >= options.start_epochs
        state, start_error = jax.lax.cond(
            in_rounds,
            lambda: (state, jnp.float32(0)),
            lambda: start.epoch(state, batch, options),
        )
        # With no rounds, the last epoch of the start has to leave experts to finish.
        first = options.start_epochs - (options.rounds == 0)
        state = jax.lax.cond(
            state.epoch == first, lambda: recipe.begin(state, batch, options), lambda: state
        )
        state, error = jax.lax.cond(
            in_rounds,
            lambda: _round_epoch(recipe, state, batch, options),
            lambda: (state, start_error),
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


def _round_epoch(
    recipe: Recipe, state: State, batch: Batch, options: Options
) -> tuple[State, Array]:
    def open_round() -> State:
        assigned, targets = recipe.e_step(state, batch, options)
        return _with_change(state, _gate_m_step(assigned, targets, batch, options))

    is_opening = (state.epoch - options.start_epochs) % options.expert_epochs == 0
    return recipe.m_step(jax.lax.cond(is_opening, open_round, lambda: state), batch, options)


def _gate_m_step(
    state: State, targets: Float[Array, "K V"], batch: Batch, options: Options
) -> State:
    params, optimizer = train_gate(
        state.gate_params,
        state.gate_optimizer,
        state.gate_inputs,
        targets,
        options,
        batch.word_count,
    )
    gate = gate_probabilities(
        params, state.gate_inputs, options.gate and options.gate(len(targets))
    )
    return state._replace(gate=gate, gate_params=params, gate_optimizer=optimizer)


def _with_change(before: State, after: State) -> State:
    if after.change is None:
        return after
    old, new = (
        each.growth.responsibilities if each.growth else each.gate for each in (before, after)
    )
    return after._replace(change=jnp.abs(new - old).sum(axis=0) @ after.word_weights / 2)
