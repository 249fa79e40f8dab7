"""Shared experts: each is the subspace of one fit that best keeps its own words.

An expert that is fitted alone sees an entity only through its own words. A projection of a shared
fit also knows that "yen" speaks of Japan, and its M-step never reads the cells.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from facets.experts import Expert
from facets.solvers.als import across_devices

_NOISE = 2.0  # A squared singular value of pure noise, in mean squared lengths of a row.
_LEAST_KEPT = 0.02  # Of the last squared singular value, so that no dimension is lost.


class Basis(NamedTuple):
    """A fit U·diag(spectrum)·Vᵀ, with the root of the spectrum on each side."""

    entity_map: Float[Array, "D D"]  # Takes the fit's entity vectors to U·√spectrum.
    word_vectors: Float[Array, "V D"]  # V·√spectrum
    spectrum: Float[Array, " D"]


def principal_basis(single: Expert, weights: Float[Array, " N"]) -> Basis:
    """The singular value decomposition of one expert's product, with weights on its rows."""
    entities, words = single.entity_vectors[0] * jnp.sqrt(weights)[:, None], single.word_vectors[0]
    word_squares, word_axes = principal_axes(words.T @ words)
    stretch = word_axes * jnp.sqrt(word_squares)
    squares, axes = principal_axes(stretch.T @ across_devices(entities.T @ entities) @ stretch)
    roots = squares**0.25
    word_map = word_axes / jnp.sqrt(word_squares) @ axes * roots
    return Basis(stretch @ axes / roots, words @ word_map, roots**2)


def denoised(basis: Basis, row_mass: Float[Array, ""]) -> Basis:
    """The fit with the noise taken off its squared singular values.

    The last dimensions of a small set, or of short texts, are mostly noise. A large set's are far
    above it, and hardly change.
    """
    noise = jnp.minimum(_NOISE * row_mass / basis.spectrum[-1] ** 2, 1 - _LEAST_KEPT)
    kept = jnp.sqrt(1 - noise * (basis.spectrum[-1] / basis.spectrum) ** 2)
    return Basis(
        basis.entity_map * kept**0.5, basis.word_vectors * kept**0.5, basis.spectrum * kept
    )


def project(
    single: Expert, basis: Basis, gate: Float[Array, "K V"], word_mass: Float[Array, " V"]
) -> tuple[Expert, Float[Array, "K D d"], Float[Array, "K V"]]:
    """The M-step: orthonormal Q[k] that maximise Σ_j g[k,j]·|Q[k]ᵀw[j]|².

    Returns the experts, Q, and their ε.
    """
    words, count = basis.word_vectors, len(gate)
    # One matrix at a time: see `als.inverses`.
    _, axes = jax.lax.map(lambda share: principal_axes(share * words.T @ words), gate)
    axes = axes[..., : words.shape[1] // count]
    experts = Expert(
        _through(single.entity_vectors[0], basis.entity_map @ axes),
        _through(words, axes),
        single.entity_biases.repeat(count, 0),
        single.word_biases.repeat(count, 0),
    )
    # The entities' Gram matrix is diag(spectrum), which gives Σ_i prediction·(prediction − 2t).
    stretched = axes * basis.spectrum[:, None]
    slopes = _through(words, axes @ (axes.swapaxes(1, 2) @ stretched) - 2 * stretched)
    mass = jnp.maximum(word_mass, words**2 @ basis.spectrum)
    return experts, axes, mass + jnp.sum(experts.word_vectors * slopes, axis=-1)


def separating_map(axes: np.ndarray, separation: float) -> np.ndarray:
    """M such that `axes` @ M, all experts' Q side by side, is that far towards orthogonal.

    Left alone, every expert takes the strongest directions and none takes the weak ones.
    """
    overlaps, directions = np.linalg.eigh(axes.T.astype(np.float64) @ axes)
    stretches = np.maximum(overlaps, 1e-3) ** (-separation / 2)
    return (directions * stretches @ directions.T).astype(np.float32)


def regress_words(
    word_sums: Callable[[np.ndarray], np.ndarray],
    vectors: np.ndarray,
    count: int,
    word_mass: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The word vectors [K, V, d] that best predict the targets from finished entity vectors.

    `word_sums` multiplies a table [N, D] by the transposed targets. Also returns the share of each
    word's squared targets that each facet leaves, [K, V].
    """
    centred = (vectors - vectors.mean(axis=0)) * vectors.any(axis=1, keepdims=True)
    products = np.stack(np.split(word_sums(centred), count, axis=1))
    grams = np.stack([block.T @ block for block in np.split(centred, count, axis=1)])
    words = products @ np.linalg.pinv(grams, rcond=1e-4, hermitian=True)
    explained = np.einsum("kvd,kvd->kv", words, products) / (word_mass + 1e-12)
    return words, np.clip(1 - explained, 0, 1)


def _through(vectors: Float[Array, "rows D"], maps: Float[Array, "K D d"]) -> Array:
    return jnp.einsum("rp,kpd->krd", vectors, maps)


def principal_axes(gram: Float[Array, "*K D D"]) -> tuple[Array, Array]:
    """Eigenvalues, largest first and above 0, and eigenvectors with signs that rounding keeps."""
    values, vectors = jnp.linalg.eigh(gram)
    values, vectors = values[..., ::-1], vectors[..., ::-1]
    signs = jnp.where(jnp.sum(vectors**3, axis=-2, keepdims=True) < 0, -1, 1)
    return jnp.maximum(values, 1e-7 * values[..., :1] + 1e-20), vectors * signs
