"""From data to a model: `fit` is `init`, `train` and `finish`."""

import dataclasses
from collections.abc import Iterator

import jax
import numpy as np
import scipy.linalg  # noqa: F401  (loads the BLAS that JAX will call, so that it can be limited)
from jax.sharding import Mesh
from threadpoolctl import ThreadpoolController

from embedcore.errors import DivergenceError
from embedcore.mesh import place, to_host
from embedcore.progress import Progress
from facets.data import Data, document_frequency
from facets.encoder import Encoder
from facets.model import Model
from facets.options import Options
from facets.solvers.batch import prepare, training_mesh
from facets.solvers.projection import regress_words, separating_map
from facets.solvers.ragged import block_shape
from facets.targets import inverse_frequency
from facets.training.em import State, init, resize_entities, state_specs, step

_DIVERGED = 1e6  # Times the error of predicting nothing.

_compiled_step = jax.jit(step, static_argnames="options", donate_argnames="state")


def fit(key: jax.Array, data: Data, options: Options | None = None) -> Model:
    """Trains a model on every device.

    >>> data = Data.from_texts(["red wine", "red car", "fast car", "fast wine"])
    >>> fit(jax.random.key(0), data, Options(experts=2, total_dim=4)).vectors.shape
    (4, 4)
    """
    options = options or Options()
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
    of_a_step = dataclasses.replace(options, rounds=1)  # So that more rounds need no compilation.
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


def finish(state: State, data: Data, options: Options) -> Model:
    """The model that a trained state holds."""
    state = resize_entities(to_host(state), len(data.entities))
    encoder, described = _encoder(state, data, options), np.diff(data.counts.indptr) > 0
    fitted = state.start if options.shared else state.experts
    raw = _joined(fitted.entity_vectors) @ encoder.entity_map * described[:, None]
    encoder = encoder.calibrated(raw[described])
    vectors, mass = encoder.normalized(raw), np.asarray(state.word_mass)
    word_vectors, errors = np.asarray(state.experts.word_vectors), np.asarray(state.errors)
    if options.shared:
        word_vectors, errors = regress_words(state.start, vectors, options.experts, mass)
    salience = np.asarray(state.word_weights)
    if options.balanced:
        salience = salience**0.75 * document_frequency(data.counts).astype(np.float32) ** 0.25
    unnamed = range(len(options.seeds), options.experts)
    return Model(
        entities=data.entities,
        words=data.words,
        facet_names=(*options.seeds, *(f"facet {index}" for index in unnamed)),
        vectors=vectors,
        word_vectors=_joined(word_vectors),
        gate=np.asarray(state.gate),
        errors=errors,
        _salience=salience,
        _encoder=encoder,
    )


def _encoder(state: State, data: Data, options: Options) -> Encoder:
    """What embeds new entities, before it is calibrated."""
    fitted, word_weights = state.experts, np.asarray(state.gate)
    entity_map = np.eye(options.total_dim, dtype=np.float32)
    if options.shared:
        fitted, word_weights, axes = (
            state.start,
            np.ones_like(word_weights[:1]),
            _joined(state.axes),
        )
        entity_map = np.asarray(state.entity_map) @ axes @ separating_map(axes, options.separation)
    zero_weight = options.zero_weight
    if options.solver == "adagrad":  # The weight that sampling gives an average zero cell.
        zero_weight *= options.negatives * data.counts.nnz / np.prod(data.counts.shape)
    return Encoder(
        target=options.target,
        biases=options.biases,
        zero_weight=float(zero_weight),
        regularization=options.regularization,
        normalize=options.normalize,
        idf=inverse_frequency(data.counts),
        word_vectors=np.asarray(fitted.word_vectors),
        word_biases=np.asarray(fitted.word_biases),
        word_weights=word_weights,
        entity_map=entity_map,
        centre=np.zeros(options.total_dim, np.float32),
        softness=np.ones(options.experts, np.float32),
    )


def estimate_memory(data: Data, options: Options) -> int:
    """About how many bytes a fit needs on each device."""
    mesh = training_mesh(options)
    chunks, length = block_shape(mesh.devices.flat[0].platform)
    (entities, words), dim = data.counts.shape, options.total_dim + 2 * options.experts
    cells = (4 + 4 / length) * data.counts.nnz / mesh.size
    tables = 10 * dim * (entities / mesh.size + words) + options.experts * dim * (words + 4 * dim)
    gate = words * (options.gate_hidden + 4 * data.word_vectors.shape[1])
    batch = 6 * options.batch_size * (1 + options.negatives) if options.solver == "adagrad" else 0
    block = min(chunks * length, data.counts.nnz)
    return int(4 * (cells + tables + gate + (2 * block + batch) * dim))


def _joined(blocks: jax.Array | np.ndarray) -> np.ndarray:
    """[K, rows, d] as [rows, K·d]."""
    return np.concatenate(list(blocks), axis=1)
