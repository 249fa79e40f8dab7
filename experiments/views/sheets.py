"""Tables for spreadsheets and data frames, in which users' text stays text."""

import contextlib
import csv
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedcore.archive import PathLike, replacing
from embedcore.cells import as_text
from embedcore.errors import InputError, require
from embedcore.io import records, tables
from embedcore.io.entities import data_files
from embedcore.io.files import files_in
from embedcore.names import NameIndex
from experiments.runs.tables import FORMULA_STARTS

Sheet = Mapping[str, Any]  # Columns of one length, by their headings.

_MAX_SHEET = (1_048_575, 16_384)  # Rows, less the headings, and columns.
# Digits that a number would not keep, as in 007, 1.10 or a long barcode, stay text.
_NUMBER = re.compile(r"0|-?[1-9]\d{0,10}|-?(0|[1-9]\d{0,8})\.(0|\d{0,5}[1-9])")
# XML has no way to write the first kind, and Excel takes the second for an escape.
_NOT_FOR_EXCEL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_x[0-9a-fA-F]{4}_")
_MAX_CELL = 32_767


def writable(path: PathLike, overwrite: bool) -> Path:
    path = Path(path).expanduser()
    require(overwrite or not path.exists(), f"{path} exists. Add --overwrite to replace it.")
    return path


def write(make: Callable[[], Sheet], path: PathLike, overwrite: bool) -> str:
    """Checks `path`, and only then makes the sheet. Returns what a user should be told."""
    path = writable(path, overwrite)
    writer = WRITERS.get(path.suffix.lower())
    require(writer, f"The ending of {path} must name a format: {', '.join(WRITERS)}.")
    sheet = make()
    with replacing(path) as scratch:
        remark = WRITERS[path.suffix.lower()](sheet, scratch)
    return f"Wrote {len(next(iter(sheet.values()))):,} rows to {path}. {remark}".strip()


def other_columns(path: PathLike, names: Sequence[str], name_column: str, encoding: str) -> Sheet:
    """The columns of the table at `path`, but for its names, with a row for each of `names`."""
    cells: dict[str, dict[str, Any]] = {}
    index = NameIndex(names, "entity")
    with files_in(path) as files:
        shards = [
            tables.open_table(file, encoding, [name_column]) for file in data_files(files, encoding)
        ]
        # A JSON record has only some of the columns, and is read whole.
        wanted = [name_column, *([] if shards[0].is_json else shards[0].columns)]
        for row in records.read_rows(shards, list(filter(None, wanted)), records.Reading()):
            name = row.name(name_column) if name_column else str(row.number)
            if (entity := index.find(name)) is not None:
                name = names[entity]
            require(not name or name not in cells, f"{row}: {name!r} also names an earlier row.")
            cells[name] = row.cells
    require(
        cells.keys() & set(names), f"{path} has none of the model's entities, such as {names[0]!r}."
    )
    if not name_column:
        last = int(next(reversed(cells)))
        for gap in (n for n in names if n not in cells and n.isdecimal() and 0 < int(n) < last):
            raise InputError(f"Row {gap} of {path} is blank, so its rows are not the model's.")
    headings = dict.fromkeys(heading for row in cells.values() for heading in row)
    return {
        heading: _typed([cells.get(name, {}).get(heading) for name in names])
        for heading in headings
        if heading and heading != tables.column_key(name_column)
    }


def _typed(cells: list[Any]) -> list[Any]:
    """A column of one type: numbers if all of its cells are, and otherwise text."""
    texts = [
        json.dumps(cell, ensure_ascii=False, default=str)
        if isinstance(cell, list | dict)
        else as_text(cell)
        for cell in cells
    ]
    kind: type = str
    if all(map(_NUMBER.fullmatch, filter(None, texts))):
        kind = float if any("." in text for text in texts) else int
    return [kind(text) if text else None for text in texts]


def _write_csv(sheet: Sheet, path: Path) -> str:
    changed = []

    def inert(cell: Any) -> Any:
        if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
            changed.append(cell)
            return f"'{cell}"
        return cell

    # Without the byte-order mark, Excel misreads accents.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(map(inert, sheet))
        writer.writerows(map(inert, row) for row in _rows(sheet))
    if not changed:
        return ""
    return (
        f"A spreadsheet would take some text for formulas, so {len(changed):,} changed: "
        f"{changed[0][:80]} is '{changed[0][:80]}. An .xlsx keeps them all."
    )


def _write_workbook(sheet: Sheet, path: Path) -> str:
    import openpyxl
    from lxml.etree import SerialisationError
    from openpyxl.cell.cell import WriteOnlyCell

    require(
        np.all(np.less_equal((len(next(iter(sheet.values()))), len(sheet)), _MAX_SHEET)),
        "A sheet holds {:,} rows of {:,} cells at most. Export a .csv.".format(*_MAX_SHEET),
    )
    for text in (cell for column in (sheet, *sheet.values()) for cell in column):
        if isinstance(text, str) and (len(text) > _MAX_CELL or _NOT_FOR_EXCEL.search(text)):
            raise InputError(
                f"Excel would change the cell {text[:40]!r}: it has over {_MAX_CELL:,} characters, "
                "a control character or a code such as _x0041_. Export a .parquet or a .csv."
            )
    book = openpyxl.Workbook(write_only=True)
    page = book.create_sheet("vectors" if "name" in sheet else "table")

    def as_cell(value: Any) -> Any:
        if not isinstance(value, str):
            return value
        cell = WriteOnlyCell(page, value)
        cell.data_type, cell.number_format = "s", "@"
        return cell

    try:
        for row in itertools.chain([sheet], _rows(sheet)):
            page.append(list(map(as_cell, row)))
        book.save(path)
    except SerialisationError as error:  # The sheet is first written to a temporary file.
        # Left open, the sheet would fail again when it is collected, and print a traceback.
        with contextlib.suppress(SerialisationError, StopIteration):
            page.close()
        raise InputError(f"{tempfile.gettempdir()} is full. Set TMPDIR to another.") from error
    return ""


def _write_parquet(sheet: Sheet, path: Path) -> str:
    import pyarrow.parquet

    pyarrow.parquet.write_table(pyarrow.table(dict(sheet)), path)
    return ""


def _rows(sheet: Sheet) -> Iterator[list[Any]]:
    """With only the digits that a float32 has."""
    for row in zip(*sheet.values(), strict=True):
        yield [float(str(cell)) if isinstance(cell, np.float32) else cell for cell in row]


WRITERS: dict[str, Callable[[Sheet, Path], str]] = {
    ".csv": _write_csv,
    ".xlsx": _write_workbook,
    ".parquet": _write_parquet,
}
