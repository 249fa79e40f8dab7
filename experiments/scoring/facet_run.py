"""What a person reads first: each facet's words, and some entities' neighbours in each."""

import contextlib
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
from experiments.data.facet_inputs import build_data
from experiments.data.sources import Source
from experiments.explore.facet_commands import support_of, weak_notes
from experiments.runs.console import Table, waiting
from experiments.runs.recorded import plain
from experiments.runs.training import announce_equations
from experiments.runs.workdir import Workdir
from experiments.scoring import facet_scores, pivots
from experiments.scoring.facet_scores import Facets, Scorer
from experiments.scoring.pivots import task_tables
from experiments.scoring.records import THIS_MODEL, Record, StoredScores
from experiments.scoring.verdicts import verdict_tables
from facets import Data, Model, baselines, digests
from facets.evaluation import Embedding
from facets.model import select_entities
from facets.options import AnyOptions, PaperOptions
from facets.training.paper import why_not_als
from facets.training.supervision import seed_columns

_SHOWN, _WORDS = 3, 12
_FAMILIAR = ("Paris", "Albert Einstein", "Tiger", "Aristotle: Life", "Alaska: Climate", "Apollo 11")


def entities_to_show(data: Data, asked: Sequence[Any]) -> list[str]:
    """Those asked for, or else familiar ones, or else some with long descriptions."""
    rows, sizes = NameIndex(data.entities, "entity"), np.diff(data.counts.indptr)
    chosen = [rows[name] for name in asked]
    if not chosen:
        longer = np.flatnonzero(sizes >= max(np.median(sizes), 1))
        spread = longer[np.linspace(0, len(longer) - 1, _SHOWN).astype(int)]
        familiar = [rows[name] for name in _FAMILIAR if name in rows]
        chosen = list(dict.fromkeys([*familiar, *spread]))[:_SHOWN]
    return [data.entities[row] for row in chosen if sizes[row]]


def in_common(model: Model, data: Data, unseen: Entities) -> tuple[Model, Data, Entities]:
    """Each with only the entities that the model has as the data describes them, for scoring."""
    trained = set(model.entities).difference(model.provenance.changed)
    rows = [row for row, name in enumerate(data.entities) if name in trained]
    model = select_entities(model, [data.entities[row] for row in rows])
    if len(rows) == len(data.entities):
        return model, data, unseen

    def kept(values: Sequence[Any]) -> list[Any]:
        return [values[row] for row in rows]

    new_row = {row: place for place, row in enumerate(rows)}
    data = dataclasses.replace(
        data,
        entities=model.entities,
        counts=data.counts[rows],
        vectors=None if data.vectors is None else data.vectors[rows],
        content_marks=None,
        given={name: kept(values) for name, values in data.given.items()},
        taught={
            name: {new_row[row]: own for row, own in labels.items() if row in new_row}
            for name, labels in data.taught.items()
        },
    )
    labels = {name: kept(column) for name, column in unseen.labels.items() if rows}
    return model, data, Entities(model.entities, labels=labels, fixed_classes=unseen.fixed_classes)


def announce_method(options: AnyOptions) -> str:
    path, why_plain = "the plain equations", ""
    if isinstance(options, PaperOptions) and options.solver == "als":
        path, why_plain = "ALS", why_not_als(options)
    return announce_equations(options.equations, digests.ALL, path, why_plain)


def words_table(model: Model) -> Table:
    """For a seeded facet it lists the words that grew from the seeds."""
    rows, support = [], support_of(model)
    for index, name in enumerate(model.facet_names):
        seeds = model.seeds[index] if model.seeds else ()
        words = [word for word, _ in model.top_words(name, _WORDS + len(seeds))]
        grown = " ".join([word for word in words if word not in seeds][:_WORDS])
        share = f"{support[name]:.0%}" if support else None
        rows.append([name, len(seeds) or None, share, grown or None])
    notes = weak_notes(support)
    if model.converged is False:
        notes.append("EM has not converged: raise --config.train.rounds to go on.")
    columns = ["Facet", "Seeds", "Support", "Top words, but for seeds"]
    return Table("Facets", columns, rows, " ".join(notes))


def neighbours_table(model: Model, entities: Sequence[str]) -> Table:
    rows = [
        [
            "" if facet else entity,
            facet or "all",
            "; ".join(name for name, _ in model.most_similar(entity, facet, 3)),
        ]
        for entity in entities
        for facet in (None, *model.facet_names)
    ]
    return Table("Neighbours", ["Entity", "Facet", "Nearest"], rows)


# MERGED from experiments/scoring/facet_baselines.py
# What a model of facets is compared with: a single space, or any config.


_SPACES: dict[str, Callable[..., np.ndarray]] = {
    "LSA": baselines.lsa,
    "GloVe": baselines.glove,
    "GloVe Adagrad": functools.partial(baselines.glove, solver="adagrad"),
    "MDS": baselines.mds,
}
# Each cuts a space into ten facets, by a clustering of its words.
_INCREMENTAL = {
    "IncAggGloVe": ("GloVe", "agglomerative"),
    "IncHDBGloVe": ("GloVe", "hdbscan"),
    "IncAggMDS": ("MDS", "agglomerative"),
    "IncHDBMDS": ("MDS", "hdbscan"),
}
_INCREMENTAL_FACETS = 10
_OF_A_METHOD = ("data", "model", "gate", "train")  # The sections of a config.
_NOT_CONFIGS = (*_SPACES, "LSA blocks", *_INCREMENTAL)


def check_baselines(config: ConfigDict) -> None:
    for name in config.evaluation.baselines:
        if name not in _NOT_CONFIGS:
            _candidates(name, config)


def _candidates(name: str, run: ConfigDict) -> list[ConfigDict]:
    """The baseline's config, with the run's dimensions and any data settings that the run changed.

    For a paper's method there is one for each of `evaluation.paper_experts`.
    """
    is_papers = name in loading.OF_FACETS
    require(
        is_papers or ".py" in str(name),
        f"Each of evaluation.baselines is a config file, or one of "
        f"{', '.join([*_NOT_CONFIGS, *loading.OF_FACETS])}, not {name!r}.",
    )
    usual, dim, candidates = loading.preset("wiki.py"), options_of(run).total_dim, []
    for experts in (run.evaluation.paper_experts if is_papers else ()) or [None]:
        config = loading.preset(loading.OF_FACETS[name]) if is_papers else loading.load_config(name)
        require("gate" in config, f"The baseline {name} is not a config of experiments.moe.")
        require(
            not (config.model.get("taught") or config.model.given or config.get("start")),
            f"The baseline {name} has labels or a start. Run it, and use experiments.score.",
        )
        for section, keys in [
            ("data", config.data.keys()),
            ("gate", ["vectors", "drop_uncovered"]),
        ]:
            for key in keys:
                if key in run[section] and run[section][key] != usual[section][key]:
                    config[section][key] = run[section][key]
        config.model.total_dim = dim
        if experts is not None:
            require(
                str(experts).isdecimal() and int(experts) > 0 and dim % int(experts) == 0,
                f"evaluation.paper_experts must list numbers that divide total_dim={dim}.",
            )
            config.model.experts = int(experts)
        candidates.append(facet_inputs.resolved(config))
        options_of(candidates[-1])
    return candidates


class Baselines:
    """Fits and scores them. A space that several start from is fitted once for each seed.

    Args:
        entities: As they were loaded, for a config that counts its words in another way.
        data: What the run trained on.
    """

    def __init__(
        self,
        entities: Entities,
        source: Source,
        data: facets.Data,
        config: ConfigDict,
        options: AnyOptions,
        scorer: Scorer,
    ) -> None:
        self._entities, self._source, self._data = entities, source, data
        self._config, self._options, self._scorer = config, options, scorer
        self._space = functools.lru_cache(len(_SPACES))(self._fit_space)

    def key(self, name: str) -> str:
        """A digest of what a baseline depends on, besides the run's own data and settings."""
        configs = [] if name in _NOT_CONFIGS else _candidates(name, self._config)
        settings = [
            plain(config[section].to_dict()) for config in configs for section in _OF_A_METHOD
        ]
        return digest([settings, self._edits(name)])

    def records(self, name: str, seed: int) -> list[Record]:
        label, counts = self._label(name), self._data.counts
        if name not in _NOT_CONFIGS:
            models = [self._fit(config, seed) for config in _candidates(name, self._config)]
            return self._scorer.of_models(label, seed, models)
        if name in _INCREMENTAL:
            space, clustering = _INCREMENTAL[name]
            rotated = baselines.incremental_facets(
                self._space(space, seed), self._data, clustering, _INCREMENTAL_FACETS, seed
            )
            embedding = Embedding.from_vectors(rotated, counts, _INCREMENTAL_FACETS)
        elif name == "LSA blocks":
            embedding = Embedding.from_vectors(
                self._space("LSA", seed), counts, self._options.experts
            )
        else:
            embedding = Embedding.from_vectors(self._space(name, seed), counts)
        scored = self._scorer.of_embeddings(label, seed, [embedding])
        return scored + (self._facets_from_lsa(seed) if name == "LSA" else [])

    def _edits(self, name: str) -> str:
        if name in _NOT_CONFIGS:
            return (
                describe_edits((*digests.OF_GLOVE, *digests.OF_EXPERTS)) if "GloVe" in name else ""
            )
        return describe_edits(options_of(_candidates(name, self._config)[0]).equations)

    def _label(self, name: str) -> str:
        """An edited equation reaches baselines too, which then must not pass for the paper's."""
        return f"{name}, with your edits" if self._edits(name) else name

    def _fit_space(self, name: str, seed: int) -> np.ndarray:
        return _SPACES[name](self._data, self._options.total_dim, seed)

    def _fit(self, config: ConfigDict, seed: int) -> facets.Model:
        with contextlib.redirect_stdout(io.StringIO()):  # The run has said how its data was read.
            data = build_data(self._entities, self._source, config)
        model = facets.fit(jax.random.key(seed), data.words_alone(), options_of(config))
        return select_entities(model, self._scorer.names)

    def _facets_from_lsa(self, seed: int) -> list[Record]:
        """LSA gets the seeds or labels that the model got, and k-means stands for discovery."""
        vectors, scorer, scored = self._space("LSA", seed), self._scorer, []
        if not scorer.triples:
            return []
        named = {
            name: baselines.from_seeds(
                vectors, self._data, [each for each in seeds.values() if each]
            )
            for name, seeds in seed_columns(self._data, getattr(self._options, "seeds", {})).items()
            if any(seeds.values())
        }
        for name, labels in self._data.taught.items():
            named[name] = baselines.from_labels(vectors, labels)
        if len(named) > 1:
            label = "LSA with the labels" if self._data.taught else "LSA with the seeds"
            of_column = {column_key(name): name for name in named}
            scored += scorer.of_facets(label, seed, Facets(named, of_column))
        if len(named) < self._options.experts:
            clusterings = baselines.successive_k_means(vectors, seed)
            spaces = {f"clustering {number}": each for number, each in enumerate(clusterings)}
            scored += scorer.of_facets("Successive k-means", seed, Facets(spaces))
        return scored


# MERGED from experiments/facet_study/scores.py
# Scoring a run of facets: its model, that model's refits with other seeds, and the baselines.


class RunData(NamedTuple):
    entities: Entities  # As they were loaded.
    source: Source
    data: facets.Data  # What the model trained on.
    unseen: Entities  # With only the labels that taught nothing.


def check_settings(config: ConfigDict) -> None:
    options_of(config)
    facet_scores.check_settings(config.evaluation)
    check_baselines(config)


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
    baselines = Baselines(run.entities, run.source, data, config, options, scorer)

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
    tables += task_tables(records + pivots.beside(records))
    tables += verdict_tables(facet_scores.comparisons(records))
    return tables, {
        "scores": facet_scores.by_seed_and_class(records),
        "switches": [switch.to_json() for switch in switches],
        "scored": stored.keys,
    }
