"""How alike two words are, and whether one entails the other. Higher is more so."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from embedcore.errors import require
from embedcore.linalg import unit
from mixtures.bounds import Mixture, component_kls, kl_approx, kl_variational
from mixtures.gaussians import Gaussian, Scalar, gaussian_kl

_BATCH = 512  # Lists of any length are scored in batches of one size, which compiles once.


def component_cosines(f: Mixture, g: Mixture) -> Float[Array, "i j"]:
    return jnp.matmul(unit(f.means), unit(g.means).T, precision="highest")


def mean_cosine(f: Mixture, g: Mixture) -> Scalar:
    """The cosine between Σ_i p_i·μ_i and Σ_j q_j·μ_j."""
    first, second = (jnp.sum(jax.nn.softmax(m.logits)[:, None] * m.means, 0) for m in (f, g))
    return jnp.sum(unit(first) * unit(second))


SIMILARITIES: dict[str, Callable[[Mixture, Mixture], Scalar]] = {
    "max_cos": lambda f, g: component_cosines(f, g).max(),
    "avg_cos": lambda f, g: component_cosines(f, g).mean(),
    "kl_approx": lambda f, g: -kl_approx(f, g),
    "kl_comp": lambda f, g: -component_kls(f, g).min(),
    "kl_variational": lambda f, g: -kl_variational(f, g),
    "mean_cos": mean_cosine,
}


def containment(a: Gaussian, b: Gaussian) -> Scalar:
    """(KL(b ‖ a) − KL(a ‖ b)) / (KL(b ‖ a) + KL(a ‖ b)): above 0 if `a` lies within `b`."""
    inside, outside = gaussian_kl(a, b), gaussian_kl(b, a)
    return (outside - inside) / (outside + inside + 1e-6)


def closest_containment(f: Mixture, g: Mixture) -> Scalar:
    """Of the two senses whose means are closest."""
    i, j = jnp.divmod(component_cosines(f, g).argmax(), len(g.logits))
    return containment(*(Gaussian(m.means[at], m.log_variances[at]) for m, at in ((f, i), (g, j))))


def in_pairs(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Any:
    """A float for two mixtures, or an array if either has a leading axis."""
    sizes = [len(m.logits) for m in (f, g) if m.logits.ndim > 1]
    require(len(set(sizes)) < 2, f"The lists to pair have {' and '.join(map(str, sizes))} words.")
    size = sizes[0] if sizes else 1

    def filled(m: Mixture) -> Mixture:
        skipped, count = m.logits.ndim - 1, 1 if size == 1 else -(-size // _BATCH) * _BATCH
        return Mixture(*(np.resize(field, (count, *field.shape[skipped:])) for field in m))

    both = filled(f), filled(g)
    parts = (
        jax.tree.map(lambda x, at=at: x[at : at + _BATCH], both) for at in range(0, size, _BATCH)
    )
    result = np.concatenate(
        [np.zeros(0, np.float32), *(_each_pair(score, *each) for each in parts)]
    )
    result = result[:size]
    return result if sizes else float(result[0])


@functools.partial(jax.jit, static_argnums=0)
def _each_pair(score: Callable[[Mixture, Mixture], Scalar], f: Mixture, g: Mixture) -> Array:
    return jax.vmap(score)(f, g)
