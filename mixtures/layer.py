"""Words' mixtures as a layer of a flax network."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from mixtures.gaussians import Mixture
from mixtures.model import Model


class MixtureEmbed(nn.Module):
    """Like `flax.linen.Embed`, but ids [...] give a Mixture with the leading axes [...].

    Attributes:
        words: The size of the vocabulary. An id beyond it gives NaN.
        components: For each word.
        dim: Of each component.
        diagonal: Whether each dimension has its own variance.
        start: Returns the first parameters. By default the means are random.

    Example:
        >>> import jax
        >>> layer, ids = MixtureEmbed(words=9, components=2, dim=4), jnp.array([3, 1, 4])
        >>> layer.apply(layer.init(jax.random.key(0), ids), ids).means.shape
        (3, 2, 4)
    """

    words: int
    components: int
    dim: int
    diagonal: bool = False
    start: Callable[[], Mixture] | None = None

    @classmethod
    def from_model(cls, model: Model) -> "MixtureEmbed":
        """A layer that starts as `model`, and takes the ids of `model.index`."""
        words, components, dim = model.params.means.shape
        diagonal = model.params.log_variances.shape[-1] > 1
        return cls(words, components, dim, diagonal, lambda: model.params)

    @nn.compact
    def __call__(self, ids: Int[Array, "..."]) -> Mixture:
        shape = (self.words, self.components)
        shapes = shape, (*shape, self.dim), (*shape, self.dim if self.diagonal else 1)
        zeros = nn.initializers.zeros
        makers = [zeros, nn.initializers.normal(1 / math.sqrt(self.dim)), zeros]
        if self.start is not None:
            makers = [nn.initializers.constant(field) for field in self.start()]
        tables = map(self.param, Mixture._fields, makers, shapes)
        return Mixture(*(jnp.take(table, ids, axis=0) for table in tables))
