"""A table of results, as metrics.json holds it, and as text, Markdown, LaTeX or CSV."""

import csv
import dataclasses
import io
import numbers
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet would run such a cell.

_VERDICT_MARKS = {"win": "↑", "loss": "↓", "tie": "≈"}
_MARKDOWN_SYNTAX = re.compile(r"[\\|<*`\[]|\b_|_\b")  # An underscore within a word is safe.
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}"}
    | {"±": r"$\pm$", "×": r"$\times$", "≈": r"$\approx$"}
    | {"↑": r"$\uparrow$", "↓": r"$\downarrow$"}
)


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A score's mean and standard deviation over seeds, and its verdict against the first row."""

    mean: float
    sd: float | None
    verdict: str | None = None  # "win", "loss" or "tie".


@dataclasses.dataclass(frozen=True)
class Table:
    """A titled table. Each cell is text, a number, an Estimate, a list of words or None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Table":
        rows = []
        for row in stored["rows"]:
            rows.append([Estimate(**cell) if isinstance(cell, dict) else cell for cell in row])
        return cls(stored["title"], stored["columns"], rows, stored.get("note", ""))

    def formatted_rows(self) -> list[tuple[str, ...]]:
        """Returns the rows with every cell as text."""
        columns = [_format_column(cells) for cells in zip(*self.rows, strict=True)]
        return list(zip(*columns, strict=True))

    def __str__(self) -> str:
        columns = []
        for heading, cells in self._cells_by_column():
            texts = _format_column(cells)
            width = max(len(text) for text in [heading, *texts])
            has_numbers = any(isinstance(cell, numbers.Real) for cell in cells)
            align = str.rjust if has_numbers and not _has_estimates(cells) else str.ljust
            columns.append([align(text, width) for text in [heading, "-" * width, *texts]])
        lines = ["  ".join(row).rstrip() for row in zip(*columns, strict=True)]
        return "\n".join([self.title, *lines, *textwrap.wrap(self.note, width=100)])

    def to_markdown(self) -> str:
        lines = [
            f"**{_escape_markdown(self.title)}**",
            "",
            _markdown_row(self.columns),
            "|---" * len(self.columns) + "|",
            *map(_markdown_row, self.formatted_rows()),
        ]
        if self.note:
            lines.append("")
            lines += textwrap.wrap(_escape_markdown(self.note), width=120, break_on_hyphens=False)
        return "\n".join(lines)

    def to_latex(self) -> str:
        """Returns a `table` environment that needs no package."""
        caption = f"{self.title}. {self.note}".strip().translate(_LATEX_ESCAPES)
        lines = [
            r"\begin{table}",
            r"\centering",
            r"\begin{tabular}{" + "l" * len(self.columns) + "}",
            r"\hline",
            _latex_row(self.columns),
            r"\hline",
            *map(_latex_row, self.formatted_rows()),
            r"\hline",
            r"\end{tabular}",
            r"\caption{" + caption + "}",
            r"\end{table}",
        ]
        return "\n".join(lines)

    def to_csv(self) -> str:
        """Returns CSV with every digit. A column of Estimates becomes mean, sd and verdict."""
        columns: list[list[Any]] = []
        for heading, cells in self._cells_by_column():
            if not _has_estimates(cells):
                columns.append([heading, *cells])
                continue
            estimates = [
                cell if isinstance(cell, Estimate) else Estimate(cell, sd=None) for cell in cells
            ]
            columns.append([heading, *(estimate.mean for estimate in estimates)])
            columns.append([f"{heading} (sd)", *(estimate.sd for estimate in estimates)])
            columns.append([f"{heading} (verdict)", *(estimate.verdict for estimate in estimates)])
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        for row in zip(*columns, strict=True):
            writer.writerow([_spreadsheet_cell(cell) for cell in row])
        return text.getvalue().removesuffix("\n")

    def _cells_by_column(self) -> Iterator[tuple[str, list[Any]]]:
        for heading, *cells in zip(self.columns, *self.rows, strict=True):
            yield heading, cells


def _has_estimates(cells: Sequence[Any]) -> bool:
    return any(isinstance(cell, Estimate) for cell in cells)


def _format_column(cells: Sequence[Any]) -> list[str]:
    """Returns the cells as text. All floats get the decimals that suit the largest of them."""
    largest = 0.0
    for cell in cells:
        value = cell.mean if isinstance(cell, Estimate) else cell
        if isinstance(value, float | np.floating) and np.isfinite(value):
            largest = max(largest, abs(float(value)))
    if largest <= 1:
        decimals = 3
    elif largest < 10:
        decimals = 2
    elif largest < 1000:
        decimals = 1
    else:
        decimals = 0
    return [_format_cell(cell, decimals) for cell in cells]


def _format_cell(cell: object, decimals: int) -> str:
    """Returns a cell as text. A missing value is a dash."""
    if isinstance(cell, Estimate):
        text = _format_cell(cell.mean, decimals)
        if cell.sd is not None and np.isfinite(cell.sd):
            text += f" ± {_format_cell(cell.sd, decimals)}"
        if cell.verdict:
            text += f" {_VERDICT_MARKS[cell.verdict]}"
        return text
    if isinstance(cell, float | np.floating):
        return "-" if np.isnan(cell) else f"{cell:z,.{decimals}f}"  # "z" turns -0.0 into 0.0.
    if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
        return f"{cell:,}"
    if isinstance(cell, list):
        return ", ".join(map(str, cell))
    return "-" if cell is None else str(cell)


def _markdown_row(texts: Sequence[str]) -> str:
    return "| " + " | ".join(map(_escape_markdown, texts)) + " |"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(lambda match: "\\" + match[0], text)


def _latex_row(texts: Sequence[str]) -> str:
    escaped = [text.translate(_LATEX_ESCAPES) for text in texts]
    with_minus_signs = [re.sub(r"^-(?=\d)", "$-$", text) for text in escaped]
    return " & ".join(with_minus_signs) + r" \\"


def _spreadsheet_cell(cell: object) -> object:
    """Keeps a spreadsheet from running a text as a formula, and leaves NaN's cell empty."""
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
        return f"'{cell}"
    return None if isinstance(cell, float) and np.isnan(cell) else cell
