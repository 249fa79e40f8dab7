"""Reading the files on which word senses are scored.

These are pairs of words with a rating or a label (`read_pairs`), pairs of words in context
(`read_scws`, `read_wic`), and uses of words that are labelled with their senses (`read_uses`).
A use is one occurrence of a word in a text.
"""

import contextlib
import csv
import dataclasses
import itertools
import math
import re
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embedcore.archive import PathLike
from embedcore.cells import (
    MISSING_VALUE,
    CellLocation,
    as_text,
    name_key,
    parse_number_column,
    values_by_decimal_mark,
)
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import File, open_one_file
from embedcore.io.tables import TOTAL_NAME, UNTYPED_MISSING, ReadingSummary
from embedcore.markup import without_ansi_colours
from embedcore.tokenizer import tokenize

Context = tuple[list[str], int]  # The tokens of a text, and a word's position among them.


@dataclasses.dataclass(frozen=True)
class Pairs:
    """Pairs of words, each with a gold rating or label.

    Attributes:
        first: The first word of each pair.
        second: The second word of each pair.
        gold: Ratings as floats, or labels as bools, such as whether `first` entails `second`.
        contexts: The contexts of each pair's two words, or nothing if the words have no contexts.
    """

    first: list[str]
    second: list[str]
    gold: np.ndarray
    contexts: list[tuple[Context, Context]] = dataclasses.field(default_factory=list)

    def where(self, keep: np.ndarray) -> "Pairs":
        """Returns the pairs at which the boolean mask `keep` is true."""
        return Pairs(
            first=list(itertools.compress(self.first, keep)),
            second=list(itertools.compress(self.second, keep)),
            gold=self.gold[keep],
            contexts=list(itertools.compress(self.contexts, keep)),
        )


def read_pairs(path: PathLike, encoding: str = "utf-8") -> Pairs:
    """Reads pairs of words, each with a rating, or True if the first entails the second.

    Args:
        path: Lines of `word word rating` or `word word True|False`, separated by tabs,
            semicolons, commas or spaces. Titles and a header may come first. With a header, the
            columns may be in any order, among others, and in any format of table.
        encoding: The encoding of the file.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "ratings.csv")
        ...     _ = path.write_text("word1,word2,score\\ntiger,cat,7.4")
        ...     pairs = read_pairs(path)
        >>> pairs.first, pairs.second, pairs.gold
        (['tiger'], ['cat'], array([7.4]))
    """
    with open_one_file(path, "pairs_encoding") as file:
        lines = _read_lines(file, encoding)
    lines = _order_fields_by_header(file, lines)
    lines = _drop_titles_and_header(lines)
    ratings = _parse_ratings(file, lines)

    first_words = []
    second_words = []
    gold_values: list[float | bool] = []
    skipped_lines = []
    for line in lines:
        first = line.field(0)
        second = line.field(1)
        gold = line.field(2)
        is_unrated = second and (MISSING_VALUE.fullmatch(gold) or gold in UNTYPED_MISSING)
        is_complete = first and second and gold
        is_total = not is_complete and TOTAL_NAME.fullmatch(first or second)
        if is_unrated or is_total:
            skipped_lines.append(line.number)
        elif is_complete and _is_gold(gold):
            first_words.append(first)
            second_words.append(second)
            gold_values.append(ratings[gold] if gold in ratings else _BOOLEANS[gold.lower()])
        else:
            raise InputError(
                f"{file}, line {line.number}: expected two words, then a number, True or False, "
                f"not {line.text[:60]!r}."
            )
    if skipped_lines:
        warnings.warn(
            f"{file}: left out {len(skipped_lines):,} totals or unrated pairs, "
            f"from line {skipped_lines[0]}.",
            stacklevel=2,
        )

    require(gold_values, f"{path} has no lines of two words and then a number, True or False.")
    gold_types = {type(value) for value in gold_values}
    require(len(gold_types) == 1, f"{path} mixes ratings with True and False.")
    are_zeros_and_ones = set(gold_values) == {0, 1}
    dtype = bool if are_zeros_and_ones else None
    return Pairs(first_words, second_words, np.array(gold_values, dtype))


_BOOLEANS = {"true": True, "false": False, "yes": True, "no": False}

# How a header, as `column_key` spells it, names the columns of a file of pairs.
_ROW_NUMBER_COLUMN = re.compile(r"(\w+_)?id|index|idx|no\.?|nr\.?|row|unnamed.*|")
_WORD_COLUMN = re.compile(r"(word|w|term|lemma)_?[12ab]|(first|second)(_word)?")
_GOLD_COLUMN = re.compile(r"score|rating|^sim|related|gold|label|mean|human|entail")
# A field that begins with no letter, or that stands for a missing or infinite number.
_NOT_A_HEADING = re.compile(r"[\W\d]|(n/?a|nan|null|none|inf|infinity|)$", re.IGNORECASE)


class _Line(NamedTuple):
    """A line of a file of pairs. Each line is split on its own, as titles have other delimiters."""

    number: int
    text: str
    delimiter: str  # Empty for a row of a typed table.
    fields: list[str]

    def field(self, index: int) -> str:
        return self.fields[index] if index < len(self.fields) else ""


def _is_gold(field: str) -> bool:
    """Whether a field is a finite number, or a word for true or false."""
    is_number = any(math.isfinite(number) for number in values_by_decimal_mark(field).values())
    return is_number or field.lower() in _BOOLEANS


def _read_lines(file: File, encoding: str) -> list[_Line]:
    """Splits a file into lines and fields, without its blank lines and comments."""
    if file.suffix in tables.TYPED_SUFFIXES:
        table = tables.open_table(file, encoding, ["word1", "word2", "score"])
        lines = [_Line(number=1, text="", delimiter="", fields=table.columns)]
        for position, cells in table.records(table.columns):
            fields = [as_text(cells.get(column)) for column in table.columns]
            lines.append(_Line(position, text=",".join(fields), delimiter="", fields=fields))
        return lines

    lines = []
    for number, text in file.lines(encoding):
        delimiter, fields = _split_fields(text)
        is_comment = text.startswith(("#", "```"))  # Backticks fence a table in Markdown.
        if any(fields) and not is_comment:
            lines.append(_Line(number, text, delimiter, fields))
    return lines


def _split_fields(text: str) -> tuple[str, list[str]]:
    """Returns the first delimiter that gives at least three fields, or a space, and the fields."""
    text = without_ansi_colours(text).replace("\x00", "")
    for delimiter in "\t;,":
        with contextlib.suppress(csv.Error):
            fields = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            if len(fields) >= 3:
                return delimiter, [field.strip() for field in fields]
    return " ", text.split()


def _order_fields_by_header(file: File, lines: list[_Line]) -> list[_Line]:
    """Makes the two words and the gold value the first three fields of each line.

    The header, if there is one, is the line before the first that has a gold value. If the fields
    need no reordering, or there is no header to go by, the lines are returned as they are.
    """
    start = 0
    for index, line in enumerate(lines):
        if any(_is_gold(field) for field in line.fields):
            start = index
            break
    if start == 0:
        return lines
    header = lines[start - 1]
    first_row = lines[start]
    headings = header.fields
    if header.delimiter == "\t" and len(headings) == len(first_row.fields) - 1:
        headings = ["", *headings]  # pandas' index has an empty heading, which stripping removed.
    if header.delimiter != first_row.delimiter or len(headings) != len(first_row.fields):
        return lines

    columns = _find_pair_columns(file, headings, first_row.fields)
    # With the usual order, the "header" may be a pair with a bad rating, so it must stay for now.
    if columns is None or columns == [0, 1, 2]:
        return lines
    reordered = []
    for line in lines[start:]:
        reordered.append(line._replace(fields=[line.field(column) for column in columns]))
    return reordered


def _find_pair_columns(
    file: File, headings: Sequence[str], first_row: Sequence[str]
) -> list[int] | None:
    """Returns the columns of the first word, the second word and the gold value, if all are found.

    The headings decide where they can. Otherwise the fields of the first row do.
    """
    keys = [tables.column_key(heading) for heading in headings]
    columns = [column for column, key in enumerate(keys) if not _ROW_NUMBER_COLUMN.fullmatch(key)]

    word_columns = [column for column in columns if _WORD_COLUMN.fullmatch(keys[column])]
    if len(word_columns) == 2:
        word_columns.sort(key=lambda column: keys[column])  # Entailment needs word1 to be first.
    else:
        word_columns = [column for column in columns if not _is_gold(first_row[column])][:2]

    candidates = [
        column for column in columns if column not in word_columns and _is_gold(first_row[column])
    ]
    named_as_gold = [column for column in candidates if _GOLD_COLUMN.search(keys[column])]
    gold_columns = named_as_gold or candidates
    if len(word_columns) < 2 or not gold_columns:
        return None
    is_third_column = gold_columns[0] == 2
    require(
        len(gold_columns) == 1 or is_third_column,
        f"{file} has several columns that could be the rating: "
        f"{', '.join(headings[column] for column in gold_columns)}. Make it the third column.",
    )
    return [*word_columns, gold_columns[0]]


def _drop_titles_and_header(lines: list[_Line]) -> list[_Line]:
    """Drops any titles, then at most one header. What follows is a pair, however it is rated."""
    rated_indices = (index for index, line in enumerate(lines) if _is_gold(line.field(2)))
    first_rated = next(rated_indices, None)
    if first_rated is None:
        return []
    rated_line = lines[first_rated]
    # The first line that has the shape of a row ends the titles. It is the header or a pair.
    for index, line in enumerate(lines[:first_rated]):
        has_same_delimiter = line.delimiter == rated_line.delimiter
        has_same_width = len(line.fields) == len(rated_line.fields)
        if has_same_delimiter and has_same_width and line.field(0) and line.field(1):
            is_pair = _NOT_A_HEADING.match(line.field(2))
            return lines[index:] if is_pair else lines[index + 1 :]
    return lines[first_rated:]


def _parse_ratings(file: File, lines: Sequence[_Line]) -> dict[str, float]:
    """Maps each third field that spells a number to its value.

    The fields are parsed together, because one may show which decimal mark another has.
    """
    places = {}
    for line in reversed(lines):  # In reverse, so that a field keeps the first place that has it.
        description = f"{file}, line {line.number}"
        places[line.field(2)] = CellLocation(description, has_decimal_points=line.delimiter != ";")
    return parse_number_column(places)


# Pairs of words in context

_SCWS_COLUMNS = 18  # The eight that `read_scws` names, and then each of ten people's ratings.
_WIC_COLUMNS = 5


def read_scws(path: PathLike) -> Pairs:
    """Reads Stanford's Contextual Word Similarities (Huang et al. 2012)."""
    first_words = []
    second_words = []
    ratings = []
    contexts = []
    for row in _tab_separated_rows(path, _SCWS_COLUMNS):
        _id, first, _first_pos, second, _second_pos, first_text, second_text, mean_rating = row[:8]
        first_words.append(first)
        second_words.append(second)
        ratings.append(float(mean_rating))
        contexts.append((_scws_context(first_text, first), _scws_context(second_text, second)))
    return Pairs(first_words, second_words, np.array(ratings), contexts)


def _scws_context(text: str, word: str) -> Context:
    """Tokenises a text of SCWS, with `word` in place of the form that <b> and </b> enclose."""
    before, _marked, after = re.split("</?b>", text, maxsplit=2)
    tokens_before = tokenize(before)
    return [*tokens_before, word, *tokenize(after)], len(tokens_before)


def read_wic(data_path: PathLike, gold_path: PathLike) -> Pairs:
    """Reads a split of Word-in-Context (Pilehvar and Camacho-Collados 2019).

    A pair is one word in two contexts, and is labelled by whether both have the same sense.
    """
    rows = _tab_separated_rows(data_path, _WIC_COLUMNS)
    labels = [row == ["T"] for row in _tab_separated_rows(gold_path, columns=1)]
    require(len(rows) == len(labels), f"{data_path} and {gold_path} differ in length.")
    words = []
    contexts = []
    for word, _part_of_speech, positions, first_text, second_text in rows:
        first_position, second_position = positions.split("-")
        first_context = (first_text.split(), int(first_position))
        second_context = (second_text.split(), int(second_position))
        words.append(word)
        contexts.append((first_context, second_context))
    return Pairs(words, words, np.array(labels), contexts)


def _tab_separated_rows(path: PathLike, columns: int) -> list[list[str]]:
    rows = []
    with open_one_file(path) as file:
        for number, line in file.lines("utf-8"):
            row = line.split("\t")
            require(len(row) == columns, f"{path}, line {number}: expected {columns} columns.")
            rows.append(row)
    return rows


# Labelled uses of words, labelled texts, and lists of words

_USE_COLUMNS = ("word", "sense", "text", "position")


@dataclasses.dataclass(frozen=True)
class LabelledUses:
    """Uses of words, each with its word, its gold sense and its context."""

    words: list[str]
    senses: list[str]
    contexts: list[Context]
    source: str = "The labelled uses"  # What messages call them.


def read_uses(path: PathLike, encoding: str = "utf-8", split: str = "test") -> LabelledUses:
    """Reads uses of words, each labelled with its sense.

    Args:
        path: A table with the columns `word`, `sense`, `text` (tokens with spaces between) and
            `position` (the word's place among the tokens, from 0).
        encoding: The encoding of the file.
        split: If the table has a column `split`, only the rows with this value are read.

    Example:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "uses.csv")
        ...     _ = path.write_text("word,sense,text,position\\nrock,music,a rock band,1")
        ...     read_uses(path).contexts
        [(['a', 'rock', 'band'], 1)]
    """
    uses = LabelledUses(words=[], senses=[], contexts=[], source=str(path))
    with open_one_file(path) as file:
        table = tables.open_table(file, encoding, _USE_COLUMNS)
        for row in tables.read_rows([table], _USE_COLUMNS, ReadingSummary(), optional=["split"]):
            tokens = row.description("text").split()
            position = name_key(row.cell("position"))  # This reads pandas' "3.0" as "3".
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
    """Returns the text of each row of a table, and the classes that the row's label names."""
    columns = (text_column, label_column)
    texts = []
    labels = []
    with open_one_file(path) as file:
        table = tables.open_table(file, encoding, columns)
        for row in tables.read_rows([table], columns, ReadingSummary()):
            texts.append(row.description(text_column))
            labels.append(row.classes(label_column))
    return texts, labels


def read_words(path: PathLike, encoding: str = "utf-8") -> list[str]:
    """Reads a list of words that have white space, commas or semicolons between them."""
    words = []
    with open_one_file(path) as file:
        for _, line in file.lines(encoding):
            words += re.findall(r'[^\s,;"]+', line)  # A spreadsheet may save words in quotes.
    return words
