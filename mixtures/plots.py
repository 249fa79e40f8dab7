"""A model's senses as matplotlib figures, for notebooks and papers."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib import patches, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embedcore.errors import require
from embedcore.plotting import FAINT, INK, PALETTE, as_map, bars, new_panels, set_title
from mixtures.ellipses import DEVIATIONS, NEIGHBOURS, Ellipse, ambiguous_words, sense_ellipses
from mixtures.model import Model

__all__ = ["plot_ambiguous", "plot_senses"]

_LABEL_POINTS = 10


def plot_ambiguous(model: Model, topn: int = 20) -> Figure:
    """The common words whose senses are furthest apart."""
    figure, (axes,) = new_panels(1, columns=1, size=(5, 0.9 + 0.22 * topn))
    bars(axes, ambiguous_words(model, topn), PALETTE[0])
    set_title(axes, "Most ambiguous words")
    axes.set_xlabel("ambiguity", color=FAINT)
    return figure


def plot_senses(model: Model, words: str | Sequence[str], topn: int = NEIGHBOURS) -> Figure:
    """Each word's senses among their neighbours, as ellipses of two standard deviations."""
    words = [words] if isinstance(words, str) else words
    require(len(words), "Give at least one word to plot.")
    figure, panels = new_panels(len(words), columns=2, size=(6, 4.4))
    scenes = [sense_ellipses(model, word, topn) for word in words]
    for axes, word, ellipses in zip(panels, words, scenes, strict=True):
        for ellipse in ellipses:
            _draw_ellipse(axes, ellipse, is_asked=ellipse.word == ellipses[0].word)
        set_title(axes, word)
        as_map(axes)
        axes.margins(0.08)
    # Labels can avoid one another only once the panels have their final sizes.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, ellipses in zip(panels, scenes, strict=True):
        _label_ellipses(axes, ellipses)
    return figure


def _draw_ellipse(axes: Axes, ellipse: Ellipse, is_asked: bool) -> None:
    variances, directions = np.linalg.eigh(ellipse.covariance)
    width, height = 2 * DEVIATIONS * np.sqrt(np.maximum(variances, 0))
    colour = PALETTE[ellipse.group % len(PALETTE)]
    axes.add_patch(
        patches.Ellipse(
            tuple(ellipse.centre),
            width,
            height,
            angle=math.degrees(math.atan2(directions[1, 0], directions[0, 0])),
            facecolor=to_rgba(colour, 0.22 if is_asked else 0.045),
            edgecolor=to_rgba(colour, 0.9 if is_asked else 0.2),
            linewidth=1.6 if is_asked else 0.7,
        )
    )
    axes.plot(*ellipse.centre, "o", color=colour, markersize=5 if is_asked else 3)


def _label_ellipses(axes: Axes, ellipses: Sequence[Ellipse]) -> None:
    """Puts each label in the nearest free place on a spiral around its centre."""
    turns = np.arange(400)
    spiral = 5 * np.sqrt(turns + 2.5) * np.exp(1j * (math.pi / 2 + 2.4 * turns))
    offsets = np.stack([1.5 * spiral.real, spiral.imag], axis=1)
    to_points = 72 / axes.figure.dpi
    centres = axes.transData.transform([each.centre for each in ellipses]) * to_points
    low, high = axes.bbox.get_points() * to_points
    taken = [(centre, np.array([2.0, 2.0])) for centre in centres]
    for ellipse, centre in zip(ellipses, centres, strict=True):
        is_asked = ellipse.word == ellipses[0].word
        label = axes.annotate(
            f"{ellipse.word}:{ellipse.sense}" if is_asked else ellipse.word,
            tuple(ellipse.centre),
            xytext=(0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            parse_math=False,
            path_effects=[patheffects.withStroke(linewidth=2.5, foreground="white", alpha=0.8)],
            color=PALETTE[ellipse.group % len(PALETTE)] if is_asked else INK,
            fontsize=_LABEL_POINTS + 3 * is_asked,
            fontweight="bold" if is_asked else "normal",
        )
        half = np.array(label.get_window_extent().size) * to_points / 2 + (1.5, 0.5)
        places = centre + offsets
        is_free = np.all((places - half > low) & (places + half < high), axis=1)
        for other, other_half in taken:
            is_free &= np.any(np.abs(places - other) > half + other_half, axis=1)
        place = places[is_free.argmax()]
        label.set_position(place - centre)
        taken.append((place, half))
        edge = np.clip(centre, place - half, place + half)
        if np.linalg.norm(edge - centre) > 7:
            leader = axes.transData.inverted().transform(np.array([centre, edge]) / to_points)
            axes.add_artist(Line2D(*leader.T, color=FAINT, linewidth=0.5))
