"""The default recipe: each expert grows from an anchor, and takes the words that it alone explains.

    entity     e[k,i] = Σ_j t[i,j]·w[k,j], evened in length, plus the starting fit's estimate of it
    centroid   m[k,j] = the mean of e[k,i] over word j's entities, less the other facets' estimate
    error      ε[k,j] = β·(1 − |m[k,j]| − γ·nearness[k,j])
    E-step     S[k,j] ∝ g[k,j]·exp(−ε[k,j]), beside a background that takes the words of no facet
    M-step     w[k,j] = anchor[k,j] + S[k,j]·m[k,j], and the gate g learns S

A word whose entities agree in a facet has a long centroid there. Most jeans are blue, but the kind
facet predicts that already, so "jeans" stays out of the colour facet.

A round lowers no one objective, because each expert's centroids depend on the other experts. It is
a fixed-point iteration, and `Model.converged` says whether the words have stopped moving.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from facets.batch import Batch
from facets.encoder import EXPERT_SOFTNESS
from facets.experts import e_step as posterior
from facets.gate import unit
from facets.options import Options
from facets.solvers.als import across_devices
from facets.solvers.projection import Basis, denoised
from facets.solvers.ragged import Rows
from facets.training import start
from facets.training.anchors import make_anchors, of_unit_mass
from facets.training.state import Growth, State

_SHARPNESS = 10.0  # β
_ANCHORING = 0.3  # γ
_BACKGROUND = 0.3  # A word with a centroid of this length is as likely to be in no facet.
_PRIOR_CELLS = 30.0  # A centroid counts so many more entities at zero, which shrinks rare words'.
_GROWTH = 1.2  # The weight of the words that an expert took, beside its anchor.
_CONTEXT = 0.5  # The weight of the starting fit's estimate, by which "yen" speaks of Japan.
_CONTEXT_RIDGE = 0.1
_DENOISING = 0.75  # The power of its denoising factor by which a dimension of the context shrinks.
_OTHERS_RIDGE = 0.03


def begin(state: State, batch: Batch, options: Options) -> State:
    """Anchors the experts, and embeds the entities by their anchors alone."""
    noisy = start.basis(state, batch, options)
    basis = denoised(noisy, _noise(noisy, batch)) if options.denoise else noisy
    state = start.with_gate_inputs(state, basis, batch)
    profiles = basis.word_vectors * basis.spectrum / jnp.sqrt(batch.word_mass + 1e-12)[:, None]
    is_inferred = ~batch.word_vectors.any(axis=1) & batch.word_vectors.any()
    points, shape = unit(state.gate_inputs), (len(state.axes), state.axes.shape[2])
    anchors = make_anchors(
        points, is_inferred, profiles, batch.word_mass, batch.hints, shape, batch.word_count
    )
    growth = Growth(*anchors, jnp.zeros_like(anchors.vectors), anchors.nearness)
    # Cosines suffer more from noisy dimensions than squared errors do, so those shrink again.
    kept = basis.spectrum / noisy.spectrum
    state = state._replace(entity_map=basis.entity_map * kept**_DENOISING, growth=growth)
    return _embed(state, anchors.vectors, batch)


def _noise(basis: Basis, batch: Batch) -> Float[Array, ""]:
    """A row's mean squared length, or less if the fit leaves too little unexplained to be noise."""
    mass = batch.word_mass.sum()
    left = jnp.clip(4 * (mass - jnp.sum(basis.spectrum**2)), 0, mass)
    return left / across_devices(batch.described.sum())


def e_step(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, "K V"]]:
    """S, which sums to less than 1 for a word that may be in no facet. The gate learns from it."""
    assert state.growth is not None
    shares = (options.e_step or posterior)(state.errors, state.gate)
    evidence = jax.nn.logsumexp(-state.errors, axis=0, b=state.gate + 1e-30)
    shares *= jax.nn.sigmoid(evidence + _SHARPNESS * (1 - _BACKGROUND))
    pinned = state.growth.nearness**4  # A seed stays with its facet.
    shares = pinned + shares * (1 - pinned.max(axis=0))
    state = state._replace(growth=state.growth._replace(responsibilities=shares))
    return state, shares * state.word_weights * batch.word_count


def m_step(state: State, batch: Batch, options: Options) -> tuple[State, Float[Array, ""]]:
    """Moves each word to its centroid, in the facets that are responsible for it."""
    assert state.growth is not None
    anchors, _, centroids, shares = state.growth
    grown = of_unit_mass(shares[..., None] * centroids, batch.word_mass)
    state = _embed(state, anchors + _GROWTH * grown, batch)
    assert state.growth is not None
    explained = jnp.sum(shares * jnp.sum(state.growth.centroids**2, axis=-1), axis=0)
    return state, batch.word_mass @ (1 - jnp.minimum(explained, 1))


@jax.jit  # So that it is traced once for both of its callers.
def _embed(state: State, words: Float[Array, "K V d"], batch: Batch) -> State:
    """The entity vectors that `words` give, and the centroids and errors that those leave."""
    assert state.growth is not None
    sums = _weighted_sums(batch.by_entity, words)
    spread = _spread(sums, batch)
    own = _evened(sums / spread, batch)
    context = _centred(unit(state.start.entity_vectors[0] @ state.entity_map), batch)
    products = across_devices(jnp.einsum("np,knd->kpd", context, own))
    axes = _CONTEXT * _ridge_inverse(across_devices(context.T @ context), _CONTEXT_RIDGE) @ products
    entities = own + jnp.einsum("np,kpd->knd", context, axes)

    centroids = _centroids(entities, batch)
    weights = jnp.sum(of_unit_mass(words, batch.word_mass) ** 2, axis=(0, 2)) * batch.word_mass
    weights = (jnp.sqrt(weights) + 1e-20) * batch.is_word
    return state._replace(
        experts=state.experts._replace(entity_vectors=entities, word_vectors=words / spread),
        axes=axes,
        errors=_errors(centroids, state.growth.nearness, batch),
        word_weights=weights / weights.sum(),
        growth=state.growth._replace(centroids=centroids),
    )


def _centroids(entities: Float[Array, "K N d"], batch: Batch) -> Float[Array, "K V d"]:
    points = _evened(entities / _spread(entities, batch), batch)
    points /= _spread(points, batch)
    totals = across_devices(_weighted_sums(batch.by_word, points))
    prior = _prior_cells(batch) * batch.word_totals.sum() / batch.word_frequency.sum()
    return (
        _unexplained(totals, points, len(batch.hints.seeds)) / (batch.word_totals + prior)[:, None]
    )


def _prior_cells(batch: Batch) -> Float[Array, ""]:
    """Among few entities every word is rare, and must still be able to join a facet."""
    return jnp.minimum(_PRIOR_CELLS, across_devices(batch.described.sum()) / 10)


def _errors(
    centroids: Float[Array, "K V d"], nearness: Float[Array, "K V"], batch: Batch
) -> Float[Array, "K V"]:
    by_chance = batch.word_frequency / (batch.word_frequency + _prior_cells(batch)) ** 2
    lengths = jnp.sqrt(jnp.maximum(jnp.sum(centroids**2, axis=-1) - by_chance, 0))
    claims, named = lengths + _ANCHORING * nearness, len(batch.hints.seeds)
    # The facets that the user asked for choose first.
    claims = claims.at[named:].add(-claims[:named].max(axis=0, initial=0))
    return _SHARPNESS * (1 - claims)


def _unexplained(totals: Float[Array, "K V d"], points: Float[Array, "K N d"], named: int) -> Array:
    """Sums of `points`, less their ridge regression on the other facets' points.

    A named facet gives up nothing to a discovered one, which may be much the same facet.
    """
    count, _, dim = points.shape
    joined, joined_totals = (jnp.concatenate(list(each), axis=1) for each in (points, totals))
    gram, facet_of = across_devices(joined.T @ joined), jnp.arange(count * dim) // dim

    def residual(facet: Array) -> Float[Array, "V d"]:
        others = (facet_of != facet) & ((facet >= named) | (facet_of < named))
        products = jax.lax.dynamic_slice_in_dim(gram, facet * dim, dim, axis=1) * others[:, None]
        weights = _ridge_inverse(gram * others * others[:, None], _OTHERS_RIDGE) @ products
        return totals[facet] - joined_totals @ weights

    return jax.lax.map(residual, jnp.arange(count))


def _centred(vectors: Float[Array, "*K N d"], batch: Batch) -> Float[Array, "*K N d"]:
    """About the mean of the entities that have words. The others are zero."""
    vectors *= batch.described[:, None]
    mean = across_devices(vectors.sum(-2, keepdims=True)) / across_devices(batch.described.sum())
    return (vectors - mean) * batch.described[:, None]


def _spread(vectors: Float[Array, "K N d"], batch: Batch) -> Float[Array, "K 1 1"]:
    """Each facet's root mean squared length."""
    squares = across_devices(jnp.sum(vectors**2, axis=(1, 2), keepdims=True))
    return jnp.sqrt(squares / across_devices(batch.described.sum())) + 1e-15


def _evened(vectors: Float[Array, "K N d"], batch: Batch) -> Float[Array, "K N d"]:
    squares = jnp.sum(vectors**2, axis=-1, keepdims=True)
    return _centred(vectors / jnp.sqrt(squares + EXPERT_SOFTNESS), batch)


def _weighted_sums(cells: Rows, table: Float[Array, "K columns d"]) -> Float[Array, "K rows d"]:
    return cells.total(lambda target, row, _: target * row, table.swapaxes(0, 1)).swapaxes(0, 1)


def _ridge_inverse(gram: Float[Array, "p p"], ridge: float) -> Float[Array, "p p"]:
    """The penalty is `ridge` times the mean of the diagonal."""
    return jnp.linalg.inv(gram + (ridge * jnp.trace(gram) / len(gram) + 1e-12) * jnp.eye(len(gram)))
