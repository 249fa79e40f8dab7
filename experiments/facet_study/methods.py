"""Every embedding that a study can score, by name."""

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

import facets
from facets import baselines
from facets.evaluation import Embedding

MODEL = "This model"
PRESETS = {"MoEGloVe": facets.Options.paper, "MoEGloVe notebook": facets.Options.notebook}

# From the paper's method to ours. Each step keeps the changes of those before it.
_STEPS: dict[str, dict[str, Any]] = {
    "The paper's method": {},
    "+ ALS on all cells": {"solver": "als", "zero_weight": 1.0, "rounds": 6}
    | {name: getattr(facets.Options, name) for name in ("start_epochs", "expert_epochs")},
    "+ tf-idf, no biases": {"target": "tfidf", "biases": False},
    "+ balanced E-step": {"balanced": True}
    | {name: getattr(facets.Options, name) for name in ("gate_hidden", "gate_epochs")},
    "+ shared fit": {"shared": True},
    "+ entity weights": {"reweight_entities": True},
    "+ denoising": {"denoise": True},
    "+ separated, normalised": {"separation": facets.Options.separation, "normalize": True},
    "+ anchored experts": {"anchored": True, "rounds": facets.Options.rounds},
}
ABLATION = dict(zip(_STEPS, itertools.accumulate(_STEPS.values(), operator.or_), strict=True))
ABLATION["The same, no EM rounds"] = ABLATION["+ anchored experts"] | {"rounds": 0}
ABLATION["The same, one expert"] = ABLATION["+ anchored experts"] | {"experts": 1}

_CLUSTERINGS = {"IncAgg": "agglomerative", "IncHDB": "hdbscan"}
_INCREMENTAL_FACETS = 10


class Methods:
    """Fits with one seed. A space that several methods start from is fitted once."""

    def __init__(
        self, data: facets.Data, options: facets.Options, paper_experts: Sequence[int], seed: int
    ) -> None:
        self._data, self._options, self._seed = data, options, seed
        self._paper_experts = paper_experts
        self._space = functools.cache(self._fit_space)

    def fit(self, options: facets.Options) -> facets.Model:
        return facets.fit(jax.random.key(self._seed), self._data, options)

    def _embedding(self, options: facets.Options) -> Embedding:
        """A rival of the model, which like the other baselines is taught nothing."""
        untaught = dataclasses.replace(self._data, taught={})
        return Embedding.from_model(facets.fit(jax.random.key(self._seed), untaught, options))

    def candidates(self, name: str) -> list[Embedding]:
        """A baseline's embedding, or several among which the tuning rows choose."""
        counts, dim = self._data.counts, self._options.total_dim
        if name in PRESETS:
            paper = functools.partial(PRESETS[name], total_dim=dim)
            return [self._embedding(paper(experts=k)) for k in self._paper_experts]
        if name in ABLATION:
            changes = {"experts": self._options.experts, "total_dim": dim} | ABLATION[name]
            return [self._embedding(facets.Options.paper(**changes))]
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
