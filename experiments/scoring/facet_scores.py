"""The scores of entities' vectors: the paper's classifiers, induction and switch accuracy."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from ml_collections import ConfigDict

from embedcore.arrays import parallel_map
from embedcore.errors import InputError, require_at_least, require_choice
from embedcore.io.entities import Entities
from embedcore.io.tables import column_key
from experiments.data.cache import digest
from experiments.data.facet_inputs import without_rows
from experiments.runs.console import Table
from experiments.scoring import records
from experiments.scoring.records import RANDOM, THIS_MODEL, Record, Score, average, select
from experiments.scoring.verdicts import Comparison
from facets import Model
from facets.evaluation import (
    CLASSIFIERS,
    Embedding,
    Task,
    Triples,
    best_pair,
    decide,
    induction_precision,
    induction_rankings,
    make_task,
    make_triples,
    preferences,
)
from facets.model import origins_of

MEAN_F1, INDUCTION, SWITCH, MAP = "Mean F1", "Induction", "Switch accuracy", "MAP"
ALWAYS_YES = "Always yes"

_MOST_COLUMNS = 6  # Each pair of them gets a switch accuracy.
_RANDOM_DIM = 25
_ABOUT_SWITCHING = (
    "Switch accuracy is how often each of two facets prefers an entity that shares only its own "
    "column's value to one that shares only the other's. MAP is induction within each facet, for "
    "its own column."
)


class Facets(NamedTuple):
    """Several spaces of the same entities."""

    spaces: Mapping[str, np.ndarray]  # [N, d], by name.
    of_column: Mapping[str, str] = {}  # The facet that a column taught or names, by `column_key`.

    @classmethod
    def of(cls, model: Model) -> "Facets":
        names, taught_by = model.facet_names, model.provenance.columns
        of_column = {column_key(name): name for name in names}
        for name, column in zip(names, taught_by, strict=False):
            if column:
                of_column[column_key(column)] = name
        return cls({name: model.facet(name) for name in names}, of_column)


class Switch(NamedTuple):
    """Two label columns, and the facet that stands for each."""

    columns: tuple[str, str]
    facets: tuple[str, str]
    right: tuple[np.ndarray, np.ndarray]  # For each triple: whether that facet follows its column.

    def to_json(self) -> dict[str, Any]:
        right = [float(each.mean()) for each in self.right]
        return {**self._asdict(), "right": right, "switch_accuracy": sum(right) / 2}


def check_settings(evaluation: ConfigDict) -> None:
    for name in evaluation.classifiers:
        require_choice("Each of evaluation.classifiers", name, CLASSIFIERS)
    require_choice("evaluation.split", evaluation.split, ("test", "tuning"))
    require_at_least(1, **{"evaluation.repeats": evaluation.repeats})
    limits = ("min_members", "max_classes", "max_train_rows")
    require_at_least(0, **{f"evaluation.{name}": evaluation[name] for name in limits})


class Scorer:
    """Scores any method on one data set's labels. The splits are the same for all."""

    def __init__(self, entities: Entities, data: str, evaluation: ConfigDict) -> None:
        self.names, self.data = entities.names, data
        self._classifiers, self._split = list(evaluation.classifiers), evaluation.split
        self._ids = records.item_ids(entities.names)
        self.tasks = _tasks(entities, evaluation)
        if evaluation.split == "tuning":
            is_test = np.zeros(len(self.names), bool)
            for task in self.tasks.values():
                is_test[task.rows[task.test]] = True
            entities = without_rows(entities, is_test)
            self.tasks = {name: task.without_test() for name, task in self.tasks.items()}
        self.triples = _triples(entities)

    @property
    def key(self) -> str:
        """A digest of all that a score depends on, besides the method."""
        parts: list[Any] = [self._ids, self._classifiers, self.data]
        for attribute, task in self.tasks.items():
            parts += [attribute, *(np.ravel(field).tolist() for field in vars(task).values())]
        for columns, triples in self.triples.items():
            parts += [columns, *triples]
        return digest(parts)

    def of_models(self, method: str, seed: int, candidates: Sequence[Model]) -> list[Record]:
        """With several candidates, each classifier may choose another, so no facets are scored."""
        scored = self.of_embeddings(method, seed, list(map(Embedding.from_model, candidates)))
        if len(candidates) > 1:
            return scored
        (model,) = candidates
        for name in origins_of(model).named:
            alone = Embedding.from_vectors(model.facet(name))
            for attribute, task in self.tasks.items():
                by_class = self._induction(alone, task)
                scored.append(
                    self._record(method, seed, attribute, f"{INDUCTION} in {name}", by_class)
                )
        return scored + self.of_facets(method, seed, Facets.of(model))

    def of_embeddings(
        self, method: str, seed: int, candidates: Sequence[Embedding]
    ) -> list[Record]:
        """Each classifier takes the candidate that is best on tuning rows, as does induction."""

        def on_attribute(attribute: str) -> list[Record]:
            task = self.tasks[attribute]
            decisions = [decide(embedding, task, self._classifiers) for embedding in candidates]
            chosen = {
                name: max(decisions, key=lambda each: each[name].f1.tuning.mean())[name].chosen
                for name in self._classifiers
            }
            inducer = candidates[0]
            if len(candidates) > 1:
                tuning = task.without_test()
                inducer = max(candidates, key=lambda each: induction_precision(each, tuning).mean())
            return [
                *self._f1_records(method, seed, attribute, chosen),
                self._record(method, seed, attribute, INDUCTION, self._induction(inducer, task)),
            ]

        return list(itertools.chain(*parallel_map(on_attribute, self.tasks)))

    def of_facets(self, method: str, seed: int, facets: Facets) -> list[Record]:
        return [
            record
            for switch in self.switches(facets)
            for record in self.of_switch(method, seed, facets, switch)
        ]

    def of_chance(self, seed: int) -> list[Record]:
        """What saying yes to everything scores, and what random vectors do."""
        scored = []
        vectors = np.random.default_rng(seed).normal(size=(2, len(self.names), _RANDOM_DIM))
        for attribute, task in self.tasks.items():
            everything = dict.fromkeys(self._classifiers, np.ones_like(task.labels[task.test]))
            scored += self._f1_records(ALWAYS_YES, seed, attribute, everything)
            by_class = self._induction(Embedding.from_vectors(vectors[0]), task)
            scored.append(self._record(RANDOM, seed, attribute, INDUCTION, by_class))
        return scored + self.of_facets(RANDOM, seed, Facets({"a": vectors[0], "b": vectors[1]}))

    def switches(self, facets: Facets) -> list[Switch]:
        """Of the facets that the columns taught or name, or else of the best two."""
        names, switches = list(facets.spaces), []
        for columns, triples in self.triples.items():
            first, second = (facets.of_column.get(column_key(column)) for column in columns)
            if first is None or second is None:
                first, second = (
                    names[at] for at in best_pair(list(facets.spaces.values()), triples)
                )
            right = (
                preferences(facets.spaces[first], triples),
                1 - preferences(facets.spaces[second], triples),
            )
            switches.append(Switch(columns, (first, second), right))
        return switches

    def of_switch(self, method: str, seed: int, facets: Facets, switch: Switch) -> list[Record]:
        right, triples = (switch.right[0] + switch.right[1]) / 2, self.triples[switch.columns]
        # Each of a triple's three entities bears the triple's whole influence.
        by_triple = records.mean(np.arange(len(right)), right)
        entities, influence = self._ids[np.concatenate(triples)], np.tile(by_triple.influence, 3)
        scores = {SWITCH: records.by_item(Score(by_triple.value, entities, influence))}
        if all(column in self.tasks for column in switch.columns):
            by_column = (
                self._induction(Embedding.from_vectors(facets.spaces[facet]), self.tasks[column])
                for column, facet in zip(switch.columns, switch.facets, strict=True)
            )
            scores[MAP] = average([average(list(each.values())) for each in by_column])
        pair = " and ".join(switch.columns)
        return [
            Record(
                method=method,
                data=self.data,
                task=f"Facets for {pair}",
                metric=metric,
                seed=seed,
                score=score,
                headline=f"Switch: {pair}" if metric == SWITCH else "",
                note=_ABOUT_SWITCHING,
            )
            for metric, score in scores.items()
        ]

    def _f1_records(
        self, method: str, seed: int, attribute: str, chosen: Mapping[str, np.ndarray]
    ) -> list[Record]:
        task = self.tasks[attribute]
        items, actual, scored = self._test_items(task), task.labels[task.test], []
        for classifier, choices in chosen.items():
            by_class = {
                name: records.f1(items, choices[:, column], actual[:, column])
                for column, name in enumerate(task.classes)
            }
            scored.append(self._record(method, seed, attribute, classifier, by_class))
        if scored:
            mean_f1 = average([record.score for record in scored])
            changes: dict[str, Any] = {"score": mean_f1, "headline": f"F1: {attribute}"}
            scored.append(dataclasses.replace(scored[0], metric=MEAN_F1, by_class={}, **changes))
        return scored

    def _induction(self, embedding: Embedding, task: Task) -> dict[str, Score]:
        """By class. A class with no member among the test rows scores 0."""
        items, draws = self._test_items(task), collections.defaultdict(list)
        for column, order in induction_rankings(embedding, task):
            ranks = np.empty_like(order)
            ranks[order] = np.arange(len(order))
            is_member = task.labels[task.test, column]
            draws[column].append(records.average_precision(items, -ranks, is_member))
        return {
            name: average(draws[column]) if column in draws else Score(0.0)
            for column, name in enumerate(task.classes)
        }

    def _record(
        self, method: str, seed: int, attribute: str, metric: str, by_class: Mapping[str, Score]
    ) -> Record:
        task = self.tasks[attribute]
        note = (
            f"Means over {len(task.classes)} classes, on {len(task.test):,} {self._split} "
            f"entities. {INDUCTION} is the average precision of ranking them from five examples."
        )
        if self._classifiers:
            note += f" The rest is one-vs-rest F1, after training on {len(task.train):,}."
        return Record(
            method=method,
            data=self.data,
            task=f"Scores: {attribute}",
            metric=metric,
            seed=seed,
            score=average(list(by_class.values())),
            headline=f"{INDUCTION}: {attribute}" if metric == INDUCTION else "",
            note=note,
            by_class={name: score.value for name, score in by_class.items()},
        )

    def _test_items(self, task: Task) -> np.ndarray:
        return self._ids[task.rows[task.test]]


def _tasks(entities: Entities, evaluation: ConfigDict) -> dict[str, Task]:
    """A task for each attribute that has a class large enough."""
    tasks = {}
    for attribute, labels in entities.labels.items():
        try:
            task = make_task(
                labels,
                min_members=0 if entities.fixed_classes else evaluation.min_members,
                max_classes=evaluation.max_classes or None,
                max_train_rows=evaluation.max_train_rows or None,
            )
        except InputError as error:
            print(f"{attribute} is not scored. {error} See --config.evaluation.min_members.")
            continue
        if len(task.classes) == evaluation.max_classes:
            print(
                f"{attribute} is scored on its {len(task.classes)} largest classes (max_classes)."
            )
        tasks[attribute] = task
    return tasks


def _triples(entities: Entities) -> dict[tuple[str, str], Triples]:
    """For each pair of label columns that vary independently."""
    triples = {}
    for first, second in itertools.combinations(list(entities.labels)[:_MOST_COLUMNS], 2):
        try:
            triples[first, second] = make_triples(entities.labels[first], entities.labels[second])
        except InputError as error:
            print(f"No switch accuracy for {first} and {second}. {error}")
    return triples


def comparisons(scored: Sequence[Record]) -> Iterator[Comparison]:
    """This model against the baselines, on each headline score. Chance is no baseline."""
    wording = {
        MEAN_F1: "Predicting “{}” (mean F1)",
        INDUCTION: "Finding more of a “{}” class from five examples (Induction)",
        SWITCH: "Keeping {} apart (Switch accuracy)",
    }
    methods = dict.fromkeys(record.method for record in scored)
    baselines = [name for name in methods if name not in (THIS_MODEL, RANDOM, ALWAYS_YES)]
    headlines = (each.headline for each in select(scored, method=THIS_MODEL) if each.headline)
    for headline in dict.fromkeys(headlines):
        ours = select(scored, method=THIS_MODEL, headline=headline)
        rivals = {name: select(scored, method=name, headline=headline) for name in baselines}
        yield Comparison(wording[ours[0].metric].format(headline.partition(": ")[2]), ours, rivals)


def switch_table(switches: Sequence[Switch]) -> Table:
    rows = [
        [column, other, facet, float(right.mean())]
        for switch in switches
        for column, other, facet, right in zip(
            switch.columns, switch.columns[::-1], switch.facets, switch.right, strict=True
        )
    ]
    note = (
        "Right is how often the facet prefers an entity that shares only this column's value "
        "to one that shares only the other's."
    )
    return Table(
        "Which facet follows which column", ["Column", "Against", "Facet", "Right"], rows, note
    )


def by_seed_and_class(scored: Sequence[Record]) -> list[dict[str, Any]]:
    """`scores` in metrics.json: an entry for each method, attribute and measure."""
    groups = collections.defaultdict(list)
    for record in scored:
        if record.by_class and record.method not in (RANDOM, ALWAYS_YES):
            groups[record.method, record.task, record.metric].append(record)
    entries = []
    for (method, task, metric), seeds in groups.items():
        values = [record.score.value for record in seeds]
        by_class = {
            name: np.mean([each.by_class[name] for each in seeds]) for name in seeds[0].by_class
        }
        entries.append(
            {
                "method": method,
                "attribute": task.removeprefix("Scores: "),
                "measure": metric,
                "mean": np.mean(values),
                "spread": np.std(values, ddof=1) if len(values) > 1 else 0.0,
                "by_seed": values,
                "by_class": by_class,
            }
        )
    return entries
