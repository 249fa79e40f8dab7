"""Small pieces of linear algebra in JAX, which both models use."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def unit(vectors: Float[Array, "*rows D"]) -> Float[Array, "*rows D"]:
    """Of length 1. Zero vectors stay zero."""
    return vectors * jax.lax.rsqrt(jnp.sum(vectors**2, axis=-1, keepdims=True) + 1e-20)


def principal_axes(gram: Float[Array, "D D"]) -> tuple[Float[Array, " D"], Float[Array, "D D"]]:
    """Eigenvalues, largest first and above 0, and eigenvectors with signs that rounding keeps.

    Use `lax.map` for many: a batched LAPACK call can hang when CPU devices hold every thread.
    """
    values, vectors = jnp.linalg.eigh(gram)
    values, vectors = values[::-1], vectors[:, ::-1]
    signs = jnp.where(jnp.sum(vectors**3, axis=0) < 0, -1, 1)
    return jnp.maximum(values, 1e-7 * values[0] + 1e-20), vectors * signs


def ridge_inverse(gram: Float[Array, "D D"], ridge: float | Array) -> Float[Array, "D D"]:
    return jnp.linalg.inv(gram + (ridge + 1e-12) * jnp.eye(len(gram), dtype=gram.dtype))
