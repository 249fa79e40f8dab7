"""Entities' own embeddings, from a .npy file or from a table's column of lists."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from embedcore.errors import InputError, require
from embedcore.io.described import Entities
from embedcore.io.files import existing
from embedcore.io.records import Row


def is_file(vectors: str) -> bool:
    return vectors.lower().endswith(".npy")


def with_vector_file(entities: Entities, path: str) -> Entities:
    """The file has a row for each entity, in their order."""
    if not path or entities.vectors is not None:
        return entities
    require(is_file(path), f"vectors is a .npy file, or a column of a table, not {path!r}.")
    try:
        vectors = np.load(existing(path), allow_pickle=False).astype(np.float32)
    except (ValueError, EOFError, AttributeError) as error:
        existing(path)
        raise InputError(f"{path} is not a matrix of numbers from numpy.save.") from error
    require(
        vectors.ndim == 2 and len(vectors) == len(entities.names),
        f"{path} has the shape {vectors.shape}, for {len(entities.names):,} entities. It needs a "
        "row for each, in their order.",
    )
    return dataclasses.replace(entities, vectors=vectors)


def column_of_vectors(rows: Sequence[Row], column: str) -> np.ndarray:
    """An empty cell gives zeros. In a CSV a vector is written as in [0.5, 1]."""
    vectors: list[np.ndarray] = []
    for row in rows:
        cell = row.cell(column)
        try:
            numbers = cell if isinstance(cell, list) else _numbers_in(row.description(column))
            vectors.append(np.array(numbers, np.float32).reshape(len(numbers)))
        except (TypeError, ValueError) as error:
            raise InputError(f"{row}: {column!r} is not a list of numbers.") from error
    size = next(filter(None, map(len, vectors)), 0)
    require(size, f"{rows[0].table.file} has no vector in its column {column!r}.")
    for row, vector in zip(rows, vectors, strict=True):
        is_whole = len(vector) in (0, size) and np.isfinite(vector).all()
        require(is_whole, f"{row}: {column!r} should be {size} finite numbers, or empty.")
    return np.stack([each if len(each) else np.zeros(size, np.float32) for each in vectors])


def _numbers_in(text: str) -> list[str]:
    return text.strip("[]").replace(",", " ").split()
