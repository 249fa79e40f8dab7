"""The papers' own figures, as records. They have no items, so they decide no verdict."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from experiments.scoring.records import Record, Score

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
