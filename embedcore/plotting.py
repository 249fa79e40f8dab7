"""The colours of all plots and reports, and the matplotlib helpers that the plots share.

The HTML reports and the maps use the colours without drawing a figure. matplotlib is slow to
import, so only the functions that need it import it.
"""

import functools
import io
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Colours, all written as "#rrggbb"

INK = "#1d2433"  # For text.
FAINT = "#667085"  # For secondary text, such as the labels of ticks.
GREY = "#d5d9e0"  # For frames, and for points that have no class.
# The stops of a colour scale, from the lowest similarity to the highest.
SIMILARITY_COLOURS = ("#dfe3ea", "#fbd072", "#f0802e", "#c92f4b", "#5c1668")
# The colours of categories, such as facets, senses and classes.
PALETTE = (
    "#2f6fd0",
    "#e8801a",
    "#1f9e6e",
    "#d6404e",
    "#8a5cd0",
    "#8c5a3c",
    "#e374bd",
    "#22b5cf",
    "#a9b321",
    "#24365c",
    "#f2c230",
    "#86cf8f",
)

_PALE_LUMA = 205  # Luma runs from 0 for black to 255 for white.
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
# These colours are common in catalogues, but matplotlib doesn't know them.
_TRADE_COLOURS = {"platinum": "#e5e4e2", "nude": "#e3bc9a", "champagne": "#f7e7ce"}


def named_colours(classes: Sequence[str]) -> dict[str, str]:
    """Returns a colour for each class whose name is that of a colour.

    A CSS colour's name, such as "Red", always counts. Looser names, such as "Mustard" and "Matte
    black", count only if at least half of the classes name colours. Otherwise "Forest" and "Black
    Sea" would be taken for colours.

    Example:
        >>> named_colours(["Red", "Forest", "Black Sea", "City", "Coast", "Town", "Harbour"])
        {'Red': '#e50000'}
    """
    from matplotlib.colors import CSS4_COLORS

    dictionary = _colour_dictionary()
    colours = {}
    for name in classes:
        colour = _look_up_colour(name, dictionary)
        if colour is not None:
            colours[name] = colour
    if len(colours) >= len(classes) / 2:
        return colours
    return {
        name: colour
        for name, colour in colours.items()
        if "".join(_plain_words(name)) in CSS4_COLORS
    }


def colour_distance(first: str, second: str) -> float:
    """Returns the Euclidean distance between two colours, in RGB channels from 0 to 255."""
    return math.dist(_channels(first), _channels(second))


def is_pale(colour: str) -> bool:
    """Returns whether a dot of this colour needs an outline to show on white."""
    red, green, blue = _channels(colour)
    luma = 0.299 * red + 0.587 * green + 0.114 * blue  # These are the weights of ITU-R BT.601.
    return luma > _PALE_LUMA


def _colour_dictionary() -> dict[str, str]:
    """Returns every known colour by its name, which is in lower case and has no spaces."""
    from matplotlib.colors import CSS4_COLORS, XKCD_COLORS

    dictionary = {name: str(colour).lower() for name, colour in CSS4_COLORS.items()}
    # The xkcd survey takes precedence, as it has what people mean: CSS's "brown" is nearly red.
    for name, colour in XKCD_COLORS.items():
        dictionary[name.removeprefix("xkcd:").replace(" ", "")] = str(colour).lower()
    dictionary.update(_TRADE_COLOURS)
    for english, translations in _TRANSLATIONS.items():
        for translation in _plain_words(translations):
            dictionary[translation] = dictionary[english]
    return dictionary


def _look_up_colour(name: str, dictionary: Mapping[str, str]) -> str | None:
    """Returns the colour that the whole name means, or else that of its last colour word."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", name):
        return name.lower()
    words = _plain_words(name)
    whole_name = "".join(words)
    for candidate in [whole_name, *reversed(words)]:
        if candidate in dictionary:
            return dictionary[candidate]
    return None


def _plain_words(name: str) -> list[str]:
    """Returns the words of `name` in lower case and without accents, with "gray" as "grey"."""
    decomposed = unicodedata.normalize("NFKD", name.casefold().replace("gray", "grey"))
    unaccented = "".join(letter for letter in decomposed if not unicodedata.combining(letter))
    return re.findall(r"[^\W_]+", unaccented)


def _channels(colour: str) -> bytes:
    """Returns a colour's red, green and blue values."""
    return bytes.fromhex(colour.removeprefix("#"))


# Figures. Text is drawn with `parse_math=False`, so that a "$" in a name is not taken for TeX.


def new_panels(
    count: int, columns: int, size: tuple[float, float]
) -> tuple["Figure", list["Axes"]]:
    """Returns a new figure, and its `count` panels in a grid of at most `columns` columns.

    `size` is one panel's width and height in inches. The figure is not registered with pyplot. A
    notebook shows it when it ends a cell, and `savefig` writes it to a file.
    """
    from matplotlib.figure import Figure
    from matplotlib.layout_engine import ConstrainedLayoutEngine

    columns = min(columns, count)
    rows = math.ceil(count / columns)
    width, height = size
    figure = Figure((width * columns, height * rows), layout=ConstrainedLayoutEngine(w_pad=0.12))
    # Without this hook, a notebook that has never used pyplot would not show the figure.
    figure._repr_png_ = functools.partial(_render_png, figure)  # type: ignore[attr-defined]
    panels = [figure.add_subplot(rows, columns, number) for number in range(1, count + 1)]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.spines[:].set_color(GREY)
        axes.tick_params(color=GREY, labelcolor=FAINT)
    return figure, panels


def set_title(axes: "Axes", title: str) -> None:
    """Gives a panel a bold title at its left edge."""
    axes.set_title(title, loc="left", color=INK, fontsize=11, fontweight="bold", parse_math=False)


def draw_bars(axes: "Axes", ranking: Sequence[tuple[str, float]], colour: str) -> None:
    """Draws a horizontal bar for each pair of a name and a score, with the first at the top."""
    names = [name for name, _ in ranking]
    scores = [score for _, score in ranking]
    positions = range(len(ranking))
    axes.barh(positions, scores, color=colour, height=0.65)
    axes.set_yticks(positions, names, parse_math=False, color=INK)
    axes.invert_yaxis()


def style_as_map(axes: "Axes") -> None:
    """Styles a panel for a 2-D projection, with equal scales, a full frame and no ticks."""
    axes.set(xticks=[], yticks=[])
    axes.set_aspect("equal", "datalim")
    axes.spines[:].set_visible(True)


def _render_png(figure: "Figure") -> bytes:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    return png.getvalue()
