"""A word's senses and their neighbours, as Gaussians in a plane."""

from typing import NamedTuple

import numpy as np

from embedcore.arrays import unit_rows
from mixtures.model import Model

# MERGED from mixtures/plots.py


NEIGHBOURS = 10


# MERGED from mixtures/ellipses.py
# A word's senses and their neighbours, as Gaussians in a plane.
#
# The report's script does the same in the browser, and a test holds the two together.


DEVIATIONS = 2  # An ellipse's radius. It holds 86% of a Gaussian in a plane.

_SCALING_ROUNDS = 100


class Ellipse(NamedTuple):
    word: str
    sense: int
    group: int  # Which of the asked word's senses this is, or is near: 0 for the heaviest.
    centre: np.ndarray  # [2]
    covariance: np.ndarray  # [2, 2]


def sense_ellipses(model: Model, word: str, topn: int = NEIGHBOURS) -> list[Ellipse]:
    """The word's senses, then their neighbours.

    The centres keep the distances between the means, as far as a plane can. The covariances are
    the marginals in the means' principal plane.
    """
    senses = list(model.senses(word))
    groups = {(model.words[model.index(word)], sense): group for group, sense in enumerate(senses)}
    for group, sense in enumerate(senses):
        for other, its_sense, _ in model.most_similar(word, sense, topn):
            groups.setdefault((other, its_sense), group)
    cells = [model.index(name) for name, _ in groups], [sense for _, sense in groups]
    means = np.asarray(model.params.means)[cells].astype(np.float64)
    variances = np.broadcast_to(np.exp(np.asarray(model.params.log_variances)[cells]), means.shape)
    means -= means.mean(axis=0)
    axes = np.linalg.svd(means, full_matrices=False).Vh[:2]
    axes = np.pad(axes, ((0, 2 - len(axes)), (0, 0)))
    centres = _keeping_distances(means, start=means @ axes.T)
    return [
        Ellipse(name, sense, group, centre, axes * variance @ axes.T)
        for ((name, sense), group), centre, variance in zip(
            groups.items(), centres, variances, strict=True
        )
    ]


def _keeping_distances(points: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Metric scaling by SMACOF. A projection alone would pile up each sense's neighbours."""
    wanted, placed = np.linalg.norm(points[:, None] - points, axis=2, keepdims=True), start
    for _ in range(_SCALING_ROUNDS):
        placed = np.mean(wanted * unit_rows(placed[:, None] - placed), axis=1)
    return placed


def ambiguous_words(model: Model, topn: int) -> list[tuple[str, float]]:
    """The most ambiguous among the words that are common enough for their senses to be sound."""
    among = min(5000, max(topn, len(model.words) // 10))
    ranked = model.most_ambiguous(topn, among=among)
    return [(word, score) for word, score in ranked if len(model.senses(word)) > 1]
