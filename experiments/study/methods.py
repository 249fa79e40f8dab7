"""Every embedding that a study can score, by name."""

import functools
from collections.abc import Sequence

import jax
import numpy as np

import facets
from facets import baselines
from facets.evaluation import Embedding

MODEL = "This model"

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

    def candidates(self, name: str) -> list[Embedding]:
        """A baseline's embedding, or several among which the tuning rows choose."""
        counts, dim = self._data.counts, self._options.total_dim
        if name == "MoEGloVe":
            paper = functools.partial(facets.Options.paper, total_dim=dim)
            return [Embedding.from_model(self.fit(paper(experts=k))) for k in self._paper_experts]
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
        method = {"GloVe": baselines.glove, "MDS": baselines.mds, "LSA": baselines.lsa}[name]
        return method(self._data, self._options.total_dim, self._seed)
