"""Draws a model's senses as matplotlib figures, for notebooks and papers."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import patches, patheffects
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Annotation

from embedcore.errors import require
from embedcore.plotting import FAINT, INK, PALETTE, draw_bars, new_panels, set_title, style_as_map
from mixtures.ellipses import DEVIATIONS, NEIGHBOURS, Ellipse, ambiguous_words, sense_ellipses
from mixtures.model import Model

__all__ = ["plot_ambiguous", "plot_senses"]


def plot_senses(model: Model, words: str | Sequence[str], topn: int = NEIGHBOURS) -> Figure:
    """Draws each word's senses among their neighbours, as ellipses of two standard deviations."""
    if isinstance(words, str):
        words = [words]
    require(len(words), "Give at least one word to plot.")
    figure, panels = new_panels(len(words), columns=2, size=(6, 4.4))
    ellipses_by_panel = [sense_ellipses(model, word, topn) for word in words]
    for axes, word, ellipses in zip(panels, words, ellipses_by_panel, strict=True):
        query_word = ellipses[0].word
        for ellipse in ellipses:
            _draw_ellipse(axes, ellipse, is_query=ellipse.word == query_word)
        set_title(axes, word)
        style_as_map(axes)
        axes.margins(0.08)

    # Labels can avoid one another only once the panels have their final sizes.
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    for axes, ellipses in zip(panels, ellipses_by_panel, strict=True):
        _label_ellipses(axes, ellipses)
    return figure


def plot_ambiguous(model: Model, topn: int = 20) -> Figure:
    """Draws a bar for each of the common words whose senses are furthest apart."""
    height = 0.9 + 0.22 * topn  # Inches for the title and the axis, and for each bar.
    figure, (axes,) = new_panels(1, columns=1, size=(5, height))
    draw_bars(axes, ambiguous_words(model, topn), PALETTE[0])
    set_title(axes, "Most ambiguous words")
    axes.set_xlabel("ambiguity", color=FAINT)
    return figure


def _draw_ellipse(axes: Axes, ellipse: Ellipse, is_query: bool) -> None:
    """Draws an ellipse and its centre, boldly if it is a sense of the word that was asked for."""
    variances, directions = np.linalg.eigh(ellipse.covariance)
    width, height = 2 * DEVIATIONS * np.sqrt(np.maximum(variances, 0))
    width_x, width_y = directions[:, 0]
    colour = _colour_of(ellipse)
    axes.add_patch(
        patches.Ellipse(
            tuple(ellipse.centre),
            width,
            height,
            angle=math.degrees(math.atan2(width_y, width_x)),
            facecolor=to_rgba(colour, 0.22 if is_query else 0.045),
            edgecolor=to_rgba(colour, 0.9 if is_query else 0.2),
            linewidth=1.6 if is_query else 0.7,
        )
    )
    axes.plot(*ellipse.centre, "o", color=colour, markersize=5 if is_query else 3)


def _colour_of(ellipse: Ellipse) -> str:
    return PALETTE[ellipse.group % len(PALETTE)]


# Placing the labels. All sizes and positions here are in points.

_POINTS_PER_INCH = 72
_NEIGHBOUR_FONT_SIZE = 10
_QUERY_FONT_SIZE = 13
_DOT_HALF_SIZE = (2.0, 2.0)
_LABEL_PADDING = (1.5, 0.5)
_LONGEST_GAP = 7  # A label that is further from its dot gets a leader line.
_PLACES_TO_TRY = 400
_GOLDEN_ANGLE = 2.4  # Radians. Turning by it spreads the places evenly.


class _Box(NamedTuple):
    """The rectangle that a dot or a label takes up."""

    centre: np.ndarray  # [2]
    half_size: np.ndarray  # [2]


def _label_ellipses(axes: Axes, ellipses: Sequence[Ellipse]) -> None:
    """Puts each label in the nearest free place on a spiral around its ellipse's centre."""
    points_per_pixel = _POINTS_PER_INCH / axes.figure.dpi
    dots = axes.transData.transform([ellipse.centre for ellipse in ellipses]) * points_per_pixel
    panel_corners = axes.bbox.get_points() * points_per_pixel
    occupied = [_Box(dot, np.array(_DOT_HALF_SIZE)) for dot in dots]
    offsets = _spiral_offsets()
    query_word = ellipses[0].word

    for ellipse, dot in zip(ellipses, dots, strict=True):
        label = _add_label(axes, ellipse, is_query=ellipse.word == query_word)
        label_size = np.array(label.get_window_extent().size) * points_per_pixel
        half_size = label_size / 2 + _LABEL_PADDING
        place = _first_free_place(dot + offsets, half_size, panel_corners, occupied)
        label.set_position(place - dot)
        occupied.append(_Box(place, half_size))

        nearest_edge = np.clip(dot, place - half_size, place + half_size)
        if np.linalg.norm(nearest_edge - dot) > _LONGEST_GAP:
            ends_in_pixels = np.array([dot, nearest_edge]) / points_per_pixel
            xs, ys = axes.transData.inverted().transform(ends_in_pixels).T
            axes.add_artist(Line2D(xs, ys, color=FAINT, linewidth=0.5))


def _spiral_offsets() -> np.ndarray:
    """Returns [places, 2]: a sunflower's spiral, which starts above the origin and moves out."""
    steps = np.arange(_PLACES_TO_TRY)
    radii = 5 * np.sqrt(steps + 2.5)
    angles = math.pi / 2 + _GOLDEN_ANGLE * steps
    stretch = 1.5  # Labels are wider than they are tall.
    return np.column_stack([stretch * radii * np.cos(angles), radii * np.sin(angles)])


def _add_label(axes: Axes, ellipse: Ellipse, is_query: bool) -> Annotation:
    """Adds an ellipse's label at its centre, from where it can be moved by an offset in points."""
    return axes.annotate(
        f"{ellipse.word}:{ellipse.sense}" if is_query else ellipse.word,
        tuple(ellipse.centre),
        xytext=(0, 0),
        textcoords="offset points",
        ha="center",
        va="center",
        parse_math=False,
        path_effects=[patheffects.withStroke(linewidth=2.5, foreground="white", alpha=0.8)],
        color=_colour_of(ellipse) if is_query else INK,
        fontsize=_QUERY_FONT_SIZE if is_query else _NEIGHBOUR_FONT_SIZE,
        fontweight="bold" if is_query else "normal",
    )


def _first_free_place(
    places: np.ndarray, half_size: np.ndarray, panel_corners: np.ndarray, occupied: Sequence[_Box]
) -> np.ndarray:
    """Returns the first of `places` [n, 2] where a label is in the panel and overlaps nothing.

    If there is no such place, it returns the very first.
    """
    lower_left, upper_right = panel_corners
    is_inside = (places - half_size > lower_left) & (places + half_size < upper_right)
    is_free = is_inside.all(axis=1)
    for box in occupied:
        is_apart = np.abs(places - box.centre) > half_size + box.half_size  # [n, 2]
        is_free &= is_apart.any(axis=1)
    return places[is_free.argmax()]
