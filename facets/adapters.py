"""Entities' facets as a layer of someone else's flax network."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from embedcore.errors import require
from facets.data import Data, WordVectors, is_matrix
from facets.fitting import fit
from facets.model import Model
from facets.options import Options


class FacetEmbed(nn.Module):
    """Looks up entities' facets: rows [...] to vectors [..., K, d]. An unknown row gives NaN.

    Attributes:
        num_entities: N.
        num_facets: K.
        features: d, the dimensions of each facet.
        embedding_init: Makes the parameter "embedding", [N, K, d].
        trainable: Whether gradients reach it.

    Example:
        >>> layer, rows = FacetEmbed(num_entities=10, num_facets=2, features=3), jnp.array([7])
        >>> layer.apply(layer.init(jax.random.key(0), rows), rows).shape
        (1, 2, 3)
    """

    num_entities: int
    num_facets: int
    features: int
    embedding_init: Callable[..., Any] = nn.initializers.normal(0.1)
    trainable: bool = True

    @classmethod
    def from_model(cls, model: Model, **keywords: Any) -> "FacetEmbed":
        """A layer that starts from a trained model. Row i is `model.entities[i]`."""
        count = len(model.facet_names)
        table = model.vectors.reshape(len(model.entities), count, -1)
        return cls(*table.shape, embedding_init=lambda *_: jnp.asarray(table), **keywords)

    @nn.compact
    def __call__(self, rows: Int[Array, "*batch"]) -> Float[Array, "*batch K d"]:
        shape = (self.num_entities, self.num_facets, self.features)
        table = self.param("embedding", self.embedding_init, shape)
        return jnp.take(table if self.trainable else jax.lax.stop_gradient(table), rows, axis=0)


# MERGED from facets/transformer.py
# Facets as a step of a scikit-learn Pipeline.


class FacetTransformer(TransformerMixin, BaseEstimator):
    """Embeds texts, or rows of counts, with the default recipe. `model_` is the fitted Model.

    The arguments are those of `Options` and `Data`. Seeds and word vectors need words: texts, or a
    DataFrame of counts whose columns they name. `random_state` is as in scikit-learn.
    """

    def __init__(
        self,
        experts: int = 4,
        total_dim: int = 100,
        *,
        seeds: Mapping[str, Sequence[str]] | None = None,
        word_vectors: WordVectors | None = None,
        min_count: int = 2,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.experts = experts
        self.total_dim = total_dim
        self.seeds = seeds
        self.word_vectors = word_vectors
        self.min_count = min_count
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> "FacetTransformer":
        options = Options(experts=self.experts, total_dim=self.total_dim, seeds=self.seeds or {})
        settings: Any = {"min_count": self.min_count, "word_vectors": self.word_vectors}
        if _is_texts(X):
            data = Data.from_texts(X, **settings)
            for of_counts in ("n_features_in_", "feature_names_in_"):
                self.__dict__.pop(of_counts, None)
        else:
            counts = self._counts(X, reset=True)
            data = Data.from_counts(counts, words=self._column_names(), **settings)
        seed = self.random_state
        if not isinstance(seed, numbers.Integral):
            seed = check_random_state(seed).randint(2**31)
        self.model_ = fit(jax.random.key(seed), data, options)  # type: ignore[arg-type]
        return self

    def fit_transform(self, X: Any, y: Any = None) -> np.ndarray:
        """Reads `X` once, so it may be a generator."""
        return self.fit(X, y).model_.vectors.copy()

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        if _is_texts(X):
            return self.model_.transform(X)
        require(
            hasattr(self, "n_features_in_"),
            "transform needs what fit was given: texts, or a matrix with the same columns.",
        )
        column = {name: index for index, name in enumerate(self._column_names())}
        kept = [column[word] for word in self.model_.words]
        return self.model_.transform(self._counts(X, reset=False)[:, kept])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        axes = range(self.model_.facet(0).shape[1])
        names = [f"{facet}:{axis}" for facet in self.model_.facet_names for axis in axes]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _counts(self, X: Any, reset: bool) -> Any:
        least = self.min_count if reset else 1
        counts = validate_data(self, X, reset=reset, accept_sparse="csr", ensure_min_samples=least)
        check_non_negative(counts, "FacetTransformer")
        return counts

    def _column_names(self) -> list[str]:
        return list(map(str, getattr(self, "feature_names_in_", range(self.n_features_in_))))


def _is_texts(X: Any) -> bool:
    """Whether `X` is meant as texts or lists of tokens. Anything else is checked as counts."""
    if len(getattr(X, "shape", ())) == 2:
        return not is_matrix(X)
    if isinstance(X, Iterator | str | Mapping):
        return True
    if not np.iterable(X):
        return False
    cells = (cell for row in X for cell in (row if isinstance(row, list | tuple) else [row]))
    return any(isinstance(cell, str) for cell in cells)
