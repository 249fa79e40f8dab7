"""What a model of facets is compared with: a single space, or any config."""

import contextlib
import functools
import io
from collections.abc import Callable

import jax
import numpy as np
from ml_collections import ConfigDict

import facets
from configs import methods
from configs.facet_settings import options_of
from embedcore.equations import edits
from embedcore.errors import require
from embedcore.io.described import Entities
from embedcore.io.tables import column_key
from experiments.data.cache import digest
from experiments.data.sources import Source
from experiments.facet_study import teaching
from experiments.facet_study.inputs import build_data
from experiments.runs.recorded import plain
from experiments.scoring.facet_scores import Facets, Scorer
from experiments.scoring.records import Record
from facets import baselines, equations
from facets.baselines import switching
from facets.editing import with_rows
from facets.evaluation import Embedding
from facets.options import AnyOptions
from facets.seeds import seed_columns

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


def check_settings(config: ConfigDict) -> None:
    for name in config.evaluation.baselines:
        if name not in _NOT_CONFIGS:
            _candidates(name, config)


def _candidates(name: str, run: ConfigDict) -> list[ConfigDict]:
    """The baseline's config, with the run's dimensions and any data settings that the run changed.

    For a paper's method there is one for each of `evaluation.paper_experts`.
    """
    is_papers = name in methods.OF_FACETS
    require(
        is_papers or ".py" in str(name),
        f"Each of evaluation.baselines is a config file, or one of "
        f"{', '.join([*_NOT_CONFIGS, *methods.OF_FACETS])}, not {name!r}.",
    )
    usual, dim, candidates = methods.preset("wiki.py"), options_of(run).total_dim, []
    for experts in (run.evaluation.paper_experts if is_papers else ()) or [None]:
        config = methods.preset(methods.OF_FACETS[name]) if is_papers else methods.load_config(name)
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
        candidates.append(teaching.resolved(config))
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
            return edits((*equations.OF_GLOVE, *equations.OF_EXPERTS)) if "GloVe" in name else ""
        return edits(options_of(_candidates(name, self._config)[0]).equations)

    def _label(self, name: str) -> str:
        """An edited equation reaches baselines too, which then must not pass for the paper's."""
        return f"{name}, with your edits" if self._edits(name) else name

    def _fit_space(self, name: str, seed: int) -> np.ndarray:
        return _SPACES[name](self._data, self._options.total_dim, seed)

    def _fit(self, config: ConfigDict, seed: int) -> facets.Model:
        with contextlib.redirect_stdout(io.StringIO()):  # The run has said how its data was read.
            data = build_data(self._entities, self._source, config)
        model = facets.fit(jax.random.key(seed), data.words_alone(), options_of(config))
        return with_rows(model, [model._entity_rows[name] for name in self._scorer.names])

    def _facets_from_lsa(self, seed: int) -> list[Record]:
        """LSA gets the seeds or labels that the model got, and k-means stands for discovery."""
        vectors, scorer, scored = self._space("LSA", seed), self._scorer, []
        if not scorer.triples:
            return []
        named = {
            name: switching.from_seeds(
                vectors, self._data, [each for each in seeds.values() if each]
            )
            for name, seeds in seed_columns(self._data, getattr(self._options, "seeds", {})).items()
            if any(seeds.values())
        }
        for name, labels in self._data.taught.items():
            named[name] = switching.from_labels(vectors, labels)
        if len(named) > 1:
            label = "LSA with the labels" if self._data.taught else "LSA with the seeds"
            of_column = {column_key(name): name for name in named}
            scored += scorer.of_facets(label, seed, Facets(named, of_column))
        if len(named) < self._options.experts:
            clusterings = switching.successive_k_means(vectors, seed)
            spaces = {f"clustering {number}": each for number, each in enumerate(clusterings)}
            scored += scorer.of_facets("Successive k-means", seed, Facets(spaces))
        return scored
