"""The balanced E-step, which keeps the gate confident and every expert at work.

Taken literally the E-step leaves the gate nearly uniform, because most words are rare and have
tiny errors under every expert. Here `weights` is each word's share of the data, and sums to 1.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from facets.gate import unit

_ERROR_SHARPNESS = 3.0  # Logits per standard deviation of a word's errors.
_CLUSTER_SHARPNESS = 10.0  # Logits per unit of cosine to a cluster's centre.
_SEED_SHARPNESS = 25.0  # Likewise, to the centre of a facet's seeds.
_SEED_REACH = 0.75  # A word is drawn in from this share of the seeds' own cosine.
_ITERATIONS = 20


def even_loads(
    logits: Float[Array, "K V"], weights: Float[Array, " V"], free: Bool[Array, " K"]
) -> Float[Array, "K V"]:
    """softmax(logits + biases), with Sinkhorn's biases: `free` experts get equal weight."""
    odds = jax.nn.softmax(logits, axis=0) + 1e-12

    def rescale(_: Array, scales: Float[Array, " K"]) -> Float[Array, " K"]:
        wanted = -jnp.log(odds @ (weights / (scales @ odds)))
        return jnp.exp(free * (wanted - jnp.sum(free * wanted) / jnp.maximum(free.sum(), 1)))

    scales = jax.lax.fori_loop(0, _ITERATIONS, rescale, jnp.ones(len(odds), odds.dtype))
    return scales[:, None] * odds / (scales @ odds)


def cluster_logits(
    logits: Float[Array, "K V"],
    vectors: Float[Array, "V P"],
    weights: Float[Array, " V"],
    seeds: Bool[Array, "K V"],
) -> Float[Array, "K V"]:
    """Soft spherical k-means on word vectors, from `logits`. A seeded centre stays put."""
    points = unit(vectors - weights @ vectors)

    def refine(_: Array, logits: Float[Array, "K V"]) -> Float[Array, "K V"]:
        members = jax.nn.softmax(logits, axis=0) * weights
        members = jnp.where(seeds.any(axis=1, keepdims=True), seeds, members)
        return _CLUSTER_SHARPNESS * unit(members @ points) @ points.T

    return jax.lax.fori_loop(0, _ITERATIONS, refine, logits)


def error_logits(errors: Float[Array, "K V"]) -> Float[Array, "K V"]:
    """−ε, standardised per word, so that a rare word chooses as firmly as a common one."""
    return -_ERROR_SHARPNESS * (errors - errors.mean(axis=0)) / (errors.std(axis=0) + 1e-6)


def balanced_responsibilities(
    logits: Float[Array, "K V"],
    vectors: Float[Array, "V P"],
    weights: Float[Array, " V"],
    seeds: Bool[Array, "K V"],
) -> Float[Array, "K V"]:
    """What the gate learns from: S times each word's weight.

    A seeded facet takes the words near its seeds, however few, and the seeds never leave it.
    """
    cosines = unit(seeds @ vectors) @ unit(vectors).T
    of_seeds = jnp.sum(seeds * cosines, axis=1) / jnp.maximum(seeds.sum(axis=1), 1)
    attraction = _SEED_SHARPNESS * (cosines - _SEED_REACH * of_seeds[:, None])
    responsibilities = even_loads(logits + attraction, weights, ~seeds.any(axis=1)) * weights
    return jnp.where(seeds.any(axis=0), seeds * weights.max(), responsibilities)
