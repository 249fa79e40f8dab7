"""Pre-trained vectors of words that the catalogue lacks, so that `search` can stand others in."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from embedcore.arrays import moderated, top_k, unit_rows

_MOST_NUMBERS = 4_000_000  # Bytes in a model: the first 80,000 words of GloVe's 50-d vectors.
_STAND_INS, _LEAST_COSINE = 3, 0.5
_SHARPNESS = 20.0  # Logits per unit of cosine, so that a clear synonym stands in alone.


class Thesaurus(NamedTuple):
    words: tuple[str, ...]  # The other words.
    vectors: np.ndarray  # int8 [V + other words, P], in which the catalogue's own come first.

    @classmethod
    def of(
        cls, own: Sequence[str], own_vectors: np.ndarray, words: Sequence[str], vectors: np.ndarray
    ) -> "Thesaurus":
        """Files of vectors list the commonest words first."""
        known, most = set(own), _MOST_NUMBERS // vectors.shape[1]
        rows = [row for row, word in enumerate(words[:most]) if word not in known]
        table = unit_rows(np.vstack([own_vectors, moderated(vectors[rows])]))
        return cls(tuple(words[row] for row in rows), np.round(127 * table).astype(np.int8))

    def word_vectors(self, own: Sequence[str]) -> tuple[list[str], np.ndarray]:
        """What it was made of, to 8 bits. `own` are the catalogue's words."""
        return [*own, *self.words], self.vectors.astype(np.float32)

    def stand_ins(self, word: str) -> dict[int, float]:
        """The columns of the catalogue's nearest words, with weights that sum to 1."""
        if word not in self.words:
            return {}
        own = len(self.vectors) - len(self.words)
        query = unit_rows(self.vectors[own + self.words.index(word)].astype(np.float32))
        cosines = unit_rows(self.vectors[:own].astype(np.float32)) @ query
        best = top_k(np.where(cosines > _LEAST_COSINE, cosines, -np.inf), _STAND_INS)
        weights = np.exp(_SHARPNESS * cosines[best])
        return dict(zip(best.tolist(), (weights / weights.sum()).tolist(), strict=True))
