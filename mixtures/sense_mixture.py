"""A word's senses, as a Gaussian mixture over its use vectors, fitted by EM. For one word.

The components share one spherical variance. Beside a background at the origin, a mixture then
raises the log-likelihood of a use in proportion to

    gain = Σ_c p_c·|μ_c|²

EM starts with too many components, and merges two at a time. The number of senses C maximises

    log(gain_C + vagueness) − C·log(2 / (1 + sense_likeness))

So one more sense must explain a fixed share more. Two equally common senses just do that when the
cosine of their means is `sense_likeness`.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from mixtures.options import Options

_FIRST_ROUNDS, _ROUNDS_AFTER_A_MERGE = 6, 2


class Components(NamedTuple):
    shares: Float[Array, " C"]  # p. It is 0 for a component that is not in use.
    means: Float[Array, "C F"]
    noise: Float[Array, " C"]  # The part of |μ|² that is each use's product with itself.


def use_weights(passages: Int[Array, " n"]) -> Float[Array, " n"]:
    """They sum to 1. Uses in one passage are far from independent. A passage of −1 pads."""
    weights = jnp.sum(passages[:, None] == passages, axis=1) ** -0.5 * (passages >= 0)
    return weights / (weights.sum() + 1e-30)


def m_step(
    uses: Float[Array, "n F"], weights: Array, posteriors: Float[Array, "C n"]
) -> Components:
    masses = posteriors * weights
    shares = masses.sum(axis=1)
    masses /= shares[:, None] + 1e-30
    return Components(shares, masses @ uses, masses**2 @ jnp.sum(uses**2, axis=1))


def e_step(
    uses: Float[Array, "n F"], mean_square: Array, senses: Components
) -> Float[Array, "C n"]:
    """It stands for the softmax of `joint_log_probs`, at the variance of greatest likelihood."""
    squares = jnp.sum(senses.means**2, axis=1)
    variance = jnp.maximum(mean_square - senses.shares @ squares, 1e-4) / uses.shape[1]
    logits = (senses.means @ uses.T - squares[:, None] / 2) / variance
    return jax.nn.softmax(logits + jnp.log(senses.shares)[:, None], axis=0)


def gain(senses: Components) -> Float[Array, ""]:
    return senses.shares @ (jnp.sum(senses.means**2, axis=1) - senses.noise)


def criterion(senses: Components, options: Options) -> Float[Array, ""]:
    count, cost = jnp.sum(senses.shares > 0), jnp.log(2 / (1 + options.sense_likeness + 1e-9))
    value = jnp.log(jnp.maximum(gain(senses), 0) + options.vagueness + 1e-9) - count * cost
    return jnp.where(count <= options.components, value, -jnp.inf)


def merged(senses: Components) -> Components:
    """With the two components joined whose joining loses the least gain."""
    p, means, noise = senses
    products = means @ means.T
    squares = jnp.diag(products) - noise
    losses = p[:, None] * p / (p[:, None] + p) * (squares[:, None] + squares - 2 * products)
    is_pair = jnp.triu((p[:, None] > 0) & (p > 0), 1)
    kept, gone = jnp.divmod(jnp.argmin(jnp.where(is_pair, losses, jnp.inf)), len(p))
    mean = (p[kept] * means[kept] + p[gone] * means[gone]) / (p[kept] + p[gone] + 1e-30)
    shares = jnp.where(is_pair.any(), p.at[kept].add(p[gone]).at[gone].set(0), p)
    return Components(
        shares, means.at[kept].set(jnp.where(is_pair.any(), mean, means[kept])), noise
    )


def fit_senses(
    uses: Float[Array, "n F"], weights: Float[Array, " n"], options: Options
) -> Float[Array, "components n"]:
    """Each use's posterior, with the commonest sense first. `uses` are in random order."""
    count, mean_square = options.components + 2, weights @ jnp.sum(uses**2, axis=1)

    def em(posteriors: Array, rounds: int) -> Array:
        def improve(_: Array, own: Array) -> Array:
            return e_step(uses, mean_square, m_step(uses, weights, own))

        return jax.lax.fori_loop(0, rounds, improve, posteriors)

    def fewer(posteriors: Array, _: None) -> tuple[Array, tuple[Array, Array]]:
        senses = m_step(uses, weights, posteriors)
        after = em(e_step(uses, mean_square, merged(senses)), _ROUNDS_AFTER_A_MERGE - 1)
        return after, (criterion(senses, options), posteriors)

    dealt = jax.nn.one_hot(jnp.arange(len(uses)) % count, count, axis=0)
    with jax.default_matmul_precision("highest"):
        values, posteriors = jax.lax.scan(fewer, em(dealt, _FIRST_ROUNDS), length=count)[1]
    best = posteriors[jnp.argmax(values)]
    return best[jnp.argsort(-best @ weights)[: options.components]]
