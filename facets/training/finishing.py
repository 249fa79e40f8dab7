"""From a trained state to a model. In NumPy: it runs once, and would not repay a compilation."""

import dataclasses
from typing import NamedTuple

import jax
import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from embedcore.errors import require
from embedcore.mesh import to_host
from embedcore.search import top_k, unit_rows
from facets.data import Data, document_frequency
from facets.encoder import Encoder, expert_vectors
from facets.experts import Expert
from facets.mentions import Mentions
from facets.model import Model
from facets.options import Options
from facets.seeds import seed_columns
from facets.solvers.projection import regress_words, separating_map
from facets.targets import fingerprint, inverse_frequency, make_targets, with_values
from facets.training.blending import blending_map
from facets.training.state import State, resize_entities

_NAMING_WORDS = 3
_KEY_WORDS = 256  # Of each facet, for `Model.explain`.


class _Fitted(NamedTuple):
    """What differs between the recipes."""

    encoder: Encoder
    vectors: np.ndarray  # [N, D]
    word_vectors: np.ndarray  # [K, V, d]
    errors: np.ndarray
    gate: np.ndarray
    salience: np.ndarray


def finish(state: State, data: Data, options: Options) -> Model:
    """The model that a trained state holds. Its vectors come from `state.experts`.

    Args:
        state: The last one that `train` yielded, or one of your own making.
        data: What it was trained on. Other data is refused.
        options: Those that it was trained with.
    """
    options, state = options.with_room_for(data.taught), to_host(state)
    targets = make_targets(data.counts, options.target, inverse_frequency(data.counts))
    _require_match(state, data, targets, options)
    state = resize_entities(state, len(data.entities))
    finisher = {"anchored": _anchored, "projected": _projected, "separate": _separate}
    fitted = finisher[options.recipe](state, data, targets, options)

    ranked = [top_k(gate**4 * fitted.salience, _KEY_WORDS) for gate in fitted.gate]
    names, columns = options.named_facets(data.taught), seed_columns(data, options.seeds)
    for facet in range(len(names), options.experts):
        name = "-".join(data.words[word] for word in ranked[facet][:_NAMING_WORDS])
        is_readable = options.recipe == "anchored" and not name.replace("-", "").isdecimal()
        names.append(name if is_readable and name not in names else f"facet {facet}")
    known_seeds = [[seed for seed, own in columns.get(name, {}).items() if own] for name in names]
    return Model(
        entities=data.entities,
        words=data.words,
        facet_names=tuple(names),
        vectors=fitted.vectors,
        word_vectors=_joined(fitted.word_vectors),
        gate=fitted.gate,
        errors=fitted.errors,
        _salience=fitted.salience,
        _encoder=fitted.encoder,
        tokenizer=data.tokenizer,
        naming=data.naming,
        seeds=tuple(map(tuple, known_seeds)),
        converged=bool(np.asarray(state.change) < options.tolerance) if options.tolerance else None,
        _mentions=Mentions.of(data.counts, np.unique(np.concatenate(ranked))),
    )


def _require_match(state: State, data: Data, targets: sparse.csr_array, options: Options) -> None:
    (count, rows, dim), (entities, words) = state.experts.entity_vectors.shape, targets.shape
    require(
        (count, count * dim, state.growth is not None)
        == (options.experts, options.total_dim, options.recipe == "anchored"),
        "This state was made with other options. Finish it with those that init was given.",
    )
    mass = np.ones(entities, np.float32) @ with_values(targets, targets.data**2)
    is_untouched = not state.word_mass.any()  # As when a loop of one's own set the experts.
    is_alike = entities <= rows < entities + jax.device_count() and len(state.word_mass) == words
    if is_alike and not is_untouched:
        is_alike = np.allclose(state.word_mass, mass, rtol=1e-3, atol=1e-6)
    if is_alike and state.fingerprint is not None:
        is_alike = np.allclose(state.fingerprint, fingerprint(data.counts), 1e-4, 1e-3)
    require(
        is_alike,
        "This state was trained on other data. Finish it with the data that train was given.",
    )
    require(
        state.experts.entity_vectors.any() or not is_untouched,
        "This state has no experts yet. Train it past start_epochs first."
        if mass.any() or options.target != "log"
        else 'Every count is 1, whose log is 0, so there is nothing to fit. Use target="tfidf".',
    )


def _separate(state: State, data: Data, _: sparse.csr_array, options: Options) -> _Fitted:
    identity = np.eye(options.total_dim, dtype=np.float32)
    encoder = _encoder(state.experts, np.asarray(state.gate), identity, data, options)
    encoder, vectors = _calibrated(encoder, _joined(state.experts.entity_vectors), data)
    tables = map(np.asarray, (state.experts.word_vectors, state.errors, state.gate))
    return _Fitted(encoder, vectors, *tables, _salience(state, data, options))  # type: ignore[call-arg]


def _projected(state: State, data: Data, _: sparse.csr_array, options: Options) -> _Fitted:
    axes, gate = _joined(state.axes), np.asarray(state.gate)
    apart = separating_map(axes, options.separation)
    entity_map = np.asarray(state.entity_map) @ axes @ apart
    encoder = _encoder(state.start, np.ones_like(gate[:1]), entity_map, data, options)
    encoder, vectors = _calibrated(encoder, _joined(state.experts.entity_vectors) @ apart, data)
    entities, words = (np.asarray(table[0]) for table in state.start[:2])
    word_vectors, errors = regress_words(
        lambda table: words @ (entities.T @ table), vectors, len(gate), np.asarray(state.word_mass)
    )
    return _Fitted(encoder, vectors, word_vectors, errors, gate, _salience(state, data, options))


def _anchored(state: State, data: Data, targets: sparse.csr_array, options: Options) -> _Fitted:
    assert state.growth is not None
    described, entity_map = np.diff(data.counts.indptr) > 0, np.asarray(state.entity_map)
    context = unit_rows(np.asarray(state.start.entity_vectors[0]) @ entity_map)[described]
    experts, words = (
        np.asarray(state.experts.entity_vectors)[:, described],
        state.experts.word_vectors,
    )
    named = len(options.named_facets(data.taught))
    # Counting one entity more keeps identical entities from vanishing.
    mean = context.mean(axis=0)
    centre = mean * (len(context) / (len(context) + 1))
    with threadpool_limits(1, "blas"):  # Threads slow its many small decompositions.
        of_context, of_experts = np.split(blending_map(context - centre, experts, named), 2)
    raw = np.zeros((len(described), options.total_dim), np.float32)
    raw[described] = (context - centre) @ of_context + _joined(experts) @ of_experts

    # An expert is its own sums, plus a map of the context, less their mean.
    own, axes = expert_vectors(targets, np.asarray(words))[described], _joined(state.axes)
    offset = -centre @ of_context - (own.mean(axis=0) + mean @ axes) @ of_experts
    of_context = of_context + axes @ of_experts
    encoder = _encoder(state.start, np.ones_like(state.gate[:1]), entity_map, data, options)
    blend = np.vstack([of_context, of_experts, offset])
    encoder = dataclasses.replace(encoder, expert_words=np.asarray(words), blend=blend)
    encoder, vectors = _calibrated(encoder, raw, data)

    mass = np.asarray(state.word_mass)
    word_vectors, errors = regress_words(targets.T.dot, vectors, options.experts, mass)
    shares = np.asarray(state.growth.responsibilities + 1e-6 * (state.gate + 1e-6))
    gate = shares / shares.sum(axis=0)
    lengths = np.linalg.norm(words, axis=-1)
    weights = np.sum(gate * lengths / np.sqrt(lengths**2 @ mass + 1e-30)[:, None], axis=0)
    salience = weights * np.sqrt(document_frequency(data.counts), dtype=np.float32)
    return _Fitted(encoder, vectors, word_vectors, errors, gate, salience)


def _salience(state: State, data: Data, options: Options) -> np.ndarray:
    weights = np.asarray(state.word_weights)
    if not options.balanced:
        return weights
    return weights**0.75 * document_frequency(data.counts).astype(np.float32) ** 0.25


def _calibrated(encoder: Encoder, raw: np.ndarray, data: Data) -> tuple[Encoder, np.ndarray]:
    described = np.diff(data.counts.indptr) > 0
    encoder = encoder.calibrated(raw[described])
    return encoder, encoder.normalized(raw * described[:, None])


def _encoder(
    fitted: Expert, word_weights: np.ndarray, entity_map: np.ndarray, data: Data, options: Options
) -> Encoder:
    """What embeds new entities with the words of `fitted`, before it is calibrated."""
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


def _joined(blocks: jax.Array | np.ndarray) -> np.ndarray:
    """[K, rows, d] as [rows, K·d]."""
    return np.concatenate(list(blocks), axis=1)
