"""Files of word pairs, each with a rating or a label."""

import contextlib
import csv
import dataclasses
import itertools
import math
import re
import warnings
from typing import NamedTuple

import numpy as np

from embedcore.archive import PathLike
from embedcore.cells import MISSING, Place, as_text, name_key, numbers_in, readings
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import File, one_file
from embedcore.io.tables import UNTYPED_MISSING, Reading, read_rows
from embedcore.markup import without_colours
from embedcore.tokenizer import tokenize

_LABELS = {"true": True, "false": False, "yes": True, "no": False}
_NO_COLUMN_NAME = re.compile(r"[\W\d]|(n/?a|nan|null|none|inf|infinity|)$", re.IGNORECASE)
_ROW_NUMBER = re.compile(r"(\w+_)?id|index|idx|no\.?|nr\.?|row|unnamed.*|")
_WORD_COLUMN = re.compile(r"(word|w|term|lemma)_?[12ab]|(first|second)(_word)?")
_VALUE_COLUMN = re.compile(r"score|rating|^sim|related|gold|label|mean|human|entail")

Context = tuple[list[str], int]  # Tokens, and the word's position among them.


@dataclasses.dataclass(frozen=True)
class Pairs:
    first: list[str]
    second: list[str]
    gold: np.ndarray  # Ratings as floats, or labels as bools.
    contexts: list[tuple[Context, Context]] = dataclasses.field(default_factory=list)

    def where(self, keep: np.ndarray) -> "Pairs":
        first, second = ([*itertools.compress(side, keep)] for side in (self.first, self.second))
        contexts = [*itertools.compress(self.contexts, keep)]
        return Pairs(first, second, self.gold[keep], contexts)


class _Line(NamedTuple):
    number: int
    text: str
    delimiter: str
    fields: list[str]


def read_pairs(path: PathLike, encoding: str = "utf-8") -> Pairs:
    """Reads pairs of words, each with a rating, or True if the first entails the second.

    Args:
        path: Lines of `word word rating` or `word word True|False`, separated by tabs,
            semicolons, commas or spaces. Titles and a header may come first. With a header, the
            columns may be in any order, among others, and in any format of table.
        encoding: Of the file.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "ratings.csv")
        ...     _ = path.write_text("word1,word2,score\\ntiger,cat,7.4")
        ...     pairs = read_pairs(path)
        >>> pairs.first, pairs.second, pairs.gold
        (['tiger'], ['cat'], array([7.4]))
    """
    with one_file(path, "pairs_encoding") as file:
        lines = _by_header(file, _lines_of(file, encoding))
    lines, rows, left_out = lines[_heading_length(lines) :], [], []
    places = {
        line.fields[2]: Place(f"{file}, line {line.number}", line.delimiter != ";")
        for line in reversed(lines)
        if len(line.fields) > 2
    }
    ratings = numbers_in(places)
    for number, text, _, fields in lines:
        first, second, cell = [*fields, "", ""][:3]
        is_unrated = second and (MISSING.fullmatch(cell) or cell in UNTYPED_MISSING)
        if is_unrated or (
            tables.TOTAL.fullmatch(first or second) and not (first and second and cell)
        ):
            left_out.append(number)
        elif _is_value(cell) and first and second:
            rows.append((first, second, ratings.get(cell, _LABELS.get(cell.lower()))))
        else:
            raise InputError(
                f"{file}, line {number}: expected two words, then a number, True or False, "
                f"not {text[:60]!r}."
            )
    if left_out:
        message = (
            f"{file}: left out {len(left_out):,} totals or unrated pairs, from line {left_out[0]}."
        )
        warnings.warn(message, stacklevel=2)
    require(rows, f"{path} has no lines of two words and then a number, True or False.")
    firsts, seconds, values = map(list, zip(*rows, strict=True))
    require(len(set(map(type, values))) == 1, f"{path} mixes ratings with True and False.")
    gold = np.array(values)
    return Pairs(firsts, seconds, gold.astype(bool) if set(values) == {0, 1} else gold)


def _lines_of(file: File, encoding: str) -> list[_Line]:
    if file.suffix in tables.TYPED_SUFFIXES:
        table = tables.open_table(file, encoding, ["word1", "word2", "score"])
        lines = [_Line(1, "", "", table.columns)]
        for place, cells in table.records(table.columns):
            fields = [as_text(cells.get(column)) for column in table.columns]
            lines.append(_Line(place, ",".join(fields), "", fields))
        return lines
    lines = [_Line(n, text, *_split(text)) for n, text in file.lines(encoding)]
    return [line for line in lines if any(line.fields) and not line.text.startswith(("#", "```"))]


def _split(text: str) -> tuple[str, list[str]]:
    text = without_colours(text).replace("\x00", "")
    for delimiter in "\t;,":
        with contextlib.suppress(csv.Error):
            fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            if len(fields) > 2:
                return delimiter, [field.strip() for field in fields]
    return " ", text.split()


def _by_header(file: File, lines: list[_Line]) -> list[_Line]:
    """Puts the two words and the value first in each line, where a header says which they are."""
    rated = (n for n, line in enumerate(lines) if any(map(_is_value, line.fields)))
    first = next(rated, 0)
    if not first or lines[first - 1].delimiter != lines[first].delimiter:
        return lines
    header, row = lines[first - 1], lines[first].fields
    names = list(map(tables.column_key, header.fields))
    if header.delimiter == "\t" and len(names) == len(row) - 1:
        names.insert(0, "")  # Over pandas' index, and lost when the line was stripped.
    if len(names) != len(row):
        return lines
    columns = [n for n, name in enumerate(names) if not _ROW_NUMBER.fullmatch(name)]
    words = [n for n in columns if _WORD_COLUMN.fullmatch(names[n])]
    words.sort(key=names.__getitem__)  # Entailment has a direction: word1 comes first.
    if len(words) != 2:
        words = [n for n in columns if not _is_value(row[n])][:2]
    values = [n for n in columns if n not in words and _is_value(row[n])]
    values = [n for n in values if _VALUE_COLUMN.search(names[n])] or values
    if len(words) < 2 or not values:
        return lines
    require(
        len(values) == 1 or values[0] == 2,
        f"{file} has several columns that could be the rating: "
        f"{', '.join(header.fields[n - len(names)] for n in values)}. Make it the third column.",
    )
    if (picked := [*words, values[0]]) == [0, 1, 2]:
        return lines  # The "header" may be a pair with a bad rating, which is checked later.
    return [
        line._replace(fields=[(line.fields + [""] * len(names))[n] for n in picked])
        for line in lines[first:]
    ]


def _heading_length(lines: list[_Line]) -> int:
    """Titles, then at most one header. What follows a header is a pair, however it is rated."""
    first = next((n for n, line in enumerate(lines) if _is_rated(line.fields)), None)
    if first is None:
        return len(lines)
    for position, (_, _, delimiter, fields) in enumerate(lines[:first]):
        is_row = (delimiter, len(fields)) == (lines[first].delimiter, len(lines[first].fields))
        if is_row and all(fields[:2]):
            return position if _NO_COLUMN_NAME.match(fields[2]) else position + 1
    return first


def _is_rated(fields: list[str]) -> bool:
    return len(fields) > 2 and _is_value(fields[2])


def _is_value(field: str) -> bool:
    return any(map(math.isfinite, readings(field).values())) or field.lower() in _LABELS


def _rows(path: PathLike, columns: int) -> list[list[str]]:
    with one_file(path) as file:
        rows = {number: line.split("\t") for number, line in file.lines("utf-8")}
    for number, row in rows.items():
        require(len(row) == columns, f"{path}, line {number}: expected {columns} columns.")
    return list(rows.values())


def read_scws(path: PathLike) -> Pairs:
    def context(text: str, word: str) -> Context:
        before, _, after = (tokenize(part) for part in re.split("</?b>", text, maxsplit=2))
        return [*before, word, *after], len(before)

    rows = _rows(path, 18)
    return Pairs(
        [row[1] for row in rows],
        [row[3] for row in rows],
        np.array([float(row[7]) for row in rows]),
        [(context(row[5], row[1]), context(row[6], row[3])) for row in rows],
    )


def read_wic(data: PathLike, gold: PathLike) -> Pairs:
    rows, labels = _rows(data, 5), [label == "T" for (label,) in _rows(gold, 1)]
    require(len(rows) == len(labels), f"{data} and {gold} differ in length.")
    contexts = []
    for _, _, positions, first, second in rows:
        one, other = map(int, positions.split("-"))
        contexts.append(((first.split(), one), (second.split(), other)))
    words = [row[0] for row in rows]
    return Pairs(words, words, np.array(labels), contexts)


# MERGED from embedcore/io/senses.py
# Files that score senses: labelled uses of words, labelled texts, and lists of words.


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
