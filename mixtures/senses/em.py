"""A word's senses, as a Gaussian mixture over its use vectors, fitted by EM. For one word.

The components share one spherical variance, and their means one length, so that a vague sense does
not attract every unusual use. The word has the most senses that are all apart:

    likeness(c, d) < sense_likeness,   for every two senses c and d

EM starts with too many components, and goes on after each merging of the two most alike.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from embedcore.device_arrays import l2_normalize
from mixtures.options import Options

_SPARE_COMPONENTS = 3
_FIRST_ROUNDS, _ROUNDS_A_MERGE = 4, 2  # More gain little, and take their time.


class Components(NamedTuple):
    shares: Float[Array, " C"]  # p. It is 0 for a component that is not in use.
    averages: Float[Array, "C F"]  # Of each one's uses.
    noise: Float[Array, " C"]  # The part of |average|² that is each use's product with itself.

    @property
    def means(self) -> Float[Array, "C F"]:
        """Those of greatest likelihood, among means of one length."""
        return self.shares @ jnp.linalg.norm(self.averages, axis=1) * l2_normalize(self.averages)


def use_weights(passages: Int[Array, " n"]) -> Float[Array, " n"]:
    """Each passage counts once, as its uses are far from independent. A passage of −1 pads."""
    weights = (passages >= 0) / jnp.sum(passages[:, None] == passages, axis=1)
    return weights / (weights.sum() + 1e-30)


def m_step(
    uses: Float[Array, "n F"], weights: Array, posteriors: Float[Array, "C n"]
) -> Components:
    """For uses of length 1."""
    masses = posteriors * weights
    shares = masses.sum(axis=1)
    masses /= shares[:, None] + 1e-30
    return Components(shares, masses @ uses, jnp.sum(masses**2, axis=1))


def e_step(uses: Float[Array, "n F"], senses: Components) -> Float[Array, "C n"]:
    """It stands for the softmax of `joint_log_probs`, at the variance of greatest likelihood."""
    means = senses.means
    variance = jnp.maximum(1 - senses.shares @ jnp.sum(means**2, axis=1), 1e-4) / uses.shape[1]
    return jax.nn.softmax(means @ uses.T / variance + jnp.log(senses.shares)[:, None], axis=0)


def likeness(senses: Components, options: Options) -> Float[Array, "C C"]:
    """The cosine of each two senses, above the diagonal, under a prior that they are one.

    The prior adds to each sense a share `sense_prior` of the word's average use m, and to every
    product vagueness⁴/|m|². So a rare sense must differ more to stand apart, and so must those of
    a word like "the", which occurs anywhere.
    """
    p, averages, noise = senses
    own, products = p / (p + options.sense_prior + 1e-30), averages @ averages.T - jnp.diag(noise)
    shrunk = jnp.diag(own) + jnp.outer(1 - own, p)
    common = options.vagueness**4 / jnp.maximum(p @ products @ p, 1e-4)
    products = shrunk @ products @ shrunk.T + common
    lengths = jnp.sqrt(jnp.maximum(jnp.diag(products), 1e-6))
    is_pair = jnp.triu((p[:, None] > 0) & (p > 0), 1)
    return jnp.where(is_pair, products / lengths / lengths[:, None], -jnp.inf)


def fit_senses(
    uses: Float[Array, "n F"], weights: Float[Array, " n"], options: Options, spread: Any = 1.0
) -> Float[Array, "components n"]:
    """Each use's posterior, with the commonest sense first. `uses` are in random order.

    `spread` scales the cosine distance that parts two senses, for an encoder that sees the word
    itself and so puts all of its uses close together.
    """
    count = options.components + _SPARE_COMPONENTS

    def em_round(_: Any, senses: Components) -> Components:
        return m_step(uses, weights, e_step(uses, senses))

    def are_too_many(senses: Components) -> Array:
        are_alike = 1 - likeness(senses, options).max() <= spread * (1 - options.sense_likeness)
        return are_alike | (jnp.sum(senses.shares > 0) > options.components)

    def merge(senses: Components) -> Components:
        kept, gone = jnp.divmod(likeness(senses, options).argmax(), count)
        joined = jnp.eye(count).at[kept, gone].set(1).at[gone, gone].set(0) * senses.shares
        shares = joined.sum(axis=1)
        averages = joined @ senses.averages / (shares[:, None] + 1e-30)
        merged = senses._replace(shares=shares, averages=averages)
        return jax.lax.fori_loop(0, _ROUNDS_A_MERGE, em_round, merged)

    with jax.default_matmul_precision("highest"):
        dealt = m_step(uses, weights, jax.nn.one_hot(jnp.arange(len(uses)) % count, count, axis=0))
        senses = jax.lax.fori_loop(0, _FIRST_ROUNDS, em_round, dealt)
        posteriors = e_step(uses, jax.lax.while_loop(are_too_many, merge, senses))
    return posteriors[jnp.argsort(-posteriors @ weights)[: options.components]]
