"""From counts to entity vectors, with the words' parameters held fixed.

It is NumPy, so that a query needs no JAX. A model that was trained on edited equations calls those
equations instead.
"""

import dataclasses
import functools
import itertools
from typing import Any

import numpy as np
from scipy import sparse

from embedcore.equations import edits
from embedcore.errors import require
from embedcore.search import unit_rows
from facets.equations import OF_EXPERTS, OF_POSITIONS
from facets.targets import make_targets

# The objective's s, as a share of an expert's mean squared length. It is no option, because stored
# models depend on it.
EXPERT_SOFTNESS = 0.5


def features_of(vectors: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Entities' own vectors as directions from their `centre`. Zeros stand for no vector."""
    return unit_rows(unit_rows(vectors) - centre) * vectors.any(axis=1, keepdims=True)


@dataclasses.dataclass(frozen=True, eq=False)
class Encoder:
    """Holds the experts that read the cells: the starting fit, or the paper's K."""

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
    centre: Any = None  # [D]; `calibrated` sets it and the next.
    softness: Any = None  # [K]
    # With anchored experts, `entity_map` gives only the context, which `blend` joins to them.
    expert_words: Any = None  # [K, V, d]
    expert_offsets: Any = None  # [side features, D]: what is added to the sums of those
    blend: Any = None  # [2D + 1, D]: from the context, the experts and a constant
    # For entities that have vectors of their own, of F numbers.
    feature_centre: Any = None  # [F]
    feature_axes: Any = None  # [F, E]
    joining: Any = None  # [D + E, D]
    estimate_maps: Any = None  # [K, F, d]
    edited_equations: str = ""  # Of those that this class stands in for, when it was trained.

    @property
    def is_shared(self) -> bool:
        return len(self.word_vectors) == 1

    def encode(self, counts: sparse.csr_array, vectors: np.ndarray | None = None) -> np.ndarray:
        """[rows, D]. A row with no counts and no vector gets zeros."""
        require(
            self.target != "own loss",
            "This model was trained with a cell_loss, so it can't embed a new text. Train again.",
        )
        self._require_its_equations()
        targets, described = make_targets(counts, self.target, self.idf), np.diff(counts.indptr) > 0
        is_plain = self.edited_equations and self.blend is None
        raw = self._plain_fold_in(counts, targets) if is_plain else self.folded_in(targets)
        raw = raw @ self.entity_map
        if self.blend is not None:
            features = np.zeros((len(raw), np.size(self.feature_centre)), np.float32)
            if vectors is not None:
                features = features_of(vectors, self.feature_centre)
                described |= vectors.any(axis=1)
            context, side = self.context(raw, features)
            sums = np.stack([targets @ table for table in self.expert_words], axis=1)
            if self.expert_offsets is not None:
                sums += (side @ self.expert_offsets).reshape(sums.shape)
            raw = (
                np.hstack([context, *self.positions(sums).swapaxes(0, 1)]) @ self.blend[:-1]
                + self.blend[-1]
            )
        return self.normalized((raw * described[:, None]).astype(np.float32))

    def positions(self, sums: np.ndarray) -> np.ndarray:
        """`homogeneity.positions`, for sums [N, K, d] whose mean squared length is 1."""
        if self.edited_equations:
            from facets import homogeneity

            softness: Any = np.full(sums.shape[1], EXPERT_SOFTNESS, np.float32)
            return np.asarray(homogeneity.positions(sums, softness))  # type: ignore[arg-type]
        return sums / np.sqrt(np.sum(sums**2, axis=-1, keepdims=True) + EXPERT_SOFTNESS)

    def _require_its_equations(self) -> None:
        if not self.edited_equations:
            return
        loaded = edits(OF_EXPERTS if self.blend is None else OF_POSITIONS)
        remedy = "Load that same edit."
        if self.blend is not None:  # The others have no plain form for a single new entity.
            remedy += " Of the default's equations, only an edit to positions can be followed."
        require(
            self.edited_equations == loaded,
            f"This model was trained with an edited {self.edited_equations}, so it can't embed a "
            f"new text. {remedy}",
        )

    def _plain_fold_in(self, counts: sparse.csr_array, targets: sparse.csr_array) -> np.ndarray:
        from facets.solvers import plain

        words = self.word_vectors, self.word_biases, self.word_weights
        guess = self._fold_in(targets)
        solved = plain.fold_in(counts, guess, *words, self.zero_weight, self.regularization)
        return solved[..., :-1].reshape(len(solved), -1)

    def context(self, of_words: np.ndarray, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The entities' contexts, and all that their experts read besides their words."""
        context = unit_rows(of_words)
        constants: list[Any] = [np.ones((len(context), 1), np.float32)]
        if self.joining is not None:
            constants += [context.any(axis=1, keepdims=True)]
            context = unit_rows(np.hstack([context, features @ self.feature_axes]) @ self.joining)
        estimates = [] if self.estimate_maps is None else features @ self.estimate_maps
        return context, np.hstack([context, *estimates, *constants])

    def folded_in(self, targets: sparse.csr_array) -> np.ndarray:
        """[rows, D]: the entity vectors that best predict `targets`, expert by expert."""
        vectors = self._fold_in(targets)[..., : self.word_vectors.shape[-1]]
        return vectors.reshape(-1, len(self.entity_map))

    def calibrated(self, raw: np.ndarray, count: int, evening: float) -> "Encoder":
        """This encoder with the centre and the `count` facets' lengths of the training entities."""
        points = unit_rows(raw)
        # Counting one entity more keeps identical entities from vanishing.
        centre = (points.sum(axis=0, dtype=np.float64) / (len(points) + 1)).astype(np.float32)
        squares = _squared_lengths(points - centre, count).mean(axis=0)
        softness = evening * squares + 1e-6  # Or an empty facet's rounding would be blown up.
        return dataclasses.replace(self, centre=centre, softness=softness)

    def normalized(self, raw: np.ndarray) -> np.ndarray:
        """Evens out the facets, softly: one in which an entity is faint is not blown up."""
        if not self.normalize:
            return raw
        points = (unit_rows(raw) - self.centre) * raw.any(axis=1, keepdims=True)
        lengths = np.sqrt(_squared_lengths(points, len(self.softness)) + self.softness)
        return unit_rows(points / lengths.repeat(len(self.centre) // len(self.softness), axis=1))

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


def _squared_lengths(points: np.ndarray, count: int) -> np.ndarray:
    blocks = points.reshape(len(points), count, points.shape[1] // count)
    return np.einsum("nkd,nkd->nk", blocks, blocks)
