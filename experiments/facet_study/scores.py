"""Scoring a run of facets: its model, that model's refits with other seeds, and the baselines."""

import functools
from typing import Any, NamedTuple

import jax
from ml_collections import ConfigDict

import facets
from configs.facet_settings import options_of
from embedcore.errors import InputError
from embedcore.io.described import Entities
from experiments.data.sources import Source
from experiments.facet_study.summary import in_common
from experiments.runs.tables import Table
from experiments.runs.waiting import waiting
from experiments.runs.workdir import Workdir
from experiments.scoring import facet_baselines, facet_scores, published
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, Record
from experiments.scoring.stored import StoredScores
from experiments.scoring.verdicts import verdict_tables
from facets.options import AnyOptions


class RunData(NamedTuple):
    entities: Entities  # As they were loaded.
    source: Source
    data: facets.Data  # What the model trained on.
    unseen: Entities  # With only the labels that taught nothing.


def check_settings(config: ConfigDict) -> None:
    options_of(config)
    facet_scores.check_settings(config.evaluation)
    facet_baselines.check_settings(config)


def score_run(
    model: facets.Model, run: RunData, config: ConfigDict, options: AnyOptions, folder: Workdir
) -> tuple[list[Table], dict[str, Any]]:
    """The tables, and the entries of metrics.json."""
    if not config.evaluate:
        return [], {"scores": [], "switches": []}
    model, data, unseen = in_common(model, run.data, run.unseen)
    scorer = facet_scores.Scorer(unseen, run.source.name, config.evaluation)
    if not (scorer.tasks or scorer.triples):
        return [], {"scores": [], "switches": []}
    baselines = facet_baselines.Baselines(run.entities, run.source, data, config, options, scorer)

    def score_model(seed: int) -> list[Record]:
        fitted = model if seed == config.seed else facets.fit(jax.random.key(seed), data, options)
        return scorer.of_models(THIS_MODEL, seed, [fitted])

    methods: dict[str, tuple[Any, str]] = {THIS_MODEL: (score_model, "")}
    for name in config.evaluation.baselines:
        methods[name] = functools.partial(baselines.records, name), baselines.key(name)
    methods["Chance"] = scorer.of_chance, ""

    stored, records, labels = StoredScores(folder), [], scorer.key
    seeds = range(config.seed, config.seed + config.evaluation.repeats)
    with waiting("Scoring") as at_stage:
        for seed in seeds:
            for name, (score, definition) in list(methods.items()):
                at_stage(name, len(stored.keys) / len(methods) / len(seeds))
                key = f"{name}, seed {seed}, {labels}{definition}"
                try:
                    records += stored.get(key, functools.partial(score, seed))
                except InputError as error:
                    print(f"{name} is left out. {error}")
                    del methods[name]

    switches = scorer.switches(facet_scores.Facets.of(model))
    tables = [facet_scores.switch_table(switches)] if switches else []
    tables += task_tables(records + published.beside(records))
    tables += verdict_tables(facet_scores.comparisons(records))
    return tables, {
        "scores": facet_scores.by_seed_and_class(records),
        "switches": [switch.to_json() for switch in switches],
        "scored": stored.keys,
    }
