"""From data to a model: `fit` is `init`, `train` and `finish`."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import jax
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX will call, so that it can be limited)
from jax.sharding import Mesh
from threadpoolctl import ThreadpoolController

from embedcore.errors import DivergenceError
from embedcore.mesh import place, to_host
from embedcore.progress import Progress
from facets.batch import prepare, training_mesh
from facets.data import Data
from facets.labels import Label
from facets.model import Model
from facets.options import Options
from facets.solvers.ragged import block_shape
from facets.training.em import step
from facets.training.finishing import finish
from facets.training.state import State, init, resize_entities, state_specs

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
    for latest, _ in train(state, data, options):
        state = latest
    return finish(state, data, options)


def train(
    state: State, data: Data, options: Options, *, mesh: Mesh | None = None
) -> Iterator[tuple[State, Progress]]:
    """Yields after each of the remaining epochs. Copy a state to keep it: the next reuses it."""
    batch = prepare(data, options, mesh=mesh)
    state = resize_entities(to_host(state), len(batch.described))
    first = int(state.epoch)
    state = jax.tree.map(
        lambda leaf, spec: place(leaf, batch.mesh, spec), state, state_specs(state)
    )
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
        progress = Progress(epoch, options._epochs, loss, data.counts.nnz)
        yield resize_entities(state, len(data.entities)), progress


def estimate_memory(data: Data, options: Options) -> int:
    """About how many bytes a fit needs on each device."""
    options, mesh = options.with_room_for(data.taught), training_mesh(options)
    chunks, length = block_shape(mesh.devices.flat[0].platform)
    (entities, words), dim = data.counts.shape, options.total_dim + 2 * options.experts
    cells = (4 + 4 / length) * data.counts.nnz / mesh.size
    tables = 14 * dim * (entities / mesh.size + words) + options.experts * dim * (words + 4 * dim)
    gate = words * (options.gate_hidden + 4 * data.word_vectors.shape[1])
    batch = 6 * options.batch_size * (1 + options.negatives) if options.solver == "adagrad" else 0
    block = min(chunks * length, data.counts.nnz)
    return int(4 * (cells + tables + gate + (2 * block + batch) * dim))
