"""What the plots share.

The figures don't pass through pyplot: a notebook shows one that ends a cell, and `savefig` writes
it. Names are drawn as they are, never as mathtext.
"""

import io
import math
from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from embedcore.colours import FAINT, GREY, INK


class _NotebookFigure(Figure):
    """Shows itself in a notebook that has never used pyplot."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def new_panels(count: int, columns: int, size: tuple[float, float]) -> tuple[Figure, list[Axes]]:
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = _NotebookFigure(
        (size[0] * columns, size[1] * rows), layout=ConstrainedLayoutEngine(w_pad=0.12)
    )
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=FAINT)
    return figure, panels


def set_title(axes: Axes, title: str) -> None:
    axes.set_title(title, loc="left", color=INK, fontsize=11, fontweight="bold", parse_math=False)


def bars(axes: Axes, ranking: Sequence[tuple[str, float]], colour: str) -> None:
    places = range(len(ranking))
    axes.barh(places, [score for _, score in ranking], color=colour, height=0.65)
    axes.set_yticks(places, [name for name, _ in ranking], parse_math=False, color=INK)
    axes.invert_yaxis()


def as_map(axes: Axes) -> None:
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set_visible(True)
