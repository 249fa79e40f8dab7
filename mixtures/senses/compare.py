"""Finds the words that are used differently in two corpora. Begin with `compare_corpora`.

A word's *shift* is the squared distance between its mean use vectors in the two corpora, less what
sampling noise could give. So any word can be compared, whether or not it has several senses.

The uses of a word in one document are alike, and would pass for a change if each counted. So every
document gives just one use of each of its words, drawn at random.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import scipy.sparse

from embedcore.arrays import top_k, unit_rows
from embedcore.errors import require
from mixtures.senses import context_encoder
from mixtures.senses.context_encoder import BLANK, OFFSETS
from mixtures.senses.tag import Piece, TaggedBatch, TextReader
from mixtures.similarity import SenseTable

_LEAST_DOCUMENTS = 10  # A word is compared if each corpus has it in this many documents.
# The squared distance must exceed this many times what noise gives on average. Between random
# halves of a corpus, under 1% of the words do.
_NOISE_MULTIPLE = 1.7
# A shift is halved if its noise is this large, as it is with about 150 documents on each side. So
# the rare words that pass by luck don't come first.
_HALVING_NOISE = 0.01
_HALF_TRUSTED_WORDS = 50  # Among only a few words, a common drift may be one word's change.
_KEPT_EXAMPLES = 8  # A word's example is chosen from this many of its uses, drawn at random.
_QUOTED_TOKENS = 8  # On either side of the word.


class Shift(NamedTuple):
    """How one word's use differs between two corpora. Each pair has an item for each corpus."""

    word: str
    score: float  # It is over 0 only if the change is beyond sampling noise.
    shares: tuple[dict[int, float], dict[int, float]]  # Each sense's share of the word's uses.
    uses: tuple[int, int]  # How often the word occurs.
    examples: tuple[str, str]  # A use that is typical of this corpus alone, with the [word] marked.


class _Tally:
    """What one corpus says about each word. Its size does not grow with the corpus."""

    def __init__(self, pieces: Iterable[Piece], reader: TextReader, table: SenseTable) -> None:
        word_count, components = table.weights.shape
        any_window = np.zeros((1, len(OFFSETS)), np.int32)
        dim = reader.use_directions(any_window).shape[1]
        self._reader = reader
        self._rng = np.random.default_rng(0)
        self.sense_counts = np.zeros((word_count, components), np.int64)  # Of all the uses.
        # The others are of one use from each document.
        self.documents = np.zeros(word_count, np.int64)
        self.sums = np.zeros((word_count, dim), np.float32)
        self._windows = np.full((word_count, _KEPT_EXAMPLES, len(OFFSETS)), BLANK, np.int32)
        self._quotations = np.full((word_count, _KEPT_EXAMPLES), "", object)
        for batch in reader.batches(pieces):
            self._add(batch)
        require(self.sense_counts.any(), "One of the two corpora has no word that the model knows.")

    def _add(self, batch: TaggedBatch) -> None:
        tagged = np.flatnonzero(batch.probabilities.any(axis=1))
        senses = batch.probabilities[tagged].argmax(axis=1)
        np.add.at(self.sense_counts, (batch.rows[tagged], senses), 1)

        positions = self._one_use_a_document(batch, tagged)
        if len(positions) == 0:
            return
        known = np.flatnonzero(batch.rows != BLANK)
        known_positions = known.searchsorted(positions)
        windows = context_encoder.windows_at(
            batch.rows[known], known.searchsorted(batch.ends), known_positions
        )
        vectors = self._reader.use_directions(windows, known_positions)
        has_context = vectors.any(axis=1)
        positions = positions[has_context]

        words, word_of_use = np.unique(batch.rows[positions], return_inverse=True)
        uses = np.flatnonzero(has_context)
        is_use_of_word = scipy.sparse.csr_array(
            (np.ones(len(uses), np.float32), (word_of_use, uses)), (len(words), len(vectors))
        )
        self.sums[words] += is_use_of_word @ vectors
        self.documents[words] += np.bincount(word_of_use)
        self._keep_examples(batch, positions, windows[has_context])

    def _one_use_a_document(self, batch: TaggedBatch, positions: np.ndarray) -> np.ndarray:
        """Draws, from `positions`, one for each word of each passage."""
        shuffled = self._rng.permutation(positions)
        passages = batch.ends.searchsorted(shuffled, side="right")
        passage_and_word = passages * len(self.documents) + batch.rows[shuffled]
        _, firsts = np.unique(passage_and_word, return_index=True)
        return np.sort(shuffled[firsts])

    def _keep_examples(
        self, batch: TaggedBatch, positions: np.ndarray, windows: np.ndarray
    ) -> None:
        """Keeps a random few uses of each word. The more it has had, the fewer new ones get in."""
        rows = batch.rows[positions]
        slots = self._rng.integers(self.documents[rows])
        _, first_uses = np.unique(rows, return_index=True)
        has_no_example = self._quotations[rows[first_uses], 0] == ""
        slots[first_uses[has_no_example]] = 0  # Or else the draws might pass over all of its uses.
        starts = np.append(0, batch.ends)
        for use in np.flatnonzero(slots < _KEPT_EXAMPLES):
            position = positions[use]
            passage = batch.ends.searchsorted(position, side="right")
            first = max(position - _QUOTED_TOKENS, starts[passage])
            tokens = batch.tokens[first : min(position + _QUOTED_TOKENS + 1, batch.ends[passage])]
            tokens[position - first] = f"[{batch.tokens[position]}]"
            self._quotations[rows[use], slots[use]] = " ".join(tokens)
            self._windows[rows[use], slots[use]] = windows[use]

    def mean(self, rows: np.ndarray | int) -> np.ndarray:
        return self.sums[rows] / self.documents[rows, None]

    def example(self, row: int, direction: np.ndarray) -> str:
        """Returns the kept use of a word that lies furthest along `direction`."""
        is_kept = self._quotations[row] != ""
        vectors = self._reader.use_directions(self._windows[row, is_kept])
        return self._quotations[row, is_kept][np.argmax(vectors @ direction)]

    def shares(self, row: int, senses: Iterable[int]) -> dict[int, float]:
        counts = self.sense_counts[row]
        return {sense: float(counts[sense] / counts.sum()) for sense in sorted(senses)}


def compare_corpora(
    pieces_a: Iterable[Piece],
    pieces_b: Iterable[Piece],
    reader: TextReader,
    table: SenseTable,
    topn: int,
) -> list[Shift]:
    """Returns the `topn` largest shifts between two corpora, the largest first."""
    tally_a = _Tally(pieces_a, reader, table)
    tally_b = _Tally(pieces_b, reader, table)
    rows = np.flatnonzero(np.minimum(tally_a.documents, tally_b.documents) >= _LEAST_DOCUMENTS)
    require(
        len(rows) > 0,
        f"No word is in {_LEAST_DOCUMENTS} documents of each corpus. Give more, each as a text, a "
        "row or a line of its own.",
    )
    scores = np.zeros(len(rows))
    is_external = reader.is_external(rows)
    for of_one_encoder in (is_external, ~is_external):  # Their use vectors are in different spaces.
        some = rows[of_one_encoder]
        if len(some) > 0:
            scores[of_one_encoder] = shift_scores(
                tally_a.mean(some),
                tally_a.documents[some],
                tally_b.mean(some),
                tally_b.documents[some],
            )
    shifts = []
    for best in top_k(scores, topn):
        row = int(rows[best])
        towards_a = tally_a.mean(row) - tally_b.mean(row)
        senses = table.senses(row)
        shift = Shift(
            word=table.words[row],
            score=float(scores[best]),
            shares=(tally_a.shares(row, senses), tally_b.shares(row, senses)),
            uses=(int(tally_a.sense_counts[row].sum()), int(tally_b.sense_counts[row].sum())),
            examples=(tally_a.example(row, towards_a), tally_b.example(row, -towards_a)),
        )
        shifts.append(shift)
    return shifts


def shift_scores(
    means_a: np.ndarray, counts_a: np.ndarray, means_b: np.ndarray, counts_b: np.ndarray
) -> np.ndarray:
    """Returns each word's shift, from the means [words, F] of its unit vectors in each corpus.

    The noise is the squared distance to expect if the word's documents were dealt out at random.
    """
    counts = counts_a + counts_b
    overall_means = (counts_a[:, None] * means_a + counts_b[:, None] * means_b) / counts[:, None]
    variances = (1 - np.sum(overall_means**2, axis=1)) * counts / (counts - 1)
    noise = variances * (1 / counts_a + 1 / counts_b)
    differences = _without_common_drift(means_a - means_b)
    excess = np.sum(differences**2, axis=1) - _NOISE_MULTIPLE * noise
    return np.round(excess * _HALVING_NOISE / (_HALVING_NOISE + noise), 6)  # Finer is rounding.


def _without_common_drift(differences: np.ndarray) -> np.ndarray:
    """Removes, from the words' differences [words, F], the direction in which they all move.

    If two corpora differ in topic or style, every word's contexts do. That is no change in a word,
    and it would put "the" and "of" first.
    """
    drift = unit_rows(differences.mean(axis=0, keepdims=True))  # [1, F]
    trust = len(differences) / (len(differences) + _HALF_TRUSTED_WORDS)
    return differences - trust * (differences @ drift.T) * drift
