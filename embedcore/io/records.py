"""The rows of a table in any format, found by their columns' names."""

import contextlib
import dataclasses
import itertools
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from embedcore.errors import require
from embedcore.io import tables
from embedcore.io.files import File
from embedcore.io.tables import column_key
from embedcore.markup import without_colours

# How spreadsheets, databases and pandas write that a cell has no value.
MISSING = re.compile(r"#?n/a|#na|<na>|-?nan|nat|null|\\n|#[a-z/0]+[!?]|-|", re.IGNORECASE)
UNTYPED_MISSING = ("NA", "None")  # In a CSV or a TSV.
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


class Columns(NamedTuple):
    """What to take from a table of entities. `read_entities` describes the fields."""

    name_column: str
    text_columns: Sequence[str]
    label_columns: Sequence[str]
    label_separators: str
    coordinate_columns: Sequence[str]
    encoding: str
    vectors: str = ""


class Row(NamedTuple):
    table: tables.Table
    place: int
    number: int  # From 1 under the header, with blank rows counted, and on through the shards.
    cells: dict[str, Any]  # By `column_key`. Only a CSV's or a TSV's are sure to be text.

    def __str__(self) -> str:
        return f"{self.table.file}, {self.table.unit} {self.place}"

    def cell(self, column: str) -> Any:
        return self.cells.get(column_key(column))

    def text(self, *columns: str) -> str:
        return "\n".join(filter(None, (as_text(self.cell(column)) for column in columns)))

    def name(self, column: str) -> str:
        return as_name(self.text(column))

    def description(self, *columns: str) -> str:
        """The text of those cells that have a value."""
        absent = UNTYPED_MISSING if self.table.delimiter else ()
        texts = (text for text in map(self.text, columns) if text not in absent)
        return "\n".join(itertools.filterfalse(MISSING.fullmatch, texts))

    def value(self, column: str) -> float | None:
        """None if the cell is not a number. Semicolons between cells go with decimal commas."""
        return as_number(self.text(column), self.table.delimiter != ";")


@dataclasses.dataclass
class Reading:
    """What a reader took and left out, for a command to show."""

    files: list[str] = dataclasses.field(default_factory=list)
    columns: list[str] = dataclasses.field(default_factory=list)
    dropped: dict[str, int] = dataclasses.field(default_factory=dict)  # How many, by reason.

    def drop(self, reason: str, count: int = 1) -> None:
        if count:
            self.dropped[reason] = self.dropped.get(reason, 0) + count


def as_number(text: str, has_thousands: bool = False) -> float | None:
    """With `has_thousands`, 1,500 is 1500. Any other comma is a decimal point."""
    text = unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")
    with contextlib.suppress(ValueError):
        return float(text.replace(",", "" if has_thousands and _THOUSANDS.fullmatch(text) else "."))
    return None


def as_name(text: str) -> str:
    """One line of valid text, with accents composed as a keyboard types them."""
    line = re.sub(r"[\s\x00-\x1f]+", " ", without_colours(text)).strip()
    return unicodedata.normalize("NFC", line).encode(errors="replace").decode()


def loosely(name: str) -> str:
    """The same for names that differ only in case, in width or by a final full stop."""
    return unicodedata.normalize("NFKC", name).casefold().rstrip(".")


def as_text(cell: Any) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if isinstance(cell, list | tuple | dict):
        return " ".join(map(as_text, cell.values() if isinstance(cell, dict) else cell))
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if cell is None or cell != cell:  # NaN is not itself.
        return ""
    return json.dumps(cell) if isinstance(cell, bool) else str(cell)


def read_rows(
    shards: Iterable[tables.Table],
    columns: Sequence[str],
    reading: Reading,
    optional: Sequence[str] = (),
) -> Iterator[Row]:
    """Streams the rows that are not empty. Each of `shards` must have `columns`."""
    reading.columns += [column for column in columns if column not in reading.columns]
    keys = set(map(column_key, [*columns, *optional]))
    number = 0
    for table in shards:
        before = number - table.header
        # Any JSON record may bring a new column.
        found = dict.fromkeys(table.columns)
        if not table.is_json:
            _require_columns(table.file, table.columns, columns)
        for place, cells in table.records(keys):
            if not table.is_json and _repeats_header(cells):
                reading.drop("repeats of the header")
                continue
            if table.is_json:
                found.update(dict.fromkeys(cells))
            yield Row(table, place, number := before + place, cells)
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
