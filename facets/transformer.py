"""Facets as a step of a scikit-learn Pipeline."""

from collections.abc import Mapping, Sequence
from typing import Any

import jax
import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from embedcore.errors import require
from facets.data import Data, WordVectors, checked_counts
from facets.options import Options
from facets.training.fitting import fit


class FacetTransformer(TransformerMixin, BaseEstimator):
    """Embeds texts, or rows of counts, with the default recipe. `model_` is the fitted Model.

    The arguments are those of `Options` and `Data`. Seeds and word vectors need texts, since a
    matrix's columns have no names.
    """

    def __init__(
        self,
        experts: int = 4,
        total_dim: int = 100,
        *,
        seeds: Mapping[str, Sequence[str]] | None = None,
        word_vectors: WordVectors | None = None,
        min_count: int = 2,
        random_state: int = 0,
    ) -> None:
        self.experts = experts
        self.total_dim = total_dim
        self.seeds = seeds
        self.word_vectors = word_vectors
        self.min_count = min_count
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "FacetTransformer":
        options = Options(experts=self.experts, total_dim=self.total_dim, seeds=self.seeds or {})
        if _is_matrix(X):
            data = Data.from_counts(X, min_count=self.min_count)
            self.n_features_in_ = np.shape(X)[1]
        else:
            data = Data.from_texts(X, min_count=self.min_count, word_vectors=self.word_vectors)
        self.model_ = fit(jax.random.key(self.random_state), data, options)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if not _is_matrix(X):
            return self.model_.transform(X)
        counts = checked_counts(X)
        require(
            counts.shape[1] == getattr(self, "n_features_in_", None),
            "transform needs what fit was given: texts, or a matrix with the same columns.",
        )
        return self.model_.transform(counts[:, [int(word) for word in self.model_.words]])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        axes = range(self.total_dim // self.experts)
        names = [f"{facet}:{axis}" for facet in self.model_.facet_names for axis in axes]
        return np.array(names, object)


def _is_matrix(X: Any) -> bool:
    return len(getattr(X, "shape", ())) == 2
