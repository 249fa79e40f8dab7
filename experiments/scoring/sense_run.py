"""What `experiments.gmkl` scores and prints once it has trained a model. Begin at `score_run`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import jax
import joblib
import numpy as np
from ml_collections import ConfigDict

import mixtures
from configs.common.sense_settings import options_of
from embedcore.errors import require_choice
from experiments.data.benchmarks import Benchmarks
from experiments.data.cache import digest
from experiments.runs.console import waiting
from experiments.runs.sharing import shared
from experiments.runs.tables import Table
from experiments.runs.workdir import Workdir
from experiments.scoring import sense_scores
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, Record, StoredScores
from experiments.scoring.verdicts import verdict_tables
from mixtures import Corpus, Model, baselines


def score_run(
    model: Model, corpus: Corpus, benchmarks: Benchmarks | None, config: ConfigDict, folder: Workdir
) -> tuple[list[Table], dict[str, Any]]:
    """Scores a run's model and baselines, and returns the tables and entries for metrics.json.

    Without benchmarks, only the test on pseudo-words can run.
    """
    evaluation = config.evaluation
    scorer = sense_scores.SenseScorer(
        THIS_MODEL, config.seed, benchmarks or Benchmarks(), evaluation.unknown
    )

    def score_model() -> list[Record]:
        records = scorer.score_model(model)
        if sense_scores.has_senses(model):
            records += scorer.score_wide_window(model, corpus)
        return records + scorer.score_chance(model)

    def score_skip_gram() -> list[Record]:
        skip_gram = baselines.fit_skip_gram(corpus, joblib.cpu_count(), config.seed)
        variants = {"skip-gram": skip_gram, "skip-gram+": baselines.adjusted(skip_gram, corpus)}
        records = []
        for name, variant in variants.items():
            records += dataclasses.replace(scorer, method=name).score_model(variant)
        return records

    def score_pseudo_words() -> list[Record]:
        key = jax.random.key(config.seed)
        fit = functools.partial(mixtures.fit, key, options=options_of(config))
        return scorer.score_pseudo_words(model, corpus, fit)

    scores = StoredScores(folder)
    test_key = f"{evaluation.unknown}, {scorer.benchmarks.digest()}"
    if benchmarks:
        with waiting("Scoring"):
            scores.add(f"{THIS_MODEL}, {test_key}", score_model)
    if benchmarks and evaluation.get("baselines"):
        with waiting("Training skip-gram"):
            text_key = digest([corpus.words, corpus.tokens, corpus.ends])
            name = f"skip-gram, seed {config.seed}, {test_key}, {text_key}"
            scores.add(f"skip-gram, {test_key}", lambda: shared(name, score_skip_gram))
    if evaluation.get("pseudo_words"):
        with waiting("Training again, with pseudo-words"):
            scores.add(f"pseudo-words, {test_key}", score_pseudo_words)
    tables = task_tables(scores.records) + verdict_tables(sense_scores.comparisons(scores.records))
    return tables, {"scored": scores.keys}


def check_sense_config(config: ConfigDict) -> None:
    """Raises an InputError if any setting for training or scoring senses is invalid."""
    options_of(config)
    require_choice("evaluation.unknown", config.evaluation.unknown, sense_scores.UNKNOWN_WORD_NOTES)
    for name in config.evaluation.get("baselines", ()):
        require_choice("Each of evaluation.baselines", name, ["skip-gram"])


_WORDS_SHOWN = 7
_NEIGHBOURS_SHOWN = 7
_PAPER_EXAMPLES = ("rock", "star", "plane", "bank", "phone")
_MIN_EXAMPLE_COUNT = 40  # A rarer word's neighbours are noise.


def neighbours_table(model: Model, words: Sequence[str] = ()) -> Table:
    """Lists the neighbours of each sense of `words`, or by default of some ambiguous words."""
    words = words or _ambiguous_words(model)
    rows = []
    for word in words:
        if word not in model:
            continue
        for sense, weight in model.senses(word).items():
            neighbours = [
                f"{neighbour}:{its_sense}" if len(model.senses(neighbour)) > 1 else neighbour
                for neighbour, its_sense, _ in model.most_similar(word, sense, _NEIGHBOURS_SHOWN)
            ]
            rows.append([word, sense, weight, ", ".join(neighbours)])
    unknown_words = ", ".join(word for word in words if word not in model)
    note = f"Not in the vocabulary: {unknown_words}." if unknown_words else ""
    return Table("Neighbours of each sense", ["word", "sense", "share", "neighbours"], rows, note)


def _ambiguous_words(model: Model) -> list[str]:
    """Returns the paper's examples, and then the most ambiguous of the model's common words.

    If the user listed words for an encoder, it returns the most ambiguous of those.
    """
    inventory = model.inventory
    if inventory is not None and inventory.is_external is not None:
        listed = [model.words[row] for row in np.flatnonzero(inventory.is_external)]
        if len(listed) < inventory.is_fitted.sum():
            return sorted(listed, key=lambda word: max(model.senses(word).values()))[:_WORDS_SHOWN]
    words = [
        word
        for word in _PAPER_EXAMPLES
        if word in model and model.counts[model.index(word)] >= _MIN_EXAMPLE_COUNT
    ]
    commonest_tenth = min(5000, max(10, len(model.words) // 10))
    words += [word for word, _ in model.most_ambiguous(_WORDS_SHOWN, among=commonest_tenth)]
    return list(dict.fromkeys(words))[:_WORDS_SHOWN]
