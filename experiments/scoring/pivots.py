"""From records to tables of mean ± sd over the seeds."""

import collections
import csv
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.runs.console import Estimate, Table
from experiments.scoring import verdicts
from experiments.scoring.records import Record, Score, select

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


# MERGED from experiments/scoring/published.py
# The papers' own figures, as records. They have no items, so they decide no verdict.


_FACETS = Path(__file__).with_name("published_facets.tsv")

# Spearman × 100 on text8, from arXiv 1911.06118.
SIMILARITY_SETS = ("SL", "WS", "WS-S", "WS-R", "MEN", "MC", "RG", "YP", "MT-287", "MT-771", "RW")
_AVG_COS = {
    "GM_KL": (22.96, 64.79, 65.48, 64.67, 57.04, 41.05, 51.87, 21.50, 64.00, 51.68, 12.96),
    "w2gm": (19.77, 58.35, 59.22, 56.90, 55.96, 39.21, 49.68, 28.74, 61.25, 50.58, 12.65),
    "w2g": (14.29, 47.63, 49.43, 47.85, 42.61, 43.01, 27.13, 12.05, 51.41, 41.38, 18.43),
}
SCWS_METRICS = ("MaxCos", "AvgCos", "KL_approx", "KL_comp")
_SCWS = {
    "GM_KL": (55.09, 57.48, 48.06, 35.62),
    "w2gm": (54.95, 54.78, 37.42, 30.20),
    "w2g": (45.48, 45.48, 39.16, 26.81),
}
# Our default was tuned on MEN and MT-771, so the mean leaves them out.
SETS_IN_THE_MEAN = tuple(name for name in SIMILARITY_SETS if name not in ("MEN", "MT-771"))

_ABOUT_FACETS = "The paper's splits and its averaging are not published, so its rows are a guide."
_ABOUT_SENSES = "The paper trained on text8: on any other corpus, its rows are only a guide."


def beside(records: Sequence[Record], word_methods: Sequence[str] = ("GM_KL",)) -> list[Record]:
    """The published figures for the columns that `records` have."""
    columns = {(record.data, record.task, record.metric) for record in records}
    published = [*_of_facets(), *(each for name in word_methods for each in _of_senses(name))]
    return [each for each in published if (each.data, each.task, each.metric) in columns]


def _of_facets() -> Iterator[Record]:
    with _FACETS.open(encoding="utf-8") as file:
        for row in csv.DictReader((line for line in file if line[0] != "#"), delimiter="\t"):
            data, attribute, method = row.pop("data"), row.pop("attribute"), row.pop("method")
            figures = {classifier: float(figure) for classifier, figure in row.items()}
            figures["Mean F1"] = float(np.mean(list(figures.values())))
            yield from _records(method, data, f"Scores: {attribute}", figures, _ABOUT_FACETS)


def _of_senses(method: str) -> Iterator[Record]:
    by_set = dict(zip(SIMILARITY_SETS, _AVG_COS[method], strict=True))
    by_set["Mean"] = float(np.mean([by_set[name] for name in SETS_IN_THE_MEAN]))
    by_metric = dict(zip(SCWS_METRICS, _SCWS[method], strict=True))
    yield from _records(method, "", "Word similarity", by_set, _ABOUT_SENSES)
    yield from _records(method, "", "SCWS", by_metric, _ABOUT_SENSES)


def _records(
    method: str, data: str, task: str, figures: dict[str, float], note: str
) -> Iterator[Record]:
    for metric, figure in figures.items():
        yield Record(
            method=f"{method}, published",
            data=data,
            task=task,
            metric=metric,
            seed=0,
            score=Score(figure),
            note=note,
        )
