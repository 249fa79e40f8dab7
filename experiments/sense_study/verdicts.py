"""One model's tables in short: each task beside its baseline, as a win, a tie or a loss."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from embedcore.io.senses import LabelledUses
from experiments.runs.tables import Table
from experiments.runs.verdicts import Comparison, verdict_tables
from experiments.sense_study.catalog import PUBLISHED_SETS, Benchmarks
from experiments.sense_study.references import correlation_noise, noise_of_mean, share_noise

Row = dict[str, Any]

_NOTE = "Scores are out of 100, and the noise is two standard errors of the model's score."
_RIVALS = ("skip-gram", "skip-gram+")


def summary_tables(tables: Sequence[Table], benchmarks: Benchmarks) -> list[Table]:
    """`tables` are those of `sense_tables` and `score_tables`, for one model."""

    def rows_with(column: str) -> list[Row]:
        own = (table for table in tables if column in table.columns)
        return [dict(zip(table.columns, row, strict=True)) for table in own for row in table.rows]

    comparisons = [
        *(
            comparison
            for name, uses in benchmarks.senses.items()
            for comparison in _senses(name, uses, rows_with(f"ARI on {name}"))
        ),
        *_same_sense(rows_with("chance")),
        *_in_context(rows_with("in context")),
        *_similarity(rows_with("noise")),
        *_entailment(rows_with("AP entails"), rows_with("entails")),
    ]
    return verdict_tables(comparisons, _NOTE)


def _known(row: Row) -> int:
    return int(row["known pairs"].partition("/")[0])


def _senses(name: str, uses: LabelledUses, rows: Sequence[Row]) -> Iterator[Comparison]:
    if len(rows) == 2:
        senses = collections.Counter(
            word for word, _ in {*zip(uses.words, uses.senses, strict=True)}
        )
        ours, theirs = (100 * row[f"ARI on {name}"] for row in rows)
        noise = share_noise(ours, sum(count > 1 for count in senses.values()))
        task = f"Telling senses apart (ARI on {name})"
        yield Comparison(task, ours, rows[1]["model"], theirs, noise)


def _same_sense(rows: Sequence[Row]) -> Iterator[Comparison]:
    for row in rows:
        task, noise = (
            "Same sense in two sentences? (WiC)",
            share_noise(row["accuracy"], _known(row)),
        )
        yield Comparison(task, row["accuracy"], "chance", row["chance"], noise)


def _in_context(rows: Sequence[Row]) -> Iterator[Comparison]:
    if rows:
        # The first row is the model's, and the others are recorded or published.
        ours, column = rows[0]["in context"], "one vector a word"
        rivals = {row["model"]: row[column] for row in rows if row["model"] in _RIVALS}
        rivals[column] = rows[0][column]
        best, noise = max(rivals, key=rivals.__getitem__), correlation_noise(ours, _known(rows[0]))
        yield Comparison("Likeness of words in sentences (SCWS)", ours, best, rivals[best], noise)


def _similarity(rows: Sequence[Row]) -> Iterator[Comparison]:
    """The mean stands for the published lists, and the user's own are shown one by one."""
    has_mean = any(row["set"] == "mean" for row in rows)
    for row in rows:
        if has_mean and row["set"] in PUBLISHED_SETS:
            continue
        ours, task = [*row.values()][2], f"Likeness of words (Spearman, {row['set']})"
        rivals = {name: row[name] for name in _RIVALS if not np.isnan(row.get(name, np.nan))}
        rivals = rivals or {"chance": 0.0}
        yield from (Comparison(task, ours, *rival, row["noise"]) for rival in rivals.items())


def _entailment(detections: Sequence[Row], directions: Sequence[Row]) -> Iterator[Comparison]:
    tasks = [
        ("Is one a kind of the other? (AP", detections, "AP entails", ["AP cos", "AP cos×freq"]),
        ("Which word is the broader? (% right", directions, "entails", ["freq"]),
    ]
    names = {"AP cos": "likeness alone", "AP cos×freq": "likeness × the frequency rule"}
    for task, listed, column, rivals in tasks:
        if rows := [row for row in listed if not np.isnan(row[column])]:
            ours, *theirs = (
                float(np.mean([row[key] for row in rows])) for key in [column, *rivals]
            )
            # Average precision is a mean over the true pairs, which the directions count.
            true_pairs = {row["set"]: _known(row) for row in directions}
            noise = noise_of_mean(
                [share_noise(row[column], true_pairs[row["set"]]) for row in rows]
            )
            best = names.get(rivals[np.argmax(theirs)], "the frequency rule")
            scope = f"mean of {len(rows)} lists" if rows[1:] else rows[0]["set"]
            yield Comparison(f"{task}, {scope})", ours, best, max(theirs), noise)
