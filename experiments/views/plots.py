"""The report's plots, as matplotlib figures for notebooks and papers.

The figures don't pass through pyplot: a notebook shows one that ends a cell, and `savefig` writes
it. Names are drawn as they are, never as mathtext.
"""

import io
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import patches, patheffects, ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, Normalize, to_rgba
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from embedcore.errors import require
from embedcore.search import unit_rows
from experiments.views.ellipses import (
    DEVIATIONS,
    NEIGHBOURS,
    Ellipse,
    ambiguous_words,
    sense_ellipses,
)
from experiments.views.maps import GREY, PALETTE, SIMILARITY_COLOURS, colouring, layout, spaces

if TYPE_CHECKING:
    import facets
    import mixtures
    from embedcore.io.described import Classes

__all__ = ["plot_ambiguous", "plot_facet_words", "plot_history", "plot_maps", "plot_senses"]

_INK, _FAINT = "#1d2433", "#667085"
_LABEL_POINTS = 10


class _NotebookFigure(Figure):
    """Shows itself in a notebook that has never used pyplot."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def plot_history(history: Sequence[Mapping[str, Any]], unit: str = "pairs") -> Figure:
    """The loss and the speed of each step, from `history` in a run's metrics.json."""
    figure, (losses, speeds) = _panels(2, columns=2, size=(5.4, 2.6))
    done = [step["done"] for step in history]
    curves = {
        "Loss": (losses, [step["loss"] for step in history]),
        f"{unit.capitalize()} a second": (
            speeds,
            [step["work"] / max(step["seconds"], 1e-3) for step in history],
        ),
    }
    for title, (axes, values) in curves.items():
        axes.plot(done, values, color=PALETTE[0], marker="o" if len(done) < 40 else "", ms=3.5)
        _title(axes, title)
        axes.set_xlabel("step", color=_FAINT)
        axes.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
        axes.grid(axis="y", color="#e8ebf0")
    speeds.set_ylim(bottom=0)
    speeds.yaxis.set_major_formatter(ticker.EngFormatter(sep=""))
    return figure


def plot_facet_words(model: "facets.Model", topn: int = 12) -> Figure:
    """Each facet's top words, with the gate's probability that they belong to it."""
    figure, panels = _panels(len(model.facet_names), columns=5, size=(2.7, 0.9 + 0.22 * topn))
    for index, (axes, name) in enumerate(zip(panels, model.facet_names, strict=True)):
        _bars(axes, model.top_words(index, topn), PALETTE[index % len(PALETTE)])
        axes.set_xlim(0, 1)
        axes.set_xlabel("gate probability", color=_FAINT)
        _title(axes, name)
    return figure


def plot_maps(
    model: "facets.Model",
    labels: Sequence["Classes | str"] | None = None,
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
    figure, panels = _panels(1 + len(model.facet_names), columns=3, size=(4, 3.8))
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
        _title(axes, name if similar_to is None else f"{name}: like {similar_to}")
        _as_map(axes)
    return figure


def _colour_by_similarity(
    axes: Axes, positions: np.ndarray, vectors: np.ndarray, row: int, dots: Mapping[str, Any]
) -> None:
    cosines = unit_rows(vectors) @ unit_rows(vectors[row])
    order, (x, y) = np.argsort(cosines), positions.T
    colours = LinearSegmentedColormap.from_list("similarity", SIMILARITY_COLOURS)
    scale = Normalize(np.median(cosines), cosines[order[-2:]].min())
    drawn = axes.scatter(x[order], y[order], c=cosines[order], cmap=colours, norm=scale, **dots)
    axes.scatter(x[row], y[row], s=90, facecolors="none", edgecolors=_INK, linewidths=1.5)
    axes.figure.colorbar(drawn, ax=axes, shrink=0.6, label="cosine").outline.set(visible=False)


def _colour_by_label(
    axes: Axes, positions: np.ndarray, labels: Sequence["Classes | str"], dots: Mapping[str, Any]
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


def plot_ambiguous(model: "mixtures.Model", topn: int = 20) -> Figure:
    """The common words whose senses are furthest apart."""
    figure, (axes,) = _panels(1, columns=1, size=(5, 0.9 + 0.22 * topn))
    _bars(axes, ambiguous_words(model, topn), PALETTE[0])
    _title(axes, "Most ambiguous words")
    axes.set_xlabel("ambiguity", color=_FAINT)
    return figure


def plot_senses(
    model: "mixtures.Model", words: str | Sequence[str], topn: int = NEIGHBOURS
) -> Figure:
    """Each word's senses among their neighbours, as ellipses of two standard deviations."""
    words = [words] if isinstance(words, str) else words
    require(len(words), "Give at least one word to plot.")
    figure, panels = _panels(len(words), columns=2, size=(6, 4.4))
    scenes = [sense_ellipses(model, word, topn) for word in words]
    for axes, word, ellipses in zip(panels, words, scenes, strict=True):
        for ellipse in ellipses:
            _draw_ellipse(axes, ellipse, is_asked=ellipse.word == ellipses[0].word)
        _title(axes, word)
        _as_map(axes)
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
            color=PALETTE[ellipse.group % len(PALETTE)] if is_asked else _INK,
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
            axes.add_artist(Line2D(*leader.T, color=_FAINT, linewidth=0.5))


def _panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = _NotebookFigure(
        (size[0] * columns, size[1] * rows), layout=ConstrainedLayoutEngine(w_pad=0.12)
    )
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=_FAINT)
    return figure, panels


def _title(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", color=_INK, fontsize=11, fontweight="bold", parse_math=False)


def _bars(axes: Axes, ranking: Sequence[tuple[str, float]], colour: str) -> None:
    places = range(len(ranking))
    axes.barh(places, [score for _, score in ranking], color=colour, height=0.65)
    axes.set_yticks(places, [name for name, _ in ranking], parse_math=False, color=_INK)
    axes.invert_yaxis()


def _as_map(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set_visible(True)
