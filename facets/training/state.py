"""What training carries from one epoch to the next, and how it lies on the devices."""

import warnings
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import PartitionSpec
from jaxtyping import Array, Float, Int, UInt32

from embedcore.errors import require
from embedcore.mesh import AXIS, REPLICATED
from facets.data import Data
from facets.experts import Expert
from facets.gate import GateParams, init_gate
from facets.hints import used_contexts
from facets.options import Options
from facets.seeds import explain_unknown, unknown_seeds
from facets.solvers import adagrad
from facets.targets import fingerprint


class Growth(NamedTuple):
    """The state that only the default recipe has. `facets.training.anchored` defines it."""

    anchors: Float[Array, "K V d"]
    nearness: Float[Array, "K V"]
    centroids: Float[Array, "K V d"]
    responsibilities: Float[Array, "K V"]


class State(NamedTuple):
    """A pytree of all that a fit has learned. Its field names are part of the checkpoint format."""

    epoch: Int[Array, ""]  # Epochs finished: those of the start, then those of every round.
    key: UInt32[Array, " 2"]
    start: Expert  # The single-expert fit, with a leading axis of 1.
    experts: Expert
    accumulators: tuple[Expert, ...]  # Adagrad's, for `start` and `experts`; none under ALS.
    entity_map: Float[Array, "D D"]  # From `start` to its principal basis.
    axes: Float[Array, "K D d"]  # From that basis to each expert, if the experts share it.
    errors: Float[Array, "K V"]  # ε, as the recipe defines it.
    gate: Float[Array, "K V"]
    gate_params: GateParams
    gate_optimizer: Any
    gate_inputs: Float[Array, "V P"]
    word_weights: Float[Array, " V"]  # How much each word matters to the gate; it sums to 1.
    word_mass: Float[Array, " V"]  # The batch's, for `finish`.
    growth: Growth | None = None
    change: Float[Array, ""] | None = None  # The share of the words that the last E-step moved.
    fingerprint: Float[Array, " 4"] | None = None  # Of the counts, for `finish` to check.


def init(key: Array, data: Data, options: Options) -> State:
    """A random state, of NumPy arrays. It warns of seeds that the vocabulary lacks.

    >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
    >>> init(jax.random.key(0), data, Options(experts=2, total_dim=6)).experts.word_vectors.shape
    (2, 4, 3)
    """
    options = options.with_room_for(data.taught)
    _check_seeds(data, options)
    key_data = np.asarray(jax.random.key_data(key))
    rng = np.random.default_rng(key_data)
    (entities, words), count, dim = data.counts.shape, options.experts, options.total_dim

    def filled(*shape: int, value: float = 0) -> Any:
        return np.full(shape, value, np.float32)

    def experts(count: int, value: float) -> Expert:
        shapes = (entities, dim // count), (words, dim // count), (entities,), (words,)
        return Expert(*(filled(count, *shape, value=value) for shape in shapes))

    def noise(rows: int, scale: float) -> Any:
        return rng.standard_normal((1, rows, dim), np.float32) * scale

    if options.solver == "als":
        start = experts(1, 0)._replace(entity_vectors=noise(entities, entities**-0.5))
        accumulators: tuple[Expert, ...] = ()
    else:
        scale = 0.3 * dim**-0.5
        start = Expert(noise(entities, scale), noise(words, scale), *experts(1, 0)[2:])
        accumulators = tuple(experts(size, adagrad.INITIAL_ACCUMULATOR) for size in (1, count))
    inputs = data.word_vectors.shape[1] or dim + used_contexts(data, options).shape[1]
    epoch_key: Any = rng.integers(2**32, size=2, dtype=np.uint32)
    gate_params, gate_optimizer = init_gate(rng, inputs, options)
    growth_shapes = [(count, words, dim // count), (count, words)] * 2
    growth = Growth(*(filled(*shape) for shape in growth_shapes))
    of_counts: Any = fingerprint(data.counts)
    return State(
        epoch=filled().astype(np.int32),
        key=epoch_key,
        start=start,
        experts=experts(count, 0),
        accumulators=accumulators,
        entity_map=filled(dim, dim),
        axes=filled(count, dim, dim // count),
        errors=filled(count, words),
        gate=filled(count, words, value=1 / count),
        gate_params=gate_params,
        gate_optimizer=gate_optimizer,
        gate_inputs=filled(words, inputs),
        word_weights=filled(words, value=1 / words),
        word_mass=filled(words),
        growth=growth if options.recipe == "anchored" else None,
        change=filled(value=1),
        fingerprint=of_counts,
    )


def _check_seeds(data: Data, options: Options) -> None:
    for name, unknown in unknown_seeds(data, options.seeds).items():
        has_others = len(unknown) < len(options.seeds[name]) or name in data.taught
        message = f"The facet {name!r}: {explain_unknown(data, unknown)}"
        require(has_others and options.recipe == "anchored", message)
        warnings.warn(f"{message} The facet grows from its other seeds.", stacklevel=3)


def state_specs(state: State) -> State:
    """How a state lies on the mesh: entity tables are split, and the rest is replicated."""
    split = PartitionSpec(None, AXIS)
    specs: list[Any] = [split, REPLICATED, split, REPLICATED]
    return _map_experts(lambda _: Expert(*specs), jax.tree.map(lambda _: REPLICATED, state))


def resize_entities(state: State, size: int, parts: int = 1) -> State:
    """Cuts the entity tables to `size` rows, or pads them with zeros, in each of equal `parts`."""

    def resize(table: Any) -> Any:
        if table.shape[1] == parts * size:
            return table
        count, _, *rest = table.shape
        return _resized(table.reshape(count, parts, -1, *rest), 2, size).reshape(count, -1, *rest)

    return _map_experts(
        lambda experts: experts._replace(
            entity_vectors=resize(experts.entity_vectors),
            entity_biases=resize(experts.entity_biases),
        ),
        state,
    )


def resize_words(state: State, size: int) -> State:
    """Cuts the word tables to `size` rows, or pads them with words that have no weight."""

    def resize(table: Any, axis: int = 1, fill: float = 0) -> Any:
        return _resized(table, axis, size, fill)

    return _map_experts(
        lambda experts: experts._replace(
            word_vectors=resize(experts.word_vectors), word_biases=resize(experts.word_biases)
        ),
        state,
    )._replace(
        errors=resize(state.errors),
        gate=resize(state.gate, fill=1 / len(state.gate)),
        gate_inputs=resize(state.gate_inputs, 0),
        word_weights=resize(state.word_weights, 0),
        word_mass=resize(state.word_mass, 0),
        growth=jax.tree.map(resize, state.growth),
    )


def _resized(table: Any, axis: int, size: int, fill: float = 0) -> Any:
    if (missing := size - table.shape[axis]) <= 0:
        return table[(slice(None),) * axis + (slice(size),)] if missing else table
    widths = [(0, missing * (each == axis)) for each in range(table.ndim)]
    return (np if isinstance(table, np.ndarray) else jnp).pad(table, widths, constant_values=fill)


def _map_experts(change: Any, state: State) -> State:
    accumulators = tuple(map(change, state.accumulators))
    return state._replace(
        start=change(state.start), experts=change(state.experts), accumulators=accumulators
    )
