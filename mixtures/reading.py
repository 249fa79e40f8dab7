"""Running text through a model: the sense of each token, and a vector for each text."""

import functools
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import scipy.sparse

from embedcore.errors import require
from embedcore.search import top_k, unit_rows
from embedcore.text import Text, Tokenizer
from mixtures import uses
from mixtures.disambiguation import Disambiguator
from mixtures.neighbours import SenseTable
from mixtures.tagging import Tagger
from mixtures.uses import BLANK, NEAR, REACH, Lexicon

Tag = tuple[str, int | None, float]  # A token, its likeliest sense, and that sense's probability.
Tokens = Sequence[str]
Piece = tuple[Tokens, bool]  # Some of a text's tokens, and whether it ends with them.

_BATCH_TOKENS = 2**16
_TRAINED_REACH = 25  # That of a Disambiguator.
_MARGIN = 1000  # Tokens. Far more than a use's window, which skips the unknown ones.


class Use(NamedTuple):
    row: int  # Of the word.
    tokens: Tokens
    position: int | None  # None if the word is not among them.


class _Stretch(NamedTuple):
    tokens: Tokens
    own: slice  # The rest is context.
    ends_text: bool


class Reader:
    """Split words are read by their Tagger, and trained components by a Disambiguator."""

    def __init__(
        self,
        rows: Mapping[str, int],
        counts: np.ndarray,
        table: SenseTable,
        lexicon: Lexicon,
        tagger: Tagger | None,
    ) -> None:
        self._rows, self._counts, self._table = rows, counts, table
        self._lexicon, self._tagger = lexicon, tagger

    def probabilities(self, found: Sequence[Use]) -> np.ndarray:
        """[uses, components]"""
        result = self._table.weights[[use.row for use in found]].astype(np.float64)
        if not self._tagger:
            for at, (row, tokens, position) in enumerate(found):
                result[at] = self._disambiguator.probabilities(row, self._ids(tokens), position)
        elif split := [at for at, use in enumerate(found) if self._table.sizes[use.row] > 1]:
            result[split] = self._tagger.probabilities(self.windows([found[at] for at in split]))
        return result / result.sum(axis=1, keepdims=True)

    def windows(self, found: Sequence[Use]) -> uses.Windows:
        """A word that is not among its tokens has the rarest of them around it, at a distance."""
        windows = np.full((len(found), 2 * REACH + 1), BLANK, np.int32)
        far = np.setdiff1d(np.arange(2 * REACH + 1), [REACH, *NEAR])
        for window, (row, tokens, position) in zip(windows, found, strict=True):
            ids, window[REACH] = self._ids(tokens), row
            if position is None:
                known = ids[ids != BLANK]
                rarest = known[top_k(self._lexicon.weights[known], len(far))]
                window[far[: len(rarest)]] = rarest
            else:
                before, after = (own[own != BLANK] for own in (ids[:position], ids[position + 1 :]))
                before, after = before[-REACH:], after[:REACH]
                window[REACH - len(before) : REACH] = before
                window[REACH + 1 :][: len(after)] = after
        return windows

    def tags(self, pieces: Iterable[Piece]) -> Iterator[tuple[list[Tag], bool]]:
        """The tags of each stretch, and whether a text ends with it."""
        for batch in _batches(_with_margins(pieces)):
            ids, _, probabilities = self._read([each.tokens for each in batch])
            senses = probabilities.argmax(axis=1).astype(object)
            senses[ids == BLANK] = None
            tokens = itertools.chain.from_iterable(each.tokens for each in batch)
            tags = zip(tokens, senses.tolist(), probabilities.max(axis=1).tolist(), strict=True)
            for each in batch:
                yield list(itertools.islice(tags, len(each.tokens)))[each.own], each.ends_text

    def vectors(self, pieces: Iterable[Piece]) -> np.ndarray:
        table = self._table
        parts, is_first = [np.zeros((0, table.directions.shape[1]), np.float32)], [True]
        for batch in _batches(_with_margins(pieces)):
            ids, ends, probabilities = self._read([each.tokens for each in batch])
            for each, end in zip(batch, ends, strict=True):
                stretch = probabilities[end - len(each.tokens) : end]
                stretch[: each.own.start] = stretch[each.own.stop :] = 0
            places, senses = np.nonzero(probabilities)
            weights = probabilities[places, senses] * self._lexicon.weights[ids[places]]
            cells = ends.searchsorted(places, side="right"), table.first[ids[places]] + senses
            shape = len(batch), len(table.directions)
            parts.append(scipy.sparse.csr_array((weights, cells), shape) @ table.directions)
            is_first += [each.ends_text for each in batch]
        sums = np.add.reduceat(np.vstack(parts), np.flatnonzero(is_first[:-1]))
        return unit_rows(sums).astype(np.float32)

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
        windows = uses.stretches(known, known_ends, ambiguous)
        result[places[ambiguous]] = self._tagger.probabilities(windows)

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


def located(
    tokenizer: Tokenizer, word: str, context: Text, position: int | None
) -> tuple[Tokens, int | None]:
    """The context's tokens, with phrases joined, and the word's place among them."""
    is_text = isinstance(context, str)
    tokens = tokenizer(context) if is_text else list(context)
    if position is None and word in tokens:
        position = tokens.index(word)
    require(
        position is None or position in range(len(tokens)),
        f"position {position} is outside the context's {len(tokens)} tokens.",
    )
    if position is not None and not is_text:
        before, after = tokenizer(tokens[:position]), tokenizer(tokens[position + 1 :])
        tokens, position = [*before, tokens[position], *after], len(before)
    return tokens, position


def whole_texts(stretches: Iterable[tuple[list[Tag], bool]]) -> Iterator[list[Tag]]:
    text: list[Tag] = []
    for tags, ends_text in stretches:
        text += tags
        if ends_text:
            yield text
            text = []


def _with_margins(pieces: Iterable[Piece]) -> Iterator[_Stretch]:
    """Cuts long texts into stretches, so that memory does not follow a text's length."""
    tokens: list[str] = []
    start = 0
    for more, ends_text in pieces:
        tokens += more
        while len(tokens) - start > _BATCH_TOKENS + _MARGIN:
            first, end = max(0, start - _MARGIN), start + _BATCH_TOKENS
            yield _Stretch(tokens[first : end + _MARGIN], slice(start - first, end - first), False)
            start = end
        first = max(0, start - _MARGIN)
        tokens, start = tokens[first:], start - first
        if ends_text:
            yield _Stretch(tokens, slice(start, len(tokens)), True)
            tokens, start = [], 0


def _batches(stretches: Iterable[_Stretch]) -> Iterator[list[_Stretch]]:
    batch, size = [], 0
    for stretch in stretches:
        batch.append(stretch)
        size += len(stretch.tokens) + 1
        if size >= _BATCH_TOKENS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
