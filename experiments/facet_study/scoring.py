"""The study: every method, on every attribute, with several seeds."""

import dataclasses
import functools
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from ml_collections import ConfigDict

import facets
from configs.facet_settings import METHODS
from embedcore.errors import InputError, require, require_at_least, require_choice
from embedcore.io.described import Entities
from embedcore.progress import AtStage
from embedcore.threads import on_every_core
from experiments.data.cache import digest
from experiments.facet_study.methods import ABLATION, MODEL, PRESETS, Methods
from experiments.runs.recorded import plain
from experiments.runs.workdir import Workdir
from facets.evaluation import CLASSIFIERS, Embedding, Task, classify, induction_precision, make_task
from facets.options import AnyOptions

INDUCTION = "Induction"

# By attribute, then by measure: a score for each class.
Measures = dict[str, dict[str, list[float]]]
# By method: the measures of each seed.
Scores = dict[str, list[Measures]]

_PARTIAL_FILE, _PARTIAL_VERSION = "scores.json", 1


def check_settings(evaluation: ConfigDict, options: AnyOptions) -> None:
    for name in evaluation.baselines:
        require_choice("Each of evaluation.baselines", name, METHODS)
    for name in evaluation.classifiers:
        require_choice("Each of evaluation.classifiers", name, CLASSIFIERS)
    is_default = isinstance(options, facets.Options)
    require(
        is_default or not evaluation.ablation, "evaluation.ablation is of the default algorithm."
    )
    require_choice("evaluation.split", evaluation.split, ("test", "tuning"))
    require_at_least(1, **{"evaluation.repeats": evaluation.repeats})
    limits = ("min_members", "max_classes", "max_train_rows")
    require_at_least(0, **{f"evaluation.{name}": evaluation[name] for name in limits})
    counts, dim = evaluation.paper_experts, options.total_dim
    require(
        PRESETS.keys().isdisjoint(evaluation.baselines)
        or (counts and all(count in range(1, dim + 1) and dim % count == 0 for count in counts)),
        f"evaluation.paper_experts must list numbers that divide total_dim={dim}, not {counts}.",
    )


def make_tasks(entities: Entities, evaluation: ConfigDict) -> dict[str, Task]:
    """A task for each attribute that has a class large enough. The split is always the same."""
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
        tasks[attribute] = task.without_test() if evaluation.split == "tuning" else task
    return tasks


def measure(
    candidates: Sequence[Embedding], tasks: Mapping[str, Task], classifiers: Sequence[str]
) -> Measures:
    """Each classifier takes the candidate that is best on tuning rows, and so does induction."""

    def on_task(task: Task) -> dict[str, list[float]]:
        results = [classify(embedding, task, classifiers) for embedding in candidates]
        best = {
            name: max((each[name] for each in results), key=lambda f1: f1.tuning.mean()).test
            for name in classifiers
        }
        tuning = task.without_test()
        inducer = candidates[0]
        if len(candidates) > 1:
            inducer = max(candidates, key=lambda each: induction_precision(each, tuning).mean())
        best[INDUCTION] = induction_precision(inducer, task)
        return {name: scores.tolist() for name, scores in best.items()}

    return dict(zip(tasks, on_every_core(on_task, tasks.values()), strict=True))


def _in_named_facets(
    model: facets.Model, names: Sequence[str], tasks: Mapping[str, Task], measures: Measures
) -> Measures:
    for index, name in enumerate(names):  # By index, since the user may have renamed them.
        alone = Embedding.from_vectors(model.facet(index))
        for attribute, task in tasks.items():
            measures[attribute][f"{INDUCTION} in {name}"] = induction_precision(
                alone, task
            ).tolist()
    return measures


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    data: facets.Data
    options: AnyOptions
    tasks: Mapping[str, Task]
    config: ConfigDict

    @property
    def named_facets(self) -> list[str]:
        return self.options.named_facets(self.data.taught)

    def run(self, model: facets.Model, folder: Workdir, at_stage: AtStage) -> Scores:
        """Scores `model`, its refits with other seeds, and the baselines.

        Each result is kept in `folder` as it comes, so a study that was stopped goes on.
        """
        evaluation, done = self.config.evaluation, self._earlier_results(folder)
        ablation = ABLATION if evaluation.ablation else ()
        names = list(dict.fromkeys([MODEL, *evaluation.baselines, *ablation]))
        scores: Scores = {name: [] for name in names}
        for step, (name, seed, methods) in enumerate(self._steps(names)):
            at_stage(name, step / len(names) / evaluation.repeats)
            if name not in scores:
                continue
            if (key := self._key(name, seed)) not in done:
                try:
                    own = model if seed == self.config.seed else None
                    done[key] = self._score(name, methods, own)
                except InputError as error:
                    print(f"{name} is left out. {error}")
                    del scores[name]
                    continue
                folder.write_json(_PARTIAL_FILE, {"format_version": _PARTIAL_VERSION, "done": done})
            scores[name].append(done[key])
        return scores

    def _steps(self, names: Sequence[str]) -> Iterator[tuple[str, int, Methods]]:
        evaluation = self.config.evaluation
        for seed in range(self.config.seed, self.config.seed + evaluation.repeats):
            methods = Methods(self.data, self.options, evaluation.paper_experts, seed)
            yield from ((name, seed, methods) for name in names)

    def _score(self, name: str, methods: Methods, model: facets.Model | None) -> Measures:
        classifiers = self.config.evaluation.classifiers
        if name != MODEL:
            return measure(methods.candidates(name), self.tasks, classifiers)
        model = model or methods.fit(self.options)
        measures = measure([Embedding.from_model(model)], self.tasks, classifiers)
        return _in_named_facets(model, self.named_facets, self.tasks, measures)

    @functools.cached_property
    def _model_key(self) -> str:
        data, start = self.data, self.data.start and self.data.start.vectors
        return digest([plain(self.options), repr([data.taught, data.given]), data.vectors, start])

    def _key(self, name: str, seed: int) -> str:
        """Names a result by all that it depends on."""
        evaluation, counts = self.config.evaluation, self.data.counts
        settings = {
            **dict.fromkeys([MODEL, *ABLATION], self._model_key),
            **dict.fromkeys(PRESETS, evaluation.paper_experts),
            "LSA blocks": self.options.experts,
        }
        parts: list[Any] = [settings.get(name), self.options.total_dim, evaluation.classifiers]
        parts += [counts.data, counts.indices, counts.indptr, self.data.word_vectors.ravel()]
        for attribute, task in self.tasks.items():
            parts += [attribute, *(np.ravel(field).tolist() for field in vars(task).values())]
        return f"{name}, seed {seed}, {digest(parts)}"

    def _earlier_results(self, folder: Workdir) -> dict[str, Measures]:
        path = folder.path / _PARTIAL_FILE
        if self.config.overwrite or not path.exists():
            return {}
        try:
            stored = json.loads(path.read_bytes())
        except ValueError:
            return {}
        return stored["done"] if stored["format_version"] == _PARTIAL_VERSION else {}
