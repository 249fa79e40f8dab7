"""From data to a model: `fit` is `init`, `train` and `finish`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX will call, so that it can be limited)
from jax.sharding import Mesh
from threadpoolctl import ThreadpoolController

from embedcore.errors import DivergenceError, require
from embedcore.mesh import place, to_host
from embedcore.progress import Progress
from facets.batch import chosen_block, make_batch, training_mesh
from facets.data import Data
from facets.labels import Label
from facets.model import Model
from facets.options import Options
from facets.room import can_pad
from facets.training.em import step
from facets.training.finishing import finish
from facets.training.state import State, init, resize_entities, resize_words, state_specs

_DIVERGED = 1e6  # Times the error of predicting nothing.

_compiled_step = jax.jit(step, static_argnames="options", donate_argnames="state")


def fit(
    key: jax.Array,
    data: Data,
    options: Options | None = None,
    *,
    taught: Mapping[str, Mapping[Any, Label]] | None = None,
) -> Model:
    """Trains a mixture of experts by EM (Alshaikh et al., COLING 2020), on every device.

    Args:
        key: A JAX random key.
        data: The entities' word counts.
        options: By default `Options()`, our recipe.
        taught: Facets to learn from a few labels, as in {"colour": {"sku-1": "red", ...}}. They
            come after the seeded facets. A facet may be both.

    Example:
        >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
        >>> fit(jax.random.key(0), data, Options(experts=2, total_dim=4)).vectors.shape
        (4, 4)
    """
    options, data = options or Options(), data.with_taught(taught or {})
    state = init(key, data, options)
    for latest, _ in padded_epochs(state, data, options):
        state = latest
    return finish(unpadded(state, data, options), data, options)


def train(
    state: State, data: Data, options: Options, *, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """Yields after each of the remaining epochs. Copy a state to keep it: the next reuses it."""
    mesh = mesh or training_mesh(options)
    for padded, progress in padded_epochs(state, data, options, mesh):
        if can_pad(options):
            yield _compiled_trim(padded, data.counts.shape, mesh.size), progress
        else:
            yield resize_entities(padded, len(data.entities)), progress


def unpadded(state: State, data: Data, options: Options) -> State:
    """A state from `padded_epochs`, on the host and in the shapes that `init` gave it."""
    return _trimmed(to_host(state), data.counts.shape, training_mesh(options).size)


def _trimmed(state: State, shape: tuple[int, int], devices: int) -> State:
    state = resize_entities(state, -(-shape[0] // devices), devices)
    return resize_words(resize_entities(state, shape[0]), shape[1])


_compiled_trim = jax.jit(_trimmed, static_argnums=(1, 2))


def padded_epochs(
    state: State, data: Data, options: Options, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """`train`, but faster for a caller who needs few of the states: they keep their padding."""
    require(
        len(state.word_mass) == len(data.words),
        "This state was made for other data. Train it on the data that init was given.",
    )
    mesh = mesh or training_mesh(options)
    batch, devices = make_batch(data, options, mesh, can_pad(options)), mesh.size
    state = resize_entities(to_host(state), -(-len(data.entities) // devices) * devices)
    state = resize_entities(state, len(batch.described) // devices, devices)
    state, first = resize_words(state, len(batch.word_mass)), int(state.epoch)
    state = jax.tree.map(lambda leaf, spec: place(leaf, mesh, spec), state, state_specs(state))
    # So that more rounds need no compilation.
    of_a_step = dataclasses.replace(options, rounds=min(options.rounds, 1))
    thread_pools = ThreadpoolController()
    for epoch in range(first + 1, options._epochs + 1):
        # After each small decomposition, BLAS's idle threads would spin on the devices' cores.
        with thread_pools.limit(limits=1, user_api="blas"):
            state, info = jax.block_until_ready(_compiled_step(state, batch, of_a_step))
        loss = float(info.loss)
        if not loss < _DIVERGED:
            remedy = "Raise regularization" if options.solver == "als" else "Lower learning_rate"
            if not np.isfinite(float(info.confidence)):
                remedy = "Lower gate_learning_rate"
            raise DivergenceError(f"Training diverged in epoch {epoch} (loss {loss:g}). {remedy}.")
        yield state, Progress(epoch, options._epochs, loss, data.counts.nnz)


def estimate_memory(data: Data, options: Options) -> int:
    """About how many bytes a fit needs on each device."""
    options, mesh = options.with_room_for(data.taught), training_mesh(options)
    chunks, length = chosen_block(options, mesh)
    (entities, words), dim = data.counts.shape, options.total_dim + 2 * options.experts
    cells = (4 + 4 / length) * data.counts.nnz / mesh.size
    tables = 14 * dim * (entities / mesh.size + words) + options.experts * dim * (words + 4 * dim)
    gate = words * (options.gate_hidden + 4 * data.word_vectors.shape[1])
    batch = 6 * options.batch_size * (1 + options.negatives) if options.solver == "adagrad" else 0
    block = min(chunks * length, data.counts.nnz)
    return int(4 * (cells + tables + gate + (2 * block + batch) * dim))
