"""A trained model and its queries. In NumPy, so that it loads and answers at once."""

import dataclasses
import functools
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from embedcore import archive
from embedcore.errors import InputError, UnknownNameError, require
from embedcore.names import NameIndex
from embedcore.search import top_k, unit_rows
from embedcore.text import normalize
from facets.data import checked_counts, count_words
from facets.encoder import Encoder
from facets.induction import induction_query

FORMAT_VERSION = 1

Facet = int | str
Ranking = list[tuple[str, float]]


class Induction(NamedTuple):
    """The answer of `Model.induce`. Each list has its best first."""

    matches: Ranking  # The other entities.
    facets: Ranking  # Every facet's name, with its share of the decision. The shares sum to 1.
    words: Ranking  # The words that describe what the examples have in common.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Model:
    """K small vector spaces over N entities. Get one from `fit` or `load`.

    Wherever a method takes a facet, it takes its index or its name. An entity with no known word
    has a vector of zeros, and no query returns it.
    """

    entities: tuple[str, ...]
    words: tuple[str, ...]
    facet_names: tuple[str, ...]
    vectors: np.ndarray  # [N, total_dim]: the facets side by side
    word_vectors: np.ndarray  # [V, total_dim]: likewise
    gate: np.ndarray  # [K, V]: each word's probability of belonging to each facet
    errors: np.ndarray  # [K, V]: ε; by default as a share of the word's squared targets
    _salience: np.ndarray  # [V]: breaks the ties between words of which the gate is sure
    _encoder: Encoder

    def __repr__(self) -> str:
        return (
            f"<facets.Model: {len(self.entities):,} entities, {len(self.words):,} words, "
            f"{len(self.facet_names)} facets in {self.vectors.shape[1]} dimensions>"
        )

    def facet(self, facet: Facet) -> np.ndarray:
        """The entities' vectors in one facet: [N, d]."""
        return self.vectors[:, self._columns(facet)]

    def facet_index(self, facet: Facet) -> int:
        """The index of a facet given by its name, its index, or its index in digits."""
        if facet in self.facet_names:
            return self.facet_names.index(facet)
        if str(facet).isdecimal() and int(facet) < len(self.facet_names):
            return int(facet)
        known = ", ".join(f"{index} ({name})" for index, name in enumerate(self.facet_names))
        raise UnknownNameError(f"Unknown facet {facet!r}. The facets are {known}.")

    def most_similar(self, entity: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """The nearest entities by cosine, in one facet or in the full space."""
        row = self._described_row(entity)
        return self._best_entities(self._cosines(self.vectors[row], facet), topn, without=[row])

    def search(self, text: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """The entities nearest to a free text."""
        query = self.transform([text])[0]
        require(query.any(), f"The model knows no word of {text[:80]!r}. Try commoner words.")
        return self._best_entities(self._cosines(query, facet), topn)

    def induce(self, examples: Sequence[str], topn: int = 10) -> Induction:
        """Finds the facets in which `examples` agree, and ranks the other entities by them."""
        require(not isinstance(examples, str) and len(examples), "Give a list of example entities.")
        rows = sorted({self._described_row(entity) for entity in examples})
        count = len(self.facet_names)
        query, shares = induction_query(unit_rows(self.vectors[rows]).reshape(len(rows), count, -1))
        by_facet = self.word_vectors.reshape(len(self.words), count, -1)
        evidence = np.einsum("vkd,kd,kv->v", by_facet, query, self.gate)
        return Induction(
            matches=self._best_entities(self._cosines(query.ravel(), None), topn, without=rows),
            facets=_ranking(self.facet_names, shares, count),
            words=_ranking(self.words, evidence, 10),
        )

    def transform(self, texts: Iterable[str] | sparse.sparray | np.ndarray) -> np.ndarray:
        """Embeds new entities, from their texts or from counts with a column for each of `words`.

        After an ALS fit, a training entity's text gives its own vectors. After Adagrad it gives
        the optimum that training was heading for.
        """
        if len(getattr(texts, "shape", ())) != 2:
            return self._encoder.encode(count_words(texts, self.words)[0])
        counts = checked_counts(texts)
        require(
            counts.shape[1] == len(self.words),
            f"The counts have {counts.shape[1]} columns, for the model's {len(self.words)} words.",
        )
        return self._encoder.encode(counts)

    def top_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words that a facet is about, with their gate probabilities.

        A confident gate is sure of thousands, so after a balanced fit the weightiest come first.
        """
        gate = self.gate[self.facet_index(facet)]
        best = top_k(gate**4 * self._salience, topn)
        return [(self.words[word], float(gate[word])) for word in best]

    def best_modelled_words(self, facet: Facet, topn: int = 10) -> Ranking:
        """The words whose use a facet predicts best, with their `errors`."""
        index = self.facet_index(facet)
        scores = -self.errors[index]
        if self._encoder.is_shared:  # Every such expert predicts some words well: take its own.
            scores = self.gate[index] * (1 + scores)
        return [(self.words[word], float(self.errors[index, word])) for word in top_k(scores, topn)]

    def rank_by_word(self, word: str, facet: Facet | None = None, topn: int = 10) -> Ranking:
        """The entities furthest along a word's direction (e·w), by default in its own facet."""
        index = self._word_rows[word if word in self._word_rows else normalize(word)]
        columns = self._columns(int(self.gate[:, index].argmax()) if facet is None else facet)
        scores = self.vectors[:, columns] @ self.word_vectors[index, columns]
        return self._best_entities(scores, topn)

    def save(self, path: archive.PathLike) -> None:
        """Writes the model atomically, with no pickle. `load` reads it."""
        parts = {name.lstrip("_"): value for name, value in _fields(self).items()}
        parts |= {f"encoder.{name}": value for name, value in _fields(parts.pop("encoder")).items()}
        arrays = {name: part for name, part in parts.items() if isinstance(part, np.ndarray)}
        header = {name: part for name, part in parts.items() if name not in arrays}
        archive.write(path, "facets", FORMAT_VERSION, header, arrays)

    @functools.cached_property
    def _entity_rows(self) -> NameIndex:
        return NameIndex(self.entities, "entity", "Names are case-sensitive.")

    @functools.cached_property
    def _word_rows(self) -> NameIndex:
        return NameIndex(self.words, "word", "Stop words and those under min_count are left out.")

    @functools.cached_property
    def _squared_lengths(self) -> np.ndarray:
        blocks = self.vectors.reshape(len(self.entities), len(self.facet_names), -1)
        return np.einsum("nkd,nkd->kn", blocks, blocks)

    def _described_row(self, entity: str) -> int:
        row = self._entity_rows[entity]
        require(self.vectors[row].any(), f"{entity!r} has no known word, so it has no neighbours.")
        return row

    def _columns(self, facet: Facet | None) -> slice:
        if facet is None:
            return slice(None)
        size, index = self.vectors.shape[1] // len(self.facet_names), self.facet_index(facet)
        return slice(index * size, (index + 1) * size)

    def _cosines(self, query: np.ndarray, facet: Facet | None) -> np.ndarray:
        columns, squares = self._columns(facet), self._squared_lengths
        squares = squares.sum(axis=0) if facet is None else squares[self.facet_index(facet)]
        products = self.vectors[:, columns] @ unit_rows(query[columns])
        return products / np.sqrt(np.maximum(squares, 1e-30))

    def _best_entities(self, scores: np.ndarray, topn: int, without: Sequence[int] = ()) -> Ranking:
        scores = np.where(self._squared_lengths.any(axis=0), scores, -np.inf)
        scores[list(without)] = -np.inf
        return _ranking(self.entities, scores, topn)


def load(path: archive.PathLike) -> Model:
    """Reads a model that `Model.save` wrote."""
    header, arrays = archive.read(path, "facets", FORMAT_VERSION)
    parts: dict[str, Any] = header | arrays
    try:
        names = [field.name for field in dataclasses.fields(Encoder)]
        encoder = Encoder(*(parts[f"encoder.{name}"] for name in names))
        lists = {name: tuple(parts[name]) for name in ("entities", "words", "facet_names")}
        parts |= {"encoder": encoder, **lists}
        return Model(*(parts[field.name.lstrip("_")] for field in dataclasses.fields(Model)))
    except KeyError as error:
        raise InputError(f"{path} is damaged: it lacks {error}. Copy or train it again.") from error


def _fields(instance: Any) -> dict[str, Any]:
    return {field.name: getattr(instance, field.name) for field in dataclasses.fields(instance)}


def _ranking(names: Sequence[str], scores: np.ndarray, topn: int) -> Ranking:
    return [(names[index], float(scores[index])) for index in top_k(scores, topn)]
