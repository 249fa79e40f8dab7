"""The rows of a table in any format, found by their columns' names."""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from embedcore.cells import LABEL_SEPARATORS, MISSING, Place, as_name, as_prose, as_text, classes_in
from embedcore.errors import InputError, require
from embedcore.io import tables
from embedcore.io.files import File
from embedcore.io.tables import column_key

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
    table: tables.Table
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
    shards: Iterable[tables.Table],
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
