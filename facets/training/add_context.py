"""Finishes the default method's facets: each is its expert, plus a share of the context.

An expert keeps to one aspect, so K experts leave out much of what is in the texts. To keep the full
space complete, the context is rotated and divided among the facets, and each facet takes the share
that is most like its expert. A rotation changes no cosine of the full space. Begin with `blend`.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy import linalg

from embedcore.fingerprints import describe_edits
from facets.counts import inverse_frequency, make_targets
from facets.data import Data
from facets.digests import OF_CONTEXT, OF_POSITIONS
from facets.options import Options
from facets.query.fold_in import FoldIn
from facets.training import warm_start
from facets.training.supervision import estimate_maps, has_estimates

_SHORTEST_EXPERT = 1e-4  # An expert with shorter sums has found nothing, and is set to zero.
_SAMPLE_SIZE = 5000  # This many entities are enough to recover an exact linear relation.
_ROTATION_STEPS = 30
_RELATIVE_FLOOR = 1e-4  # Keeps a matrix of low rank from being singular.


class Experts(NamedTuple):
    """The trained experts, less what their rivals predict."""

    sums: np.ndarray  # [N, K, d]: the sums of `words`, plus a linear map of the context.
    words: np.ndarray  # [V, K, d]
    is_discovered: np.ndarray  # [K]


class Context(NamedTuple):
    """The initial fit, and the two maps that take an entity's vector in it to its context."""

    entity_vectors: np.ndarray  # [N, D]
    word_vectors: np.ndarray  # [V, D]
    entity_map: np.ndarray  # [D, D]
    joining: np.ndarray  # [D + E, D]: joins the entity's own embedding, of E numbers.


def blend(
    experts: Experts, context: Context, data: Data, options: Options
) -> tuple[FoldIn, np.ndarray]:
    """Returns the fold-in of a new entity, and the vectors [N, D] of `data` before normalising."""
    described = data.described
    experts = _scale_to_unit_length(experts, described.sum())
    fold_in = _fold_in_without_blend(experts, context, data, options)
    contexts, side_features = fold_in.context(
        context.entity_vectors @ context.entity_map, data.features
    )
    offsets = _expert_offsets(experts, side_features, fold_in.idf, data)

    positions = fold_in.positions(experts.sums).reshape(len(contexts), -1)
    features = np.hstack([contexts, positions])[described]  # [described entities, 2D]
    # Counting one entity more keeps identical entities from vanishing when they are centred.
    centre = features.sum(axis=0) / np.float32(len(features) + 1)
    features = features - centre
    earlier = None if data.start is None else warm_start.vectors(data.start, data)[described]
    weights = _blending_weights(features, experts.is_discovered, earlier, options)

    raw_vectors = np.zeros((len(described), options.total_dim), np.float32)
    raw_vectors[described] = features @ weights
    weights_and_intercept = np.vstack([weights, -centre @ weights])
    fold_in = dataclasses.replace(fold_in, expert_offsets=offsets, blend=weights_and_intercept)
    return fold_in, raw_vectors


def _scale_to_unit_length(experts: Experts, entity_count: int) -> Experts:
    """Scales each expert so that its sums have a mean squared length of 1."""
    lengths = np.sqrt(np.einsum("nkd,nkd->k", experts.sums, experts.sums) / entity_count)
    divisors = np.where(lengths < _SHORTEST_EXPERT, np.inf, lengths).astype(np.float32)[:, None]
    return experts._replace(sums=experts.sums / divisors, words=experts.words / divisors)


def _fold_in_without_blend(
    experts: Experts, context: Context, data: Data, options: Options
) -> FoldIn:
    """Returns the fold-in for new entities, complete but for the blend with the context."""
    has_embeddings = data.vectors is not None
    return FoldIn(
        target="tfidf",
        biases=False,
        zero_weight=1.0,
        regularization=options.regularization,
        normalize=options.normalize,
        idf=inverse_frequency(data.counts),
        word_vectors=context.word_vectors[None],
        word_biases=np.zeros((1, len(data.words)), np.float32),
        word_weights=np.ones((1, len(data.words)), np.float32),
        entity_map=context.entity_map,
        expert_words=experts.words.swapaxes(0, 1),
        feature_centre=data.feature_centre if has_embeddings else None,
        feature_axes=data.feature_axes(options.total_dim) if has_embeddings else None,
        joining=context.joining if has_embeddings else None,
        estimate_maps=estimate_maps(data, options) if has_estimates(data) else None,
        edited_equations=describe_edits((*OF_POSITIONS, *OF_CONTEXT)),
    )


def _expert_offsets(
    experts: Experts, side_features: np.ndarray, idf: np.ndarray, data: Data
) -> np.ndarray:
    """Returns the linear map from an entity's side features to what its sums have beyond words.

    Training applied several linear maps to all the entities at once. A regression on some entities
    recovers the one map that does the same for a new entity.
    """
    described_rows = np.flatnonzero(data.described)
    rows = described_rows[:: 1 + len(described_rows) // _SAMPLE_SIZE]
    targets = make_targets(data.counts[rows], "tfidf", idf)
    word_sums = targets @ experts.words.reshape(len(data.words), -1)
    remainder = experts.sums[rows].reshape(len(rows), -1) - word_sums
    inputs = side_features[rows].astype(np.float64)
    inverse = np.linalg.pinv(inputs.T @ inputs, rcond=1e-10, hermitian=True)
    return (inverse @ (inputs.T @ remainder)).astype(np.float32)


def _blending_weights(
    features: np.ndarray, is_discovered: np.ndarray, earlier: np.ndarray | None, options: Options
) -> np.ndarray:
    """Returns [2D, D], which takes an entity's centred context and experts to its facets.

    `features` is [N, 2D]: the context, and then each expert's positions. A warm start gives the
    `earlier` vectors [N, D], and the facets are then rotated to lie as near to them as possible.
    """
    facet_count = len(is_discovered)
    total_dim = options.total_dim
    covariance = _mean_product(features, features)
    expert_columns = np.split(np.arange(total_dim, 2 * total_dim), facet_count)

    flatteners = []  # Each is [d, d].
    links = []  # Each is [D, d]: the covariance of the context with a flattened expert.
    for columns, discovered in zip(expert_columns, is_discovered, strict=True):
        power = options.discovered_flattening if discovered else options.named_flattening
        flattener = _flattener(covariance[np.ix_(columns, columns)], power)
        flatteners.append(flattener)
        links.append(covariance[:total_dim, columns] @ flattener)

    # A facet's share is [D, d], and the K shares side by side are a rotation of the context.
    if earlier is None:
        shares = _shares_like_experts(links)
    else:
        shares = _shares_like_earlier(covariance, _mean_product(features, earlier), expert_columns)
    # This gives the shares a mean squared length of 1, like the flattened experts.
    context_scale = np.sqrt(facet_count / (np.trace(covariance[:total_dim, :total_dim]) + 1e-12))

    weights_by_facet = []
    for facet, columns in enumerate(expert_columns):
        focus = options.discovered_focus if is_discovered[facet] else options.named_focus
        expert_to_share = _nearest_rotation(links[facet].T @ shares[facet])
        weights = np.zeros((2 * total_dim, len(columns)))
        weights[:total_dim] = context_scale * shares[facet]
        weights[columns] = focus * flatteners[facet] @ expert_to_share
        weights /= np.hypot(1, focus)  # So that a named facet is no longer than a discovered one.

        if earlier is None:  # The facet's coordinates are its principal axes, largest first.
            _, ascending_axes = np.linalg.eigh(weights.T @ covariance @ weights)
            rotation = ascending_axes[:, ::-1]
        else:
            earlier_facet = earlier[:, columns - total_dim]
            rotation = _nearest_rotation(weights.T @ _mean_product(features, earlier_facet))
        weights_by_facet.append(weights @ rotation)
    return np.hstack(weights_by_facet).astype(np.float32)


def _flattener(covariance: np.ndarray, power: float) -> np.ndarray:
    """Returns the map that raises the variances to 1 − 2·`power`, and then makes them sum to 1."""
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, _RELATIVE_FLOOR * variances[-1] + 1e-12)
    return axes * variances**-power / np.sqrt(np.sum(variances ** (1 - 2 * power)))


def _shares_like_experts(links: list[np.ndarray]) -> list[np.ndarray]:
    """Returns shares Q[k] that raise Σ_k |links[k]ᵀ·Q[k]|² / |links[k]|², by power iteration."""
    dim = links[0].shape[1]
    affinities = [link @ link.T / (np.sum(link**2) + 1e-30) for link in links]  # Each is [D, D].
    shares = [np.linalg.eigh(affinity).eigenvectors[:, -dim:] for affinity in affinities]
    for _ in range(_ROTATION_STEPS):
        shares = _orthogonalise(shares)
        for facet, affinity in enumerate(affinities):
            shares[facet] = affinity @ shares[facet] + _RELATIVE_FLOOR * shares[facet]
    return _orthogonalise(shares)


def _orthogonalise(shares: list[np.ndarray]) -> list[np.ndarray]:
    return np.split(_nearest_rotation(np.hstack(shares)), len(shares), axis=1)


def _shares_like_earlier(
    covariance: np.ndarray, with_earlier: np.ndarray, expert_columns: list[np.ndarray]
) -> list[np.ndarray]:
    """Returns the shares that, beside each facet's expert, best reproduce a warm start's facets.

    `with_earlier` is [2D, D]: the covariance of the features with the earlier vectors.
    """
    total_dim = len(covariance) // 2
    context_weights = []
    for columns in expert_columns:
        # Regress the earlier facet on the context and on this expert.
        inputs = np.concatenate([np.arange(total_dim), columns])
        gram = covariance[np.ix_(inputs, inputs)]
        ridge = _RELATIVE_FLOOR * np.diag(np.diag(gram) + 1e-9)
        solution = np.linalg.solve(gram + ridge, with_earlier[np.ix_(inputs, columns - total_dim)])
        weights = solution[:total_dim]
        context_weights.append(weights / (np.linalg.norm(weights) + 1e-30))
    rotation = _nearest_rotation(covariance[:total_dim, :total_dim] @ np.hstack(context_weights))
    return np.split(rotation, len(expert_columns), axis=1)


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    rotation, _ = linalg.polar(matrix)
    return rotation


def _mean_product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.T @ right).astype(np.float64) / len(left)
