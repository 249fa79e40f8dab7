"""How a trained model reads new entities and queries: as it read its own."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from embedcore.archive import PathLike
from embedcore.errors import require
from embedcore.io import Entities, read_entities
from embedcore.search import unit_rows
from embedcore.text import Text
from facets.columns import Column
from facets.data import NO_TEXT, checked_counts, checked_vectors, count_words, is_matrix, regrouped
from facets.key_words import presence
from facets.labels import as_array

Texts: TypeAlias = Iterable[Text] | Entities | sparse.sparray | np.ndarray


class Rows(NamedTuple):
    vectors: np.ndarray  # [rows, D]
    presence: np.ndarray | None  # [rows, learned facets]
    given: dict[str, Column]  # The model's, with any new classes.


def read(model: Any, path: PathLike, changes: Mapping[str, Any]) -> Entities:
    how = {name: getattr(model.tokenizer, name) for name in ("strip_markup", "first_words")}
    how |= model.naming._asdict() | {"label_columns": list(model._given_by_name)} | dict(changes)
    return read_entities(path, tokenizer=model.tokenizer, **how)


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


def embed(
    model: Any,
    counts: sparse.csr_array,
    vectors: Any = None,
    given: Mapping[str, Any] | None = None,
) -> Rows:
    columns, values = model._given_by_name, {name: list(own) for name, own in (given or {}).items()}
    for name, own in values.items():
        require(name in columns, f"{name!r} is none of the given facets: {list(columns)}.")
        require(len(own) == counts.shape[0], f"{name!r} needs a value, or None, for each entity.")
        columns[name] = columns[name].extended(name, own)
    learned = model._encoder.encode(counts, vectors)
    says = None if model._claims is None else presence(counts, model._claims, vectors)
    return Rows(with_columns(learned, model._sizes[0], columns, values), says, columns)


def with_columns(
    learned: np.ndarray,
    count: int,
    columns: Mapping[str, Column],
    values: Mapping[str, Sequence[Any]],
) -> np.ndarray:
    """The `count` learned facets, and then the given ones, each as long as an average facet."""
    dim, absent = learned.shape[1] // count, [None] * len(learned)
    blocks = (own.encode(name, values.get(name, absent), dim) for name, own in columns.items())
    return np.hstack([learned, *(block / np.float32(count**0.5) for block in blocks)])


def query(model: Any, given: Any, facet: Any) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The vector [D] that `given` stands for, how surely it speaks of each facet, and its rows."""
    listed = as_array([given] if isinstance(given, str) or not np.iterable(given) else given)
    require(listed.size, "Give an entity, a list of entities or a vector.")
    if listed.dtype.kind != "f":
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
    part[:] = listed.ravel()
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
    stem, is_stop = model.tokenizer.stem, model.tokenizer.is_stop
    return np.array([-1 if is_stop(w) else model._stem_rows.get(stem(w), -1) for w in words], int)


def _counts(model: Any, texts: Any) -> sparse.csr_array:
    if isinstance(texts, Entities) and texts.counts is not None:
        own = texts.with_tokenizer(model.tokenizer)
        return in_words_of(model, sparse.csr_array(own.counts), own.words or ())
    texts = texts.texts or () if isinstance(texts, Entities) else texts
    if not is_matrix(texts):
        return in_words_of(model, *count_words(texts, model.tokenizer))
    counts, headings = checked_counts(texts), list(map(str, getattr(texts, "columns", ())))
    if sorted(headings) == sorted(model.words):  # A DataFrame may have them in any order.
        return in_words_of(model, counts, headings)
    require(
        counts.shape[1] == len(model.words),
        f"The counts have {counts.shape[1]} columns, for the model's {len(model.words)} words.",
    )
    return counts
