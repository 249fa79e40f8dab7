"""The balanced E-step, which keeps the gate confident and every expert at work.

Taken literally the E-step leaves the gate nearly uniform, because most words are rare and have
tiny errors under every expert. Here `weights` is each word's share of the data, and sums to 1.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from facets.batch import Batch
from facets.gate import gate_logits, unit
from facets.options import Options
from facets.solvers.projection import Basis
from facets.training.state import State

_ERROR_SHARPNESS = 3.0  # Logits per standard deviation of a word's errors.
_CLUSTER_SHARPNESS = 10.0  # Logits per unit of cosine to a cluster's centre.
_SEED_SHARPNESS = 25.0  # Likewise, to a facet's seeds.
_NEAR_A_SEED = 0.6  # A cosine.
_NEAR_THE_CENTRE = 0.75  # A share of the seeds' own cosine to their centre.
_ITERATIONS = 20


def e_step(state: State, batch: Batch, options: Options) -> Float[Array, "K V"]:
    """The gate's targets: from k-means in the first round, and from the errors after it."""
    context = (state.gate_inputs, state.word_weights, batch.seeds)
    module = options.gate and options.gate(len(state.gate))
    logits = jax.lax.cond(
        state.epoch == options.start_epochs,
        lambda: cluster_logits(gate_logits(state.gate_params, state.gate_inputs, module), *context),
        lambda: error_logits(state.errors),
    )
    seed_count = sum(map(len, options.seeds.values()))
    return balanced_responsibilities(logits, *context, seed_count) * len(state.gate_inputs)


def word_weights(basis: Basis) -> Float[Array, " V"]:
    """Each word's share of the starting fit."""
    lengths = jnp.sum(basis.word_vectors**2, axis=1) + 1e-20
    return lengths / lengths.sum()


def relative(errors: Float[Array, "K V"], mass: Float[Array, " V"]) -> Float[Array, "K V"]:
    """ε as a share of each word's squared targets."""
    return (errors + 1e-6) / (mass + 1e-6)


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
    seed_count: int,
) -> Float[Array, "K V"]:
    """What the gate learns from: S times each word's weight.

    A seeded facet takes the words near its seeds, however few, and the seeds never leave it.
    """
    attraction = _SEED_SHARPNESS * _nearness(unit(vectors), seeds, seed_count)
    responsibilities = even_loads(logits + attraction, weights, ~seeds.any(axis=1)) * weights
    return jnp.where(seeds.any(axis=0), seeds * weights.max(), responsibilities)


def _nearness(points: Float[Array, "V P"], seeds: Bool[Array, "K V"], count: int) -> Array:
    """[K, V]: above 0 for a word near one of a facet's seeds, or near their centre."""
    if not count:
        return jnp.zeros(())
    facets, words = jnp.nonzero(seeds, size=count)
    to_a_seed = jax.ops.segment_max(points[words] @ points.T, facets, len(seeds))
    to_centre = unit(seeds @ points) @ points.T
    of_seeds = jnp.sum(seeds * to_centre, axis=1) / jnp.maximum(seeds.sum(axis=1), 1)
    # Scattered seeds have a vague centre, which must not draw in everything.
    reach = _NEAR_THE_CENTRE * jnp.maximum(of_seeds, _NEAR_A_SEED)
    nearness = jnp.maximum(to_a_seed - _NEAR_A_SEED, to_centre - reach[:, None])
    return jnp.where(seeds.any(axis=1, keepdims=True), nearness, 0)
