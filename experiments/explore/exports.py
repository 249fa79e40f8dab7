"""Tables for spreadsheets and data frames, in which users' text stays text."""

import contextlib
import csv
import itertools
import json
import re
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from embedcore.archive import PathLike, atomic_write
from embedcore.cells import NameIndex, as_text
from embedcore.errors import InputError, require, require_choice
from embedcore.io import tables
from embedcore.io.entity_files import without_documentation
from embedcore.io.files import open_files
from experiments.runs.console import FORMULA_STARTS, Table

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
    with atomic_write(path) as scratch:
        remark = WRITERS[path.suffix.lower()](sheet, scratch)
    return f"Wrote {len(next(iter(sheet.values()))):,} rows to {path}. {remark}".strip()


def other_columns(path: PathLike, names: Sequence[str], name_column: str, encoding: str) -> Sheet:
    """The columns of the table at `path`, but for its names, with a row for each of `names`."""
    cells: dict[str, dict[str, Any]] = {}
    index = NameIndex(names, "entity")
    with open_files(path) as files:
        shards = [
            tables.open_table(file, encoding, [name_column])
            for file in without_documentation(files, encoding)
        ]
        # A JSON record has only some of the columns, and is read whole.
        wanted = [name_column, *([] if shards[0].is_json else shards[0].columns)]
        for row in tables.read_rows(shards, list(filter(None, wanted)), tables.ReadingSummary()):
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


# MERGED from experiments/views/exports.py
# A model's vectors in other programs' formats.


if TYPE_CHECKING:
    import facets
    import mixtures

__all__ = ["SENSE_ROWS", "Vectors", "entity_vectors", "export", "word_vectors"]

SENSE_ROWS = ("senses", "joined", "mean")


class Vectors(NamedTuple):
    names: Sequence[str]
    columns: Sequence[str]
    values: np.ndarray  # [names, columns]
    others: Sheet | None = None  # More columns, for the formats that are tables.


def entity_vectors(model: "facets.Model", facet: int | str | None = None) -> Vectors:
    """One facet, or all of them joined. Entities with no known word are left out."""
    indices = range(len(model.facet_names)) if facet is None else [model.facet_index(facet)]
    rows = np.flatnonzero(model.vectors.any(axis=1))
    dim = model.facet(0).shape[1]
    return Vectors(
        [model.entities[row] for row in rows],
        [f"{model.facet_names[index]}.{column}" for index in indices for column in range(dim)],
        np.hstack([model.facet(index)[rows] for index in indices]),
    )


def word_vectors(model: "mixtures.Model", rows: str = "senses") -> Vectors:
    """The means, as one of SENSE_ROWS.

    "senses" has a row `word:sense` for each distinct sense. "joined" puts a word's components side
    by side, heaviest first, and "mean" is the mean of its mixture.
    """
    require_choice("rows", rows, SENSE_ROWS)
    logits, means = np.asarray(model.params.logits), np.asarray(model.params.means)
    names: Sequence[str] = model.words
    if rows == "senses":
        cells = [(row, sense) for row, word in enumerate(names) for sense in model.senses(word)]
        names = [f"{model.words[row]}:{sense}" for row, sense in cells]
        values = means[tuple(np.transpose(cells))]
    elif rows == "joined":
        order = np.argsort(-logits, axis=1, kind="stable")
        values = np.take_along_axis(means, order[..., None], axis=1).reshape(len(names), -1)
    else:
        weights = np.exp(logits - np.logaddexp.reduce(logits, axis=1, keepdims=True))
        values = np.einsum("vc,vcd->vd", weights, means)
    return Vectors(names, [f"dim.{column}" for column in range(values.shape[1])], values)


def export(vectors: Vectors, path: PathLike, *, overwrite: bool = False) -> str:
    """Writes the format that the ending of `path` names. Returns what a user should be told."""
    path = Path(path).expanduser()
    require(
        path.suffix.lower() in _WRITERS,
        f"The ending of {path} must name a format: .txt or .vec (word2vec text), .bin (word2vec "
        "binary), .csv, .xlsx, .parquet, or .tsv (TensorBoard's projector).",
    )
    is_projector = path.suffix.lower() == ".tsv"
    targets = [path, path.with_suffix(".metadata.tsv")] if is_projector else [path]
    for target in targets:
        writable(target, overwrite)
    require(
        vectors.others is None or path.suffix.lower() in WRITERS,
        f"{path} has no room for other columns. Export one of {', '.join(WRITERS)}.",
    )
    with atomic_write(path) as scratch:
        remark = _WRITERS[path.suffix.lower()](vectors, scratch)
        if is_projector:
            with atomic_write(targets[1]) as listing:
                lines = (re.sub(r"[\t\r\n]", " ", name) + "\n" for name in vectors.names)
                listing.write_text("".join(lines), encoding="utf-8", newline="")
    rows, columns = vectors.values.shape
    written = " and ".join(map(str, targets))
    return f"Wrote {rows:,} vectors of {columns:,} numbers to {written}. {remark}".strip()


def _write_word2vec(vectors: Vectors, path: Path) -> str:
    from gensim.models import KeyedVectors

    keys = list(_word2vec_keys(vectors.names))
    keyed = KeyedVectors(len(vectors.columns))
    keyed.add_vectors(keys, vectors.values)
    # gensim writes in order of count, and complains if there is none.
    keyed.expandos["count"] = np.arange(len(keys), 0, -1)
    keyed.save_word2vec_format(str(path.absolute()), binary=path.suffix.lower() == ".bin")
    return _changes(vectors.names, keys, "This format has no room for a space in a name")


def _word2vec_keys(names: Sequence[str]) -> Iterator[str]:
    """Spaces become underscores, with more added wherever that would give another's name."""
    taken = set(names)
    for name in names:
        key = re.sub(r"\s", "_", name)
        while key != name and key in taken:
            key += "_"
        taken.add(key)
        yield key


def _sheet(vectors: Vectors) -> Sheet:
    own = dict(zip(vectors.columns, vectors.values.T, strict=True))
    others = {
        f"{heading} (table)" if heading in (*own, "name") else heading: cells
        for heading, cells in (vectors.others or {}).items()
    }
    return {"name": list(vectors.names), **others, **own}


def _write_sheet(vectors: Vectors, path: Path) -> str:
    return WRITERS[path.suffix.lower()](_sheet(vectors), path)


def _write_projector(vectors: Vectors, path: Path) -> str:
    np.savetxt(path, vectors.values, fmt="%.9g", delimiter="\t")
    return ""


def _changes(names: Sequence[str], written: Sequence[str], reason: str) -> str:
    changed = [pair for pair in zip(names, written, strict=True) if pair[0] != pair[1]]
    if not changed:
        return ""
    before, after = changed[0]
    return f"{reason}, so {len(changed):,} changed: {before} is {after}. An .xlsx keeps them all."


_WRITERS: dict[str, Callable[[Vectors, Path], str]] = {
    ".txt": _write_word2vec,
    ".vec": _write_word2vec,
    ".bin": _write_word2vec,
    **dict.fromkeys(WRITERS, _write_sheet),
    ".tsv": _write_projector,
}


# MERGED from experiments/views/answers.py
# What a command of `experiments.explore` is. An answer is a few tables, under their JSON keys.


Answer = dict[str, Table]


class Command(NamedTuple):
    """The function's parameters after the model are the command's arguments.

    Its module's `ARGUMENTS` holds their keywords for argparse. One with a default is a flag.
    """

    summary: str
    function: Callable[..., Answer | str]
