"""How a trained model reads new entities and queries: as it read its own."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from embedcore.archive import PathLike
from embedcore.cells import Place
from embedcore.errors import require
from embedcore.io import Entities, read_entities
from embedcore.search import moderated, unit_rows
from embedcore.text import Text
from facets.columns import Column, Values, read_column
from facets.data import NO_TEXT, checked_counts, checked_vectors, count_words, is_matrix, regrouped
from facets.key_words import presence
from facets.labels import as_array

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
