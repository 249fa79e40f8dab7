"""Whether a gap between two methods is more than noise: one paired bootstrap, for every metric."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from experiments.runs.console import Table
from experiments.scoring.records import Record, Score, average, by_item

TITLE = "In short"
ABOUT = (
    "A win or a loss is a gap beyond its 95% interval, from a paired bootstrap over the test "
    "items, and over the seeds. With one seed it speaks only of that one model."
)

_RESAMPLES = 1000
_FEWEST_ITEMS = 10
_LEAST_SHARED = 0.8  # Of either method's items. Below this, the two sat different tests.


class Gap(NamedTuple):
    lead: float  # Of the first method's mean over the second's.
    noise: float  # Half of the 95% interval. NaN if the methods share too few items.

    @property
    def verdict(self) -> str | None:
        if np.isnan(self.lead + self.noise):
            return None
        if abs(self.lead) <= self.noise:
            return "tie"
        return "win" if self.lead > 0 else "loss"


def gap(ours: Sequence[Score], theirs: Sequence[Score]) -> Gap:
    """Between two methods, each with a score for each of its seeds.

    The items are resampled, for both methods together. A few seeds are too few to resample, so
    their variance is added as in Welch's test.
    """
    our_mean, their_mean = average(ours), average(theirs)
    difference = _difference(our_mean, their_mean)
    count = len(difference.items)
    shared = len(np.intersect1d(our_mean.items, their_mean.items))
    most = max(len(np.unique(each.items)) for each in (our_mean, their_mean))
    if shared < max(_FEWEST_ITEMS, _LEAST_SHARED * most):
        return Gap(difference.value, np.nan)

    rng = np.random.default_rng(0)
    leads = [difference.influence[rng.integers(count, size=count)].sum() for _ in range(_RESAMPLES)]
    of_items = np.var(leads)
    repeated = [scores for scores in (ours, theirs) if len(scores) > 1]
    of_seeds = [
        np.var([each.value for each in scores], ddof=1) / len(scores) for scores in repeated
    ]
    counted_twice = sum(map(_variance_of_items_by_seeds, repeated))
    variance = of_items + max(sum(of_seeds) - counted_twice, 0)
    if not variance > 0:
        return Gap(difference.value, 0.0)

    # Satterthwaite's degrees of freedom.
    denominator = of_items**2 / (count - 1)
    for of_method, scores in zip(of_seeds, repeated, strict=True):
        denominator += of_method**2 / (len(scores) - 1)
    freedom = max(variance**2 / denominator, 1)
    return Gap(difference.value, float(stats.t.ppf(0.975, freedom) * np.sqrt(variance)))


def _difference(first: Score, second: Score) -> Score:
    items = np.append(first.items, second.items)
    influence = np.append(first.influence, -second.influence)
    return by_item(Score(first.value - second.value, items, influence))


def _variance_of_items_by_seeds(scores: Sequence[Score]) -> float:
    """The part of the seeds' variance that resampling the items has counted already.

    Two seeds' scores differ partly because each is right on other items, by chance.
    """
    mean = average(scores)
    deviations = (_difference(score, mean).influence for score in scores)
    squares = sum(float(each @ each) for each in deviations)
    return squares / (len(scores) - 1) / len(scores)


class Comparison(NamedTuple):
    """A model against its rivals on one task. Each has a record for each seed."""

    task: str
    ours: Sequence[Record]
    rivals: Mapping[str, Sequence[Record]]


def verdict_tables(comparisons: Iterable[Comparison]) -> list[Table]:
    """The table that a report opens with, against each task's strongest rival. Or none."""
    rows = []
    for task, ours, rivals in comparisons:
        scores = {name: [each.score for each in own] for name, own in rivals.items() if own}
        means = {name: average(own).value for name, own in scores.items()}
        means = {name: value for name, value in means.items() if not np.isnan(value)}
        if not ours or not means:
            continue
        best = max(means, key=means.__getitem__)
        measured = gap([each.score for each in ours], scores[best])
        if measured.verdict:
            our_mean = means[best] + measured.lead
            rows.append([task, our_mean, best, means[best], measured.noise, measured.verdict])
    columns = ["Task", "This model", "Baseline", "Its score", "Noise", "Verdict"]
    note = f"Higher is better, and the baseline is the best of those that were run. {ABOUT}"
    return [Table(TITLE, columns, rows, note)] if rows else []
