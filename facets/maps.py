"""Where each entity goes on a map, and which colour its label gives it."""

import collections
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from embedcore.colours import PALETTE
from embedcore.io.described import Classes
from embedcore.search import unit_rows
from facets.model import Model
from facets.tsne import tsne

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
