"""Files that score senses: labelled uses of words, labelled texts, and lists of words."""

import dataclasses

from embedcore.archive import PathLike
from embedcore.cells import name_key
from embedcore.errors import require
from embedcore.io import tables
from embedcore.io.files import one_file
from embedcore.io.pairs import Context
from embedcore.io.records import Reading, read_rows

_COLUMNS = ("word", "sense", "text", "position")


@dataclasses.dataclass(frozen=True)
class LabelledUses:
    words: list[str]
    senses: list[str]
    contexts: list[Context]
    source: str = "The labelled uses"  # For messages.


def read_uses(path: PathLike, encoding: str = "utf-8", split: str = "test") -> LabelledUses:
    """Reads uses of words, each with the sense that someone gave it.

    Args:
        path: A table with the columns `word`, `sense`, `text` (tokens with spaces between) and
            `position` (the word's place among them, from 0).
        encoding: Of the file.
        split: If the table has a column `split`, only the rows with this value are read.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "uses.csv")
        ...     _ = path.write_text("word,sense,text,position\\nrock,music,a rock band,1")
        ...     read_uses(path).contexts
        [(['a', 'rock', 'band'], 1)]
    """
    uses = LabelledUses([], [], [], str(path))
    with one_file(path) as file:
        table = tables.open_table(file, encoding, _COLUMNS)
        for row in read_rows([table], _COLUMNS, Reading(), optional=["split"]):
            tokens, position = row.description("text").split(), name_key(row.cell("position"))
            require(row.text("word") and row.text("sense"), f"{row} lacks its word or its sense.")
            require(
                position.isdecimal() and int(position) < len(tokens),
                f"{row}: position must be from 0 to {len(tokens) - 1}, "
                f"not {row.text('position')!r}.",
            )
            if row.text("split").lower() in ("", split):
                uses.words.append(row.name("word"))
                uses.senses.append(row.name("sense"))
                uses.contexts.append((tokens, int(position)))
    require(uses.words, f"{path} has no rows, or none whose split is {split}.")
    return uses


def read_labelled_texts(
    path: PathLike, text_column: str, label_column: str, encoding: str = "utf-8"
) -> tuple[list[str], list[list[str]]]:
    """Each row's text, and its labels: a list, or a cell with | or ; between them."""
    texts, labels, columns = [], [], (text_column, label_column)
    with one_file(path) as file:
        for row in read_rows([tables.open_table(file, encoding, columns)], columns, Reading()):
            texts.append(row.description(text_column))
            labels.append(row.classes(label_column))
    return texts, labels


def read_words(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """The words of a file, with white space between them."""
    with one_file(path) as file:
        return [word for _, line in file.lines(encoding) for word in line.split()]
