"""Reading a table: CSV, TSV, JSON, JSON Lines, Parquet or Excel.

`open_table` finds a file's columns, and `read_rows` then streams its `Row`s, whatever the format.
A table may be split over several files, which we call its shards. The formats follow, one section
each. We don't use pandas here, because it silently shifts a row that has too many cells.
"""

import contextlib
import csv
import dataclasses
import functools
import itertools
import json
import re
import urllib.parse
import warnings
import zipfile
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import IO, TYPE_CHECKING, Any, NamedTuple

from embedcore.cells import (
    LABEL_SEPARATORS,
    MISSING_VALUE,
    CellLocation,
    as_name,
    as_prose,
    as_text,
    parse_label,
)
from embedcore.errors import InputError, require
from embedcore.io.files import MAX_RECORD_CHARACTERS, File
from embedcore.tokenizer import lower_and_compose

if TYPE_CHECKING:  # openpyxl and pyarrow are slow to import, so only their own readers do.
    from openpyxl import Workbook
    from openpyxl.cell.read_only import ReadOnlyCell

_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_PARQUET_SUFFIXES = (".parquet", ".pq")
_EXCEL_SUFFIXES = (".xlsx", ".xlsm")
# The formats whose cells have types. In a CSV or a TSV, every cell is text.
TYPED_SUFFIXES = (*_JSON_SUFFIXES, *_PARQUET_SUFFIXES, *_EXCEL_SUFFIXES)
SUFFIXES = (".csv", ".tsv", ".tab", *TYPED_SUFFIXES)

UNTYPED_MISSING = ("NA", "None")  # How R and Python write a missing value into a CSV or a TSV.
TOTAL_NAME = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)  # Names a row of totals.

_ROWS_SEARCHED_FOR_HEADER = 50
_MAX_HEADING_CHARACTERS = 200

# Each row's position, as a spreadsheet or an editor counts it, and its cells by `column_key`.
_Records = Iterator[tuple[int, dict[str, Any]]]


class Table(NamedTuple):
    """One file of a table, whose columns are known. `read_rows` reads its rows."""

    file: File
    columns: list[str]  # As `column_key` spells them.
    # Takes the keys of the columns that are needed, since some formats can skip the others.
    records: Callable[[Collection[str]], _Records]
    delimiter: str = ""  # Only a CSV or a TSV has one.
    header_position: int = 0  # 0 in the formats that have no row for the header.
    position_unit: str = "row"  # In JSON, "line" or "record".

    @property
    def is_json(self) -> bool:
        return self.position_unit != "row"


class Row(NamedTuple):
    """One row of a table. It prints as its place, such as "shop.csv, row 3"."""

    table: Table
    position: int  # As a spreadsheet or an editor counts it.
    number: int  # From 1 under the header, with blank rows counted, and on through the shards.
    cells: dict[str, Any]  # By `column_key`. Only the cells of a CSV or a TSV are sure to be text.

    def __str__(self) -> str:
        return f"{self.table.file}, {self.table.position_unit} {self.position}"

    @property
    def place(self) -> CellLocation:
        """Where the row is, and whether its numbers should have decimal points or commas."""
        return CellLocation(str(self), has_decimal_points=self.table.delimiter != ";")

    def cell(self, column: str) -> Any:
        """Returns the cell as it is stored, or None if the row has no such cell."""
        return self.cells.get(column_key(column))

    def text(self, *columns: str) -> str:
        """Joins the cells of `columns` as they are written, with a line for each."""
        texts = [as_text(self.cell(column)) for column in columns]
        return "\n".join(text for text in texts if text)

    def description(self, *columns: str, reads_lists: bool = True) -> str:
        """Joins the cells of `columns` that have a value, and so leaves out "N/A" and the like.

        With `reads_lists`, a list that was written as text, as in "['a', 'b']", gives its items.
        """
        read_cell = as_prose if reads_lists else as_text
        try:
            texts = [read_cell(self.cell(column)) for column in columns]
        except InputError as error:
            raise InputError(f"{self}: {error}") from error
        if self.table.delimiter:
            texts = [text for text in texts if text not in UNTYPED_MISSING]
        return "\n".join(text for text in texts if not MISSING_VALUE.fullmatch(text))

    def name(self, column: str) -> str:
        """Reads the cell in `column` as a name."""
        return as_name(self.cell(column))

    def classes(self, column: str, separators: str = LABEL_SEPARATORS) -> list[str]:
        """Reads the cell in `column` as a label, and returns the classes that it names."""
        try:
            return parse_label(self.cell(column), separators) or []
        except InputError as error:
            raise InputError(f"{self}, column {column}: {error}") from error


@dataclasses.dataclass
class ReadingSummary:
    """The files and columns that a reader used, and what it dropped, for a command to show."""

    files: list[str] = dataclasses.field(default_factory=list)
    columns: list[str] = dataclasses.field(default_factory=list)
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)  # Counts, by reason.

    def drop(self, reason: str, count: int = 1) -> None:
        """Records that `count` things were dropped. `reason` is printed after their number."""
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + count


@functools.lru_cache(maxsize=4096, typed=True)
def column_key(column: object) -> str:
    """Spells a column's name so that case, spaces, hyphens and underscores make no difference."""
    name = lower_and_compose(str(column)).strip().lstrip("\ufeff")
    return re.sub(r"[\s_-]+", "_", name)


def is_table(file: File, encoding: str) -> bool:
    """Whether `file` has the suffix of a table, or holds JSON under any name."""
    return file.suffix in SUFFIXES or _is_json(file, encoding)


def open_table(file: File, encoding: str, expected_columns: Iterable[str]) -> Table:
    """Opens `file` as a table. A file of no known format is read as a CSV or a TSV.

    The table need not have `expected_columns`. They serve to find its header below any titles,
    its sheet in a workbook, and its layout in a JSON document.
    """
    expected_keys = {column_key(column) for column in expected_columns}
    if file.suffix in _PARQUET_SUFFIXES:
        return _open_parquet(file)
    if file.suffix in _EXCEL_SUFFIXES:
        return _open_excel(file, expected_keys)
    if _is_json(file, encoding):
        return _open_json(file, encoding, expected_keys)
    return _open_delimited(file, encoding, expected_keys)


def read_rows(
    shards: Iterable[Table],
    columns: Sequence[str],
    reading: ReadingSummary,
    optional: Sequence[str] = (),
) -> Iterator[Row]:
    """Streams the rows of `shards` that are not blank.

    Every shard must have `columns`. The `optional` columns are read where a shard has them.
    `reading` is told which columns were used, and which rows were dropped.
    """
    reading.columns = list(dict.fromkeys([*reading.columns, *columns]))
    needed_keys = {column_key(column) for column in [*columns, *optional]}
    number = 0
    for table in shards:
        rows_in_earlier_shards = number
        is_json = table.is_json
        if not is_json:
            _require_columns(table.file, table.columns, columns)
        json_keys = set(table.columns)
        for position, cells in table.records(needed_keys):
            if is_json:
                json_keys.update(cells)
            elif _repeats_header(cells):
                reading.drop("repeats of the header")
                continue
            number = rows_in_earlier_shards + position - table.header_position
            yield Row(table, position, number, cells)
        # Any JSON record may bring a new column, so the columns are known only at the end.
        if is_json:
            _require_columns(table.file, sorted(json_keys), columns)


def _repeats_header(cells: dict[str, Any]) -> bool:
    """Whether a row is a copy of the header, as when files were joined end to end."""
    return len(cells) > 1 and all(
        isinstance(cell, str) and len(cell) < _MAX_HEADING_CHARACTERS and column_key(cell) == key
        for key, cell in cells.items()
    )


def _require_columns(file: File, keys: list[str], required_columns: Iterable[str]) -> None:
    """Refuses a table whose column `keys` lack a required column, or have it twice."""
    require(any(keys), f"{file} is empty.")
    listing = ", ".join(key[:30] for key in keys[:30] if key)
    for column in required_columns:
        require(
            column_key(column) in keys,
            f"{file} has no column {column!r}. Its columns are: {listing}. Choose among them with "
            "--config.data.text_columns, and for entities .name_column and .label_columns.",
        )
        require(
            keys.count(column_key(column)) == 1,
            f"{file} has several columns named {column!r}. Rename all but one.",
        )


class _HeaderRank(NamedTuple):
    """How much a row looks like the header. Ranks compare field by field, and the highest wins."""

    expected_columns: int  # How many of the expected columns the row names.
    is_more_than_a_title: bool
    earliness: int  # Minus the number of rows above it.
    width: int


def _header_rank(cells: Sequence[Any], rows_above: int, expected_keys: set[str]) -> _HeaderRank:
    keys = [column_key(cell) for cell in cells if cell not in (None, "")]
    # A lone cell is a title, unless the table may have only one column.
    least_width = min(2, len(expected_keys))
    return _HeaderRank(
        expected_columns=len(expected_keys.intersection(keys)),
        is_more_than_a_title=len(keys) >= least_width,
        earliness=-rows_above,
        width=len(keys),
    )


# CSV and TSV

_CHARACTERS_SEARCHED_FOR_HEADER = 100_000
_MARKDOWN_FENCE = "```"  # Closes a table that was copied from Markdown.


def _open_delimited(file: File, encoding: str, expected_keys: set[str]) -> Table:
    """Finds the header and the delimiter together, by trying each delimiter on the first lines."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARACTERS))
    with file.open_text(encoding) as stream:
        first_lines = stream.read(_CHARACTERS_SEARCHED_FOR_HEADER).split("\n")
    # The first delimiter wins a tie. A TSV's texts are full of commas, so there the tab is first.
    delimiters = "\t,;|" if file.suffix == ".tsv" else ",;|\t"

    ranks = {}
    for lines_above, line in enumerate(first_lines[:_ROWS_SEARCHED_FOR_HEADER]):
        for delimiter in delimiters:
            cells = _split_line(line, delimiter)
            ranks[lines_above, delimiter] = _header_rank(cells, lines_above, expected_keys)
    lines_above, delimiter = max(ranks, key=lambda candidate: ranks[candidate])

    columns = [column_key(cell) for cell in _split_line(first_lines[lines_above], delimiter)]
    reader = _DelimitedReader(file, encoding, delimiter, lines_above, columns)
    return Table(
        file, columns, reader.records, delimiter=delimiter, header_position=lines_above + 1
    )


def _split_line(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


@dataclasses.dataclass(frozen=True)
class _DelimitedReader:
    """Reads the rows of a CSV or a TSV whose header has been found."""

    file: File
    encoding: str
    delimiter: str
    lines_above_header: int
    columns: list[str]

    def records(self, _needed_keys: Collection[str]) -> _Records:
        """Yields the rows below the header that are not blank, and refuses a file cut short."""
        header_position = self.lines_above_header + 1
        earlier_row_was_short = False
        for position, cells, has_line_break in self._checked_rows():
            is_blank = not any(map(str.strip, cells))
            if position == header_position or is_blank or cells == [_MARKDOWN_FENCE]:
                continue
            missing_columns = self.columns[len(cells) :]
            if any(missing_columns) and not TOTAL_NAME.fullmatch(cells[0].strip()):
                # Some programs leave out a row's empty cells. So a short row shows that the file
                # was cut only if it is the first such row, and the file ends within its line.
                if not has_line_break and not earlier_row_was_short:
                    raise InputError(
                        f"{self.file} ends in the middle of row {position}. "
                        "Copy the file again, or complete that row."
                    )
                earlier_row_was_short = True
            yield position, dict(zip(self.columns, cells, strict=False))

    def _checked_rows(self) -> Iterator[tuple[int, list[str], bool]]:
        """Yields each row's position and cells, and whether a line break ends the row.

        A row with broken quotes, or with more cells than the header, is refused.
        """
        quotes_are_text = self.delimiter == "\t" and self._quotes_are_text()
        width = len(self.columns)
        position = self.lines_above_header + 1
        try:
            for cells, lines in self._parse(quotes_are_text):
                if len(cells) > width and any(cell.strip() for cell in cells[width:]):
                    raise csv.Error(f"{len(cells)} cells, under a header of {width}")
                yield position, cells, lines[-1].endswith("\n")
                position += 1
        except csv.Error as error:
            require(
                "field limit" not in str(error),
                f"{self.file}, row {position}: a cell may have at most {MAX_RECORD_CHARACTERS:,} "
                "characters. Split it into several rows, or close its quote if that was left open.",
            )
            raise InputError(
                f"{self.file}, row {position}: {error}. Put double quotes around each cell that "
                f"holds {self.delimiter!r}, a quote or a line break; double its quotes."
            ) from error

    def _quotes_are_text(self) -> bool:
        """Whether the quotes in a TSV are part of its text, rather than around its cells.

        Spreadsheets quote the cells of a TSV, and scripts mostly don't. We parse the file as if
        it were quoted: if that fails, its quotes are text. A file that can be read both ways,
        with different rows, is refused.
        """
        tabs_in_a_row = len(self.columns) - 1
        has_quoted_cell = False
        doubtful_line = None
        line_number = 1
        try:
            for cells, lines in self._parse(quotes_are_text=False):
                text = "".join(cells)
                # If quotes hide a tab, the lines may instead be whole rows whose quotes are text.
                may_be_whole_rows = "\t" in text and all(
                    line.count("\t") == tabs_in_a_row for line in (lines[0], lines[-1])
                )
                has_doubled_quote = '"' in text and '""' in lines[0]
                if may_be_whole_rows:
                    doubtful_line = doubtful_line or line_number
                elif "\t" in text or "\n" in text or has_doubled_quote:
                    has_quoted_cell = True
                line_number += len(lines)
        except csv.Error:
            return True
        require(
            has_quoted_cell or doubtful_line is None,
            f"{self.file}, line {doubtful_line}: a cell opens with a quote that closes in a later "
            "cell or row. If these quotes are text, quote each such cell and double its quotes, "
            "or save as CSV.",
        )
        return False

    def _parse(self, quotes_are_text: bool) -> Iterator[tuple[list[str], list[str]]]:
        """Yields each row's cells, from the header on, and the lines that were read for the row."""
        lines_of_row: list[str] = []

        def recorded_lines() -> Iterator[str]:
            for line in self.file.raw_lines(self.encoding):
                lines_of_row.append(line)
                yield line

        reader = csv.reader(
            itertools.islice(recorded_lines(), self.lines_above_header, None),
            delimiter=self.delimiter,
            skipinitialspace=True,
            strict=True,
            quoting=csv.QUOTE_NONE if quotes_are_text else csv.QUOTE_MINIMAL,
        )
        for cells in reader:
            yield cells, lines_of_row
            lines_of_row = []


# JSON and JSON Lines

_MAX_NESTING = 100
_RECORDS_SEARCHED_FOR_COLUMNS = 1000
_BLOCK_CHARACTERS = 1 << 20


def _is_json(file: File, encoding: str) -> bool:
    """Whether `file` has a suffix of JSON, or its text begins as a JSON object does."""
    with file.open_text(encoding) as stream:
        return file.suffix in _JSON_SUFFIXES or stream.read(100).lstrip().startswith('{"')


def _open_json(file: File, encoding: str, expected_keys: set[str]) -> Table:
    """Opens JSON Lines, which are streamed, or one JSON document, which is held in memory."""
    if _is_json_lines(file, encoding):
        unit = "line"

        def numbered_values() -> Iterator[tuple[int, Any]]:
            for number, line in file.lines(encoding):
                yield number, _parse_json(file, line, first_line=number)

    else:
        unit = "record"
        document = _parse_json(file, _read_json_document(file, encoding), first_line=1)
        values = _records_in_document(document, expected_keys)

        def numbered_values() -> Iterator[tuple[int, Any]]:
            yield from enumerate(values, start=1)

    def records(_needed_keys: Collection[str]) -> _Records:
        for position, record in numbered_values():
            if not isinstance(record, dict):
                raise InputError(
                    f'{file}, {unit} {position}: expected an object, as {{"text": "..."}}.'
                )
            if _is_nested_too_deep(record):
                raise InputError(
                    f"{file}, {unit} {position}: the JSON is nested over {_MAX_NESTING} deep."
                )
            yield position, {column_key(column): cell for column, cell in record.items()}

    columns: dict[str, None] = {}  # A set that keeps its order.
    for _, cells in itertools.islice(records(()), _RECORDS_SEARCHED_FOR_COLUMNS):
        columns.update(dict.fromkeys(cells))
    return Table(file, list(columns), records, position_unit=unit)


def _is_json_lines(file: File, encoding: str) -> bool:
    """Whether `file` has an object on each line, rather than one JSON document."""
    first_lines: list[str] = []
    with file.open_text(encoding) as stream:
        # File.lines would refuse a long line, but a whole document may be on one line.
        while len(first_lines) < 2 and (line := stream.readline(MAX_RECORD_CHARACTERS + 1)):
            if not line.isspace():
                first_lines.append(line.strip())
    if not first_lines:
        return True
    first_line = first_lines[0]
    has_one_line = len(first_lines) == 1
    if first_line.startswith("["):
        return False
    if file.suffix == ".json":
        return first_line.endswith("}") and not has_one_line
    # Whatever its name, a file may be one document: indented, or on one line as pandas writes it.
    is_indented = first_line == "{"
    is_from_pandas = has_one_line and first_line.endswith("}}")
    return not (is_indented or is_from_pandas)


def _read_json_document(file: File, encoding: str) -> str:
    """Returns all of a JSON file's text, once a first pass has found no overlong string in it."""
    with file.open_text(encoding) as stream:
        characters_since_quote = 0
        while block := stream.read(_BLOCK_CHARACTERS):
            has_unescaped_quote = '"' in block.replace('\\"', "")
            if has_unescaped_quote:
                characters_since_quote = 0
            else:
                characters_since_quote += len(block)
            if characters_since_quote > MAX_RECORD_CHARACTERS:
                raise file.too_long_error()
    with file.open_text(encoding) as stream:
        return stream.read()


def _parse_json(file: File, text: str, first_line: int) -> Any:
    """Parses `text`, which begins on line `first_line` of `file`."""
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
            f"{file}, line {first_line}: the JSON is nested over {_MAX_NESTING} deep."
        ) from error


def _is_nested_too_deep(record: dict[str, Any]) -> bool:
    """Whether a record is nested past the limit. This uses no recursion, which could overflow."""
    containers: list[Any] = [record]
    for _ in range(_MAX_NESTING):
        inner_containers = []
        for container in containers:
            values = container.values() if isinstance(container, dict) else container
            inner_containers += [value for value in values if isinstance(value, list | dict)]
        if not inner_containers:
            return False
        containers = inner_containers
    return True


def _records_in_document(document: Any, expected_keys: set[str]) -> list[Any]:
    """Finds the records of a JSON document: an array, a layout of pandas, or a wrapped array.

    A document in none of these forms is taken to be a single record.
    """
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]

    def names_expected_column(names: Iterable[str]) -> bool:
        return any(column_key(name) in expected_keys for name in names)

    values = list(document.values())
    keys_are_columns = names_expected_column(document)

    # pandas' orient="split": {"columns": [name, ...], "data": [[cell, ...], ...]}
    if isinstance(document.get("columns"), list) and _is_list_of(list, document.get("data")):
        columns = [str(name) for name in document["columns"]]
        return [dict(zip(columns, row, strict=False)) for row in document["data"]]

    if _is_list_of(dict, values):
        # pandas' orient="index": {index: {column: cell}}
        if names_expected_column(values[0]) and not keys_are_columns:
            return [{"index": index, **row} for index, row in document.items()]
        # pandas' orient="columns": {column: {index: cell}}
        records = []
        for index in dict.fromkeys(itertools.chain.from_iterable(values)):
            row = {column: cells.get(index) for column, cells in document.items()}
            records.append({"index": index, **row})
        return records

    # A list for each column: {column: [cell, ...]}
    if _is_list_of(list, values) and keys_are_columns:
        return [dict(zip(document, row, strict=True)) for row in itertools.zip_longest(*values)]

    # An array of records under one key: {"count": 2, "items": [record, ...]}
    arrays = [value for value in values if _is_list_of(dict, value)]
    if len(arrays) == 1 and (names_expected_column(arrays[0][0]) or not keys_are_columns):
        return arrays[0]
    return [document]


def _is_list_of(item_type: type, value: object) -> bool:
    """Whether `value` is a list that is not empty, and has only items of `item_type`."""
    if not isinstance(value, list) or not value:
        return False
    return all(isinstance(item, item_type) for item in value)


# Parquet

_PARQUET_BATCH_ROWS = 1024
_MAX_UTF8_BYTES = 4  # For one character.
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def _open_parquet(file: File) -> Table:
    """Opens a Parquet file as a table that streams only the columns that are needed."""
    import pyarrow.parquet

    with _open_binary_format(file, "a Parquet file") as stream:
        stored_names = pyarrow.parquet.ParquetFile(stream).schema_arrow.names
    partition_cells = _partition_cells(file)

    def records(needed_keys: Collection[str]) -> _Records:
        with _open_binary_format(file, "a Parquet file") as stream:
            parquet = pyarrow.parquet.ParquetFile(stream)
            # The mean size of a group's rows is known before any row is decompressed.
            max_row_bytes = _MAX_UTF8_BYTES * MAX_RECORD_CHARACTERS
            for index in range(parquet.num_row_groups):
                group = parquet.metadata.row_group(index)
                if group.total_byte_size > max_row_bytes * max(group.num_rows, 1):
                    raise file.too_long_error()

            needed_names = [name for name in stored_names if column_key(name) in needed_keys]
            batches = parquet.iter_batches(
                _PARQUET_BATCH_ROWS, columns=needed_names, use_threads=False
            )
            rows = itertools.chain.from_iterable(batch.to_pylist() for batch in batches)
            for position, row in enumerate(rows, start=1):
                cells = dict(partition_cells)
                for name, cell in row.items():
                    if isinstance(cell, str) and len(cell) > MAX_RECORD_CHARACTERS:
                        raise file.too_long_error(f"row {position}")
                    cells[column_key(name)] = cell
                yield position, cells

    stored_keys = [column_key(name) for name in stored_names]
    partition_keys = [key for key in partition_cells if key not in stored_keys]
    return Table(file, stored_keys + partition_keys, records)


def _partition_cells(file: File) -> dict[str, str | None]:
    """Returns the cells that a partitioned table keeps in its folders' names, as in kind=hat/."""
    cells = {}
    for folder in file.name.parent.parts:
        if "=" in folder:
            column, value = urllib.parse.unquote(folder).split("=", maxsplit=1)
            cells[column_key(column)] = None if value == _NULL_PARTITION else value
    return cells


@contextlib.contextmanager
def _open_binary_format(file: File, format_name: str) -> Iterator[IO[bytes]]:
    """Opens `file` for pyarrow or openpyxl, and reports any error of theirs as damage."""
    with file.open_bytes() as stream:
        try:
            yield stream
        except InputError:
            raise
        except Exception as error:  # Both libraries raise many kinds for a damaged file.
            raise InputError(
                f"{file} is damaged, or is not {format_name} ({str(error)[:80]!r}). Save it again."
            ) from error


# Excel

_MAX_WORKBOOK_BYTES = 1_000_000_000  # Once it is unpacked.
_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-F])_")

_Sheet = list[list[Any]]  # The values of the cells, row by row. Rows may differ in length.


def _open_excel(file: File, expected_keys: set[str]) -> Table:
    """Opens the workbook's sheet that has the expected columns, with merged cells filled in."""
    sheets = _read_sheets(file)
    sheet_name, header_position = _find_sheet_and_header(file, sheets, expected_keys)
    sheet = sheets[sheet_name]
    columns = [column_key("" if cell is None else cell) for cell in sheet[header_position - 1]]

    def records(needed_keys: Collection[str]) -> _Records:
        cells_by_position = {}
        for position, row in enumerate(sheet[header_position:], start=header_position + 1):
            if any(cell not in (None, "") for cell in row):
                cells_by_position[position] = {
                    key: _value_at(row, number) for number, key in enumerate(columns, start=1)
                }

        # A cell that seems empty may belong to a merged range, or hold a formula with no value.
        empty_cells = []
        for position, cells in cells_by_position.items():
            for number, key in enumerate(columns, start=1):
                if key in needed_keys and cells[key] is None:
                    empty_cells.append(_Address(position, number))
        if empty_cells:
            origins = _merge_origins(file, sheet_name, empty_cells, columns)
            for address, origin in origins.items():
                if origin.row > header_position:
                    value = _value_at(sheet[origin.row - 1], origin.column)
                    cells_by_position[address.row][columns[address.column - 1]] = value
        return iter(cells_by_position.items())

    return Table(file, columns, records, header_position=header_position)


@contextlib.contextmanager
def _open_workbook(file: File, values_only: bool) -> Iterator["Workbook"]:
    """Opens a workbook. With `values_only` that is faster, but hides formulas and merged cells."""
    import openpyxl

    with _open_binary_format(file, "an Excel workbook") as stream, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # openpyxl warns about styles, which we don't read.
        unpacked_bytes = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
        require(
            unpacked_bytes < _MAX_WORKBOOK_BYTES,
            f"{file} unpacks to over {_MAX_WORKBOOK_BYTES:,} bytes. Save its table as CSV.",
        )
        yield openpyxl.load_workbook(stream, read_only=values_only, data_only=values_only)


def _read_sheets(file: File) -> dict[str, _Sheet]:
    """Returns the sheets that are not empty, by name."""
    sheets = {}
    with _open_workbook(file, values_only=True) as workbook:
        for worksheet in workbook.worksheets:
            worksheet.reset_dimensions()  # Many programs write them wrongly.
            sheet = [[_cell_value(cell) for cell in row] for row in worksheet.rows]
            if sheet:
                sheets[worksheet.title] = sheet
    require(sheets, f"{file} is empty.")
    return sheets


def _cell_value(cell: "ReadOnlyCell") -> Any:
    """Returns a cell's value, with Excel's escapes decoded, and a whole number as an int."""
    # A formula whose result is "" has the type "str" and the value None.
    if isinstance(cell.value, str) or cell.data_type == "str":
        text = cell.value or ""
        return _ESCAPED_CONTROL_CHARACTER.sub(lambda escape: chr(int(escape[1], 16)), text)
    if isinstance(cell.value, float) and cell.value.is_integer():
        return int(cell.value)
    return cell.value


def _value_at(row: list[Any], column_number: int) -> Any:
    """Returns the value in a column, counted from 1, or None if the row stops before it."""
    return row[column_number - 1] if column_number <= len(row) else None


def _find_sheet_and_header(
    file: File, sheets: dict[str, _Sheet], expected_keys: set[str]
) -> tuple[str, int]:
    """Returns the name of the sheet that has the likeliest header, and that header's position."""
    ranks = {}
    for name, sheet in sheets.items():
        ranks[name] = max(
            _header_rank(row, rows_above, expected_keys)
            for rows_above, row in enumerate(sheet[:_ROWS_SEARCHED_FOR_HEADER])
        )
    best_name = max(ranks, key=lambda name: ranks[name])
    best = ranks[best_name]
    tied = [repr(name) for name in ranks if ranks[name].expected_columns == best.expected_columns]
    if best.expected_columns and len(tied) > 1:
        raise InputError(
            f"{file} has such a table in the sheets {' and '.join(tied)}. Save the one that you "
            "want as a file, or save each in a folder of their own to read them all."
        )
    rows_above = -best.earliness
    return best_name, rows_above + 1


class _Address(NamedTuple):
    """The place of a cell in a sheet. Both numbers count from 1."""

    row: int
    column: int


def _merge_origins(
    file: File, sheet_name: str, empty_cells: Sequence[_Address], columns: Sequence[str]
) -> dict[_Address, _Address]:
    """Maps each of `empty_cells` that is merged to its range's first cell, which has the value.

    An empty cell that holds a formula is refused, since the formula's value was never stored.
    """
    with _open_workbook(file, values_only=False) as workbook:
        worksheet = workbook[sheet_name]
    origins = {}
    for merged_range in worksheet.merged_cells.ranges:
        origin = _Address(merged_range.min_row, merged_range.min_col)
        for row, column in merged_range.cells:
            origins[_Address(row, column)] = origin
    for address in empty_cells:
        require(
            worksheet.cell(address.row, address.column).data_type != "f",
            f"{file}, row {address.row}: the formula under {columns[address.column - 1]!r} has no "
            "stored value. Open the workbook in a spreadsheet, and save it again.",
        )
    return {address: origins[address] for address in empty_cells if address in origins}
