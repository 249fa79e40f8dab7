"""A score beside its baseline's, and whether the gap between them is more than noise."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from experiments.runs.tables import Table

TITLE = "In short"


class Comparison(NamedTuple):
    """Higher scores are better."""

    task: str
    score: float
    baseline: str
    baseline_score: float
    noise: float  # Two standard errors.

    @property
    def verdict(self) -> str | None:
        return verdict(self.score, self.baseline_score, self.noise)


def verdict(score: float, baseline: float, noise: float) -> str | None:
    lead = score - baseline
    if math.isnan(lead + noise):
        return None
    return "tie" if abs(lead) <= noise else "win" if lead > 0 else "loss"


def verdict_tables(comparisons: Iterable[Comparison], note: str) -> list[Table]:
    """One table, or none if nothing could be compared. A report opens with it."""
    rows = [[*each, each.verdict] for each in comparisons if each.verdict]
    columns = ["Task", "This model", "Baseline", "Its score", "Noise", "Verdict"]
    note = f"Higher is better, and a gap within the noise is a tie. {note}"
    return [Table(TITLE, columns, rows, note)] if rows else []


def tables_among(results: Iterable[Table | Comparison]) -> list[Table]:
    return [each for each in results if isinstance(each, Table)]


def with_verdicts(results: Sequence[Table | Comparison], note: str) -> list[Table]:
    comparisons = (each for each in results if isinstance(each, Comparison))
    return tables_among(results) + verdict_tables(comparisons, note)
