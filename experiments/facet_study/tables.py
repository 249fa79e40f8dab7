"""A study's scores as tables, beside the published figures."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from embedcore.text import tokenize
from experiments.facet_study.methods import MODEL
from experiments.facet_study.scoring import INDUCTION, Scores, Study
from experiments.runs.tables import Table
from facets.evaluation import Task

_PUBLISHED = Path(__file__).with_name("published.tsv")
# Reuters-21578 spells some classes otherwise than the words that name them.
_ALSO_NAMED_BY = {
    "uk": "british",
    "crude": "oil",
    "earn": "earnings",
    "acq": "merger",
    "trade": "tariffs",
    "ship": "shipping",
    "money-fx": "currency",
}


def score_tables(study: Study, scores: Scores, data_set: str) -> list[Table]:
    tables = [_attribute_table(study, scores, attribute, data_set) for attribute in study.tasks]
    return tables + ([_seeded_table(study, scores)] if study.named_facets else [])


def score_records(tasks: Mapping[str, Task], scores: Scores) -> list[dict[str, Any]]:
    """For metrics.json: a record for each method, attribute and measure."""
    return [
        {
            "method": method,
            "attribute": attribute,
            "measure": name,
            "mean": by_seed.mean(),
            "spread": by_seed.mean(axis=1).std(),
            "by_seed": by_seed.mean(axis=1),
            "by_class": dict(zip(task.classes, by_seed.mean(axis=0), strict=True)),
        }
        for method, seeds in scores.items()
        for attribute, task in tasks.items()
        for name in seeds[0][attribute]
        for by_seed in [_by_seed(scores, method, attribute, name)]
    ]


def published(data_set: str, attribute: str) -> dict[str, dict[str, str]]:
    """The F1 of Alshaikh et al. (2020), by method and then by classifier."""
    with _PUBLISHED.open(encoding="utf-8") as file:
        rows = csv.DictReader((line for line in file if line[0] != "#"), delimiter="\t")
        wanted = (data_set, attribute)
        return {row["method"]: row for row in rows if (row["data"], row["attribute"]) == wanted}


def _attribute_table(study: Study, scores: Scores, attribute: str, data_set: str) -> Table:
    task, evaluation = study.tasks[attribute], study.config.evaluation
    classifiers = list(evaluation.classifiers)
    rows: list[list[str | None]] = []
    for method in scores:
        *f1, induction = (
            _by_seed(scores, method, attribute, name).mean(axis=1)
            for name in [*classifiers, INDUCTION]
        )
        mean = [np.mean(f1, axis=0)] if f1 else []
        rows.append([method, *map(_cell, [*f1, *mean, induction])])
    note = (
        f"Means over {len(task.classes)} classes, on {len(task.test):,} {evaluation.split} "
        f"entities. {INDUCTION} is the average precision of ranking them from five examples."
    )
    if classifiers:
        note += f" The rest is one-vs-rest F1, after training on {len(task.train):,}."
        share = task.labels[task.test].mean(axis=0)
        always = f"{np.mean(2 * share / (1 + share)):.3f}"
        rows.append(["Always yes", *[always] * (len(classifiers) + 1), None])
        for method, figures in published(data_set, attribute).items():
            printed = [figures[name] for name in classifiers]
            average = f"{np.mean(list(map(float, printed))):.2f}"
            rows.append([f"{method}, published", *printed, average, None])
    chance = f"{_random_precision(task.labels[task.test]).mean():.3f}"
    rows.append(["Chance", *[None] * (len(classifiers) + bool(classifiers)), chance])
    if evaluation.repeats > 1:
        note += f" ± is the standard deviation over {evaluation.repeats} seeds."
    columns = ["Method", *classifiers, *["Mean F1"] * bool(classifiers), INDUCTION]
    return Table(f"Scores: {attribute}", columns, rows, note)


def _random_precision(members: np.ndarray) -> np.ndarray:
    """Each class's expected average precision in a random order. `members` is [rows, classes]."""
    rows, sizes = len(members), members.sum(axis=0)
    others = (sizes - 1) / max(rows - 1, 1)  # The chance that a row before a member is one too.
    return (sizes > 0) * (others + (1 - others) * np.mean(1 / np.arange(1, rows + 1)))


def _seeded_table(study: Study, scores: Scores) -> Table:
    spaces = [(f"Facet {name}", MODEL, f"{INDUCTION} in {name}") for name in study.named_facets]
    spaces += [(method, method, INDUCTION) for method in (MODEL, "LSA") if method in scores]
    seeds = {word for words in getattr(study.options, "seeds", {}).values() for word in words}
    rows = [
        [attribute, group, int(chosen.sum())]
        + [
            _cell(_by_seed(scores, method, attribute, name)[:, chosen].mean(axis=1))
            for _, method, name in spaces
        ]
        for attribute, task in study.tasks.items()
        for group, chosen in _class_groups(task.classes, seeds)
    ]
    columns = ["Attribute", "Classes", "Number", *(heading for heading, *_ in spaces)]
    note = "Mean average precision from five examples, by cosine within one facet or in all."
    return Table("Named facets", columns, rows, note)


def _class_groups(classes: Sequence[str], seeds: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    words = ([*tokenize(name), _ALSO_NAMED_BY.get(name)] for name in classes)
    is_named = np.array([not seeds.isdisjoint(own) for own in words])
    yield "all", np.ones_like(is_named)
    if is_named.any() and not is_named.all():
        yield "named by a seed", is_named
        yield "named by none", ~is_named


def _by_seed(scores: Scores, method: str, attribute: str, name: str) -> np.ndarray:
    """[seeds, classes]."""
    return np.array([measures[attribute][name] for measures in scores[method]])


def _cell(by_seed: np.ndarray) -> str:
    return f"{by_seed.mean():.3f}" + (f" ±{by_seed.std():.3f}" if len(by_seed) > 1 else "")
