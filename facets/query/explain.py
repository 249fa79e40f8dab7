"""Which of the facets' main words each entity has: all that a model keeps of the texts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from embedcore.arrays import top_k

_BLOCK = 10_000  # Rows that are dense at a time.


class KeyWords(NamedTuple):
    columns: np.ndarray  # [M]: the words that are kept track of
    bits: np.ndarray  # uint8 [N, M/8]

    @classmethod
    def of(cls, counts: sparse.csr_array, columns: np.ndarray) -> "KeyWords":
        blocks = (counts[row : row + _BLOCK] for row in range(0, counts.shape[0] or 1, _BLOCK))
        bits = [np.packbits((block[:, columns] > 0).toarray(), axis=1) for block in blocks]
        return cls(columns, np.vstack(bits))

    def words(self, row: int) -> np.ndarray:
        return self.columns[np.unpackbits(self.bits[row], count=len(self.columns)) > 0]


def top_columns(gate: np.ndarray, salience: np.ndarray, count: int) -> np.ndarray:
    """A facet's main words, from its row of g [V]. Thousands have g near 1, so salience decides."""
    return top_k(np.where(gate > 0, gate**4 * salience, -np.inf), count)


def presence(
    counts: sparse.csr_array, claims: np.ndarray, vectors: np.ndarray | None
) -> np.ndarray:
    """[N, K]: the strongest claim among each entity's words. A vector speaks of everything."""
    strongest = np.zeros((counts.shape[0], len(claims)), np.float32)
    rows = np.flatnonzero(np.diff(counts.indptr))
    for facet, own in enumerate(claims if len(rows) else ()):
        strongest[rows, facet] = np.maximum.reduceat(own[counts.indices], counts.indptr[rows])
    return strongest if vectors is None else np.maximum(strongest, vectors.any(1, keepdims=True))
