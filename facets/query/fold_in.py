"""Folds new entities into a trained model: finds their vectors with the words' parameters fixed.

Begin with `FoldIn.encode`. It first solves a ridge regression for each entity, as a step of
alternating least squares does. For the paper's method, the solutions are the facets. For the
default method, the solution is the entity's "context", its vector in the initial fit. The experts
of `facets.anchored` are then evaluated and blended with the context, as in
`facets.training.add_context`.

The code is NumPy, so that a query needs no JAX. A model that was trained on edited equations calls
those equations instead.

Shapes: V words; K learned facets of d dimensions, D in all; entities' embeddings of F numbers.
"""

import dataclasses
import functools
import itertools
from typing import NamedTuple

import numpy as np
from scipy import sparse

from embedcore.arrays import unit_rows
from embedcore.errors import require
from embedcore.fingerprints import describe_edits
from facets.counts import features_of, make_targets
from facets.digests import OF_EXPERTS, OF_POSITIONS

# The s of `facets.anchored.positions`, as a share of an expert's mean squared length. It must not
# change, because stored models depend on it.
EXPERT_SOFTNESS = 0.5


class _NormalEquations(NamedTuple):
    """The parts of each space's ridge regression that all entities share. It has P unknowns."""

    features: np.ndarray  # [spaces, V, P]: the word vectors, with a column of ones for a bias.
    weighted_features: np.ndarray  # [spaces, V, P]: the same, times each word's weight.
    gram: np.ndarray  # [spaces, P, P]: the left-hand side for an entity that has no words.
    right_side: np.ndarray  # [spaces, P]: the right-hand side for an entity that has no words.


@dataclasses.dataclass(frozen=True, eq=False)
class FoldIn:
    """All the parameters that turn an entity's counts into its vectors in the learned facets.

    A "space" is one factorisation of the targets. The default method has a single space, its
    initial fit, and the paper's method has one for each expert. The field names are part of the
    stored format.
    """

    # The ridge regression in each space.
    target: str  # "log" or "tfidf", as in `make_targets`; or "own loss" after a user's `cell_loss`.
    biases: bool  # Whether an entity has a bias in each space.
    zero_weight: float  # The weight of a word that the entity lacks.
    regularization: float  # The ridge penalty.
    normalize: bool  # Whether `normalized` changes anything.
    idf: np.ndarray  # [V]
    word_vectors: np.ndarray  # [spaces, V, dimensions of a space]
    word_biases: np.ndarray  # [spaces, V]
    word_weights: np.ndarray  # [spaces, V]
    entity_map: np.ndarray  # [D, D]: from the solutions, side by side, to the facets or context.

    # For `normalized`. `calibrated` sets both.
    centre: np.ndarray | None = None  # [D]
    softness: np.ndarray | None = None  # [K]: is added to each facet's squared length.

    # Only for the default method.
    expert_words: np.ndarray | None = None  # [K, V, d]: an expert sums these over the words.
    expert_offsets: np.ndarray | None = None  # [side features, D]: what is added to those sums.
    blend: np.ndarray | None = None  # [2D + 1, D]: from the context, experts and 1 to the facets.

    # Only for entities that have vectors of their own.
    feature_centre: np.ndarray | None = None  # [F]
    feature_axes: np.ndarray | None = None  # [F, E]: the vectors' leading principal axes.
    joining: np.ndarray | None = None  # [D + E, D]: from the words' context and those axes.
    estimate_maps: np.ndarray | None = None  # [K, F, d]: from a vector to a taught facet's classes.

    # Which of the equations that this class reproduces had been edited when the model was trained.
    edited_equations: str = ""

    @property
    def has_one_space(self) -> bool:
        """Whether all the facets come from one factorisation, as in the default method."""
        return len(self.word_vectors) == 1

    @property
    def total_dim(self) -> int:
        """D, the dimensions of all the learned facets together."""
        return len(self.entity_map)

    @property
    def vector_size(self) -> int:
        """F, the length of the entities' own embeddings. It is 0 if they had none."""
        return 0 if self.feature_centre is None else len(self.feature_centre)

    def encode(self, counts: sparse.csr_array, vectors: np.ndarray | None = None) -> np.ndarray:
        """Returns the vectors [rows, D] of entities with these counts and these embeddings.

        An entity with no word and no embedding gets zeros.
        """
        require(
            self.target != "own loss",
            "This model was trained with a cell_loss, so it can't embed a new text. Train again.",
        )
        self._require_the_same_edits()
        targets = make_targets(counts, self.target, self.idf)
        is_described = np.diff(counts.indptr) > 0

        if self.blend is not None:
            raw = self._blended_facets(targets, vectors)
            if vectors is not None:
                is_described |= vectors.any(axis=1)
        elif self.edited_equations:
            raw = self._minimise_edited_loss(counts, targets) @ self.entity_map
        else:
            raw = self.least_squares_vectors(targets) @ self.entity_map
        return self.normalized((raw * is_described[:, None]).astype(np.float32))

    def _require_the_same_edits(self) -> None:
        """Refuses to go further unless any edits that trained the model are loaded now."""
        if not self.edited_equations:
            return
        remedy = "Load that same edit."
        if self.blend is None:
            loaded_edits = describe_edits(OF_EXPERTS)
        else:
            # The default method's other equations have no form that applies to a single new entity.
            loaded_edits = describe_edits(OF_POSITIONS)
            remedy += (
                " With the default method, new texts can be embedded only if the edit is to "
                "facets.anchored.positions."
            )
        require(
            self.edited_equations == loaded_edits,
            f"This model was trained with an edited {self.edited_equations}, so it can't embed a "
            f"new text. {remedy}",
        )

    # The ridge regression

    def least_squares_vectors(self, targets: sparse.csr_array) -> np.ndarray:
        """Returns [rows, D]: the entity vectors that best predict `targets`, space by space."""
        space_dim = self.word_vectors.shape[-1]
        without_biases = self._solve(targets)[..., :space_dim]
        return without_biases.reshape(-1, self.total_dim)

    def _solve(self, targets: sparse.csr_array) -> np.ndarray:
        """Returns [rows, spaces, P]: each entity's vector, and then any bias, in each space."""
        shared = self._normal_equations
        if self.zero_weight == 1:
            # Every word has the same weight whether or not it occurs, so one inverse serves all.
            products = np.stack([targets @ features for features in shared.weighted_features])
            right_sides = products + shared.right_side[:, None]  # [spaces, rows, P]
            return (right_sides @ np.linalg.inv(shared.gram)).swapaxes(0, 1)

        # The shared equations count every word as absent. Each entity corrects them for its words.
        extra_weight = 1 - self.zero_weight
        solutions = np.empty((targets.shape[0], *shared.right_side.shape))
        for row, (start, end) in enumerate(itertools.pairwise(targets.indptr)):
            words = targets.indices[start:end]
            weighted = shared.weighted_features[:, words].swapaxes(1, 2)  # [spaces, P, words]
            gram = shared.gram + extra_weight * weighted @ shared.features[:, words]
            residuals = targets.data[start:end] - extra_weight * self.word_biases[:, words]
            right_side = weighted @ residuals[..., None] + shared.right_side[..., None]
            solutions[row] = np.linalg.solve(gram, right_side)[..., 0]
        return solutions

    @functools.cached_property
    def _normal_equations(self) -> _NormalEquations:
        features = self.word_vectors.astype(np.float64)
        if self.biases:
            features = np.dstack([features, np.ones_like(self.word_biases)])
        weighted = features * self.word_weights[..., None]
        gram = self.zero_weight * weighted.swapaxes(1, 2) @ features
        return _NormalEquations(
            features=features,
            weighted_features=weighted,
            gram=gram + self.regularization * np.eye(gram.shape[-1]),
            right_side=-self.zero_weight * np.einsum("kvp,kv->kp", weighted, self.word_biases),
        )

    def _minimise_edited_loss(
        self, counts: sparse.csr_array, targets: sparse.csr_array
    ) -> np.ndarray:
        """Returns [rows, D]: the entity vectors that minimise an edited `expert_loss`."""
        from facets.fast import als  # It loads JAX, which only an edited model needs.

        solutions = als.plain_fold_in(
            counts,
            first_guess=self._solve(targets),
            word_vectors=self.word_vectors,
            word_biases=self.word_biases,
            gate=self.word_weights,
            zero_weight=self.zero_weight,
            ridge=self.regularization,
        )
        without_biases = solutions[..., :-1]
        return without_biases.reshape(len(solutions), -1)

    # The default method's experts

    def _blended_facets(self, targets: sparse.csr_array, vectors: np.ndarray | None) -> np.ndarray:
        """Returns [rows, D]: each entity's context and its experts' positions, blended.

        `vectors` are the entities' own embeddings, if they have any.
        """
        assert self.expert_words is not None and self.blend is not None
        if vectors is None:
            features = np.zeros((targets.shape[0], self.vector_size), np.float32)
        else:
            assert self.feature_centre is not None
            features = features_of(vectors, self.feature_centre)
        word_context = self.least_squares_vectors(targets) @ self.entity_map
        context, side_features = self.context(word_context, features)

        sums = np.stack([targets @ words for words in self.expert_words], axis=1)  # [rows, K, d]
        if self.expert_offsets is not None:
            sums += (side_features @ self.expert_offsets).reshape(sums.shape)
        positions = self.positions(sums).reshape(len(sums), self.total_dim)

        weights = self.blend[:-1]
        intercept = self.blend[-1]
        return np.hstack([context, positions]) @ weights + intercept

    def context(
        self, word_context: np.ndarray, features: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the entities' contexts [rows, D], and their side features.

        The side features are all that the experts read apart from the words: the context, the
        classes that an entity's embedding predicts, a constant, and whether it has any words.

        Args:
            word_context: [rows, D]: the context that the entities' words alone give.
            features: [rows, F]: the entities' own embeddings, from `features_of`.
        """
        context = unit_rows(word_context)
        indicators: list[np.ndarray] = [np.ones((len(context), 1), np.float32)]
        if self.joining is not None:
            has_words = np.asarray(context.any(axis=1, keepdims=True))
            indicators.append(has_words)
            reduced_features = features @ self.feature_axes
            context = unit_rows(np.hstack([context, reduced_features]) @ self.joining)
        class_estimates = []
        if self.estimate_maps is not None:
            class_estimates = list(features @ self.estimate_maps)  # K arrays of [rows, d].
        return context, np.hstack([context, *class_estimates, *indicators])

    def positions(self, sums: np.ndarray) -> np.ndarray:
        """Computes `facets.anchored.positions` for sums [rows, K, d] of mean squared length 1."""
        if self.edited_equations:
            from facets import anchored  # It loads JAX, which only an edited model needs.

            softness = np.full(sums.shape[1], EXPERT_SOFTNESS, np.float32)
            return np.asarray(anchored.positions(sums, softness))  # type: ignore[arg-type]
        return sums / np.sqrt(np.sum(sums**2, axis=-1, keepdims=True) + EXPERT_SOFTNESS)

    # Normalisation

    def normalized(self, raw: np.ndarray) -> np.ndarray:
        """Centres the vectors, evens out their facets' lengths, and scales each row to length 1.

        The evening out is soft: a facet of length x gets the length x / √(x² + softness). So a
        facet in which an entity is faint stays faint. A row of zeros stays zero.
        """
        if not self.normalize:
            return raw
        assert self.centre is not None and self.softness is not None
        facet_count = len(self.softness)
        centred = (unit_rows(raw) - self.centre) * raw.any(axis=1, keepdims=True)
        soft_lengths = np.sqrt(_squared_lengths(centred, facet_count) + self.softness)
        facet_dim = len(self.centre) // facet_count
        return unit_rows(centred / soft_lengths.repeat(facet_dim, axis=1))

    def calibrated(self, raw: np.ndarray, facet_count: int, evening: float) -> "FoldIn":
        """Returns a copy that has the `centre` and `softness` of the training entities.

        Args:
            raw: [N, D]: the training entities' vectors, before `normalized`.
            facet_count: K.
            evening: A facet's softness, as a share of its mean squared length.
        """
        directions = unit_rows(raw)
        # Counting one entity more keeps identical entities from vanishing when they are centred.
        total = directions.sum(axis=0, dtype=np.float64)
        centre = (total / (len(directions) + 1)).astype(np.float32)
        mean_squares = _squared_lengths(directions - centre, facet_count).mean(axis=0)
        # Without the small constant, the rounding errors in an empty facet would be blown up.
        softness = evening * mean_squares + 1e-6
        return dataclasses.replace(self, centre=centre, softness=softness)


def _squared_lengths(vectors: np.ndarray, facet_count: int) -> np.ndarray:
    """Returns [rows, K]: the squared length of each facet of each vector."""
    by_facet = vectors.reshape(len(vectors), facet_count, vectors.shape[1] // facet_count)
    return np.einsum("nkd,nkd->nk", by_facet, by_facet)
