"""How alike two words are, and whether one entails the other. Higher is more so."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from embedcore.errors import require
from mixtures.bounds import Mixture, component_kls, kl_approx
from mixtures.gaussians import Scalar

_CONTAINMENT_SLOPE = 40.0


def _unit(means: Array) -> Array:
    return means * jax.lax.rsqrt(jnp.sum(means**2, -1, keepdims=True) + 1e-30)


def component_cosines(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    return jnp.matmul(_unit(f.means), _unit(g.means).T, precision="highest")


def mean_cosine(f: Mixture, g: Mixture) -> Scalar:
    """The cosine between Σ_i p_i·μ_i and Σ_j q_j·μ_j."""
    first, second = (jnp.sum(jax.nn.softmax(m.logits)[:, None] * m.means, 0) for m in (f, g))
    return jnp.sum(_unit(first) * _unit(second))


SIMILARITIES: dict[str, Callable[[Mixture, Mixture], Scalar]] = {
    "max_cos": lambda f, g: component_cosines(f, g).max(),
    "avg_cos": lambda f, g: component_cosines(f, g).mean(),
    "kl_approx": lambda f, g: -kl_approx(f, g),
    "kl_comp": lambda f, g: -component_kls(f, g).min(),
    "mean_cos": mean_cosine,
}


def containment(f: Mixture, g: Mixture) -> Scalar:
    """From −1 to 1, and above 0 if f's sense lies within g's rather than around it.

    With a and b the two senses whose means are closest, it is
    (KL(b ‖ a) − KL(a ‖ b)) / (KL(b ‖ a) + KL(a ‖ b)).
    """
    closest = component_cosines(f, g).argmax()
    inside = component_kls(f, g).ravel()[closest]
    outside = component_kls(g, f).T.ravel()[closest]
    return (outside - inside) / (outside + inside + 1e-30)


def entailment(f: Mixture, g: Mixture, slope: float = _CONTAINMENT_SLOPE) -> Scalar:
    """From 0 to 1: how related the closest senses are, times how surely f's lies within g's."""
    related = (1 + component_cosines(f, g).max()) / 2
    return related * jax.nn.sigmoid(slope * containment(f, g))


def split_entailment(f: Mixture, g: Mixture) -> Scalar:
    """The variances of split words differ three times as much, so the slope is a third."""
    return entailment(f, g, _CONTAINMENT_SLOPE / 3)


def in_pairs(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Any:
    """A float for two mixtures, or an array if either has a leading axis."""
    sizes = [len(m.logits) for m in (f, g) if m.logits.ndim > 1]
    require(len(set(sizes)) < 2, f"The lists to pair have {' and '.join(map(str, sizes))} words.")
    size = sizes[0] if sizes else 1

    def filled(m: Mixture) -> Mixture:
        # To a power of two, so that few batch sizes are ever compiled.
        skipped, count = m.logits.ndim - 1, 1 << size.bit_length()
        return Mixture(*(np.resize(field, (count, *field.shape[skipped:])) for field in m))

    result = np.asarray(_each_pair(score, filled(f), filled(g)))[:size]
    return result if sizes else float(result[0])


@functools.partial(jax.jit, static_argnums=0)
def _each_pair(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Array:
    return jax.vmap(score)(f, g)
