"""Entities' facets as a layer of someone else's flax network."""

from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from facets.model import Model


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
