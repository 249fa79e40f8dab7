"""A model's facets as matplotlib figures, for notebooks and papers."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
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
    """Each facet's top words, with the gate's probability that they belong to it."""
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
    """A map of the full space and of each facet.

    Args:
        labels: Each entity's class, or tuple of classes, to colour by.
        similar_to: The entity by whose similarity to colour, instead.
        coordinates: [N, 2] positions to use in every map, in place of t-SNE's.
    """
    require(labels is None or similar_to is None, "Colour by labels or by similar_to, not both.")
    for name, given in {"labels": labels, "coordinates": coordinates}.items():
        require(
            given is None or len(given) == len(model.entities),
            f"{name} needs a row for each of the model's {len(model.entities):,} entities.",
        )
    figure, panels = new_panels(1 + len(model.facet_names), columns=3, size=(4, 3.8))
    dots: dict[str, Any] = {"s": np.clip(2e4 / len(model.entities), 2, 40), "linewidths": 0}
    for axes, (name, vectors) in zip(panels, spaces(model), strict=True):
        positions = layout(vectors) if coordinates is None else np.asarray(coordinates, float)
        if similar_to is not None:
            model.most_similar(similar_to, topn=0)  # Refuses an unknown name, offering close ones.
            _colour_by_similarity(axes, positions, vectors, model.entities.index(similar_to), dots)
        elif labels is not None:
            _colour_by_label(axes, positions, labels, dots)
        else:
            axes.scatter(*positions.T, color=PALETTE[0], **dots)
        set_title(axes, name if similar_to is None else f"{name}: like {similar_to}")
        style_as_map(axes)
    return figure


def _colour_by_similarity(
    axes: Axes, positions: np.ndarray, vectors: np.ndarray, row: int, dots: Mapping[str, Any]
) -> None:
    cosines = unit_rows(vectors) @ unit_rows(vectors[row])
    order, (x, y) = np.argsort(cosines), positions.T
    colours = LinearSegmentedColormap.from_list("similarity", SIMILARITY_COLOURS)
    scale = Normalize(np.median(cosines), cosines[order[-2:]].min())
    drawn = axes.scatter(x[order], y[order], c=cosines[order], cmap=colours, norm=scale, **dots)
    axes.scatter(x[row], y[row], s=90, facecolors="none", edgecolors=INK, linewidths=1.5)
    axes.figure.colorbar(drawn, ax=axes, shrink=0.6, label="cosine").outline.set(visible=False)


def _colour_by_label(
    axes: Axes, positions: np.ndarray, labels: Sequence[Classes | str], dots: Mapping[str, Any]
) -> None:
    classes, codes = colouring([(own,) if isinstance(own, str) else own for own in labels])
    colours = np.array([*PALETTE[: len(classes)], GREY])
    order = np.argsort(codes < len(classes), kind="stable")
    axes.scatter(positions[order, 0], positions[order, 1], c=colours[codes[order]], **dots)
    if classes and not axes.figure.legends:
        keys = [Line2D([], [], marker="o", linestyle="", color=colour) for colour in colours[:-1]]
        legend = axes.figure.legend(
            keys, classes, loc="outside lower center", ncols=6, frameon=False
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
