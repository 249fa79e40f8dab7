"""Running text through a model: the sense of each token, and a vector for each text."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import scipy.sparse

from embedcore.search import top_k, unit_rows
from mixtures import uses
from mixtures.disambiguation import Disambiguator
from mixtures.inventory import Inventory, Tagger
from mixtures.neighbours import SenseTable
from mixtures.uses import BLANK, NEAR, REACH, Lexicon

Tag = tuple[str, int | None, float]  # A token, its likeliest sense, and that sense's probability.
Tokens = Sequence[str]

_BATCH_TOKENS = 2**16
_BATCH_USES = 2**11  # The encoder's arrays then stay in the cache.
_TRAINED_REACH = 25  # That of a Disambiguator.


class Reader:
    """Split words are read by their Tagger, and trained components by a Disambiguator."""

    def __init__(
        self,
        rows: Mapping[str, int],
        counts: np.ndarray,
        table: SenseTable,
        inventory: Inventory | None,
    ) -> None:
        self._rows, self._counts, self._table = rows, counts, table
        self._lexicon = Lexicon.of(table.vectors, counts)
        self._tagger = inventory and Tagger(inventory, self._lexicon, table.params.logits)

    def probabilities(self, word: int, tokens: Tokens, position: int | None) -> np.ndarray:
        """Of each component of one word, which stands at `position` or nowhere."""
        ids = self._ids(tokens)
        if not self._tagger:
            return self._disambiguator.probabilities(word, ids, position)
        if self._table.sizes[word] == 1:
            return self._table.weights[word].astype(np.float64)
        window = np.full((1, 2 * REACH + 1), BLANK)
        if position is None:
            far, known = np.setdiff1d(np.arange(window.size), [REACH, *NEAR]), ids[ids != BLANK]
            rarest = known[top_k(self._lexicon.weights[known], len(far))]
            window[0, far[: len(rarest)]], window[0, REACH] = rarest, word
        else:
            ids[position], is_known = word, (ids != BLANK) | (np.arange(len(ids)) == position)
            place = is_known[:position].sum(keepdims=True)
            window = uses.stretches(ids[is_known], is_known.sum(keepdims=True), place)
        return self._tagger.probabilities(np.array([word]), uses.without_the_word(window))[0]

    def tags(self, texts: Iterable[Tokens]) -> Iterator[list[Tag]]:
        for batch in _batches(texts):
            ids, _, probabilities = self._read(batch)
            senses = probabilities.argmax(axis=1).astype(object)
            senses[ids == BLANK] = None
            tokens = itertools.chain.from_iterable(batch)
            tags = zip(tokens, senses.tolist(), probabilities.max(axis=1).tolist(), strict=True)
            yield from (list(itertools.islice(tags, len(text))) for text in batch)

    def vectors(self, texts: Iterable[Tokens]) -> np.ndarray:
        table = self._table
        parts = [np.zeros((0, table.directions.shape[1]), np.float32)]
        for batch in _batches(texts):
            ids, ends, probabilities = self._read(batch)
            places, senses = np.nonzero(probabilities)
            weights = probabilities[places, senses] * self._lexicon.weights[ids[places]]
            cells = ends.searchsorted(places, side="right"), table.first[ids[places]] + senses
            shape = len(batch), len(table.directions)
            parts.append(scipy.sparse.csr_array((weights, cells), shape) @ table.directions)
        return unit_rows(np.vstack(parts)).astype(np.float32)

    def _ids(self, tokens: Iterable[str]) -> np.ndarray:
        return np.fromiter(map(self._rows.get, tokens, itertools.repeat(BLANK)), int)

    def _read(self, batch: Sequence[Tokens]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The ids of all tokens, where each text ends, and [tokens, C] probabilities of senses."""
        ids, ends = self._ids(itertools.chain(*batch)), np.cumsum([*map(len, batch)])
        probabilities = np.zeros((len(ids), self._table.weights.shape[1]), np.float32)
        read = self._read_split if self._tagger else self._read_trained
        read(ids, ends, probabilities)
        return ids, ends, probabilities

    def _read_split(self, ids: np.ndarray, ends: np.ndarray, result: np.ndarray) -> None:
        assert self._tagger
        # Training never saw the unknown words, so their neighbours close up here too.
        places = np.flatnonzero(ids != BLANK)
        known, known_ends = ids[places], places.searchsorted(ends)
        result[places, 0] = 1
        ambiguous = np.flatnonzero(self._table.sizes[known] > 1)
        for start in range(0, len(ambiguous), _BATCH_USES):
            part = ambiguous[start : start + _BATCH_USES]
            windows = uses.without_the_word(uses.stretches(known, known_ends, part))
            result[places[part]] = self._tagger.probabilities(known[part], windows)

    def _read_trained(self, ids: np.ndarray, ends: np.ndarray, result: np.ndarray) -> None:
        for first, end in zip([0, *ends], ends, strict=False):
            for place in first + np.flatnonzero(ids[first:end] != BLANK):
                senses = self._table.sense_of[ids[place]]
                if np.all(senses == senses[0]):
                    result[place, senses[0]] = 1
                    continue
                start = max(first, place - _TRAINED_REACH)
                context = ids[start : min(end, place + _TRAINED_REACH + 1)]
                own = self._disambiguator.probabilities(ids[place], context, int(place - start))
                result[place] = np.bincount(senses, own, len(senses))

    @functools.cached_property
    def _disambiguator(self) -> Disambiguator:
        table = self._table
        directions = table.directions.reshape(table.params.means.shape)
        return Disambiguator(directions, table.weights, self._counts)


def _batches(texts: Iterable[Tokens]) -> Iterator[list[Tokens]]:
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        size += len(text) + 1
        if size >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
