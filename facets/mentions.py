"""Which of the facets' main words each entity has: all that a model keeps of the texts."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

_BLOCK = 10_000  # Rows that are dense at a time.


class Mentions(NamedTuple):
    columns: np.ndarray  # [M]: the words that are kept track of
    bits: np.ndarray  # uint8 [N, M/8]

    @classmethod
    def of(cls, counts: sparse.csr_array, columns: np.ndarray) -> "Mentions":
        blocks = (counts[row : row + _BLOCK] for row in range(0, counts.shape[0] or 1, _BLOCK))
        bits = [np.packbits((block[:, columns] > 0).toarray(), axis=1) for block in blocks]
        return cls(columns, np.vstack(bits))

    def extended(self, counts: sparse.csr_array) -> "Mentions":
        """With more entities."""
        return self._replace(bits=np.vstack([self.bits, self.of(counts, self.columns).bits]))

    def words(self, row: int) -> np.ndarray:
        return self.columns[np.unpackbits(self.bits[row], count=len(self.columns)) > 0]
