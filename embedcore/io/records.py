"""The rows of a CSV, TSV, JSON Lines or JSON file, with every value kept as text."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from embedcore.errors import InputError, require
from embedcore.io.files import MAX_RECORD_CHARACTERS, File
from embedcore.text import normalize

JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", *JSON_SUFFIXES)

_DELIMITERS = ",\t;|"
_LINES_ABOVE_HEADER = 50
_RECORDS_FOR_COLUMNS = 1000


class Columns(NamedTuple):
    """What to take from a table of entities. `read_entities` describes the fields."""

    name_column: str
    text_columns: Sequence[str]
    label_columns: Sequence[str]
    label_separators: str
    coordinate_columns: Sequence[str]
    encoding: str


class Row(NamedTuple):
    place: str  # "row 7", counted as a spreadsheet or an editor does
    cells: dict[str, Any]  # By `column_key`. From JSON, a cell may be a list or None.
    decimal_mark: str = "."

    def cell(self, column: str) -> Any:
        return self.cells.get(column_key(column))

    def text(self, *columns: str) -> str:
        return "\n".join(filter(None, (as_text(self.cell(column)) for column in columns)))

    def name(self, column: str) -> str:
        return as_name(self.text(column))


def as_name(text: str) -> str:
    """One line of valid text, with accents composed as a keyboard types them."""
    line = re.sub(r"[\s\x00-\x1f]+", " ", text).strip()
    return unicodedata.normalize("NFC", line).encode(errors="replace").decode()


def column_key(column: object) -> str:
    """Case, and spaces against underscores, don't tell columns apart."""
    return re.sub(r"[\s_-]+", "_", normalize(str(column)).strip())


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | dict):
        return " ".join(map(as_text, cell.values() if isinstance(cell, dict) else cell))
    return "" if cell is None else json.dumps(cell)


def is_json(file: File, encoding: str) -> bool:
    with file.open_text(encoding) as stream:
        return file.suffix in JSON_SUFFIXES or stream.read(100).lstrip().startswith('{"')


def columns_of(file: File, encoding: str, hoped_for: Sequence[str]) -> list[str]:
    """The columns of the line that looks most like a header with `hoped_for` in it."""
    if is_json(file, encoding):
        rows = itertools.islice(_json_rows(file, encoding), _RECORDS_FOR_COLUMNS)
        return list({column: None for row in rows for column in row.cells})
    return _find_header(file, encoding, hoped_for).columns


def read_rows(file: File, encoding: str, columns: Sequence[str]) -> Iterator[Row]:
    """Streams the rows that are not empty. The file must have `columns`."""
    if is_json(file, encoding):
        rows, found = _json_rows(file, encoding), set[str]()
        for row in rows:
            found.update(row.cells)
            yield row
        _require_columns(file, sorted(found), columns)
    else:
        header = _find_header(file, encoding, columns)
        _require_columns(file, header.columns, columns)
        yield from _delimited_rows(file, encoding, header)


def _require_columns(file: File, found: list[str], wanted: Iterable[str]) -> None:
    require(any(found), f"{file} is empty.")
    listed = ", ".join(column[:30] for column in found[:30] if column)
    for column in wanted:
        require(
            column_key(column) in found,
            f"{file} has no column {column!r}. Its columns are: {listed}. Choose among them with "
            "--config.data.text_columns, and for entities .name_column and .label_columns.",
        )
        require(
            found.count(column_key(column)) == 1,
            f"{file} has several columns named {column!r}. Rename all but one.",
        )


def _json_rows(file: File, encoding: str) -> Iterator[Row]:
    with file.open_text(encoding) as stream:
        is_array = stream.read(1000).lstrip().startswith("[")
    records: Iterable[tuple[str, Any]]
    if is_array:
        with file.open_text(encoding) as stream:
            array = _parse_json(file, stream.read(), first_line=1)
        records = ((f"record {number}", record) for number, record in enumerate(array, 1))
    else:
        lines = file.lines(encoding)
        records = ((f"line {number}", _parse_json(file, line, number)) for number, line in lines)
    for place, record in records:
        if not isinstance(record, dict):
            raise InputError(f'{file}, {place}: expected an object, such as {{"text": "..."}}.')
        yield Row(place, {column_key(column): cell for column, cell in record.items()})


def _parse_json(file: File, text: str, first_line: int) -> Any:
    try:
        # Numbers stay as they were written, and pandas writes a missing value as NaN.
        return json.loads(
            text, parse_int=str, parse_float=str, parse_constant=lambda _: None, strict=False
        )
    except json.JSONDecodeError as error:
        raise InputError(
            f"{file}, line {first_line + error.lineno - 1}, column {error.colno}: this is not JSON "
            f"({error.msg}). Write one whole object on each line, or one array of objects."
        ) from error
    except RecursionError as error:
        raise InputError(f"{file}, line {first_line}: the JSON is nested too deeply.") from error


class _Header(NamedTuple):
    lines_above: int
    delimiter: str
    columns: list[str]


def _find_header(file: File, encoding: str, wanted: Sequence[str]) -> _Header:
    """The first line, and the delimiter, that give the most of `wanted`, then the most columns."""
    with file.open_text(encoding) as stream:
        lines = stream.read(100_000).split("\n")[:_LINES_ABOVE_HEADER]
    keys = set(map(column_key, wanted))

    def split(above: int, delimiter: str) -> _Header:
        cells = next(csv.reader([lines[above]], delimiter=delimiter, skipinitialspace=True), [])
        return _Header(above, delimiter, [column_key(cell) for cell in cells])

    def merit(header: _Header) -> tuple[int, bool, int, int]:
        width = sum(map(bool, header.columns))
        matches = len(keys.intersection(header.columns))
        return matches, width >= min(2, len(keys)), -header.lines_above, width

    # A TSV's texts are full of commas, which would win a tie.
    delimiters = sorted(_DELIMITERS, key=lambda each: (each == "\t") != (file.suffix == ".tsv"))
    return max((split(n, each) for n in range(len(lines)) for each in delimiters), key=merit)


def _misquoted_row(file: File, encoding: str, delimiter: str) -> int | None:
    """The first row with a stray or unclosed quote. pandas doesn't say which it is."""
    whole_rows = 0
    with file.open_text(encoding) as stream:
        try:
            for _ in csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True):
                whole_rows += 1
        except csv.Error:
            return whole_rows + 1
    return None


def _delimited_rows(file: File, encoding: str, header: _Header) -> Iterator[Row]:
    import pandas as pd

    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    # Spreadsheets quote the cells of a TSV. Scripts mostly don't, and then a quote is text.
    is_raw = header.delimiter == "\t" and _misquoted_row(file, encoding, "\t")
    # Spreadsheets separate with semicolons where the comma is the decimal mark.
    decimal_mark = "," if header.delimiter == ";" else "."
    number = header.lines_above
    with file.open_text(encoding) as stream:
        for _ in range(header.lines_above):
            stream.readline()
        try:
            # The C engine silently cuts an overlong row that happens to start a chunk.
            for chunk in pd.read_csv(
                stream,
                sep=header.delimiter,
                header=None,
                dtype=object,
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
                quoting=csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL,
                chunksize=10_000,
                engine="python",
            ):
                for cells in chunk.to_numpy().tolist():
                    number += 1
                    if number > header.lines_above + 1 and any(map(as_text, cells)):
                        by_column = dict(zip(header.columns, cells, strict=False))
                        yield Row(f"row {number}", by_column, decimal_mark)
        except (pd.errors.ParserError, csv.Error) as error:
            row = None if is_raw else _misquoted_row(file, encoding, header.delimiter)
            place = f"{file}, row {row}" if row else file
            require(
                "field limit" not in str(error),
                f"{place}: a cell may have at most {MAX_RECORD_CHARACTERS:,} characters. "
                "Split it into several rows, or close its quote if that was left open.",
            )
            raise InputError(
                f"{place}: {error}. Put double quotes around each "
                f"cell that holds {header.delimiter!r}, a quote or a line break; double its quotes."
            ) from error
