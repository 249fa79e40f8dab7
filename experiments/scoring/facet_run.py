"""What `experiments.moe` scores and prints, besides training a model. Begin at `score_run`.

A baseline is either *built in*, such as LSA or GloVe, or a *config*: one of the paper's methods
by name, or a user's config file.
"""

import contextlib
import copy
import dataclasses
import functools
import io
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from ml_collections import ConfigDict

import facets
from configs.common import loading
from configs.common.facet_settings import options_of
from embedcore.cells import NameIndex
from embedcore.errors import InputError, require
from embedcore.fingerprints import describe_edits
from embedcore.io.entities import Entities
from embedcore.io.tables import column_key
from experiments.data import facet_inputs
from experiments.data.cache import digest
from experiments.data.sources import Source
from experiments.explore.facet_commands import support_of, weak_notes
from experiments.runs.console import waiting
from experiments.runs.run_settings import to_json_types
from experiments.runs.sharing import shared
from experiments.runs.tables import Table
from experiments.runs.training import announce_equations
from experiments.runs.workdir import Workdir
from experiments.scoring import facet_scores
from experiments.scoring.facet_scores import FacetScorer, FacetSpaces
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, Record, StoredScores
from experiments.scoring.verdicts import verdict_tables
from facets import Data, Model, baselines, digests
from facets.evaluation import Embedding
from facets.model import select_entities
from facets.options import AnyOptions, PaperOptions
from facets.training.paper_loop import why_not_als, why_not_the_kernel
from facets.training.supervision import seed_columns


class RunData(NamedTuple):
    """A run's data, in the forms that scoring needs."""

    entities: Entities  # As loaded, for a baseline that counts their words in its own way.
    source: Source
    data: Data  # What the model trained on.
    held_out_entities: Entities  # The same entities, with only their held-out labels.


class _Method(NamedTuple):
    score: Callable[[int], list[Record]]  # Fits and scores the method with a seed.
    digest: str = ""  # Of what its scores depend on, besides the run's own data and settings.


def score_run(
    model: Model, run: RunData, config: ConfigDict, options: AnyOptions, folder: Workdir
) -> tuple[list[Table], dict[str, Any]]:
    """Scores a run's model and baselines, and returns the tables and entries for metrics.json.

    With `evaluation.repeats` over 1, the model is also fitted again with the following seeds.
    """
    if not config.evaluate:
        return [], {"scores": [], "switches": []}
    model, run = _restrict_to_scorable(model, run)
    scorer = FacetScorer(run.held_out_entities, run.source.name, config.evaluation)
    if not (scorer.tasks or scorer.triples):
        return [], {"scores": [], "switches": []}
    switches = scorer.find_switches(FacetSpaces.from_model(model))

    def score_model(seed: int) -> list[Record]:
        if seed == config.seed:
            return scorer.score_models(THIS_MODEL, seed, [model], switches)
        refitted = facets.fit(jax.random.key(seed), run.data, options)
        return scorer.score_models(THIS_MODEL, seed, [refitted])

    baseline_scorer = _BaselineScorer(run, config, options, scorer)
    methods = {THIS_MODEL: _Method(score_model)}
    for name in config.evaluation.baselines:
        score_baseline = functools.partial(baseline_scorer.score, name)
        methods[name] = _Method(score_baseline, baseline_scorer.digest(name))
    methods["Chance"] = _Method(baseline_scorer.score_chance)
    seeds = range(config.seed, config.seed + config.evaluation.repeats)
    scores = _score_methods(methods, seeds, scorer.digest(), folder)

    tables = [facet_scores.switch_table(switches)] if switches else []
    tables += task_tables(scores.records)
    tables += verdict_tables(facet_scores.comparisons(scores.records))
    return tables, {
        "scores": facet_scores.scores_for_metrics_json(scores.records),
        "switches": [switch.to_json() for switch in switches],
        "scored": scores.keys,
    }


def check_facet_config(config: ConfigDict) -> None:
    """Raises an InputError if any setting for training or scoring facets is invalid."""
    options_of(config)
    facet_scores.check_evaluation(config.evaluation)
    for name in config.evaluation.baselines:
        _baseline_configs(name, config)  # Loading a baseline's configs checks them.


def _restrict_to_scorable(model: Model, run: RunData) -> tuple[Model, RunData]:
    """Leaves out the entities that were added, replaced or removed since the model trained."""
    rows = facet_scores.scorable_rows(model, run.data.entities)
    model, held_out_entities = facet_scores.select_rows(model, run.held_out_entities, rows)
    if len(rows) == len(run.data.entities):
        return model, run

    given = {}
    for name, column in run.data.given.items():
        given[name] = [column[row] for row in rows]
    new_row = {row: index for index, row in enumerate(rows)}
    taught = {}
    for name, labels in run.data.taught.items():
        taught[name] = {new_row[row]: classes for row, classes in labels.items() if row in new_row}
    data = dataclasses.replace(
        run.data,
        entities=model.entities,
        counts=run.data.counts[rows],
        vectors=None if run.data.vectors is None else run.data.vectors[rows],
        content_marks=None,
        given=given,
        taught=taught,
    )
    return model, run._replace(data=data, held_out_entities=held_out_entities)


def _score_methods(
    methods: dict[str, _Method], seeds: Sequence[int], test_digest: str, folder: Workdir
) -> StoredScores:
    """Scores each method with each seed. A method that can't fit this data is left out."""
    scores = StoredScores(folder)
    remaining = dict(methods)
    with waiting("Scoring") as show_stage:
        for seed in seeds:
            for name, method in list(remaining.items()):
                show_stage(name, len(scores.keys) / (len(remaining) * len(seeds)))
                key = f"{name}, seed {seed}, {test_digest}{method.digest}"
                try:
                    scores.add(key, functools.partial(method.score, seed))
                except InputError as error:
                    print(f"{name} is left out. {error}")
                    del remaining[name]
    return scores


# Baselines

# Each of these fits a single vector space.
_SPACES: dict[str, Callable[..., np.ndarray]] = {
    "LSA": baselines.lsa,
    "GloVe": baselines.glove,
    "GloVe Adagrad": functools.partial(baselines.glove, solver="adagrad"),
    "MDS": baselines.mds,
}
# Each of these cuts one of the spaces into facets, by a clustering of its words.
_INCREMENTAL = {
    "IncAggGloVe": ("GloVe", "agglomerative"),
    "IncHDBGloVe": ("GloVe", "hdbscan"),
    "IncAggMDS": ("MDS", "agglomerative"),
    "IncHDBMDS": ("MDS", "hdbscan"),
}
_INCREMENTAL_FACETS = 10
_BUILT_IN = (*_SPACES, "LSA blocks", *_INCREMENTAL)


class _BaselineScorer:
    """Fits and scores a run's baselines."""

    def __init__(
        self, run: RunData, config: ConfigDict, options: AnyOptions, scorer: FacetScorer
    ) -> None:
        self._run = run
        self._config = config
        self._options = options
        self._scorer = scorer
        # Several baselines start from the same space, which is fitted only once for each seed.
        self._space = functools.lru_cache(len(_SPACES))(self._fit_space)

    def score(self, name: str, seed: int) -> list[Record]:
        configs = _baseline_configs(name, self._config)
        # An edited equation also changes a baseline, which then must not pass for the paper's.
        method = f"{name}, with your edits" if _equation_edits(name, configs) else name

        def score_configs() -> list[Record]:
            models = [self._fit_config(config, seed) for config in configs]
            return self._scorer.score_models(method, seed, models)

        def score_built_in() -> list[Record]:
            return self._scorer.score_embeddings(method, seed, [self._fit_built_in(name, seed)])

        options = self._options
        if configs:
            return self._once(score_configs, name, seed, self.digest(name))
        blocks = options.experts if name == "LSA blocks" else None
        records = self._once(
            score_built_in, name, seed, self.digest(name), options.total_dim, blocks
        )
        if name == "LSA" and self._scorer.triples:
            records += self._score_facets_from_lsa(seed)
        return records

    def score_chance(self, seed: int) -> list[Record]:
        return self._once(lambda: self._scorer.score_chance(seed), "Chance", seed)

    def _once(self, score: Callable[[], list[Record]], *inputs: object) -> list[Record]:
        """Returns `score()`, which a sweep computes once for equal data and equal `inputs`."""
        return list(shared(f"{self._data_digest}, {inputs}", score))

    @functools.cached_property
    def _data_digest(self) -> str:
        settings = repr(facet_inputs.settings_of_data(self._config))
        split = self._config.evaluation.split
        return digest(
            [
                self._run.source.fingerprint,
                settings,
                self._config.get("start"),
                split,
                self._scorer.digest(),
            ]
        )

    def digest(self, name: str) -> str:
        configs = _baseline_configs(name, self._config)
        settings = []
        for config in configs:
            for section in ("data", "model", "gate", "train"):
                settings.append(to_json_types(config[section].to_dict()))
        return digest([settings, _equation_edits(name, configs)])

    def _fit_config(self, config: ConfigDict, seed: int) -> Model:
        with contextlib.redirect_stdout(io.StringIO()):  # The run has printed how it read the data.
            data = facet_inputs.build_data(self._run.entities, self._run.source, config)
        model = facets.fit(jax.random.key(seed), data.words_alone(), options_of(config))
        return select_entities(model, self._scorer.names)

    def _fit_built_in(self, name: str, seed: int) -> Embedding:
        data = self._run.data
        if name in _INCREMENTAL:
            space, clustering = _INCREMENTAL[name]
            vectors = baselines.incremental_facets(
                self._space(space, seed), data, clustering, _INCREMENTAL_FACETS, seed
            )
            return Embedding.from_vectors(vectors, data.counts, _INCREMENTAL_FACETS)
        if name == "LSA blocks":
            vectors = self._space("LSA", seed)
            return Embedding.from_vectors(vectors, data.counts, self._options.experts)
        return Embedding.from_vectors(self._space(name, seed), data.counts)

    def _fit_space(self, name: str, seed: int) -> np.ndarray:
        return _SPACES[name](self._run.data, self._options.total_dim, seed)

    def _score_facets_from_lsa(self, seed: int) -> list[Record]:
        """Scores facets that are made from LSA, with the seed words or labels that the model got.

        The baseline for the facets that the model discovered is successive k-means.
        """
        data = self._run.data
        seed_words = {} if isinstance(self._options, PaperOptions) else self._options.seeds
        seeded = {}  # For each facet, the columns of each of its known seeds.
        for name, columns_by_seed in seed_columns(data, seed_words).items():
            if known_seeds := [columns for columns in columns_by_seed.values() if columns]:
                seeded[name] = known_seeds

        def score_named() -> list[Record]:
            vectors = self._space("LSA", seed)
            named = {name: baselines.from_seeds(vectors, data, seeded[name]) for name in seeded}
            for name, labels in data.taught.items():
                named[name] = baselines.from_labels(vectors, labels)
            method = "LSA with the labels" if data.taught else "LSA with the seeds"
            spaces = FacetSpaces(named, {column_key(name): name for name in named})
            return self._scorer.score_switching(method, seed, spaces)

        def score_k_means() -> list[Record]:
            clusterings = enumerate(baselines.successive_k_means(self._space("LSA", seed), seed))
            spaces = FacetSpaces({f"clustering {index}": facet for index, facet in clusterings})
            return self._scorer.score_switching("Successive k-means", seed, spaces)

        named_count = len({*seeded, *data.taught})
        dim = self._options.total_dim
        records = []
        if named_count > 1:
            records += self._once(score_named, "Named", seed, dim, seeded, data.taught)
        if named_count < self._options.experts:
            records += self._once(score_k_means, "k-means", seed, dim)
        return records


def _baseline_configs(name: str, run_config: ConfigDict) -> list[ConfigDict]:
    """Returns a baseline's candidate configs, and checks them. A built-in baseline has none.

    A paper's method has a candidate for each of `evaluation.paper_experts`, if that lists any.
    """
    if name in _BUILT_IN:
        return []
    config = _load_baseline_config(name, run_config)
    expert_counts = run_config.evaluation.paper_experts
    if name in loading.FACET_METHODS and expert_counts:
        candidates = [_with_experts(config, experts) for experts in expert_counts]
    else:
        candidates = [config]
    for candidate in candidates:
        options_of(candidate)  # Raises an InputError if a setting is invalid.
    return candidates


def _load_baseline_config(name: str, run_config: ConfigDict) -> ConfigDict:
    """Loads a config, and gives it the run's dimensions and the run's changes to data settings."""
    if name in loading.FACET_METHODS:
        config = loading.load_preset(loading.FACET_METHODS[name])
    else:
        require(
            ".py" in str(name),
            "Each of evaluation.baselines is a config file, or one of "
            f"{', '.join([*_BUILT_IN, *loading.FACET_METHODS])}, not {name!r}.",
        )
        config = loading.load_config(name)
    require("gate" in config, f"The baseline {name} is not a config of experiments.moe.")
    require(
        not (config.model.get("taught") or config.model.given or config.get("start")),
        f"The baseline {name} uses labels or a warm start. Run it separately, and compare with "
        "experiments.score.",
    )
    defaults = loading.load_preset("wiki.py")
    data_settings = {"data": config.data.keys(), "gate": ["vectors", "drop_uncovered"]}
    for section, keys in data_settings.items():
        for key in keys:
            if key in run_config[section] and run_config[section][key] != defaults[section][key]:
                config[section][key] = run_config[section][key]
    config.model.total_dim = options_of(run_config).total_dim
    return facet_inputs.resolve_seeds_and_columns(config)


def _with_experts(config: ConfigDict, experts: int | str) -> ConfigDict:
    total_dim = config.model.total_dim
    require(
        str(experts).isdecimal() and int(experts) > 0 and total_dim % int(experts) == 0,
        f"evaluation.paper_experts must list numbers that divide total_dim={total_dim}.",
    )
    config = copy.deepcopy(config)
    config.model.experts = int(experts)
    return config


def _equation_edits(name: str, configs: Sequence[ConfigDict]) -> str:
    """Describes the user's edits, if any, to the equations by which a baseline trains."""
    if configs:
        return describe_edits(options_of(configs[0]).equations)
    if "GloVe" in name:
        return describe_edits((*digests.OF_GLOVE, *digests.OF_EXPERTS))
    return ""


# What a run prints about its model

_ENTITIES_SHOWN = 3
_NEIGHBOURS_SHOWN = 3
_WORDS_SHOWN = 12
_FAMILIAR = ("Paris", "Albert Einstein", "Tiger", "Aristotle: Life", "Alaska: Climate", "Apollo 11")


def announce_training_path(options: AnyOptions) -> str:
    """Prints and returns which code will train the model: a fast form, or the plain equations."""
    if not isinstance(options, PaperOptions):
        return announce_equations(options.equations, digests.ALL, "the plain equations")
    if options.solver == "als":
        return announce_equations(options.equations, digests.ALL, "ALS", why_not_als(options))
    return announce_equations(options.equations, digests.ALL, "the kernel", why_not_the_kernel())


def entities_to_show(data: Data, requested: Sequence[str]) -> list[str]:
    """Returns the requested entities, or else familiar ones and some with long descriptions."""
    row_of = NameIndex(data.entities, "entity")
    word_counts = np.diff(data.counts.indptr)  # [N]: each entity's distinct words.
    rows = [row_of[name] for name in requested]
    if not rows:
        familiar = [row_of[name] for name in _FAMILIAR if name in row_of]
        long_rows = np.flatnonzero(word_counts >= max(np.median(word_counts), 1))
        evenly_spaced = long_rows[np.linspace(0, len(long_rows) - 1, _ENTITIES_SHOWN).astype(int)]
        rows = list(dict.fromkeys([*familiar, *evenly_spaced]))[:_ENTITIES_SHOWN]
    return [data.entities[row] for row in rows if word_counts[row] > 0]


def words_table(model: Model) -> Table:
    """Lists each facet's support and its top words, leaving out its seed words."""
    support = support_of(model)
    rows = []
    for index, name in enumerate(model.facet_names):
        seeds = model.seeds[index] if model.seeds else ()
        ranked = model.top_words(name, _WORDS_SHOWN + len(seeds))
        words = [word for word, _ in ranked if word not in seeds][:_WORDS_SHOWN]
        percentage = f"{support[name]:.0%}" if support else None
        rows.append([name, len(seeds) or None, percentage, " ".join(words) or None])
    notes = weak_notes(model)
    if model.converged is False:
        notes.append("EM has not converged: raise --config.train.rounds to continue.")
    columns = ["Facet", "Seeds", "Support", "Top words, other than seeds"]
    return Table("Facets", columns, rows, " ".join(notes))


def neighbours_table(model: Model, entities: Sequence[str]) -> Table:
    """Lists each entity's nearest neighbours in the whole space, and then in each facet."""

    def nearest(entity: str, facet: str | None) -> str:
        return "; ".join(name for name, _ in model.most_similar(entity, facet, _NEIGHBOURS_SHOWN))

    rows = []
    for entity in entities:
        rows.append([entity, "all", nearest(entity, None)])
        rows += [["", facet, nearest(entity, facet)] for facet in model.facet_names]
    return Table("Neighbours", ["Entity", "Facet", "Nearest"], rows)
