"""Where each entity goes on a map, and which colour its label gives it."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from embedcore.arrays import unit_rows
from embedcore.io.entities import Classes
from embedcore.plotting import PALETTE
from facets.model import Model

_LANDMARKS = 900
_LEAST_FOR_TSNE = 20
_ANCHORS = 4
_BLOCK = 8192


def spaces(model: Model) -> Iterator[tuple[str, np.ndarray]]:
    """The name and vectors of the full space, then of each facet."""
    yield "full space", model.vectors
    for index, name in enumerate(model.facet_names):
        yield name, model.facet(index)


def layout(vectors: np.ndarray) -> np.ndarray:
    """[N, 2] positions that keep cosine neighbours together. A zero vector gets NaN.

    t-SNE lays out a sample, and the rest go among their nearest in it, so that time is linear.
    """
    described = np.flatnonzero(vectors.any(axis=1))
    points = unit_rows(vectors[described])
    order = np.random.default_rng(0).permutation(len(points))
    sample, rest = order[:_LANDMARKS], order[_LANDMARKS:]
    positions = np.full((len(vectors), 2), np.nan)
    # At these sizes more threads gain nothing, and on a busy machine they spin.
    with threadpool_limits(1):
        positions[described[sample]] = placed = _embed(points[sample])
        for start in range(0, len(rest), _BLOCK):
            rows = rest[start : start + _BLOCK]
            positions[described[rows]] = _among(points[rows], points[sample], placed)
    return positions


def _embed(points: np.ndarray) -> np.ndarray:
    if len(points) < 2:
        return np.zeros((len(points), 2))
    centred = points - points.mean(axis=0)
    principal = centred @ np.linalg.svd(centred, full_matrices=False).Vh[:2].T
    principal = np.pad(principal, ((0, 0), (0, 2 - principal.shape[1])))
    if len(points) < _LEAST_FOR_TSNE or not principal.std():
        return principal
    return tsne(points, principal / principal.std(), perplexity=min(20, len(points) / 4))


def _among(points: np.ndarray, landmarks: np.ndarray, placed: np.ndarray) -> np.ndarray:
    distances = 1 - points @ landmarks.T
    nearest = np.argpartition(distances, _ANCHORS, axis=1)[:, :_ANCHORS]
    weights = 1 / (np.abs(np.take_along_axis(distances, nearest, axis=1)) + 1e-6)
    anchors = placed[nearest]
    # An anchor across the map from the best one would drag the point into empty space.
    best = anchors[np.arange(len(points)), weights.argmax(axis=1)]
    weights /= 1 + np.sum(((anchors - best[:, None]) / (0.3 * placed.std() + 1e-12)) ** 4, axis=2)
    return np.einsum("na,nad->nd", weights / weights.sum(axis=1, keepdims=True), anchors)


class Colouring(NamedTuple):
    classes: list[str]  # The commonest, one for each colour of PALETTE.
    codes: np.ndarray  # [N]: an index into `classes`, or their number for an entity in none.


def colouring(labels: Sequence[Classes]) -> Colouring:
    """An entity in several classes takes the rarest one's colour, which says the most."""
    uses = collections.Counter(name for own in labels for name in own or ())
    rank = {name: index for index, (name, _) in enumerate(uses.most_common(len(PALETTE)))}
    codes = [
        max((rank[name] for name in own or () if name in rank), default=len(rank)) for own in labels
    ]
    return Colouring(list(rank), np.array(codes, np.uint8))


# MERGED from facets/tsne.py
# Exact t-SNE (van der Maaten & Hinton 2008), for up to about a thousand points.
#
# At that size, two matrix products a step are several times faster than scikit-learn's trees.


_STEPS, _EARLY_STEPS = 100, 20  # More steps keep no more neighbours together.
_EXAGGERATION = 3  # Of the attraction, in the early steps.
_MOMENTUM = 0.8
_LONGEST_MOVE = 5


def tsne(points: np.ndarray, start: np.ndarray, perplexity: float) -> np.ndarray:
    """[N, 2] positions for `points` of length 1, from a `start` whose spread is about 1."""
    targets, places = affinities(points, perplexity), 0.1 * start.astype(np.float32)
    velocity, gains = np.zeros_like(places), np.ones_like(places)
    scratch = np.empty(targets.shape, np.float32)
    for step in range(_STEPS):
        attraction = _EXAGGERATION if step < _EARLY_STEPS else 1
        slope = gradient(places, targets, attraction, scratch)
        gains = np.where(velocity * slope < 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
        velocity = _MOMENTUM * velocity - len(points) / (4 * attraction) * gains * slope
        velocity = velocity.clip(-_LONGEST_MOVE, _LONGEST_MOVE)
        places = places + velocity
        places -= places.mean(axis=0)
    return places


def affinities(points: np.ndarray, perplexity: float) -> sparse.csr_array:
    """P: symmetric, of sum 1, and over each point's 3·perplexity nearest."""
    count = min(len(points) - 1, int(3 * perplexity))
    distances = 2 - 2 * (points @ points.T)
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, count - 1, axis=1)[:, :count]
    gaps = np.take_along_axis(distances, nearest, axis=1)
    gaps -= gaps.min(axis=1, keepdims=True)
    # A bisection for the log of each point's precision.
    log_precision = np.full((len(points), 1), 6, np.float32)
    for halving in range(16):
        logits = -np.exp(log_precision) * gaps
        totals = np.exp(logits).sum(axis=1, keepdims=True)
        shares = np.exp(logits) / totals
        entropy = np.log(totals) - np.sum(shares * logits, axis=1, keepdims=True)
        log_precision += np.sign(entropy - np.log(perplexity)) * 6 / 2**halving
    starts = count * np.arange(len(points) + 1)
    given = sparse.csr_array((shares.ravel(), nearest.ravel(), starts), distances.shape)
    return ((given + given.T) / (2 * len(points))).astype(np.float32)


def gradient(
    places: np.ndarray, targets: sparse.csr_array, attraction: float, scratch: np.ndarray
) -> np.ndarray:
    """Of KL(P ‖ Q): 4·Σ_j (attraction·p[i,j] − w[i,j]/Z)·w[i,j]·(y[i] − y[j]), w = 1/(1 + d²)."""
    squares = np.sum(places**2, axis=1, keepdims=True)
    own = np.hstack([1 + squares, -2 * places, np.ones_like(squares)])
    other = np.hstack([np.ones_like(squares), places, squares])
    kernel = np.reciprocal(np.matmul(own, other.T, out=scratch), out=scratch)
    np.fill_diagonal(kernel, 0)

    cells = np.repeat(len(places) * np.arange(len(places)), np.diff(targets.indptr))
    pulls = attraction * targets.data * kernel.take(cells + targets.indices)
    sums = sparse.csr_array((pulls, targets.indices, targets.indptr), targets.shape) @ other
    pushes = np.square(kernel, out=kernel) @ other
    sums -= pushes / np.sum(pushes * own)  # Z = Σ w²·(1 + d²)
    return 4 * (sums[:, :1] * places - sums[:, 1:3])
