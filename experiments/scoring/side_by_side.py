"""Several runs in one table. Those that differ only in their seed are one method."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence

from experiments.runs.tables import Table
from experiments.scoring.naming import method_names
from experiments.scoring.pivots import pivot
from experiments.scoring.records import THIS_MODEL, Record, Score, once_each, rounded
from experiments.scoring.runs import Run, is_stalled


def named_records(runs: Sequence[Run]) -> list[Record]:
    """Each run's records under its method's name, and then the baselines that the runs scored."""
    names = method_names(runs)
    models = [
        dataclasses.replace(record, method=name)
        for run, name in zip(runs, names, strict=True)
        for record in run.records
        if record.method == THIS_MODEL
    ]
    models = once_each(models)  # Two runs of a method may both have scored a seed.

    # By baseline, and then by the method beside which it was scored.
    baselines: dict[str, dict[str, list[Record]]] = collections.defaultdict(dict)
    for run, name in zip(runs, names, strict=True):
        for record in run.records:
            if record.method != THIS_MODEL:
                baselines[record.method].setdefault(name, []).append(record)
    return models + [
        record
        for baseline, beside in baselines.items()
        for record in _baseline_rows(baseline, beside, is_taken=baseline in names)
    ]


def _baseline_rows(
    baseline: str, beside: Mapping[str, Sequence[Record]], is_taken: bool
) -> list[Record]:
    """One row, unless the methods' runs disagree on it, as they do if they differ in dimensions.

    `is_taken` says that one of the methods has the baseline's name.
    """
    rows: dict[str, list[Record]] = {}  # By the first method that each stands beside.
    for method, records in beside.items():
        scores = rounded(records)
        agreeing = (
            first
            for first, row in rows.items()
            if all(scores.get(place, value) == value for place, value in rounded(row).items())
        )
        rows.setdefault(next(agreeing, method), []).extend(records)
    if len(rows) == 1 and not is_taken:
        return once_each(*rows.values())
    return [
        dataclasses.replace(record, method=f"{baseline}, beside {method}")
        for method, row in rows.items()
        for record in once_each(row)
    ]


def summary(runs: Sequence[Run], records: Sequence[Record]) -> Table:
    """The headline scores, with a verdict for each method against the first."""
    names = method_names(runs)
    headlines = [record for record in records if record.headline]
    headlines = [record for record in headlines if not math.isnan(record.score.value)]
    has_several_sets = len({record.data for record in headlines}) > 1
    headlines = [dataclasses.replace(record, note="", known="") for record in headlines]
    if not headlines:
        headlines = [
            _final_loss(run, name)
            for run, name in zip(runs, names, strict=True)
            if run.metrics.get("history")
        ]
        headlines = once_each(headlines)

    def column_of(record: Record) -> str:
        return f"{record.data}, {record.headline}" if has_several_sets else record.headline

    table = pivot(headlines, "Summary", column_of, with_verdicts=True, may_turn=False)
    stalled = dict.fromkeys(
        name
        for run, name in zip(runs, names, strict=True)
        if is_stalled(run.metrics.get("history", ()), run.config)
    )
    notes = [table.note, *(f"The loss of {name} hardly left its start." for name in stalled)]
    return dataclasses.replace(table, note=" ".join(filter(None, notes)))


def _final_loss(run: Run, name: str) -> Record:
    return Record(
        method=name,
        data="",
        task="Training",
        metric="Final loss",
        seed=run.seed,
        score=Score(run.metrics["history"][-1]["loss"]),
        headline="Final loss",
        note="There is nothing to score on. Losses compare only under one objective.",
    )
