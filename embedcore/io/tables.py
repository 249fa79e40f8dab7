"""Opening a table: CSV, TSV, JSON, JSON Lines, Parquet or Excel."""

import contextlib
import csv
import dataclasses
import functools
import itertools
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

from embedcore.cells import LABEL_SEPARATORS, MISSING, Place, as_name, as_prose, as_text, classes_in
from embedcore.errors import InputError, require
from embedcore.io.files import MAX_RECORD_CHARACTERS, File
from embedcore.tokenizer import normalize

_JSON, _PARQUET, _EXCEL = (".jsonl", ".ndjson", ".json"), (".parquet", ".pq"), (".xlsx", ".xlsm")
TYPED_SUFFIXES = (*_JSON, *_PARQUET, *_EXCEL)
SUFFIXES = (".csv", ".tsv", ".tab", *TYPED_SUFFIXES)

MAX_NESTING = 100
MAX_WORKBOOK_BYTES = 1_000_000_000  # Unpacked.
_LINES_ABOVE_HEADER = 50
_RECORDS_FOR_COLUMNS = 1000
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_RECOPY = "Copy the file again, or complete that row."

# Each one's place, as a spreadsheet or an editor counts it, and its cells by `column_key`.
Records = Iterator[tuple[int, dict[str, Any]]]
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Table(NamedTuple):
    file: File
    columns: list[str]  # As `column_key` spells them.
    records: Callable[[Collection[str]], Records]  # Given the columns that are needed.
    delimiter: str = ""
    header: int = 0  # Its place, if it takes a row.
    unit: str = "row"  # In JSON, "line" or "record".

    @property
    def is_json(self) -> bool:
        return self.unit != "row"


@functools.lru_cache(maxsize=4096, typed=True)
def column_key(column: Any) -> str:
    """Case, and spaces against underscores, don't tell columns apart."""
    return re.sub(r"[\s_-]+", "_", normalize(str(column)).strip().lstrip("\ufeff"))


def is_table(file: File, encoding: str) -> bool:
    return file.suffix in SUFFIXES or _is_json(file, encoding)


def open_table(file: File, encoding: str, hoped_for: Iterable[str]) -> Table:
    """Where titles precede the header, that is the line with the most of `hoped_for`."""
    keys = set(map(column_key, hoped_for))
    if file.suffix in _PARQUET:
        return _parquet(file)
    if file.suffix in _EXCEL:
        return _workbook(file, keys)
    return (_json if _is_json(file, encoding) else _delimited)(file, encoding, keys)


def _merit(cells: Sequence[Any], above: int, keys: set[str]) -> tuple[int, bool, int, int]:
    """A header has the most of `keys`, is not a lone title, comes early, and is wide."""
    columns = [column_key(cell) for cell in cells if cell not in (None, "")]
    return len(keys.intersection(columns)), len(columns) >= min(2, len(keys)), -above, len(columns)


def _delimited(file: File, encoding: str, keys: set[str]) -> Table:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    with file.open_text(encoding) as stream:
        lines = stream.read(100_000).split("\n")[:_LINES_ABOVE_HEADER]
    # A TSV's texts are full of commas, which would win a tie.
    delimiters = sorted(",\t;|", key=lambda each: (each == "\t") != (file.suffix == ".tsv"))
    candidates = (
        (next(csv.reader([line], delimiter=each, skipinitialspace=True), []), above, each)
        for above, line in enumerate(lines)
        for each in delimiters
    )
    header, above, delimiter = max(candidates, key=lambda each: _merit(each[0], each[1], keys))
    columns = list(map(column_key, header))

    def rows(source: Iterable[str], quoting: Any = csv.QUOTE_MINIMAL) -> Any:
        source = itertools.islice(source, above, None)
        return csv.reader(
            source, delimiter=delimiter, skipinitialspace=True, strict=True, quoting=quoting
        )

    def records(_: Collection[str]) -> Records:
        is_raw = delimiter == "\t" and _quotes_are_text(file, encoding, rows, len(columns))
        number, ends_line, is_ragged = above, True, False

        def lines() -> Iterator[str]:
            nonlocal ends_line
            for line in file.raw_lines(encoding):
                ends_line = line.endswith("\n")
                yield line

        reader = rows(lines(), csv.QUOTE_NONE if is_raw else csv.QUOTE_MINIMAL)
        try:
            for number, cells in enumerate(reader, above + 1):
                if any(map(str.strip, cells[len(columns) :])):
                    number -= 1
                    raise csv.Error(f"{len(cells)} cells, under a header of {len(columns)}")
                # Three backticks close a table that was copied from Markdown.
                if number > above + 1 and any(map(str.strip, cells)) and cells != ["```"]:
                    if any(columns[len(cells) :]) and not TOTAL.fullmatch(cells[0].strip()):
                        is_ragged = is_ragged or ends_line  # Some leave out their empty cells.
                        require(is_ragged, f"{file} ends in the middle of row {number}. {_RECOPY}")
                    yield number, dict(zip(columns, cells, strict=False))
        except csv.Error as error:
            require(
                "field limit" not in str(error),
                f"{file}, row {number + 1}: a cell may have at most {MAX_RECORD_CHARACTERS:,} "
                "characters. Split it into several rows, or close its quote if that was left open.",
            )
            raise InputError(
                f"{file}, row {number + 1}: {error}. Put double quotes around each cell that holds "
                f"{delimiter!r}, a quote or a line break; double its quotes."
            ) from error

    return Table(file, columns, records, delimiter, above + 1)


def _quotes_are_text(file: File, encoding: str, rows: Callable[..., Any], width: int) -> bool:
    """Spreadsheets quote the cells of a TSV. Scripts mostly don't, and then a quote is text."""
    lines: list[str] = []
    doubtful, number, is_quoted = 0, 0, False

    def noting() -> Iterator[str]:
        nonlocal number
        for number, line in enumerate(file.raw_lines(encoding), 1):  # noqa: B007
            lines.append(line)
            yield line

    try:
        for cells in rows(noting()):
            text = "".join(cells)
            if "\t" in text and lines[0].count("\t") == lines[-1].count("\t") == width - 1:
                doubtful = doubtful or number - len(lines) + 1  # These may be whole rows.
            elif "\t" in text or "\n" in text or ('"' in text and '""' in lines[0]):
                is_quoted = True
            lines.clear()
    except csv.Error:
        return True
    require(
        is_quoted or not doubtful,
        f"{file}, line {doubtful}: a cell opens with a quote that closes in a later cell or row. "
        "If these quotes are text, quote each such cell and double its quotes, or save as CSV.",
    )
    return False


def _is_json(file: File, encoding: str) -> bool:
    with file.open_text(encoding) as stream:
        return file.suffix in _JSON or stream.read(100).lstrip().startswith('{"')


def _json(file: File, encoding: str, keys: set[str]) -> Table:
    with file.open_text(encoding) as stream:
        opening = iter(functools.partial(stream.readline, MAX_RECORD_CHARACTERS + 1), "")
        first, second = [*itertools.islice(filter(None, map(str.strip, opening)), 2), "", ""][:2]
    if file.suffix == ".json":
        is_lines = not first or (first.endswith("}") and bool(second))
    else:  # Whatever its name, a file may be one document, as pandas writes or indents it.
        is_lines = first != "{" and (bool(second) or not first.endswith("}}"))
    whole = None
    if first.startswith("[") or not is_lines:
        whole = _as_records(_parse_json(file, _bounded_document(file, encoding), 1), keys)

    unit = "line" if whole is None else "record"

    def records(_: Collection[str]) -> Records:
        lines = ((n, _parse_json(file, line, n)) for n, line in file.lines(encoding))
        for n, record in lines if whole is None else enumerate(whole, 1):
            if not isinstance(record, dict):
                raise InputError(f'{file}, {unit} {n}: expected an object, as {{"text": "..."}}.')
            if _is_too_deep(record):
                raise InputError(f"{file}, {unit} {n}: the JSON is nested over {MAX_NESTING} deep.")
            yield n, {column_key(column): cell for column, cell in record.items()}

    sample = itertools.islice(records(()), _RECORDS_FOR_COLUMNS)
    columns = list({column: None for _, cells in sample for column in cells})
    return Table(file, columns, records, unit=unit)


def _bounded_document(file: File, encoding: str) -> str:
    """All of a JSON file, once a pass over it has met no string that is too long."""
    with file.open_text(encoding) as stream:
        unquoted = 0
        while block := stream.read(1 << 20):
            unquoted = 0 if '"' in block.replace('\\"', "") else unquoted + len(block)
            if unquoted > MAX_RECORD_CHARACTERS:
                raise file.too_long("")
    with file.open_text(encoding) as stream:
        return stream.read()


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
        raise InputError(
            f"{file}, line {first_line}: the JSON is nested over {MAX_NESTING} deep."
        ) from error


def _is_too_deep(record: dict[str, Any]) -> bool:
    level: list[Any] = [record]
    for _ in range(MAX_NESTING):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        if not (level := [v for values in inside for v in values if isinstance(v, list | dict)]):
            return False
    return True


def _as_records(document: Any, keys: set[str]) -> list[Any]:
    """The records of a JSON document in any of pandas' layouts, or under one key of an object."""

    def all_are(kind: type, values: Any) -> bool:
        return bool(values) and all(isinstance(value, kind) for value in values)

    def has_keys(mapping: Iterable[str]) -> bool:
        return not keys.isdisjoint(map(column_key, mapping))

    values = list(document.values()) if isinstance(document, dict) else []
    match document:
        case list():
            return document
        case {"columns": [*names], "data": [*rows]} if all_are(list, rows):
            return [dict(zip(map(str, names), row, strict=False)) for row in rows]
        case dict() if all_are(dict, values):
            if has_keys(values[0]) and not has_keys(document):
                return [{"index": index, **row} for index, row in document.items()]
            indices = {index: None for column in values for index in column}
            return [{"index": i} | {c: v.get(i) for c, v in document.items()} for i in indices]
        case dict() if all_are(list, values) and has_keys(document):
            return [dict(zip(document, row, strict=True)) for row in itertools.zip_longest(*values)]
        case dict():
            lists = [each for each in values if isinstance(each, list) and all_are(dict, each)]
            if len(lists) == 1 and (has_keys(lists[0][0]) or not has_keys(document)):
                return lists[0]
    return [document]


@contextlib.contextmanager
def _opened_as(kind: str, file: File) -> Iterator[Any]:
    with file.open_bytes() as stream:
        try:
            yield stream
        except InputError:
            raise
        except Exception as error:  # pyarrow and openpyxl raise many kinds for a damaged file.
            raise InputError(
                f"{file} is damaged, or is not {kind} ({str(error)[:80]!r}). Save it again."
            ) from error


def _parquet(file: File) -> Table:
    import pyarrow.parquet

    with _opened_as("a Parquet file", file) as stream:
        names = pyarrow.parquet.ParquetFile(stream).schema_arrow.names
    # A column that the rows were partitioned by is in the folders' names, as in kind=hat.
    folders = (unquote(part).split("=", 1) for part in file.name.parent.parts if "=" in part)
    shared = {column_key(key): None if value == _HIVE_NULL else value for key, value in folders}

    def records(keys: Collection[str]) -> Records:
        with _opened_as("a Parquet file", file) as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
                if group.total_byte_size > 4 * MAX_RECORD_CHARACTERS * max(group.num_rows, 1):
                    raise file.too_long("")
            taken = [name for name in names if column_key(name) in keys]
            batches = parquet.iter_batches(1024, columns=taken, use_threads=False)
            for number, row in enumerate((row for each in batches for row in each.to_pylist()), 1):
                if any(isinstance(c, str) and len(c) > MAX_RECORD_CHARACTERS for c in row.values()):
                    raise file.too_long(f", row {number}")
                yield number, shared | {column_key(name): cell for name, cell in row.items()}

    own = list(map(column_key, names))
    return Table(file, own + [key for key in shared if key not in own], records)


def _workbook(file: File, keys: set[str]) -> Table:
    """The sheet whose header has the most of `keys`."""
    import openpyxl

    def load(**how: bool) -> Any:
        with _opened_as("an Excel workbook", file) as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles, which are not read.
            size = sum(part.file_size for part in zipfile.ZipFile(stream).infolist())
            require(
                size < MAX_WORKBOOK_BYTES,
                f"{file} unpacks to over {MAX_WORKBOOK_BYTES:,} bytes. Save its table as CSV.",
            )
            book = openpyxl.load_workbook(stream, **how)
            return {page.title: _values(page) for page in book.worksheets} if how else book

    sheets = {name: rows for name, rows in load(read_only=True, data_only=True).items() if rows}
    require(sheets, f"{file} is empty.")
    merits = {
        name: max(_merit(row, n, keys) for n, row in enumerate(rows[:_LINES_ABOVE_HEADER]))
        for name, rows in sheets.items()
    }
    best = max(merits, key=merits.__getitem__)
    matches, _, minus_above, _ = merits[best]
    rivals = [repr(name) for name in sheets if matches and merits[name][0] == matches]
    require(
        len(rivals) < 2,
        f"{file} has such a table in the sheets {' and '.join(rivals)}. Save the one that you "
        "want as a file, or save each in a folder of their own to read them all.",
    )
    rows, first = sheets[best], 1 - minus_above
    columns = [column_key("" if cell is None else cell) for cell in rows[first - 1]]

    def records(needed: Collection[str]) -> Records:
        table = {
            n: dict(zip(columns, itertools.chain(row, itertools.repeat(None)), strict=False))
            for n, row in enumerate(rows[first:], first + 1)
            if any(cell not in (None, "") for cell in row)
        }
        used = [(x, key) for x, key in enumerate(columns, 1) if key in needed]
        if gaps := [(n, x, key) for n in table for x, key in used if table[n][key] is None]:
            page = load()[best]  # Only this slower reading has the formulas and the merged cells.
            merged = {at: own for own in page.merged_cells.ranges for at in own.cells}
            for n, x, key in gaps:
                require(
                    page.cell(n, x).data_type != "f",
                    f"{file}, row {n}: the formula under {key!r} has no stored value. "
                    "Open the workbook in a spreadsheet, and save it again.",
                )
                if (own := merged.get((n, x))) and own.min_row > first:
                    table[n][key] = [*rows[own.min_row - 1], None][own.min_col - 1]
        return iter(table.items())

    return Table(file, columns, records, header=first)


def _values(page: Any) -> list[list[Any]]:
    def value(cell: Any) -> Any:
        if isinstance(cell.value, str) or cell.data_type == "str":  # A formula may give "".
            return re.sub(r"_x(00[01][0-9A-F])_", lambda c: chr(int(c[1], 16)), cell.value or "")
        is_whole = isinstance(cell.value, float) and cell.value.is_integer()
        return int(cell.value) if is_whole else cell.value

    page.reset_dimensions()  # Many programs write them wrongly.
    return [list(map(value, row)) for row in page.rows]


# MERGED from embedcore/io/records.py
# The rows of a table in any format, found by their columns' names.


UNTYPED_MISSING = ("NA", "None")  # In a CSV or a TSV.


class Columns(NamedTuple):
    """What to take from a table of entities. `read_entities` describes the fields."""

    name_column: str
    text_columns: Sequence[str]
    label_columns: Sequence[str]
    label_separators: str
    coordinate_columns: Sequence[str]
    encoding: str
    vectors: str = ""
    reads_lists: bool = True  # As `Tokenizer.reads_lists`.


class Row(NamedTuple):
    table: Table
    position: int  # As a spreadsheet or an editor counts it.
    number: int  # From 1 under the header, with blank rows counted, and on through the shards.
    cells: dict[str, Any]  # By `column_key`. Only a CSV's or a TSV's are sure to be text.

    def __str__(self) -> str:
        return f"{self.table.file}, {self.table.unit} {self.position}"

    @property
    def place(self) -> Place:
        return Place(str(self), has_decimal_points=self.table.delimiter != ";")

    def cell(self, column: str) -> Any:
        return self.cells.get(column_key(column))

    def text(self, *columns: str) -> str:
        return "\n".join(filter(None, (as_text(self.cell(column)) for column in columns)))

    def name(self, column: str) -> str:
        return as_name(self.cell(column))

    def classes(self, column: str, separators: str = LABEL_SEPARATORS) -> list[str]:
        try:
            return classes_in(self.cell(column), separators) or []
        except InputError as error:
            raise InputError(f"{self}, column {column}: {error}") from error

    def description(self, *columns: str, reads_lists: bool = True) -> str:
        """The text of those cells that have a value."""
        read = as_prose if reads_lists else as_text
        try:
            texts = [read(self.cell(column)) for column in columns]
        except InputError as error:
            raise InputError(f"{self}: {error}") from error
        if self.table.delimiter:
            texts = [text for text in texts if text not in UNTYPED_MISSING]
        return "\n".join(itertools.filterfalse(MISSING.fullmatch, texts))


@dataclasses.dataclass
class Reading:
    """What a reader took and left out, for a command to show."""

    files: list[str] = dataclasses.field(default_factory=list)
    columns: list[str] = dataclasses.field(default_factory=list)
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)  # How many, by reason.

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + count


def read_rows(
    shards: Iterable[Table],
    columns: Sequence[str],
    reading: Reading,
    optional: Sequence[str] = (),
) -> Iterator[Row]:
    """Streams the rows that are not empty. Each of `shards` must have `columns`."""
    reading.columns = list(dict.fromkeys([*reading.columns, *columns]))
    keys = set(map(column_key, [*columns, *optional]))
    number = 0
    for table in shards:
        before = number - table.header
        # Any JSON record may bring a new column.
        found = dict.fromkeys(table.columns)
        if not table.is_json:
            _require_columns(table.file, table.columns, columns)
        for position, cells in table.records(keys):
            if not table.is_json and _repeats_header(cells):
                reading.drop("repeats of the header")
                continue
            if table.is_json:
                found.update(dict.fromkeys(cells))
            yield Row(table, position, number := before + position, cells)
        if table.is_json:
            _require_columns(table.file, sorted(found), columns)


def _repeats_header(cells: dict[str, Any]) -> bool:
    """As when files were joined end to end."""
    return len(cells) > 1 and all(
        isinstance(cell, str) and len(cell) < 200 and column_key(cell) == key
        for key, cell in cells.items()
    )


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
