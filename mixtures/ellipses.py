"""Lays out a word's senses and their neighbours as Gaussians in a plane, ready to be drawn.

`plots.py` draws them. The report's script, `ellipses.js`, does the same layout in the browser, and
a test checks that the two agree. This module is apart from `plots.py` so that the report need not
load matplotlib.
"""

from typing import NamedTuple

import numpy as np

from embedcore.arrays import unit_rows
from mixtures.model import Model

NEIGHBOURS = 10  # The default number of neighbours for each sense.
DEVIATIONS = 2  # An ellipse's radius in standard deviations. It holds 86% of a Gaussian in a plane.

_SMACOF_ROUNDS = 100
_MOST_CANDIDATES = 5000  # The most words, from the commonest down, that may count as ambiguous.


class Ellipse(NamedTuple):
    """One sense of one word, as a Gaussian in the plane."""

    word: str
    sense: int
    group: int  # The rank of the query's sense that this is, or is near. The commonest is 0.
    centre: np.ndarray  # [2]
    covariance: np.ndarray  # [2, 2]


def sense_ellipses(model: Model, word: str, topn: int = NEIGHBOURS) -> list[Ellipse]:
    """Returns an ellipse for each of the word's senses, and then for their `topn` neighbours.

    The centres keep the distances between the means, as far as a plane can. The covariances are
    the marginals in the means' principal plane.
    """
    groups = _group_neighbours(model, word, topn)
    rows = [model.index(name) for name, _ in groups]
    senses = [sense for _, sense in groups]
    means = np.asarray(model.params.means)[rows, senses].astype(np.float64)
    means -= means.mean(axis=0)
    log_variances = np.asarray(model.params.log_variances)[rows, senses]
    variances = np.broadcast_to(np.exp(log_variances), means.shape)

    plane = _principal_plane(means)
    centres = _smacof(means, start=means @ plane.T)
    ellipses = []
    for number, (name, sense) in enumerate(groups):
        covariance = (plane * variances[number]) @ plane.T
        ellipses.append(Ellipse(name, sense, groups[name, sense], centres[number], covariance))
    return ellipses


def _group_neighbours(model: Model, word: str, topn: int) -> dict[tuple[str, int], int]:
    """Returns each (word, sense) to draw, with its group. A shared neighbour joins the first."""
    spelling = model.words[model.index(word)]
    senses = list(model.senses(word))
    groups = {(spelling, sense): group for group, sense in enumerate(senses)}
    for group, sense in enumerate(senses):
        for neighbour, neighbour_sense, _ in model.most_similar(word, sense, topn):
            groups.setdefault((neighbour, neighbour_sense), group)
    return groups


def _principal_plane(centred_points: np.ndarray) -> np.ndarray:
    """Returns the first two principal axes, [2, D]. If there is only one, the second is zero."""
    axes = np.linalg.svd(centred_points, full_matrices=False).Vh[:2]
    return np.pad(axes, ((0, 2 - len(axes)), (0, 0)))


def _smacof(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Moves `start` [n, 2] so that its distances approach those of `points`, by metric scaling.

    A projection alone would pile up each sense's neighbours.
    """
    distances = np.linalg.norm(points[:, None] - points, axis=2, keepdims=True)  # [n, n, 1]
    layout = start
    for _ in range(_SMACOF_ROUNDS):
        layout = np.mean(distances * unit_rows(layout[:, None] - layout), axis=1)
    return layout


def ambiguous_words(model: Model, topn: int) -> list[tuple[str, float]]:
    """Returns the most ambiguous words that have several senses, each with its score.

    Only the commonest tenth of the vocabulary is searched, as a rare word's senses are unreliable.
    """
    among = min(_MOST_CANDIDATES, max(topn, len(model.words) // 10))
    ranked = model.most_ambiguous(topn, among=among)
    return [(word, score) for word, score in ranked if len(model.senses(word)) > 1]
