"""The few features that a shallow tree could split on, out of thousands.

scikit-learn sorts every feature at every node of every class's tree. Here the features are binned
once, and a tree grown on their histograms names the candidates, from which it then chooses exactly.
"""

import numpy as np

from embedcore.search import top_k

_BINS = 64  # Of equal width: a rare class lies in a feature's tail, which quantiles would merge.
_PER_NODE = 8


class Shortlister:
    def __init__(self, features: np.ndarray) -> None:
        """`features` is [rows, F]."""
        scaled = (features - features.min(axis=0)) / (np.ptp(features, axis=0) + 1e-30)
        self._bins = np.minimum(scaled * _BINS, _BINS - 1).astype(np.uint8)
        self._rows = np.arange(len(features))
        self._everyone = self._at_or_below(self._rows)

    def shortlist(self, truth: np.ndarray, depth: int) -> np.ndarray:
        """The best features at each node of a Gini tree that predicts `truth` [rows]."""
        return np.unique(self._candidates(self._rows, self._everyone, truth, depth))

    def _at_or_below(self, rows: np.ndarray) -> np.ndarray:
        """[bins, F]: how many of `rows` a split after each bin sends to the left."""
        count = self._bins.shape[1]
        slots = self._bins[rows].astype(np.intp) * count + np.arange(count)
        histogram = np.bincount(slots.ravel(), minlength=_BINS * count).reshape(_BINS, count)
        return histogram.cumsum(axis=0, dtype=np.float32)

    def _candidates(
        self, rows: np.ndarray, left: np.ndarray, truth: np.ndarray, depth: int
    ) -> list[int]:
        members = rows[truth[rows]]
        if len(members) in (0, len(rows)):
            return []
        surplus = self._at_or_below(members) - left * (len(members) / len(rows))
        gini_gain = surplus**2 / np.maximum(left * (len(rows) - left), 1)
        best = top_k(gini_gain.max(axis=0), _PER_NODE).tolist()
        if depth == 1:
            return best
        goes_left = self._bins[rows, best[0]] <= gini_gain[:, best[0]].argmax()
        fewer, more = sorted([rows[goes_left], rows[~goes_left]], key=len)
        of_fewer = self._at_or_below(fewer)
        return (
            best
            + self._candidates(fewer, of_fewer, truth, depth - 1)
            + self._candidates(more, left - of_fewer, truth, depth - 1)
        )
