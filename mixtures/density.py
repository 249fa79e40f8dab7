"""A mixture as a distribution: its density, and draws from it."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax.nn import log_softmax, logsumexp
from jaxtyping import Array, Float

from embedcore.errors import require
from mixtures.bounds import Mixture, components
from mixtures.gaussians import LOG_2PI, Scalar


def joint_log_probs(f: Mixture, x: Float[Array, "... D"]) -> Float[Array, "... C"]:
    """log p_i·N(x; μ_i, Σ_i) for each component. Its softmax is Bayes' rule."""
    (means, log_variances), x = components(f), jnp.asarray(x)
    dim = means.shape[-1]
    require(x.shape[-1:] == (dim,), f"x must have the shape [..., {dim}], not {x.shape}.")
    deviance = LOG_2PI + log_variances + (x[..., None, :] - means) ** 2 * jnp.exp(-log_variances)
    return log_softmax(f.logits) - 0.5 * deviance.sum(-1)


def log_prob(f: Mixture, x: Float[Array, "... D"]) -> Scalar:
    """The log density: log f(x) = log Σ_i p_i·N(x; μ_i, Σ_i).

    Args:
        f: A mixture of C components in D dimensions. Its leading axes broadcast with those of `x`.
        x: Points, [..., D].

    Example:
        >>> f = Mixture(jnp.zeros(1), jnp.zeros((1, 1)), jnp.zeros((1, 1)))
        >>> print(f"{log_prob(f, jnp.zeros(1)):.3f}")
        -0.919
    """
    return logsumexp(joint_log_probs(f, x), axis=-1)


def sample(key: Array, f: Mixture, shape: int | Sequence[int] = ()) -> Float[Array, "... D"]:
    """Draws a component i by its weight p_i, then a point from N(μ_i, Σ_i).

    Args:
        key: A JAX random key.
        f: A mixture of C components in D dimensions.
        shape: How many draws. The result is [*shape, D], or [*shape, *words, D] if `f` has the
            leading axes `words`.

    Example:
        >>> f = Mixture(jnp.zeros(2), jnp.eye(2, 3), jnp.zeros((2, 1)))
        >>> sample(jax.random.key(0), f, (5,)).shape
        (5, 3)
    """
    shape = (*((shape,) if isinstance(shape, int) else shape), *jnp.shape(f.logits)[:-1])
    component_key, noise_key = jax.random.split(key)
    chosen = jax.random.categorical(component_key, jnp.asarray(f.logits), shape=shape)

    def of_chosen(field: Array) -> Array:
        field = jnp.expand_dims(field, range(len(shape) + 2 - field.ndim))
        return jnp.take_along_axis(field, chosen[..., None, None], axis=-2)[..., 0, :]

    mean, log_variance = map(of_chosen, components(f))
    return mean + jnp.exp(log_variance / 2) * jax.random.normal(noise_key, mean.shape, mean.dtype)
