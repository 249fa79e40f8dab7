"""Finds the words behind a model's answers, and how much evidence an entity has for each facet.

A model does not keep its training texts. It keeps two summaries of them:

    key words   Which of the facets' top words each entity has. `compare` uses them to explain why
                two entities are alike.
    presence    How surely each entity's description says something about each facet, from 0 to 1.
                It is the largest claim among the entity's words. A word's "claim" is how surely
                the word belongs to the facet, also from 0 to 1.
"""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from embedcore.arrays import top_k

_BLOCK_ROWS = 10_000  # Only this many rows of counts are made dense at a time.


class Likeness(NamedTuple):
    """How two entities compare in one facet. Each list has its most salient word first."""

    similarity: float  # Their cosine, scaled down if either has no word of this facet.
    words: list[str]  # The facet's words that both entities have.
    only_first: list[str]
    only_second: list[str]


def compare(
    similarity: float, first_words: Sequence[str], second_words: Sequence[str], topn: int
) -> Likeness:
    """Returns the likeness of two entities in a facet, from each entity's key words there."""
    return Likeness(
        similarity=similarity,
        words=[word for word in first_words if word in second_words][:topn],
        only_first=[word for word in first_words if word not in second_words][:topn],
        only_second=[word for word in second_words if word not in first_words][:topn],
    )


def top_columns(gate: np.ndarray, salience: np.ndarray, count: int) -> np.ndarray:
    """Returns the columns of a facet's top words, best first, from its gate probabilities [V].

    Thousands of words have a probability near 1, so `salience` [V] decides among them. The fourth
    power keeps out a salient word of which the gate is unsure.
    """
    scores = np.where(gate > 0, gate**4 * salience, -np.inf)
    return top_k(scores, count)


@dataclasses.dataclass(frozen=True, eq=False)
class KeyWords:
    """Records, in one bit for each pair, which of M chosen words each of N entities has.

    The field names are part of the stored format.
    """

    columns: np.ndarray  # [M]: the chosen words' columns in the vocabulary.
    bits: np.ndarray  # uint8 [N, M/8]

    @classmethod
    def of(cls, counts: sparse.csr_array, columns: np.ndarray) -> "KeyWords":
        """Records which of the words in `columns` each row of `counts` has."""
        blocks = []
        # Even with no rows there is one block, which gives the result its width.
        for first_row in range(0, max(counts.shape[0], 1), _BLOCK_ROWS):
            block = counts[first_row : first_row + _BLOCK_ROWS]
            has_word = (block[:, columns] > 0).toarray()
            blocks.append(np.packbits(has_word, axis=1))
        return cls(columns, np.vstack(blocks))

    def has_word(self, rows: int | Sequence[int]) -> np.ndarray:
        """Returns [M] for one entity or [rows, M] for several: 1 where it has the word, else 0."""
        return np.unpackbits(self.bits[rows], axis=-1, count=len(self.columns))

    def in_facet(self, row: int, facet: int, gate: np.ndarray, salience: np.ndarray) -> np.ndarray:
        """Returns the columns of an entity's key words in one facet, the most salient first."""
        columns = self.columns[self.has_word(row) > 0]
        columns = columns[gate[:, columns].argmax(axis=0) == facet]
        return columns[np.argsort(-salience[columns], kind="stable")]

    def with_more_rows(self, counts: sparse.csr_array) -> "KeyWords":
        """Returns this record with further entities at the end."""
        new_bits = KeyWords.of(counts, self.columns).bits
        return KeyWords(self.columns, np.vstack([self.bits, new_bits]))

    def select_rows(self, rows: Sequence[int]) -> "KeyWords":
        """Returns this record for only the entities in `rows`, in that order."""
        return KeyWords(self.columns, self.bits[rows])


def learned_presence(
    counts: sparse.csr_array, claims: np.ndarray, own_vectors: np.ndarray | None
) -> np.ndarray:
    """Returns each entity's presence [N, learned facets], from the words' claims [facets, V].

    An entity that has a vector of its own is taken to be fully present in every facet.
    """
    presence = np.zeros((counts.shape[0], len(claims)), np.float32)
    rows_with_words = np.flatnonzero(np.diff(counts.indptr))
    if len(rows_with_words) > 0:
        row_starts = counts.indptr[rows_with_words]
        for facet, facet_claims in enumerate(claims):
            # `reduceat` takes the maximum over each row's stretch of the stored cells.
            cell_claims = facet_claims[counts.indices]
            presence[rows_with_words, facet] = np.maximum.reduceat(cell_claims, row_starts)
    if own_vectors is not None:
        presence[own_vectors.any(axis=1)] = 1
    return presence


def presence_in_all_facets(
    learned: np.ndarray | None, vectors: np.ndarray, facet_count: int
) -> np.ndarray:
    """Returns the presence [rows, K] in every facet, from that in the learned facets.

    In a given facet, an entity's presence is 1 if its vector there is not zero. The same rule
    serves every facet of an early model, which stored no presence.
    """
    by_facet = vectors.reshape(len(vectors), facet_count, -1)
    presence = np.array(by_facet.any(axis=2), np.float32)
    if learned is not None:
        presence[:, : learned.shape[1]] = learned
    return presence
