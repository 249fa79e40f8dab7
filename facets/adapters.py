"""Facets in other libraries: `FacetEmbed` is for flax, and `FacetTransformer` for scikit-learn."""

import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int
from scipy import sparse
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from embedcore.errors import require
from facets.counts import is_matrix
from facets.data import Data, WordVectors
from facets.fitting import fit
from facets.model import Model
from facets.options import Options


class FacetEmbed(nn.Module):
    """A flax layer that looks up entities' facets, from rows [...] to vectors [..., K, d].

    A row beyond the last entity gives NaN.

    Attributes:
        num_entities: N, the number of entities.
        num_facets: K, the number of facets.
        features: d, the dimensions of each facet.
        embedding_init: The initialiser of the parameter "embedding", [N, K, d].
        trainable: Whether gradients reach that parameter.

    Example:
        >>> layer = FacetEmbed(num_entities=10, num_facets=2, features=3)
        >>> rows = jnp.array([7])
        >>> layer.apply(layer.init(jax.random.key(0), rows), rows).shape
        (1, 2, 3)
    """

    num_entities: int
    num_facets: int
    features: int
    embedding_init: Callable[..., Array] = nn.initializers.normal(0.1)
    trainable: bool = True

    @classmethod
    def from_model(cls, model: Model, **keywords: Any) -> "FacetEmbed":
        """Returns a layer that starts from a trained model. Row i is `model.entities[i]`."""
        table = model.vectors.reshape(len(model.entities), len(model.facet_names), -1)
        num_entities, num_facets, features = table.shape

        def trained_vectors(*_key_and_shape: object) -> Array:
            return jnp.asarray(table)

        return cls(num_entities, num_facets, features, embedding_init=trained_vectors, **keywords)

    @nn.compact
    def __call__(self, rows: Int[Array, "*batch"]) -> Float[Array, "*batch K d"]:
        shape = (self.num_entities, self.num_facets, self.features)
        table = self.param("embedding", self.embedding_init, shape)
        if not self.trainable:
            table = jax.lax.stop_gradient(table)
        return jnp.take(table, rows, axis=0)


class FacetTransformer(TransformerMixin, BaseEstimator):
    """A scikit-learn transformer that embeds texts, or rows of counts, by the default method.

    The arguments are those of `Options` and `Data`, and `random_state` is as in scikit-learn. Seeds
    and word vectors refer to words, so they need texts, or a DataFrame of counts whose columns are
    named by their words. After `fit`, `model_` is the trained `Model`.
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

    def fit(self, X: Any, y: object = None) -> "FacetTransformer":
        """Trains a model on `X`, which holds texts or counts. `y` is ignored."""
        options = Options(experts=self.experts, total_dim=self.total_dim, seeds=self.seeds or {})
        if _holds_texts(X):
            data = Data.from_texts(X, min_count=self.min_count, word_vectors=self.word_vectors)
            # An earlier fit on counts would have left these, and they describe only a matrix.
            self.__dict__.pop("n_features_in_", None)
            self.__dict__.pop("feature_names_in_", None)
        else:
            counts = self._checked_counts(X, is_fitting=True)
            data = Data.from_counts(
                counts,
                words=self._column_names(),
                min_count=self.min_count,
                word_vectors=self.word_vectors,
            )
        self.model_ = fit(self._random_key(), data, options)
        return self

    def fit_transform(self, X: Any, y: object = None) -> np.ndarray:
        """Trains a model on `X`, and returns its vectors. `X` may be a generator."""
        return self.fit(X, y).model_.vectors.copy()

    def transform(self, X: Any) -> np.ndarray:
        """Returns the vectors of new texts, or of counts with the columns that `fit` was given."""
        check_is_fitted(self)
        if _holds_texts(X):
            return self.model_.transform(X)
        require(
            hasattr(self, "n_features_in_"),
            "transform needs what fit was given: texts, or a matrix with the same columns.",
        )
        counts = self._checked_counts(X, is_fitting=False)
        # The model lacks the columns that `min_count` dropped.
        column_by_word = {word: column for column, word in enumerate(self._column_names())}
        kept_columns = [column_by_word[word] for word in self.model_.words]
        return self.model_.transform(counts[:, kept_columns])

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Returns a name such as "colour:0" for each column of the output."""
        check_is_fitted(self)
        facet_dim = self.model_.facet(0).shape[1]
        names = []
        for facet in self.model_.facet_names:
            names += [f"{facet}:{axis}" for axis in range(facet_dim)]
        return np.array(names, object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.positive_only = True
        tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _checked_counts(self, X: Any, is_fitting: bool) -> np.ndarray | sparse.csr_array:
        """Checks a matrix as scikit-learn does. When fitting, it also records the columns."""
        counts = validate_data(
            self,
            X,
            reset=is_fitting,
            accept_sparse="csr",
            ensure_min_samples=self.min_count if is_fitting else 1,
        )
        check_non_negative(counts, "FacetTransformer")
        return counts

    def _column_names(self) -> list[str]:
        """Returns the names of the columns that `fit` was given, or else their numbers."""
        names = getattr(self, "feature_names_in_", range(self.n_features_in_))
        return [str(name) for name in names]

    def _random_key(self) -> Array:
        if isinstance(self.random_state, numbers.Integral):
            return jax.random.key(int(self.random_state))
        return jax.random.key(check_random_state(self.random_state).randint(2**31))


def _holds_texts(X: Any) -> bool:
    """Returns whether `X` is meant as texts or as lists of tokens, as opposed to counts."""
    if len(getattr(X, "shape", ())) == 2:
        return not is_matrix(X)
    # An iterator can be read only once. A string or a dict gets the error message for texts.
    if isinstance(X, Iterator | str | Mapping):
        return True
    if not np.iterable(X):
        return False
    for row in X:
        cells = row if isinstance(row, list | tuple) else [row]
        if any(isinstance(cell, str) for cell in cells):
            return True
    return False
