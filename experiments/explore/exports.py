"""Writes vectors and tables in other programs' formats, so that users' text stays text.

`export` writes named vectors in any format. `write_sheet` writes a sheet, which is a table held as
columns, for a spreadsheet or a data frame. Each writer imports its own library, since a query that
exports nothing should start quickly.
"""

import contextlib
import csv
import itertools
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from embedcore.archive import PathLike, atomic_write
from embedcore.errors import InputError, require
from experiments.runs.tables import FORMULA_STARTS

Sheet = Mapping[str, Sequence[Any] | np.ndarray]  # Columns of one length, by their headings.

FORMATS_HELP = """\
formats:
  .txt, .vec  word2vec's text format. It allows no space in a name, so a space becomes _. If that
              gives another row's name, a _ is added.
  .bin        word2vec's binary format, with the same names.
  .parquet    A table for pandas and others, with the names unchanged.
  .xlsx       A spreadsheet, with the names unchanged in text cells. Anything that Excel can't hold
              is refused.
  .csv        A table in UTF-8, with its text quoted. A text that starts with =, +, - or @ gets a '
              before it, so that no spreadsheet runs it. Excel still reads 007 as 7: use .xlsx.
  .tsv        For TensorBoard's projector: the vectors in X.tsv, and the names in X.metadata.tsv."""

_WORD2VEC_ENDINGS = (".txt", ".vec", ".bin")
_SHEET_ENDINGS = (".csv", ".xlsx", ".parquet")
_PROJECTOR_ENDING = ".tsv"

_EXCEL_MAX_ROWS = 1_048_575  # One more holds the headings.
_EXCEL_MAX_COLUMNS = 16_384
_EXCEL_MAX_CHARACTERS = 32_767  # In one cell.
# XML can't hold these control characters, and Excel takes a code such as _x0041_ for an escape.
_NOT_FOR_EXCEL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]|_x[0-9a-fA-F]{4}_")


class Vectors(NamedTuple):
    """A matrix to export, with a name for each row and a heading for each column."""

    names: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray  # [names, columns]
    extra_columns: Sheet | None = None  # Only the formats of sheets have room for these.


def export(vectors: Vectors, path: PathLike, *, overwrite: bool = False) -> str:
    """Writes the format that the ending of `path` names, and returns a message for the user."""
    path = Path(path).expanduser()
    ending = path.suffix.lower()
    require(
        ending in (*_WORD2VEC_ENDINGS, *_SHEET_ENDINGS, _PROJECTOR_ENDING),
        f"The ending of {path} must name a format: .txt or .vec (word2vec text), .bin (word2vec "
        "binary), .csv, .xlsx, .parquet, or .tsv (TensorBoard's projector).",
    )
    writable_path(path, overwrite)
    require(
        vectors.extra_columns is None or ending in _SHEET_ENDINGS,
        f"{path} has no room for other columns. Export one of {', '.join(_SHEET_ENDINGS)}.",
    )

    files_written = str(path)
    remark = ""
    if ending in _WORD2VEC_ENDINGS:
        remark = _write_word2vec(vectors, path)
    elif ending in _SHEET_ENDINGS:
        remark = write_sheet(_as_sheet(vectors), path)
    else:
        names_path = writable_path(path.with_suffix(".metadata.tsv"), overwrite)
        _write_projector(vectors, path, names_path)
        files_written = f"{path} and {names_path}"
    rows, columns = vectors.values.shape
    return f"Wrote {rows:,} vectors of {columns:,} numbers to {files_written}. {remark}".strip()


def writable_path(path: PathLike, overwrite: bool) -> Path:
    """Returns `path` with ~ expanded. It refuses an existing file, unless `overwrite` is true."""
    path = Path(path).expanduser()
    require(overwrite or not path.exists(), f"{path} exists. Add --overwrite to replace it.")
    return path


def _write_word2vec(vectors: Vectors, path: Path) -> str:
    """Writes word2vec's text or binary format, and returns a remark if any name had to change."""
    from gensim.models import KeyedVectors

    keys = _names_without_spaces(vectors.names)
    keyed_vectors = KeyedVectors(len(vectors.columns))
    keyed_vectors.add_vectors(keys, vectors.values)
    # gensim writes in order of count, and complains if there is none.
    keyed_vectors.expandos["count"] = np.arange(len(keys), 0, -1)
    with atomic_write(path) as scratch:
        keyed_vectors.save_word2vec_format(str(scratch), binary=path.suffix.lower() == ".bin")

    changes = [(name, key) for name, key in zip(vectors.names, keys, strict=True) if name != key]
    if not changes:
        return ""
    name, key = changes[0]
    return (
        f"This format has no room for a space in a name, so {len(changes):,} changed: "
        f"{name} is {key}. An .xlsx keeps them all."
    )


def _names_without_spaces(names: Sequence[str]) -> list[str]:
    """Turns spaces into underscores, and appends more wherever that would repeat another name."""
    in_use = set(names)
    new_names = []
    for name in names:
        new_name = re.sub(r"\s", "_", name)
        while new_name != name and new_name in in_use:
            new_name += "_"
        in_use.add(new_name)
        new_names.append(new_name)
    return new_names


def _write_projector(vectors: Vectors, values_path: Path, names_path: Path) -> None:
    """Writes the two files of TensorBoard's projector, each with a line for every vector."""
    lines = [re.sub(r"[\t\r\n]", " ", name) + "\n" for name in vectors.names]
    with atomic_write(values_path) as values_scratch:
        np.savetxt(values_scratch, vectors.values, fmt="%.9g", delimiter="\t")
        with atomic_write(names_path) as names_scratch:
            names_scratch.write_text("".join(lines), encoding="utf-8", newline="")


def _as_sheet(vectors: Vectors) -> Sheet:
    """Returns a sheet with the names, then any extra columns, and then the vectors' columns."""
    sheet: dict[str, Any] = {"name": list(vectors.names)}
    for heading, cells in (vectors.extra_columns or {}).items():
        is_reserved = heading == "name" or heading in vectors.columns
        sheet[f"{heading} (table)" if is_reserved else heading] = cells
    sheet.update(zip(vectors.columns, vectors.values.T, strict=True))
    return sheet


# Sheets


def sheet_path(path: PathLike, overwrite: bool) -> Path:
    """Returns a path that `write_sheet` can write. Call it before computing a large sheet."""
    path = writable_path(path, overwrite)
    require(
        path.suffix.lower() in _SHEET_ENDINGS,
        f"The ending of {path} must name a format: {', '.join(_SHEET_ENDINGS)}.",
    )
    return path


def write_sheet(sheet: Sheet, path: Path) -> str:
    """Writes a .csv, an .xlsx or a .parquet, and returns a remark if any text had to change."""
    ending = path.suffix.lower()
    remark = ""
    with atomic_write(path) as scratch:
        if ending == ".csv":
            remark = _write_csv(sheet, scratch)
        elif ending == ".xlsx":
            _write_workbook(sheet, scratch)
        else:
            import pyarrow.parquet

            pyarrow.parquet.write_table(pyarrow.table(dict(sheet)), scratch)
    return remark


def _write_csv(sheet: Sheet, path: Path) -> str:
    """Writes a CSV with a ' before any text that looks like a formula, and remarks on such text."""
    formulas = []

    def escape_formula(cell: object) -> object:
        if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
            formulas.append(cell)
            return f"'{cell}"
        return cell

    # Without the byte-order mark, Excel misreads accents.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        for row in _rows_with_headings(sheet):
            writer.writerow([escape_formula(cell) for cell in row])
    if not formulas:
        return ""
    return (
        f"A spreadsheet would take some text for formulas, such as {formulas[0][:30]!r}. Cells "
        f"given a leading apostrophe: {len(formulas):,}. An .xlsx keeps them all unchanged."
    )


def _write_workbook(sheet: Sheet, path: Path) -> None:
    """Writes an .xlsx in which no text can be taken for a formula."""
    import openpyxl
    from lxml.etree import SerialisationError
    from openpyxl.cell.cell import WriteOnlyCell

    _require_fits_excel(sheet)
    workbook = openpyxl.Workbook(write_only=True)
    worksheet = workbook.create_sheet("vectors" if "name" in sheet else "table")

    def text_cell(text: str) -> WriteOnlyCell:
        cell = WriteOnlyCell(worksheet, text)
        cell.data_type = "s"  # A string, even if it starts with "=".
        cell.number_format = "@"  # Excel's format "Text", so it stays a string when it is edited.
        return cell

    try:
        for row in _rows_with_headings(sheet):
            worksheet.append([text_cell(cell) if isinstance(cell, str) else cell for cell in row])
        workbook.save(path)
    except SerialisationError as error:  # openpyxl first writes the sheet to a temporary file.
        # Left open, the sheet would fail again when it is collected, and print a traceback.
        with contextlib.suppress(SerialisationError, StopIteration):
            worksheet.close()
        raise InputError(f"{tempfile.gettempdir()} is full. Set TMPDIR to another.") from error


def _require_fits_excel(sheet: Sheet) -> None:
    """Refuses a sheet that is too large for Excel, or has a text that Excel would change."""
    row_count = max(len(column) for column in sheet.values())
    require(
        row_count <= _EXCEL_MAX_ROWS and len(sheet) <= _EXCEL_MAX_COLUMNS,
        f"A sheet holds {_EXCEL_MAX_ROWS:,} rows of {_EXCEL_MAX_COLUMNS:,} cells at most. "
        "Export a .csv.",
    )
    for cell in itertools.chain(sheet.keys(), *sheet.values()):
        if not isinstance(cell, str):
            continue
        if len(cell) > _EXCEL_MAX_CHARACTERS or _NOT_FOR_EXCEL.search(cell):
            raise InputError(
                f"Excel would change the cell {cell[:40]!r}: it has over "
                f"{_EXCEL_MAX_CHARACTERS:,} characters, a control character or a code such as "
                "_x0041_. Export a .parquet or a .csv."
            )


def _rows_with_headings(sheet: Sheet) -> Iterator[list[Any]]:
    """Yields the headings, and then each row."""
    yield list(sheet)
    for row in zip(*sheet.values(), strict=True):
        # Going through `str` keeps only a float32's own digits: 0.1, and not 0.10000000149011612.
        yield [float(str(cell)) if isinstance(cell, np.float32) else cell for cell in row]
