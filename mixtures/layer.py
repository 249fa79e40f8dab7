"""A flax layer that looks up words' mixtures, for use in a network of your own."""

import math
from collections.abc import Callable

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Int

from mixtures.gaussians import Mixture
from mixtures.model import Model


class MixtureEmbed(nn.Module):
    """A layer like `flax.linen.Embed`, but ids [...] give a Mixture with the leading axes [...].

    Attributes:
        words: The size of the vocabulary. An id beyond it gives NaN.
        components: The number of components for each word.
        dim: The dimensions of each component.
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
        """Returns a layer that starts as `model`, and takes its ids from `model.index`."""
        words, components, dim = model.params.means.shape
        return cls(
            words=words,
            components=components,
            dim=dim,
            diagonal=model.params.log_variances.shape[-1] > 1,
            start=lambda: model.params,
        )

    @nn.compact
    def __call__(self, ids: Int[Array, "..."]) -> Mixture:
        """Looks up the mixture of each word id."""
        if self.start is None:
            init_logits = nn.initializers.zeros
            init_means = nn.initializers.normal(1 / math.sqrt(self.dim))
            init_log_variances = nn.initializers.zeros
        else:
            start = self.start()
            init_logits = nn.initializers.constant(start.logits)
            init_means = nn.initializers.constant(start.means)
            init_log_variances = nn.initializers.constant(start.log_variances)

        shape = (self.words, self.components)
        variance_count = self.dim if self.diagonal else 1
        logits = self.param("logits", init_logits, shape)
        means = self.param("means", init_means, (*shape, self.dim))
        log_variances = self.param("log_variances", init_log_variances, (*shape, variance_count))
        return Mixture(
            logits=jnp.take(logits, ids, axis=0),
            means=jnp.take(means, ids, axis=0),
            log_variances=jnp.take(log_variances, ids, axis=0),
        )
