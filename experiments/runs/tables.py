"""A table of results, as metrics.json holds it and as text, Markdown, CSV or LaTeX."""

import csv
import dataclasses
import io
import numbers
import re
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

__all__ = ["Estimate", "Table", "format_column"]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")  # A spreadsheet would run such a cell.

_MARKS = {"win": "↑", "loss": "↓", "tie": "≈"}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": "$<$", ">": "$>$", "|": "$|$", "[": "{[}", "]": "{]}"}
    | {"±": r"$\pm$", "×": r"$\times$", "↑": r"$\uparrow$", "↓": r"$\downarrow$"}
    | {"≈": r"$\approx$"}
)


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A mean over seeds, and how it compares with the table's first method."""

    mean: float
    sd: float | None
    verdict: str | None = None


def format_column(cells: Sequence[Any]) -> list[str]:
    """Floats share the decimals that suit the largest of them. A missing value is a dash."""
    values = (cell.mean if isinstance(cell, Estimate) else cell for cell in cells)
    floats = [float(v) for v in values if isinstance(v, float | np.floating) and np.isfinite(v)]
    largest = max(map(abs, floats), default=0)
    decimals = 3 if largest <= 1 else 2 if largest < 10 else 1 if largest < 1000 else 0

    def format_cell(cell: Any) -> str:
        if isinstance(cell, Estimate):
            parts = [format_cell(cell.mean)]
            if cell.sd is not None and np.isfinite(cell.sd):
                parts.append(f"± {format_cell(cell.sd)}")
            if cell.verdict:
                parts.append(_MARKS[cell.verdict])
            return " ".join(parts)
        if isinstance(cell, float | np.floating):
            return "-" if np.isnan(cell) else f"{cell:z,.{decimals}f}"
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return f"{cell:,}"
        if isinstance(cell, list):
            return ", ".join(map(str, cell))
        return "-" if cell is None else str(cell)

    return [format_cell(cell) for cell in cells]


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells are text, numbers, Estimates, lists of words or None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Table":
        rows = [
            [Estimate(**cell) if isinstance(cell, dict) else cell for cell in row]
            for row in stored["rows"]
        ]
        return cls(**{**stored, "rows": rows})

    def __str__(self) -> str:
        laid_out = []
        for heading, *cells in zip(self.columns, *self.rows, strict=True):
            texts = format_column(cells)
            width = max(map(len, [heading, *texts]))
            has_numbers = any(isinstance(cell, numbers.Real) for cell in cells)
            has_estimates = any(isinstance(cell, Estimate) for cell in cells)
            align = str.rjust if has_numbers and not has_estimates else str.ljust
            laid_out.append([align(text, width) for text in [heading, "-" * width, *texts]])
        lines = ["  ".join(line).rstrip() for line in zip(*laid_out, strict=True)]
        return "\n".join([self.title, *lines, *textwrap.wrap(self.note, 100)])

    def formatted_rows(self) -> list[tuple[str, ...]]:
        return list(zip(*map(format_column, zip(*self.rows, strict=True)), strict=True))

    def to_markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"[\\|<*`\[]|\b_|_\b", r"\\\g<0>", text)

        heading, *rows = (
            f"| {' | '.join(map(escaped, row))} |" for row in [self.columns, *self.formatted_rows()]
        )
        lines = [f"**{escaped(self.title)}**", "", heading, "|---" * len(self.columns) + "|", *rows]
        if self.note:
            lines += ["", *textwrap.wrap(escaped(self.note), 120, break_on_hyphens=False)]
        return "\n".join(lines)

    def to_latex(self) -> str:
        """A `table` that needs no package."""
        heading, *rows = (
            " & ".join(re.sub(r"^-(?=\d)", "$-$", cell.translate(_LATEX)) for cell in row) + r" \\"
            for row in [self.columns, *self.formatted_rows()]
        )
        caption = f"{self.title}. {self.note}".strip().translate(_LATEX)
        opening = [
            r"\begin{table}",
            r"\centering",
            rf"\begin{{tabular}}{{{'l' * len(self.columns)}}}",
        ]
        closing = [r"\end{tabular}", rf"\caption{{{caption}}}", r"\end{table}"]
        return "\n".join([*opening, r"\hline", heading, r"\hline", *rows, r"\hline", *closing])

    def to_csv(self) -> str:
        """With every digit. A column of Estimates becomes three: mean, sd and verdict."""
        columns: list[list[Any]] = []
        for heading, *cells in zip(self.columns, *self.rows, strict=True):
            if not any(isinstance(cell, Estimate) for cell in cells):
                columns.append([heading, *cells])
                continue
            estimates = [c if isinstance(c, Estimate) else Estimate(c, None) for c in cells]
            columns.append([heading, *(each.mean for each in estimates)])
            columns.append([f"{heading} (sd)", *(each.sd for each in estimates)])
            columns.append([f"{heading} (verdict)", *(each.verdict for each in estimates)])
        text = io.StringIO()
        rows = (map(_for_a_spreadsheet, row) for row in zip(*columns, strict=True))
        csv.writer(text, lineterminator="\n").writerows(rows)
        return text.getvalue().removesuffix("\n")


def _for_a_spreadsheet(cell: Any) -> Any:
    if isinstance(cell, str) and cell.startswith(FORMULA_STARTS):
        return f"'{cell}"
    return None if isinstance(cell, float) and np.isnan(cell) else cell
