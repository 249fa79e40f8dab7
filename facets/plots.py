"""Draws a model's facets as matplotlib figures, for notebooks and papers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from embedcore.arrays import unit_rows
from embedcore.errors import require
from embedcore.io.entities import Classes
from embedcore.plotting import (
    FAINT,
    GREY,
    INK,
    PALETTE,
    SIMILARITY_COLOURS,
    draw_bars,
    new_panels,
    set_title,
    style_as_map,
)
from facets.maps import colouring, layout, spaces
from facets.model import Model

__all__ = ["plot_facet_words", "plot_maps"]


def plot_facet_words(model: Model, topn: int = 12) -> Figure:
    """Draws each facet's top words, with the gate's probability that they belong to the facet."""
    figure, panels = new_panels(len(model.facet_names), columns=5, size=(2.7, 0.9 + 0.22 * topn))
    for index, (axes, name) in enumerate(zip(panels, model.facet_names, strict=True)):
        draw_bars(axes, model.top_words(index, topn), PALETTE[index % len(PALETTE)])
        axes.set_xlim(0, 1)
        axes.set_xlabel("gate probability", color=FAINT)
        set_title(axes, name)
    return figure


def plot_maps(
    model: Model,
    labels: Sequence[Classes | str] | None = None,
    *,
    similar_to: str | None = None,
    coordinates: np.ndarray | None = None,
) -> Figure:
    """Draws a map of the entities in the full space, and one in each facet.

    Args:
        model: The model to draw.
        labels: Each entity's class, or tuple of classes, to colour by.
        similar_to: An entity's name. The colours then show the similarity to that entity.
        coordinates: Positions [N, 2] to use in every map, in place of t-SNE's.
    """
    require(labels is None or similar_to is None, "Colour by labels or by similar_to, not both.")
    for name, argument in [("labels", labels), ("coordinates", coordinates)]:
        require(
            argument is None or len(argument) == len(model.entities),
            f"{name} needs a row for each of the model's {len(model.entities):,} entities.",
        )
    if similar_to is not None:
        model.most_similar(similar_to, topn=0)  # This refuses an unknown name, with close matches.

    figure, panels = new_panels(1 + len(model.facet_names), columns=3, size=(4, 3.8))
    for axes, (name, vectors) in zip(panels, spaces(model), strict=True):
        positions = layout(vectors) if coordinates is None else np.asarray(coordinates, float)
        if similar_to is not None:
            _draw_by_similarity(axes, positions, vectors, model.entities.index(similar_to))
        elif labels is not None:
            _draw_by_label(axes, positions, labels)
        else:
            _draw_dots(axes, positions, color=PALETTE[0])
        set_title(axes, name if similar_to is None else f"{name}: like {similar_to}")
        style_as_map(axes)
    return figure


def _draw_by_similarity(axes: Axes, positions: np.ndarray, vectors: np.ndarray, row: int) -> None:
    """Colours the dots by their cosine to the entity in `row`, and rings that entity."""
    cosines = unit_rows(vectors) @ unit_rows(vectors[row])
    order = np.argsort(cosines, kind="stable")  # The most similar are drawn last, on top.
    colours = LinearSegmentedColormap.from_list("similarity", SIMILARITY_COLOURS)
    second_highest = cosines[order[-2:]].min()  # The highest is the entity's cosine to itself.
    scale = Normalize(vmin=np.median(cosines), vmax=second_highest)
    dots = _draw_dots(axes, positions[order], c=cosines[order], cmap=colours, norm=scale)
    x, y = positions[row]
    axes.scatter(x, y, s=90, facecolors="none", edgecolors=INK, linewidths=1.5)
    colour_bar = axes.figure.colorbar(dots, ax=axes, shrink=0.6, label="cosine")
    colour_bar.outline.set(visible=False)


def _draw_by_label(axes: Axes, positions: np.ndarray, labels: Sequence[Classes | str]) -> None:
    """Colours the dots by their classes, and gives the figure one legend."""
    classes, codes = colouring([(label,) if isinstance(label, str) else label for label in labels])
    class_colours = PALETTE[: len(classes)]
    colours = np.array([*class_colours, GREY])[codes]
    order = np.argsort(codes < len(classes), kind="stable")  # Grey dots go underneath.
    _draw_dots(axes, positions[order], c=colours[order])
    if classes and not axes.figure.legends:
        keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in class_colours]
        legend = axes.figure.legend(
            keys, classes, loc="outside lower center", ncols=6, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)  # A class's name may have dollar signs.


def _draw_dots(axes: Axes, positions: np.ndarray, **colour: Any) -> PathCollection:
    area = np.clip(2e4 / len(positions), 2, 40)  # The more dots there are, the smaller.
    return axes.scatter(positions[:, 0], positions[:, 1], s=area, linewidths=0, **colour)
