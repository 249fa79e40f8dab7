"""Turns records into tables of mean ± sd over the seeds, beside the papers' published figures.

`pivot` makes one table, and `task_tables` makes a table for each task.
"""

import csv
import dataclasses
import statistics
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from experiments.runs.tables import Estimate, Table
from experiments.scoring import verdicts
from experiments.scoring.records import Record, Score, group_by, methods_in, scores_of

_MAX_COLUMNS = 8  # A wider table is transposed, if it then has no more columns than this.


def pivot(
    records: Sequence[Record],
    title: str,
    column_of: Callable[[Record], str] = lambda record: record.metric,
    with_verdicts: bool = False,
    may_transpose: bool = True,
) -> Table:
    """Returns a table with a row for each method. `with_verdicts` tests each against the first."""
    methods = methods_in(records)
    columns = list(dict.fromkeys(map(column_of, records)))
    cells = group_by(records, lambda record: (record.method, column_of(record)))

    rows = []
    untested_methods = []
    for method in methods:
        row: list[Any] = [method]
        for column in columns:
            scores = scores_of(cells.get((method, column), ()))
            reference = scores_of(cells.get((methods[0], column), ()))
            verdict = None
            if with_verdicts and method != methods[0] and scores and reference:
                verdict = verdicts.gap(scores, reference).verdict
                if verdict is None and len(scores[0].items) > 0:
                    untested_methods.append(method)
            row.append(_cell(scores, verdict))
        rows.append(row)

    notes = list(dict.fromkeys(record.note for record in records))
    notes += [_coverage_note(records), _seeds_note(records)]
    if with_verdicts and len(methods) > 1:
        notes.append(f"↑ is a win against {methods[0]}, ↓ a loss, and ≈ a tie.")
        notes.append(verdicts.VERDICT_NOTE)
    if untested_methods:
        listed = "; ".join(dict.fromkeys(untested_methods))
        notes.append(f"A score with no mark was tested on other items, or on too few: {listed}.")
    note = " ".join(filter(None, notes))

    if may_transpose and len(columns) > _MAX_COLUMNS and len(methods) <= _MAX_COLUMNS:
        transposed = [list(row) for row in zip(["Score", *columns], *rows, strict=True)]
        return Table(title, transposed[0], transposed[1:], note)
    return Table(title, ["Method", *columns], rows, note)


def task_tables(records: Sequence[Record]) -> list[Table]:
    """Returns a table for each task, with any published figures as its last rows."""
    records = prefix_data_sets([*records, *published_records(records)])
    tasks = group_by(records, lambda record: record.task)
    return [pivot(task_records, task) for task, task_records in tasks.items()]


def prefix_data_sets(records: Sequence[Record]) -> Sequence[Record]:
    """If there are several data sets, puts each record's data set before its task and headline."""
    if len({record.data for record in records}) <= 1:
        return records
    return [
        dataclasses.replace(
            record,
            task=f"{record.data}, {record.task}",
            headline=f"{record.data}, {record.headline}" if record.headline else "",
        )
        for record in records
    ]


def _cell(scores: Sequence[Score], verdict: str | None) -> Estimate | float | None:
    """Returns a table's cell for one method's scores, of which there is one for each seed."""
    values = [score.value for score in scores]
    if not values:
        return None
    if len(values) == 1 and verdict is None:
        return values[0]
    sd = float(np.std(values, ddof=1)) if len(values) > 1 else None
    return Estimate(float(np.mean(values)), sd, verdict)


def _coverage_note(records: Sequence[Record]) -> str:
    with_coverage = [record for record in records if record.known]
    coverages = []
    for metric, group in group_by(with_coverage, lambda record: record.metric).items():
        counts = dict.fromkeys(record.known for record in group)
        coverages.append(f"{metric} {' or '.join(counts)}")
    return f"Known to the model: {'; '.join(coverages)}." if coverages else ""


def _seeds_note(records: Sequence[Record]) -> str:
    """Says how many seeds each method has, so that a method which lost a run is noticed."""
    seed_counts = {}
    for method, group in group_by(records, lambda record: record.method).items():
        if not method.endswith(_PUBLISHED_SUFFIX):
            seed_counts[method] = len({record.seed for record in group})
    counts_over_one = [count for count in seed_counts.values() if count > 1]
    if not counts_over_one:
        return ""
    usual = statistics.mode(counts_over_one)
    unusual = [f"{method} has {count}" for method, count in seed_counts.items() if count != usual]
    exceptions = f", but {', and '.join(unusual)}" if unusual else ""
    return f"± is the standard deviation over {usual} seeds{exceptions}."


# The papers' published figures. Their records have no test items, so they decide no verdict.

_PUBLISHED_SUFFIX = ", published"
_FACET_FIGURES = Path(__file__).with_name("published_facets.tsv")

# Spearman × 100 on text8, from arXiv 1911.06118.
SIMILARITY_SETS = ("SL", "WS", "WS-S", "WS-R", "MEN", "MC", "RG", "YP", "MT-287", "MT-771", "RW")
_AVG_COS_FIGURES = {
    "GM_KL": (22.96, 64.79, 65.48, 64.67, 57.04, 41.05, 51.87, 21.50, 64.00, 51.68, 12.96),
    "w2gm": (19.77, 58.35, 59.22, 56.90, 55.96, 39.21, 49.68, 28.74, 61.25, 50.58, 12.65),
    "w2g": (14.29, 47.63, 49.43, 47.85, 42.61, 43.01, 27.13, 12.05, 51.41, 41.38, 18.43),
}
SCWS_METRICS = ("MaxCos", "AvgCos", "KL_approx", "KL_comp")
_SCWS_FIGURES = {
    "GM_KL": (55.09, 57.48, 48.06, 35.62),
    "w2gm": (54.95, 54.78, 37.42, 30.20),
    "w2g": (45.48, 45.48, 39.16, 26.81),
}
# Our default was tuned on MEN and MT-771, so the mean similarity leaves them out.
HELD_OUT_SETS = tuple(name for name in SIMILARITY_SETS if name not in ("MEN", "MT-771"))


def published_records(
    records: Sequence[Record], word_methods: Sequence[str] = ("GM_KL",)
) -> list[Record]:
    """Returns the published figures for those data sets, tasks and metrics that `records` have."""
    published = list(_published_for_facets())
    for method in word_methods:
        published += _published_for_words(method)
    columns = {(record.data, record.task, record.metric) for record in records}
    return [record for record in published if (record.data, record.task, record.metric) in columns]


def _published_for_facets() -> Iterator[Record]:
    note = "The paper's splits and its averaging are not published, so its rows are a guide."
    lines = _FACET_FIGURES.read_text(encoding="utf-8").splitlines()
    for row in csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t"):
        data = row.pop("data")
        attribute = row.pop("attribute")
        method = row.pop("method")
        figures = {classifier: float(figure) for classifier, figure in row.items()}
        figures["Mean F1"] = float(np.mean(list(figures.values())))
        yield from _as_records(figures, method, data, f"Scores: {attribute}", note)


def _published_for_words(method: str) -> Iterator[Record]:
    note = "The paper trained on text8: on any other corpus, its rows are only a guide."
    similarity = dict(zip(SIMILARITY_SETS, _AVG_COS_FIGURES[method], strict=True))
    similarity["Mean"] = float(np.mean([similarity[name] for name in HELD_OUT_SETS]))
    scws = dict(zip(SCWS_METRICS, _SCWS_FIGURES[method], strict=True))
    yield from _as_records(similarity, method, data="", task="Word similarity", note=note)
    yield from _as_records(scws, method, data="", task="SCWS", note=note)


def _as_records(
    figures: dict[str, float], method: str, data: str, task: str, note: str
) -> Iterator[Record]:
    for metric, figure in figures.items():
        yield Record(
            method=method + _PUBLISHED_SUFFIX,
            data=data,
            task=task,
            metric=metric,
            seed=0,
            score=Score(figure),
            note=note,
        )
