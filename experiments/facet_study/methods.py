"""Every embedding that a study can score, by name."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import facets
from facets import baselines
from facets.evaluation import Embedding
from facets.options import AnyOptions

MODEL = "This model"
PRESETS = {"MoEGloVe": facets.Options.paper, "MoEGloVe notebook": facets.Options.notebook}

# The default, with each part left out in turn.
ABLATION: dict[str, dict[str, Any]] = {
    "No entity weights": {"reweight_entities": False},
    "No denoising": {"denoise": False},
    "No context": {"context_weight": 0.0},
    "No rivals": {"rival_ridge": 1e9},
    "No topic facet": {"complete": 0.0},
    "No EM rounds": {"rounds": 0},
    "No flattening": {"named_flattening": 0.0, "discovered_flattening": 0.0},
    "No normalising": {"normalize": False},
}

_CLUSTERINGS = {"IncAgg": "agglomerative", "IncHDB": "hdbscan"}
_INCREMENTAL_FACETS = 10


class Methods:
    """Fits with one seed. A space that several methods start from is fitted once."""

    def __init__(
        self, data: facets.Data, options: AnyOptions, paper_experts: Sequence[int], seed: int
    ) -> None:
        self._data, self._options, self._seed = data, options, seed
        self._paper_experts = paper_experts
        self._space = functools.cache(self._fit_space)

    def fit(self, options: AnyOptions) -> facets.Model:
        return facets.fit(jax.random.key(self._seed), self._data, options)

    def _embedding(self, options: AnyOptions) -> Embedding:
        """A rival of the model, which like the other baselines is taught nothing."""
        key = jax.random.key(self._seed)
        return Embedding.from_model(facets.fit(key, self._data.words_alone(), options))

    def candidates(self, name: str) -> list[Embedding]:
        """A baseline's embedding, or several among which the tuning rows choose."""
        counts, dim = self._data.counts, self._options.total_dim
        if name in PRESETS:
            paper = functools.partial(PRESETS[name], total_dim=dim)
            return [self._embedding(paper(experts=k)) for k in self._paper_experts]
        if name in ABLATION:
            options = dataclasses.replace(self._options, **ABLATION[name])
            return [Embedding.from_model(self.fit(options))]
        if name == "LSA blocks":
            return [Embedding.from_vectors(self._space("LSA"), counts, self._options.experts)]
        if name.startswith("Inc"):
            space, clustering = self._space(name[6:]), _CLUSTERINGS[name[:6]]
            rotated = baselines.incremental_facets(
                space, self._data, clustering, _INCREMENTAL_FACETS, self._seed
            )
            return [Embedding.from_vectors(rotated, counts, _INCREMENTAL_FACETS)]
        return [Embedding.from_vectors(self._space(name), counts)]

    def _fit_space(self, name: str) -> np.ndarray:
        spaces: dict[str, Callable[..., np.ndarray]] = {
            "GloVe": baselines.glove,
            "GloVe Adagrad": functools.partial(baselines.glove, solver="adagrad"),
            "MDS": baselines.mds,
            "LSA": baselines.lsa,
        }
        return spaces[name](self._data, self._options.total_dim, self._seed)
