"""The model against the strongest baseline that was run, for each label column."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from configs.facet_settings import METHODS
from embedcore.io.described import Classes
from experiments.runs.tables import Table
from experiments.runs.verdicts import Comparison, verdict_tables

Record = Mapping[str, Any]  # An entry of `scores` in metrics.json.

_MODEL, _INDUCTION = "This model", "Induction"
_NOTE = (
    "Scores run from 0 to 1, and the baseline is the best of those that were run. The noise is "
    "two standard errors of the gaps class by class, and at least 1/√(labelled entities)."
)


def summary_tables(
    records: Sequence[Record], labels: Mapping[str, Sequence[Classes]], entities: int
) -> list[Table]:
    """A column that `labels` lacks is taken to cover all the `entities`."""
    comparisons: list[Comparison] = []
    for attribute in dict.fromkeys(record["attribute"] for record in records):
        own = [record for record in records if record["attribute"] == attribute]
        labelled = sum(each is not None for each in labels.get(attribute, ())) or entities
        comparisons += _comparisons(attribute, own, labelled)
    return verdict_tables(comparisons, _NOTE)


def _comparisons(attribute: str, records: Sequence[Record], labelled: int) -> Iterator[Comparison]:
    tasks = {
        f"Predicting “{attribute}” (mean F1)": [
            record for record in records if not record["measure"].startswith(_INDUCTION)
        ],
        f"Finding more of a “{attribute}” class from five examples (Induction)": [
            record for record in records if record["measure"] == _INDUCTION
        ],
    }
    for task, measured in tasks.items():
        by_class = {
            method: np.mean(
                [[*each["by_class"].values()] for each in measured if each["method"] == method], 0
            )
            for method in dict.fromkeys(record["method"] for record in measured)
        }
        if rivals := [method for method in by_class if method in METHODS]:
            rival = max(rivals, key=lambda method: by_class[method].mean())
            ours, theirs = by_class[_MODEL], by_class[rival]
            error = np.std(ours - theirs) / np.sqrt(max(len(ours) - 1, 1))
            noise = max(2 * float(error), labelled**-0.5)
            yield Comparison(task, float(ours.mean()), rival, float(theirs.mean()), noise)
