"""From counts to entity vectors, with the words' parameters held fixed. In NumPy."""

import dataclasses
import functools
import itertools

import numpy as np
from scipy import sparse

from embedcore.search import unit_rows
from facets.targets import make_targets

# To even out lengths, a vector is divided by the root of its squared length plus a softness, which
# is one of these times the mean squared length.
_SOFTNESS, _BLENDED_SOFTNESS = 1.0, 0.3
EXPERT_SOFTNESS = 0.5


def expert_vectors(targets: sparse.csr_array, words: np.ndarray) -> np.ndarray:
    """[rows, K·d]: sums of anchored experts' word vectors [K, V, d], evened in length."""
    sums = [targets @ table for table in words]
    lengths = [np.sqrt(np.sum(own**2, axis=1, keepdims=True) + EXPERT_SOFTNESS) for own in sums]
    return np.hstack([own / length for own, length in zip(sums, lengths, strict=True)])


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Holds the experts that read the cells: the one shared fit, or all K."""

    target: str
    biases: bool
    zero_weight: float
    regularization: float
    normalize: bool
    idf: np.ndarray  # [V]
    word_vectors: np.ndarray  # [experts, V, dimensions of each]
    word_biases: np.ndarray  # [experts, V]
    word_weights: np.ndarray  # [experts, V]
    entity_map: np.ndarray  # [D, D]: from those experts' vectors, joined, to the facets'
    centre: np.ndarray  # [D]
    softness: np.ndarray  # [K]
    # With anchored experts, `entity_map` gives only the context, which `blend` joins to them.
    expert_words: np.ndarray | None = None  # [K, V, d]
    blend: np.ndarray | None = None  # [2D + 1, D]: from the context, the experts and a constant

    @property
    def is_shared(self) -> bool:
        return len(self.word_vectors) == 1

    def encode(self, counts: sparse.csr_array) -> np.ndarray:
        """[rows, D]. A row with no counts gets zeros."""
        targets = make_targets(counts, self.target, self.idf)
        solved = self._fold_in(targets)
        joined = solved[..., : self.word_vectors.shape[-1]].reshape(-1, len(self.entity_map))
        raw = joined @ self.entity_map
        if self.expert_words is not None and self.blend is not None:
            parts = np.hstack([unit_rows(raw), expert_vectors(targets, self.expert_words)])
            raw = parts @ self.blend[:-1] + self.blend[-1]
        raw *= (np.diff(counts.indptr) > 0)[:, None]
        return self.normalized(raw.astype(np.float32))

    def calibrated(self, raw: np.ndarray) -> "Encoder":
        """This encoder with the centre and the facets' lengths of the training entities."""
        points = unit_rows(raw)
        # Counting one entity more keeps identical entities from vanishing.
        centre = (points.sum(axis=0, dtype=np.float64) / (len(points) + 1)).astype(np.float32)
        squares = self._squared_lengths(points - centre).mean(axis=0)
        softness = _SOFTNESS if self.blend is None else _BLENDED_SOFTNESS
        return dataclasses.replace(self, centre=centre, softness=softness * squares + 1e-12)

    def normalized(self, raw: np.ndarray) -> np.ndarray:
        """Evens out the facets, softly: one in which an entity is faint is not blown up."""
        if not self.normalize:
            return raw
        points = (unit_rows(raw) - self.centre) * raw.any(axis=1, keepdims=True)
        lengths = np.sqrt(self._squared_lengths(points) + self.softness)
        return unit_rows(points / lengths.repeat(len(self.centre) // len(self.softness), axis=1))

    def _squared_lengths(self, points: np.ndarray) -> np.ndarray:
        count = len(self.softness)
        blocks = points.reshape(len(points), count, points.shape[1] // count)
        return np.einsum("nkd,nkd->nk", blocks, blocks)

    @functools.cached_property
    def _system(self) -> tuple[np.ndarray, ...]:
        """Features, weighted features, and both sides of the equations of an empty row."""
        features = self.word_vectors.astype(np.float64)
        if self.biases:
            features = np.dstack([features, np.ones_like(self.word_biases)])
        weighted = features * self.word_weights[..., None]
        gram = self.zero_weight * weighted.swapaxes(1, 2) @ features
        right = -self.zero_weight * np.einsum("kvp,kv->kp", weighted, self.word_biases)
        return features, weighted, gram + self.regularization * np.eye(gram.shape[-1]), right

    def _fold_in(self, targets: sparse.csr_array) -> np.ndarray:
        """ALS's update of the entities, row by row: [rows, experts, dimensions and bias]."""
        features, weighted, gram, empty = self._system
        if self.zero_weight == 1:
            rights = np.stack([targets @ table for table in weighted]) + empty[:, None]
            return (rights @ np.linalg.inv(gram)).swapaxes(0, 1)
        extra = 1 - self.zero_weight
        solved = np.empty((targets.shape[0], *empty.shape))
        for row, (start, end) in enumerate(itertools.pairwise(targets.indptr)):
            words = targets.indices[start:end]
            own = weighted[:, words].swapaxes(1, 2)
            shifted = targets.data[start:end] - extra * self.word_biases[:, words]
            right = own @ shifted[..., None] + empty[..., None]
            solved[row] = np.linalg.solve(gram + extra * own @ features[:, words], right)[..., 0]
        return solved
