"""What a sense is a kind of, and what its kinds are."""

import numpy as np

from mixtures.bounds import Mixture
from mixtures.neighbours import SenseTable

_ALIKE = 0.5  # A word at this cosine or more lends its phrases: what holds for tin may for zinc.
_UNATTESTED = 0.1  # The evidence for a pair that no phrase names.


def relatives(
    table: SenseTable, kinds: np.ndarray | None, query: Mixture, broader: bool
) -> np.ndarray:
    """A score for each row of `table`, and −inf for those on the wrong side of the query.

    A row must be wider than the query by KL, or narrower. It scores its cosine, times the evidence
    of phrases such as "metals such as tin" about the query and the words most like it.
    """
    cosines = table.cosines(query)
    is_wider = table.minus_kls(query) > table.minus_kls(query, is_reversed=True)
    scores = np.maximum(cosines, 0) ** 2
    if kinds is not None:
        own, other = kinds[:2] if broader else kinds[1::-1]
        likeness = np.maximum.reduceat(cosines, table.first, axis=1)[:, own]
        say = np.log1p(kinds[2]) * np.maximum(0, (likeness - _ALIKE) / (1 - _ALIKE)) ** 2
        evidence = np.stack([np.bincount(other, each, len(table.words)) for each in say])
        scores = scores * np.sqrt(_UNATTESTED + evidence[:, table.cells[0]])
    return np.where(is_wider == broader, scores, -np.inf).max(axis=0)
