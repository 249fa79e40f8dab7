"""One attribute as binary tasks, with the paper's splits."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np

from embedcore.errors import require, require_at_least
from facets.labels import Label, classes_of

FOLDS = 3
_LARGE = 10_000  # Entities. The paper's sets have up to 3,721, or else 13,978 and more.


@dataclasses.dataclass(frozen=True, eq=False)
class Task:
    """`train`, `tune` and `test` index `rows` and `labels`."""

    classes: tuple[str, ...]
    rows: np.ndarray  # [n]: the entities that take part
    labels: np.ndarray  # bool [n, classes]
    train: np.ndarray  # Every FOLDS-th of these makes a stratified fold.
    tune: np.ndarray  # In a small set these are `train`, scored out of fold.
    test: np.ndarray

    def without_test(self) -> "Task":
        """The task for choosing a recipe: tuning rows take the place of the test rows."""
        held_out = self.train[::FOLDS] if np.array_equal(self.tune, self.train) else self.tune
        train = self.train[~np.isin(self.train, held_out)]
        return dataclasses.replace(self, train=train, tune=train, test=held_out)


def make_task(
    labels: Sequence[Label],
    *,
    min_members: int = 60,
    max_classes: int | None = None,
    max_train_rows: int | None = None,
    seed: int = 0,
) -> Task:
    """Splits one attribute, stratified by each entity's rarest class.

    Under 10,000 entities, a third are the test and tuning is by cross-validation. Larger sets
    are split 60/20/20.

    Args:
        labels: For each entity its class, its classes, or None (or NaN) if it has no value.
        min_members: Smaller classes are left out.
        max_classes: Only so many of the largest are kept.
        max_train_rows: A stratified sample of this size stands for more training rows.
        seed: Of the split. Keep it fixed, so that no tuning ever sees a test row.
    """
    require_at_least(1, max_classes=max_classes or 1, max_train_rows=max_train_rows or 1)
    known = {row: own for row, own in enumerate(classes_of(labels)) if own is not None}
    sizes = collections.Counter(name for own in known.values() for name in own)
    least = max(min_members, 2 * FOLDS)
    classes = [name for name, size in sizes.most_common() if least <= size <= len(known) - FOLDS]
    require(
        classes,
        f"No class has min_members={least} members and some non-members: the largest has "
        f"{max(sizes.values(), default=0)} of {len(known)}.",
    )
    classes = classes[:max_classes]
    matrix = np.array([[name in own for name in classes] for own in known.values()])
    rows = np.array(list(known))
    strata = np.where(matrix, np.arange(len(classes)), -1).max(axis=1)
    order = np.lexsort((np.random.default_rng(seed).random(len(labels))[rows], strata))
    _, firsts, counts = np.unique(strata[order], return_index=True, return_counts=True)
    quantile = (np.arange(len(rows)) - firsts.repeat(counts) + 0.5) / counts.repeat(counts)
    test_end, tune_end = (0.2, 0.4) if len(labels) >= _LARGE else (1 / 3, 1 / 3)
    train = order[quantile >= tune_end]
    if max_train_rows and len(train) > max_train_rows:
        train = train[np.arange(max_train_rows) * len(train) // max_train_rows]
    tune = order[(quantile >= test_end) & (quantile < tune_end)]
    test = order[quantile < test_end]
    return Task(tuple(classes), rows, matrix, train, tune if len(tune) else train, test)
