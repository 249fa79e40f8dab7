"""Scores entities' vectors by the paper's classifiers, by induction and by switch accuracy.

An *attribute* is a column of labels, such as colour. *Induction* ranks the test entities from five
examples of a class. *Switch accuracy* is how often each of two facets follows its own attribute and
ignores the other. `facets.evaluation` measures these, and `FacetScorer` turns them into records,
which keep the test items.
"""

import collections
import dataclasses
import functools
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
from experiments.data.facet_inputs import without_labels_of_rows
from experiments.runs.tables import Table
from experiments.scoring.records import (
    RANDOM,
    THIS_MODEL,
    Record,
    Score,
    average,
    average_precision,
    f1,
    group_by,
    item_ids,
    mean_over_items,
    methods_in,
    scores_of,
    select,
    sum_by_item,
)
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
from facets.model import origins_of, select_entities

# The metrics, besides each classifier's F1.
MEAN_F1 = "Mean F1"
INDUCTION = "Induction"
SWITCH = "Switch accuracy"
MAP = "MAP"

ALWAYS_YES = "Always yes"  # The chance level of F1: every entity is put in every class.
TASK_PREFIX = "Scores: "  # An attribute's task is this, followed by the attribute.

_MAX_SWITCH_COLUMNS = 6  # Only pairs among these first attributes get a switch accuracy.
_RANDOM_DIM = 25
_SWITCH_NOTE = (
    "Switch accuracy is how often each of two facets prefers an entity that shares only its own "
    "column's value to one that shares only the other's. MAP is induction within each facet, for "
    "its own column."
)


class FacetSpaces(NamedTuple):
    """Several vector spaces of the same entities, from a model or from a baseline."""

    vectors: Mapping[str, np.ndarray]  # [N, d] for each facet's name.
    # For a column's `column_key`, the facet that the column taught, or that has its name.
    facet_of_column: Mapping[str, str] = {}

    @classmethod
    def from_model(cls, model: Model) -> "FacetSpaces":
        facet_of_column = {column_key(name): name for name in model.facet_names}
        for name, column in origins_of(model).sources.items():
            if column:
                facet_of_column[column_key(column)] = name
        return cls({name: model.facet(name) for name in model.facet_names}, facet_of_column)


class Switch(NamedTuple):
    """Two label columns, the facet that stands for each, and how well each facet does so."""

    columns: tuple[str, str]
    facets: tuple[str, str]
    right: tuple[np.ndarray, np.ndarray]  # [triples]: 1 where the facet follows its own column.

    def to_json(self) -> dict[str, Any]:
        accuracies = [float(by_triple.mean()) for by_triple in self.right]
        return self._asdict() | {"right": accuracies, "switch_accuracy": sum(accuracies) / 2}


class FacetScorer:
    """Scores any method on one data set's labels. Every method gets the same splits and triples.

    Attributes:
        names: The entities' names, in the order in which a method must have their vectors.
        tasks: The classes and the splits of each attribute that can be scored.
        triples: For each pair of attributes, the entities on which switch accuracy is measured.
    """

    def __init__(self, entities: Entities, data_name: str, evaluation: ConfigDict) -> None:
        self.names = entities.names
        self._data_name = data_name
        self._classifiers = list(evaluation.classifiers)
        self._split = evaluation.split
        self._item_ids = item_ids(entities.names)
        self.tasks = _make_tasks(entities, evaluation)
        if evaluation.split == "tuning":  # Then no score may see a test row, even in a triple.
            is_test = np.zeros(len(self.names), bool)
            for task in self.tasks.values():
                is_test[task.rows[task.test]] = True
            entities = without_labels_of_rows(entities, is_test)
            self.tasks = {name: task.without_test() for name, task in self.tasks.items()}
        self.triples = _make_pair_triples(entities)

    def digest(self) -> str:
        """Returns a digest of all that a score depends on, besides the method."""
        contents: list[Any] = [self._item_ids, self._classifiers, self._data_name]
        for attribute, task in self.tasks.items():
            contents.append(attribute)
            contents += [np.ravel(field).tolist() for field in vars(task).values()]
        for columns, triples in self.triples.items():
            contents += [columns, *triples]
        return digest(contents)

    def score_models(
        self,
        method: str,
        seed: int,
        candidates: Sequence[Model],
        switches: Sequence[Switch] | None = None,
    ) -> list[Record]:
        """Scores a model as a whole and facet by facet. `switches` are the model's, if known.

        Among several candidates, each classifier may choose a different model, so then no single
        facet is scored.
        """
        records = self.score_embeddings(method, seed, list(map(Embedding.from_model, candidates)))
        if len(candidates) > 1:
            return records
        model = candidates[0]
        for facet in origins_of(model).named:
            embedding = Embedding.from_vectors(model.facet(facet))
            for attribute, task in self.tasks.items():
                by_class = self._induction(embedding, task)
                metric = f"{INDUCTION} in {facet}"
                records.append(self._record(method, seed, attribute, metric, by_class))
        return records + self.score_switching(method, seed, FacetSpaces.from_model(model), switches)

    def score_embeddings(
        self, method: str, seed: int, candidates: Sequence[Embedding]
    ) -> list[Record]:
        """Scores the classifiers and induction. Each takes the candidate best on tuning rows."""
        score = functools.partial(self._score_attribute, method, seed, candidates)
        return list(itertools.chain.from_iterable(parallel_map(score, self.tasks)))

    def score_switching(
        self, method: str, seed: int, spaces: FacetSpaces, switches: Sequence[Switch] | None = None
    ) -> list[Record]:
        """Scores switch accuracy and MAP, for each pair of attributes that has triples."""
        records = []
        for switch in switches or self.find_switches(spaces):
            scores = {SWITCH: self._switch_accuracy(switch)}
            if all(column in self.tasks for column in switch.columns):
                scores[MAP] = self._induction_within_facets(switch, spaces)
            pair = " and ".join(switch.columns)
            for metric, score in scores.items():
                record = Record(
                    method=method,
                    data=self._data_name,
                    task=f"Facets for {pair}",
                    metric=metric,
                    seed=seed,
                    score=score,
                    headline=f"Switch: {pair}" if metric == SWITCH else "",
                    note=_SWITCH_NOTE,
                )
                records.append(record)
        return records

    def score_chance(self, seed: int) -> list[Record]:
        """Scores always saying yes, for F1, and two random spaces, for the other metrics."""
        first, second = np.random.default_rng(seed).normal(size=(2, len(self.names), _RANDOM_DIM))
        records = []
        for attribute, task in self.tasks.items():
            predictions = dict.fromkeys(self._classifiers, np.ones_like(task.labels[task.test]))
            records += self._f1_records(ALWAYS_YES, seed, attribute, predictions)
            by_class = self._induction(Embedding.from_vectors(first), task)
            records.append(self._record(RANDOM, seed, attribute, INDUCTION, by_class))
        return records + self.score_switching(RANDOM, seed, FacetSpaces({"a": first, "b": second}))

    def find_switches(self, spaces: FacetSpaces) -> list[Switch]:
        """Matches each pair of columns with their own facets, or else with the best two facets."""
        switches = []
        for columns, triples in self.triples.items():
            first, second = (spaces.facet_of_column.get(column_key(column)) for column in columns)
            if first is None or second is None:
                names = list(spaces.vectors)
                best_indices = best_pair(list(spaces.vectors.values()), triples)
                first, second = (names[index] for index in best_indices)
            first_is_right = preferences(spaces.vectors[first], triples)
            second_is_right = 1 - preferences(spaces.vectors[second], triples)
            switches.append(Switch(columns, (first, second), (first_is_right, second_is_right)))
        return switches

    def _score_attribute(
        self, method: str, seed: int, candidates: Sequence[Embedding], attribute: str
    ) -> list[Record]:
        """Scores F1 and induction on one attribute, with the candidate that is best in tuning."""
        task = self.tasks[attribute]
        by_candidate = [decide(embedding, task, self._classifiers) for embedding in candidates]
        predictions = {}
        for classifier in self._classifiers:
            outcomes = [by_classifier[classifier] for by_classifier in by_candidate]
            best = max(outcomes, key=lambda outcome: outcome.f1.tuning.mean())
            predictions[classifier] = best.chosen
        records = self._f1_records(method, seed, attribute, predictions)

        embedding = candidates[0]
        if len(candidates) > 1:
            tuning_task = task.without_test()
            embedding = max(
                candidates, key=lambda candidate: induction_precision(candidate, tuning_task).mean()
            )
        by_class = self._induction(embedding, task)
        return [*records, self._record(method, seed, attribute, INDUCTION, by_class)]

    def _f1_records(
        self, method: str, seed: int, attribute: str, predictions: Mapping[str, np.ndarray]
    ) -> list[Record]:
        """Scores each classifier's predictions, bool [test rows, classes], and adds their mean."""
        task = self.tasks[attribute]
        items = self._item_ids[task.rows[task.test]]
        is_member = task.labels[task.test]
        records = []
        for classifier, is_predicted in predictions.items():
            by_class = {
                name: f1(items, is_predicted[:, index], is_member[:, index])
                for index, name in enumerate(task.classes)
            }
            records.append(self._record(method, seed, attribute, classifier, by_class))
        if records:
            mean_f1 = dataclasses.replace(
                records[0],
                metric=MEAN_F1,
                score=average(scores_of(records)),
                headline=f"F1: {attribute}",
                by_class={},
            )
            records.append(mean_f1)
        return records

    def _induction(self, embedding: Embedding, task: Task) -> dict[str, Score]:
        """Returns each class's score for induction, which is 0 if it has no test member."""
        items = self._item_ids[task.rows[task.test]]
        draws_by_class = collections.defaultdict(list)
        for index, best_first in induction_rankings(embedding, task):
            ranks = np.empty_like(best_first)
            ranks[best_first] = np.arange(len(best_first))
            is_member = task.labels[task.test, index]
            draws_by_class[index].append(average_precision(items, -ranks, is_member))
        return {
            name: average(draws_by_class[index]) if index in draws_by_class else Score(0.0)
            for index, name in enumerate(task.classes)
        }

    def _switch_accuracy(self, switch: Switch) -> Score:
        first_is_right, second_is_right = switch.right
        credits = (first_is_right + second_is_right) / 2  # [triples]
        by_triple = mean_over_items(np.arange(len(credits)), credits)
        # The test items are entities, and each of a triple's three has its whole influence.
        items = self._item_ids[np.concatenate(self.triples[switch.columns])]
        return sum_by_item(Score(by_triple.value, items, np.tile(by_triple.influence, 3)))

    def _induction_within_facets(self, switch: Switch, spaces: FacetSpaces) -> Score:
        """Returns MAP: the mean of each facet's score for induction on its own column."""
        scores = []
        for column, facet in zip(switch.columns, switch.facets, strict=True):
            embedding = Embedding.from_vectors(spaces.vectors[facet])
            by_class = self._induction(embedding, self.tasks[column])
            scores.append(average(list(by_class.values())))
        return average(scores)

    def _record(
        self, method: str, seed: int, attribute: str, metric: str, by_class: Mapping[str, Score]
    ) -> Record:
        """Returns the record of a metric's mean over an attribute's classes."""
        task = self.tasks[attribute]
        note = (
            f"Means over {len(task.classes)} classes, on {len(task.test):,} {self._split} "
            f"entities. {INDUCTION} is the average precision of ranking them from five examples."
        )
        if self._classifiers:
            note += f" The rest is one-vs-rest F1, after training on {len(task.train):,}."
        return Record(
            method=method,
            data=self._data_name,
            task=TASK_PREFIX + attribute,
            metric=metric,
            seed=seed,
            score=average(list(by_class.values())),
            headline=f"{INDUCTION}: {attribute}" if metric == INDUCTION else "",
            note=note,
            by_class={name: score.value for name, score in by_class.items()},
        )


# What is scored


def check_evaluation(evaluation: ConfigDict) -> None:
    """Raises an InputError if a setting for splits, classes or classifiers is invalid."""
    for name in evaluation.classifiers:
        require_choice("Each of evaluation.classifiers", name, CLASSIFIERS)
    require_choice("evaluation.split", evaluation.split, ("test", "tuning"))
    require_at_least(1, **{"evaluation.repeats": evaluation.repeats})
    for name in ("min_members", "max_classes", "max_train_rows"):
        require_at_least(0, **{f"evaluation.{name}": evaluation[name]})


def scorable_rows(model: Model, names: Sequence[str]) -> list[int]:
    """Returns the rows of `names` that the model has, and that no edit added or replaced."""
    unchanged = set(model.entities) - set(model.provenance.changed)
    return [row for row, name in enumerate(names) if name in unchanged]


def select_rows(model: Model, entities: Entities, rows: Sequence[int]) -> tuple[Model, Entities]:
    """Returns the model and the labels of only those `rows` of `entities`, in the same order."""
    model = select_entities(model, [entities.names[row] for row in rows])
    labels = {}
    if rows:
        for attribute, column in entities.labels.items():
            labels[attribute] = [column[row] for row in rows]
    return model, Entities(model.entities, labels=labels, fixed_classes=entities.fixed_classes)


def _make_tasks(entities: Entities, evaluation: ConfigDict) -> dict[str, Task]:
    """Returns a task for each attribute that has a large enough class."""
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


def _make_pair_triples(entities: Entities) -> dict[tuple[str, str], Triples]:
    """Returns triples for each pair of attributes that vary independently."""
    triples = {}
    for first, second in itertools.combinations(list(entities.labels)[:_MAX_SWITCH_COLUMNS], 2):
        try:
            triples[first, second] = make_triples(entities.labels[first], entities.labels[second])
        except InputError as error:
            print(f"No switch accuracy for {first} and {second}. {error}")
    return triples


# What a run reports of its records


def comparisons(records: Sequence[Record]) -> Iterator[Comparison]:
    """Pairs each headline score of a run's model with the baselines'. Chance is no baseline."""
    task_titles = {
        MEAN_F1: "Predicting “{}” (mean F1)",
        INDUCTION: "Finding more of a “{}” class from five examples (Induction)",
        SWITCH: "Keeping {} apart (Switch accuracy)",
    }
    names = [name for name in methods_in(records) if name not in (THIS_MODEL, RANDOM, ALWAYS_YES)]
    headlines = [record for record in select(records, method=THIS_MODEL) if record.headline]
    for headline, ours in group_by(headlines, lambda record: record.headline).items():
        _, _, attributes = headline.partition(": ")
        baselines = {name: select(records, method=name, headline=headline) for name in names}
        yield Comparison(task_titles[ours[0].metric].format(attributes), ours, baselines)


def switch_table(switches: Sequence[Switch]) -> Table:
    """Returns a table of switch accuracy, with a row for each side of each pair of columns."""
    rows = []
    for switch in switches:
        for side, other_side in [(0, 1), (1, 0)]:
            accuracy = float(switch.right[side].mean())
            rows.append(
                [switch.columns[side], switch.columns[other_side], switch.facets[side], accuracy]
            )
    note = (
        "Right is how often the facet prefers an entity that shares only this column's value "
        "to one that shares only the other's."
    )
    columns = ["Column", "Against", "Facet", "Right"]
    return Table("Which facet follows which column", columns, rows, note)


def scores_for_metrics_json(records: Sequence[Record]) -> list[dict[str, Any]]:
    """Returns an entry for each method, attribute and metric, with its values by seed and class."""
    records = [
        record
        for record in records
        if record.by_class and record.method not in (RANDOM, ALWAYS_YES)
    ]
    groups = group_by(records, lambda record: (record.method, record.task, record.metric))
    entries = []
    for (method, task, metric), group in groups.items():
        by_seed = [record.score.value for record in group]
        by_class = {}
        for name in group[0].by_class:
            by_class[name] = np.mean([record.by_class[name] for record in group])
        entries.append(
            {
                "method": method,
                "attribute": task.removeprefix(TASK_PREFIX),
                "measure": metric,
                "mean": np.mean(by_seed),
                "spread": np.std(by_seed, ddof=1) if len(by_seed) > 1 else 0.0,
                "by_seed": by_seed,
                "by_class": by_class,
            }
        )
    return entries
