"""From records to tables of mean ± sd over the seeds."""

import collections
import statistics
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from experiments.runs.tables import Estimate, Table
from experiments.scoring import verdicts
from experiments.scoring.records import Record, select

_MOST_COLUMNS = 8  # With more, the methods become the columns.


def pivot(
    records: Sequence[Record],
    title: str,
    column_of: Callable[[Record], str] = lambda record: record.metric,
    with_verdicts: bool = False,
    may_turn: bool = True,
) -> Table:
    """A row for each method. `with_verdicts` compares every row with the first."""
    cells = collections.defaultdict(list)
    for record in records:
        cells[record.method, column_of(record)].append(record)
    methods = list(dict.fromkeys(method for method, _ in cells))
    columns = list(dict.fromkeys(column for _, column in cells))

    untested: list[str] = []

    def cell(method: str, column: str) -> Estimate | float | None:
        scores = [record.score for record in cells.get((method, column), ())]
        first = [record.score for record in cells.get((methods[0], column), ())]
        if not scores:
            return None
        verdict = None
        if with_verdicts and first and method != methods[0]:
            verdict = verdicts.gap(scores, first).verdict
            if verdict is None and len(scores[0].items):
                untested.append(method)
        values = [score.value for score in scores]
        sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
        if sd is None and verdict is None:
            return values[0]
        return Estimate(float(np.mean(values)), sd, verdict)

    grid: list[list[Any]] = [["Method", *columns]]
    grid += [[method, *(cell(method, column) for column in columns)] for method in methods]
    if may_turn and len(columns) > _MOST_COLUMNS >= len(methods):
        grid = [list(row) for row in zip(*grid, strict=True)]
        grid[0][0] = "Score"
    notes = [*dict.fromkeys(record.note for record in records), _coverage(records)]
    notes.append(_about_seeds(records))
    if with_verdicts and len(methods) > 1:
        notes.append(f"↑ is a win against {methods[0]}, ↓ a loss, and ≈ a tie. {verdicts.ABOUT}")
    if untested:
        listed = "; ".join(dict.fromkeys(untested))
        notes.append(f"A score with no mark was tested on other items, or on too few: {listed}.")
    return Table(title, grid[0], grid[1:], " ".join(filter(None, notes)))


def task_tables(records: Sequence[Record]) -> list[Table]:
    """A table for each task."""
    tasks = dict.fromkeys((record.data, record.task) for record in records)
    name_of = task_namer(records)
    groups = (select(records, data=data, task=task) for data, task in tasks)
    return [pivot(group, name_of(group[0])) for group in groups]


def task_namer(records: Sequence[Record]) -> Callable[[Record], str]:
    """A task's name needs that of its data set only if there are several."""
    if len({record.data for record in records}) > 1:
        return lambda record: ", ".join(filter(None, [record.data, record.task]))
    return lambda record: record.task


def _coverage(records: Sequence[Record]) -> str:
    known: dict[str, dict[str, None]] = collections.defaultdict(dict)
    for record in records:
        if record.known:
            known[record.metric][record.known] = None
    listed = [f"{metric} {' or '.join(counts)}" for metric, counts in known.items()]
    return f"Known to the model: {'; '.join(listed)}." if listed else ""


def _about_seeds(records: Sequence[Record]) -> str:
    """How many seeds each method has, so that one which lost a run can't hide among the others."""
    seeds = collections.defaultdict(set)
    for record in records:
        if not record.method.endswith(", published"):
            seeds[record.method].add(record.seed)
    counts = {method: len(own) for method, own in seeds.items()}
    if max(counts.values(), default=1) == 1:
        return ""
    usual = statistics.mode(count for count in counts.values() if count > 1)
    others = [f"{method} has {count}" for method, count in counts.items() if count != usual]
    exceptions = f", but {', and '.join(others)}" if others else ""
    return f"± is the standard deviation over {usual} seeds{exceptions}."
