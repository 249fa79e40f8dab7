"""Decides whether the gap between two methods is a win, a tie or a loss, by a paired bootstrap.

`gap` is the test. It serves every metric, since it resamples the items' influences (records.py).
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from experiments.runs.tables import Table
from experiments.scoring.records import Record, Score, average, scores_of, sum_by_item

VERDICTS_TITLE = "In short"
VERDICT_NOTE = (
    "A win or a loss is a gap beyond its 95% interval, from a paired bootstrap over the test "
    "items, and over the seeds. With one seed it applies only to that one model."
)

_RESAMPLES = 1000
# Two methods that share fewer items, or a smaller fraction of either's items, get no verdict.
_MIN_SHARED_ITEMS = 10
_MIN_SHARED_FRACTION = 0.8


class Gap(NamedTuple):
    """The difference between two methods' mean scores, and its uncertainty."""

    lead: float  # The first method's mean less the second's.
    noise: float  # Half the width of the 95% interval. NaN if the methods share too few items.

    @property
    def verdict(self) -> str | None:
        if np.isnan(self.lead) or np.isnan(self.noise):
            return None
        if abs(self.lead) <= self.noise:
            return "tie"
        return "win" if self.lead > 0 else "loss"


def gap(ours: Sequence[Score], theirs: Sequence[Score]) -> Gap:
    """Measures the gap between two methods, each of which has a score for each of its seeds.

    The items are resampled, for both methods together. A few seeds are too few to resample, so
    their variance is added as in Welch's test.

    For switch accuracy, whose triples share entities, the interval errs on the wide side.
    """
    our_mean = average(ours)
    their_mean = average(theirs)
    difference = _subtract(our_mean, their_mean)
    if not _share_enough_items(our_mean, their_mean):
        return Gap(difference.value, noise=np.nan)

    item_variance = _bootstrap_variance(difference.influence)
    seed_variance = 0.0
    counted_twice = 0.0
    # Satterthwaite's formula needs Σ variance² / degrees of freedom, over the sources of variance.
    satterthwaite_sum = item_variance**2 / (len(difference.items) - 1)
    for scores in (ours, theirs):
        if len(scores) > 1:
            variance_of_mean = np.var([score.value for score in scores], ddof=1) / len(scores)
            seed_variance += variance_of_mean
            counted_twice += _seed_variance_due_to_items(scores)
            satterthwaite_sum += variance_of_mean**2 / (len(scores) - 1)

    variance = item_variance + max(seed_variance - counted_twice, 0)
    if not variance > 0:
        return Gap(difference.value, noise=0.0)
    degrees_of_freedom = max(variance**2 / satterthwaite_sum, 1)
    noise = stats.t.ppf(0.975, degrees_of_freedom) * np.sqrt(variance)
    return Gap(difference.value, float(noise))


def _subtract(first: Score, second: Score) -> Score:
    items = np.append(first.items, second.items)
    influence = np.append(first.influence, -second.influence)
    return sum_by_item(Score(first.value - second.value, items, influence))


def _share_enough_items(first: Score, second: Score) -> bool:
    shared = len(np.intersect1d(first.items, second.items))
    larger_test = max(len(np.unique(first.items)), len(np.unique(second.items)))
    return shared >= max(_MIN_SHARED_ITEMS, _MIN_SHARED_FRACTION * larger_test)


def _bootstrap_variance(influence: np.ndarray) -> float:
    """Returns the variance of a score over resamples of its items, drawn with replacement."""
    rng = np.random.default_rng(0)
    count = len(influence)
    shifts = [influence[rng.integers(count, size=count)].sum() for _ in range(_RESAMPLES)]
    return float(np.var(shifts))


def _seed_variance_due_to_items(scores: Sequence[Score]) -> float:
    """Returns the part of the variance over seeds that resampling the items has counted already.

    Two seeds' scores differ partly because each model is right on different items, by chance.
    """
    mean_score = average(scores)
    deviations = [_subtract(score, mean_score).influence for score in scores]
    sum_of_squares = sum(float(deviation @ deviation) for deviation in deviations)
    return sum_of_squares / (len(scores) - 1) / len(scores)


class Comparison(NamedTuple):
    """A model and its baselines on one task. Each method has a record for each seed."""

    task: str
    ours: Sequence[Record]
    baselines: Mapping[str, Sequence[Record]]


def verdict_tables(comparisons: Iterable[Comparison]) -> list[Table]:
    """Returns the table that opens a report, with a verdict against each task's best baseline.

    The list is empty if no task has a verdict.
    """
    rows = []
    for comparison in comparisons:
        means = {}
        for name, records in comparison.baselines.items():
            value = average(scores_of(records)).value if records else np.nan
            if not np.isnan(value):
                means[name] = value
        if not comparison.ours or not means:
            continue
        best = max(means, key=lambda name: means[name])
        to_best = gap(scores_of(comparison.ours), scores_of(comparison.baselines[best]))
        if to_best.verdict:
            our_mean = means[best] + to_best.lead
            rows.append(
                [comparison.task, our_mean, best, means[best], to_best.noise, to_best.verdict]
            )
    columns = ["Task", "This model", "Baseline", "Its score", "Noise", "Verdict"]
    note = f"Higher is better, and the baseline is the best of those that were run. {VERDICT_NOTE}"
    return [Table(VERDICTS_TITLE, columns, rows, note)] if rows else []
