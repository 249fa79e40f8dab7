"""Finishes the default facets: each is its expert, plus its share of the context.

An expert keeps to one aspect, so K of them leave out much of what the texts say. To keep the full
space complete, the context is rotated and split among the facets, each of which takes the part most
like its expert. A rotation changes no cosine of the full space.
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

_ROTATION_STEPS = 30
_ROUNDING = 1e-4  # An expert with shorter sums found nothing, and is not scaled up.
_SAMPLE = 5000  # Entities from which an exact linear relation is read.


class Experts(NamedTuple):
    sums: np.ndarray  # [N, K, d]
    words: np.ndarray  # [V, K, d]. The sums are theirs, plus a linear map of the context.
    is_discovered: np.ndarray  # [K]


class Context(NamedTuple):
    """The starting fit, and the two maps from it to each entity's context."""

    entities: np.ndarray  # [N, D]
    words: np.ndarray  # [V, D]
    entity_map: np.ndarray  # [D, D]
    joining: np.ndarray  # [D + E, D]


def blend(
    experts: Experts, start: Context, data: Data, options: Options
) -> tuple[FoldIn, np.ndarray]:
    """What embeds an entity, and what it gives for those of `data`, before `normalize`."""
    described, has_vectors = data.described, data.vectors is not None
    scales = np.sqrt(np.einsum("nkd,nkd->k", experts.sums, experts.sums) / described.sum())
    scales[scales < _ROUNDING] = np.inf
    sums, words = (table / np.float32(scales[:, None]) for table in experts[:2])
    encoder = FoldIn(
        target="tfidf",
        biases=False,
        zero_weight=1.0,
        regularization=options.regularization,
        normalize=options.normalize,
        idf=inverse_frequency(data.counts),
        word_vectors=start.words[None],
        word_biases=np.zeros((1, len(words)), np.float32),
        word_weights=np.ones((1, len(words)), np.float32),
        entity_map=start.entity_map,
        expert_words=words.swapaxes(0, 1),
        feature_centre=data.feature_centre if has_vectors else None,
        feature_axes=data.feature_axes(options.total_dim) if has_vectors else None,
        joining=start.joining if has_vectors else None,
        estimate_maps=estimate_maps(data, options) if has_estimates(data) else None,
        edited_equations=describe_edits((*OF_POSITIONS, *OF_CONTEXT)),
    )
    context, side = encoder.context(start.entities @ start.entity_map, data.features)
    rows = np.flatnonzero(described)[:: 1 + described.sum() // _SAMPLE]
    of_words = make_targets(data.counts[rows], "tfidf", encoder.idf) @ words.reshape(len(words), -1)
    rest, known = sums[rows].reshape(len(rows), -1) - of_words, side[rows].astype(np.float64)
    offsets = np.linalg.pinv(known.T @ known, 1e-10, hermitian=True) @ (known.T @ rest)

    parts = np.hstack([context, encoder.positions(sums).reshape(len(sums), -1)])[described]
    # Counting one entity more keeps identical entities from vanishing.
    centre = parts.sum(axis=0) / np.float32(len(parts) + 1)
    earlier = None if data.start is None else warm_start.vectors(data.start, data)[described]
    matrix = _blending_map(parts - centre, experts.is_discovered, earlier, options)
    raw = np.zeros((len(described), options.total_dim), np.float32)
    raw[described] = (parts - centre) @ matrix
    matrix = np.vstack([matrix, -centre @ matrix])
    offsets = offsets.astype(np.float32)
    return dataclasses.replace(encoder, expert_offsets=offsets, blend=matrix), raw


def _blending_map(
    parts: np.ndarray, is_discovered: np.ndarray, earlier: np.ndarray | None, options: Options
) -> np.ndarray:
    """[2D, D]: takes an entity's centred context and experts, side by side, to its facets.

    With `earlier` vectors [N, D], the facets lie as near to those as rotations can bring them.
    """
    count, total, gram = len(is_discovered), options.total_dim, _product(parts, parts)
    blocks = np.split(np.arange(total, 2 * total), count)
    scale = np.sqrt(count / (np.trace(gram[:total, :total]) + 1e-12))  # A share's length is then 1.
    powers = np.where(is_discovered, options.discovered_flattening, options.named_flattening)
    flatteners = list(map(_flattener, (gram[np.ix_(own, own)] for own in blocks), powers))
    links = [gram[:total, own] @ flat for own, flat in zip(blocks, flatteners, strict=True)]
    if earlier is None:
        shares = _orthogonal_shares([link @ link.T / (np.sum(link**2) + 1e-30) for link in links])
    else:
        shares = _earlier_shares(gram, _product(parts, earlier), blocks)
    maps = []
    for facet, (share, link, flat) in enumerate(zip(shares, links, flatteners, strict=True)):
        focus = options.discovered_focus if is_discovered[facet] else options.named_focus
        own = np.zeros((2 * total, total // count))
        own[:total], own[blocks[facet]] = (
            scale * share,
            focus * flat @ _nearest_rotation(link.T @ share),
        )
        own /= np.hypot(1, focus)  # So that a named facet is no longer than a discovered one.
        if earlier is None:
            maps.append(own @ np.linalg.eigh(own.T @ gram @ own)[1][:, ::-1])
        else:
            wanted = _product(parts, earlier[:, blocks[facet] - total])
            maps.append(own @ _nearest_rotation(own.T @ wanted))
    return np.hstack(maps).astype(np.float32)


def _earlier_shares(
    gram: np.ndarray, products: np.ndarray, blocks: list[np.ndarray]
) -> list[np.ndarray]:
    """The rotation of the context that best gives each earlier facet, beside its own expert."""
    total, weights = len(gram) // 2, []
    for own in blocks:
        seen = np.r_[:total, own]
        within = gram[np.ix_(seen, seen)]
        within = within + 1e-4 * np.diag(np.diag(within) + 1e-9)
        weights.append(np.linalg.solve(within, products[np.ix_(seen, own - total)])[:total])
    weights = [each / (np.linalg.norm(each) + 1e-30) for each in weights]
    return np.split(
        _nearest_rotation(gram[:total, :total] @ np.hstack(weights)), len(blocks), axis=1
    )


def _orthogonal_shares(affinities: list[np.ndarray]) -> list[np.ndarray]:
    """Q[k] that together make a rotation, and raise Σ_k trace(Q[k]ᵀ·affinities[k]·Q[k])."""
    count, dim = len(affinities), len(affinities[0]) // len(affinities)
    shares = [np.linalg.eigh(affinity)[1][:, -dim:] for affinity in affinities]
    for _ in range(_ROTATION_STEPS):
        shares = np.split(_nearest_rotation(np.hstack(shares)), count, axis=1)
        shares = [own @ share + 1e-4 * share for own, share in zip(affinities, shares, strict=True)]
    return np.split(_nearest_rotation(np.hstack(shares)), count, axis=1)


def _flattener(covariance: np.ndarray, power: float) -> np.ndarray:
    """The map that flattens a covariance, and leaves vectors of mean squared length 1."""
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-4 * variances[-1] + 1e-12)
    return axes * variances**-power / np.sqrt(np.sum(variances ** (1 - 2 * power)))


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    return linalg.polar(matrix)[0]


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.T @ right).astype(np.float64) / len(left)
