"""Scoring a run of senses: its model, its baselines, and the neighbours that a person reads."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import joblib
from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import options_of
from embedcore.errors import require_choice
from experiments.data.benchmarks import Benchmarks
from experiments.runs.console import Table, waiting
from experiments.runs.workdir import Workdir
from experiments.scoring import pivots, sense_scores
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, Record, StoredScores
from experiments.scoring.verdicts import verdict_tables
from mixtures import Corpus, Model, baselines

_AMBIGUOUS = ("rock", "star", "plane", "bank", "phone")


def check_settings(config: ConfigDict) -> None:
    options_of(config)
    require_choice("evaluation.unknown", config.evaluation.unknown, sense_scores.UNKNOWN_WORDS)
    for name in config.evaluation.get("baselines", ()):
        require_choice("Each of evaluation.baselines", name, ["skip-gram"])


def score_run(
    model: Model, corpus: Corpus, benchmarks: Benchmarks | None, config: ConfigDict, folder: Workdir
) -> tuple[list[Table], dict[str, Any]]:
    """The tables, and the entries of metrics.json. With no benchmarks, only pseudo-words are."""
    evaluation, seed = config.evaluation, config.seed
    scorer = sense_scores.Scorer(THIS_MODEL, seed, benchmarks or Benchmarks(), evaluation.unknown)
    stored, records = StoredScores(folder), []

    def of_model() -> list[Record]:
        scored = scorer.of_model(model)
        if model.params.logits.shape[1] > 1:
            scored += scorer.of_wide_window(model, corpus)
        return scored + scorer.of_chance(model)

    def of_skip_gram() -> list[Record]:
        plain = baselines.fit_skip_gram(corpus, joblib.cpu_count(), seed)
        rivals = {"skip-gram": plain, "skip-gram+": baselines.adjusted(plain, corpus)}
        return [
            record
            for name, rival in rivals.items()
            for record in dataclasses.replace(scorer, method=name).of_model(rival)
        ]

    def of_pseudo_words() -> list[Record]:
        fit = functools.partial(mixtures.fit, jax.random.key(seed), options=options_of(config))
        return scorer.of_pseudo_words(model, corpus, fit)

    key = f"{evaluation.unknown}, {scorer.benchmarks.digest()}"
    if benchmarks:
        with waiting("Scoring"):
            records += stored.get(f"{THIS_MODEL}, {key}", of_model)
    if benchmarks and evaluation.get("baselines"):
        with waiting("Training skip-gram"):
            records += stored.get(f"skip-gram, {key}", of_skip_gram)
    if evaluation.get("pseudo_words"):
        with waiting("Training again, with pseudo-words"):
            records += stored.get(f"pseudo-words, {key}", of_pseudo_words)
    tables = task_tables(records + pivots.beside(records))
    return tables + verdict_tables(sense_scores.comparisons(records)), {"scored": stored.keys}


def neighbours_table(model: Model, words: Sequence[str] = ()) -> Table:
    """For `words`, or else for the paper's examples and the model's own most ambiguous words."""
    if not words:
        # A rare word's neighbours are noise.
        examples = [w for w in _AMBIGUOUS if w in model and model.counts[model.index(w)] >= 40]
        among = min(5000, max(10, len(model.words) // 10))
        found = [word for word, _ in model.most_ambiguous(7, among=among)]
        words = [*dict.fromkeys([*examples, *found])][:7]
    rows = [
        [
            word,
            sense,
            weight,
            ", ".join(
                f"{other}:{its}" if len(model.senses(other)) > 1 else other
                for other, its, _ in model.most_similar(word, sense, 7)
            ),
        ]
        for word in words
        if word in model
        for sense, weight in model.senses(word).items()
    ]
    absent = ", ".join(word for word in words if word not in model)
    note = f"Not in the vocabulary: {absent}." if absent else ""
    return Table("Neighbours of each sense", ["word", "sense", "share", "neighbours"], rows, note)
