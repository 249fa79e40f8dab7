"""From counts to entity vectors, with the words' parameters held fixed.

It is NumPy, so that a query needs no JAX. A model that was trained on edited equations calls those
equations instead.
"""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from embedcore.archive import PathLike
from embedcore.arrays import moderated, unit_rows
from embedcore.cells import Place
from embedcore.errors import require
from embedcore.fingerprints import edits
from embedcore.io import Entities, read_entities
from embedcore.tokenizer import Text
from facets.counts import features_of, make_targets
from facets.data import NO_TEXT, checked_counts, checked_vectors, count_words, is_matrix, regrouped
from facets.digests import OF_EXPERTS, OF_POSITIONS
from facets.labels import as_array
from facets.query.explain import presence
from facets.query.given_columns import Column, Values, read_column

# The objective's s, as a share of an expert's mean squared length. It is no option, because stored
# models depend on it.
EXPERT_SOFTNESS = 0.5


@dataclasses.dataclass(frozen=True, eq=False)
class FoldIn:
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
            from facets import anchored

            softness: Any = np.full(sums.shape[1], EXPERT_SOFTNESS, np.float32)
            return np.asarray(anchored.positions(sums, softness))  # type: ignore[arg-type]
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
        from facets.fast import als

        words = self.word_vectors, self.word_biases, self.word_weights
        guess = self._fold_in(targets)
        solved = als.plain_fold_in(counts, guess, *words, self.zero_weight, self.regularization)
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

    def calibrated(self, raw: np.ndarray, count: int, evening: float) -> "FoldIn":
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


# MERGED from facets/reading.py
# How a trained model reads new entities and queries: as it read its own.


Texts: TypeAlias = Iterable[Text] | Entities | sparse.sparray | np.ndarray


class Rows(NamedTuple):
    vectors: np.ndarray  # [rows, D]
    presence: np.ndarray | None  # [rows, learned facets]
    given: dict[str, Column]  # The model's, with any new classes.


def read(model: Any, path: PathLike, changes: Mapping[str, Any]) -> Entities:
    keywords = inspect.signature(read_entities).parameters
    known = {**model.provenance.read_with, **vars(model.tokenizer), "tokenizer": model.tokenizer}
    how = {name: value for name, value in known.items() if name in keywords}
    how["label_columns"] = list(model._given_columns.values())
    return read_entities(path, **(how | dict(changes)))


def inputs(model: Any, texts: Texts | None, vectors: Any) -> tuple[sparse.csr_array, Any]:
    """The counts in the model's words, and the checked vectors."""
    if vectors is None and isinstance(texts, Entities):
        vectors = texts.vectors
    if model.words == (NO_TEXT,):
        require(vectors is not None, "This model was trained on vectors alone. Give vectors=.")
        texts = checked_vectors(vectors).any(axis=1, keepdims=True)
    require(texts is not None, "This model reads texts. Give one for each entity, or ''.")
    counts, size = _counts(model, texts), model._vector_size
    if vectors is not None:
        vectors = checked_vectors(vectors, counts.shape[0])
        require(
            vectors.shape[1] == size,
            f"The vectors have {vectors.shape[1]} numbers, and the model's had {size or 'none'}.",
        )
    return counts, vectors


def given_values(
    model: Any, given: Mapping[str, Any], places: Sequence[Place]
) -> dict[str, Values]:
    """Reads a list of values for each of some given facets, by its name or by its column's."""
    columns, values = model._given_by_name, {}
    for name, cells in given.items():
        facet, cells = model._facet_for(name), list(cells)
        require(facet in columns, f"{name!r} is none of the given facets: {list(columns)}.")
        require(len(cells) == len(places), f"{name!r} needs a value, or None, for each entity.")
        values[facet] = read_column(name, cells, places, columns[facet])
    return values


def embed(
    model: Any,
    counts: sparse.csr_array,
    vectors: Any = None,
    given: Mapping[str, Values] | None = None,
) -> Rows:
    columns, given = model._given_by_name, given or {}
    for name, values in given.items():
        columns[name] = columns[name].extended(name, values)
    learned = model._encoder.encode(counts, vectors)
    says = None if model._claims is None else presence(counts, model._claims, vectors)
    return Rows(with_columns(learned, model._sizes[0], columns, given), says, columns)


def with_columns(
    learned: np.ndarray, count: int, columns: Mapping[str, Column], values: Mapping[str, Values]
) -> np.ndarray:
    """The `count` learned facets, and then the given ones, each as long as an average facet.

    An entity with no word and no vector stays zero throughout. With only its price to go by, it
    would be a near neighbour of everything at that price.
    """
    dim, blocks = learned.shape[1] // count, [learned]
    scales = learned.any(axis=1, keepdims=True) / np.float32(count**0.5)
    for name, column in columns.items():
        cells = values[name].cells if name in values else [None] * len(learned)
        blocks.append(column.encode(cells, dim) * scales)
    return np.hstack(blocks)


def query(model: Any, given: Any, facet: Any) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The vector [D] that `given` stands for, how surely it speaks of each facet, and its rows."""
    listed = as_array([given] if isinstance(given, str) or not np.iterable(given) else given)
    require(listed.size, "Give an entity, a list of entities or a vector.")
    # A few whole floats are ids, as pandas gives them from a column that has a gap.
    sizes = model.vectors.shape[1], model.facet(0).shape[1]
    are_ids = listed.size not in sizes and None not in map(model._entity_rows.find, listed.flat)
    if listed.dtype.kind != "f" or are_ids:
        rows = [model._described_row(name) for name in listed.ravel().tolist()]
        return unit_rows(model.vectors[rows]).mean(axis=0), model._says[rows].mean(axis=0), rows
    vector = part = np.zeros(model.vectors.shape[1], np.float32)
    if listed.size != len(vector) and not isinstance(facet, Mapping):
        part = vector[model._columns(facet)]
    require(
        listed.size == len(part) and np.isfinite(listed).all() and listed.any(),
        f"A query vector is {len(vector)} finite numbers, or {model.facet(0).shape[1]} for one "
        f"facet, and not all 0. This has the shape {listed.shape}.",
    )
    part[:] = moderated(listed.ravel())
    return vector, np.ones(len(model.facet_names)), []


def query_counts(model: Any, text: str) -> sparse.csr_array:
    """One row, in which the thesaurus's stand-ins count for the words that the model lacks."""
    require(model.words != (NO_TEXT,), "This model was trained on vectors alone, and has no words.")
    counts = np.zeros((1, len(model.words)), np.float32)
    for word, times in model.tokenizer.bag(text).items():
        if (column := model._stem_rows.get(model.tokenizer.stem(word))) is not None:
            counts[0, column] += times
        elif model._thesaurus:
            for column, weight in model._thesaurus.stand_ins(model.tokenizer.lower(word)).items():
                counts[0, column] += times * weight
    return sparse.csr_array(counts)


def in_words_of(model: Any, counts: sparse.csr_array, words: Sequence[str]) -> sparse.csr_array:
    return regrouped(counts, columns_in(model, words), len(model.words))


def columns_in(model: Any, words: Sequence[str]) -> np.ndarray:
    """The model's column for each word, or −1."""
    columns = (model._column_of(word) for word in words)
    return np.array([-1 if column is None else column for column in columns], int)


def _counts(model: Any, texts: Any) -> sparse.csr_array:
    if isinstance(texts, Entities) and texts.counts is not None:
        own = texts.with_tokenizer(model.tokenizer)
        return in_words_of(model, sparse.csr_array(own.counts), own.words or ())
    texts = texts.texts or () if isinstance(texts, Entities) else texts
    if not is_matrix(texts):
        return in_words_of(model, *count_words(texts, model.tokenizer, model._word_rows))
    counts, headings = checked_counts(texts), list(map(str, getattr(texts, "columns", ())))
    if sorted(headings) == sorted(model.words):  # A DataFrame may have them in any order.
        return in_words_of(model, counts, headings)
    require(
        counts.shape[1] == len(model.words),
        f"The counts have {counts.shape[1]} columns, for the model's {len(model.words)} words.",
    )
    return counts
