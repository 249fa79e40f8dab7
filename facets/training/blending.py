"""Finishes the default recipe: each facet is its expert, plus its share of the starting fit.

An expert keeps to one aspect, so K of them leave out much of what the texts say. To keep the whole
space complete, the starting fit is rotated and split among the facets, each of which takes the part
most like its expert. A rotation changes no cosine of the whole space.
"""

import numpy as np
from scipy import linalg

_NAMED_FOCUS = 4.0  # The length of a seeded or taught expert, beside its share of the fit.
_DISCOVERED_FOCUS = 0.2  # Higher makes discovered facets purer, and the whole space worse.
_FLATTENING = 0.35  # Variances go to the power 1 − 2·this, so that rare values count too.
_NAMED_FLATTENING = 0.1  # Less, since a named facet has to be pure.
_ROTATION_STEPS = 30


def blending_map(context: np.ndarray, experts: np.ndarray, named: int) -> np.ndarray:
    """[2D, D]: takes an entity's `context` and `experts`, side by side, to its facets.

    Args:
        context: [N, D], the centred vectors of the starting fit.
        experts: [K, N, d], the experts' centred entity vectors.
        named: How many of the experts, from the first, are seeded or taught.
    """
    count, size, _ = experts.shape
    gram = _product(context, context)
    scale = np.sqrt(count / (np.trace(gram) + 1e-12))  # So that a share has a length of about 1.
    powers = [_NAMED_FLATTENING] * named + [_FLATTENING] * (count - named)
    flatteners = [_flattener(_product(own, own), p) for own, p in zip(experts, powers, strict=True)]
    links = [_product(context, own) @ flat for own, flat in zip(experts, flatteners, strict=True)]
    shares = _orthogonal_shares([link @ link.T / (np.sum(link**2) + 1e-30) for link in links])
    from_context, from_experts = [], []
    for facet, (share, link, flat) in enumerate(zip(shares, links, flatteners, strict=True)):
        focus = _NAMED_FOCUS if facet < named else _DISCOVERED_FOCUS
        aligned = focus * flat @ _nearest_rotation(link.T @ share)
        # Scaled so that a named facet is no longer than a discovered one.
        length = np.hypot(1, focus)
        vectors = (context @ (scale * share) + experts[facet] @ aligned) / length
        axes = np.linalg.eigh(_product(vectors, vectors))[1][:, ::-1] / length
        from_context.append(scale * share @ axes)
        from_experts.append(aligned @ axes)
    return np.vstack([np.hstack(from_context), linalg.block_diag(*from_experts)]).astype(np.float32)


def _orthogonal_shares(affinities: list[np.ndarray]) -> list[np.ndarray]:
    """Q[k] that together make a rotation, and raise Σ_k trace(Q[k]ᵀ·affinities[k]·Q[k])."""
    count, dim = len(affinities), len(affinities[0]) // len(affinities)
    shares = [np.linalg.eigh(affinity)[1][:, -dim:] for affinity in affinities]
    for _ in range(_ROTATION_STEPS):
        shares = np.split(_nearest_rotation(np.hstack(shares)), count, axis=1)
        shares = [own @ share + 1e-4 * share for own, share in zip(affinities, shares, strict=True)]
    return np.split(_nearest_rotation(np.hstack(shares)), count, axis=1)


def _flattener(covariance: np.ndarray, power: float) -> np.ndarray:
    """The map that flattens a covariance, and leaves vectors of mean squared length 1."""
    variances, axes = np.linalg.eigh(covariance)
    variances = np.maximum(variances, 1e-4 * variances[-1] + 1e-12)
    return axes * variances**-power / np.sqrt(np.sum(variances ** (1 - 2 * power)))


def _nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    return linalg.polar(matrix)[0]


def _product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return (left.T @ right).astype(np.float64) / len(left)
