"""How alike two words are, and whether one entails the other. Higher is more so."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from mixtures.bounds import Mixture, component_kls, kl_approx
from mixtures.gaussians import Scalar


def component_cosines(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    def unit(means: Array) -> Array:
        return means * jax.lax.rsqrt(jnp.sum(means**2, -1, keepdims=True) + 1e-30)

    return jnp.matmul(unit(f.means), unit(g.means).T, precision="highest")


SIMILARITIES: dict[str, Callable[[Mixture, Mixture], Scalar]] = {
    "max_cos": lambda f, g: component_cosines(f, g).max(),
    "avg_cos": lambda f, g: component_cosines(f, g).mean(),
    "kl_approx": lambda f, g: -kl_approx(f, g),
    "kl_comp": lambda f, g: -component_kls(f, g).min(),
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


def entailment(f: Mixture, g: Mixture) -> Scalar:
    """From 0 to 1: how related the closest senses are, times how surely f's lies within g's."""
    related = (1 + component_cosines(f, g).max()) / 2
    return related * jax.nn.sigmoid(_CONTAINMENT_SLOPE * containment(f, g))


_CONTAINMENT_SLOPE = 40.0
