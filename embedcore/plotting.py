"""The colours of every plot and report."""

import io
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

INK, FAINT = "#1d2433", "#667085"
GREY = "#d5d9e0"
SIMILARITY_COLOURS = ("#dfe3ea", "#fbd072", "#f0802e", "#c92f4b", "#5c1668")
PALETTE = (
    *("#2f6fd0", "#e8801a", "#1f9e6e", "#d6404e", "#8a5cd0", "#8c5a3c"),
    *("#e374bd", "#22b5cf", "#a9b321", "#24365c", "#f2c230", "#86cf8f"),
)

_PALE_LUMA = 205
# Each basic colour in German, French, Spanish, Italian, Portuguese, Dutch, Indonesian and Russian.
_TRANSLATIONS = {
    "black": "schwarz noir negro nero preto zwart hitam чёрный",
    "white": "weiß blanc blanco bianco branco wit putih белый",
    "red": "rot rouge rojo rosso vermelho rood merah красный",
    "green": "grün vert verde groen hijau зелёный",
    "yellow": "gelb jaune amarillo giallo amarelo geel kuning жёлтый",
    "blue": "blau bleu azul blu blauw biru синий",
    "brown": "braun marron marrone marrom bruin cokelat коричневый",
    "orange": "naranja arancione laranja oranje oranye оранжевый",
    "pink": "rosa roze розовый",
    "purple": "lila morado viola roxo paars ungu фиолетовый",
    "grey": "grau gris grigio cinza grijs серый",
}
# Common in catalogues, but not in matplotlib.
_TRADE_COLOURS = {"platinum": "#e5e4e2", "nude": "#e3bc9a", "champagne": "#f7e7ce"}


def named_colours(classes: Sequence[str]) -> dict[str, str]:
    """The colour of each class that is named for one.

    "Red" is always red. "Mustard" and "Matte black" are colours only where half the classes are,
    since "Forest" and "Black Sea" are not.

    Example:
        >>> named_colours(["Red", "Forest", "Black Sea", "City", "Coast", "Town", "Harbour"])
        {'Red': '#e50000'}
    """
    from matplotlib.colors import CSS4_COLORS, XKCD_COLORS

    # The xkcd survey has what people mean by a word: CSS's "brown" is nearly red.
    surveyed = {name.removeprefix("xkcd:").replace(" ", ""): c for name, c in XKCD_COLORS.items()}
    known = {name: str(colour).lower() for name, colour in (CSS4_COLORS | surveyed).items()}
    known |= _TRADE_COLOURS
    for english, words in _TRANSLATIONS.items():
        known |= dict.fromkeys(_words(words), known[english])
    colours = {name: colour for name in classes if (colour := _colour_in(name, known))}
    if 2 * len(colours) >= len(classes):
        return colours
    return {name: own for name, own in colours.items() if "".join(_words(name)) in CSS4_COLORS}


def _colour_in(name: str, known: Mapping[str, str]) -> str | None:
    """That of the whole name, or else of its last colour word."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", name):
        return name.lower()
    words = _words(name)
    return next((known[key] for key in ["".join(words), *reversed(words)] if key in known), None)


def _words(name: str) -> list[str]:
    """In lower case and without accents."""
    letters = unicodedata.normalize("NFKD", name.casefold().replace("gray", "grey"))
    plain = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", plain)


def distance(first: str, second: str) -> float:
    """In channels that run from 0 to 255."""
    return math.dist(_channels(first), _channels(second))


def is_pale(colour: str) -> bool:
    """Whether a dot of this colour needs an outline to show on white."""
    red, green, blue = _channels(colour)
    return 0.299 * red + 0.587 * green + 0.114 * blue > _PALE_LUMA


def _channels(colour: str) -> bytes:
    return bytes.fromhex(colour.removeprefix("#"))


# MERGED from embedcore/figures.py
# What the plots share.
#
# The figures don't pass through pyplot: a notebook shows one that ends a cell, and `savefig` writes
# it. Names are drawn as they are, never as mathtext.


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
