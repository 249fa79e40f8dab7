"""How a command ends when something goes wrong. It imports no JAX, so queries start at once."""

import contextlib
import csv
import dataclasses
import errno
import io
import itertools
import math
import numbers
import os
import re
import signal
import sys
import tempfile
import textwrap
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from embedcore.errors import InputError
from embedcore.progress import StageCallback

_OUT_OF_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_MEGABYTE = 1_000_000


def _temporary_folder() -> str:
    # gettempdir passes over a TMPDIR that it can't write in, for /tmp or the current folder.
    return os.environ.get("TMPDIR") or tempfile.gettempdir()


def require_temporary_room(size_in_bytes: int = 0) -> None:
    """Writes that much and a little more in TMPDIR, since free space says nothing of a quota."""
    megabytes = math.ceil(1.01 * size_in_bytes / _MEGABYTE) + 1
    block = bytes(_MEGABYTE)
    try:
        with tempfile.TemporaryFile(dir=_temporary_folder()) as file:
            file.writelines(itertools.repeat(block, megabytes))
    except OSError as error:
        folder = os.environ.get("TMPDIR") or "not set"
        raise InputError(
            f"Could not write {megabytes:,} MB in TMPDIR ({folder}): {error.strerror}. "
            "Set TMPDIR to a folder that has room, and run the same command again."
        ) from error


def _described(error: OSError) -> str:
    place = f"{error.filename}: " if error.filename else ""
    message = f"{place}{error.strerror or error}."
    if error.errno not in _OUT_OF_ROOM:
        return message
    folder = _temporary_folder()
    # A failed write to a temporary file names no file.
    if error.filename and not Path(str(error.filename)).is_relative_to(folder):
        return message
    return f"{message} TMPDIR ({folder}) may be full: free some space, or set it to another folder."


@contextlib.contextmanager
def short_errors() -> Iterator[None]:
    """Turns a failure that the user can mend into a message and an exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A word that the terminal's encoding lacks must not end a run.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            with warnings.catch_warnings():
                warnings.showwarning = lambda message, *_, **__: print(
                    f"Warning: {message}", file=sys.stderr
                )
                yield
        finally:  # Also after argparse's help, which exits.
            sys.stdout.flush()
    except InputError as error:
        sys.exit(f"Error: {error}")
    except BrokenPipeError:
        # The reader, such as `head`, has had enough. Python would complain again as it flushes.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        sys.exit(1)
    except ModuleNotFoundError as error:
        if error.name != "gensim":
            raise
        sys.exit("Error: this needs gensim, which is not installed. Use Python 3.11 to 3.13.")
    except OSError as error:
        sys.exit(f"Error: {_described(error)}")
    except (MemoryError, RuntimeError) as error:  # JAX's own error is a RuntimeError.
        if not isinstance(error, MemoryError) and "RESOURCE_EXHAUSTED" not in str(error):
            raise
        sys.exit("Error: out of memory. Use a smaller model or batch, or raise data.min_count.")
    except KeyboardInterrupt as error:
        with contextlib.suppress(OSError):  # The terminal may have closed.
            print(str(error) or "Stopped.", file=sys.stderr)
        sys.exit(128 + getattr(error, "signal_number", signal.SIGINT))


# MERGED from experiments/runs/waiting.py
# Saying what a command is doing, once it has kept its user waiting.


_PATIENCE = 2.0  # Seconds. What ends sooner shows nothing.
SECONDS_BETWEEN_LOG_LINES = 30


def can_redraw() -> bool:
    """A terminal or a notebook redraws one line, where a log file gets a line now and then."""
    return sys.stderr.isatty() or "ipykernel" in sys.modules


class _StatusLine:
    """A line on stderr. As stdout, it erases that line before anything else is printed."""

    def __init__(self) -> None:
        self._out, self._error = sys.stdout, sys.stderr
        self._lock, self._width = threading.Lock(), 0

    def draw(self, text: str) -> None:
        with self._lock:
            if text or self._width:
                self._error.write(f"\r{text:{self._width}}" + ("" if text else "\r"))
                self._error.flush()
            self._width = len(text)

    def write(self, text: str) -> int:
        self.draw("")
        return self._out.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._out, name)


@contextlib.contextmanager
def waiting(doing: str) -> Iterator[StageCallback]:
    """Shows `doing` with a running clock. Yields a function to name a stage and its share done."""
    started, ended, status = time.monotonic(), threading.Event(), doing
    line, redraws = _StatusLine(), can_redraw()

    def at_stage(stage: str, share: float) -> None:
        nonlocal status
        status = f"{doing}: {stage}" + (f", {share:.0%}" if share else "")

    def show() -> None:
        pause = _PATIENCE
        with contextlib.suppress(OSError):  # The terminal may have closed.
            while not ended.wait(pause):
                text = f"{status}... {tqdm.format_interval(time.monotonic() - started)}"
                if redraws:
                    line.draw(text)
                else:
                    print(text, file=sys.stderr, flush=True)
                pause = 0.5 if redraws else SECONDS_BETWEEN_LOG_LINES
            line.draw("")

    clock = threading.Thread(target=show, daemon=True)
    clock.start()
    try:
        with contextlib.redirect_stdout(line if redraws else sys.stdout):
            yield at_stage
    finally:
        ended.set()
        clock.join()


# MERGED from experiments/runs/tables.py
# A table of results, as metrics.json holds it and as text, Markdown, CSV or LaTeX.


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
