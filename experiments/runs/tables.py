"""A table of results, as it is printed and as metrics.json holds it."""

import dataclasses
import numbers
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np

__all__ = ["Table", "format_column"]


def format_column(cells: Sequence[Any]) -> list[str]:
    """Floats share the decimals that suit the largest of them. A missing value is a dash."""
    floats = [float(c) for c in cells if isinstance(c, float | np.floating) and np.isfinite(c)]
    largest = max(map(abs, floats), default=0)
    decimals = 3 if largest <= 1 else 2 if largest < 10 else 1 if largest < 1000 else 0

    def format_cell(cell: Any) -> str:
        if isinstance(cell, float | np.floating):
            return "-" if np.isnan(cell) else f"{cell:,.{decimals}f}"
        if isinstance(cell, int | np.integer) and not isinstance(cell, bool):
            return f"{cell:,}"
        if isinstance(cell, list):
            return ", ".join(map(str, cell))
        return "-" if cell is None else str(cell)

    return [format_cell(cell) for cell in cells]


@dataclasses.dataclass(frozen=True)
class Table:
    """Cells are text, numbers, lists of words or None."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""

    def __str__(self) -> str:
        laid_out = []
        for heading, *cells in zip(self.columns, *self.rows, strict=True):
            texts = format_column(cells)
            width = max(map(len, [heading, *texts]))
            align = str.rjust if any(isinstance(c, numbers.Real) for c in cells) else str.ljust
            laid_out.append([align(text, width) for text in [heading, "-" * width, *texts]])
        lines = ["  ".join(line).rstrip() for line in zip(*laid_out, strict=True)]
        return "\n".join([self.title, *lines, *textwrap.wrap(self.note, 100)])
