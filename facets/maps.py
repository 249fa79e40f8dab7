"""Lays entities out on a two-dimensional map, and colours them by their labels.

The report and `facets.plots` both draw these maps. Begin with `layout`.
"""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from embedcore.arrays import top_k_of_rows, unit_rows
from embedcore.io.entities import Classes
from embedcore.plotting import PALETTE
from facets.model import Model

_LANDMARKS = 900  # t-SNE lays out a sample of this many entities.
_FEWEST_FOR_TSNE = 20  # Fewer entities are laid out by their principal components.
_PERPLEXITY = 20
_NEAREST_LANDMARKS = 4  # Any other entity is placed among this many landmarks.
_LANDMARK_RADIUS = 0.3  # In standard deviations of the map.
_BLOCK_ROWS = 8192  # This many entities are placed at a time, to bound the memory.


def spaces(model: Model) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the name and the vectors of the full space, and then of each facet."""
    yield "full space", model.vectors
    for index, name in enumerate(model.facet_names):
        yield name, model.facet(index)


def layout(vectors: np.ndarray) -> np.ndarray:
    """Returns positions [N, 2] that keep cosine neighbours together. A zero vector gets NaN.

    t-SNE lays out a sample, the landmarks. Each other entity is placed among its nearest landmarks,
    so the time is linear in N.
    """
    described = np.flatnonzero(vectors.any(axis=1))
    points = unit_rows(vectors[described])
    shuffled = np.random.default_rng(0).permutation(len(points))
    landmarks = shuffled[:_LANDMARKS]
    positions = np.full((len(vectors), 2), np.nan)
    # At these sizes more threads gain nothing, and on a busy machine they spin.
    with threadpool_limits(1):
        landmark_positions = _lay_out_landmarks(points[landmarks])
        positions[described[landmarks]] = landmark_positions
        for start in range(_LANDMARKS, len(points), _BLOCK_ROWS):
            rows = shuffled[start : start + _BLOCK_ROWS]
            positions[described[rows]] = _place_among_landmarks(
                points[rows], points[landmarks], landmark_positions
            )
    return positions


def _lay_out_landmarks(points: np.ndarray) -> np.ndarray:
    if len(points) < 2:
        return np.zeros((len(points), 2))
    centred = points - points.mean(axis=0)
    components = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    components = np.pad(components, [(0, 0), (0, 2 - components.shape[1])])
    if len(points) < _FEWEST_FOR_TSNE or components.std() == 0:
        return components
    perplexity = min(_PERPLEXITY, len(points) / 4)
    return _tsne(points, start=components / components.std(), perplexity=perplexity)


def _place_among_landmarks(
    points: np.ndarray, landmarks: np.ndarray, landmark_positions: np.ndarray
) -> np.ndarray:
    """Returns the mean position of each point's nearest landmarks, weighted by 1 / distance."""
    distances = 1 - points @ landmarks.T
    nearest = top_k_of_rows(-distances, _NEAREST_LANDMARKS)
    weights = 1 / (np.abs(np.take_along_axis(distances, nearest, axis=1)) + 1e-6)
    positions = landmark_positions[nearest]  # [points, nearest, 2]

    # A landmark across the map from the nearest one would drag the point into empty space.
    best_position = positions[:, 0]
    radius = _LANDMARK_RADIUS * landmark_positions.std() + 1e-12
    weights /= 1 + np.sum(((positions - best_position[:, None]) / radius) ** 4, axis=2)
    return np.einsum("na,nad->nd", weights / weights.sum(axis=1, keepdims=True), positions)


class Colouring(NamedTuple):
    classes: list[str]  # The commonest classes, at most one for each colour of PALETTE.
    codes: np.ndarray  # [N]: an index into `classes`, or len(classes) for an entity in none.


def colouring(labels: Sequence[Classes]) -> Colouring:
    """Colours each entity by its class. Of several classes, the rarest is the most informative."""
    sizes: collections.Counter[str] = collections.Counter()
    for names in labels:
        sizes.update(names or ())
    classes = [name for name, _ in sizes.most_common(len(PALETTE))]
    codes = []
    for names in labels:
        ranks = [classes.index(name) for name in names or () if name in classes]
        codes.append(max(ranks, default=len(classes)))
    return Colouring(classes=classes, codes=np.array(codes, np.uint8))


# Exact t-SNE (van der Maaten and Hinton 2008), for up to about a thousand points
#
# At that size, two matrix products a step are several times faster than scikit-learn's trees.

_STEPS = 100  # More steps keep no more neighbours together.
_EARLY_STEPS = 20
_EXAGGERATION = 3  # Multiplies the attraction in the early steps.
_MOMENTUM = 0.8
_LONGEST_MOVE = 5
_BISECTIONS = 16
_MIDDLE_LOG_PRECISION = 6  # The bisection starts here, and its first step is as long.


def _tsne(points: np.ndarray, start: np.ndarray, perplexity: float) -> np.ndarray:
    """Returns positions [N, 2] for `points` of length 1, from a `start` of spread about 1."""
    affinities = _affinities(points, perplexity)
    positions = 0.1 * start.astype(np.float32)
    velocity = np.zeros_like(positions)
    gains = np.ones_like(positions)
    scratch = np.empty(affinities.shape, np.float32)
    for step in range(_STEPS):
        attraction = _EXAGGERATION if step < _EARLY_STEPS else 1
        gradient = _kl_gradient(positions, affinities, attraction, scratch)
        # A coordinate's gain grows while it keeps moving downhill, and otherwise shrinks.
        gains = np.where(velocity * gradient < 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
        learning_rate = len(points) / (4 * attraction)
        velocity = _MOMENTUM * velocity - learning_rate * gains * gradient
        velocity = velocity.clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        positions = positions + velocity
        positions -= positions.mean(axis=0)
    return positions


def _affinities(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """Returns t-SNE's P, over each point's 3·perplexity nearest. It is symmetric, and sums to 1."""
    neighbour_count = min(len(points) - 1, int(3 * perplexity))
    squared_distances = 2 - 2 * (points @ points.T)
    np.fill_diagonal(squared_distances, np.inf)
    nearest = top_k_of_rows(-squared_distances, neighbour_count)
    gaps = np.take_along_axis(squared_distances, nearest, axis=1)
    gaps -= gaps.min(axis=1, keepdims=True)

    # Bisect for the precision at which each point's neighbours have the perplexity asked for.
    log_precision = np.full((len(points), 1), _MIDDLE_LOG_PRECISION, np.float32)
    for halvings in range(_BISECTIONS):
        logits = -np.exp(log_precision) * gaps
        totals = np.exp(logits).sum(axis=1, keepdims=True)
        probabilities = np.exp(logits) / totals
        entropy = np.log(totals) - np.sum(probabilities * logits, axis=1, keepdims=True)
        log_precision += np.sign(entropy - np.log(perplexity)) * _MIDDLE_LOG_PRECISION / 2**halvings

    row_starts = neighbour_count * np.arange(len(points) + 1)
    arrays = (probabilities.ravel(), nearest.ravel(), row_starts)
    conditional = sparse.csr_array(arrays, squared_distances.shape)
    return ((conditional + conditional.T) / (2 * len(points))).astype(np.float32)


def _kl_gradient(
    positions: np.ndarray, affinities: sparse.csr_array, attraction: float, scratch: np.ndarray
) -> np.ndarray:
    """Returns the gradient of KL(P ‖ Q) for the positions y. It overwrites `scratch` [N, N].

    That is 4·Σ_j (attraction·p[i,j] − w[i,j]/Z)·w[i,j]·(y[i] − y[j]), with w = 1/(1 + distance²).
    """
    # left[i]·right[j] is 1 + |y[i] − y[j]|².
    squares = np.sum(positions**2, axis=1, keepdims=True)
    left = np.hstack([1 + squares, -2 * positions, np.ones_like(squares)])
    right = np.hstack([np.ones_like(squares), positions, squares])
    w = np.reciprocal(np.matmul(left, right.T, out=scratch), out=scratch)
    np.fill_diagonal(w, 0)

    # forces @ right has Σ_j force[i,j] in column 0, and Σ_j force[i,j]·y[j] in columns 1 and 2.
    row_offsets = np.repeat(len(positions) * np.arange(len(positions)), np.diff(affinities.indptr))
    pulls = attraction * affinities.data * w.take(row_offsets + affinities.indices)
    sums = sparse.csr_array((pulls, affinities.indices, affinities.indptr), w.shape) @ right
    pushes = np.square(w, out=w) @ right
    sums -= pushes / np.sum(pushes * left)  # Z = Σ w = Σ w²·(1 + distance²)
    return 4 * (sums[:, :1] * positions - sums[:, 1:3])
